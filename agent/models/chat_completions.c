/* Chat Completions, as llama.cpp, vLLM and most gateways speak it. */
#include "agent/models/provider.h"

static char *chat_url(const struct model *model)
{
    return xasprintf("%s/chat/completions", model->base_url);
}

static json_t *encode_call(const struct tool_call *call)
{
    return json_pack("{s:s,s:s,s:{s:s,s:o}}", "id", call->id, "type", "function", "function",
                     "name", call->name, "arguments", call_arguments_text(call));
}

static json_t *encode_assistant(const char *text, struct tool_calls calls)
{
    json_t *turn = json_pack("{s:s,s:s?}", "role", "assistant", "content", *text ? text : NULL);
    scoped_json *encoded = json_array();

    for (size_t i = 0; i < calls.count; i++)
        json_array_append_new(encoded, encode_call(&calls.items[i]));
    if (json_array_size(encoded) > 0)
        json_object_set(turn, "tool_calls", encoded);
    return turn;
}

static void gather_images(json_t *parts, struct message_images images)
{
    for (size_t i = 0; i < images.count; i++) {
        if (json_array_size(parts) == 0)
            json_array_append_new(parts,
                                  json_pack("{s:s,s:s}", "type", "text", "text", CHARTS_CAPTION));
        json_array_append_new(parts, json_pack("{s:s,s:{s:o}}", "type", "image_url", "image_url",
                                               "url", image_data_url(&images.items[i])));
    }
}

static json_t *encode_messages(const struct model *model, const struct conversation *conversation)
{
    json_t *turns = json_pack("[{s:s,s:s}]", "role", "system", "content", conversation->system);
    scoped_json *images = json_array();

    for (size_t at = 0; at < conversation->message_count; at++) {
        const struct message *message = &conversation->messages[at];
        const char *text = message->text;
        json_t *raw = message_raw(message, model);

        if (raw)
            json_array_append(turns, raw);
        else if (message->role == ROLE_ASSISTANT)
            json_array_append_new(turns, encode_assistant(text, message->calls));
        else if (message->role == ROLE_USER)
            json_array_append_new(turns, json_pack("{s:s,s:s}", "role", "user", "content", text));
        else
            json_array_append_new(turns, json_pack("{s:s,s:s,s:s}", "role", "tool", "tool_call_id",
                                                   message->call_id, "content", text));

        /* A tool message takes only text, so charts follow the last of a turn's results. */
        gather_images(images, message_images(message, model));
        if (json_array_size(images) > 0 && !conversation_has_result(conversation, at + 1)) {
            json_array_append_new(
                turns, json_pack("{s:s,s:o}", "role", "user", "content", json_copy(images)));
            json_array_clear(images);
        }
    }
    return turns;
}

static json_t *chat_encode(const struct model *model, const struct conversation *conversation)
{
    json_t *body = json_pack("{s:s,s:o,s:o,s:b}", "model", model->name, "messages",
                             encode_messages(model, conversation), "tools",
                             function_tools(conversation), "stream", true);
    if (model->asks_for_usage)
        json_object_set_new(body, "stream_options", json_pack("{s:b}", "include_usage", true));
    if (model->forbids_reasoning)
        json_object_set_new(body, "reasoning_effort", json_string("none"));
    return body;
}

/* The call that a delta continues, or a new one. Some servers omit the index or give 0 for all. */
static json_t *piece_for_delta(struct reply *reply, const json_t *delta)
{
    const char *id = json_get_text(delta, "id", "");
    const char *name = json_get_text(json_object_get(delta, "function"), "name", "");
    int64_t index = json_get_integer(delta, "index", -1);

    for (size_t i = json_array_size(reply->pieces); i-- > 0;) {
        json_t *piece = json_array_get(reply->pieces, i);
        if (index >= 0 && index != json_get_integer(piece, "index", -1))
            continue;
        scoped_json *whole =
            *name ? json_loads(json_get_text(piece, "arguments", ""), 0, NULL) : NULL;
        bool starts_another = whole || (*name && *id && !equal(id, json_get_text(piece, "id", id)));
        if (!starts_another)
            return piece;
        break;
    }
    json_t *piece = json_pack("{s:I}", "index", (json_int_t)index);
    json_array_append_new(reply->pieces, piece);
    return piece;
}

static void keep_first(json_t *piece, const char *key, json_t *value)
{
    if (!json_object_get(piece, key) && (json_is_object(value) || json_string_length(value) > 0))
        json_object_set(piece, key, value);
}

static void decode_call(struct reply *reply, const json_t *delta)
{
    json_t *piece = piece_for_delta(reply, delta);
    const json_t *function = json_object_get(delta, "function");
    const json_t *arguments = json_object_get(function, "arguments");
    scoped_free char *spelled = json_dumps(arguments, 0); /* NULL unless an object or array came */

    keep_first(piece, "id", json_object_get(delta, "id"));
    keep_first(piece, "name", json_object_get(function, "name"));
    keep_first(piece, "extra_content", json_object_get(delta, "extra_content"));
    field_append(piece, "arguments", spelled ? spelled : json_string_value(arguments));
}

/* It goes back under the name that it came by: DeepSeek's, or Ollama's and vLLM's. */
static void decode_reasoning(struct reply *reply, const json_t *delta)
{
    static const char *const fields[] = {"reasoning_content", "reasoning"};

    for (size_t i = 0; i < COUNT_OF(fields) && !reply->reasoning_field; i++) {
        if (*json_get_text(delta, fields[i], ""))
            reply->reasoning_field = fields[i];
    }
    if (reply->reasoning_field)
        text_add(&reply->reasoning, json_get_text(delta, reply->reasoning_field, ""));
}

static void chat_decode(struct reply *reply, json_t *event)
{
    static const struct end_name ends[] = {
        {"length", REPLY_CUT_OFF}, {"content_filter", REPLY_REFUSED}, {NULL, REPLY_COMPLETE}};
    const json_t *choice = json_array_get(json_object_get(event, "choices"), 0);
    const json_t *usage = json_object_get(event, "usage");
    const json_t *delta = json_object_get(choice, "delta"), *call;
    size_t i;

    if (!delta)
        delta = json_object_get(choice, "message");
    reply_add_content(reply, json_get_text(delta, "content", ""));
    decode_reasoning(reply, delta);
    json_array_foreach(json_object_get(delta, "tool_calls"), i, call)
        decode_call(reply, call);

    text_add(&reply->end_reason, json_get_text(delta, "refusal", ""));
    if (*json_get_text(delta, "refusal", ""))
        reply->end = REPLY_REFUSED;
    if (reply->end != REPLY_REFUSED)
        reply_set_end(reply, json_get_text(choice, "finish_reason", NULL), ends);
    reply->tokens.input = json_get_integer(usage, "prompt_tokens", reply->tokens.input);
    reply->tokens.output = json_get_integer(usage, "completion_tokens", reply->tokens.output);
}

static json_t *chat_finish(struct reply *reply)
{
    const json_t *piece;
    size_t i;

    json_array_foreach(reply->pieces, i, piece)
        reply_add_call(reply, json_get_text(piece, "id", NULL), json_get_text(piece, "name", NULL),
                       json_object_get(piece, "arguments"));

    /* Built from the checked calls: servers parse history, and bad arguments would break it. */
    json_t *turn = encode_assistant(text_string(&reply->text), reply->calls);
    json_array_foreach(reply->pieces, i, piece) {
        json_t *call = json_array_get(json_object_get(turn, "tool_calls"), i);
        json_t *arguments = json_object_get(piece, "arguments");
        scoped_json *parsed = json_loads(json_get_text(piece, "arguments", ""), 0, NULL);
        if (json_is_object(parsed))
            json_object_set(json_object_get(call, "function"), "arguments", arguments);
        keep_first(call, "extra_content", json_object_get(piece, "extra_content"));
    }
    if (reply->reasoning.length > 0)
        json_object_set_new(turn, reply->reasoning_field, json_string(reply->reasoning.bytes));
    return turn;
}

const struct protocol chat_protocol = {
    .title = "Chat Completions",
    .models_path = "/models",
    .url = chat_url,
    .key_header = bearer_header,
    .encode = chat_encode,
    .decode = chat_decode,
    .finish = chat_finish,
};
