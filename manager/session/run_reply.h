/* What a one-shot run gave: its cell's reply and, if they were asked for, the files that it made.
 */
#pragma once

#include "manager/session/cell_reply.h"

struct returned_file {
    const char *path;
    int64_t size;
    const char *bytes; /* NULL if it could not be returned */
};

/* All zero is an empty one. */
struct run_reply {
    struct cell_reply *cell;
    bool has_files;
    struct returned_file *files;
    size_t file_count;
    struct arena arena;
};

/* The cell's document, with "file_contents". */
json_t *run_reply_document(const struct run_reply *reply);
struct run_reply run_reply_from_document(const json_t *document);

void run_reply_clear(struct run_reply *reply);
