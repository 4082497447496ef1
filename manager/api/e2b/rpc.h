/* Connect RPC with JSON messages, as envd speaks it. A unary call is a plain JSON request; a
 * streaming one has envelopes, and reports its error in the last. */
#pragma once

#include "manager/api/e2b/e2b.h"

/* The door's `refuse`. */
void rpc_refuse(struct http_request *request, int status, const struct error *err);

/* A new reference to the one message of a server-streaming call. NULL if it was refused. */
json_t *rpc_message(struct http_request *request);

/* `stream` needs only its keep-alive and pacing. */
void rpc_begin(struct http_request *request, struct http_stream stream);

/* Takes `message`. */
void rpc_send(struct http_request *request, json_t *message);

/* These finish a streaming call, begun or not. `err` may be NULL. */
void rpc_end(struct http_request *request, const struct error *err);
void rpc_end_as(struct http_request *request, const char *code, const char *message);

/* For a unary call whose reply is {}. */
operation_done_fn rpc_reply_empty;
