/* What this folder's files share. libmicrohttpd (MHD) runs with no thread of its own: we call it
 * when its epoll descriptor is ready, and suspend a connection whenever its handler has nothing
 * for it yet.
 *
 * Each file uses only those that are listed before it here. server.c is on top. */
#pragma once

#include <event2/buffer.h>
#include <microhttpd.h>
#include <sys/queue.h>

#include "common/wire/timer.h"
#include "manager/http/http.h"
#include "manager/http/route.h"

enum {
    MOST_CONNECTIONS = 2048,
    CLIENT_TIMEOUT_MS =
        60000, /* for a request's headers, for a whole JSON body, or for any stall */
};

struct http_server {
    struct event_base *base;
    const struct http_options *options;
    struct MHD_Daemon *daemon;
    struct event *ready, *run;
    /* MHD sees no disconnect while a connection is suspended, nor one that comes together with the
     * last bytes, so we watch for those ourselves. */
    int hangups_fd;
    struct event *hangups;
    TAILQ_HEAD(, connection) idle; /* with no request that a key has let in, oldest first */
    size_t connection_count;
    TAILQ_HEAD(, lingering) lingering;
    size_t lingering_count;
    TAILQ_HEAD(, http_request) requests;
};

struct connection {
    struct http_server *server;
    int fd;
    struct event *deadline;
    struct http_request *request; /* or NULL */
    bool is_idle;
    bool has_hung_up;
    bool has_unread_body;
    TAILQ_ENTRY(connection) link;
};

enum request_phase {
    PHASE_HEADERS, /* MHD would still take a reply in place of the body */
    PHASE_BODY,    /* it takes none until the body is over */
    PHASE_COMPLETE,
};

struct http_request {
    struct http_server *server;
    struct MHD_Connection *mhd; /* NULL once MHD is done with it */
    struct connection *connection;
    enum request_phase phase;
    bool suspended;
    bool dropped; /* the connection is to be closed */
    bool handled; /* the handler has it, and has not finished it */

    char *method, *path;
    json_t *headers, *query; /* header names are in lower case */
    json_t *query_lists;     /* each parameter's values, apart */
    bool is_undecodable;     /* some part of its URL is */
    int64_t body_length;
    const struct http_door *door;
    const struct http_route *route;
    struct parameters parameters;
    void *state;
    void (*release_state)(void *state);
    void (*abandoned)(void *arg);
    void *abandoned_arg;

    struct evbuffer *body;
    json_t *json;
    bool json_is_malformed;
    const struct http_body_handler *body_handler;
    void *body_arg;
    bool body_paused;
    int64_t body_received;

    struct error *refusal; /* one that waits for the body; or NULL */
    int status;            /* 0 until there is a reply */
    json_t *reply_headers;
    struct MHD_Response *response; /* until it is queued */
    struct http_stream stream;
    struct evbuffer *output; /* only for a streamed reply */
    int64_t written;
    bool stream_ended;
    struct event *timer; /* the body's deadline, then the stream's keep-alive */

    struct claim body_claim, reply_claim;
    int64_t reserved;        /* for the reply, however little of it is queued now */
    struct event *room_poll; /* NULL until it has had to wait for room */
    int64_t wanted, waiting_since_ms;
    TAILQ_ENTRY(http_request) link;
};

/* connection.c */
void connection_changed(void *arg, struct MHD_Connection *mhd, void **state,
                        enum MHD_ConnectionNotificationCode code);
void connection_set_idle(struct connection *connection, bool is_idle);
void connection_watch(struct connection *connection, int operation); /* as for epoll_ctl() */
void lingering_close_all(struct http_server *server);

/* flow.c */
void request_suspend(struct http_request *request);
void request_resume(struct http_request *request);
/* After the reply's queue has changed; `progressed` if that was the client's doing. */
void request_count_reply(struct http_request *request, bool progressed);
/* Nothing more will be read or sent, so what is half way is freed now. */
void request_cut_short(struct http_request *request);
/* The client has gone, or is being cut off. */
void request_drop(struct http_request *request);
void connection_hung_up(struct connection *connection);

/* request.c */
struct http_request *request_new(struct http_server *server, struct MHD_Connection *mhd,
                                 const char *method, const char *path,
                                 event_callback_fn timer_fired);
/* Each of the two owners lets go with one of these, and the second frees the request. */
void request_finished_by_handler(struct http_request *request);
void request_finished_by_server(struct http_request *request);

/* json_body.c */
bool request_read_json(struct http_request *request, struct error *err);

/* reply.c */
void request_refuse(struct http_request *request, int status, const struct error *err);

/* head.c */
/* False if it has refused the request. */
bool head_read(struct http_request *request);
/* Refuses or notes what the route does not take. */
bool head_check_for_route(struct http_request *request, struct error *err);

/* room.c */
/* False if the body must pause. */
bool room_for_body(struct http_request *request);

/* dispatch.c */
enum MHD_Result request_advance(void *arg, struct MHD_Connection *mhd, const char *path,
                                const char *method, const char *version, const char *bytes,
                                size_t *size, void **state);
