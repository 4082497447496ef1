#include "agent/models/refusal.h"

#include "agent/models/provider.h"
#include "clients/c/json_file.h"

/* Wording drifts, so these are looked for anywhere in the body, without regard to case. */
static const char *const overflow_signs[] = {
    "context_length_exceeded", "maximum context length", "exceeds the context window",
    "exceed_context_size",     "context size",           "input token count",
    "prompt is too long",      "request_too_large",      NULL,
};
static const char *const exhausted_signs[] = {"insufficient_quota", "PerDay", "billing_error",
                                              "spend limit", NULL};
static const char *const bad_key_signs[] = {"API_KEY_INVALID", "API key not valid", NULL};
static const char *const image_signs[] = {"image", "vision", "multimodal", NULL};

static bool mentions(const char *body, const char *const *signs)
{
    while (*signs && !strcasestr(body, *signs))
        signs++;
    return *signs != NULL;
}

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
        message =
            json_get_text(envelope, "message", body[strspn(body, " \r\n")] == '<' ? "" : body);
    text_add(&words, *message ? message : "no reason given");
    hide_key(words.bytes, model->key);
    text_blank_out(&words, "\r\n");
    error_set(err, ERR_UNAVAILABLE, "%s answered %ld: %.400s", model->label, status, words.bytes);
}

static bool model_adapt(struct model *model, const char *body, bool sent_images, struct error *err)
{
    const char *change = NULL;

    if (sent_images && model->sees_images && mentions(body, image_signs)) {
        model->sees_images = false;
        change = "takes no images, so it will not see its charts";
    } else if (!model->forbids_reasoning && strstr(body, "reasoning_effort")) {
        model->forbids_reasoning = true;
        change = "takes tools here only with its reasoning off";
    } else if (model->asks_for_usage && strstr(body, "stream_options")) {
        model->asks_for_usage = false;
        change = "does not report its token use";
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
    const char *body = spelled ? spelled : text_string(&reply->body);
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
    if (status == 413 || (status != 429 && mentions(body, overflow_signs)))
        return CURE_SHORTEN;
    if (status != 429 && model_adapt(model, body, sent_images, err))
        return CURE_ADAPTED;
    if (status == 404)
        return give_up(err, ERR_NOT_FOUND, "check the name in --model, and ",
                       model->provider->base_variable);
    if (status == 429)
        err->kind = ERR_LIMIT;
    bool is_passing = status == 408 || status == 409 || status == 429 || status >= 500;
    return is_passing && !reply->retry_refused ? CURE_WAIT : CURE_NONE;
}
