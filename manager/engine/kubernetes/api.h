/* Requests to the API server. After a 429, all of them hold back for as long as it asks. */
#pragma once

#include "common/json.h"
#include "manager/engine/kubernetes/credentials.h"
#include "manager/engine/transfers.h"

struct api;
struct api_call;

struct api_reply {
    const struct error *err; /* set if there was no answer, or its status is not a success */
    long status;             /* 0 if there was no answer */
    json_t *body;            /* or NULL */
};

/* Runs once, from the loop. The call is already gone. */
typedef void api_done_fn(const struct api_reply *reply, void *arg);
/* For a watch: NULL as it opens, and then each event. It must neither send nor cancel a call.
 * False ends the watch. */
typedef bool api_event_fn(const json_t *event, void *arg);

struct api_request {
    const char *method, *path;
    const json_t *body; /* or NULL */
    int64_t timeout_ms; /* holding back included */
    bool is_impatient;  /* it does not hold back, and a 429 is its answer */
    api_event_fn *event;
};

/* Takes over the credentials. */
struct api *api_new(struct event_base *base, struct credentials credentials);
/* After every call has ended or been cancelled. */
void api_free(struct api *api);

const struct credentials *api_credentials(const struct api *api);

struct api_call *api_send(struct api *api, struct api_request request, api_done_fn *done,
                          void *arg);
void api_cancel(struct api_call *call); /* accepts NULL */

/* For websocket.c: a handle that is set up to reach and verify the server. It needs the api only
 * until it has connected. */
CURL *api_handle(const struct api *api, const char *path);
/* These put a failure into words. `body` may be NULL. */
void api_explain_silence(const struct api *api, CURLcode code, struct error *err);
void api_explain_refusal(const struct api *api, long status, const json_t *body, struct error *err);
