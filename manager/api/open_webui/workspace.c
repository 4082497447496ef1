/* From a request to its user's session. */
#include "manager/api/open_webui/open_webui.h"

struct visit {
    struct http_request *request;
    webui_step *step;
    struct session_opening *opening;
};

struct session *webui_session(const struct http_request *request)
{
    return session_find_named(api_of(request)->sessions, api_caller(request),
                              &(struct session_options){.name = WEBUI_SESSION});
}

bool webui_user_check(struct http_request *request)
{
    struct error err;

    if (caller_user(api_caller(request), NULL))
        return true;
    error_set(&err, ERR_INVALID,
              "this call names no user, so it has no files; it needs the X-User-Id header, which "
              "Open WebUI sends for a connection made in its admin settings");
    http_reply_error(request, &err);
    return false;
}

static void visit_abandoned(void *arg)
{
    scoped_free struct visit *visit = arg;

    session_opening_cancel(visit->opening);
}

static void visit_admitted(struct session *session, const struct error *err, void *arg)
{
    scoped_free struct visit *visit = arg;

    http_on_abandoned(visit->request, NULL, NULL);
    if (!api_refused(visit->request, err))
        visit->step(visit->request, session);
}

void webui_with_session(struct http_request *request, webui_step *step)
{
    struct error err;

    if (!webui_user_check(request))
        return;
    scoped_json *labels =
        webui_session(request) ? NULL : json_pack("{s:s}", "client", "open-webui");
    struct session_options options = {.name = WEBUI_SESSION, .labels = labels};
    struct visit *visit = xcalloc(1, sizeof *visit);

    *visit = (struct visit){.request = request, .step = step};
    visit->opening = session_open(api_of(request)->sessions, api_caller(request), &options,
                                  visit_admitted, visit, &err);
    if (visit->opening)
        http_on_abandoned(request, visit_abandoned, visit);
    else
        visit_admitted(NULL, &err, visit);
}

struct file_request webui_file(const struct http_request *request, struct session *session,
                               const char *path)
{
    return (struct file_request){
        .session = session, .caller = api_caller(request), .path = path, .anywhere = true};
}

const char *webui_field(struct http_request *request, const char *name)
{
    const char *value = NULL;
    struct error err;

    if (!field_required(http_json(request), name, &err) ||
        !field_string(http_json(request), name, &value, &err))
        http_reply_error(request, &err);
    return value;
}

const char *webui_query(struct http_request *request, const char *name)
{
    const char *value = http_query(request, name);
    struct error err;

    if (value && *value)
        return value;
    error_set(&err, ERR_INVALID, "give `%s` in the query", name);
    http_reply_error(request, &err);
    return NULL;
}
