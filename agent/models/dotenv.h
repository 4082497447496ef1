/* .env files, as python-dotenv and shells read them, without expanding $NAME. */
#pragma once

#include "common/error.h"
#include "common/json.h"

/* An object of names and values. Takes `export`, comments, both kinds of quotes (which may span
 * lines), CRLF and a byte order mark. The file may serve other programs too, so a line that is no
 * assignment is skipped; only a quote that never closes is an error, which gives the line. */
json_t *dotenv_parse(const char *bytes, size_t size, struct error *err);
