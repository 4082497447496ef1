#include "common/json.h"

#include <sodium.h>

#include "common/units.h"

json_t *json_time(int64_t ms)
{
    return ms ? json_string(time_text(ms).text) : json_null();
}

json_t *json_base64(const void *bytes, size_t size)
{
    size_t capacity = sodium_base64_encoded_len(size, sodium_base64_VARIANT_ORIGINAL);
    scoped_free char *text = xrealloc(NULL, capacity);

    sodium_bin2base64(text, capacity, bytes ? bytes : "", size, sodium_base64_VARIANT_ORIGINAL);
    return json_stringn_nocheck(text, capacity - 1);
}

void *base64_decode(const char *text, size_t length, size_t *size)
{
    unsigned char *bytes = xrealloc(NULL, length);

    if (sodium_base642bin(bytes, length, text, length, "\r\n", size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) != 0) {
        free(bytes);
        return NULL;
    }
    return bytes;
}

void *json_base64_decode(const json_t *string, size_t *size)
{
    return json_is_string(string)
               ? base64_decode(json_string_value(string), json_string_length(string), size)
               : NULL;
}

bool json_list_has(const json_t *list, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (equal(json_string_value(json_array_get(list, i)), text))
            return true;
    }
    return false;
}

void json_set_remember(json_t *set, const char *key, size_t most)
{
    if (json_object_size(set) >= most && !json_object_get(set, key))
        json_object_del(set, json_object_iter_key(json_object_iter(set)));
    json_object_set_new(set, key, json_true());
}

int64_t json_weight(const json_t *value)
{
    int64_t weight = JSON_VALUE_WEIGHT + (int64_t)json_string_length(value);
    const json_t *member;
    const char *name;
    size_t index;

    json_array_foreach(value, index, member)
        weight += json_weight(member);
    json_object_foreach((json_t *)value, name, member)
        weight += (int64_t)strlen(name) + json_weight(member);
    return weight;
}
