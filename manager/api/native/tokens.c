/* Session tokens. */
#include "common/units.h"
#include "common/values.h"
#include "manager/api/native/native.h"

enum { DEFAULT_TTL_S = 3600, LONGEST_TTL_S = 30 * 86400 };

void native_token_create(struct http_request *request)
{
    static const char *const names[] = {"ttl_s", NULL};
    struct session *session = native_session(request);
    int64_t ttl_s = DEFAULT_TTL_S;
    struct error err;

    if (!session)
        return;
    bool is_valid = fields_known(http_json(request), names, &err) &&
                    field_number(http_json(request), "ttl_s", 1, LONGEST_TTL_S, &ttl_s, &err);
    int64_t expires_ms = wall_ms() + ttl_s * 1000;
    scoped_free char *token =
        is_valid ? token_issue_expiring(session, api_caller(request), expires_ms, &err) : NULL;

    if (!api_refused(request, token ? NULL : &err))
        http_reply_json(request, 201,
                        json_pack("{s:s,s:s,s:o}", "token", token, "session", session_id(session),
                                  "expires_at", json_time(expires_ms)));
}
