#include "manager/api/fields.h"

#include <math.h>

#include "common/spelling.h"
#include "common/units.h"
#include "common/values.h"

static json_t *field_present(const json_t *body, const char *name)
{
    json_t *value = json_object_get(body, name);

    return json_is_null(value) ? NULL : value;
}

bool fields_known(json_t *body, const char *const *names, struct error *err)
{
    const char *name;
    json_t *value;

    json_object_foreach(body, name, value) {
        const char *const *known = names;
        while (*known && !equal(*known, name))
            known++;
        if (!*known)
            return error_set(err, ERR_INVALID, "unknown field \"%.80s\"; %s", name,
                             spelling_advice(name, names).text);
    }
    return true;
}

void fields_note_ignored(struct http_request *request, const char *const *used, size_t count)
{
    const char *name;
    const json_t *value;

    json_object_foreach(http_json(request), name, value) {
        if (name_index(used, count, name, -1) < 0 && value_asks_for_something(value))
            http_note_ignored(request, name);
    }
}

bool field_required(const json_t *body, const char *name, struct error *err)
{
    return field_present(body, name) ||
           error_set(err, ERR_INVALID, "the field \"%s\" is missing; add it to the JSON body",
                     name);
}

bool field_json(const json_t *body, const char *name, json_type type, json_t **value,
                struct error *err)
{
    json_t *found = field_present(body, name);

    if (found && json_typeof(found) != type)
        return error_set(err, ERR_INVALID, "%s must be %s", name,
                         type == JSON_OBJECT  ? "an object"
                         : type == JSON_ARRAY ? "a list"
                                              : "a string");
    if (found)
        *value = found;
    return true;
}

bool field_string(const json_t *body, const char *name, const char **value, struct error *err)
{
    json_t *found = NULL;

    if (!field_json(body, name, JSON_STRING, &found, err))
        return false;
    if (found && strlen(json_string_value(found)) != json_string_length(found))
        return error_set(err, ERR_INVALID, "%s cannot hold a NUL character", name);
    if (found)
        *value = json_string_value(found);
    return true;
}

bool field_boolean(const json_t *body, const char *name, bool *value, struct error *err)
{
    const json_t *found = field_present(body, name);

    if (found && !json_is_boolean(found))
        return error_set(err, ERR_INVALID, "%s must be true or false", name);
    if (found)
        *value = json_is_true(found);
    return true;
}

static bool range_fail(const char *name, int64_t least, int64_t most, struct error *err)
{
    return error_set(err, ERR_INVALID, "%s must be a whole number from %lld to %lld", name,
                     (long long)least, (long long)most);
}

bool field_number(const json_t *body, const char *name, int64_t least, int64_t most, int64_t *value,
                  struct error *err)
{
    const json_t *found = field_present(body, name);
    double number = json_number_value(found);

    if (!found)
        return true;
    if (!json_is_number(found) || number != floor(number) || number < (double)least ||
        number > (double)most)
        return range_fail(name, least, most, err);
    *value = (int64_t)number;
    return true;
}

bool query_number(const struct http_request *request, const char *name, int64_t least, int64_t most,
                  int64_t *value, struct error *err)
{
    const char *text = http_query(request, name);

    return !text || integer_parse(text, least, most, value) || range_fail(name, least, most, err);
}

bool value_asks_for_something(const json_t *value)
{
    return json_is_true(value) || json_is_number(value) || json_string_length(value) > 0 ||
           json_array_size(value) > 0 || json_object_size(value) > 0;
}
