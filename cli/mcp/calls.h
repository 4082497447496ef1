/* Tool calls, run in order on a thread of their own, so that the reader still sees pings and
 * cancellations during a long one. Their replies, and their progress if they ask for it, go to
 * standard output. */
#pragma once

#include "cli/mcp/relay.h"

struct calls;

/* The relay is the thread's until calls_finish(). */
struct calls *calls_start(struct relay *relay);

/* See common/mcp_errors.h. */
void calls_add(struct calls *calls, json_t *request, bool flags_errors);

/* Drops or stops the call that has this id, which then gets no reply. */
void calls_cancel(struct calls *calls, const json_t *id);

/* Gives the calls so long to end by themselves, cancels the rest, and frees everything. */
void calls_finish(struct calls *calls, int64_t grace_ms);

/* One message on a line of its own, from any thread. Takes it. */
void message_print(json_t *message);
