#include "manager/tenant/caller.h"

#include <ctype.h>

#include "common/json.h"

static bool user_is_valid(const char *user)
{
    for (const char *byte = user; *byte; byte++) {
        if (iscntrl((unsigned char)*byte))
            return false;
    }
    scoped_json *as_text = json_string(user);
    return as_text && *user && strlen(user) <= LONGEST_USER;
}

bool user_check(const char *user, struct error *err)
{
    return !user || user_is_valid(user) ||
           error_set(err, ERR_INVALID,
                     "user must have 1 to %d bytes of UTF-8, and no control character",
                     LONGEST_USER);
}

const char *caller_user(const struct caller *caller, const char *asserted)
{
    return *caller->user ? caller->user : asserted;
}

bool caller_act_for(struct caller *caller, const char *asserted, struct error *err)
{
    if (!user_check(asserted, err))
        return false;
    if (asserted && !*caller->user)
        copy_text(caller->user, sizeof caller->user, asserted);
    return true;
}

bool caller_may_see(const struct caller *caller, const char *tenant, const char *user)
{
    return !*caller->session && (caller->admin || equal(caller->tenant, tenant)) &&
           (!*caller->user || equal(caller->user, user));
}
