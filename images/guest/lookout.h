/* One inotify instance over the workspace's folders.
 *
 * Linux counts instances and watches per uid, across every container of the host. So the lookout
 * takes only a share, and leaves the rest to the watchers that callers ask for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct lookout_handler {
    /* Gets inotify's mask and the file's absolute path; or NULL, if events were lost or a folder
     * was made, moved, removed or changed. After false, nothing comes until lookout_resume(). */
    bool (*event)(uint32_t mask, const char *path);
    /* From the loop: now and then while events come, and once when they have stopped. */
    void (*caught_up)(bool is_quiet);
};

/* Starts, unless it has, and forgets the events so far. False if the host has none to spare. */
bool lookout_resume(const struct lookout_handler *handler);

enum lookout_result { LOOKOUT_REFUSED, LOOKOUT_KNOWN, LOOKOUT_NEW };

/* Watches a folder's own entries, or notes the new path of one that is watched. After a refusal,
 * only lookout_stop() may follow. */
enum lookout_result lookout_add(const char *folder);

/* Delivers every event so far. */
void lookout_catch_up(void);

/* Gives the instance and its watches back. Accepts one that has not started. */
void lookout_stop(void);
