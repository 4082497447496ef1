/* A session's own clock. It is set by the wall clock when the session begins, and from then on it
 * follows the time since boot. So no step of the wall clock moves a deadline or a charge, not even
 * across a restart of the daemon, and time that the host sleeps through still counts. */
#include <time.h>

#include "common/paths.h"
#include "common/units.h"
#include "manager/session/internal.h"

static int64_t since_boot_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void boot_id_read(char id[BOOT_ID_SIZE])
{
    struct error ignored;
    scoped_free char *text = path_read("/proc/sys/kernel/random/boot_id", KIB, NULL, &ignored);

    copy_text(id, BOOT_ID_SIZE, text ? text : "");
    id[strcspn(id, "\n")] = '\0';
}

void session_clock_start(struct session *session)
{
    if (*session->boot_id && equal(session->boot_id, session->sessions->boot_id))
        return;
    copy_text(session->boot_id, sizeof session->boot_id, session->sessions->boot_id);
    session->clock_offset_ms = wall_ms() - since_boot_ms();
}

int64_t session_now_ms(const struct session *session)
{
    return since_boot_ms() + session->clock_offset_ms;
}

int64_t session_wall_ms(const struct session *session, int64_t ms)
{
    int64_t step_ms = wall_ms() - session_now_ms(session);

    /* In whole seconds, so that a time reads the same whenever it is asked for. */
    return ms + (step_ms + (step_ms < 0 ? -500 : 500)) / 1000 * 1000;
}
