#include "agent/core/thread.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "clients/c/remote.h"

static void add_row(const struct thread *thread, void *rows)
{
    json_int_t questions = 0;

    for (size_t i = 0; i < thread->step_count; i++)
        questions += step_is_question(&thread->steps[i]);
    json_t *row = JSON_OBJECT_OF({
        {"name", json_string(thread->name)},
        {"updated_at", json_or_null(json_string(thread->updated_at))},
        {"questions", json_integer(questions)},
        {"session", json_or_null(json_string(thread->workspace->session))},
        {"title", json_string(thread_title(thread))},
    });
    json_array_append_new(rows, row);
}

static bool threads_list(struct invocation *call, struct error *err)
{
    static const struct column columns[] = {
        {"THREAD", "name", CELL_TEXT},           {"UPDATED", "updated_at", CELL_TIME},
        {"QUESTIONS", "questions", CELL_NUMBER}, {"SESSION", "session", CELL_TEXT},
        {"FIRST QUESTION", "title", CELL_TEXT},  {0}};
    scoped_json *reply = json_pack("{s:[]}", "threads");

    thread_each(add_row, json_object_get(reply, "threads"));
    table_print_reply(call, reply, "threads", columns,
                      "No threads yet; `agentctl ask` starts one.");
    return true;
}

/* Only a named session has a container on record. Any other soon ends by itself. */
static void thread_delete_session(const struct thread *thread)
{
    const struct workspace_record *record = thread->workspace;
    struct error err;

    if (!record->session || !record->container)
        return;
    scoped_client *client = client_open(&err);
    scoped_json *reply =
        client ? remote_request(client, "DELETE", record->session, NULL, NULL, &err) : NULL;
    if (!reply && err.kind != ERR_ENDED && err.kind != ERR_NOT_FOUND)
        terminal_print(stderr, STYLE_WARN,
                       "The saved session of %s was not deleted: %s.\nIt stays until it expires, "
                       "or until `agentctl sessions delete %s`.\n",
                       thread->name, err.text, record->session);
}

static bool threads_delete(struct invocation *call, struct error *err)
{
    for (int i = 0; i < call->operand_count; i++) {
        scoped_thread *existing = thread_read(call->operands[i], err);
        scoped_thread *thread = existing ? thread_open(call->operands[i], err) : NULL;
        if (!thread || !thread_erase(thread, err))
            return false;
        thread_delete_session(thread);
    }
    return true;
}

const struct command threads_list_command = {
    .name = "threads list",
    .summary = "List your saved threads",
    .options = {JSON_OPTION},
    .run = threads_list,
};

const struct command threads_delete_command = {
    .name = "threads delete",
    .operands = "THREAD...",
    .summary = "Delete threads, with their charts, files and saved sessions",
    .least_operands = 1,
    .most_operands = INT32_MAX,
    .run = threads_delete,
};
