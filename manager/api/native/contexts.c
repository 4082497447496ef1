/* A session's kernels. Each callback's argument is the request. */
#include "manager/session/contexts.h"

#include "manager/api/native/native.h"
#include "manager/session/execution.h"

static json_t *context_describe(const struct context_info *context)
{
    return JSON_OBJECT_OF({
        {"id", json_string(context->id)},
        {"language", json_string(context->language)},
        {"folder", json_string(context->folder)},
        {"execution", json_or_null(json_string(context->cell))},
    });
}

static void context_created(const struct context_info *context, const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 201, context_describe(context));
}

void native_context_create(struct http_request *request)
{
    static const char *const names[] = {"language", "folder", NULL};
    struct session *session = native_session(request);
    json_t *body = http_json(request);
    const char *language = NULL, *folder = NULL;
    struct operation *operation = NULL;
    struct error err;

    if (!session)
        return;
    if (fields_known(body, names, &err) && field_string(body, "language", &language, &err) &&
        field_string(body, "folder", &folder, &err))
        operation = context_create(session, api_caller(request), language, folder, context_created,
                                   request, &err);
    api_await(request, operation, &err);
}

static void contexts_listed(const struct context_list *contexts, const struct error *err, void *arg)
{
    if (api_refused(arg, err))
        return;
    json_t *described = json_array();
    for (size_t i = 0; i < contexts->count; i++)
        json_array_append_new(described, context_describe(&contexts->items[i]));
    http_reply_json(arg, 200, json_pack("{s:o}", "contexts", described));
}

void native_context_list(struct http_request *request)
{
    struct session *session = native_session(request);
    struct error err;

    if (session)
        api_await(request,
                  context_list(session, api_caller(request), contexts_listed, request, &err), &err);
}

static void context_change(struct http_request *request, const char *id, context_change_fn *change)
{
    struct session *session = native_session(request);
    struct error err;

    if (session)
        api_await(request,
                  change(session, api_caller(request), id, api_reply_no_content, request, &err),
                  &err);
}

void native_context_interrupt(struct http_request *request)
{
    context_change(request, http_parameter(request, "context"), context_interrupt);
}

void native_context_restart(struct http_request *request)
{
    context_change(request, http_parameter(request, "context"), context_restart);
}

void native_context_delete(struct http_request *request)
{
    context_change(request, http_parameter(request, "context"), context_remove);
}

void native_session_restart(struct http_request *request)
{
    context_change(request, DEFAULT_CONTEXT, context_restart);
}

void native_session_interrupt(struct http_request *request)
{
    struct session *session = native_session(request);
    struct error err;

    if (!session)
        return;
    if (session_interrupt(session, api_caller(request), &err))
        http_reply_empty(request, 204);
    else
        http_reply_error(request, &err);
}
