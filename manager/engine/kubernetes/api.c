#include "manager/engine/kubernetes/api.h"

#include <event2/buffer.h>
#include <sodium.h>

#include "common/log.h"
#include "common/wire/timer.h"

enum {
    LARGEST_REPLY = 32 * 1024 * 1024,
    IDLE_CONNECTIONS = 16,
    KEEPALIVE_S = 15,
    FIRST_HOLD_MS = 500,
    LONGEST_HOLD_MS = 30000,
};

struct api {
    struct event_base *base;
    struct credentials credentials;
    char *url;                     /* the server's, under the name that its certificate has */
    struct curl_slist *connect_to; /* where that name really is; or NULL */
    struct transfers *transfers;
    int64_t hold_ms, held_until_ms;
};

struct api_call {
    struct api *api;
    struct api_request request; /* less its path and body */
    char *path, *body;
    int64_t deadline_ms;
    struct event *start;
    CURL *curl; /* NULL while it holds back */
    struct curl_slist *headers;
    struct evbuffer *received;
    api_done_fn *done;
    void *arg;
};

static void pem_use(CURL *curl, const struct secret *pem, CURLoption file, CURLoption contents)
{
    if (pem->text)
        curl_easy_setopt(curl, contents,
                         (&(struct curl_blob){pem->text, strlen(pem->text), CURL_BLOB_COPY}));
    else if (pem->file)
        curl_easy_setopt(curl, file, pem->file);
}

CURL *api_handle(const struct api *api, const char *path)
{
    const struct credentials *credentials = &api->credentials;
    scoped_free char *url = xasprintf("%s%s", api->url, path);
    CURL *curl = curl_easy_init();

    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_CONNECT_TO, api->connect_to);
    /* The environment's proxy is for what sandboxes reach. */
    curl_easy_setopt(curl, CURLOPT_PROXY, credentials->proxy ? credentials->proxy : "");
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
    /* Under HTTP/2, one connection that hung would hold up every later request. */
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_S);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_S / 3);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT,
                     1L); /* or a lookup that is given up blocks the loop */
#endif
    if (credentials->authority.text || credentials->authority.file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    pem_use(curl, &credentials->authority, CURLOPT_CAINFO, CURLOPT_CAINFO_BLOB);
    pem_use(curl, &credentials->certificate, CURLOPT_SSLCERT, CURLOPT_SSLCERT_BLOB);
    pem_use(curl, &credentials->key, CURLOPT_SSLKEY, CURLOPT_SSLKEY_BLOB);
    return curl;
}

void api_explain_silence(const struct api *api, CURLcode code, struct error *err)
{
    const struct credentials *credentials = &api->credentials;

    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        error_set(err, ERR_UNAVAILABLE,
                  "the certificate of Kubernetes at %s is not trusted; check the server and its "
                  "certificate authority in %s",
                  credentials->server, credentials->source);
    else
        error_set(err, ERR_UNAVAILABLE,
                  "Kubernetes at %s does not answer (%s); check it with `kubectl version`",
                  credentials->server, curl_easy_strerror(code));
}

void api_explain_refusal(const struct api *api, long status, const json_t *body, struct error *err)
{
    const char *message = json_get_text(body, "message", "no reason was given");

    if (status == 401)
        error_set(err, ERR_UNAVAILABLE,
                  "Kubernetes does not accept the credentials of %s; renew them",
                  api->credentials.source);
    else if (status == 403 &&
             strstr(message, "cannot get path")) /* which anyone may, once it is up */
        error_set(err, ERR_UNAVAILABLE,
                  "Kubernetes is still starting, or refuses everything: %.400s", message);
    else if (status == 403 && strstr(message, " cannot "))
        error_set(err, ERR_FORBIDDEN,
                  "Kubernetes refused: %.400s; grant the rights that the Helm chart's Role has",
                  message);
    else if (status == 429)
        error_set(err, ERR_UNAVAILABLE,
                  "Kubernetes is turning the daemon's requests away as too many; try again "
                  "shortly, or raise its priority with a FlowSchema");
    else
        error_set(err,
                  status == 404   ? ERR_NOT_FOUND
                  : status >= 500 ? ERR_UNAVAILABLE
                                  : ERR_INTERNAL,
                  "Kubernetes answered %ld: %.600s", status, message);
}

static void attempt_clear(struct api_call *call)
{
    transfers_end(call->api->transfers, call->curl);
    curl_slist_free_all(call->headers);
    call->curl = NULL;
    call->headers = NULL;
    evbuffer_drain(call->received, SIZE_MAX);
}

void api_cancel(struct api_call *call)
{
    if (!call)
        return;
    attempt_clear(call);
    evbuffer_free(call->received);
    event_free(call->start);
    free(call->path);
    free(call->body);
    free(call);
}

static void call_finish(struct api_call *call, struct api_reply reply)
{
    api_done_fn *done = call->done;
    void *arg = call->arg;

    api_cancel(call);
    done(&reply, arg);
}

/* Calls that were held back start at different times, or they would be turned away together. */
static void call_schedule(struct api_call *call)
{
    int64_t now_ms = monotonic_ms();
    int64_t left_ms = call->request.is_impatient ? 0 : call->api->held_until_ms - now_ms;

    if (left_ms > 0)
        left_ms += randombytes_uniform((uint32_t)call->api->hold_ms / 2 + 1);
    timer_start(call->start, MIN(left_ms, call->deadline_ms - now_ms));
}

static void api_hold_back(struct api *api, CURL *curl)
{
    curl_off_t asked_s = 0;

    if (monotonic_ms() < api->held_until_ms)
        return;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &asked_s);
    api->hold_ms = MAX(MAX(api->hold_ms * 2, FIRST_HOLD_MS), MIN(asked_s, 3600) * 1000);
    api->hold_ms = MIN(api->hold_ms, LONGEST_HOLD_MS);
    api->held_until_ms = monotonic_ms() + api->hold_ms;
    log_warn("engine.throttled");
}

static long call_status(const struct api_call *call)
{
    long status = 0;

    curl_easy_getinfo(call->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static void attempt_ended(CURLcode code, void *arg)
{
    struct api_call *call = arg;
    long status = code == CURLE_OK ? call_status(call) : 0;
    size_t size = evbuffer_get_length(call->received);
    scoped_json *body = json_loadb((char *)evbuffer_pullup(call->received, -1), size, 0, NULL);
    struct error err = {0};

    if (status == 429 && !call->request.is_impatient) {
        api_hold_back(call->api, call->curl);
        attempt_clear(call);
        call_schedule(call);
        return;
    }
    if (status == 0)
        api_explain_silence(call->api, code, &err);
    else if (status >= 300)
        api_explain_refusal(call->api, status, body, &err);
    else if (!call->request.is_impatient)
        call->api->hold_ms /= 2;
    call_finish(call, (struct api_reply){err.kind ? &err : NULL, status, body});
}

static bool call_is_watching(const struct api_call *call)
{
    return call->request.event && call_status(call) == 200;
}

static size_t header_received(char *line, size_t size, size_t count, void *arg)
{
    struct api_call *call = arg;

    if (count <= strlen("\r\n") && call_is_watching(call))
        call->request.event(NULL, call->arg);
    return count;
}

static size_t body_received(char *bytes, size_t size, size_t count, void *arg)
{
    struct api_call *call = arg;

    if (evbuffer_get_length(call->received) > LARGEST_REPLY)
        return 0;
    evbuffer_add(call->received, bytes, count);
    while (call_is_watching(call)) {
        scoped_free char *line = evbuffer_readln(call->received, NULL, EVBUFFER_EOL_LF);
        if (!line)
            break;
        scoped_json *event = json_loads(line, 0, NULL);
        if (!event || !call->request.event(event, call->arg))
            return 0;
    }
    return count;
}

static void attempt_send(struct api_call *call, const char *authorization)
{
    CURL *curl = api_handle(call->api, call->path);

    call->curl = curl;
    call->headers = curl_slist_append(NULL, "Content-Type: application/json");
    curl_slist_append(call->headers, "Expect:");
    if (authorization)
        curl_slist_append(call->headers, authorization);
    curl_easy_setopt(curl, CURLOPT_PRIVATE, call);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->request.method);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "paddockd/" PADDOCK_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, call->headers);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)MAX(call->deadline_ms - monotonic_ms(), 1));
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, header_received);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, call);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, body_received);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, call);
    if (call->body)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call->body);
    transfers_start(call->api->transfers, curl);
}

static void attempt_begin(evutil_socket_t fd, short what, void *arg)
{
    struct api_call *call = arg;
    scoped_free char *authorization = NULL;
    struct error err;

    if (monotonic_ms() >= call->deadline_ms) {
        api_explain_refusal(call->api, 429, NULL, &err);
        call_finish(call, (struct api_reply){.err = &err, .status = 429});
    } else if (!call->request.is_impatient && monotonic_ms() < call->api->held_until_ms) {
        call_schedule(call);
    } else if (credentials_header(&call->api->credentials, &authorization, &err)) {
        attempt_send(call, authorization);
    } else {
        call_finish(call, (struct api_reply){.err = &err});
    }
}

struct api_call *api_send(struct api *api, struct api_request request, api_done_fn *done, void *arg)
{
    struct api_call *call = xcalloc(1, sizeof *call);

    *call = (struct api_call){.api = api,
                              .request = request,
                              .path = xstrdup(request.path),
                              .body = request.body ? json_dumps(request.body, JSON_COMPACT) : NULL,
                              .deadline_ms = monotonic_ms() + request.timeout_ms,
                              .start = evtimer_new(api->base, attempt_begin, call),
                              .received = evbuffer_new(),
                              .done = done,
                              .arg = arg};
    call_schedule(call);
    return call;
}

/* libcurl verifies the URL's own name, so that is changed, and mapped back to the address. */
static void server_rename(struct api *api, const char *name)
{
    CURLU *url = curl_url();
    char *host = NULL, *renamed = NULL;

    curl_url_set(url, CURLUPART_URL, api->url, 0);
    curl_url_get(url, CURLUPART_HOST, &host, 0);
    curl_url_set(url, CURLUPART_HOST, name, 0);
    curl_url_get(url, CURLUPART_URL, &renamed, 0);
    if (host && renamed) {
        scoped_free char *mapping = xasprintf("::%s:", host);
        api->connect_to = curl_slist_append(NULL, mapping);
        free(api->url);
        api->url = xstrndup(renamed, strlen(renamed) - ends_with(renamed, "/"));
    }
    curl_free(host);
    curl_free(renamed);
    curl_url_cleanup(url);
}

struct api *api_new(struct event_base *base, struct credentials credentials)
{
    struct api *api = xcalloc(1, sizeof *api);

    *api = (struct api){.base = base,
                        .credentials = credentials,
                        .url = xstrdup(credentials.server),
                        .transfers = transfers_new(base, IDLE_CONNECTIONS, attempt_ended)};
    if (credentials.server_name)
        server_rename(api, credentials.server_name);
    return api;
}

void api_free(struct api *api)
{
    transfers_free(api->transfers);
    credentials_clear(&api->credentials);
    curl_slist_free_all(api->connect_to);
    free(api->url);
    free(api);
}

const struct credentials *api_credentials(const struct api *api)
{
    return &api->credentials;
}
