/* Conveniences for the channel's JSON, and any other. They are inline, so that the wire library
 * itself needs only libc. Every getter accepts NULL, and a value of the wrong type. */
#pragma once

#include <jansson.h>

#include "common/wire/base.h"
#include "common/wire/utf8.h"

#define scoped_json json_auto_t

/* The field's string, or `fallback`. It belongs to `object`. */
static inline const char *json_get_text(const json_t *object, const char *key, const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : fallback;
}

static inline int64_t json_get_integer(const json_t *object, const char *key, int64_t fallback)
{
    const json_t *value = json_object_get(object, key);

    return json_is_integer(value) ? json_integer_value(value) : fallback;
}

static inline bool json_get_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* A string from any bytes, with U+FFFD for what is not UTF-8. Never NULL. */
static inline json_t *json_text(const char *bytes, size_t length)
{
    if (utf8_is_valid(bytes, length))
        return json_stringn_nocheck(length ? bytes : "", length);
    scoped_free char *repaired = utf8_repair(bytes, length, &length);
    return json_stringn_nocheck(repaired, length);
}
