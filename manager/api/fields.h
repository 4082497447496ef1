/* Reading a request's JSON fields and query parameters, with errors that say what was expected.
 * A missing or null one succeeds, and leaves `*value` as it was. What is read is borrowed. */
#pragma once

#include "manager/http/http.h"

/* Refuses any field that is not in the NULL-ended list, since ignoring a misspelt limit would
 * loosen it. */
bool fields_known(json_t *body, const char *const *names, struct error *err);

/* For another product's client, which may send more than we use: names the body's other fields in
 * the reply, if they ask for something. */
void fields_note_ignored(struct http_request *request, const char *const *used, size_t count);

bool field_required(const json_t *body, const char *name, struct error *err);

bool field_string(const json_t *body, const char *name, const char **value, struct error *err);
bool field_boolean(const json_t *body, const char *name, bool *value, struct error *err);
bool field_number(const json_t *body, const char *name, int64_t least, int64_t most, int64_t *value,
                  struct error *err);

/* For JSON_OBJECT, JSON_ARRAY, or a JSON_STRING that may hold NUL. */
bool field_json(const json_t *body, const char *name, json_type type, json_t **value,
                struct error *err);

bool query_number(const struct http_request *request, const char *name, int64_t least, int64_t most,
                  int64_t *value, struct error *err);

/* False for what a client sends when it means nothing: null, false, or something empty. */
bool value_asks_for_something(const json_t *value);
