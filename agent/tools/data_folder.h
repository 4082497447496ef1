/* The user's files that a model may see. To it, "/" is the data folder. Nothing outside is
 * reachable, through ".." or a symbolic link, and neither is anything hidden, such as .env. */
#pragma once

#include "clients/c/text.h"
#include "common/error.h"
#include "common/wire/base.h"

struct data_place {
    char *name; /* relative to the data folder; "" for the folder itself */
    char *real; /* on the disk, with links resolved; NULL for a folder that only stands for one */
    bool is_folder;
    int64_t size, modified_ms;
};

/* A `root` is the real path of a folder; or of a file, which stands for a folder that holds only
 * that file; or NULL, for an empty one. */

/* The real folder that names are relative to, which the caller frees. NULL for no root. */
char *data_base(const char *root);

/* Finds only files and folders. */
bool data_resolve(const char *root, const char *path, struct data_place *place, struct error *err);

void data_place_release(struct data_place *place);
#define scoped_data_place __attribute__((cleanup(data_place_release))) struct data_place

/* Start from {0}. */
struct data_files {
    struct data_file {
        char *name; /* relative to the data folder */
        int64_t size, modified_ms;
    } * items;
    size_t count, capacity;
};

void data_files_add(struct data_files *files, const struct data_place *file);

void data_files_release(struct data_files *files);
#define scoped_data_files __attribute__((cleanup(data_files_release))) struct data_files

/* Fills the empty `found` with the files below `folder` that the pattern matches, newest first. The
 * pattern has *, ?, [...], {a,b} and ** for any depth. A name that is not UTF-8 is escaped, as by
 * utf8_escape(). Each folder that cannot be searched adds a line break and a note to `omissions`.
 */
bool data_glob(const char *root, const char *folder, const char *pattern, struct data_files *found,
               struct text *omissions, struct error *err);

/* The same for every file, but quick however many there are. False if some are left out. */
bool data_glance(const char *root, struct data_files *found);
