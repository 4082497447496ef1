/* The part of a thread that the model is given. The thread itself always keeps everything. */
#pragma once

#include "agent/core/thread.h"

/* It borrows from the thread and the arena. The caller adds the tools. */
struct conversation context_conversation(const struct thread *thread, bool with_charts,
                                         struct arena *arena);

/* Makes it smaller by a step: first older results are shortened, then the earliest questions
 * are omitted with their work, and last the newest results are shortened too. False if nothing
 * is left to give up. */
bool context_shrink(struct thread *thread);

/* Records that the messages so far were written after a history that no longer stands. False
 * if that was known of them all. */
bool context_mark_edited(struct thread *thread);
