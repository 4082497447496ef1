/* Anthropic's Messages API. */
#include "agent/models/provider.h"
#include "clients/c/arena_text.h"
#include "clients/c/digest.h"

enum { MAX_OUTPUT_TOKENS = 16384 }; /* required, and thinking counts towards it */

static char *anthropic_url(const struct model *model)
{
    return xasprintf("%s/v1/messages", model->base_url);
}

static char *anthropic_key_header(const struct model *model)
{
    if (equal(model->key_variable, ANTHROPIC_TOKEN_VARIABLE))
        return bearer_header(model);
    return xasprintf("x-api-key: %s", model->key);
}

/* A text block with nothing to read is refused. */
static bool is_blank(const char *text)
{
    return !text[strspn(text, " \t\r\n")];
}

static void add_text(json_t *blocks, const char *text)
{
    if (!is_blank(text))
        json_array_append_new(blocks, json_pack("{s:s,s:s}", "type", "text", "text", text));
}

/* A thinking block's signature covers the instructions, the tools and every turn before it. This is
 * a digest of the same, so that a block is sent back only while all of that stands. */
struct binding {
    struct digest digest;
    size_t turns; /* that it covers */
};

static void binding_add(struct binding *binding, const json_t *part)
{
    scoped_free char *spelled = json_dumps(part, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    scoped_free char *joined = xasprintf("%s%s", binding->digest.text, spelled ? spelled : "");

    binding->digest = digest_of(joined, strlen(joined));
}

/* Start from {0}. The turns that the request has so far must be complete. */
static const char *binding_reach(struct binding *binding, const json_t *request)
{
    const json_t *turns = json_object_get(request, "messages");

    if (!*binding->digest.text) {
        binding_add(binding, json_object_get(request, "system"));
        binding_add(binding, json_object_get(request, "tools"));
    }
    while (binding->turns < json_array_size(turns))
        binding_add(binding, json_array_get(turns, binding->turns++));
    return binding->digest.text;
}

static void add_assistant(json_t *blocks, const struct model *model, const struct message *message,
                          bool is_bound)
{
    const json_t *raw = message_raw(message, model);
    json_t *block;
    size_t i;

    json_array_foreach(raw, i, block) {
        bool is_signed = has_type(block, "thinking") || has_type(block, "redacted_thinking");
        if (!is_signed || (is_bound && !message->history_edited))
            json_array_append(blocks, block);
    }
    if (raw)
        return;
    add_text(blocks, message->text);
    for (i = 0; i < message->calls.count; i++) {
        const struct tool_call *call = &message->calls.items[i];
        json_array_append_new(blocks,
                              json_pack("{s:s,s:s,s:s,s:O*}", "type", "tool_use", "id", call->id,
                                        "name", call->name, "input", call->arguments));
    }
}

static void add_result(json_t *blocks, const struct model *model, const struct message *message)
{
    struct message_images images = message_images(message, model);
    json_t *content = json_array();

    add_text(content, message->text);
    /* An error's content may only be text. */
    for (size_t i = 0; i < images.count && !message->failed; i++)
        json_array_append_new(
            content, json_pack("{s:s,s:{s:s,s:s,s:s}}", "type", "image", "source", "type", "base64",
                               "media_type", images.items[i].mime, "data", images.items[i].base64));
    json_array_append_new(blocks, json_pack("{s:s,s:s,s:b,s:o}", "type", "tool_result",
                                            "tool_use_id", message->call_id, "is_error",
                                            message->failed, "content", content));
}

/* The blocks of the last turn if it has this role, else of a new one. */
static json_t *blocks_for_role(json_t *turns, const char *role)
{
    const json_t *last = json_array_get(turns, json_array_size(turns) - 1);

    if (!equal(json_get_text(last, "role", NULL), role))
        json_array_append_new(turns, json_pack("{s:s,s:[]}", "role", role, "content"));
    return json_object_get(json_array_get(turns, json_array_size(turns) - 1), "content");
}

static json_t *encode_tools(const struct conversation *conversation)
{
    json_t *tools = json_array();
    const json_t *tool;
    size_t i;

    json_array_foreach(conversation->tools, i, tool)
        json_array_append_new(tools,
                              json_pack("{s:O,s:O,s:O}", "name", json_object_get(tool, "name"),
                                        "description", json_object_get(tool, "description"),
                                        "input_schema", json_object_get(tool, "parameters")));
    return tools;
}

static json_t *anthropic_encode(const struct model *model, const struct conversation *conversation)
{
    json_t *turns = json_array();
    json_t *request = json_pack("{s:s,s:i,s:s,s:o,s:o,s:b}", "model", model->name, "max_tokens",
                                MAX_OUTPUT_TOKENS, "system", conversation->system, "messages",
                                turns, "tools", encode_tools(conversation), "stream", true);
    struct binding binding = {0};

    for (size_t at = 0; at < conversation->message_count; at++) {
        const struct message *message = &conversation->messages[at];
        if (message->role == ROLE_ASSISTANT) {
            bool is_bound = equal(message->binding, binding_reach(&binding, request));
            add_assistant(blocks_for_role(turns, "assistant"), model, message, is_bound);
        } else if (message->role == ROLE_TOOL) {
            add_result(blocks_for_role(turns, "user"), model, message);
        } else {
            add_text(blocks_for_role(turns, "user"), message->text);
        }
    }
    /* Here it marks the last block, wherever that is, and leaves the turns as they are. */
    if (model->asks_for_cache)
        json_object_set_new(request, "cache_control", json_pack("{s:s}", "type", "ephemeral"));
    return request;
}

static void decode_block(struct reply *reply, json_t *block)
{
    json_array_append(reply->pieces, block);
    if (has_type(block, "text"))
        reply_add_text(reply, json_get_text(block, "text", NULL));
}

static void decode_delta(struct reply *reply, json_t *block, const json_t *delta)
{
    static const char *const fields[] = {"text", "thinking", "signature", "partial_json"};

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        field_append(block, fields[i], json_get_text(delta, fields[i], NULL));
    reply_add_text(reply, json_get_text(delta, "text", NULL));
}

static void decode_ending(struct reply *reply, const json_t *holder, const json_t *usage)
{
    static const struct end_name ends[] = {
        {"max_tokens", REPLY_CUT_OFF},
        {"pause_turn", REPLY_CUT_OFF},
        {"refusal", REPLY_REFUSED},
        {"model_context_window_exceeded", REPLY_OVERFLOWED},
        {"schema_enforcement_failed", REPLY_GARBLED},
        {NULL, REPLY_COMPLETE},
    };
    int64_t input = json_get_integer(usage, "input_tokens", 0) +
                    json_get_integer(usage, "cache_creation_input_tokens", 0) +
                    json_get_integer(usage, "cache_read_input_tokens", 0);

    reply->tokens.input = MAX(reply->tokens.input, input);
    reply->tokens.output = json_get_integer(usage, "output_tokens", reply->tokens.output);
    reply_set_end(reply, json_get_text(holder, "stop_reason", NULL), ends);
}

static void anthropic_decode(struct reply *reply, json_t *event)
{
    const json_t *delta = json_object_get(event, "delta");
    const json_t *message = has_type(event, "message") ? event : json_object_get(event, "message");
    size_t index = (size_t)json_get_integer(event, "index", 0), i;
    json_t *block;

    if (message) {
        json_array_foreach(json_object_get(message, "content"), i, block)
            decode_block(reply, block);
        decode_ending(reply, message, json_object_get(message, "usage"));
    } else if (has_type(event, "content_block_start")) {
        decode_block(reply, json_object_get(event, "content_block"));
    } else if (has_type(event, "content_block_delta")) {
        decode_delta(reply, json_array_get(reply->pieces, index), delta);
    } else if (has_type(event, "message_delta")) {
        decode_ending(reply, delta, json_object_get(event, "usage"));
    }
}

static void finish_call(struct reply *reply, json_t *block)
{
    const char *source = *json_get_text(block, "partial_json", "") ? "partial_json" : "input";
    struct tool_call call =
        reply_add_call(reply, json_get_text(block, "id", NULL), json_get_text(block, "name", NULL),
                       json_object_get(block, source));

    json_object_set_new(block, "id", json_string(call.id));
    json_object_set(block, "input", call.arguments);
    json_object_del(block, "partial_json");
}

static json_t *anthropic_finish(struct reply *reply)
{
    json_t *blocks = json_array(), *block;
    struct binding binding = {0};
    size_t i;

    reply->binding = arena_text(reply->arena, binding_reach(&binding, reply->request));
    json_array_foreach(reply->pieces, i, block) {
        if (has_type(block, "tool_use"))
            finish_call(reply, block);
        if (!has_type(block, "text") || !is_blank(json_get_text(block, "text", "")))
            json_array_append(blocks, block);
    }
    return blocks;
}

const struct protocol anthropic_protocol = {
    .title = "the Messages API",
    .models_path = "/v1/models",
    .fixed_header = "anthropic-version: 2023-06-01",
    .url = anthropic_url,
    .key_header = anthropic_key_header,
    .encode = anthropic_encode,
    .decode = anthropic_decode,
    .finish = anthropic_finish,
};
