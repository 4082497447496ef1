/* The web console's door. It serves static files; the console itself uses the native API. */
#pragma once

#include "manager/http/http.h"

extern const struct http_door console_door;
