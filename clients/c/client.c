#include "clients/c/client.h"

#include <errno.h>
#include <sodium.h>

#include "clients/c/interrupt.h"
#include "clients/c/json_file.h"
#include "clients/c/url.h"

enum {
    RESTART_PATIENCE_MS = 60000,
    BRIEF_PATIENCE_MS = 1500,
    LONGEST_PAUSE_MS = 500,
    SILENCE_LIMIT_S = 600, /* a lease may queue and a description may read a gigabyte */
};

struct idempotency_key client_new_idempotency_key(void)
{
    struct idempotency_key key;
    unsigned char random[sizeof key.text / 2];

    randombytes_buf(random, sizeof random);
    sodium_bin2hex(key.text, sizeof key.text, random, sizeof random);
    return key;
}

struct client *client_new(struct credentials *credentials)
{
    struct client *client = xcalloc(1, sizeof *client);

    if (sodium_init() < 0)
        abort();
    client->credentials = *credentials;
    client->http = http_new();
    *credentials = (struct credentials){0};
    return client;
}

struct client *client_open(struct error *err)
{
    scoped_credentials credentials = {0};

    return credentials_find(&credentials, err) ? client_new(&credentials) : NULL;
}

struct client *client_copy(const struct client *client)
{
    const struct credentials *theirs = &client->credentials;

    return client_new(&(struct credentials){.url = xstrdup(theirs->url),
                                            .key = xstrdup_or_null(theirs->key),
                                            .key_source = xstrdup_or_null(theirs->key_source),
                                            .ca_file = xstrdup_or_null(theirs->ca_file)});
}

void client_release(struct client **client)
{
    if (!*client)
        return;
    credentials_release(&(*client)->credentials);
    http_free((*client)->http);
    free(*client);
    *client = NULL;
}

bool client_take_error(const json_t *body, struct error *err)
{
    const json_t *error = json_object_get(body, "error");

    return error_set(err, error_kind_from_code(json_get_text(error, "code", NULL)), "%s",
                     json_get_text(error, "message", "the daemon gave no reason"));
}

static void client_explain_refusal(const struct client *client, const struct http_reply *reply,
                                   struct error *err)
{
    const struct credentials *credentials = &client->credentials;
    scoped_json *body = json_parse(text_string(&reply->body), reply->body.length);

    if (reply->status == 401 && credentials->key)
        error_set(err, ERR_UNAUTHORIZED,
                  "the daemon at %s does not accept the key from %s; set PADDOCK_API_KEY to a "
                  "valid key, or store one with `agentctl login URL`",
                  credentials->url, credentials->key_source);
    else if (reply->status == 401)
        error_set(err, ERR_UNAUTHORIZED,
                  "the daemon at %s needs a key; set PADDOCK_API_KEY (the first one is admin.key "
                  "in the daemon's state folder), or run `agentctl login %s`",
                  credentials->url, credentials->url);
    else if (json_get_text(json_object_get(body, "error"), "message", NULL))
        client_take_error(body, err);
    else
        error_set(err, ERR_UNAVAILABLE,
                  "%s answered with HTTP status %ld, not as a Paddock daemon does; check "
                  "PADDOCK_URL and any proxy in between",
                  credentials->url, reply->status);
}

static void client_explain_outage(const struct client *client, enum http_outcome outcome,
                                  struct error *err)
{
    const char *url = client->credentials.url;

    if (outcome == HTTP_FAILED && err->kind == ERR_UNAUTHORIZED)
        error_set(err, ERR_UNAUTHORIZED,
                  "cannot trust %s (%s); name its authority with `agentctl login %s --ca FILE`",
                  url, err->text, url);
    else if (outcome == HTTP_BROKEN)
        error_set(err, ERR_UNAVAILABLE,
                  "lost the connection to the daemon at %s (%s); check that paddockd runs there, "
                  "and whether it needs https",
                  url, err->text);
    else if (outcome == HTTP_UNREACHED)
        error_set(err, ERR_UNAVAILABLE,
                  "no daemon answers at %s; start one with `paddockd`, or set PADDOCK_URL to yours",
                  url);
}

static int client_silence_limit_s(const struct client_call *call)
{
    if (call->may_take_long)
        return INT32_MAX;
    return call->impatient ? 10 : SILENCE_LIMIT_S;
}

static enum http_outcome client_attempt(struct client *client, const struct client_call *call,
                                        struct http_reply *reply, struct error *err)
{
    const char *key = client->credentials.key, *once = call->idempotency_key;
    scoped_free char *url = xasprintf("%s%s", client->credentials.url, call->path);
    scoped_free char *authorization = key ? xasprintf("Authorization: Bearer %s", key) : NULL;
    scoped_free char *idempotency = once ? xasprintf("Idempotency-Key: %s", once) : NULL;
    scoped_free char *json = call->body ? json_dumps(call->body, JSON_COMPACT) : NULL;
    struct http_request request = {
        .method = call->method,
        .url = url,
        .headers = {authorization, idempotency, call->on_event ? "Accept: text/event-stream" : NULL,
                    call->headers[0], call->headers[1], call->headers[2]},
        .ca_file = client->credentials.ca_file,
        .json = json,
        .upload = call->upload,
        .upload_size = call->upload_size,
        .download = call->download,
        .download_room = call->download_room,
        .on_event = call->on_event,
        .on_progress = call->on_progress,
        .arg = call->arg,
        .silence_limit_s = client_silence_limit_s(call),
    };

    if (call->upload)
        rewind(call->upload);
    if (call->download) {
        rewind(call->download);
        if (ftruncate(fileno(call->download), 0) != 0) {
            error_set(err, ERR_INVALID, "%s", strerror(errno));
            return HTTP_FAILED;
        }
    }
    if (call->on_attempt)
        call->on_attempt(call->arg);
    enum http_outcome outcome = http_exchange(client->http, &request, reply, err);

    if (call->is_complete && call->is_complete(call->arg))
        return HTTP_ANSWERED;
    if (call->is_complete && outcome == HTTP_ANSWERED && http_succeeded(reply)) {
        error_set(err, ERR_UNAVAILABLE, "the reply ended early");
        return HTTP_BROKEN;
    }
    return outcome;
}

/* For how long a failure of this kind is worth retrying. */
static int64_t client_patience_ms(const struct client *client, const struct client_call *call,
                                  enum http_outcome outcome, const struct http_reply *reply)
{
    bool repeatable = !equal(call->method, "POST") || call->idempotency_key;
    int64_t outage_ms = client->has_answered ? RESTART_PATIENCE_MS : BRIEF_PATIENCE_MS;

    if (call->impatient || outcome == HTTP_FAILED || outcome == HTTP_INTERRUPTED)
        return 0;
    if (outcome == HTTP_UNREACHED)
        return outage_ms;
    if (outcome == HTTP_BROKEN || reply->status == 502 || reply->status == 504)
        return repeatable ? outage_ms : 0;
    /* A session is worth waiting for; a refusal to start one should be quick. */
    if (reply->status == 503)
        return starts_with(call->path, "/api/v1/sessions/") ? outage_ms : BRIEF_PATIENCE_MS;
    return reply->status == 429 && reply->retry_after_ms <= BRIEF_PATIENCE_MS ? BRIEF_PATIENCE_MS
                                                                              : 0;
}

static json_t *client_take_reply(struct client *client, const struct http_reply *reply,
                                 struct error *err)
{
    json_t *body =
        reply->body.length == 0 ? json_null() : json_parse(reply->body.bytes, reply->body.length);

    if (body)
        client->has_answered = true;
    else
        client_explain_refusal(client, reply, err);
    return body;
}

json_t *client_send(struct client *client, const struct client_call *call, struct error *err)
{
    int64_t failing_since = 0;
    bool announced = false;

    for (int64_t pause_ms = 25;; pause_ms = MIN(pause_ms * 2, LONGEST_PAUSE_MS)) {
        scoped_http_reply reply = {0};
        enum http_outcome outcome = client_attempt(client, call, &reply, err);

        if (call->status)
            *call->status = reply.status;
        bool is_taken = call->takes_refusals && (reply.status == 400 || reply.status == 404);
        if (outcome == HTTP_ANSWERED && (http_succeeded(&reply) || is_taken))
            return client_take_reply(client, &reply, err);
        if (outcome == HTTP_ANSWERED)
            client_explain_refusal(client, &reply, err);
        else
            client_explain_outage(client, outcome, err);

        /* A long stream can meet several restarts; each gets the full patience. */
        if (failing_since == 0 || (http_succeeded(&reply) && reply.is_event_stream))
            failing_since = monotonic_ms();
        int64_t waited_ms = monotonic_ms() - failing_since;
        if (waited_ms >= RESTART_PATIENCE_MS)
            client->has_answered = false; /* so that the calls that follow fail quickly */
        if (waited_ms >= client_patience_ms(client, call, outcome, &reply))
            return NULL;
        if (waited_ms > BRIEF_PATIENCE_MS && !announced && client->on_outage) {
            client->on_outage("The daemon is not answering; waiting up to a minute for it.");
            announced = true;
        }
        if (!interrupt_sleep(MAX(pause_ms, MIN(reply.retry_after_ms, 1000))))
            return NULL;
    }
}

json_t *client_get(struct client *client, const char *path, struct error *err)
{
    return client_send(client, &(struct client_call){.method = "GET", .path = path}, err);
}

json_t *client_post(struct client *client, const char *path, const json_t *body, struct error *err)
{
    struct client_call call = {.method = "POST", .path = path, .body = body};

    return client_send(client, &call, err);
}

bool client_delete(struct client *client, const char *path, struct error *err)
{
    struct client_call call = {.method = "DELETE", .path = path};
    scoped_json *reply = client_send(client, &call, err);

    return reply != NULL;
}
