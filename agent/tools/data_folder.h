/* The user's files that a model may see. To it, "/" is the data folder. Nothing outside is
 * reachable, through ".." or a symbolic link, and neither is anything hidden, such as .env. */
#pragma once

#include "clients/c/text.h"
#include "common/error.h"
#include "common/json.h"

struct data_place {
    char *name; /* relative to the data folder; "" for the folder itself */
    char *real; /* on the disk, with links resolved */
    bool is_folder;
    int64_t size, modified_ms;
};

/* `root` must itself be a real path. Finds only files and folders. */
bool data_resolve(const char *root, const char *path, struct data_place *place, struct error *err);

void data_place_release(struct data_place *place);
#define scoped_data_place __attribute__((cleanup(data_place_release))) struct data_place

/* The files below `folder` that the pattern matches, newest first: [{"name", "size",
 * "modified_ms"}]. The pattern has *, ?, [...], {a,b} and ** for any depth. A name that is not
 * UTF-8 is escaped, as by utf8_escape(). Each folder that cannot be searched adds a line break and
 * a note to `omissions`. */
json_t *data_glob(const char *root, const char *folder, const char *pattern, struct text *omissions,
                  struct error *err);
