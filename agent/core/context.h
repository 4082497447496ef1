/* The part of a thread that the model is given. The thread itself always keeps everything. */
#pragma once

#include "agent/core/thread.h"

/* The conversation, in model.h's form. */
json_t *context_messages(const struct thread *thread, bool with_charts);

/* Makes it smaller by a step: first older results are "shortened", then the earliest questions
 * are "omitted" with their work, and last the newest results are shortened too. False if nothing
 * is left to give up. */
bool context_shrink(struct thread *thread);

/* Records that the messages so far were written after a history that no longer stands. */
void context_mark_edited(struct thread *thread);
