/* What a context's threads and processes print while no cell runs. The next cell delivers the end
 * of it, on its stderr, marked as earlier work. Start from {0}. */
#pragma once

#include "images/guest/capture.h"

struct backlog {
    struct evbuffer *bytes; /* NULL while it is empty */
    uint64_t dropped;
};

void backlog_add(struct backlog *backlog, const char *bytes, size_t size);

/* Empties it into `capture`. False if some of it had been dropped. */
bool backlog_deliver(struct backlog *backlog, struct capture *capture);

void backlog_clear(struct backlog *backlog);
