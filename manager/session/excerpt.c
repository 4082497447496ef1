#include "manager/session/excerpt.h"

struct excerpt excerpt_make(size_t limit)
{
    return (struct excerpt){.limit = limit, .head = evbuffer_new(), .tail = evbuffer_new()};
}

void excerpt_clear(struct excerpt *excerpt)
{
    evbuffer_free(excerpt->head);
    evbuffer_free(excerpt->tail);
}

size_t excerpt_size(const struct excerpt *excerpt)
{
    return evbuffer_get_length(excerpt->head) + evbuffer_get_length(excerpt->tail);
}

static void tail_drop(struct excerpt *excerpt, size_t size)
{
    evbuffer_drain(excerpt->tail, size);
    excerpt->dropped += (int64_t)size;
}

void excerpt_add(struct excerpt *excerpt, const char *bytes, size_t size)
{
    size_t for_head = MIN(size, excerpt->limit / 2 - evbuffer_get_length(excerpt->head));

    evbuffer_add(excerpt->head, bytes, for_head);
    evbuffer_add(excerpt->tail, bytes + for_head, size - for_head);
    if (excerpt_size(excerpt) > excerpt->limit)
        tail_drop(excerpt, excerpt_size(excerpt) - excerpt->limit);
}

static struct span contents_of(struct evbuffer *buffer)
{
    return (struct span){(const char *)evbuffer_pullup(buffer, -1), evbuffer_get_length(buffer)};
}

/* Neither edge of the gap may keep half of a character. */
static void gap_mark(struct excerpt *excerpt)
{
    struct span head = contents_of(excerpt->head), tail = contents_of(excerpt->tail);
    size_t unfinished = utf8_unfinished_suffix(head.bytes, head.size), orphaned = 0;
    struct evbuffer *marked = evbuffer_new();

    while (orphaned < MIN(tail.size, 3) && (tail.bytes[orphaned] & 0xC0) == 0x80)
        orphaned++;
    tail_drop(excerpt, orphaned);
    excerpt->dropped += (int64_t)unfinished;
    evbuffer_remove_buffer(excerpt->head, marked, head.size - unfinished);
    evbuffer_add_printf(marked, "\n[... %lld bytes dropped: output is limited to %zu bytes ...]\n",
                        (long long)excerpt->dropped, excerpt->limit);
    evbuffer_free(excerpt->head);
    excerpt->head = marked;
}

struct span excerpt_finish(struct excerpt *excerpt)
{
    if (excerpt->dropped > 0)
        gap_mark(excerpt);
    evbuffer_add_buffer(excerpt->head, excerpt->tail);
    return contents_of(excerpt->head);
}
