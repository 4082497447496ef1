#include "images/guest/backlog.h"

#include <event2/buffer.h>
#include <inttypes.h>

#include "images/guest/terms.h"

/* Most of a cell's output limit is for its own output. */
enum { LARGEST_BACKLOG = 64 * 1024, SHARE_OF_LIMIT = 4 };

void backlog_add(struct backlog *backlog, const char *bytes, size_t size)
{
    int64_t share = json_get_integer(lease_terms(), "output_limit", 0) / SHARE_OF_LIMIT;
    size_t limit = (size_t)MIN(share, LARGEST_BACKLOG);

    if (!backlog->bytes)
        backlog->bytes = evbuffer_new();
    evbuffer_add(backlog->bytes, bytes, size);

    size_t length = evbuffer_get_length(backlog->bytes), excess = length - MIN(length, limit);
    evbuffer_drain(backlog->bytes, excess);
    backlog->dropped += excess;
}

bool backlog_deliver(struct backlog *backlog, struct capture *capture)
{
    if (!backlog->bytes)
        return true;
    bool is_whole = backlog->dropped == 0;
    const char *text = (const char *)evbuffer_pullup(backlog->bytes, -1);
    size_t size = evbuffer_get_length(backlog->bytes);
    scoped_free char *loss = xasprintf(", less its first %" PRIu64 " bytes", backlog->dropped);
    scoped_free char *head =
        xasprintf("[Output of earlier work since the last cell%s:]\n", is_whole ? "" : loss);
    scoped_free char *foot =
        xasprintf("%s[End of earlier output.]\n", size > 0 && text[size - 1] != '\n' ? "\n" : "");

    capture_add(capture, head, strlen(head));
    capture_add(capture, size > 0 ? text : "", size);
    capture_add(capture, foot, strlen(foot));
    backlog_clear(backlog);
    return is_whole;
}

void backlog_clear(struct backlog *backlog)
{
    if (backlog->bytes)
        evbuffer_free(backlog->bytes);
    *backlog = (struct backlog){0};
}
