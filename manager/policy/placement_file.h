/* The keys of a policy that name things in a cluster. */
#pragma once

#include "manager/policy/document.h"
#include "manager/policy/placement.h"

/* The `kubernetes` section, for a struct placement. */
extern const struct field placement_fields[];

field_read_fn field_claim;      /* char *: a claim's name */
field_read_fn field_claim_path; /* char *: a folder inside it */
field_read_fn field_wheelhouse; /* struct folder_source *: a host's folder, or {claim, path} */

bool folder_source_check(struct document *document, const yaml_node_t *node,
                         const struct folder_source *source);
