/* The HTTP server: transport, routing and limits, on the daemon's loop.
 *
 * A handler gets a request once, and must finish it, now or later, with one of the http_reply
 * functions or with http_stream_end(). The request is then no longer the handler's. If the client
 * leaves first, the callback from http_on_abandoned() runs in place of that; without one, the
 * request stays valid until it is finished, and finishing it does nothing more. */
#pragma once

#include <event2/event.h>

#include "common/error.h"
#include "common/json.h"
#include "manager/budget/budget.h"

#define HTTP_LARGEST_BODY (8 * MIB) /* of those that are not streamed */

struct http_server;
struct http_request;

/* A row that leaves a field out gets the strictest value. */
enum http_access {
    ACCESS_ADMIN,
    ACCESS_ADMIN_VIEW, /* an operator's read-only key too */
    ACCESS_TENANT,     /* any key that may write */
    ACCESS_VIEW,       /* any key: the route shows nothing from inside a sandbox, and wakes none */
    ACCESS_SESSION,    /* as ACCESS_TENANT, or a token for the session */
    ACCESS_ANY_KEY,    /* any key or session token */
    ACCESS_TOKEN,      /* the E2B door's access token */
    ACCESS_PUBLIC,
};

enum http_body {
    BODY_NONE,   /* a small one is ignored */
    BODY_JSON,   /* an object; an empty body counts as {} */
    BODY_BYTES,  /* whole, in memory */
    BODY_STREAM, /* the handler runs on the headers alone; see http_body_accept() */
};

/* A route refuses a query parameter that it does not take, since ignoring a filter would widen the
 * answer. Routes that were released without that check are lenient: see http_note_ignored(). */
struct http_query_rule {
    const char *names; /* separated by spaces */
    bool is_lenient;
};
/* clang-format off */
#define STRICT(names) {names, false}
#define LENIENT(names) {names, true}
/* clang-format on */

struct http_route {
    const char *method;  /* GET also answers HEAD */
    const char *pattern; /* "{name}" matches one segment, and a last "{name...}" all the rest */
    void (*handle)(struct http_request *request);
    enum http_access access;
    enum http_body body;
    int64_t body_limit; /* for JSON and bytes; 0 is HTTP_LARGEST_BODY */
    struct http_query_rule query;
};

/* A family of routes, with its own way to check access and to word an error. */
struct http_door {
    const struct http_route *routes; /* ends with a row that has no method */
    /* Runs on the headers, before any of the body is read. NULL lets everything in. */
    bool (*admit)(struct http_request *request, const struct http_route *route, struct error *err);
    /* Finishes the request with the error. */
    void (*refuse)(struct http_request *request, int status, const struct error *err);
    /* If a request that `admit` turns away has a tiny JSON body, `refuse` gets to see it. */
    bool refusal_reads_json;
};

struct http_options {
    const struct http_door *const *doors;  /* NULL-ended; the first answers unknown paths */
    void *context;                         /* for http_context() */
    const char *certificate, *private_key; /* PEM text, for TLS; or NULL */
};

/* Binds "HOST:PORT" now, so that clients wait in the backlog until the server starts. Returns the
 * socket, or -1. `bound` gets the address with its real port; the caller frees it. `flag` is where
 * errors say that the address is set. */
int http_listen(const char *address, const char *flag, char **bound, bool *is_loopback,
                struct error *err);

/* Takes the socket. The options must outlive the server. */
struct http_server *http_start(struct event_base *base, int listener,
                               const struct http_options *options, struct error *err);

/* Sends the replies that are ready, and abandons every other request. */
void http_stop(struct http_server *server);

/* What a request says. The strings are decoded, hold no NUL, and last as long as the request.
 * A missing one is NULL. */
void *http_context(const struct http_request *request);
struct event_base *http_loop(const struct http_request *request);
const char *http_method(const struct http_request *request); /* "GET" for HEAD */
const char *http_path(const struct http_request *request);   /* as it was sent, not decoded */
const char *http_parameter(const struct http_request *request, const char *name);
const char *http_query(const struct http_request *request, const char *name); /* repeats: "a,b" */
const json_t *http_query_list(const struct http_request *request,
                              const char *name); /* ["a", "b"] */
const char *http_header(const struct http_request *request, const char *name);
json_t *http_headers(const struct http_request *request); /* borrowed; names are in lower case */
json_t *http_json(const struct http_request *request);    /* borrowed; its strings may hold NUL */
const char *http_bytes(const struct http_request *request, size_t *size);
int64_t http_body_length(const struct http_request *request); /* -1 if it is chunked */

/* For `refuse`: whether the body is not JSON at all. */
bool http_json_is_malformed(const struct http_request *request);

/* A new object, parsed within the limits of a JSON body; or NULL. */
json_t *http_parse_json(const char *text, size_t size, struct error *err);

/* For `admit`, once the caller is known: what the request holds counts against `share`. Until then
 * it holds next to nothing, and its connection is as easily cut as a silent one. */
void http_charge_to(struct http_request *request, struct share *share);

/* A place for the door's own state. `release` runs when the request is freed. */
void http_set_state(struct http_request *request, void *state, void (*release)(void *state));
void *http_state(const struct http_request *request);

/* `abandoned` runs from the loop, at most once, and the request is gone when it returns. */
void http_on_abandoned(struct http_request *request, void (*abandoned)(void *arg), void *arg);

/* Before the reply. A value that could not stand in a header is dropped. */
void http_set_header(struct http_request *request, const char *name, const char *value);

/* Names, in the reply's Paddock-Ignored header, something that was asked for and has no effect. */
void http_note_ignored(struct http_request *request, const char *name);

void http_reply(struct http_request *request, int status, const char *content_type,
                const void *body, size_t size);
void http_reply_empty(struct http_request *request, int status);

/* Takes `body`. A large one becomes a 429 if the tenant's share is overdrawn. */
void http_reply_json(struct http_request *request, int status, json_t *body);

/* In the door's own words, with the status that fits the error's kind, and Retry-After if a retry
 * could help. If a streamed reply has begun, this cuts it off instead. */
void http_reply_error(struct http_request *request, const struct error *err);

/* A streamed request body. Nothing is read, and no "100 Continue" is sent, until this is called.
 * The callbacks run from the loop, and may finish the request; the rest of the body is then
 * discarded, within a bound. */
struct http_body_handler {
    /* False pauses the body, for at most a minute, until http_body_resume(). */
    bool (*data)(const char *bytes, size_t size, void *arg);
    void (*end)(void *arg);
};
void http_body_accept(struct http_request *request, const struct http_body_handler *handler,
                      void *arg);
void http_body_resume(struct http_request *request);

/* For `data`, if it gathers the body: it means to hold `size` bytes from now on. If this returns
 * false, so must `data`; the body resumes by itself when there is room. */
bool http_body_reserve(struct http_request *request, int64_t size);

/* For a handler that changes nothing, before a stream that will queue up to `size` bytes. If this
 * returns false, let go of the request without finishing it: the handler runs again when there is
 * room. */
bool http_stream_reserve(struct http_request *request, int64_t size);

/* A streamed reply. Writes are queued, so a writer paces itself, by `sent` or by the budget. The
 * client is dropped if it takes nothing for a minute, or if its queue overdraws the share. */
struct http_stream {
    const char *content_type;
    int64_t length;                       /* -1 if it is unknown */
    const char *keep_alive;               /* sent after 15 quiet seconds; or NULL */
    size_t keep_alive_size;               /* 0 takes its strlen() */
    void (*sent)(size_t size, void *arg); /* or NULL; it must not finish the request */
    void *arg;
};
void http_stream_begin(struct http_request *request, int status, const struct http_stream *stream);
bool http_stream_has_begun(const struct http_request *request);
void http_stream_write(struct http_request *request, const void *bytes, size_t size);
void http_stream_write_json(struct http_request *request, const json_t *value); /* on one line */
size_t http_stream_backlog(const struct http_request *request);

/* Without `complete`, the connection is cut, so that the client cannot take a part for the whole.
 */
void http_stream_end(struct http_request *request, bool complete);
