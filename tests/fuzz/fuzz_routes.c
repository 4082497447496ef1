/* A request's path, against every native route, and then as a file's path. */
#include "manager/api/api.h"
#include "manager/http/route.h"
#include "manager/session/files.h"
#include "tests/fuzz/fuzz.h"

static bool is_in_workspace(const char *path)
{
    static const char *const folders[] = {"/home/user/", "/workspace/", "/mnt/data/",
                                          "/large_tool_results/", "/conversation_history/"};
    scoped_free char *closed = xasprintf("%s/", path);

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (starts_with(closed, folders[i]))
            return true;
    }
    return false;
}

static void path_try(const char *path)
{
    struct parameters found;
    struct error err;

    for (const struct http_route *route = native_door.routes; route->method; route++) {
        if (route_match(route->pattern, path, &found) != ROUTE_MATCHES)
            continue;
        for (size_t i = 0; i < found.count; i++) {
            const char *value = found.items[i].value;
            require(utf8_is_valid(value, strlen(value)));
            if (file_path_check(value, false, &err))
                require(!equal(value, "..") && !starts_with(value, "../") &&
                        !strstr(value, "/../") && !ends_with(value, "/..") &&
                        (value[0] != '/' || is_in_workspace(value)));
        }
        parameters_clear(&found);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_free char *path = xstrndup((const char *)data, size);
    scoped_free char *file = xasprintf("/api/v1/sessions/x/files/%s", path);

    path_try(path);
    path_try(file);
    return 0;
}
