/* What a sandbox gives, as text that fits a model's context. What is left out is said in its place.
 * Each model_text function returns a new JSON string. */
#pragma once

#include "manager/session/cell_reply.h"
#include "manager/session/shell.h"

enum { LONGEST_TEXT_FILE = 256 * 1024 }; /* that a model is given whole */

/* UTF-8, with no NUL. */
bool is_plain_text(struct span contents);

/* Its pictures are the caller's to show. */
json_t *model_text_of_cell(const struct cell_reply *reply);

json_t *model_text_of_command(const struct shell_result *result);
json_t *model_text_of_description(const struct description *description);
json_t *model_text_of_listing(const struct file_listing *listing);
