/* The little that clients need to know about URLs. The caller frees every string. */
#pragma once

#include <stdbool.h>

#include "clients/c/text.h"
#include "common/error.h"

/* An http or https URL that paths can be added to: with a scheme (http if it had none) and no
 * final slash. */
char *url_base(const char *text, struct error *err);

/* The URL without any user name and password, for showing. */
char *url_public(const char *url);

/* NULL if it is no URL. */
char *url_host(const char *url);

bool url_is_loopback(const char *url);

/* Adds a name, percent-encoded. */
void url_add_segment(struct text *url, const char *name);

/* Adds a path, percent-encoded but for its slashes. */
void url_add_path(struct text *url, const char *path);

/* Adds ?name=value or &name=value. Does nothing if the value is NULL. */
void url_add_query(struct text *url, const char *name, const char *value);
