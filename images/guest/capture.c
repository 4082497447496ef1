#include "images/guest/capture.h"

#include <event2/buffer.h>
#include <inttypes.h>

static void text_add(struct capture *capture, const char *bytes, size_t size)
{
    scoped_free char *text = utf8_repair(bytes, size, &size);
    size_t head = 0;

    if (!capture->tail) {
        head = MIN(size, capture->limit / 2 - capture->head_size);
        head -= utf8_unfinished_suffix(text, head);
        journal_add(capture->journal, capture->type, text, head);
        capture->head_size += head;
        if (head == size)
            return;
        capture->tail = evbuffer_new();
    }
    evbuffer_add(capture->tail, text + head, size - head);

    size_t kept = capture->head_size + evbuffer_get_length(capture->tail);
    if (kept > capture->limit) {
        evbuffer_drain(capture->tail, kept - capture->limit);
        capture->dropped += kept - capture->limit;
    }
}

void capture_add(struct capture *capture, const char *bytes, size_t size)
{
    scoped_free char *joined = NULL;

    if (capture->unfinished_size > 0) {
        joined = xrealloc(NULL, capture->unfinished_size + size);
        memcpy(joined, capture->unfinished, capture->unfinished_size);
        memcpy(joined + capture->unfinished_size, bytes, size);
        bytes = joined;
        size += capture->unfinished_size;
    }
    capture->unfinished_size = utf8_unfinished_suffix(bytes, size);
    size -= capture->unfinished_size;
    memcpy(capture->unfinished, bytes + size, capture->unfinished_size);
    text_add(capture, bytes, size);
}

void capture_finish(struct capture *capture)
{
    if (capture->unfinished_size > 0)
        text_add(capture, capture->unfinished, capture->unfinished_size);
    if (!capture->tail)
        return;

    const char *tail = (const char *)evbuffer_pullup(capture->tail, -1);
    size_t size = evbuffer_get_length(capture->tail);
    for (; size > 0 && (*tail & 0xC0) == 0x80; tail++, size--)
        capture->dropped++; /* the cut fell inside a character */
    if (capture->dropped > 0) {
        scoped_free char *note =
            xasprintf("\n[... %" PRIu64 " byte%s dropped: output is limited to %zu bytes. Print "
                      "less, or write to a file ...]\n",
                      capture->dropped, capture->dropped == 1 ? "" : "s", capture->limit);
        journal_add(capture->journal, capture->type, note, strlen(note));
    }
    journal_add(capture->journal, capture->type, tail, size);
    evbuffer_free(capture->tail);
    capture->tail = NULL;
}
