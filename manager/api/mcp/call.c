/* Tool calls that are under way, and their answers. Whatever goes wrong in one is a result that the
 * model can read. */
#include "common/mcp_progress.h"
#include "common/wire/timer.h"
#include "manager/api/mcp/mcp.h"

/* So that a later request can cancel one. */
static LIST_HEAD(, mcp_call) calls = LIST_HEAD_INITIALIZER(calls);

static void call_free(struct mcp_call *call)
{
    LIST_REMOVE(call, link);
    if (call->progress)
        event_free(call->progress);
    free(call->news);
    free(call);
}

void mcp_call_finish(struct mcp_call *call, json_t *content, bool is_error)
{
    struct http_request *request = call->request;

    if (call->news)
        json_array_insert_new(content, 0, mcp_text("%s", call->news));
    call_free(call);
    mcp_reply(request, json_pack("{s:o,s:b}", "content", content, "isError",
                                 is_error && mcp_flags_errors(request)));
}

void mcp_call_fail(struct mcp_call *call, const struct error *err)
{
    struct http_request *request = call->request;

    if (err->kind == ERR_UNAVAILABLE && http_header(request, "Idempotency-Key")) {
        call_free(call); /* such a client will try again by itself */
        http_reply_error(request, err);
    } else {
        mcp_call_finish(call, json_pack("[o]", mcp_text("Error: %s", err->text)), true);
    }
}

static void call_stop(struct mcp_call *call, bool interrupt)
{
    if (call->opening)
        session_opening_cancel(call->opening);
    if (call->operation)
        operation_cancel(call->operation);
    if (call->watch)
        execution_watch_cancel(call->watch, interrupt);
}

/* A client with an MCP session cancels by a message. For any other, leaving is how it does so. */
static void call_abandoned(void *arg)
{
    struct mcp_call *call = arg;

    call_stop(call, !mcp_connection(call->request));
    call_free(call);
}

static void progress_send(evutil_socket_t fd, short what, void *arg)
{
    struct mcp_call *call = arg;
    struct http_request *request = call->request;

    call->seconds++;
    timer_start(call->progress, MCP_PROGRESS_MS);
    if (!http_stream_has_begun(request) || http_stream_backlog(request) == 0)
        mcp_notify(request, mcp_progress_new(http_json(request), call->seconds,
                                             call->opening ? "Waiting for a sandbox" : "Running"));
}

static bool wants_progress(const struct http_request *request)
{
    const char *accepted = http_header(request, "Accept");

    return mcp_progress_token(http_json(request)) && accepted &&
           strstr(accepted, "text/event-stream");
}

struct mcp_call *mcp_call_new(struct http_request *request, const struct mcp_tool *tool,
                              const json_t *arguments)
{
    struct mcp_call *call = xcalloc(1, sizeof *call);

    *call = (struct mcp_call){.request = request, .tool = tool, .arguments = arguments};
    LIST_INSERT_HEAD(&calls, call, link);
    http_on_abandoned(request, call_abandoned, call);
    if (wants_progress(request)) {
        call->progress = evtimer_new(http_loop(request), progress_send, call);
        timer_start(call->progress, MCP_PROGRESS_MS);
    }
    return call;
}

static void call_cancel_and_answer(struct mcp_call *call)
{
    call_stop(call, true);
    mcp_call_finish(call, json_pack("[o]", mcp_text("The call was cancelled.")), true);
}

void mcp_calls_cancel_waiting(const struct http_request *request)
{
    struct mcp_call *call = LIST_FIRST(&calls);

    for (struct mcp_call *next; call; call = next) {
        next = LIST_NEXT(call, link);
        if (call->opening && equal(mcp_connection(call->request), mcp_connection(request)))
            call_cancel_and_answer(call);
    }
}

void mcp_call_cancel(const struct http_request *request, const json_t *id)
{
    struct mcp_call *call;

    LIST_FOREACH(call, &calls, link) {
        if (equal(mcp_connection(call->request), mcp_connection(request)) &&
            json_equal(json_object_get(http_json(call->request), "id"), id))
            break;
    }
    if (call && (call->opening || call->operation || call->watch))
        call_cancel_and_answer(call);
}
