#include "images/guest/suspects.h"

#include <sys/inotify.h>

#include "images/guest/file_times.h"
#include "images/guest/footprint.h"
#include "images/guest/held_inodes.h"
#include "images/guest/lookout.h"
#include "images/guest/walk.h"

/* These bound the guest's memory, and the time of one survey. */
enum { MOST_SUSPECTS = 8192, MOST_ENTRIES = 200000, MOST_PATH_BYTES = 8 * 1024 * 1024 };
/* Asking every process what it holds takes about as long as this many looks at a file. */
enum { LOOKS_PER_ACQUITTAL = 1000 };
/* A save opens every file. So many new suspects are looked at in the background, so that they
 * neither pile up nor wait for the next cell. */
enum { BUSY_BATCH = 512, QUIET_BATCH = 32 };
/* The second look allows for a name that went between the last event and the first look. */
enum { LOOKS_AT_NEW_NAME = 2 };
enum { RETRY_MS = 30000 };

static struct {
    bool is_whole; /* every file that can have changed is a suspect, or a link to one */
    dev_t device;
    /* Both have paths as keys. A suspect's value is the number of looks for which its name is
     * still new. It may be a hard link, through which another path changes with no event. */
    json_t *paths, *linked;
    size_t vain_looks, count_after_look;
    int64_t since_ns, retry_at_ms;
} suspects;

struct survey {
    struct held_inodes held;
    size_t entries, path_bytes;
    bool has_new_folder, has_too_many_suspects;
};

static bool suspect_add(const char *path, bool is_new)
{
    if (is_new || !json_object_get(suspects.paths, path))
        json_object_set_new_nocheck(suspects.paths, path,
                                    json_integer(is_new ? LOOKS_AT_NEW_NAME : 0));
    return json_object_size(suspects.paths) <= MOST_SUSPECTS;
}

static bool may_be_link(const char *path)
{
    return json_integer_value(json_object_get(suspects.paths, path)) > 0 ||
           json_object_get(suspects.linked, path);
}

static bool event_notice(uint32_t mask, const char *path)
{
    /* Once such a name has gone, nothing tells which other paths led to its file. */
    if (!path || ((mask & (IN_DELETE | IN_MOVED_TO)) && may_be_link(path)) ||
        !suspect_add(path, mask & (IN_CREATE | IN_MOVED_TO)))
        suspects.is_whole = false;
    return suspects.is_whole;
}

static bool file_look(const char *path, struct stat *status)
{
    return lstat(shortest_way_to(path), status) == 0 && S_ISREG(status->st_mode);
}

static void links_look(json_t *changed)
{
    const char *path;
    const json_t *unused;
    struct stat status;

    json_object_foreach(suspects.linked, path, unused) {
        if (!file_look(path, &status) || changed_ns(&status) < suspects.since_ns)
            continue;
        json_object_set_new_nocheck(changed, path, json_null());
        if (!suspect_add(path, false))
            suspects.is_whole = false;
    }
}

/* Returns those that have changed. If it `acquits`, it drops the rest, unless they are held. */
static json_t *suspects_look(bool acquits)
{
    struct held_inodes held = acquits ? held_inodes_list(suspects.device) : (struct held_inodes){0};
    json_t *changed = json_object(), *newness;
    bool has_changed_link = false;
    const char *path;
    void *next;
    struct stat status;

    json_object_foreach_safe(suspects.paths, next, path, newness) {
        bool exists = file_look(path, &status), has_links = exists && status.st_nlink > 1;
        json_int_t looks_left = json_integer_value(newness);

        if (looks_left == LOOKS_AT_NEW_NAME && has_links)
            suspects.is_whole = false;
        json_integer_set(newness, MAX(looks_left - 1, 0));
        if (exists && changed_ns(&status) >= suspects.since_ns) {
            json_object_set_new_nocheck(changed, path, json_null());
            has_changed_link |= has_links;
        } else if (looks_left > 1 ||
                   (exists && (!acquits || held_inodes_have(&held, status.st_ino)))) {
            suspects.vain_looks++;
        } else {
            json_object_del(suspects.paths, path);
        }
    }
    free(held.inodes);
    if (acquits)
        suspects.vain_looks = 0;
    if (has_changed_link)
        links_look(changed);
    suspects.count_after_look = json_object_size(suspects.paths);
    return changed;
}

static void events_caught_up(bool is_quiet)
{
    size_t earlier = suspects.count_after_look, added = json_object_size(suspects.paths) - earlier;

    if (added > MAX(is_quiet ? QUIET_BATCH : BUSY_BATCH, earlier / 2))
        json_decref(suspects_look(true));
}

static bool folder_survey(struct survey *survey, const char *path)
{
    enum lookout_result result = lookout_add(path);

    survey->has_new_folder |= result == LOOKOUT_NEW;
    survey->path_bytes += strlen(path);
    return result != LOOKOUT_REFUSED;
}

static enum walk_step entry_survey(const char *path, const struct stat *status, int depth,
                                   void *arg)
{
    struct survey *survey = arg;

    if (++survey->entries > MOST_ENTRIES || survey->path_bytes > MOST_PATH_BYTES)
        return WALK_STOP;
    if (S_ISDIR(status->st_mode)) {
        if (status->st_dev != suspects.device || is_dataset_root(status))
            return WALK_SKIP;
        return folder_is_readable(status) && folder_survey(survey, path) ? WALK_ON : WALK_STOP;
    }
    if (!S_ISREG(status->st_mode))
        return WALK_ON;
    if (status->st_nlink > 1) {
        json_object_set_new_nocheck(suspects.linked, path, json_null());
        survey->path_bytes += strlen(path);
    }
    if (changed_ns(status) >= suspects.since_ns || held_inodes_have(&survey->held, status->st_ino))
        survey->has_too_many_suspects = !suspect_add(path, false);
    return survey->has_too_many_suspects ? WALK_STOP : WALK_ON;
}

/* A file that was opened during the survey, before its folder was watched, has left no sign. */
static bool is_more_held(const struct held_inodes *before)
{
    struct held_inodes now = held_inodes_list(suspects.device);
    bool is_more = false;

    for (size_t i = 0; i < now.count; i++)
        is_more |= !held_inodes_have(before, now.inodes[i]);
    free(now.inodes);
    return is_more;
}

static void suspects_forget(void)
{
    json_decref(suspects.paths);
    json_decref(suspects.linked);
    suspects.paths = json_object();
    suspects.linked = json_object();
    suspects.count_after_look = 0;
    suspects.is_whole = false;
}

static void suspects_give_up(int64_t for_ms)
{
    lookout_stop();
    suspects_forget();
    suspects.retry_at_ms = monotonic_ms() + for_ms;
}

/* Watches every folder, and makes both lists anew. False if they are of no use. */
static bool workspace_survey(void)
{
    static const struct lookout_handler handler = {event_notice, events_caught_up};
    struct survey survey = {0};
    struct stat workspace;

    suspects_forget();
    if (stat(".", &workspace) != 0 || !lookout_resume(&handler)) {
        suspects_give_up(RETRY_MS);
        return false;
    }
    suspects.device = workspace.st_dev;
    suspects.is_whole = true;
    survey.held = held_inodes_list(suspects.device);
    bool is_done = folder_survey(&survey, WORKSPACE) && walk_tree(WORKSPACE, entry_survey, &survey);
    if (!is_done || (survey.has_new_folder && is_more_held(&survey.held)))
        suspects.is_whole = false;
    free(survey.held.inodes);
    if (is_done && survey.entries >= LARGE_WORKSPACE / 2)
        return true;
    if (!survey.has_too_many_suspects) /* which passes with the cell */
        suspects_give_up(is_done ? 0 : RETRY_MS);
    return false;
}

json_t *suspects_changed_since(int64_t since_ns)
{
    if (monotonic_ms() < suspects.retry_at_ms)
        return NULL;
    suspects.since_ns = since_ns;
    lookout_catch_up();
    if (suspects.is_whole) {
        json_t *changed = suspects_look(suspects.vain_looks > LOOKS_PER_ACQUITTAL);
        if (suspects.is_whole)
            return changed;
        json_decref(changed);
    }
    return workspace_survey() ? suspects_look(false) : NULL;
}
