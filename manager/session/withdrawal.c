/* From the vault into a new sandbox, as fast as its guest takes it. */
#include "manager/session/arrival.h"

struct withdrawal {
    struct source source;
    struct session *session;
    struct token lineage, name;
    struct checkpoint_reader *reader;
};

static bool is_own_save(const struct withdrawal *withdrawal)
{
    return equal(withdrawal->name.text, withdrawal->session->id);
}

static void reader_opened(const struct checkpoint_facts *facts, void *arg)
{
    const struct withdrawal *withdrawal = arg;

    if (is_own_save(withdrawal)) /* a save may have landed that the record never heard of */
        withdrawal->session->storage.saved_ms = facts->saved_ms;
    arrival_load_begin(withdrawal->session, is_own_save(withdrawal) ? facts->id : NULL);
}

static bool reader_gave(const char *bytes, size_t size, void *arg)
{
    return arrival_load_write(((struct withdrawal *)arg)->session, bytes, size);
}

static void reader_done(const struct error *err, void *arg)
{
    struct withdrawal *withdrawal = arg;
    struct session *session = withdrawal->session;
    struct error missing;

    withdrawal->reader = NULL;
    if (!err) {
        arrival_load_end(session);
    } else if (err->kind != ERR_NOT_FOUND) {
        arrival_fail(session, err);
    } else if (is_own_save(withdrawal) && !session->storage.saved_ms) {
        arrival_load_nothing(session);
    } else {
        error_set(&missing, ERR_CONFLICT,
                  "what was saved as %s is not in the state folder any more; ask the operator for "
                  "a backup, or delete it and start anew",
                  withdrawal->name.text);
        arrival_fail(session, &missing);
    }
}

static void sandbox_ready(void *arg)
{
    static const struct checkpoint_reader_handler handler = {reader_opened, reader_gave,
                                                             reader_done};
    struct withdrawal *withdrawal = arg;
    struct checkpoint_address address = session_save_address(withdrawal->session);

    address.lineage = withdrawal->lineage.text;
    address.name = withdrawal->name.text;
    withdrawal->reader =
        checkpoint_read(withdrawal->session->sessions->vault, &address, &handler, withdrawal);
}

static void sandbox_drained(void *arg)
{
    const struct withdrawal *withdrawal = arg;

    if (withdrawal->reader)
        checkpoint_reader_resume(withdrawal->reader);
}

static void withdrawal_free(void *arg)
{
    struct withdrawal *withdrawal = arg;

    if (withdrawal->reader)
        checkpoint_reader_cancel(withdrawal->reader);
    free(withdrawal);
}

const struct source *withdrawal_new(struct session *session,
                                    const struct checkpoint_address *address)
{
    struct withdrawal *withdrawal = xcalloc(1, sizeof *withdrawal);

    *withdrawal =
        (struct withdrawal){.source = {sandbox_ready, sandbox_drained, withdrawal_free, withdrawal},
                            .session = session};
    copy_text(withdrawal->lineage.text, sizeof withdrawal->lineage.text, address->lineage);
    copy_text(withdrawal->name.text, sizeof withdrawal->name.text, address->name);
    return &withdrawal->source;
}
