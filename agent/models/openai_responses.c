/* OpenAI's Responses API, the only one on which its newer models both reason and call tools. The
 * server is asked to store nothing, so the reasoning travels with the thread, encrypted. */
#include "agent/models/provider.h"

static char *responses_url(const struct model *model)
{
    return xasprintf("%s/responses", model->base_url);
}

/* An item's id ties it to the reasoning before it, so the two go together. */
static void add_own_items(json_t *input, const json_t *items, bool with_reasoning)
{
    json_t *item;
    size_t i;

    json_array_foreach(items, i, item) {
        if (!with_reasoning && has_type(item, "reasoning"))
            continue;
        json_t *copy = json_copy(item);
        if (!with_reasoning)
            json_object_del(copy, "id");
        json_array_append_new(input, copy);
    }
}

static void add_foreign_items(json_t *input, const struct message *message)
{
    if (*message->text)
        json_array_append_new(
            input, json_pack("{s:s,s:s}", "role", "assistant", "content", message->text));
    for (size_t i = 0; i < message->calls.count; i++) {
        const struct tool_call *call = &message->calls.items[i];
        json_array_append_new(input, json_pack("{s:s,s:s,s:s,s:o}", "type", "function_call",
                                               "call_id", call->id, "name", call->name, "arguments",
                                               call_arguments_text(call)));
    }
}

static json_t *result_output(const struct model *model, const struct message *message)
{
    struct message_images images = message_images(message, model);

    if (images.count == 0)
        return json_string(message->text);
    json_t *parts = json_pack("[{s:s,s:s}]", "type", "input_text", "text", message->text);
    for (size_t i = 0; i < images.count; i++)
        json_array_append_new(parts, json_pack("{s:s,s:o}", "type", "input_image", "image_url",
                                               image_data_url(&images.items[i])));
    return parts;
}

static json_t *encode_input(const struct model *model, const struct conversation *conversation)
{
    json_t *input = json_array();

    for (size_t at = 0; at < conversation->message_count; at++) {
        const struct message *message = &conversation->messages[at];
        const json_t *raw = message_raw(message, model);

        if (raw)
            add_own_items(input, raw, !message->history_edited);
        else if (message->role == ROLE_ASSISTANT)
            add_foreign_items(input, message);
        else if (message->role == ROLE_USER)
            json_array_append_new(input,
                                  json_pack("{s:s,s:s}", "role", "user", "content", message->text));
        else
            json_array_append_new(input, json_pack("{s:s,s:s,s:o}", "type", "function_call_output",
                                                   "call_id", message->call_id, "output",
                                                   result_output(model, message)));
    }
    return input;
}

static json_t *responses_encode(const struct model *model, const struct conversation *conversation)
{
    json_t *tools = json_array(), *tool;
    size_t i;

    /* A strict schema could have no optional parameter. */
    json_array_foreach(conversation->tools, i, tool) {
        json_t *flat = json_pack("{s:s,s:b}", "type", "function", "strict", false);
        json_object_update(flat, tool);
        json_array_append_new(tools, flat);
    }
    json_t *body = json_pack("{s:s,s:s,s:o,s:o,s:b,s:b}", "model", model->name, "instructions",
                             conversation->system, "input", encode_input(model, conversation),
                             "tools", tools, "store", false, "stream", true);
    /* Some models do not reason unless they are asked to. */
    if (!model->forbids_reasoning)
        json_object_update_new(body, json_pack("{s:{s:s},s:[s]}", "reasoning", "effort", "medium",
                                               "include", "reasoning.encrypted_content"));
    return body;
}

static void decode_item(struct reply *reply, json_t *item)
{
    const json_t *part;
    size_t i;

    json_array_append(reply->pieces, item);
    json_array_foreach(json_object_get(item, "content"), i, part) {
        if (has_type(part, "output_text"))
            text_add(&reply->content, json_get_text(part, "text", ""));
        if (has_type(part, "refusal")) {
            text_add(&reply->end_reason, json_get_text(part, "refusal", ""));
            reply->end = REPLY_REFUSED;
        }
    }
    if (reply->content.length > reply->text.length &&
        starts_with(reply->content.bytes, text_string(&reply->text)))
        reply_add_text(reply, reply->content.bytes + reply->text.length); /* it was not streamed */
}

/* An error in a stream has a name, where a refused request has a status. */
static void decode_error(struct reply *reply, const json_t *error)
{
    const char *code = json_get_text(error, "code", "server_error");
    int status = equal(code, "rate_limit_exceeded")                    ? 429
                 : equal(code, "slow_down") || strstr(code, "server_") ? 500
                                                                       : 400;

    reply->error = json_pack("{s:{s:i,s:s,s:s}}", "error", "code", status, "type", code, "message",
                             json_get_text(error, "message", code));
}

static void decode_ending(struct reply *reply, const json_t *response)
{
    static const struct end_name ends[] = {
        {"completed", REPLY_COMPLETE}, {"content_filter", REPLY_REFUSED}, {NULL, REPLY_CUT_OFF}};
    const json_t *usage = json_object_get(response, "usage");
    const char *status = json_get_text(response, "status", "completed");
    json_t *item;
    size_t i;

    if (json_array_size(reply->pieces) == 0) {
        json_array_foreach(json_object_get(response, "output"), i, item)
            decode_item(reply, item);
    }
    if (reply->end != REPLY_REFUSED)
        reply_set_end(
            reply, json_get_text(json_object_get(response, "incomplete_details"), "reason", status),
            ends);
    reply->tokens.input = json_get_integer(usage, "input_tokens", 0);
    reply->tokens.output = json_get_integer(usage, "output_tokens", 0);
}

static void responses_decode(struct reply *reply, json_t *event)
{
    const json_t *response = json_object_get(event, "response");

    if (has_type(event, "response.output_text.delta"))
        reply_add_text(reply, json_get_text(event, "delta", NULL));
    else if (has_type(event, "response.output_item.done"))
        decode_item(reply, json_object_get(event, "item"));
    else if (has_type(event, "response.completed") || has_type(event, "response.incomplete"))
        decode_ending(reply, response);
    else if (has_type(event, "response.failed"))
        decode_error(reply, json_object_get(response, "error"));
    else if (has_type(event, "error"))
        decode_error(reply, event);
    else if (equal(json_get_text(event, "object", NULL), "response"))
        decode_ending(reply, event);
}

static void finish_call(struct reply *reply, json_t *item)
{
    json_t *arguments = json_object_get(item, "arguments");
    struct tool_call call = reply_add_call(reply, json_get_text(item, "call_id", NULL),
                                           json_get_text(item, "name", NULL), arguments);

    json_object_set_new(item, "call_id", json_string(call.id));
    if (call.problem || json_string_length(arguments) == 0)
        json_object_set_new(item, "arguments", call_arguments_text(&call));
}

static json_t *responses_finish(struct reply *reply)
{
    json_t *items = json_array(), *item;
    bool can_replay_reasoning = true;
    size_t i;

    json_array_foreach(reply->pieces, i, item) {
        if (has_type(item, "function_call"))
            finish_call(reply, item);
        if (has_type(item, "reasoning") && !json_get_text(item, "encrypted_content", NULL))
            can_replay_reasoning = false; /* the server has not stored it either */
    }
    add_own_items(items, reply->pieces, can_replay_reasoning);
    return items;
}

const struct protocol responses_protocol = {
    .title = "the Responses API",
    .raw_form = "responses",
    .models_path = "/models",
    .url = responses_url,
    .key_header = bearer_header,
    .encode = responses_encode,
    .decode = responses_decode,
    .finish = responses_finish,
};
