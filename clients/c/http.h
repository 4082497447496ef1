/* One HTTP exchange at a time, over libcurl, for the daemon and for model servers. Connections are
 * kept, redirects are never followed, and an interrupt ends the wait. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "clients/c/sse.h"
#include "common/error.h"

typedef void http_progress_fn(int64_t done, int64_t total, void *arg);

enum { HTTP_MAX_HEADERS = 6 };

struct http_request {
    const char *method, *url;
    const char *headers[HTTP_MAX_HEADERS]; /* "Name: value"; NULLs are skipped */
    const char *ca_file;                   /* NULL for the system's authorities */
    bool is_direct;                        /* past any proxy, as a loopback URL always is */
    const char *json;                      /* the body, unless `upload` is */
    FILE *upload;
    int64_t upload_size;
    FILE *download;         /* takes a successful reply, unless that is JSON */
    int64_t download_room;  /* a longer one is ERR_TOO_LARGE */
    sse_event_fn *on_event; /* takes a successful reply, if that is an event stream */
    http_progress_fn *on_progress;
    void *arg;
    int silence_limit_s; /* the exchange counts as broken after so long without a byte */
};

static inline void file_release(FILE **file)
{
    if (*file)
        fclose(*file);
}
#define scoped_file __attribute__((cleanup(file_release))) FILE

struct http_reply {
    long status;
    bool is_json, is_event_stream;
    bool retry_refused;     /* by x-should-retry */
    int64_t retry_after_ms; /* 0 if the server names no wait */
    struct text body;       /* what neither `download` nor `on_event` took */
};

enum http_outcome {
    HTTP_ANSWERED,  /* with any status */
    HTTP_UNREACHED, /* nothing was sent */
    HTTP_BROKEN,    /* the server may have acted on the request */
    HTTP_FAILED,    /* trying again would not help: a bad certificate, a full disk */
    HTTP_INTERRUPTED,
};

struct http *http_new(void);
void http_free(struct http *http);

/* Fills `reply`, which the caller releases whatever the outcome. Sets `err` unless answered. */
enum http_outcome http_exchange(struct http *http, const struct http_request *request,
                                struct http_reply *reply, struct error *err);

void http_reply_release(struct http_reply *reply);
#define scoped_http_reply __attribute__((cleanup(http_reply_release))) struct http_reply

static inline bool http_succeeded(const struct http_reply *reply)
{
    return reply->status >= 200 && reply->status < 300;
}

/* Whether a secret can go in a header: visible ASCII only. */
bool http_is_token(const char *text);
