/* What a session may dial. Its policy is read as it is now, so a reload reaches live sessions. */
#pragma once

#include "manager/network/dial.h"
#include "manager/policy/briefing.h"
#include "manager/session/session.h"

/* To be set up before the loop first turns. */
struct dialler *sessions_dialler(struct sessions *sessions);

/* The caller clears it. */
struct reach session_reach(const struct session *session);

/* Replaces its narrowing, which may be NULL, and closes what that rules out. It is as the calls at
 * the end of session.h. */
bool session_narrow(struct session *session, const struct caller *caller, json_t *narrowing,
                    session_done_fn *done, void *arg, struct error *err);
