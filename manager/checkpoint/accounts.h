/* How many bytes each tenant, and each of its users, has on the disk. Any thread may call these. */
#pragma once

#include "common/wire/base.h"
#include "manager/checkpoint/checkpoint.h"

struct accounts *accounts_new(void);
void accounts_free(struct accounts *accounts);

/* NULL for `user`, or for both, counts them all. */
int64_t accounts_total(struct accounts *accounts, const char *tenant, const char *user);

/* Unless that would pass a limit. `user` may be NULL. */
bool accounts_add(struct accounts *accounts, const char *tenant, const char *user, int64_t bytes,
                  struct storage_limits limits);
