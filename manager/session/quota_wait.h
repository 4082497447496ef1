/* Opening a session for a caller that would rather wait than be refused. Until the options'
 * wait_until_ms, it waits its turn for room in its tenant's quotas and in the pool's queue. */
#pragma once

#include "manager/session/session.h"

struct quota_wait;

/* As session_open(), but every refusal goes to `done`. The caller and the options are borrowed
 * until then. */
struct quota_wait *quota_wait_begin(struct sessions *sessions, const struct caller *caller,
                                    const struct session_options *options, session_done_fn *done,
                                    void *arg);

/* The callback will not run. */
void quota_wait_cancel(struct quota_wait *wait);

/* For a daemon that stops: refuses all that have yet to ask for their session. */
void quota_waits_refuse(struct sessions *sessions, const struct error *why);
