/* One kernel process, its two outputs and its control socket. docs/channel.md has the messages.
 * User code runs inside it, so a message that makes no sense kills it. */
#pragma once

#include "common/wire/frame.h"
#include "images/guest/child.h"
#include "images/guest/language.h"

enum kernel_message {
    KERNEL_READY = 'R',
    KERNEL_CELL = 'C',
    KERNEL_STARTED = 'S',
    KERNEL_RESULT = 'D',
    KERNEL_ACKNOWLEDGED = 'A',
    KERNEL_FINISHED = 'F',
    KERNEL_SAVE = 'V',
    KERNEL_LOAD = 'L',
    KERNEL_KEEP_STANDBY = 'K',
    KERNEL_STANDBY = 'B',
};

/* These run from the loop. Output written before a message or an exit is delivered before it. */
struct kernel_handler {
    void (*output)(enum frame_type type, const char *bytes, size_t size, void *arg);
    /* False if the message is not allowed now. Must not free the kernel. */
    bool (*message)(enum kernel_message kind, const char *body, size_t size, void *arg);
    /* All that it started is killed too. The callee frees the kernel. */
    void (*exited)(const struct child_exit *exit, void *arg);
    /* The same, but its standby, the child's heir, is now the kernel. Must not free it. */
    void (*rolled_back)(const struct child_exit *exit, void *arg);
};

struct kernel {
    struct child *child;
    struct event *outputs[2], *control, *writable;
    struct event *gathering; /* lets small writes collect in the pipes for a moment */
    int64_t small_reads, gather_us;
    struct evbuffer *received, *unsent;
    bool garbled;        /* it was killed for what it wrote to the control socket */
    int64_t oom_kills;   /* the container's count when this kernel was last seen alive */
    bool is_taking_over; /* it has exited, and its standby has yet to answer. Send nothing */
    struct child_exit exit;
    struct alarm *takeover_deadline;
    const struct kernel_handler *handler;
    void *arg;
};

/* NULL, with errno set, on failure. */
struct kernel *kernel_spawn(const struct language *language, const char *folder,
                            const struct kernel_handler *handler, void *arg);

/* Delivers what is in the pipes now, and no more: a background writer may never stop. */
void kernel_drain_outputs(struct kernel *kernel);

/* `body` may be NULL. */
void kernel_send(struct kernel *kernel, enum kernel_message kind, const json_t *body);

void kernel_free(struct kernel *kernel);
