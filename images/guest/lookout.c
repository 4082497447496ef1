#include "images/guest/lookout.h"

#include <limits.h>
#include <stdio.h>
#include <sys/inotify.h>

#include "images/guest/paths.h"
#include "images/guest/small_file.h"
#include "images/guest/walk.h"

enum { SPARE_INSTANCES = 16, SHARE_OF_WATCHES = 8, MOST_WATCHES = 32768, USUAL_LIMIT = 8192 };
enum { GATHER_MS = 10, MOST_READS = 128, ADDS_BETWEEN_READS = 1024 };

#define FOLDER_CHANGES (IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB)

static struct {
    struct event *readable, *gathering;
    const struct lookout_handler *handler; /* NULL while events are of no use */
    char **folders;                        /* by watch descriptor */
    int most_watches;
    size_t adds;
    bool has_news; /* since the loop last looked */
} lookout;

static void notice(uint32_t mask, const char *path)
{
    if (lookout.handler && !lookout.handler->event(mask, path))
        lookout.handler = NULL;
}

static void event_deliver(const struct inotify_event *event)
{
    char path[PATH_MAX + NAME_MAX + 2];
    bool is_of_folder = event->mask & IN_ISDIR;

    if ((event->mask & IN_Q_OVERFLOW) || (is_of_folder && (event->mask & FOLDER_CHANGES))) {
        notice(event->mask, NULL);
    } else if (!is_of_folder && event->len > 0 && !starts_with(event->name, UPLOAD_PREFIX)) {
        snprintf(path, sizeof path, "%s/%s", lookout.folders[event->wd], event->name);
        notice(event->mask, path);
    }
}

/* False once the queue is empty. */
static bool events_read(void)
{
    static _Alignas(struct inotify_event) char buffer[64 * 1024];
    const ssize_t largest_event = sizeof(struct inotify_event) + NAME_MAX + 1;
    ssize_t size = read(event_get_fd(lookout.readable), buffer, sizeof buffer);

    lookout.has_news |= size > 0;
    for (ssize_t at = 0; at < size && lookout.handler;) {
        const struct inotify_event *event = (const void *)(buffer + at);
        event_deliver(event);
        at += (ssize_t)(sizeof *event + event->len);
    }
    return size > (ssize_t)sizeof buffer - largest_event;
}

void lookout_catch_up(void)
{
    for (int reads = 1; lookout.handler && events_read(); reads++) {
        if (reads == MOST_READS) /* a flood must not keep the guest from its other work */
            notice(IN_Q_OVERFLOW, NULL);
    }
}

/* Code that is busy with files would otherwise wake the guest for each. */
static void events_ready(evutil_socket_t fd, short what, void *arg)
{
    event_del(lookout.readable);
    timer_start(lookout.gathering, GATHER_MS);
}

static void gathering_ended(evutil_socket_t fd, short what, void *arg)
{
    lookout_catch_up();
    if (!lookout.handler)
        return;
    if (lookout.has_news)
        timer_start(lookout.gathering, GATHER_MS);
    else
        event_add(lookout.readable, NULL);
    lookout.handler->caught_up(!lookout.has_news);
    lookout.has_news = false;
}

/* Linux tells how many are left only by refusing one. */
static int instance_take(void)
{
    int fds[SPARE_INSTANCES + 1];
    size_t count = 0;

    for (; count < COUNT_OF(fds); count++) {
        fds[count] = inotify_init1(IN_CLOEXEC);
        if (fds[count] < 0)
            break;
    }
    bool has_spares = count == COUNT_OF(fds);
    for (size_t i = has_spares ? 1 : 0; i < count; i++)
        close(fds[i]);
    return has_spares ? fds[0] : -1;
}

static bool lookout_start(void)
{
    char text[32];
    int fd = instance_take();

    if (fd < 0)
        return false;
    int64_t limit = small_file_read("/proc/sys/fs/inotify/max_user_watches", text, sizeof text)
                        ? text_field(text, "")
                        : USUAL_LIMIT;
    lookout.most_watches = (int)MIN(limit / SHARE_OF_WATCHES, MOST_WATCHES);
    lookout.folders = xcalloc((size_t)lookout.most_watches + 1, sizeof *lookout.folders);
    lookout.readable = watch_open(fd, events_ready, NULL);
    lookout.gathering = evtimer_new(loop, gathering_ended, NULL);
    return true;
}

bool lookout_resume(const struct lookout_handler *handler)
{
    if (!lookout.readable && !lookout_start())
        return false;
    lookout.handler = NULL;
    for (int reads = 0; reads < MOST_READS && events_read(); reads++)
        continue;
    lookout.handler = handler;
    event_add(lookout.readable, NULL);
    return true;
}

enum lookout_result lookout_add(const char *folder)
{
    /* IN_OPEN is the only sign of a file that is about to be mapped. */
    const uint32_t mask =
        FOLDER_CHANGES | IN_OPEN | IN_MODIFY | IN_CLOSE_WRITE | IN_ONLYDIR | IN_DONT_FOLLOW;
    int fd = event_get_fd(lookout.readable);

    if (++lookout.adds % ADDS_BETWEEN_READS == 0)
        lookout_catch_up(); /* the caller's own walk makes events */
    int watch = inotify_add_watch(fd, shortest_way_to(folder), mask);
    if (watch < 0 || watch > lookout.most_watches) {
        lookout.handler = NULL; /* its events would have no path */
        return LOOKOUT_REFUSED;
    }
    bool is_new = !lookout.folders[watch];
    free(lookout.folders[watch]);
    lookout.folders[watch] = xstrdup(folder);
    return is_new ? LOOKOUT_NEW : LOOKOUT_KNOWN;
}

void lookout_stop(void)
{
    if (!lookout.readable)
        return;
    watch_close(&lookout.readable);
    event_free(lookout.gathering);
    for (int watch = 0; watch <= lookout.most_watches; watch++)
        free(lookout.folders[watch]);
    free(lookout.folders);
    lookout.handler = NULL;
}
