/* Proof that a key was checked. Every session call requires one. It is a plain value, so it may be
 * copied and kept. */
#pragma once

#include "common/error.h"

enum { LONGEST_USER = 255, SESSION_ID_DIGITS = 24 };

struct caller {
    char tenant[64];
    char key_id[24];                     /* names the key in the audit log; no secret */
    char user[LONGEST_USER + 1];         /* the only one that it acts for; or empty */
    char session[SESSION_ID_DIGITS + 1]; /* the only one that its token opens; or empty */
    bool admin;                          /* it sees every tenant */
    bool read_only;
    bool asserts_users; /* its key is a front end's, which says who is signed in */
};

/* Whether this can name a user. NULL passes. */
bool user_check(const char *user, struct error *err);

/* The user that it acts for: its own, or else `asserted`. Either may be none, which is NULL. */
const char *caller_user(const struct caller *caller, const char *asserted);

/* Narrows it to that user, unless it has one already. NULL changes nothing. */
bool caller_act_for(struct caller *caller, const char *asserted, struct error *err);

/* Whether it may see what belongs to that tenant and user, who may be NULL. A token may not. */
bool caller_may_see(const struct caller *caller, const char *tenant, const char *user);
