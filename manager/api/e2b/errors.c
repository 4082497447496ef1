/* Errors, with the statuses and words by which the SDKs know them. */
#include "manager/api/e2b/e2b.h"

void e2b_refuse_with(struct http_request *request, int status, const char *message)
{
    http_reply_json(request, status, json_pack("{s:i,s:s}", "code", status, "message", message));
}

void e2b_api_refuse(struct http_request *request, int status, const struct error *err)
{
    e2b_refuse_with(request, err->kind == ERR_ENDED ? 404 : status, err->text);
}

bool e2b_path_is_denied(const struct http_request *request, const struct error *err)
{
    return err->kind == ERR_FORBIDDEN && http_state(request) &&
           (equal(http_path(request), "/files") || starts_with(http_path(request), "/filesystem."));
}

/* The SDKs know a sandbox that is not running by this status and the words "was not found". */
void e2b_sandbox_refuse(struct http_request *request, int status, const struct error *err)
{
    if (err->kind == ERR_ENDED) {
        scoped_free char *message = xasprintf("The sandbox was not found: %s", err->text);
        e2b_refuse_with(request, 502, message);
    } else if (e2b_path_is_denied(request, err)) {
        e2b_refuse_with(request, 400, err->text);
    } else {
        bool lacks_room = err->kind == ERR_TOO_LARGE && equal(http_path(request), "/files");
        e2b_refuse_with(request, lacks_room ? 507 : status, err->text);
    }
}
