/* JSON helpers for our own types. A value that one returns is a new reference, and never NULL. */
#pragma once

#include "common/wire/json.h"

/* RFC 3339, or null for 0. */
json_t *json_time(int64_t ms);

/* The bytes as a base64 string. */
json_t *json_base64(const void *bytes, size_t size);

/* These decode a base64 string. The caller frees the bytes. NULL if it is not one. */
void *base64_decode(const char *text, size_t length, size_t *size);
void *json_base64_decode(const json_t *string, size_t *size);

/* Whether the array holds that string. */
bool json_list_has(const json_t *list, const char *text);

/* Adds to a set that is kept as an object's keys, dropping the oldest if it has `most` already. */
void json_set_remember(json_t *set, const char *key, size_t most);

/* Roughly the memory that a parsed value takes. */
enum { JSON_VALUE_WEIGHT = 100 };
int64_t json_weight(const json_t *value);
