/* The routes below an execution. Each callback's argument is the request. */
#include "manager/session/cell_io.h"

#include "manager/api/native/native.h"

/* False if the request was refused. */
static bool cell_of(struct http_request *request, struct cell_selector *which)
{
    *which = (struct cell_selector){.session = native_session(request)};
    if (!which->session)
        return false;
    which->caller = api_caller(request);
    which->execution = http_parameter(request, "execution");
    return true;
}

static void files_listed(const struct cell_files *page, const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 200,
                        json_pack("{s:o,s:b,s:b}", "files", json_strings(page->paths), "has_more",
                                  page->has_more, "truncated", page->truncated));
}

void native_execution_files(struct http_request *request)
{
    struct cell_selector which;
    struct error err;

    if (cell_of(request, &which))
        api_await(
            request,
            cell_list_files(&which, http_query(request, "after"), files_listed, request, &err),
            &err);
}

static void input_decided(bool is_wanted, const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 200, json_pack("{s:b}", "wanted", is_wanted));
}

void native_input_await(struct http_request *request)
{
    struct cell_selector which;
    struct error err;

    if (cell_of(request, &which))
        api_await(request, cell_await_read(&which, input_decided, request, &err), &err);
}

static struct operation *input_start(struct http_request *request,
                                     const struct cell_selector *which, struct error *err)
{
    static const char *const names[] = {"offset", "base64", "close", NULL};
    json_t *body = http_json(request);
    int64_t offset = 0;
    bool close_after = false;
    scoped_arena arena = {0};
    struct span input;

    if (!fields_known(body, names, err) || !field_required(body, "offset", err) ||
        !field_number(body, "offset", 0, INT64_MAX / 2, &offset, err) ||
        !native_input_read(body, &input, &arena, err) ||
        !field_boolean(body, "close", &close_after, err))
        return NULL;
    struct operation *operation =
        cell_give_input(which, offset, close_after, api_reply_no_content, request, err);
    if (operation) {
        operation_write(operation, input.bytes, input.size);
        operation_end(operation);
    }
    return operation;
}

void native_input_put(struct http_request *request)
{
    struct cell_selector which;
    struct error err;

    if (cell_of(request, &which))
        api_await(request, input_start(request, &which, &err), &err);
}
