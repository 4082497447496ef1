/* All that a cell gave: its output, its results and its outcome. It is reference-counted, so that
 * those who watch one cell share one copy. Only its transcript changes it. */
#pragma once

#include "common/tokens.h"
#include "manager/session/outcome.h"

struct cell_reply {
    int references;
    struct token id;
    struct span outputs[2]; /* stdout and stderr, as valid UTF-8 */
    struct cell_result *results;
    size_t result_count;
    struct outcome outcome;
    struct arena arena;
};

struct cell_reply *cell_reply_new(const char *id);
struct cell_reply *cell_reply_retain(struct cell_reply *reply);
void cell_reply_release(struct cell_reply *reply); /* accepts NULL */

/* `text` must be valid UTF-8. */
void cell_reply_add_output(struct cell_reply *reply, bool is_stderr, struct span text);
void cell_reply_add_result(struct cell_reply *reply, const struct cell_result *result);

/* The "execution" of docs/api.md. It is also the form in which a run's reply is stored, so that a
 * retry gets just what the first request got. */
json_t *cell_reply_document(const struct cell_reply *reply);
struct cell_reply *cell_reply_from_document(const json_t *document);
