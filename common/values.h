/* What stands for JSON's strings, lists and objects in a struct. None of them owns anything. */
#pragma once

#include "common/arena.h"

/* Bytes that may hold NUL. */
struct span {
    const char *bytes;
    size_t size;
};

struct strings {
    const char **items;
    size_t count;
};

struct pair {
    const char *name;
    struct span value;
};

struct pairs {
    struct pair *items;
    size_t count;
};

static inline struct span span_of_text(const char *text)
{
    return (struct span){text, strlen(text)};
}

/* These borrow from the JSON, and leave out whatever is not a string. The span of something else is
 * empty. Either way its bytes end with a NUL. */
struct span span_of_json(const json_t *string);
struct strings strings_of_json(const json_t *array, struct arena *arena);
struct pairs pairs_of_json(const json_t *object, struct arena *arena);

/* New references, with U+FFFD for what is not UTF-8. */
json_t *json_span(struct span span);
json_t *json_strings(struct strings strings);
json_t *json_pairs(struct pairs pairs);

static inline json_t *json_or_null(json_t *value)
{
    return value ? value : json_null();
}

/* A new object from a list of {name, value}, so that each name stands beside its value. It takes
 * the values, and leaves out a member whose value is NULL. */
#define JSON_OBJECT_OF(...)                                                                        \
    json_object_of((struct json_member[])__VA_ARGS__, COUNT_OF(((struct json_member[])__VA_ARGS__)))

struct json_member {
    const char *name;
    json_t *value;
};
json_t *json_object_of(const struct json_member *members, size_t count);

/* The index of `name` in a table of an enum's names; or `otherwise`. */
int name_index(const char *const *names, size_t count, const char *name, int otherwise);
