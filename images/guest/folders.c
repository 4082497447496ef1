#include "images/guest/folders.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "images/guest/file_times.h"
#include "images/guest/guest.h"

static json_t *dataset_links; /* each one's target, by its path */

static bool is_own_entry(const struct dirent *entry)
{
    return !equal(entry->d_name, ".") && !equal(entry->d_name, "..");
}

static void dataset_links_find(const struct conventional_folder *folder)
{
    scoped_free char *mounts = xasprintf(DATASETS_PLACE "%s", folder->path);
    DIR *entries = opendir(mounts);

    if (!entries)
        return;
    for (const struct dirent *entry = readdir(entries); entry; entry = readdir(entries)) {
        scoped_free char *path = xasprintf("%s/%s", folder->place, entry->d_name);
        if (is_own_entry(entry))
            json_object_set_new(dataset_links, path, json_sprintf("%s/%s", mounts, entry->d_name));
    }
    closedir(entries);
}

void folders_start(void)
{
    dataset_links = json_object();
    for (size_t i = 0; i < COUNT_OF(conventional_folders); i++)
        dataset_links_find(&conventional_folders[i]);
    folders_mend();
}

/* This runs before every cell. Each place lies directly in the workspace, which is our working
 * folder, so none has gone while that folder is unchanged. */
static void places_mend(void)
{
    static int64_t whole_as_of_ns;
    struct stat home = {0};
    bool is_whole = stat(".", &home) == 0;

    if (is_whole && changed_ns(&home) == whole_as_of_ns)
        return;
    is_whole &= changed_ns(&home) < settled_before_ns();
    for (size_t i = 0; i < COUNT_OF(conventional_folders); i++) {
        const char *name = path_within(conventional_folders[i].place, WORKSPACE);
        if (*name)
            is_whole &= mkdir(name + 1, 0755) != 0 && errno == EEXIST;
    }
    whole_as_of_ns = is_whole ? changed_ns(&home) : 0;
}

void folders_mend(void)
{
    const char *path;
    const json_t *target;

    places_mend();
    json_object_foreach(dataset_links, path, target) {
        if (symlink(json_string_value(target), path) != 0)
            continue; /* it is there, or user code has put something else in its place */
    }
}

bool is_conventional_folder(const char *path)
{
    const struct conventional_folder *folder = conventional_folder_of(path);

    return folder && equal(path, folder->path);
}

static bool is_place(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(conventional_folders); i++) {
        if (equal(path, conventional_folders[i].place))
            return true;
    }
    return false;
}

bool folder_is_unused(const char *path)
{
    const char *rest = starts_with(path, MNT_DATA "/.") ? path + strlen(MNT_DATA) : NULL;
    scoped_free char *in_home = rest ? xasprintf(WORKSPACE "%s", rest) : NULL;
    DIR *entries =
        is_place(rest ? in_home : path) && !equal(path, WORKSPACE) ? opendir(path) : NULL;

    if (!entries)
        return false;
    const struct dirent *entry = readdir(entries);
    while (entry && !is_own_entry(entry))
        entry = readdir(entries);
    bool is_empty = !entry;
    closedir(entries);
    return is_empty;
}

static bool is_our_link(const char *path)
{
    char target[PATH_MAX] = "";

    return readlink(path, target, sizeof target - 1) > 0 &&
           (path_within(target, DATASETS_PLACE) ||
            (is_place(target) && is_conventional_folder(path)));
}

void folders_run_tool(int argc, char **argv)
{
    const char *name = basename(argv[0]);

    if (!equal(name, "cp") && !equal(name, "du") && !equal(name, "find") && !equal(name, "ls"))
        return;
    scoped_free char *program = xasprintf("/usr/bin/%s", name);
    scoped_free const char **words = xcalloc((size_t)argc + 2, sizeof *words);
    int count = 0;

    words[count++] = argv[0];
    for (int i = 1; i < argc && count == 1; i++) {
        if (is_our_link(argv[i]))
            words[count++] = "-H"; /* to each of them: follow the links that are arguments */
    }
    for (int i = 1; i < argc; i++)
        words[count++] = argv[i];
    execv(program, (char *const *)words);
    perror(program);
    exit(127);
}
