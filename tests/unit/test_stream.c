/* A stream over a socket, and Docker's framing within it. */
#include <event2/event.h>
#include <sodium.h>
#include <sys/socket.h>

#include "manager/engine/docker/demultiplexer.h"
#include "tests/unit/unit.h"

static void docker_s_headers_are_stripped_wherever_a_read_ends(void **state)
{
    static const uint8_t wrapped[] = "\1\0\0\0\0\0\0\3abc\2\0\0\0\0\0\0\4oops\1\0\0\0\0\0\0\2de";

    for (size_t cut = 0; cut < sizeof wrapped; cut++) {
        scoped_free struct stream_decoder *decoder = demultiplexer_new();
        struct engine_stream stream = {0};
        char bytes[sizeof wrapped], decoded[sizeof wrapped] = "", stray[] = "mid-piece";
        struct evbuffer_iovec reads[] = {{bytes, cut}, {bytes + cut, sizeof wrapped - 1 - cut}};
        memcpy(bytes, wrapped, sizeof wrapped);
        for (size_t i = 0; i < COUNT_OF(reads); i++) {
            assert_true(decoder->decode(decoder, &reads[i], &stream));
            strncat(decoded, reads[i].iov_base, reads[i].iov_len);
        }
        assert_string_equal(decoded, "abcde");
        assert_string_equal(stream.errors, "oops");
        assert_false(
            decoder->decode(decoder, &(struct evbuffer_iovec){stray, sizeof stray}, &stream));
    }
}

struct ends {
    struct event_base *base;
    struct engine_stream *stream;
    int peer;
};

static int ends_open(void **state)
{
    static struct ends ends;
    int fds[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    ends = (struct ends){.base = event_base_new(), .peer = fds[1]};
    ends.stream = socket_stream_new(ends.base, fds[0], NULL);
    *state = &ends;
    return 0;
}

static int ends_close(void **state)
{
    struct ends *ends = *state;

    if (ends->stream)
        ends->stream->close(ends->stream);
    event_base_loop(ends->base, EVLOOP_NONBLOCK);
    event_base_free(ends->base);
    return close(ends->peer);
}

static void output_backs_up_where_its_owner_sees_it_and_arrives_in_order(void **state)
{
    enum { SIZE = 8 << 20, PIECE = 1 << 16 };
    static uint8_t sent[SIZE], received[SIZE];
    struct ends *ends = *state;
    struct evbuffer *output = bufferevent_get_output(ends->stream->bytes);

    randombytes_buf(sent, SIZE);
    for (size_t at = 0; at < SIZE; at += PIECE) {
        evbuffer_add(output, sent + at, PIECE);
        event_base_loop(ends->base, EVLOOP_NONBLOCK);
    }
    assert_true(evbuffer_get_length(output) > SIZE / 2);

    for (size_t size = 0; size < SIZE;) {
        ssize_t count = read(ends->peer, received + size, SIZE - size);
        assert_true(count > 0);
        size += (size_t)count;
        event_base_loop(ends->base, EVLOOP_NONBLOCK);
    }
    assert_memory_equal(received, sent, SIZE);
}

static void streams_that_read_in_one_turn_keep_their_own_bytes(void **state)
{
    struct ends *ends = *state;
    char first[8] = "", second[8] = "";
    int fds[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    struct engine_stream *other = socket_stream_new(ends->base, fds[0], NULL);
    bufferevent_enable(ends->stream->bytes, EV_READ);
    bufferevent_enable(other->bytes, EV_READ);
    assert_int_equal(write(ends->peer, "red", 3) + write(fds[1], "blue", 4), 7);
    event_base_loop(ends->base, EVLOOP_NONBLOCK);
    bufferevent_read(ends->stream->bytes, first, sizeof first);
    bufferevent_read(other->bytes, second, sizeof second);
    assert_string_equal(first, "red");
    assert_string_equal(second, "blue");
    other->close(other);
    close(fds[1]);
}

static void only_what_was_flushed_outlives_a_close(void **state)
{
    struct ends *ends = *state;
    char received[16] = "";

    bufferevent_write(ends->stream->bytes, "kept", 4);
    ends->stream->flush(ends->stream);
    bufferevent_write(ends->stream->bytes, "lost", 4);
    ends->stream->close(ends->stream);
    ends->stream = NULL;
    event_base_loop(ends->base, EVLOOP_NONBLOCK);
    assert_int_equal(read(ends->peer, received, sizeof received), 4);
    assert_string_equal(received, "kept");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(docker_s_headers_are_stripped_wherever_a_read_ends),
        cmocka_unit_test_setup_teardown(
            output_backs_up_where_its_owner_sees_it_and_arrives_in_order, ends_open, ends_close),
        cmocka_unit_test_setup_teardown(streams_that_read_in_one_turn_keep_their_own_bytes,
                                        ends_open, ends_close),
        cmocka_unit_test_setup_teardown(only_what_was_flushed_outlives_a_close, ends_open,
                                        ends_close),
    };

    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
