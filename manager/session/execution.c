#include "manager/session/execution.h"

#include "common/units.h"
#include "manager/session/cell_queue.h"
#include "manager/session/contexts.h"

#define CHAT_PREFIX "chat-"
#define MEMORY_PER_CHAT (512 * MIB)

enum { CHAT_DIGITS = 24, FEWEST_CHATS = 2, MOST_CHATS = 16 };

bool cell_check(const struct cell *cell, struct error *err)
{
    if (cell->code_size > LARGEST_CODE)
        return error_set(err, ERR_TOO_LARGE,
                         "the code is %s, and the limit is %s; upload data as a file instead",
                         size_text((int64_t)cell->code_size).text, size_text(LARGEST_CODE).text);
    if (cell->language && cell->context)
        return error_set(err, ERR_INVALID, "give a context or a language, not both");
    if (cell->context && !name_is_valid(cell->context))
        return error_set(err, ERR_NOT_FOUND, "there is no context \"%.80s\"", cell->context);
    return environment_check(cell->env, "env", err);
}

static const char *cell_language(const struct session *session, const struct cell *cell)
{
    return cell->language ? cell->language : session->languages.names[0];
}

/* The caller frees it. */
static char *cell_context(const struct session *session, const struct cell *cell, struct error *err)
{
    const char *context =
        cell->context ? cell->context : context_of_language(session, cell->language, err);

    if (!context || !cell->chat)
        return xstrdup_or_null(context);
    return xasprintf(CHAT_PREFIX "%s",
                     token_derive(cell_language(session, cell), cell->chat, CHAT_DIGITS).text);
}

static json_t *chat_group(const struct session *session, const struct cell *cell)
{
    json_int_t most = MIN(MAX(session->limits.memory / MEMORY_PER_CHAT, FEWEST_CHATS), MOST_CHATS);

    return json_pack("{s:s,s:s,s:I}", "prefix", CHAT_PREFIX, "language",
                     cell_language(session, cell), "most", most);
}

static struct execution *execution_submit(struct session *session, const struct caller *caller,
                                          const char *id, const char *context,
                                          const struct cell *cell)
{
    struct execution *execution = cell_queue_add(session, ROLE_RUN, id, context);
    struct span code = {cell->code, cell->code_size};

    if (cell->timeout_ms)
        execution->timeout_ms = cell->timeout_ms;
    json_object_update_new(execution->request,
                           JSON_OBJECT_OF({
                               {"context", json_string(context)},
                               {"group", cell->chat ? chat_group(session, cell) : NULL},
                               {"env", json_incref(cell->env)},
                               {"chart_data", json_boolean(cell->chart_data)},
                               {"accepts_input", json_boolean(cell->accepts_input)},
                           }));
    execution_keep_code(execution, code);
    execution->may_be_retried = cell->idempotency_key != NULL;
    execution->code_hash = token_sha256(code.bytes, code.size);
    copy_text(execution->key_id, sizeof execution->key_id, caller->key_id);

    json_t *detail = session_audit_code(session, &execution->code_hash, code);
    json_object_set_new(detail, "execution", json_string(id));
    session_audit(session, caller->key_id, "execution.start", "ok", detail);
    return execution;
}

struct execution_watch *execution_start(struct session *session, const struct caller *caller,
                                        const struct cell *cell,
                                        const struct execution_handler *handler, void *arg,
                                        struct error *err)
{
    struct token id = cell->idempotency_key
                          ? token_derive(session->id, cell->idempotency_key, EXECUTION_ID_DIGITS)
                          : token_random(EXECUTION_ID_DIGITS);

    if (!session_prepare_use(session, caller, err) || !cell_check(cell, err) ||
        !limits_permit_timeout(&session->limits, cell->timeout_ms, err))
        return NULL;
    if (cell->idempotency_key &&
        (cell_queue_find(session, id.text) || cell_queue_has_run(session, id.text)))
        return execution_follow(session, caller, id.text, handler, arg, err);

    scoped_free char *context = cell_context(session, cell, err);
    if (!context || !session_may_use_cpu(session, err) ||
        !cell_queue_has_room(session, cell->code_size, err))
        return NULL;
    struct execution *execution = execution_submit(session, caller, id.text, context, cell);
    return execution_begin(execution, err) ? transcript_watch(execution->transcript, handler, arg)
                                           : NULL;
}

static struct transcript *transcript_replay(struct session *session, const char *id,
                                            struct error *err)
{
    if (!cell_queue_has_room(session, 0, err))
        return NULL;
    struct execution *execution = cell_queue_add(session, ROLE_REPLAY, id, NULL);
    return execution_begin(execution, err) ? execution->transcript : NULL;
}

static bool id_check(const char *id, struct error *err)
{
    return is_execution_id(id) ||
           error_set(err, ERR_NOT_FOUND, "this session has no execution \"%.80s\"", id);
}

struct execution_watch *execution_follow(struct session *session, const struct caller *caller,
                                         const char *id, const struct execution_handler *handler,
                                         void *arg, struct error *err)
{
    if (!session_prepare_use(session, caller, err) || !id_check(id, err))
        return NULL;
    const struct execution *execution = cell_queue_find(session, id);
    struct transcript *transcript =
        execution ? execution->transcript : transcript_find_finished(session, id);

    if (!transcript)
        transcript = transcript_replay(session, id, err);
    return transcript ? transcript_watch(transcript, handler, arg) : NULL;
}

const char *execution_watch_id(const struct execution_watch *watch)
{
    return watch->transcript->reply->id.text;
}

void execution_watch_cancel(struct execution_watch *watch, bool interrupt)
{
    struct execution *execution = watch->transcript->execution;

    watch_free(watch);
    if (interrupt && execution)
        execution_stop(execution);
}

bool execution_interrupt(struct session *session, const struct caller *caller, const char *id,
                         struct error *err)
{
    if (!session_is_open_to(session, caller, err) || !session_is_live(session, err) ||
        !id_check(id, err))
        return false;
    if (session_is_settled(session) && !session_has_link(session, LINK_UP))
        return sandbox_unreachable(err);
    struct execution *execution = cell_queue_find(session, id);
    if (execution)
        execution_stop(execution);
    session_audit(session, caller->key_id, "execution.interrupt", "ok",
                  json_pack("{s:s}", "execution", id));
    return true;
}

bool session_interrupt(struct session *session, const struct caller *caller, struct error *err)
{
    if (!session_prepare_use(session, caller, err) ||
        (session_is_settled(session) &&
         !interrupt_send(session, DEFAULT_CONTEXT, NULL, false, err)))
        return false;
    session_audit(session, caller->key_id, "execution.interrupt", "ok", NULL);
    return true;
}
