/* For engines: libcurl's multi interface, driven by libevent. */
#pragma once

#include <curl/curl.h>
#include <event2/event.h>

struct transfers;

/* Runs from the loop, with the handle's CURLOPT_PRIVATE. It may end the handle, and must not
 * free the set. */
typedef void transfer_done_fn(CURLcode code, void *arg);

/* Between transfers, it keeps up to `idle_connections` open. */
struct transfers *transfers_new(struct event_base *base, long idle_connections,
                                transfer_done_fn *done);

void transfers_start(struct transfers *transfers, CURL *curl);
/* Frees the handle, whether it is done, under way, never started or NULL. */
void transfers_end(struct transfers *transfers, CURL *curl);

/* After all its handles have ended. */
void transfers_free(struct transfers *transfers);
