#include "common/values.h"

struct span span_of_json(const json_t *string)
{
    return json_is_string(string)
               ? (struct span){json_string_value(string), json_string_length(string)}
               : span_of_text("");
}

struct strings strings_of_json(const json_t *array, struct arena *arena)
{
    struct strings strings = {arena_array(arena, json_array_size(array), sizeof(char *)), 0};
    const json_t *item;
    size_t index;

    json_array_foreach(array, index, item) {
        if (json_is_string(item))
            strings.items[strings.count++] = json_string_value(item);
    }
    return strings;
}

struct pairs pairs_of_json(const json_t *object, struct arena *arena)
{
    struct pairs pairs = {0};
    const json_t *value;
    const char *name;

    if (json_object_size(object) == 0)
        return pairs;
    pairs.items = arena_array(arena, json_object_size(object), sizeof *pairs.items);
    json_object_foreach((json_t *)object, name, value) {
        if (json_is_string(value))
            pairs.items[pairs.count++] = (struct pair){name, span_of_json(value)};
    }
    return pairs;
}

json_t *json_span(struct span span)
{
    return json_text(span.bytes, span.size);
}

json_t *json_strings(struct strings strings)
{
    json_t *array = json_array();

    for (size_t i = 0; i < strings.count; i++)
        json_array_append_new(array, json_span(span_of_text(strings.items[i])));
    return array;
}

json_t *json_pairs(struct pairs pairs)
{
    json_t *object = json_object();

    for (size_t i = 0; i < pairs.count; i++)
        json_object_set_new(object, pairs.items[i].name, json_span(pairs.items[i].value));
    return object;
}

json_t *json_object_of(const struct json_member *members, size_t count)
{
    json_t *object = json_object();

    for (const struct json_member *member = members; member < members + count; member++) {
        if (member->value)
            json_object_set_new(object, member->name, member->value);
    }
    return object;
}

int name_index(const char *const *names, size_t count, const char *name, int otherwise)
{
    for (size_t i = 0; i < count; i++) {
        if (equal(names[i], name))
            return (int)i;
    }
    return otherwise;
}
