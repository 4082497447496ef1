#include "common/tokens.h"
#include "manager/session/saving.h"

struct deposit {
    struct session *session;
    struct token name;
    struct save *save;
    struct checkpoint_writer *writer;
    enum session_state
        state; /* when it began: one that a change of state cuts off has not failed */
    int64_t began_ms, size;
    bool has_processes;
    char *problem;
    deposit_done_fn *done;
    void *arg;
};

void deposit_cancel(struct deposit *deposit)
{
    if (deposit->writer)
        checkpoint_writer_cancel(deposit->writer);
    save_free(deposit->save);
    free(deposit->problem);
    free(deposit);
}

static void deposit_finish(struct deposit *deposit, const struct checkpoint_facts *facts,
                           const struct error *err)
{
    struct session *session = session_retain(deposit->session);
    scoped_free char *problem = xstrdup_or_null(deposit->problem);
    struct receipt receipt = {.report = {deposit->has_processes, problem}};
    deposit_done_fn *done = deposit->done;
    void *arg = deposit->arg;

    if (facts) {
        receipt.facts = *facts;
        session_add_usage(session, &(struct usage){.saved_bytes = deposit->size});
    }
    if (facts && equal(deposit->name.text, session->id)) {
        session->storage.saved_ms = facts->saved_ms;
        notices_note_save(session, problem);
    }
    if (deposit->began_ms && (facts || session->state == deposit->state))
        statistics_note_save(session->sessions->statistics, session->policy, facts != NULL,
                             monotonic_ms() - deposit->began_ms);
    deposit_cancel(deposit);
    done(facts ? &receipt : NULL, err, arg);
    session_release(session);
}

static void writer_ready(const char *id, const char *base_id, void *arg)
{
    save_ask(((struct deposit *)arg)->save, id, base_id);
}

static void writer_consumed(size_t size, void *arg)
{
    save_grant(((struct deposit *)arg)->save, size);
}

static void writer_done(const struct checkpoint_facts *facts, const struct error *err, void *arg)
{
    struct deposit *deposit = arg;

    deposit->writer = NULL;
    deposit_finish(deposit, err ? NULL : facts, err);
}

static void turn_came(void *arg)
{
    static const struct checkpoint_writer_handler handler = {writer_ready, writer_consumed,
                                                             writer_done};
    struct deposit *deposit = arg;
    struct session *session = deposit->session;
    const struct tenant *limits = tenants_limits(session->sessions->tenants, session->owner.tenant);
    struct checkpoint_order order = {
        .address = session_save_address(session),
        .base = session->id,
        .most_bytes = save_most_bytes(session),
        .limits = {.tenant = limits->storage, .user = limits->storage_per_user}};

    order.address.name = deposit->name.text;
    session->storage.was_written |= equal(deposit->name.text, session->id);
    deposit->began_ms = monotonic_ms();
    deposit->state = session->state;
    deposit->writer = checkpoint_write(session->sessions->vault, &order, &handler, deposit);
}

static void data_received(const char *bytes, size_t size, void *arg)
{
    struct deposit *deposit = arg;

    deposit->size += (int64_t)size;
    checkpoint_writer_add(deposit->writer, bytes, size);
}

static void all_sent(const struct save_report *report, void *arg)
{
    struct deposit *deposit = arg;

    deposit->has_processes = report->has_processes;
    deposit->problem = xstrdup_or_null(report->problem);
    checkpoint_writer_commit(deposit->writer);
}

static void save_failed(const struct error *err, void *arg)
{
    deposit_finish(arg, NULL, err);
}

struct deposit *deposit_start(struct session *session, const char *name, enum save_purpose purpose,
                              deposit_done_fn *done, void *arg)
{
    static const struct save_handler handler = {turn_came, data_received, all_sent, save_failed};
    struct deposit *deposit = xcalloc(1, sizeof *deposit);

    *deposit = (struct deposit){.session = session, .done = done, .arg = arg};
    copy_text(deposit->name.text, sizeof deposit->name.text, name);
    deposit->save = save_new(session, purpose, &handler, deposit);
    return deposit;
}
