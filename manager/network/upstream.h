/* A company's proxy, between the daemon and the hosts that it dials: https_proxy, http_proxy and
 * no_proxy in the daemon's environment, in either case. */
#pragma once

#include "manager/policy/hosts.h"

struct upstream {
    bool is_used;
    struct endpoint endpoint;
    char *authorization; /* for Proxy-Authorization; or NULL. The caller frees it */
};

/* False if the variable that applies cannot be used: we never go round it. */
bool upstream_for(const struct endpoint *target, bool is_tls, struct upstream *upstream,
                  struct error *err);

enum { PROXY_LOGIN_NEEDED = 407 };

void upstream_refusal(int status, const char *reason, struct error *err);

/* Logs a variable that cannot be used. The daemon still starts, as it may never dial. */
void upstream_warn_if_unusable(void);
