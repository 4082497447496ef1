/* What code, models and callers are told of a policy. None of it gives a service's real host. */
#pragma once

#include "manager/policy/reach.h"

/* A few sentences for a model: what it can reach and install. The caller frees them. */
char *reach_summary(const struct reach *reach);

/* New objects: the variables that a sandbox's programs get; and the API's forms. */
json_t *reach_environment(const struct reach *reach);
json_t *reach_describe(const struct reach *reach);
json_t *policy_describe(const struct policy *policy);
