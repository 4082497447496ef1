/* What a request for a session must satisfy, whatever its policy. */
#include "common/units.h"
#include "manager/session/internal.h"

enum {
    LARGEST_ENVIRONMENT = 96 * 1024,
    LARGEST_LABELS = 8 * 1024,
    MOST_IMPORTS = 256,
};

static bool strings_check(const json_t *object, const char *field, size_t limit, struct error *err)
{
    const char *name;
    json_t *value;

    if (object && !json_is_object(object))
        return error_set(err, ERR_INVALID, "%s must be an object of strings", field);
    json_object_foreach((json_t *)object, name, value) {
        if (!json_is_string(value) || strlen(json_string_value(value)) != json_string_length(value))
            return error_set(err, ERR_INVALID, "\"%.80s\" in %s must be a string with no NUL", name,
                             field);
    }
    return !object || json_dumpb(object, NULL, 0, JSON_COMPACT) <= limit ||
           error_set(err, ERR_TOO_LARGE,
                     "%s is larger than the limit of %s; put the data in a file", field,
                     size_text((int64_t)limit).text);
}

bool environment_check(const json_t *env, const char *field, struct error *err)
{
    const char *name;
    json_t *value;

    json_object_foreach((json_t *)env, name, value) {
        if (!*name || strchr(name, '='))
            return error_set(err, ERR_INVALID,
                             "a variable's name in %s cannot be empty or hold \"=\"", field);
    }
    return strings_check(env, field, LARGEST_ENVIRONMENT, err);
}

bool name_check(const char *name, struct error *err)
{
    return !name || name_is_valid(name) ||
           error_set(err, ERR_INVALID,
                     "name must have 1 to 63 of a-z, A-Z, 0-9, \"-\", \"_\" and \".\", and start "
                     "with a letter or a digit");
}

bool options_check(const struct session_options *options, struct error *err)
{
    if (json_array_size(options->tightening.allowed_imports) > MOST_IMPORTS)
        return error_set(err, ERR_INVALID, "allowed_imports may name at most %d modules",
                         MOST_IMPORTS);
    if (!name_check(options->name, err) || !user_check(options->user, err))
        return false;
    if (options->pause_on_expiry && !options->tightening.ttl_ms)
        return error_set(err, ERR_INVALID, "auto_pause acts when ttl_s runs out, so give that too");
    return environment_check(options->env, "env", err) &&
           strings_check(options->labels, "labels", LARGEST_LABELS, err);
}
