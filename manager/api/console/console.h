/* The web console's door. It serves static files; the console itself uses the native API. */
#pragma once

#include "manager/http/http.h"

struct console_file {
    const char *name, *bytes;
    const size_t *size;
};

/* Generated from static/. Ends with a row that has no name. */
extern const struct console_file console_files[];

extern const struct http_door console_door;
