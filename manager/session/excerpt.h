/* An output of any length, kept within a limit: its head, its tail, and how much lay between. */
#pragma once

#include <event2/buffer.h>

#include "common/values.h"

struct excerpt {
    size_t limit;
    struct evbuffer *head, *tail;
    int64_t dropped;
};

struct excerpt excerpt_make(size_t limit);
void excerpt_clear(struct excerpt *excerpt);

void excerpt_add(struct excerpt *excerpt, const char *bytes, size_t size);
size_t excerpt_size(const struct excerpt *excerpt);

/* All that was kept, with a line in place of what was not. Add nothing afterwards. It lasts until
 * excerpt_clear(). */
struct span excerpt_finish(struct excerpt *excerpt);
