/* What one session may reach: its policy's network, less what its request gave up.
 *
 * A narrowing is a caller's {allow?, deny?, services?}, each a list of strings. It is stored as it
 * came, and applied to the policy as that is at the time, so it can only ever take away. */
#pragma once

#include "manager/policy/policy.h"

struct reach {
    struct policy *policy; /* retained; NULL reaches nothing */
    struct endpoints allowed, denied;
    struct ranges denied_ranges;
    const struct service *services[MOST_SERVICES];
    size_t service_count;
};

/* Refuses a narrowing that is malformed, or names something that the policy does not allow. NULL
 * passes. */
bool narrowing_check(const struct policy *policy, json_t *narrowing, struct error *err)
    __attribute__((nonnull(1)));

/* Either may be NULL. */
struct reach reach_of(const struct policy *policy, const json_t *narrowing);
void reach_clear(struct reach *reach);
#define scoped_reach __attribute__((cleanup(reach_clear))) struct reach

/* Whether its sandbox has a proxy. One whose request gave up every host does, to say so. */
bool reach_has_proxy(const struct reach *reach);
enum previews reach_previews(const struct reach *reach);
const struct service *reach_service_at(const struct reach *reach, int local_port); /* or NULL */

/* An ERR_FORBIDDEN says which hosts are allowed. */
bool reach_allows_host(const struct reach *reach, const struct endpoint *host, struct error *err);

/* For an address that an allowed host, or with `is_service` a service, resolves to. */
bool reach_allows_address(const struct reach *reach, const struct address *address, bool is_service,
                          struct error *err);

/* The allowed hosts in a phrase of at most about `size` bytes, which counts any that are left out.
 * The caller frees it. */
char *reach_hosts_phrase(const struct reach *reach, size_t size);
