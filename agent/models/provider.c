#include "agent/models/provider.h"

#include "clients/c/arena_text.h"
#include "clients/c/client.h"

#define THINK_OPEN "<think>"
#define THINK_CLOSE "</think>"

void reply_add_text(struct reply *reply, const char *text)
{
    if (!text || !*text)
        return;
    text_add(&reply->text, text);
    reply->listener->on_text(text, strlen(text), reply->listener->arg);
}

static const char *after_thinking(const char *content)
{
    const char *start = content + strspn(content, " \n");

    if (starts_with(THINK_OPEN, start))
        return "";
    if (!starts_with(start, THINK_OPEN))
        return content;
    const char *end = strstr(start, THINK_CLOSE);
    return end ? end + strlen(THINK_CLOSE) + strspn(end + strlen(THINK_CLOSE), " \n") : "";
}

void reply_add_content(struct reply *reply, const char *content)
{
    text_add(&reply->content, content);
    reply_add_text(reply, after_thinking(text_string(&reply->content)) + reply->text.length);
}

static bool reply_has_call(const struct reply *reply, const char *id)
{
    for (size_t i = 0; i < reply->calls.count; i++) {
        if (equal(reply->calls.items[i].id, id))
            return true;
    }
    return false;
}

static void call_set_arguments(struct tool_call *call, json_t *given, struct arena *arena)
{
    const char *text = json_string_value(given);
    json_error_t problem = {.text = "they are not an object"};
    scoped_json *arguments = NULL;

    if (!given || json_is_null(given) || (text && !text[strspn(text, " \t\r\n")]))
        arguments = json_object();
    else
        arguments = text ? json_loads(text, JSON_ALLOW_NUL, &problem) : json_incref(given);
    if (!json_is_object(arguments)) {
        call->problem = arena_text(arena, arguments ? "they are not an object" : problem.text);
        json_decref(arguments);
        arguments = json_object();
    }
    arena_hold(arena, arguments);
    call->arguments = arguments;
}

struct tool_call reply_add_call(struct reply *reply, const char *id, const char *name,
                                json_t *arguments)
{
    scoped_free char *invented = xasprintf(INVENTED_ID "%.16s", client_new_idempotency_key().text);
    bool id_is_usable = id && *id && !reply_has_call(reply, id);
    struct tool_call call = {.id = arena_text(reply->arena, id_is_usable ? id : invented),
                             .name = arena_text(reply->arena, name && *name ? name : "unnamed")};
    struct tool_calls *calls = &reply->calls;

    call_set_arguments(&call, arguments, reply->arena);
    calls->items = xrealloc(calls->items, (calls->count + 1) * sizeof call);
    calls->items[calls->count++] = call;
    return call;
}

void reply_set_end(struct reply *reply, const char *reason, const struct end_name *names)
{
    if (!reason || !*reason)
        return;
    while (names->name && !equal(names->name, reason))
        names++;
    reply->end = names->end;
    if (reply->end_reason.length == 0)
        text_add(&reply->end_reason, reason);
}

bool mentions(const char *text, const char *const *signs)
{
    while (*signs && !strcasestr(text, *signs))
        signs++;
    return *signs != NULL;
}

bool has_type(const json_t *object, const char *type)
{
    return equal(json_get_text(object, "type", NULL), type);
}

char *bearer_header(const struct model *model)
{
    return xasprintf("Authorization: Bearer %s", model->key);
}

json_t *call_arguments_text(const struct tool_call *call)
{
    scoped_free char *arguments = json_dumps(call->arguments, 0);

    return json_string(arguments ? arguments : "{}");
}

json_t *image_data_url(const struct message_image *image)
{
    return json_sprintf("data:%s;base64,%s", image->mime, image->base64);
}

json_t *function_tools(const struct conversation *conversation)
{
    json_t *tools = json_array(), *tool;
    size_t i;

    json_array_foreach(conversation->tools, i, tool)
        json_array_append_new(tools, json_pack("{s:s,s:O}", "type", "function", "function", tool));
    return tools;
}

void field_append(json_t *object, const char *key, const char *more)
{
    if (more)
        json_object_set_new(object, key,
                            json_sprintf("%s%s", json_get_text(object, key, ""), more));
}

json_t *message_raw(const struct message *message, const struct model *model)
{
    const char *form = model->protocol->raw_form;
    bool has_form = form ? equal(message->raw_form, form) : !message->raw_form;

    return has_form && equal(message->model, model->label) ? message->raw : NULL;
}

struct message_images message_images(const struct message *message, const struct model *model)
{
    return model->sees_images ? message->images : (struct message_images){0};
}

bool conversation_has_result(const struct conversation *conversation, size_t index)
{
    return index < conversation->message_count && conversation->messages[index].role == ROLE_TOOL;
}
