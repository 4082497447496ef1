#include "clients/c/http.h"

#include <curl/curl.h>
#include <errno.h>
#include <strings.h>
#include <time.h>

#include "clients/c/interrupt.h"
#include "clients/c/url.h"
#include "common/wire/base.h"

enum { CONNECT_LIMIT_S = 15, POLL_MS = 100, TRANSFER_BUFFER = 512 * 1024 };

struct http {
    CURLM *multi; /* holds the open connections */
};

struct exchange {
    const struct http_request *request;
    struct http_reply *reply;
    CURL *easy;
    struct curl_slist *headers;
    struct sse_parser events;
    int64_t last_byte_ms;
    const char *local_problem; /* why one of our callbacks stopped the transfer */
    bool lacks_room;
    char curl_problem[CURL_ERROR_SIZE];
};

struct http *http_new(void)
{
    struct http *http = xcalloc(1, sizeof *http);

    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        abort();
    http->multi = curl_multi_init();
    if (!http->multi)
        abort();
    return http;
}

void http_free(struct http *http)
{
    if (!http)
        return;
    curl_multi_cleanup(http->multi);
    curl_global_cleanup();
    free(http);
}

void http_reply_release(struct http_reply *reply)
{
    text_release(&reply->body);
}

bool http_is_token(const char *text)
{
    while (*text > ' ' && *text < 0x7F)
        text++;
    return *text == '\0';
}

/* The value, if the line is that header. */
static const char *header_value(const char *line, const char *name)
{
    size_t length = strlen(name);

    if (strncasecmp(line, name, length) != 0 || line[length] != ':')
        return NULL;
    return line + length + 1 + strspn(line + length + 1, " \t");
}

static int64_t bounded_wait_ms(double ms)
{
    return ms > 0 ? (int64_t)MIN(ms, 1e12) : 0;
}

static int64_t retry_after_ms(const char *value)
{
    char *end;
    double seconds = strtod(value, &end);

    if (end == value)
        seconds = difftime(curl_getdate(value, NULL), time(NULL));
    return bounded_wait_ms(seconds * 1000);
}

static size_t exchange_take_header(char *bytes, size_t one, size_t size, void *arg)
{
    struct exchange *exchange = arg;
    struct http_reply *reply = exchange->reply;
    scoped_free char *line = xstrndup(bytes, size);
    const char *type = header_value(line, "content-type");
    const char *wait_ms = header_value(line, "retry-after-ms");
    const char *wait = header_value(line, "retry-after");
    const char *should_retry = header_value(line, "x-should-retry");

    exchange->last_byte_ms = monotonic_ms();
    curl_easy_getinfo(exchange->easy, CURLINFO_RESPONSE_CODE, &reply->status);
    if (type) {
        reply->is_json = starts_with(type, "application/json");
        exchange->events.is_json_lines = starts_with(type, "application/x-ndjson");
        reply->is_event_stream =
            exchange->events.is_json_lines || starts_with(type, "text/event-stream");
    } else if (wait_ms) {
        reply->retry_after_ms = bounded_wait_ms(strtod(wait_ms, NULL));
    } else if (wait && reply->retry_after_ms == 0) {
        reply->retry_after_ms = retry_after_ms(wait);
    } else if (should_retry) {
        reply->retry_refused = starts_with(should_retry, "false");
    }
    return size;
}

/* Zeros become a hole, so that a sparse file stays sparse. The file's owner sets its last size. */
static void exchange_store(struct exchange *exchange, const char *bytes, size_t size)
{
    FILE *file = exchange->request->download;
    bool is_zeros = size > 0 && bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
    curl_off_t promised = -1;

    curl_easy_getinfo(exchange->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &promised);
    exchange->lacks_room =
        MAX(promised, ftello(file) + (off_t)size) > exchange->request->download_room;
    if (exchange->lacks_room)
        exchange->local_problem = "the file is too large";
    else if (is_zeros ? fseeko(file, (off_t)size, SEEK_CUR) != 0
                      : fwrite(bytes, 1, size, file) != size)
        exchange->local_problem = strerror(errno);
}

static size_t exchange_take_body(char *bytes, size_t one, size_t size, void *arg)
{
    struct exchange *exchange = arg;
    const struct http_request *request = exchange->request;
    struct http_reply *reply = exchange->reply;

    if (http_succeeded(reply) && request->on_event && reply->is_event_stream) {
        if (!sse_feed(&exchange->events, bytes, size))
            exchange->local_problem = "an event in the reply is too large";
    } else if (http_succeeded(reply) && request->download && !reply->is_json) {
        exchange_store(exchange, bytes, size);
    } else if (reply->body.length + size > SSE_MAX_EVENT) {
        exchange->local_problem = "the reply is too large";
    } else {
        text_add_bytes(&reply->body, bytes, size);
    }
    exchange->last_byte_ms = monotonic_ms();
    return exchange->local_problem ? 0 : size;
}

static size_t exchange_give_body(char *bytes, size_t one, size_t size, void *arg)
{
    struct exchange *exchange = arg;
    FILE *file = exchange->request->upload;
    int64_t left = exchange->request->upload_size - ftello(file);
    size_t count = fread(bytes, 1, MIN(size, (size_t)left), file);

    exchange->last_byte_ms = monotonic_ms();
    if (count > 0 || left == 0)
        return count;
    exchange->local_problem = ferror(file) ? strerror(errno) : "the file shrank while it was read";
    return CURL_READFUNC_ABORT;
}

static int exchange_show_progress(void *arg, curl_off_t down_total, curl_off_t down,
                                  curl_off_t up_total, curl_off_t up)
{
    const struct http_request *request = ((struct exchange *)arg)->request;

    if (request->upload)
        request->on_progress(up, request->upload_size, request->arg);
    else
        request->on_progress(down, down_total, request->arg);
    return 0;
}

static void exchange_add_header(struct exchange *exchange, const char *header)
{
    if (!header)
        return;
    exchange->headers = curl_slist_append(exchange->headers, header);
    if (!exchange->headers)
        abort();
}

static void exchange_set_body(struct exchange *exchange)
{
    const struct http_request *request = exchange->request;
    CURL *easy = exchange->easy;

    if (request->upload) {
        exchange_add_header(exchange, "Content-Type: application/octet-stream");
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)TRANSFER_BUFFER);
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->upload_size);
        curl_easy_setopt(easy, CURLOPT_READFUNCTION, exchange_give_body);
        curl_easy_setopt(easy, CURLOPT_READDATA, exchange);
    } else if (request->json || equal(request->method, "POST")) {
        exchange_add_header(exchange, "Content-Type: application/json");
        exchange_add_header(exchange, "Expect:"); /* some model servers never answer it */
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->json ? request->json : "");
    }
}

static void exchange_prepare(struct exchange *exchange)
{
    const struct http_request *request = exchange->request;
    CURL *easy = exchange->easy;

    for (size_t i = 0; i < HTTP_MAX_HEADERS; i++)
        exchange_add_header(exchange, request->headers[i]);
    exchange_set_body(exchange);
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, exchange->headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "agentctl/" PADDOCK_VERSION);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_LIMIT_S);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)TRANSFER_BUFFER);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, exchange->curl_problem);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, exchange_take_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, exchange_take_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
    if (request->ca_file)
        curl_easy_setopt(easy, CURLOPT_CAINFO, request->ca_file);
    /* A local key must not travel to a proxy. */
    if (request->is_direct || url_is_loopback(request->url))
        curl_easy_setopt(easy, CURLOPT_NOPROXY, "*");
    if (request->on_progress) {
        curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
        curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, exchange_show_progress);
        curl_easy_setopt(easy, CURLOPT_XFERINFODATA, exchange);
    }
}

static enum http_outcome exchange_judge(const struct exchange *exchange, CURLcode code,
                                        struct error *err)
{
    const char *problem = exchange->curl_problem[0] ? exchange->curl_problem : NULL;

    if (code == CURLE_OK)
        return HTTP_ANSWERED;
    if (exchange->local_problem) {
        error_set(err, exchange->lacks_room ? ERR_TOO_LARGE : ERR_INVALID, "%s",
                  exchange->local_problem);
        return HTTP_FAILED;
    }
    error_set(err, ERR_UNAVAILABLE, "%s", curl_easy_strerror(code));
    switch (code) {
    case CURLE_COULDNT_CONNECT:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_OPERATION_TIMEDOUT: /* only connecting has a time limit */
    case CURLE_SSL_CONNECT_ERROR:
        return HTTP_UNREACHED;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        error_set(err, ERR_UNAUTHORIZED, "%s", problem ? problem : err->text);
        return HTTP_FAILED;
    default:
        return HTTP_BROKEN;
    }
}

static enum http_outcome exchange_wait(struct exchange *exchange, CURLM *multi, struct error *err)
{
    int limit_s = exchange->request->silence_limit_s, running, queued;

    while (!interrupt_pending()) {
        curl_multi_perform(multi, &running);
        const CURLMsg *message = curl_multi_info_read(multi, &queued);
        if (message)
            return exchange_judge(exchange, message->data.result, err);
        if (monotonic_ms() - exchange->last_byte_ms > limit_s * INT64_C(1000)) {
            error_set(err, ERR_UNAVAILABLE, "the server sent nothing for %d s", limit_s);
            return HTTP_BROKEN;
        }
        curl_multi_poll(multi, NULL, 0, POLL_MS, NULL);
    }
    error_set(err, ERR_CONFLICT, "interrupted");
    return HTTP_INTERRUPTED;
}

enum http_outcome http_exchange(struct http *http, const struct http_request *request,
                                struct http_reply *reply, struct error *err)
{
    struct exchange exchange = {
        .request = request,
        .reply = reply,
        .easy = curl_easy_init(),
        .events = {.on_event = request->on_event, .arg = request->arg},
        .last_byte_ms = monotonic_ms(),
    };

    *reply = (struct http_reply){0};
    if (!exchange.easy)
        abort();
    exchange_prepare(&exchange);
    curl_multi_add_handle(http->multi, exchange.easy);
    enum http_outcome outcome = exchange_wait(&exchange, http->multi, err);

    curl_multi_remove_handle(http->multi, exchange.easy);
    curl_easy_cleanup(exchange.easy);
    curl_slist_free_all(exchange.headers);
    sse_release(&exchange.events);
    return outcome;
}
