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
    struct arena arena; /* for the cell's strings */
    bool return_files, keyed;
    const struct run_handler *handler; /* NULL once cancelled */
    void *arg;

    struct session *session;
    struct session_opening *opening;
    struct execution_watch *watch;
    struct operation *reading;
    bool consulting_store;

    bool has_started; /* so the handler has had the cell's events */
    struct run_reply reply;
    size_t file_room;
    struct claim claim; /* for the code, the files and a stored reply */
};

static void run_end_session(const struct run *run)
{
    session_finish(run->session, END_FINISHED, "its one cell had run", run->caller.key_id);
}

static void run_free(struct run *run)
{
    if (run->session) {
        if (!run->keyed)
            run_end_session(run);
        session_release(run->session);
    }
    run_reply_clear(&run->reply);
    claim_set(&run->claim, 0);
    arena_clear(&run->arena);
    free(run);
}

static void run_finish(struct run *run, const struct error *err)
{
    if (run->handler)
        run->handler->done(err ? NULL : &run->reply, err, run->arg);
    run_free(run);
}

static void run_started(struct run *run, const char *execution_id)
{
    run->has_started = true;
    if (run->handler->started)
        run->handler->started(execution_id, run->arg);
}

static void run_output(bool is_stderr, const char *text, size_t size, void *arg)
{
    const struct run *run = arg;

    if (run->handler->output && size > 0)
        run->handler->output(is_stderr, text, size, run->arg);
}

static void run_result(const struct cell_result *result, void *arg)
{
    const struct run *run = arg;

    if (run->handler->result)
        run->handler->result(result, run->arg);
}

static void run_replay(struct run *run)
{
    const struct cell_reply *cell = run->reply.cell;

    run_started(run, cell->id.text);
    for (int is_stderr = 0; is_stderr < 2; is_stderr++)
        run_output(is_stderr, cell->outputs[is_stderr].bytes, cell->outputs[is_stderr].size, run);
    for (size_t i = 0; i < cell->result_count; i++)
        run_result(&cell->results[i], run);
}

static void reply_found(json_t *rows, const struct error *err, void *arg)
{
    struct run *run = arg;
    const json_t *document = json_object_get(json_array_get(rows, 0), "record");
    struct error gone;

    if (json_is_object(document)) {
        run_reply_clear(&run->reply);
        run->reply = run_reply_from_document(document);
        if (run->handler && !run->has_started)
            run_replay(run);
        run_finish(run, NULL);
        return;
    }
    error_set(&gone, ERR_CONFLICT,
              "a run with this Idempotency-Key has ended, and its reply is not kept (replies of up "
              "to %s are, for 15 minutes); use a new key to run it again",
              size_text(LARGEST_STORED_REPLY).text);
    run_finish(run, err ? err : &gone);
}

static void reply_look_up(struct run *run)
{
    struct error err;

    if (claim_is_overdrawn(&run->claim, LARGEST_STORED_REPLY)) {
        error_set(&err, ERR_LIMIT,
                  "too many runs are being asked for again at once; retry shortly");
        run_finish(run, &err);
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
        run_end_session(run);
    run_finish(run, NULL);
}

static void reply_store(struct run *run)
{
    scoped_json *document = run_reply_document(&run->reply);
    bool fits = json_dumpb(document, NULL, 0, JSON_COMPACT) <= LARGEST_STORED_REPLY;

    run->consulting_store = true;
    store_submit(run->sessions->store, REPLY_PUT,
                 JSON_OBJECT_OF({
                     {"session", json_string(run->session->id)},
                     {"at_ms", json_integer(wall_ms())},
                     {"record", fits ? json_deep_copy(document) : NULL},
                 }),
                 reply_stored, run);
}

static void run_failed(struct run *run, const struct error *err)
{
    if (run->keyed && err->kind == ERR_ENDED) /* a twin request got there first */
        reply_look_up(run);
    else
        run_finish(run, err);
}

static void files_collect(struct run *run);

static struct file_request next_file(const struct run *run)
{
    return (struct file_request){.session = run->session,
                                 .caller = &run->caller,
                                 .path =
                                     run->reply.cell->outcome.files.items[run->reply.file_count]};
}

/* `bytes` is NULL for a file that is only listed. */
static void file_note(struct run *run, int64_t size, const char *bytes)
{
    struct returned_file file = {.path = next_file(run).path, .size = size};

    if (bytes) {
        file.bytes = memcpy(arena_array(&run->reply.arena, (size_t)size, 1), bytes, (size_t)size);
        run->file_room -= (size_t)size;
        claim_set(&run->claim, run->claim.bytes + size);
    }
    run->reply.files[run->reply.file_count++] = file;
}

static void file_measured(const struct file_entry *entry, const struct error *err, void *arg)
{
    struct run *run = arg;

    run->reading = NULL;
    file_note(run, entry ? entry->size : 0, NULL);
    files_collect(run);
}

/* A file that is too large, or cannot be read, is still listed with its size. */
static void file_measure(struct run *run)
{
    struct file_request file = next_file(run);
    struct error err;

    run->reading = file_stat(&file, file_measured, run, &err);
    if (!run->reading)
        file_measured(NULL, &err, run);
}

static void file_received(const struct span *contents, const struct error *err, void *arg)
{
    struct run *run = arg;

    run->reading = NULL;
    if (contents) {
        file_note(run, (int64_t)contents->size, contents->bytes);
        files_collect(run);
    } else if (err->kind == ERR_UNAVAILABLE || err->kind == ERR_LIMIT) {
        run_finish(run, err);
    } else if (err->kind == ERR_ENDED && run->keyed) {
        reply_look_up(run);
    } else {
        file_measure(run);
    }
}

static void files_collect(struct run *run)
{
    struct error ignored;

    while (run->reply.has_files && run->reply.file_count < run->reply.cell->outcome.files.count) {
        struct file_request file = next_file(run);
        run->reading = file_read_whole(&file, run->file_room, file_received, run, &ignored);
        if (run->reading)
            return;
        file_note(run, 0, NULL);
    }
    if (run->keyed)
        reply_store(run);
    else
        run_finish(run, NULL);
}

static void cell_done(struct cell_reply *cell, const struct error *err, void *arg)
{
    struct run *run = arg;
    struct run_reply *reply = &run->reply;

    run->watch = NULL;
    if (err) {
        run_failed(run, err);
        return;
    }
    *reply = (struct run_reply){.cell = cell_reply_retain(cell), .has_files = run->return_files};
    reply->files = arena_array(&reply->arena, cell->outcome.files.count, sizeof *reply->files);
    files_collect(run);
}

static void session_opened(struct session *session, const struct error *err, void *arg)
{
    static const struct execution_handler handler = {run_output, run_result, cell_done};
    struct run *run = arg;
    struct error refusal;

    run->opening = NULL;
    if (err) {
        run_finish(run, err);
        return;
    }
    run->session = session_retain(session);
    run->watch = execution_start(session, &run->caller, &run->cell, &handler, run, &refusal);
    if (run->watch)
        run_started(run, execution_watch_id(run->watch));
    else
        run_failed(run, &refusal);
}

static struct cell cell_copy(const struct cell *cell, struct arena *arena)
{
    return (struct cell){
        .code = memcpy(arena_array(arena, cell->code_size, 1), cell->code, cell->code_size),
        .code_size = cell->code_size,
        .timeout_ms = cell->timeout_ms,
        .context = arena_adopt(arena, xstrdup_or_null(cell->context)),
        .language = arena_adopt(arena, xstrdup_or_null(cell->language)),
        .idempotency_key = "the only cell"};
}

const struct policy *run_policy(const struct tenants *tenants, const struct caller *caller,
                                const char **name, struct error *err)
{
    if (!*name && tenants_policy_for(tenants, caller, "compute", err))
        *name = "compute";
    return tenants_policy_for(tenants, caller, *name, err);
}

struct run *run_start(struct sessions *sessions, const struct caller *caller,
                      const struct run_request *request, const struct run_handler *handler,
                      void *arg, struct error *err)
{
    struct session_options options = request->session;
    const struct cell *cell = &request->cell;

    if (!run_policy(sessions->tenants, caller, &options.policy, err) || !cell_check(cell, err))
        return NULL;
    options.one_shot = true;
    options.tightening.timeout_ms = cell->timeout_ms;

    struct run *run = xcalloc(1, sizeof *run);
    *run = (struct run){.sessions = sessions,
                        .caller = *caller,
                        .return_files = request->return_files,
                        .keyed = options.idempotency_key != NULL,
                        .handler = handler,
                        .arg = arg,
                        .file_room = LARGEST_RETURNED_FILES,
                        .claim = {.share = tenants_share(sessions->tenants, caller->tenant),
                                  .stage = STAGE_REQUEST}};
    claim_set(&run->claim, (int64_t)cell->code_size);
    run->cell = cell_copy(cell, &run->arena);
    run->opening = session_open(sessions, caller, &options, session_opened, run, err);
    if (run->opening)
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
