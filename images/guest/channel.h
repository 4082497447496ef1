/* The guest's end of the channel. The daemon opens every stream, and a reply closes it. */
#pragma once

#include <sys/queue.h>

#include "common/wire/frame.h"
#include "images/guest/guest.h"

struct stream;

/* Any of these may be NULL, and any but `closed` may reply. */
struct stream_handler {
    /* The owner calls stream_grant() once it has used the bytes. */
    void (*data)(struct stream *stream, const uint8_t *bytes, size_t size);
    void (*end)(struct stream *stream);
    void (*credit)(struct stream *stream);
    /* The stream is about to be freed: after a reply, a cancel, a hello or a disconnection. */
    void (*closed)(struct stream *stream);
};

struct stream {
    uint32_t id;
    int64_t credit;  /* how many more bytes may be sent */
    uint32_t window; /* what the daemon's credit began at */
    uint32_t owed;   /* bytes used but not yet granted back */
    bool is_upkeep;  /* it does not count as activity */
    const struct stream_handler *handler;
    void *owner;
    TAILQ_ENTRY(stream) link;
};

/* Replies, or adopts the stream. `request` lasts only for the call. */
typedef void request_fn(struct stream *stream, json_t *request);

/* The first connection is standard input and output. The end of one closes its streams, and the
 * guest waits for the next. */
void channel_start(request_fn *opened);

/* Takes both descriptors, in place of the last connection. */
void channel_connect(int input, int output);

/* Milliseconds since the daemon last sent anything but a hello, a status request, a save, a load
 * or a tunnel's traffic.
 */
int64_t channel_idle_ms(void);
void channel_touch(void);

void stream_adopt(struct stream *stream, const struct stream_handler *handler, void *owner);

/* `size` is at most WIRE_MAX_PAYLOAD and the stream's credit. */
void stream_send(struct stream *stream, enum frame_type type, const void *bytes, size_t size);

/* Takes `event`. False, with nothing sent, if it is more than the credit or one frame. */
bool stream_send_event(struct stream *stream, json_t *event);

void stream_grant(struct stream *stream, size_t size);

/* These free the stream. stream_reply() takes `reply`; NULL is an empty object. `code` is one of
 * the API's error codes. */
void stream_reply(struct stream *stream, json_t *reply);
void stream_fail(struct stream *stream, const char *code, const char *fmt, ...)
    __attribute__((format(printf, 3, 4)));

/* Fails with "cannot ACTION SUBJECT: CAUSE" and the code that fits errno. */
void stream_fail_errno(struct stream *stream, const char *action, const char *subject);
