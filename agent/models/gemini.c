/* Google's native Gemini API. */
#include "agent/models/provider.h"
#include "clients/c/url.h"

/* Gemini accepts this in place of a signature, on a call that another model made. */
#define FOREIGN_SIGNATURE "skip_thought_signature_validator"

static char *gemini_url(const struct model *model)
{
    struct text url = {0};

    text_format(&url, "%s/v1beta/%s", model->base_url, strchr(model->name, '/') ? "" : "models/");
    url_add_path(&url, model->name);
    text_add(&url, ":streamGenerateContent?alt=sse");
    return text_take(&url);
}

static char *gemini_key_header(const struct model *model)
{
    return xasprintf("x-goog-api-key: %s", model->key);
}

/* An id is echoed only if a model gave it. */
static const char *given_id(const char *id)
{
    return starts_with(id, INVENTED_ID) ? NULL : id;
}

static json_t *encode_foreign_parts(const struct message *message)
{
    json_t *parts = *message->text ? json_pack("[{s:s}]", "text", message->text) : json_array();

    for (size_t i = 0; i < message->calls.count; i++) {
        const struct tool_call *call = &message->calls.items[i];
        json_array_append_new(parts, json_pack("{s:{s:s*,s:s,s:O*},s:s*}", "functionCall", "id",
                                               given_id(call->id), "name", call->name, "args",
                                               call->arguments, "thoughtSignature",
                                               i ? NULL : FOREIGN_SIGNATURE));
    }
    return parts;
}

static void add_turn(json_t *turns, const char *role, json_t *parts)
{
    json_array_append_new(turns, json_pack("{s:s,s:o}", "role", role, "parts", parts));
}

static void add_images(json_t *parts, struct message_images images)
{
    for (size_t i = 0; i < images.count; i++)
        json_array_append_new(parts,
                              json_pack("{s:{s:s,s:s}}", "inlineData", "mimeType",
                                        images.items[i].mime, "data", images.items[i].base64));
}

/* Adds the run of results from `first` as one turn, and returns the index of its last. */
static size_t add_results(json_t *turns, const struct model *model,
                          const struct conversation *conversation, size_t first)
{
    /* Before Gemini 3, a function's response could not hold an image. */
    bool nests_images = !strstr(model->name, "gemini-1.") && !strstr(model->name, "gemini-2.");
    scoped_json *later_images = json_array();
    json_t *parts = json_array();
    size_t i = first;

    for (; conversation_has_result(conversation, i); i++) {
        const struct message *message = &conversation->messages[i];
        scoped_json *own_images = json_array();
        add_images(nests_images ? own_images : later_images, message_images(message, model));
        json_array_append_new(
            parts, json_pack("{s:{s:s*,s:s,s:{s:s},s:O*}}", "functionResponse", "id",
                             given_id(message->call_id), "name", message->tool, "response",
                             message->failed ? "error" : "output", message->text, "parts",
                             json_array_size(own_images) ? own_images : NULL));
    }
    add_turn(turns, "user", parts);
    if (json_array_size(later_images) > 0)
        add_turn(turns, "user", json_incref(later_images));
    return i - 1;
}

static json_t *gemini_encode(const struct model *model, const struct conversation *conversation)
{
    json_t *turns = json_array(), *declarations = json_array();
    const json_t *tool;
    size_t i;

    for (size_t at = 0; at < conversation->message_count; at++) {
        const struct message *message = &conversation->messages[at];
        json_t *raw = message_raw(message, model);
        if (message->role == ROLE_TOOL)
            at = add_results(turns, model, conversation, at);
        else if (message->role == ROLE_ASSISTANT)
            add_turn(turns, "model", raw ? json_incref(raw) : encode_foreign_parts(message));
        else
            add_turn(turns, "user", json_pack("[{s:s}]", "text", message->text));
    }
    json_array_foreach(conversation->tools, i, tool)
        json_array_append_new(
            declarations, json_pack("{s:O,s:O,s:O}", "name", json_object_get(tool, "name"),
                                    "description", json_object_get(tool, "description"),
                                    "parametersJsonSchema", json_object_get(tool, "parameters")));
    return json_pack("{s:{s:[{s:s}]},s:o,s:[{s:o}]}", "systemInstruction", "parts", "text",
                     conversation->system, "contents", turns, "tools", "functionDeclarations",
                     declarations);
}

static void gemini_decode(struct reply *reply, json_t *event)
{
    static const struct end_name ends[] = {
        {"STOP", REPLY_COMPLETE},
        {"MAX_TOKENS", REPLY_CUT_OFF},
        {"CONTINUATION", REPLY_CUT_OFF},
        {"MALFORMED_FUNCTION_CALL", REPLY_GARBLED},
        {"MALFORMED_RESPONSE", REPLY_GARBLED},
        {"UNEXPECTED_TOOL_CALL", REPLY_GARBLED},
        {"TOO_MANY_TOOL_CALLS", REPLY_GARBLED},
        {"OTHER", REPLY_GARBLED},
        {NULL, REPLY_REFUSED},
    };
    static const struct end_name blocks[] = {{NULL, REPLY_REFUSED}};
    const json_t *candidate = json_array_get(json_object_get(event, "candidates"), 0);
    const json_t *usage = json_object_get(event, "usageMetadata");
    const json_t *feedback = json_object_get(event, "promptFeedback");
    json_t *part;
    size_t i;

    json_array_foreach(json_object_get(json_object_get(candidate, "content"), "parts"), i, part) {
        json_array_append(reply->pieces, part);
        if (!json_get_flag(part, "thought"))
            reply_add_text(reply, json_get_text(part, "text", NULL));
    }
    reply_set_end(reply, json_get_text(candidate, "finishReason", NULL), ends);
    reply_set_end(reply, json_get_text(feedback, "blockReason", NULL), blocks);
    if (usage) {
        reply->tokens.input = json_get_integer(usage, "promptTokenCount", reply->tokens.input);
        reply->tokens.output = json_get_integer(usage, "candidatesTokenCount", 0) +
                               json_get_integer(usage, "thoughtsTokenCount", 0);
    }
}

static json_t *gemini_finish(struct reply *reply)
{
    const json_t *part;
    size_t i;

    json_array_foreach(reply->pieces, i, part) {
        const json_t *call = json_object_get(part, "functionCall");
        if (call)
            reply_add_call(reply, json_get_text(call, "id", NULL),
                           json_get_text(call, "name", NULL), json_object_get(call, "args"));
    }
    return json_incref(reply->pieces);
}

const struct protocol gemini_protocol = {
    .title = "the Gemini API",
    .models_path = "/v1beta/models?pageSize=1000",
    .url = gemini_url,
    .key_header = gemini_key_header,
    .encode = gemini_encode,
    .decode = gemini_decode,
    .finish = gemini_finish,
};
