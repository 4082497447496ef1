#include "common/units.h"
#include "manager/session/saving.h"

enum {
    LEAST_TIME_LIMIT_MS = 60000,
    GRACE_MS = 60000,
    SLOWEST_BYTES_PER_MS = 2000,
    PICKLE_GROWTH = 4, /* the most that variables may take, against the memory that held them */
};

struct save {
    struct errand errand;
    enum save_purpose purpose;
    const struct save_handler *handler;
    void *arg;
    bool has_turn;
    struct call *call;
    int64_t asked_ms, size;
    TAILQ_ENTRY(save) link;
};

int64_t save_most_bytes(const struct session *session)
{
    return session->limits.workspace + PICKLE_GROWTH * session->limits.memory;
}

int64_t save_time_limit_ms(const struct session *session)
{
    return MAX(session->limits.execution_ms, LEAST_TIME_LIMIT_MS);
}

int64_t save_patience_ms(const struct session *session)
{
    return 2 * save_time_limit_ms(session) + GRACE_MS; /* it may first wait for a cell */
}

static void deadline_renew(const struct save *save)
{
    int64_t allowed_ms = save_patience_ms(save->errand.session) + save->size / SLOWEST_BYTES_PER_MS;

    call_set_timeout(save->call, MAX(save->asked_ms + allowed_ms - monotonic_ms(), 1));
}

static void data_received(bool is_stderr, const char *bytes, size_t size, void *arg)
{
    struct save *save = arg;
    struct session *session = save->errand.session;
    struct error err;

    save->size += (int64_t)size;
    if (save->size > save_most_bytes(session)) {
        error_set(
            &err, ERR_TOO_LARGE,
            "its files and variables take more than %s when they are written out; delete some",
            size_text(save_most_bytes(session)).text);
        save->handler->failed(&err, save->arg);
        return;
    }
    session_excuse_transfer(session, size);
    deadline_renew(save);
    save->handler->data(bytes, size, save->arg);
}

static void reply_received(json_t *reply, const struct error *err, void *arg)
{
    struct save *save = arg;
    struct save_report report = reply_save_report(reply);

    save->call = NULL;
    if (err)
        save->handler->failed(err, save->arg);
    else
        save->handler->sent(&report, save->arg);
}

void save_ask(struct save *save, const char *id, const char *base_id)
{
    static const struct call_handler handler = {
        .output = data_received, .done = reply_received, .grants_credit = true};
    const struct session *session = save->errand.session;
    struct error err;

    if (save->errand.why) /* it is about to hear of that */
        return;
    json_t *request = JSON_OBJECT_OF({
        {"op", json_string("state.save")},
        {"id", json_string(id)},
        {"base", json_string(base_id)},
        {"last", json_boolean(save->purpose != SAVE_AUTOMATIC)},
        {"timeout_ms", json_integer(save_time_limit_ms(session))},
    });
    save->asked_ms = monotonic_ms();
    save->call = sandbox_call(session_sandbox(session), request, &handler, save, &err);
    if (save->call)
        deadline_renew(save);
    else
        save->handler->failed(&err, save->arg);
}

void save_grant(struct save *save, size_t size)
{
    if (save->call)
        call_grant(save->call, size);
}

static bool turn_has_come(const struct save *save)
{
    const struct session *session = save->errand.session;

    if (save->has_turn || save != TAILQ_FIRST(&session->saves))
        return false;
    if (save->purpose == SAVE_LAST)
        return session->cells.sent_count == 0;
    return session->state == SESSION_RUNNING;
}

static void save_proceed(const struct error *why, void *arg)
{
    struct save *save = arg;
    struct error paused;

    if (why) {
        save->handler->failed(why, save->arg);
    } else if (session_is_paused(save->errand.session)) {
        error_set(&paused, ERR_CONFLICT,
                  "the session was paused meanwhile; resume it, and try again");
        save->handler->failed(&paused, save->arg);
    } else if (turn_has_come(save)) {
        save->has_turn = true;
        save->handler->turn(save->arg);
    }
}

struct save *save_new(struct session *session, enum save_purpose purpose,
                      const struct save_handler *handler, void *arg)
{
    struct save *save = xcalloc(1, sizeof *save);

    *save = (struct save){.errand = {.proceed = save_proceed, .arg = save},
                          .purpose = purpose,
                          .handler = handler,
                          .arg = arg};
    TAILQ_INSERT_TAIL(&session->saves, save, link);
    errand_begin(session, &save->errand, purpose != SAVE_REQUESTED);
    errand_prompt(&save->errand);
    return save;
}

void save_free(struct save *save)
{
    struct session *session = save->errand.session;

    if (save->call)
        call_cancel(save->call);
    TAILQ_REMOVE(&session->saves, save, link);
    if (!TAILQ_EMPTY(&session->saves))
        errand_prompt(&TAILQ_FIRST(&session->saves)->errand);
    errand_end(&save->errand);
    free(save);
}
