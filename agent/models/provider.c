#include "agent/models/provider.h"

#include "clients/c/arena_text.h"
#include "clients/c/client.h"

void reply_add_text(struct reply *reply, const char *text)
{
    if (!text || !*text)
        return;
    text_add(&reply->text, text);
    reply->listener->on_text(text, strlen(text), reply->listener->arg);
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

void field_append(json_t *object, const char *key, const char *more)
{
    if (more)
        json_object_set_new(object, key,
                            json_sprintf("%s%s", json_get_text(object, key, ""), more));
}

json_t *message_raw(const struct message *message, const struct model *model)
{
    return equal(message->model, model->label) ? message->raw : NULL;
}

struct message_images message_images(const struct message *message, const struct model *model)
{
    return model->sees_images ? message->images : (struct message_images){0};
}

bool conversation_has_result(const struct conversation *conversation, size_t index)
{
    return index < conversation->message_count && conversation->messages[index].role == ROLE_TOOL;
}
