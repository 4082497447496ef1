#include "agent/models/provider.h"

#include "clients/c/client.h"
#include "clients/c/json_file.h"

void reply_add_text(struct reply *reply, const char *text)
{
    if (!text || !*text)
        return;
    text_add(&reply->text, text);
    reply->listener->on_text(text, strlen(text), reply->listener->arg);
}

static bool reply_has_call(const struct reply *reply, const char *id)
{
    const json_t *call;
    size_t i;

    json_array_foreach(reply->calls, i, call) {
        if (equal(json_get_text(call, "id", NULL), id))
            return true;
    }
    return false;
}

static void call_set_arguments(json_t *call, json_t *given)
{
    const char *text = json_string_value(given);
    json_error_t problem = {.text = "they are not an object"};
    scoped_json *arguments = NULL;

    if (!given || json_is_null(given) || (text && !text[strspn(text, " \t\r\n")]))
        arguments = json_object();
    else
        arguments = text ? json_loads(text, JSON_ALLOW_NUL, &problem) : json_incref(given);
    if (json_is_object(arguments)) {
        json_object_set(call, "arguments", arguments);
        return;
    }
    json_object_set_new(call, "arguments", json_object());
    json_set_text(call, "problem", arguments ? "they are not an object" : problem.text);
}

const json_t *reply_add_call(struct reply *reply, const char *id, const char *name,
                             json_t *arguments)
{
    scoped_free char *invented = xasprintf(INVENTED_ID "%.16s", client_new_idempotency_key().text);
    json_t *call =
        json_pack("{s:s,s:s}", "id", id && *id && !reply_has_call(reply, id) ? id : invented,
                  "name", name && *name ? name : "unnamed");

    call_set_arguments(call, arguments);
    json_array_append_new(reply->calls, call);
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

bool message_has_role(const json_t *message, const char *role)
{
    return equal(json_get_text(message, "role", NULL), role);
}

json_t *message_raw(const json_t *message, const struct model *model)
{
    bool is_own = equal(json_get_text(message, "model", NULL), model->label);

    return is_own ? json_object_get(message, "raw") : NULL;
}

const json_t *message_images(const json_t *message, const struct model *model)
{
    return model->sees_images ? json_object_get(message, "images") : NULL;
}
