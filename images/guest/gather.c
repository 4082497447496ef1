#include "images/guest/gather.h"

#include <event2/buffer.h>

struct gathering {
    json_t *request;
    struct evbuffer *data;
    gathered_fn *gathered;
};

static void gathering_free(struct gathering *gathering)
{
    json_decref(gathering->request);
    evbuffer_free(gathering->data);
    free(gathering);
}

static void gathering_data(struct stream *stream, const uint8_t *bytes, size_t size)
{
    struct gathering *gathering = stream->owner;

    evbuffer_add(gathering->data, bytes, size);
    stream_grant(stream, size);
}

static void gathering_end(struct stream *stream)
{
    static const struct stream_handler unadopted;
    struct gathering *gathering = stream->owner;

    stream_adopt(stream, &unadopted, NULL);
    gathering->gathered(stream, gathering->request,
                        (const char *)evbuffer_pullup(gathering->data, -1),
                        evbuffer_get_length(gathering->data));
    gathering_free(gathering);
}

static void gathering_closed(struct stream *stream)
{
    gathering_free(stream->owner);
}

void stream_gather(struct stream *stream, json_t *request, gathered_fn *gathered)
{
    static const struct stream_handler handler = {
        .data = gathering_data, .end = gathering_end, .closed = gathering_closed};
    struct gathering *gathering = xcalloc(1, sizeof *gathering);

    *gathering = (struct gathering){json_incref(request), evbuffer_new(), gathered};
    stream_adopt(stream, &handler, gathering);
}
