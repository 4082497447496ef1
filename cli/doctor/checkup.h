/* The findings of `agentctl doctor`, shown as they come. */
#pragma once

#include "clients/c/remote.h"

enum verdict { VERDICT_OK, VERDICT_NOTE, VERDICT_FAILED };

struct checkup {
    json_t *findings; /* [{"check", "status", "message"}] */
    bool is_silent, has_failed;
};

void checkup_report(struct checkup *checkup, const char *check, enum verdict verdict,
                    const char *fmt, ...) __attribute__((format(printf, 4, 5)));

/* This machine's engine, and the images of the policies in `folder` (NULL for the usual one). */
void checkup_host(struct checkup *checkup, const char *folder);

/* Leases a sandbox and proves from inside it that each limit and guard holds. */
void checkup_sandbox(struct checkup *checkup, struct client *client, const char *policy);

/* Tries each door that the session's policy opens. False if there is no point in going on. */
bool checkup_doors(struct checkup *checkup, struct remote_session *session);
