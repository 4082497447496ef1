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
    if (*session->clock.boot_id && equal(session->clock.boot_id, session->sessions->boot_id))
        return;
    copy_text(session->clock.boot_id, sizeof session->clock.boot_id, session->sessions->boot_id);
    session->clock.offset_ms = wall_ms() - since_boot_ms();
}

int64_t session_now_ms(const struct session *session)
{
    return since_boot_ms() + session->clock.offset_ms;
}

int64_t session_wall_ms(const struct session *session, int64_t ms)
{
    int64_t step_ms = wall_ms() - session_now_ms(session);

    /* In whole seconds, so that a time reads the same whenever it is asked for. */
    return ms + (step_ms + (step_ms < 0 ? -500 : 500)) / 1000 * 1000;
}

int64_t session_running_ms(const struct session *session)
{
    int64_t now_ms = session_is_paused(session) ? session->clock.paused_at_ms : monotonic_ms();

    return now_ms - session->clock.paused_before_ms;
}

int64_t session_expiry_ms(const struct session *session)
{
    const struct storage *storage = &session->storage;

    return session_is_asleep(session) ? storage->used_ms + storage->keep_ms
                                      : session->deadlines.expires_ms;
}

int64_t session_time_left_ms(const struct session *session)
{
    return session_expiry_ms(session) - session_now_ms(session);
}

int64_t session_lifetime_end_ms(const struct session *session)
{
    int64_t start_ms = session->residence ? session->clock.moved_in_ms : session_now_ms(session);

    return start_ms + session->limits.lifetime_ms;
}

int64_t session_longest_ttl_ms(const struct session *session)
{
    enum { TIME_TO_ASK_MS = 1000 }; /* so that it is still allowed when it is asked for */

    return MAX(session_lifetime_end_ms(session) - session_now_ms(session) - TIME_TO_ASK_MS, 0);
}
