#include "agent/models/refusal.h"

#include "agent/models/catalog.h"
#include "agent/models/provider.h"
#include "clients/c/json_file.h"

/* Wording drifts, so these are looked for anywhere in the body, without regard to case. */
static const char *const overflow_signs[] = {
    "context_length_exceeded",
    "maximum context length",
    "exceeds the context window",
    "exceed_context_size",
    "context size",
    "input token count",
    "prompt is too long",
    "request_too_large",
    "exceeds the context length",
    "longer than the context length",
    "prompt too long",
    "too much media",
    "many-image",
    NULL,
};
/* A 429 for one request that is over a whole minute's allowance. */
static const char *const oversize_signs[] = {"Request too large", NULL};
static const char *const stale_signs[] = {"different conversation",     "`signature`",
                                          "invalid signature",          "invalid_encrypted_content",
                                          "encrypted content for item", NULL};
static const char *const retired_signs[] = {"model_not_found", "has been deprecated",
                                            "decommissioned", "no longer available", NULL};
static const char *const responses_signs[] = {"/responses", "Responses API", NULL};
static const char *const no_reasoning_signs[] = {"reasoning_effort", "reasoning.effort",
                                                 "Encrypted content is not supported", NULL};
static const char *const exhausted_signs[] = {"insufficient_quota", "PerDay", "billing_error",
                                              "spend limit", NULL};
static const char *const bad_key_signs[] = {"API_KEY_INVALID", "API key not valid", NULL};
static const char *const image_signs[] = {"image", "vision", "multimodal", NULL};

/* Google names its wait in the body, as "37s". */
static int64_t wait_in_details(const json_t *error)
{
    const json_t *detail;
    size_t i;

    json_array_foreach(json_object_get(error, "details"), i, detail) {
        double seconds = strtod(json_get_text(detail, "retryDelay", "0"), NULL);
        if (seconds > 0)
            return (int64_t)(MIN(seconds, 1e9) * 1000);
    }
    return 0;
}

/* A gateway refuses with a web page. Its styles and scripts give no reason, and may hold a sign. */
static const char *words_of_page(const char *page, struct text *words)
{
    for (const char *at = page; at && *at;) {
        size_t length = strcspn(at, "< \t\r\n");
        if (length)
            text_format(words, "%s%.*s", words->length ? " " : "", (int)length, at);
        at += length;
        at += strspn(at, " \t\r\n");
        if (*at != '<')
            continue;
        if (strncasecmp(at, "<style", strlen("<style")) == 0)
            at = strcasestr(at, "</style");
        else if (strncasecmp(at, "<script", strlen("<script")) == 0)
            at = strcasestr(at, "</script");
        at = at ? strchr(at, '>') : NULL;
        if (at)
            at++;
    }
    return text_string(words);
}

/* Some servers quote the key that they refuse. A very short one is a placeholder, not a secret. */
static void hide_key(char *words, const char *key)
{
    if (!key || strlen(key) < 8)
        return;
    for (char *found = strstr(words, key); found; found = strstr(words, key))
        memset(found, key[0] == '*' ? '#' : '*', strlen(key));
}

static void refusal_quote(const struct model *model, long status, const json_t *envelope,
                          const char *body, struct error *err)
{
    const json_t *error = json_object_get(envelope, "error");
    const char *message = json_get_text(error, "message", json_string_value(error));
    scoped_text words = {0};

    if (!message)
        message = json_get_text(envelope, "message", body);
    text_add(&words, *message ? message : "no reason given");
    hide_key(words.bytes, model->key);
    text_blank_out(&words, "\r\n");
    error_set(err, ERR_UNAVAILABLE, "%s answered %ld: %.400s", model->label, status, words.bytes);
}

/* A gateway may serve a model that needs Responses, and one before Ollama only Chat Completions. */
static bool model_change_protocol(struct model *model, long status, const char *body,
                                  struct error *err)
{
    bool lacks_route = (status == 404 || status == 405) && !strstr(body, model->name);
    bool is_asked_for = model->other_protocol == &responses_protocol
                            ? status < 500 && mentions(body, responses_signs)
                            : lacks_route;

    if (!model->other_protocol || !is_asked_for)
        return false;
    model->protocol = model->other_protocol;
    /* A gateway may pass on that advice, and not have the route. */
    model->other_protocol = model->protocol == &responses_protocol ? &chat_protocol : NULL;
    error_set(err, ERR_UNSUPPORTED, "%s is served here over %s", model->label,
              model->protocol->title);
    return true;
}

static bool model_adapt(struct model *model, const char *body, bool sent_images, struct error *err)
{
    const char *change = NULL;

    if (sent_images && model->sees_images && mentions(body, image_signs)) {
        model->sees_images = false;
        change = "takes no images, so it will not see its charts";
    } else if (!model->forbids_reasoning && mentions(body, no_reasoning_signs)) {
        model->forbids_reasoning = true;
        change = "takes tools here only with its reasoning off";
    } else if (model->asks_for_usage && strstr(body, "stream_options")) {
        model->asks_for_usage = false;
        change = "does not report its token use";
    } else if (model->asks_for_cache && strstr(body, "cache_control")) {
        model->asks_for_cache = false;
        change = "does not cache the conversation here";
    }
    if (change)
        error_set(err, ERR_UNSUPPORTED, "%s %s", model->label, change);
    return change != NULL;
}

static enum refusal_cure give_up(struct error *err, enum error_kind kind, const char *fix,
                                 const char *subject)
{
    error_set(err, kind, "%s (%s%s)", err->text, fix, subject);
    return CURE_NONE;
}

enum refusal_cure refusal_judge(struct model *model, const struct http_reply *reply,
                                json_t *streamed, bool sent_images, int64_t *wait_ms,
                                struct error *err)
{
    scoped_free char *spelled = json_dumps(streamed, 0);
    scoped_text words = {0};
    const char *sent = spelled ? spelled : text_string(&reply->body);
    const char *body = sent[strspn(sent, " \t\r\n")] == '<' ? words_of_page(sent, &words) : sent;
    scoped_json *parsed = json_parse(body, strlen(body));
    const json_t *envelope = json_is_array(parsed) ? json_array_get(parsed, 0) : parsed;
    const json_t *error = json_object_get(envelope, "error");
    long status = streamed ? (long)json_get_integer(error, "code", 500) : reply->status;
    const char *key_variable =
        model->key_variable ? model->key_variable : model->provider->key_variables[0];

    refusal_quote(model, status, envelope, body, err);
    *wait_ms = reply->retry_after_ms ? reply->retry_after_ms : wait_in_details(error);
    if (status == 401 || status == 403 || mentions(body, bad_key_signs))
        return give_up(err, ERR_UNAUTHORIZED, "check ", key_variable);
    if (mentions(body, exhausted_signs))
        return give_up(err, ERR_LIMIT, "waiting will not help; check your plan or try ", "--model");
    if (status == 429)
        err->kind = ERR_LIMIT;
    if (status == 413 || mentions(body, status == 429 ? oversize_signs : overflow_signs) ||
        (streamed && mentions(body, oversize_signs)))
        return CURE_SHORTEN;
    if (mentions(body, stale_signs))
        return CURE_FORGET;
    if (model_change_protocol(model, status, body, err))
        return CURE_ADAPTED;
    if (status != 429 && model_adapt(model, body, sent_images, err))
        return CURE_ADAPTED;
    if (status == 404 || status == 410 || mentions(body, retired_signs)) {
        scoped_free char *advice = catalog_advice(model);
        return give_up(err, ERR_NOT_FOUND, advice, "");
    }
    bool is_passing = status == 408 || status == 409 || status == 429 || status >= 500;
    return is_passing && !reply->retry_refused ? CURE_WAIT : CURE_NONE;
}
