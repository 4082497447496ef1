#include "common/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include "common/units.h"
#include "common/wire/base.h"

static char *xdg_folder(const char *variable, const char *under_home)
{
    const char *base = getenv(variable), *home = getenv("HOME");

    if (starts_with(base, "/"))
        return xasprintf("%s/paddock", base);
    if (!home || !*home) {
        const struct passwd *user = getpwuid(getuid());
        home = user ? user->pw_dir : ".";
    }
    return xasprintf("%s/%s/paddock", home, under_home);
}

char *path_state_folder(void)
{
    return xdg_folder("XDG_STATE_HOME", ".local/state");
}

char *path_config_folder(void)
{
    return xdg_folder("XDG_CONFIG_HOME", ".config");
}

static char *program_path(void)
{
#ifdef __APPLE__
    char path[PATH_MAX];
    uint32_t size = sizeof path;
    return _NSGetExecutablePath(path, &size) == 0 ? realpath(path, NULL) : NULL;
#else
    return realpath("/proc/self/exe", NULL);
#endif
}

static char *existing_under(const char *folder, const char *relative)
{
    scoped_free char *path = xasprintf("%s/%s", folder, relative);

    return realpath(path, NULL);
}

static bool drop_last_segment(char *path)
{
    char *slash = strrchr(path, '/');

    if (slash)
        *slash = '\0';
    return slash != NULL;
}

char *path_shipped(const char *installed, const char *in_checkout)
{
    scoped_free char *folder = program_path();

    if (!folder || !drop_last_segment(folder) || !drop_last_segment(folder))
        return NULL;
    char *path = existing_under(folder, installed);

    /* The presets build in build/ and build/NAME/. */
    for (int level = 0; !path && level < 2 && drop_last_segment(folder); level++) {
        scoped_free char *presets = existing_under(folder, "CMakePresets.json");
        if (presets)
            path = existing_under(folder, in_checkout);
    }
    return path;
}

char *path_of_program(const char *name)
{
    const char *folders = getenv("PATH");

    for (size_t length; folders && *folders; folders += length + (folders[length] == ':')) {
        length = strcspn(folders, ":");
        scoped_free char *path = xasprintf("%.*s/%s", (int)length, folders, name);
        if (access(path, X_OK) == 0)
            return realpath(path, NULL);
    }
    return NULL;
}

char *path_policies_folder(void)
{
    scoped_free char *config = path_config_folder();
    char *folder = existing_under(config, "policies");

    if (!folder)
        folder = existing_under(SERVICE_CONFIG_FOLDER, "policies");
    return folder ? folder : path_shipped("share/paddock/policies", "policies");
}

bool path_make_folders(const char *path, mode_t mode, struct error *err)
{
    scoped_free char *whole = xasprintf("%s/", path);
    struct stat status;

    for (const char *slash = strchr(whole + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        scoped_free char *walk = xstrndup(whole, (size_t)(slash - whole));
        if (mkdir(walk, mode) == 0)
            continue;
        int cause = errno == EEXIST ? ENOTDIR : errno;
        if (stat(walk, &status) != 0 || !S_ISDIR(status.st_mode))
            return error_set(err, ERR_INVALID, "cannot make the folder %s: %s", walk,
                             strerror(cause));
    }
    return true;
}

char *path_read(const char *path, size_t limit, size_t *size, struct error *err)
{
    scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    char *bytes = NULL;
    size_t used = 0, capacity = 0;
    ssize_t count = fd < 0 ? -1 : 1;

    while (count > 0 && used <= limit) {
        if (used == capacity) {
            capacity = capacity * 2 + 4096;
            bytes = xrealloc(bytes, capacity + 1);
        }
        count = read(fd, bytes + used, capacity - used);
        used += count > 0 ? (size_t)count : 0;
    }
    if (count == 0) {
        bytes[used] = '\0';
        if (size)
            *size = used;
        return bytes;
    }
    if (count < 0)
        error_set(err, errno == ENOENT ? ERR_NOT_FOUND : ERR_INVALID, "cannot read %s: %s", path,
                  strerror(errno));
    else
        error_set(err, ERR_TOO_LARGE, "%s is larger than the limit of %s", path,
                  size_text((int64_t)limit).text);
    free(bytes);
    return NULL;
}

static bool write_all(int fd, const char *bytes, size_t size)
{
    for (ssize_t count; size > 0; bytes += count, size -= (size_t)count) {
        count = write(fd, bytes, size);
        if (count < 0)
            return false;
    }
    return true;
}

bool path_write(const char *path, const void *bytes, size_t size, mode_t mode, struct error *err)
{
    scoped_free char *temporary = xasprintf("%s.XXXXXX", path);
    scoped_fd fd = mkstemp(temporary);

    if (fd >= 0 && fchmod(fd, mode) == 0 && write_all(fd, bytes, size) && fsync(fd) == 0 &&
        rename(temporary, path) == 0)
        return true;
    error_set(err, ERR_UNAVAILABLE, "cannot write %s: %s", path, strerror(errno));
    if (fd >= 0)
        unlink(temporary);
    return false;
}
