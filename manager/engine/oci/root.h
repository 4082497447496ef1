/* The engine's root folder, which several daemons may share.
 *
 *   format                  "paddock-oci", and the version of this layout
 *   images/KEY/             record.json, the image's own settings; and its files in data/
 *   volumes/NAME/           record.json, its labels; and its files in data/
 *   containers/NAME/        record.json; and the files of monitor.h
 *
 * A container's monitor holds a shared lock on the folder of its image and of its volume. Every
 * function here blocks, and the caller frees each path. */
#pragma once

#include "common/error.h"
#include "common/json.h"

#define IMAGES "images"
#define VOLUMES "volumes"
#define CONTAINERS "containers"
#define DATA "data"

/* Makes what is missing, and returns the absolute path; or NULL, as for a folder in other use. */
char *root_prepare(const char *path, struct error *err);
bool root_is_present(const char *root, struct error *err);

char *root_entry(const char *root, const char *shelf, const char *name);
char *root_image(const char *root, const char *image_id);

/* A new object that has the record of each of the instance's entries, by name; or NULL. It also
 * removes what a crash left with no record. */
json_t *root_list_own(const char *root, const char *shelf, const char *instance, struct error *err);
/* Discards each entry whose folder's time is that far back. */
void root_discard_untouched(const char *root, const char *shelf, int64_t ms);

bool record_write(const char *entry, const json_t *record, struct error *err);
/* A new reference; or NULL. */
json_t *record_read(const char *entry);

/* A descriptor that keeps entry_discard() away; or -1, with errno set. */
int entry_hold(const char *entry);
/* Fails while it is held. Succeeds if it is not there. */
bool entry_discard(const char *entry, struct error *err);
