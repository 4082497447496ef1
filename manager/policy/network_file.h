/* The keys of a policy file that concern the network. */
#pragma once

#include "manager/policy/document.h"
#include "manager/policy/policy.h"

extern const struct field network_fields[];

field_read_fn field_network; /* struct network *, which the struct then owns */
field_read_fn field_url;     /* char *, with no final slash */

/* Once the whole file is read: the policy's index must be something that it can reach. */
bool policy_check_index(const struct policy *policy, struct document *document);
