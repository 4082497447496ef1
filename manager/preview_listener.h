/* Opens the listener for previews, as the command line has it. */
#pragma once

#include "manager/network/preview_server.h"
#include "manager/options.h"

/* With no --preview-listen, it succeeds and `listener` is -1. Clear it either way. */
bool preview_listener_open(const struct options *options, struct preview_options *previews,
                           struct error *err);
void preview_listener_clear(struct preview_options *previews);
