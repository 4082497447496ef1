/* A blocking client of the daemon's native API.
 *
 * A call rides through a restart of the daemon: it is sent again for up to a minute, and a POST
 * carries an Idempotency-Key so that it acts once. A daemon that has never answered gets only a
 * moment. An interrupt fails the call and stays pending. */
#pragma once

#include "clients/c/credentials.h"
#include "clients/c/http.h"
#include "common/json.h"

struct client {
    struct credentials credentials;
    struct http *http;
    bool has_answered;
    void (*on_outage)(const char *message); /* optional; once for each call that has to wait */
};

struct client_call {
    const char *method;
    const char *path; /* from the root, already percent-encoded */
    const json_t *body;
    const char *idempotency_key; /* without one, a POST that may have arrived is not sent again */
    bool impatient;              /* never wait for the daemon to come back */
    bool may_take_long;          /* the daemon says nothing until the work is done */
    const char *headers[3];      /* "Name: value"; NULLs are skipped */
    bool takes_refusals;         /* the JSON of a 400 or a 404 is a reply like any other */
    long *status;                /* optional; gets the HTTP status of a reply */
    FILE *upload, *download;     /* rewound for each attempt */
    int64_t upload_size;
    int64_t download_room; /* a longer download is ERR_TOO_LARGE */
    http_progress_fn *on_progress;
    sse_event_fn *on_event;
    /* Optional: runs before each attempt, and after it to ask whether the stream was whole. */
    void (*on_attempt)(void *arg);
    bool (*is_complete)(void *arg);
    void *arg;
};

struct idempotency_key {
    char text[33];
};
struct idempotency_key client_new_idempotency_key(void);

/* With the credentials that credentials_find() gives. Nothing is sent yet. */
struct client *client_open(struct error *err);

/* Takes over the credentials' strings. */
struct client *client_new(struct credentials *credentials);

/* With connections of its own, for another thread. */
struct client *client_copy(const struct client *client);

void client_release(struct client **client);
#define scoped_client __attribute__((cleanup(client_release))) struct client

/* These return the reply's JSON, or JSON null if it has none; NULL on failure. */
json_t *client_send(struct client *client, const struct client_call *call, struct error *err);
json_t *client_get(struct client *client, const char *path, struct error *err);
json_t *client_post(struct client *client, const char *path, const json_t *body, struct error *err);
bool client_delete(struct client *client, const char *path, struct error *err);

/* Fills `err` from the API's {"error": {"code", "message"}} and returns false. */
bool client_take_error(const json_t *body, struct error *err);
