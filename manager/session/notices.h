/* What a session has to tell about its saves and its connections. Each thing waits, through sleeps
 * and restarts, for the next cell's reply, and is told once. */
#pragma once

#include "manager/sandbox/reply_state.h"
#include "manager/session/internal.h"

/* Once it is loaded, or was found to have no save: what was not carried, and what work was lost. */
void notices_note_load(struct session *session, const struct load_report *report);

/* `problem` is a sentence, or NULL after a save that went well. False if that is no news. */
bool notices_note_save(struct session *session, const char *problem);

/* Why a connection was not made. Past a few, it only says that there were more. */
void notices_note_connection(struct session *session, const char *text);

/* Adds to the outcome what there is to tell, or for a replay, which has no context, what that
 * cell was told. */
void notices_give(struct session *session, const char *cell, const char *context,
                  struct outcome *outcome, struct arena *arena);
