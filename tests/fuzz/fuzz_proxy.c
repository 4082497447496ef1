/* Whatever a sandbox sends its proxy or a service, or a visitor a preview, the next server gets at
 * most one request, for the host that was checked, wherever the reads end. */
#include "manager/network/body.h"
#include "manager/network/client_hello.h"
#include "manager/network/inbound.h"
#include "manager/network/outbound.h"
#include "tests/fuzz/fuzz.h"

enum door { PROXY, SERVICE, PREVIEW, DOOR_COUNT };

static const struct service service = {.url = {true, {"crm.example.com", HTTPS_PORT}, "/api"}};
static const struct url previews = {false, {"localhost", 7411}, ""};

static void buffer_release(struct evbuffer **buffer)
{
    evbuffer_free(*buffer);
}
#define scoped_buffer __attribute__((cleanup(buffer_release))) struct evbuffer

static bool request_adapt(struct head *request, enum door door)
{
    struct preview_address address;
    struct endpoint again;
    struct error err;
    struct url url;

    if (door == PREVIEW) {
        if (!preview_address_read(&previews, request, &address, &err))
            return false;
        credentials_take(request);
        require(credentials_take(request).count == 0);
        visit_check_source(request, "http://1-a.localhost:7411", false, &err);
        visit_request_adapt(request, &previews);
        return true;
    }
    if (door == PROXY ? !proxy_request_read(request, &url, &err)
                      : !service_request_make(request, &service, &url, &err))
        return false;
    request_address(request, &url, false);
    require(endpoint_parse(span_of_text(head_get(request, "Host")),
                           url.is_tls ? HTTPS_PORT : HTTP_PORT, &again, &err));
    require(endpoint_equal(&again, door == PROXY ? &url.endpoint : &service.url.endpoint));
    require(door == PROXY || starts_with(request->target, "/api/"));
    return true;
}

/* Whether a whole request went to `output`. */
static bool request_pass(struct span bytes, size_t step, enum door door, struct evbuffer *output)
{
    scoped_buffer *input = evbuffer_new();
    scoped_head request = {0};
    enum parse_result head = PARSE_NEEDS_MORE, rest = PARSE_NEEDS_MORE;
    struct body body;
    struct error err;

    for (size_t at = 0; at < bytes.size && rest == PARSE_NEEDS_MORE; at += step) {
        evbuffer_add(input, bytes.bytes + at, MIN(step, bytes.size - at));
        if (head != PARSE_DONE) {
            head = head_take(input, HEAD_REQUEST, &request, &err);
            if (head == PARSE_NEEDS_MORE)
                continue;
            if (head == PARSE_FAILED || !body_begin(&body, &request, &err) ||
                !request_adapt(&request, door))
                return false;
            head_renew_connection(&request, head_asks_for_websocket(&request));
            head_write(&request, output);
        }
        rest = body_pass(&body, input, output, &err);
    }
    return rest == PARSE_DONE;
}

static void request_try(struct span bytes, enum door door)
{
    scoped_buffer *whole = evbuffer_new();
    scoped_buffer *pieced = evbuffer_new();
    scoped_head again = {0};
    bool has_passed = request_pass(bytes, bytes.size, door, whole);
    size_t size = evbuffer_get_length(whole);
    struct body body;
    struct error err;

    require(has_passed == request_pass(bytes, 1 + bytes.size % 61, door, pieced));
    if (!has_passed)
        return;
    require(size == evbuffer_get_length(pieced) &&
            memcmp(evbuffer_pullup(whole, -1), evbuffer_pullup(pieced, -1), size) == 0);
    if (head_take(whole, HEAD_REQUEST, &again, &err) != PARSE_DONE) {
        require(err.kind == ERR_TOO_LARGE); /* by the headers that were added */
        return;
    }
    require(head_count(&again, "Host") == 1 && body_begin(&body, &again, &err));
    require(body_pass(&body, whole, pieced, &err) == PARSE_DONE && evbuffer_get_length(whole) == 0);
}

static void response_try(struct span bytes)
{
    scoped_buffer *input = evbuffer_new();
    scoped_head response = {0};
    char name[HOST_SIZE];
    struct error err;

    evbuffer_add(input, bytes.bytes, bytes.size);
    client_hello_name(input, name, &err);
    if (head_take(input, HEAD_RESPONSE, &response, &err) != PARSE_DONE)
        return;
    service_response_adapt(&response, &service);
    visit_response_adapt(&response, false);
    for (size_t i = 0; i < response.count; i++)
        require(!header_is(&response.headers[i], "Set-Cookie") ||
                !strcasestr(response.headers[i].value, "; domain="));
}

/* Each input is also tried within sound openings, so that a short run gets past the first line. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const frames[][2] = {
        {"", ""},
        {"GET http://", " HTTP/1.1\r\n\r\n"},
        {"GET /", " HTTP/1.1\r\nHost: 1-a.localhost\r\n\r\n"},
        {"POST http://a.com/ HTTP/1.1\r\n", "\r\n\r\n"},
        {"GET / HTTP/1.1\r\nHost: 1-a.localhost\r\nCookie: ", "\r\n\r\n"},
        {"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", "\r\n0\r\n\r\n"},
        {"HTTP/1.1 302 Found\r\nLocation: https://crm.example.com", "\r\n\r\n"},
        {"HTTP/1.1 200 OK\r\nSet-Cookie: ", "\r\n\r\n"},
    };

    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        scoped_buffer *framed = evbuffer_new();
        evbuffer_add(framed, frames[i][0], strlen(frames[i][0]));
        evbuffer_add(framed, data, size);
        evbuffer_add(framed, frames[i][1], strlen(frames[i][1]));
        struct span bytes = {(const char *)evbuffer_pullup(framed, -1),
                             evbuffer_get_length(framed)};
        for (enum door door = 0; door < DOOR_COUNT; door++)
            request_try(bytes, door);
        response_try(bytes);
    }
    return 0;
}
