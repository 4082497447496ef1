/* The stream is one end of a bufferevent pair, and this file moves bytes between the other end and
 * the socket. libevent's own socket bufferevent reads only 4 KiB at a time, and waits for a turn of
 * the loop before each write. A pair hands its buffers over uncopied, within the turn. */
#include "manager/engine/socket_stream.h"

#include <errno.h>
#include <event2/event.h>

#include "common/wire/base.h"

enum { READ_SIZE = 256 * 1024, PAGE = 4096 };

/* The kernel copies from the starts of its pages, and some AMD processors do that four times more
 * slowly when the destination is only a few bytes into a page. */
struct block {
    _Alignas(PAGE) char gap[PAGE / 2];
    uint8_t bytes[READ_SIZE];
};

/* Each read goes into a block, which is lent to the stream until its owner has taken the bytes. One
 * spare serves every stream, so a read allocates no buffer, and an idle stream holds none. */
static struct block *spare_block;

struct socket_stream {
    struct engine_stream stream;
    struct bufferevent *far_end;
    int fd;
    struct event *readable, *writable;
    struct stream_decoder *decoder;
};

static void socket_send(struct socket_stream *socket)
{
    struct evbuffer *unsent = bufferevent_get_input(socket->far_end);

    if (evbuffer_write(unsent, socket->fd) < 0 && errno != EAGAIN)
        evbuffer_drain(unsent, SIZE_MAX); /* the reader will see the end */
    if (evbuffer_get_length(unsent) > 0) {
        bufferevent_disable(socket->far_end, EV_READ); /* so that the owner sees the backlog */
        event_add(socket->writable, NULL);
    } else {
        bufferevent_enable(socket->far_end, EV_READ);
    }
}

/* Runs once for all that a turn of the loop writes. */
static void owner_wrote(struct bufferevent *far_end, void *arg)
{
    socket_send(arg);
}

static void socket_writable(evutil_socket_t fd, short what, void *arg)
{
    socket_send(arg);
}

static struct block *block_take(void)
{
    struct block *block = spare_block ? spare_block : aligned_alloc(PAGE, sizeof *block);

    if (!block)
        abort();
    spare_block = NULL;
    return block;
}

static void block_return(const void *bytes, size_t size, void *block)
{
    free(spare_block);
    spare_block = block;
}

/* Sets `output` to what the guest wrote, within `block`. False at the end of the stream. */
static bool socket_receive(struct socket_stream *socket, struct block *block,
                           struct evbuffer_iovec *output)
{
    ssize_t count = read(socket->fd, block->bytes, READ_SIZE);

    *output = (struct evbuffer_iovec){.iov_base = block->bytes, .iov_len = (size_t)MAX(count, 0)};
    if (count <= 0)
        return count < 0 && (errno == EAGAIN || errno == EINTR);
    return !socket->decoder || !socket->decoder->decode ||
           socket->decoder->decode(socket->decoder, output, &socket->stream);
}

static void socket_readable(evutil_socket_t fd, short what, void *arg)
{
    struct socket_stream *socket = arg;
    struct block *block = block_take();
    struct evbuffer_iovec output;
    bool is_open = socket_receive(socket, block, &output);

    if (is_open && output.iov_len > 0)
        evbuffer_add_reference(bufferevent_get_output(socket->far_end), output.iov_base,
                               output.iov_len, block_return, block);
    else
        block_return(NULL, 0, block);
    if (is_open)
        return;
    event_del(socket->readable);
    if (socket->decoder && socket->decoder->explain)
        socket->decoder->explain(socket->decoder, &socket->stream);
    bufferevent_flush(socket->far_end, EV_WRITE, BEV_FINISHED);
}

static void socket_stream_flush(struct engine_stream *stream)
{
    struct socket_stream *socket = (struct socket_stream *)stream;

    bufferevent_flush(stream->bytes, EV_WRITE, BEV_FLUSH);
    socket_send(socket);
}

static void socket_stream_close(struct engine_stream *stream)
{
    struct socket_stream *socket = (struct socket_stream *)stream;

    bufferevent_free(stream->bytes);
    bufferevent_free(socket->far_end);
    event_free(socket->readable);
    event_free(socket->writable);
    close(socket->fd);
    free(socket->decoder);
    free(socket);
}

struct engine_stream *socket_stream_new(struct event_base *base, int fd,
                                        struct stream_decoder *decoder)
{
    struct socket_stream *socket = xcalloc(1, sizeof *socket);
    struct bufferevent *ends[2];

    if (bufferevent_pair_new(base, 0, ends) != 0)
        abort();
    *socket = (struct socket_stream){
        .stream = {.bytes = ends[0], .flush = socket_stream_flush, .close = socket_stream_close},
        .far_end = ends[1],
        .fd = fd,
        .readable = event_new(base, fd, EV_READ | EV_PERSIST, socket_readable, socket),
        .writable = event_new(base, fd, EV_WRITE, socket_writable, socket),
        .decoder = decoder};
    evutil_make_socket_nonblocking(fd);
    bufferevent_setcb(socket->far_end, owner_wrote, NULL, NULL, socket);
    bufferevent_enable(socket->far_end, EV_READ | EV_WRITE);
    event_add(socket->readable, NULL);
    return &socket->stream;
}
