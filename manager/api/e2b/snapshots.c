/* What E2B calls a snapshot is a checkpoint. It starts a sandbox when it is named as the template.
 */
#include "manager/api/e2b/e2b.h"
#include "manager/session/checkpoints.h"

static json_t *snapshot_describe(const struct checkpoint_info *checkpoint)
{
    return json_pack("{s:s,s:[s*]}", "snapshotID", checkpoint->id, "names", checkpoint->name);
}

static void snapshot_made(const struct checkpoint_info *checkpoint, const struct error *err,
                          void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 201, snapshot_describe(checkpoint));
}

void e2b_snapshot_create(struct http_request *request)
{
    struct session *session = e2b_sandbox(request);
    const char *name = NULL;
    struct error err;

    if (session &&
        !(field_string(http_json(request), "name", &name, &err) &&
          checkpoint_create(session, api_caller(request), name, snapshot_made, request, &err)))
        http_reply_error(request, &err);
}

void e2b_snapshot_list(struct http_request *request)
{
    scoped_arena arena = {0};
    struct checkpoint_filter filter = {.tenant = api_caller(request)->tenant,
                                       .session = http_query(request, "sandboxID"),
                                       .name = http_query(request, "name")};
    struct page_request wanted = {.cursor = http_query(request, "nextToken"),
                                  .limit = DEFAULT_PAGE};
    struct checkpoint_page page;
    struct error err;

    if (!query_number(request, "limit", 1, LARGEST_PAGE, &wanted.limit, &err) ||
        !checkpoints_list(api_of(request)->sessions, api_caller(request), &filter, &wanted, &page,
                          &arena, &err)) {
        http_reply_error(request, &err);
        return;
    }
    json_t *snapshots = json_array();
    for (size_t i = 0; i < page.count; i++)
        json_array_append_new(snapshots, snapshot_describe(&page.checkpoints[i]));
    if (page.next_cursor)
        http_set_header(request, "X-Next-Token", page.next_cursor);
    http_reply_json(request, 200, snapshots);
}

void e2b_snapshot_delete(struct http_request *request)
{
    struct error err;

    if (!checkpoint_delete(api_of(request)->sessions, api_caller(request),
                           http_parameter(request, "id"), api_reply_no_content, request, &err))
        http_reply_error(request, &err);
}
