/* The journals of recent cells, by id. The newest few are kept whole. Older ids are still
 * remembered, so that a retried request never runs twice. */
#pragma once

#include "images/guest/journal.h"

/* Takes the writer's reference, and keeps it at least until history_finished(). */
void history_add(const char *id, struct journal *journal);
void history_finished(const char *id);

/* If the id is known, answers the stream with its journal or an error, and returns true. */
bool history_replay(const char *id, struct stream *stream);

/* A new array of every id, the oldest first; and remembering such ids from another sandbox. */
json_t *history_ids(void);
void history_carry(const json_t *ids);
