/* The relay between two fake peers, on a clock that the tests move. */
#include <openssl/ssl.h>

#include "manager/network/client_hello.h"
#include "manager/network/relay.h"
#include "manager/network/tls.h"
#include "tests/unit/unit.h"

#define MINUTE_MS INT64_C(60000)

static int64_t now_ms;

/* NOLINTBEGIN: the linker chooses the name */
int64_t __wrap_monotonic_ms(void);
int64_t __wrap_monotonic_ms(void)
{
    return now_ms;
}
/* NOLINTEND */

/* It moves a few bytes at a time, and often has to be waited for. */
struct peer {
    struct duplex duplex;
    struct evbuffer *says, *heard;
    bool has_said_all, has_heard_all, is_closed;
};

static struct {
    struct event_base *base;
    struct peer client, server;
    struct relay *relay; /* NULL once it has finished */
    unsigned seed;
} rig;

static size_t some(size_t most)
{
    size_t size = (size_t)rand_r(&rig.seed) % 40;

    return MIN(size, most);
}

static enum duplex_result peer_read(struct duplex *duplex, struct evbuffer *into, size_t most)
{
    struct peer *peer = (struct peer *)duplex;

    if (evbuffer_get_length(peer->says) == 0)
        return peer->has_said_all ? DUPLEX_ENDED : DUPLEX_WAIT;
    size_t size = some(most);
    return evbuffer_remove_buffer(peer->says, into, size) > 0 ? DUPLEX_DONE : DUPLEX_WAIT;
}

static enum duplex_result peer_write(struct duplex *duplex, struct evbuffer *from)
{
    struct peer *peer = (struct peer *)duplex;
    size_t size = some(SIZE_MAX);

    assert_false(peer->has_heard_all);
    return evbuffer_remove_buffer(from, peer->heard, size) > 0 ? DUPLEX_DONE : DUPLEX_WAIT;
}

static enum duplex_result peer_end(struct duplex *duplex)
{
    ((struct peer *)duplex)->has_heard_all = true;
    return DUPLEX_DONE;
}

static void peer_close(struct duplex *duplex)
{
    ((struct peer *)duplex)->is_closed = true;
}

static struct peer peer_saying(const char *text)
{
    static const struct duplex_ops ops = {peer_read, peer_write, peer_end, peer_close};
    struct peer peer = {
        .duplex = {.ops = &ops, .portion = 32}, .says = evbuffer_new(), .heard = evbuffer_new()};

    evbuffer_add(peer.says, text, strlen(text));
    return peer;
}

static void requested(struct head *request, void *arg)
{
    relay_forward(rig.relay, &rig.server.duplex, NULL);
}

static void responded(struct head *response, void *arg)
{
}

static void lasting(void *arg)
{
}

static void finished(void *arg)
{
    relay_free(rig.relay);
    rig.relay = NULL;
}

static void rig_begin(const char *client_says, const char *server_says, int64_t quiet_ms)
{
    static const struct relay_handler handler = {requested, NULL, responded, lasting, finished};

    rig.base = event_base_new();
    rig.client = peer_saying(client_says);
    rig.server = peer_saying(server_says);
    rig.relay = relay_new(rig.base, &rig.client.duplex, quiet_ms, &handler, NULL);
}

static void rig_end(void)
{
    if (rig.relay)
        finished(NULL);
    assert_true(rig.client.is_closed);
    for (struct peer *peer = &rig.client; peer; peer = peer == &rig.client ? &rig.server : NULL) {
        evbuffer_free(peer->says);
        evbuffer_free(peer->heard);
    }
    event_base_free(rig.base);
}

/* Whether it is still open. */
static bool rig_run(int64_t later_ms)
{
    now_ms += later_ms;
    for (int turn = 0; turn < 100 && rig.relay; turn++) {
        rig.client.duplex.ready(rig.client.duplex.arg);
        event_base_loop(rig.base, EVLOOP_NONBLOCK);
    }
    return rig.relay != NULL;
}

static const char *heard_by(const struct peer *peer)
{
    evbuffer_add(peer->heard, "", 1);
    return (const char *)evbuffer_pullup(peer->heard, -1);
}

static void an_exchange_is_the_same_however_its_bytes_come(void **state)
{
#define POST "POST / HTTP/1.1\r\n"
#define UPGRADE "GET / HTTP/1.1\r\nUpgrade: websocket\r\n"
#define UPGRADED "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
#define CLOSE "Connection: close\r\n\r\n"
    /* What the client and the server say, and then what each of them hears. */
    static const char *const cases[][4] = {
        {POST "Content-Length: 2\r\n\r\nhiGET /second HTTP/1.1\r\n\r\n",
         "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nKeep-Alive: 5\r\n\r\nbody",
         "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n" CLOSE "body",
         POST "Content-Length: 2\r\n" CLOSE "hi"},
        {POST "Transfer_Encoding: Chunked\r\n\r\n02;x\r\nhi\r\n0\r\nHost: a\r\n\r\nmore",
         "HTTP/1.0 204\n\n", "HTTP/1.0 204 \r\n" CLOSE,
         POST "Transfer-Encoding: chunked\r\n" CLOSE "2\r\nhi\r\n0\r\n\r\n"},
        {UPGRADE "\r\nearly frame", "HTTP/1.1 101 Yes\r\n\r\nframe",
         "HTTP/1.1 101 Yes\r\n" UPGRADED "frame", "GET / HTTP/1.1\r\n" UPGRADED "early frame"},
        {UPGRADE "\r\nGET /second HTTP/1.1\r\n\r\n", "HTTP/1.1 200 No\r\n\r\n",
         "HTTP/1.1 200 No\r\n" CLOSE, "GET / HTTP/1.1\r\n" UPGRADED},
    };

    for (unsigned seed = 0; seed < 400; seed++) {
        const char *const *texts = cases[seed % COUNT_OF(cases)];
        rig.seed = seed;
        rig_begin(texts[0], texts[1], 0);
        relay_read_request(rig.relay);
        assert_true(rig_run(0));
        rig.client.has_said_all = rig.server.has_said_all = true;
        assert_false(rig_run(0));
        assert_string_equal(heard_by(&rig.client), texts[2]);
        assert_string_equal(heard_by(&rig.server), texts[3]);
        assert_true(rig.client.has_heard_all && rig.server.has_heard_all && rig.server.is_closed);
        rig_end();
    }
}

static void a_server_that_does_not_answer_in_http_is_named(void **state)
{
    static const char *const cases[][2] = {
        {"", "502 the server gave no response: it closed"},
        {"SSH-2.0\r\n\r\n", "first line is not HTTP/1"},
        {"HTTP/1.1 101 Yes\r\n\r\n", "changed protocol unasked"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rig_begin("GET / HTTP/1.1\r\n\r\n", cases[i][0], 0);
        rig.server.has_said_all = true;
        relay_read_request(rig.relay);
        assert_true(rig_run(0) && rig_run(4999));
        assert_false(rig_run(1));
        const char *heard = heard_by(&rig.client);
        assert_contains(heard, cases[i][1]);
        rig_end();
    }
}

static void time_ends_only_what_is_unfinished_half_closed_or_too_quiet(void **state)
{
    rig_begin("GET / HTTP/1.1\r\n", "", 0);
    relay_read_request(rig.relay);
    assert_true(rig_run(29999));
    assert_false(rig_run(1));
    rig_end();

    rig_begin("", "", 0);
    relay_join(rig.relay, &rig.server.duplex);
    assert_true(rig_run(1000 * MINUTE_MS));
    rig.client.has_said_all = true;
    assert_true(rig_run(0) && rig_run(5 * MINUTE_MS - 1));
    assert_false(rig_run(1));
    rig_end();

    rig_begin("", "", 10 * MINUTE_MS);
    relay_join(rig.relay, &rig.server.duplex);
    assert_true(rig_run(9 * MINUTE_MS));
    evbuffer_add(rig.server.says, "ping", 4);
    assert_true(rig_run(0) && rig_run(10 * MINUTE_MS - 1));
    assert_false(rig_run(1));
    rig_end();
}

/* OpenSSL's own hello, cut into records of `record_size`, and given a byte at a time. */
static enum parse_result hello_read(bool is_encrypted, size_t record_size, char name[HOST_SIZE],
                                    struct error *err)
{
    enum { RECORD_HEAD = 5, ENCRYPTED_HELLO = 0xfe0d };
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    struct evbuffer *input = evbuffer_new();
    enum parse_result result = PARSE_NEEDS_MORE;
    BIO *wire = BIO_new(BIO_s_mem());
    uint8_t sent[4096];

    if (is_encrypted)
        SSL_CTX_add_client_custom_ext(context, ENCRYPTED_HELLO, NULL, NULL, NULL, NULL, NULL);
    SSL *tls = tls_client(context, "Data.Example.com");
    SSL_set_bio(tls, BIO_new(BIO_s_mem()), wire);
    SSL_do_handshake(tls);
    size_t size = (size_t)BIO_read(wire, sent, sizeof sent);
    for (size_t at = RECORD_HEAD; at < size; at++) {
        size_t length = MIN(record_size, size - at);
        uint8_t head[RECORD_HEAD] = {sent[0], sent[1], sent[2], length >> 8, length & 0xff};
        assert_int_equal(result, PARSE_NEEDS_MORE);
        if ((at - RECORD_HEAD) % record_size == 0)
            evbuffer_add(input, head, sizeof head);
        evbuffer_add(input, sent + at, 1);
        result = client_hello_name(input, name, err);
    }
    evbuffer_free(input);
    SSL_free(tls);
    SSL_CTX_free(context);
    return result;
}

static void a_hello_gives_its_name_unless_it_hides_it(void **state)
{
    char name[HOST_SIZE];
    struct error err;

    for (size_t record_size = 1; record_size < 5000; record_size *= 7) {
        assert_int_equal(hello_read(false, record_size, name, &err), PARSE_DONE);
        assert_string_equal(name, "data.example.com");
        assert_int_equal(hello_read(true, record_size, name, &err), PARSE_FAILED);
        assert_contains(err.text, "Encrypted Client Hello");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_exchange_is_the_same_however_its_bytes_come),
        cmocka_unit_test(a_server_that_does_not_answer_in_http_is_named),
        cmocka_unit_test(time_ends_only_what_is_unfinished_half_closed_or_too_quiet),
        cmocka_unit_test(a_hello_gives_its_name_unless_it_hides_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
