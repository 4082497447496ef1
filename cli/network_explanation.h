/* A policy's network for its operator, who is shown the real addresses that the API keeps back. */
#pragma once

#include "manager/policy/policy.h"

/* Adds `private_ranges`, and each service's `target` and `headers_file`, to the API's form. */
void network_explanation_extend(json_t *described, const struct policy *policy);

/* Prints that form as prose. */
void network_explanation_print(const json_t *described);
