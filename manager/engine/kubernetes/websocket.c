#include "manager/engine/kubernetes/websocket.h"

#include <event2/buffer.h>
#include <sodium.h>
#include <wslay/wslay.h>

#include "common/wire/timer.h"

enum {
    RECORD_SIZE = 16 * 1024, /* of TLS */
    MOST_READ_A_TURN = 256 * 1024,
    LARGEST_MESSAGE = 1024 * 1024,
    LARGEST_HEAD = 64 * 1024,
};

struct websocket {
    const struct api *api; /* until it has opened */
    /* Its own, since libcurl closes the connection of a handle that leaves its set. */
    struct transfers *transfers;
    CURL *curl;
    struct event *step, *readable, *writable;
    wslay_event_context_ptr frames; /* NULL until it has opened */
    struct evbuffer *inbox, *outbox;
    /* What is being sent. TLS must be offered the very same bytes again until it takes them. */
    char *record;
    size_t record_size, record_sent;
    bool awaits_pong;
    struct error failure; /* kind 0 while all is well */
    const struct websocket_handler *handler;
    void *arg;
};

static void socket_fail(struct websocket *socket, const char *how)
{
    if (!socket->failure.kind)
        error_set(&socket->failure, ERR_UNAVAILABLE, "the connection to its pod %s", how);
    event_schedule(socket->step);
}

static void outbox_send(struct websocket *socket)
{
    while (websocket_is_backed_up(socket)) {
        size_t sent = 0;
        if (!socket->record) {
            socket->record = xrealloc(NULL, RECORD_SIZE);
            socket->record_size =
                (size_t)evbuffer_remove(socket->outbox, socket->record, RECORD_SIZE);
            socket->record_sent = 0;
        }
        CURLcode code = curl_easy_send(socket->curl, socket->record + socket->record_sent,
                                       socket->record_size - socket->record_sent, &sent);
        if (code == CURLE_AGAIN)
            event_add(socket->writable, NULL);
        else if (code != CURLE_OK)
            socket_fail(socket, "was cut");
        if (code != CURLE_OK)
            return;
        socket->record_sent += sent;
        if (socket->record_sent == socket->record_size) {
            free(socket->record);
            socket->record = NULL;
        }
    }
}

static void frames_send(struct websocket *socket)
{
    if (socket->frames)
        wslay_event_send(socket->frames);
    outbox_send(socket);
}

/* TLS holds bytes that the socket no longer shows, so it reads until it is told to wait. False at
 * the connection's end. */
static bool inbox_fill(struct websocket *socket)
{
    char record[RECORD_SIZE];

    for (size_t total = 0, size = 0; total < MOST_READ_A_TURN; total += size) {
        CURLcode code = curl_easy_recv(socket->curl, record, sizeof record, &size);
        if (code != CURLE_OK || size == 0)
            return code == CURLE_AGAIN;
        socket->awaits_pong = false;
        evbuffer_add(socket->inbox, record, size);
    }
    timer_start(socket->step, 0);
    return true;
}

static ssize_t frames_read(wslay_event_context_ptr frames, uint8_t *bytes, size_t size, int flags,
                           void *arg)
{
    int count = evbuffer_remove(((struct websocket *)arg)->inbox, bytes, size);

    if (count > 0)
        return count;
    wslay_event_set_error(frames, WSLAY_ERR_WOULDBLOCK);
    return -1;
}

static ssize_t frames_write(wslay_event_context_ptr frames, const uint8_t *bytes, size_t size,
                            int flags, void *arg)
{
    evbuffer_add(((struct websocket *)arg)->outbox, bytes, size);
    return (ssize_t)size;
}

static int mask_draw(wslay_event_context_ptr frames, uint8_t *mask, size_t size, void *arg)
{
    randombytes_buf(mask, size);
    return 0;
}

static void message_received(wslay_event_context_ptr frames,
                             const struct wslay_event_on_msg_recv_arg *message, void *arg)
{
    struct websocket *socket = arg;

    if (!wslay_is_ctrl_frame(message->opcode))
        socket->handler->received(message->msg, message->msg_length, socket->arg);
}

static void frames_begin(struct websocket *socket)
{
    static const struct wslay_event_callbacks callbacks = {.recv_callback = frames_read,
                                                           .send_callback = frames_write,
                                                           .genmask_callback = mask_draw,
                                                           .on_msg_recv_callback =
                                                               message_received};

    if (wslay_event_context_client_init(&socket->frames, &callbacks, socket) != 0)
        abort();
    wslay_event_config_set_max_recv_msg_length(socket->frames, LARGEST_MESSAGE);
    socket->api = NULL;
}

/* A refusal is small and comes in one piece with its head: a Status, or else plain text. */
static void refusal_read(struct websocket *socket, long status, const char *text)
{
    const char *object = strchr(text, '{');
    scoped_json *body = object ? json_loads(object, JSON_DISABLE_EOF_CHECK, NULL) : NULL;

    if (!body && *text)
        body = json_pack("{s:o}", "message", json_text(text, strcspn(text, "\r\n")));
    api_explain_refusal(socket->api, status, body, &socket->failure);
}

/* The server is verified by TLS, so its Sec-WebSocket-Accept would prove nothing more. */
static void head_read(struct websocket *socket)
{
    static const char blank_line[] = "\r\n\r\n";
    size_t size = evbuffer_get_length(socket->inbox);
    ev_ssize_t end = evbuffer_search(socket->inbox, blank_line, strlen(blank_line), NULL).pos;

    if (end < 0) {
        if (size > LARGEST_HEAD)
            socket_fail(socket, "was not answered in HTTP");
        return;
    }
    scoped_free char *text = xcalloc(size + 1, 1);
    evbuffer_copyout(socket->inbox, text, size);
    evbuffer_drain(socket->inbox, (size_t)end + strlen(blank_line));
    long status = strtol(text + strcspn(text, " "), NULL, 10);
    if (status == 101)
        frames_begin(socket);
    else
        refusal_read(socket, status, text + end + strlen(blank_line));
}

static void inbox_read(struct websocket *socket)
{
    bool is_open = inbox_fill(socket);

    if (!socket->frames)
        head_read(socket);
    if (socket->frames &&
        (wslay_event_recv(socket->frames) != 0 || !wslay_event_want_read(socket->frames)))
        is_open = false;
    if (!is_open)
        socket_fail(socket, "was closed");
}

static void socket_advance(evutil_socket_t fd, short what, void *arg)
{
    struct websocket *socket = arg;

    if (!socket->failure.kind) {
        inbox_read(socket);
        frames_send(socket);
    }
    if (!socket->failure.kind) {
        if (socket->frames && !websocket_is_backed_up(socket))
            socket->handler->drained(socket->arg);
        return;
    }
    struct error why = socket->failure;
    event_del(socket->step);
    if (socket->readable) {
        event_del(socket->readable);
        event_del(socket->writable);
    }
    socket->handler->ended(&why, socket->arg);
}

static void connect_ended(CURLcode code, void *arg)
{
    struct websocket *socket = arg;
    struct event_base *base = event_get_base(socket->step);
    curl_socket_t fd = CURL_SOCKET_BAD;

    event_schedule(socket->step);
    if (code == CURLE_OK)
        curl_easy_getinfo(socket->curl, CURLINFO_ACTIVESOCKET, &fd);
    if (fd == CURL_SOCKET_BAD) {
        api_explain_silence(socket->api, code ? code : CURLE_COULDNT_CONNECT, &socket->failure);
        return;
    }
    socket->readable = event_new(base, fd, EV_READ | EV_PERSIST, socket_advance, socket);
    socket->writable = event_new(base, fd, EV_WRITE, socket_advance, socket);
    event_add(socket->readable, NULL);
}

/* The server's URL may have a path of its own, as behind Rancher. */
static bool upgrade_request_write(struct websocket *socket, const char *path, const char *protocol)
{
    const struct credentials *credentials = api_credentials(socket->api);
    const char *host = credentials->server + strlen("https://");
    int host_length = (int)strcspn(host, "/");
    scoped_free char *authorization = NULL;
    uint8_t nonce[16];

    if (!credentials_header(credentials, &authorization, &socket->failure))
        return false;
    randombytes_buf(nonce, sizeof nonce);
    scoped_json *key = json_base64(nonce, sizeof nonce);
    evbuffer_add_printf(socket->outbox,
                        "GET %s%s HTTP/1.1\r\nHost: %.*s\r\nUser-Agent: paddockd/" PADDOCK_VERSION
                        "\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
                        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n"
                        "Sec-WebSocket-Protocol: %s\r\n%s%s\r\n",
                        host + host_length, path, host_length, host, json_string_value(key),
                        protocol, authorization ? authorization : "", authorization ? "\r\n" : "");
    return true;
}

struct websocket *websocket_open(struct event_base *base, const struct api *api, const char *path,
                                 const char *protocol, const struct websocket_handler *handler,
                                 void *arg)
{
    struct websocket *socket = xcalloc(1, sizeof *socket);

    *socket = (struct websocket){.api = api,
                                 .transfers = transfers_new(base, 1, connect_ended),
                                 .curl = api_handle(api, "/"),
                                 .step = evtimer_new(base, socket_advance, socket),
                                 .inbox = evbuffer_new(),
                                 .outbox = evbuffer_new(),
                                 .handler = handler,
                                 .arg = arg};
    curl_easy_setopt(socket->curl, CURLOPT_PRIVATE, socket);
    curl_easy_setopt(socket->curl, CURLOPT_CONNECT_ONLY, 1L);
    if (upgrade_request_write(socket, path, protocol))
        transfers_start(socket->transfers, socket->curl);
    else
        event_schedule(socket->step);
    return socket;
}

void websocket_free(struct websocket *socket)
{
    event_free(socket->step);
    if (socket->readable) {
        event_free(socket->readable);
        event_free(socket->writable);
    }
    transfers_end(socket->transfers, socket->curl);
    transfers_free(socket->transfers);
    wslay_event_context_free(socket->frames);
    evbuffer_free(socket->inbox);
    evbuffer_free(socket->outbox);
    free(socket->record);
    free(socket);
}

void websocket_send(struct websocket *socket, const uint8_t *message, size_t size)
{
    wslay_event_queue_msg(socket->frames,
                          &(struct wslay_event_msg){WSLAY_BINARY_FRAME, message, size});
    frames_send(socket);
}

bool websocket_is_backed_up(const struct websocket *socket)
{
    return socket->record || evbuffer_get_length(socket->outbox) > 0;
}

bool websocket_ping(struct websocket *socket)
{
    if (socket->awaits_pong)
        return false;
    socket->awaits_pong = true;
    wslay_event_queue_msg(socket->frames, &(struct wslay_event_msg){.opcode = WSLAY_PING});
    frames_send(socket);
    return true;
}
