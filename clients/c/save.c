#include "clients/c/save.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <time.h>

#include "common/paths.h"

bool chart_from_bundle(struct chart *chart, const json_t *bundle)
{
    static const struct chart kinds[] = {
        {.mime = "image/png", .extension = "png"},
        {.mime = "image/jpeg", .extension = "jpg"},
        {.mime = "image/svg+xml", .extension = "svg"},
        {.mime = PLOTLY_MIME, .extension = "json"},
    };

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const json_t *content = json_object_get(bundle, kinds[i].mime);
        *chart = kinds[i];
        if (content && chart_is_bitmap(chart)) {
            chart->bytes = json_base64_decode(content, &chart->size);
        } else if (content) {
            const char *text = json_string_value(content);
            chart->bytes = text ? xstrdup(text) : json_dumps(content, JSON_COMPACT);
            chart->size = chart->bytes ? strlen(chart->bytes) : 0;
        }
        if (chart->bytes)
            return true;
    }
    return false;
}

bool chart_is_bitmap(const struct chart *chart)
{
    return equal(chart->mime, "image/png") || equal(chart->mime, "image/jpeg");
}

void chart_release(struct chart *chart)
{
    free(chart->bytes);
    *chart = (struct chart){0};
}

/* Creates the first free one of STEM + SEPARATOR + N + SUFFIX. */
static char *reserve_numbered(const char *stem, const char *separator, int first,
                              const char *suffix, struct error *err)
{
    for (int number = first;; number++) {
        scoped_free char *path = xasprintf("%s%s%d%s", stem, separator, number, suffix);
        scoped_fd fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd >= 0)
            return xstrdup(path);
        if (errno != EEXIST) {
            error_set(err, ERR_INVALID, "cannot write %s: %s", path, strerror(errno));
            return NULL;
        }
    }
}

char *chart_save(const struct chart *chart, const char *folder, struct error *err)
{
    char stamp[32];
    time_t now = time(NULL);
    scoped_free char *suffix = xasprintf(".%s", chart->extension);

    strftime(stamp, sizeof stamp, "%Y%m%d%H%M%S", localtime(&now));
    scoped_free char *stem = xasprintf("%s/%s", folder, stamp);
    if (!path_make_folders(folder, 0777, err))
        return NULL;
    scoped_free char *path = reserve_numbered(stem, "_chart_", 1, suffix, err);
    if (!path)
        return NULL;
    if (path_write(path, chart->bytes, chart->size, 0644, err))
        return xstrdup(path);
    unlink(path);
    return NULL;
}

const char *path_from_here(const char *path)
{
    scoped_free char *here = realpath(".", NULL);

    return here && starts_with(path, here) && path[strlen(here)] == '/' ? path + strlen(here) + 1
                                                                        : path;
}

bool save_make_parents(const char *path, struct error *err)
{
    scoped_free char *folder = xstrndup(path, (size_t)(path_last_name(path) - path));

    return !*folder || path_make_folders(folder, 0777, err);
}

char *save_reserve(const char *wanted, struct error *err)
{
    if (!save_make_parents(wanted, err))
        return NULL;
    scoped_fd fd = open(wanted, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd >= 0)
        return xstrdup(wanted);

    const char *dot = strrchr(path_last_name(wanted), '.');
    scoped_free char *stem = xstrndup(wanted, dot ? (size_t)(dot - wanted) : strlen(wanted));
    return reserve_numbered(stem, "-", 2, dot ? dot : "", err);
}

bool path_is_plain(const char *relative)
{
    return relative[0] != '/' && relative[0] != '.' && !strstr(relative, "/.");
}

char *path_unescaped(char *path)
{
    if (strstr(path, UTF8_REPLACEMENT) && access(path, F_OK) != 0)
        utf8_unescape(path);
    return path;
}

const char *path_last_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}
