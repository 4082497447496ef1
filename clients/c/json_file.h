/* JSON files that carry a "version", such as the stored login and threads. */
#pragma once

#include "common/error.h"
#include "common/json.h"

/* ERR_NOT_FOUND if there is no such file. Refuses any other version than the one given. */
json_t *json_file_read(const char *path, int version, struct error *err);

/* Replaces the file at once. Only its owner can read it. */
bool json_file_write(const char *path, const json_t *document, struct error *err);

/* Parses text from a server, in which strings may hold NUL. NULL if it is not JSON. */
json_t *json_parse(const char *bytes, size_t length);

/* Sets a field to text from outside, repairing its encoding. Does nothing if `text` is NULL. */
void json_set_text(json_t *object, const char *key, const char *text);
