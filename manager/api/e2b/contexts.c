/* The code interpreter's contexts. Each callback's argument is the request. */
#include "manager/session/contexts.h"

#include "manager/api/e2b/e2b.h"

bool e2b_language_read(const json_t *body, const char **language, struct error *err)
{
    if (!field_string(body, "language", language, err))
        return false;
    if (equal(*language, "js"))
        *language = "javascript";
    return true;
}

static json_t *context_describe(const struct context_info *context)
{
    return json_pack("{s:s,s:s,s:s}", "id", context->id, "language", context->language, "cwd",
                     context->folder);
}

static void context_created(const struct context_info *context, const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 200, context_describe(context));
}

void e2b_context_create(struct http_request *request)
{
    struct session *session = e2b_running_sandbox(request);
    const char *language = "python", *folder = NULL;
    struct operation *operation = NULL;
    struct error err;

    if (!session)
        return;
    if (e2b_language_read(http_json(request), &language, &err) &&
        field_string(http_json(request), "cwd", &folder, &err))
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
    http_reply_json(arg, 200, described);
}

void e2b_context_list(struct http_request *request)
{
    struct session *session = e2b_running_sandbox(request);
    struct error err;

    if (session)
        api_await(request,
                  context_list(session, api_caller(request), contexts_listed, request, &err), &err);
}

void e2b_context_restart(struct http_request *request)
{
    struct session *session = e2b_running_sandbox(request);
    struct error err;

    if (session)
        api_await(request,
                  context_restart(session, api_caller(request), http_parameter(request, "context"),
                                  api_reply_no_content, request, &err),
                  &err);
}

void e2b_context_remove(struct http_request *request)
{
    struct session *session = e2b_running_sandbox(request);
    struct error err;

    if (session)
        api_await(request,
                  context_remove(session, api_caller(request), http_parameter(request, "context"),
                                 api_reply_no_content, request, &err),
                  &err);
}
