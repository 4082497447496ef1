/* Files named on the command line, sent to a sandbox's data folder. */
#pragma once

#include "clients/c/remote.h"

/* {sandbox path: local path}. A file keeps its name; a folder keeps its name and what is in it,
 * but for hidden files. Refuses what is missing, and two files that would share a path. */
json_t *uploads_plan(const json_t *paths, struct error *err);

/* Adds more to a plan, for another folder of the sandbox. */
bool uploads_plan_in(json_t *plan, const char *place, const json_t *paths, struct error *err);

/* The local path for one of a plan's values, where what is not UTF-8 is escaped. The caller frees
 * it. */
char *uploads_source(const json_t *source);

bool is_same_file(const char *path, const char *other);

/* Checks that they fit, then sends them with a progress bar. */
bool uploads_send(struct remote_session *session, json_t *plan, struct error *err);

/* Whether `path` is one of the local files, by any name. */
bool uploads_include(json_t *plan, const char *path);
