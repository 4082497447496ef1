#include "manager/session/run.h"

#include "common/units.h"
#include "manager/session/files.h"
#include "manager/session/internal.h"

enum { LARGEST_STORED_REPLY = 2 * 1024 * 1024 };

/* At any time, one of `opening`, `watch`, `reading` and `consulting_store` is under way. */
struct run {
    struct sessions *sessions;
    struct caller caller;
    struct cell cell;
    char *code;
    bool return_files, keyed;
    const struct run_handler *handler; /* NULL once cancelled */
    void *arg;

    struct session *session;
    struct session_opening *opening;
    struct execution_watch *watch;
    struct operation *reading;
    bool consulting_store;

    json_t *execution, *contents;
    size_t file_room;
    struct claim claim; /* for the code, the files and a stored reply */
};

static void run_free(struct run *run)
{
    if (run->session) {
        if (!run->keyed)
            session_finish(run->session, "finished", "its one cell had run", run->caller.key_id);
        session_release(run->session);
    }
    json_decref(run->execution);
    json_decref(run->contents);
    claim_set(&run->claim, 0);
    free(run->code);
    free(run);
}

static void run_finish(struct run *run, json_t *execution, const struct error *err)
{
    if (run->handler)
        run->handler->execution.done(execution, err, run->arg);
    run_free(run);
}

static void run_output(bool is_stderr, const char *text, size_t size, void *arg)
{
    const struct run *run = arg;

    if (run->handler->execution.output && size > 0)
        run->handler->execution.output(is_stderr, text, size, run->arg);
}

static void run_result(json_t *bundle, bool is_main, void *arg)
{
    const struct run *run = arg;

    if (run->handler->execution.result)
        run->handler->execution.result(bundle, is_main, run->arg);
}

static void run_replay(struct run *run, const json_t *execution)
{
    size_t index;
    json_t *bundle;

    if (run->handler->started)
        run->handler->started(json_get_text(execution, "id", ""), run->arg);
    for (int is_stderr = 0; is_stderr < 2; is_stderr++) {
        const json_t *text = json_object_get(execution, is_stderr ? "stderr" : "stdout");
        run_output(is_stderr, json_string_value(text), json_string_length(text), run);
    }
    json_array_foreach(json_object_get(execution, "results"), index, bundle)
        run_result(bundle, false, run);
}

static void reply_found(json_t *rows, const struct error *err, void *arg)
{
    struct run *run = arg;
    json_t *execution = json_object_get(json_array_get(rows, 0), "record");
    struct error gone;

    if (json_is_object(execution)) {
        if (run->handler && !run->cell.code) /* else it has seen the events already */
            run_replay(run, execution);
        run_finish(run, execution, NULL);
        return;
    }
    error_set(&gone, ERR_CONFLICT,
              "a run with this Idempotency-Key has ended, and its reply is not kept (replies of up "
              "to %s are, for 15 minutes); use a new key to run it again",
              size_text(LARGEST_STORED_REPLY).text);
    run_finish(run, NULL, err ? err : &gone);
}

static void reply_look_up(struct run *run)
{
    struct error err;

    if (claim_is_overdrawn(&run->claim, LARGEST_STORED_REPLY)) {
        error_set(&err, ERR_LIMIT,
                  "too many runs are being asked for again at once; retry shortly");
        run_finish(run, NULL, &err);
        return;
    }
    claim_set(&run->claim, run->claim.bytes + LARGEST_STORED_REPLY);
    run->consulting_store = true;
    store_submit(run->sessions->store, REPLY_GET, json_pack("{s:s}", "session", run->session->id),
                 reply_found, run);
}

static void reply_stored(json_t *rows, const struct error *err, void *arg)
{
    struct run *run = arg;

    /* Only now: until the reply is stored, the guest's history is what a retry would get. */
    if (!run->sessions->stopping)
        session_finish(run->session, "finished", "its one cell had run", run->caller.key_id);
    run_finish(run, run->execution, NULL);
}

static void run_conclude(struct run *run)
{
    if (run->contents)
        json_object_set(run->execution, "file_contents", run->contents);
    if (!run->keyed) {
        run_finish(run, run->execution, NULL);
        return;
    }
    bool fits = json_dumpb(run->execution, NULL, 0, JSON_COMPACT) <= LARGEST_STORED_REPLY;
    run->consulting_store = true;
    store_submit(run->sessions->store, REPLY_PUT,
                 json_pack("{s:s,s:I,s:o*}", "session", run->session->id, "at_ms",
                           (json_int_t)wall_ms(), "record",
                           fits ? json_deep_copy(run->execution) : NULL),
                 reply_stored, run);
}

static void run_failed(struct run *run, const struct error *err)
{
    if (run->keyed && err->kind == ERR_ENDED) /* a twin request got there first */
        reply_look_up(run);
    else
        run_finish(run, NULL, err);
}

static void files_collect(struct run *run);

static json_t *next_path(const struct run *run)
{
    return json_array_get(json_object_get(run->execution, "files"), json_array_size(run->contents));
}

/* `file` is {size, base64}, or an entry for one that is not returned, or NULL. */
static void file_note(struct run *run, const json_t *file)
{
    json_t *base64 = json_object_get(file, "base64");
    int64_t size = MAX(json_get_integer(file, "size", 0), 0);

    json_array_append_new(run->contents, json_pack("{s:O,s:I,s:O?}", "path", next_path(run), "size",
                                                   (json_int_t)size, "base64", base64));
    run->file_room -= base64 ? (size_t)size : 0;
    claim_set(&run->claim, run->claim.bytes + (int64_t)json_string_length(base64));
}

static void file_measured(json_t *entry, const struct error *err, void *arg)
{
    struct run *run = arg;

    run->reading = NULL;
    json_object_del(entry, "base64");
    file_note(run, entry);
    files_collect(run);
}

static struct file_request next_file(const struct run *run)
{
    return (struct file_request){
        .session = run->session, .caller = &run->caller, .path = json_string_value(next_path(run))};
}

static void file_received(json_t *file, const struct error *err, void *arg)
{
    static const struct call_handler measuring = {.done = file_measured};
    struct run *run = arg;
    struct file_request request = next_file(run);
    struct error ignored;

    run->reading = NULL;
    if (err && (err->kind == ERR_UNAVAILABLE || err->kind == ERR_LIMIT)) {
        run_finish(run, NULL, err);
    } else if (err && err->kind == ERR_ENDED && run->keyed) {
        reply_look_up(run);
    } else if (!err || !(run->reading = file_stat(&request, &measuring, run, &ignored))) {
        file_note(run, file);
        files_collect(run);
    }
}

static void files_collect(struct run *run)
{
    static const struct call_handler handler = {.done = file_received};
    struct error ignored;

    for (; run->contents && next_path(run); file_note(run, NULL)) {
        struct file_request request = next_file(run);
        if ((run->reading = file_read_whole(&request, run->file_room, &handler, run, &ignored)))
            return;
    }
    run_conclude(run);
}

static void cell_done(json_t *execution, const struct error *err, void *arg)
{
    struct run *run = arg;

    run->watch = NULL;
    if (err) {
        run_failed(run, err);
        return;
    }
    run->execution = json_copy(execution);
    run->contents = run->return_files ? json_array() : NULL;
    files_collect(run);
}

static void session_opened(struct session *session, const struct error *err, void *arg)
{
    static const struct execution_handler handler = {run_output, run_result, cell_done};
    struct run *run = arg;
    struct error refusal;

    run->opening = NULL;
    if (err) {
        run_finish(run, NULL, err);
        return;
    }
    run->session = session_retain(session);
    run->watch = execution_start(session, &run->caller, &run->cell, &handler, run, &refusal);
    if (!run->watch) {
        run->cell.code = NULL;
        run_failed(run, &refusal);
    } else if (run->handler->started) {
        run->handler->started(execution_watch_id(run->watch), run->arg);
    }
}

struct run *run_start(struct sessions *sessions, const struct caller *caller,
                      const struct run_request *request, const struct run_handler *handler,
                      void *arg, struct error *err)
{
    struct session_options options = request->session;
    const struct cell *cell = &request->cell;

    if (!options.policy && tenants_policy_for(sessions->tenants, caller, "compute", err))
        options.policy = "compute";
    if (!tenants_policy_for(sessions->tenants, caller, options.policy, err) ||
        !cell_check(cell, err))
        return NULL;
    options.one_shot = true;
    options.tightening.timeout_ms = cell->timeout_ms;

    struct run *run = xcalloc(1, sizeof *run);
    *run = (struct run){.sessions = sessions,
                        .caller = *caller,
                        .code = memcpy(xcalloc(cell->code_size, 1), cell->code, cell->code_size),
                        .return_files = request->return_files,
                        .keyed = options.idempotency_key != NULL,
                        .handler = handler,
                        .arg = arg,
                        .file_room = LARGEST_RETURNED_FILES,
                        .claim = {.share = tenants_share(sessions->tenants, caller->tenant),
                                  .stage = STAGE_REQUEST}};
    claim_set(&run->claim, (int64_t)cell->code_size);
    run->cell = (struct cell){.code = run->code,
                              .code_size = cell->code_size,
                              .timeout_ms = cell->timeout_ms,
                              .idempotency_key = "the only cell"};
    if ((run->opening = session_open(sessions, caller, &options, session_opened, run, err)))
        return run;
    run_free(run);
    return NULL;
}

void run_cancel(struct run *run)
{
    run->handler = NULL;
    if (run->consulting_store)
        return;
    if (run->opening)
        session_opening_cancel(run->opening);
    if (run->watch)
        execution_watch_cancel(run->watch, false);
    if (run->reading)
        operation_cancel(run->reading);
    run_free(run);
}
