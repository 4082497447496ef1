/* The door for Dify's code nodes, in place of its own sandbox service. */
#pragma once

#include "manager/api/api.h"

void dify_run(struct http_request *request);

/* A new {code, message, data}, which wraps every reply. Takes `data`, which may be NULL. */
json_t *dify_envelope(int code, const char *message, json_t *data);
