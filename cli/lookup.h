/* Sessions and checkpoints: listing them, and finding the one that a name or an id stands for. */
#pragma once

#include "cli/command.h"

/* clang-format off */
#define OWNER_OPTIONS \
    {"user", "NAME", "Only this user's", OPTION_TEXT, 0}, \
    {"tenant", "NAME", "Only this tenant's", OPTION_TEXT, 0}
/* clang-format on */

enum collection { SESSIONS, CHECKPOINTS };

/* {"sessions": [...]} or {"checkpoints": [...]}, over all pages, up to --limit. `filters` is an
 * object of query parameters, to which OWNER_OPTIONS are added. */
json_t *lookup_list(const struct invocation *call, enum collection collection, json_t *filters,
                    struct error *err);

/* The one with this id; or else with this name, within OWNER_OPTIONS. A name that several have is
 * refused, and they are shown on standard error. */
json_t *lookup_one(const struct invocation *call, enum collection collection,
                   const char *name_or_id, struct error *err);

/* Deletes what each operand stands for, and says so with `verb`. Stops at the first failure. */
bool lookup_delete_operands(const struct invocation *call, enum collection collection,
                            const char *verb, struct error *err);

/* "ID", or "NAME (ID)". The caller frees it. */
char *lookup_label(const json_t *found);
