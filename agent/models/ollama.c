/* Ollama's own API. Only here can it be told to refuse a conversation that does not fit: on its
 * Chat Completions it drops the earliest messages, the question first, and says nothing. */
#include "agent/models/provider.h"
#include "clients/c/json_file.h"

static char *ollama_url(const struct model *model)
{
    int root = (int)(strlen(model->base_url) - strlen(OLLAMA_COMPATIBLE_PATH));

    return xasprintf("%.*s/api/chat", root, model->base_url);
}

static json_t *encode_assistant(const char *text, struct tool_calls calls)
{
    json_t *turn = json_pack("{s:s,s:s}", "role", "assistant", "content", text);
    scoped_json *encoded = json_array();

    for (size_t i = 0; i < calls.count; i++)
        json_array_append_new(encoded,
                              json_pack("{s:{s:s,s:O*}}", "function", "name", calls.items[i].name,
                                        "arguments", calls.items[i].arguments));
    if (calls.count > 0)
        json_object_set(turn, "tool_calls", encoded);
    return turn;
}

static json_t *encode_messages(const struct model *model, const struct conversation *conversation)
{
    json_t *turns = json_pack("[{s:s,s:s}]", "role", "system", "content", conversation->system);
    scoped_json *charts = json_array();

    for (size_t at = 0; at < conversation->message_count; at++) {
        const struct message *message = &conversation->messages[at];
        struct message_images images = message_images(message, model);
        json_t *raw = message_raw(message, model);
        bool is_result = message->role == ROLE_TOOL;

        if (raw)
            json_array_append(turns, raw);
        else if (message->role == ROLE_ASSISTANT)
            json_array_append_new(turns, encode_assistant(message->text, message->calls));
        else
            json_array_append_new(turns,
                                  json_pack("{s:s,s:s,s:s*}", "role", is_result ? "tool" : "user",
                                            "content", message->text, "tool_name", message->tool));

        /* Not every model's template has a place for an image in a tool's message. */
        for (size_t i = 0; i < images.count; i++)
            json_array_append_new(charts, json_string(images.items[i].base64));
        if (json_array_size(charts) > 0 && !conversation_has_result(conversation, at + 1)) {
            json_array_append_new(turns, json_pack("{s:s,s:s,s:o}", "role", "user", "content",
                                                   CHARTS_CAPTION, "images", json_copy(charts)));
            json_array_clear(charts);
        }
    }
    return turns;
}

static json_t *ollama_encode(const struct model *model, const struct conversation *conversation)
{
    return json_pack("{s:s,s:o,s:o,s:b,s:b,s:b}", "model", model->name, "messages",
                     encode_messages(model, conversation), "tools", function_tools(conversation),
                     "stream", true, "truncate", false, "shift", false);
}

static void ollama_decode(struct reply *reply, json_t *event)
{
    static const struct end_name ends[] = {{"length", REPLY_CUT_OFF}, {NULL, REPLY_COMPLETE}};
    const json_t *message = json_object_get(event, "message");

    reply_add_content(reply, json_get_text(message, "content", ""));
    text_add(&reply->reasoning, json_get_text(message, "thinking", ""));
    json_array_extend(reply->pieces, json_object_get(message, "tool_calls"));
    if (!json_get_flag(event, "done"))
        return;
    reply_set_end(reply, json_get_text(event, "done_reason", "stop"), ends);
    reply->tokens.input = json_get_integer(event, "prompt_eval_count", 0);
    reply->tokens.output = json_get_integer(event, "eval_count", 0);
}

static json_t *ollama_finish(struct reply *reply)
{
    const json_t *call;
    size_t i;

    json_array_foreach(reply->pieces, i, call) {
        const json_t *function = json_object_get(call, "function");
        reply_add_call(reply, json_get_text(call, "id", NULL),
                       json_get_text(function, "name", NULL),
                       json_object_get(function, "arguments"));
    }
    json_t *turn = encode_assistant(text_string(&reply->text), reply->calls);
    json_set_text(turn, "thinking", reply->reasoning.length ? reply->reasoning.bytes : NULL);
    return turn;
}

const struct protocol ollama_protocol = {
    .title = "Ollama's API",
    .raw_form = "ollama",
    .models_path = "/models",
    .url = ollama_url,
    .key_header = bearer_header,
    .encode = ollama_encode,
    .decode = ollama_decode,
    .finish = ollama_finish,
};
