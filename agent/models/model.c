#include "agent/models/model.h"

#include <sodium.h>

#include "agent/models/provider.h"
#include "agent/models/refusal.h"
#include "clients/c/arena_text.h"
#include "clients/c/interrupt.h"
#include "clients/c/json_file.h"
#include "clients/c/url.h"
#include "common/units.h"

enum {
    MAX_ATTEMPTS = 5,
    MAX_CONNECT_ATTEMPTS = 3,
    FIRST_WAIT_MS = 500,
    LONGEST_WAIT_MS = 120000,
    SILENCE_LIMIT_S = 600, /* a local model can read a long prompt for minutes */
};

static void reply_release(struct reply *reply)
{
    text_release(&reply->text);
    text_release(&reply->content);
    text_release(&reply->reasoning);
    text_release(&reply->end_reason);
    json_decref(reply->pieces);
    json_decref(reply->error);
}

static void reply_take_json(struct reply *reply, json_t *event)
{
    const json_t *error = json_object_get(event, "error");

    if (reply->error)
        return;
    if (!event)
        reply->error = json_pack("{s:s}", "error", "its reply is not valid JSON");
    else if (error && !json_is_null(error))
        reply->error = json_incref(event);
    else
        reply->model->protocol->decode(reply, event);
}

static void reply_take_event(const char *name, const char *data, size_t length, void *arg)
{
    if (length == 0 || equal(data, "[DONE]"))
        return;
    scoped_json *event = json_parse(data, length);
    reply_take_json(arg, event);
}

/* A proxy may gather the stream into one object, or into an array of its events. */
static void reply_take_whole(struct reply *reply, const struct text *body)
{
    scoped_json *whole = json_parse(text_string(body), body->length);
    json_t *event;
    size_t i;

    if (!json_is_array(whole))
        reply_take_json(reply, whole);
    json_array_foreach(whole, i, event)
        reply_take_json(reply, event);
}

static enum model_outcome reply_conclude(struct reply *reply, struct message *message,
                                         struct error *err)
{
    const struct model *model = reply->model;

    if (reply->end == REPLY_REFUSED || reply->end == REPLY_OVERFLOWED) {
        error_set(err, ERR_FORBIDDEN, "%s declined to answer (%.400s); try other words or --model",
                  model->label, text_string(&reply->end_reason));
        return reply->end == REPLY_REFUSED ? MODEL_FAILED : MODEL_OVERFLOW;
    }
    scoped_json *raw = reply->end == REPLY_COMPLETE ? model->protocol->finish(reply) : NULL;
    const char *text = text_string(&reply->text);

    if (reply->end == REPLY_GARBLED || !text[strspn(text, " \t\r\n")])
        text = "";
    if (raw)
        arena_hold(reply->arena, raw);
    *message = (struct message){.role = ROLE_ASSISTANT,
                                .text = arena_text(reply->arena, text),
                                .calls = reply->calls,
                                .model = arena_text(reply->arena, model->label),
                                .raw = raw,
                                .raw_form = model->protocol->raw_form,
                                .binding = reply->binding,
                                .tokens = reply->tokens};
    arena_adopt(reply->arena, reply->calls.items);
    if (reply->end == REPLY_CUT_OFF)
        return MODEL_CUT_OFF;
    return *text || reply->calls.count > 0 ? MODEL_REPLIED : MODEL_EMPTY;
}

static enum http_outcome model_send(const struct model *model, struct reply *reply,
                                    struct http_reply *answer, struct error *err)
{
    const struct protocol *protocol = model->protocol;
    const json_t *body = reply->request;
    scoped_free char *json = json_dumps(body, JSON_COMPACT);
    scoped_free char *url = protocol->url(model);
    scoped_free char *key_header = model->key ? protocol->key_header(model) : NULL;
    scoped_free char *endpoint = url_public(model->base_url);
    struct http_request request = {.method = "POST",
                                   .url = url,
                                   .headers = {key_header, protocol->fixed_header},
                                   .ca_file = getenv("SSL_CERT_FILE"),
                                   .json = json,
                                   .on_event = reply_take_event,
                                   .arg = reply,
                                   .silence_limit_s = SILENCE_LIMIT_S};
    enum http_outcome outcome = http_exchange(model->http, &request, answer, err);

    if (outcome == HTTP_ANSWERED && http_succeeded(answer)) {
        if (!answer->is_event_stream)
            reply_take_whole(reply, &answer->body);
        if (reply->end == REPLY_UNFINISHED && !reply->error) {
            error_set(err, ERR_UNAVAILABLE, "the reply ended early");
            outcome = HTTP_BROKEN;
        }
    }
    if (outcome == HTTP_BROKEN)
        error_prefix(err, "lost the connection to the model at %s", endpoint);
    else if (outcome == HTTP_UNREACHED || outcome == HTTP_FAILED)
        error_set(err, ERR_UNAVAILABLE,
                  "cannot reach the model at %s (%s); check the network and %s", endpoint,
                  err->text, model->provider->base_variable);
    return outcome;
}

static bool has_images(const struct conversation *conversation)
{
    for (size_t i = 0; i < conversation->message_count; i++) {
        if (conversation->messages[i].images.count > 0)
            return true;
    }
    return false;
}

/* Waits as long as the server asked, else for a doubling time. False if that is too long. */
static bool wait_to_retry(const struct model_listener *listener, int attempt, int64_t wait_ms,
                          struct error *err)
{
    if (wait_ms > LONGEST_WAIT_MS)
        return error_set(err, ERR_LIMIT, "%s (it asks for a wait of %s; try again then)", err->text,
                         duration_text(wait_ms / 1000 * 1000).text);
    if (wait_ms == 0)
        wait_ms = (FIRST_WAIT_MS << (attempt - 1)) + randombytes_uniform(FIRST_WAIT_MS / 2);
    scoped_free char *why =
        xasprintf("%s; trying again in %.1f s", err->text, (double)wait_ms / 1000);

    listener->on_retry(why, listener->arg);
    return interrupt_sleep(wait_ms);
}

const char *model_protocol_title(const struct model *model)
{
    return model->protocol->title;
}

enum model_outcome model_ask(struct model *model, const struct conversation *conversation,
                             const struct model_listener *listener, struct arena *arena,
                             struct message *message, struct error *err)
{
    for (int attempt = 1;;) {
        scoped_json *request = model->protocol->encode(model, conversation);
        __attribute__((cleanup(reply_release))) struct reply reply = {.model = model,
                                                                      .listener = listener,
                                                                      .request = request,
                                                                      .arena = arena,
                                                                      .pieces = json_array()};
        scoped_http_reply answer = {0};
        enum http_outcome outcome = model_send(model, &reply, &answer, err);
        enum refusal_cure cure = CURE_NONE;
        int64_t wait_ms = 0;

        if (outcome == HTTP_ANSWERED && http_succeeded(&answer) && !reply.error)
            return reply_conclude(&reply, message, err);
        if (outcome == HTTP_ANSWERED)
            cure =
                refusal_judge(model, &answer, reply.error, has_images(conversation), &wait_ms, err);
        else if (outcome == HTTP_BROKEN ||
                 (outcome == HTTP_UNREACHED && attempt < MAX_CONNECT_ATTEMPTS))
            cure = CURE_WAIT;

        if (cure == CURE_SHORTEN)
            return MODEL_OVERFLOW;
        if (cure == CURE_FORGET)
            return MODEL_STALE;
        if (cure == CURE_ADAPTED)
            listener->on_retry(err->text, listener->arg);
        else if (cure == CURE_NONE || attempt == MAX_ATTEMPTS ||
                 !wait_to_retry(listener, attempt++, wait_ms, err))
            return MODEL_FAILED;
    }
}
