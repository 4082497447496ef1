/* A session's row in the state database. */
#include "manager/session/internal.h"

static const char *const kind_names[KIND_COUNT] = {
    [KIND_LASTING] = "lasting", [KIND_KEYED_RUN] = "keyed_run", [KIND_PASSING_RUN] = "passing_run"};

static const char *const rule_names[EXPIRY_RULE_COUNT] = {[END_WHEN_IDLE] = "end_when_idle",
                                                          [END_AT_TTL] = "end_at_ttl",
                                                          [PAUSE_AT_TTL] = "pause_at_ttl",
                                                          [SLEEP_AT_TTL] = "sleep_at_ttl"};

enum field_type { FIELD_CHARS, FIELD_STRING, FIELD_INTEGER, FIELD_FLAG, FIELD_ENUM, FIELD_JSON };

struct stored_field {
    const char *key;
    enum field_type type;
    size_t offset;
    size_t size;              /* of the array of chars, or of the names */
    const char *const *names; /* of an enum's values */
};

/* clang-format off */
#define AT(member) offsetof(struct session, member)
#define CHARS(key, member) {key, FIELD_CHARS, AT(member), sizeof((struct session *)0)->member, NULL}
#define ENUM(key, member, names) {key, FIELD_ENUM, AT(member), COUNT_OF(names), names}
#define PLAIN(key, type, member) {key, type, AT(member), 0, NULL}
/* clang-format on */

/* Keys may be added. To change a released one takes a step in store/migrations.c. */
static const struct stored_field stored_fields[] = {
    CHARS("id", id),
    ENUM("kind", kind, kind_names),
    CHARS("tenant", owner.tenant),
    CHARS("key", owner.key_id),
    PLAIN("name", FIELD_STRING, name),
    PLAIN("user", FIELD_STRING, user),
    PLAIN("client", FIELD_STRING, client),
    PLAIN("origin", FIELD_STRING, origin),
    PLAIN("client_left", FIELD_FLAG, client_left),
    PLAIN("labels", FIELD_JSON, labels),
    CHARS("policy", policy),
    PLAIN("policy_alias", FIELD_STRING, policy_alias),
    CHARS("container", container),
    PLAIN("wanted_memory", FIELD_INTEGER, wanted.memory),
    PLAIN("wanted_imports", FIELD_JSON, wanted.allowed_imports),
    PLAIN("wanted_network", FIELD_JSON, wanted.network),
    PLAIN("allowed_imports", FIELD_JSON, allowed_imports),
    PLAIN("datasets", FIELD_JSON, datasets),
    PLAIN("audit_code", FIELD_FLAG, audit_code),
    PLAIN("has_standby", FIELD_FLAG, has_standby),
    PLAIN("has_no_env", FIELD_FLAG, has_no_env),
    CHARS("env_digest", env_digest.text),
    PLAIN("created_ms", FIELD_INTEGER, created_ms),
    ENUM("expiry_rule", deadlines.rule, rule_names),
    PLAIN("wakes_on_use", FIELD_FLAG, deadlines.wakes_on_use),
    PLAIN("expires_ms", FIELD_INTEGER, deadlines.expires_ms),
    PLAIN("resume_ttl_ms", FIELD_INTEGER, deadlines.resume_ttl_ms),
    PLAIN("pause_limit_ms", FIELD_INTEGER, deadlines.pause_limit_ms),
    CHARS("boot_id", clock.boot_id),
    PLAIN("clock_offset_ms", FIELD_INTEGER, clock.offset_ms),
    PLAIN("moved_in_ms", FIELD_INTEGER, clock.moved_in_ms),
    PLAIN("cpu_us", FIELD_INTEGER, charges.cpu_us),
    PLAIN("charged_ms", FIELD_INTEGER, charges.life_ms),
    PLAIN("keep_ms", FIELD_INTEGER, storage.keep_ms),
    PLAIN("saved_ms", FIELD_INTEGER, storage.saved_ms),
    PLAIN("used_ms", FIELD_INTEGER, storage.used_ms),
    PLAIN("has_unsaved_work", FIELD_FLAG, storage.has_unsaved_work),
    PLAIN("loss", FIELD_STRING, storage.loss),
    PLAIN("news", FIELD_JSON, news),
    PLAIN("public_previews", FIELD_JSON, previews.public_ports),
    PLAIN("preview_revocations", FIELD_INTEGER, previews.revocations),
    PLAIN("token_keys", FIELD_JSON, token_keys),
    PLAIN("deferred_interrupts", FIELD_JSON, deferred_interrupts),
};

static const struct stored_field ending_fields[] = {
    ENUM("end_reason", ending.reason, end_reason_names),
    PLAIN("end_message", FIELD_STRING, ending.message),
    PLAIN("ended_ms", FIELD_INTEGER, ending.at_ms),
};

/* NULL leaves the key out. */
static json_t *field_store(const struct stored_field *field, const struct session *session)
{
    const void *place = (const char *)session + field->offset;

    switch (field->type) {
    case FIELD_CHARS:
        return json_string(place);
    case FIELD_STRING:
        return json_string(*(char *const *)place);
    case FIELD_INTEGER:
        return json_integer(*(const int64_t *)place);
    case FIELD_FLAG:
        return json_boolean(*(const bool *)place);
    case FIELD_ENUM:
        return json_string(field->names[*(const unsigned *)place]);
    default: /* a copy, as another thread will read it */
        return json_deep_copy(*(json_t *const *)place);
    }
}

static void field_load(const struct stored_field *field, const json_t *record,
                       struct session *session)
{
    void *place = (char *)session + field->offset;
    json_t *value = json_object_get(record, field->key);
    const char *text = json_string_value(value);

    switch (field->type) {
    case FIELD_CHARS:
        copy_text(place, field->size, text ? text : "");
        break;
    case FIELD_STRING:
        *(char **)place = xstrdup_or_null(text);
        break;
    case FIELD_INTEGER:
        *(int64_t *)place = json_integer_value(value);
        break;
    case FIELD_FLAG:
        *(bool *)place = json_is_true(value);
        break;
    case FIELD_ENUM:
        *(unsigned *)place = (unsigned)name_index(field->names, field->size, text, 0);
        break;
    default:
        *(json_t **)place = json_is_null(value) ? NULL : json_incref(value);
    }
}

static json_t *usage_store(const struct usage_history *history)
{
    json_t *samples = json_array();

    for (size_t i = 0; i < history->count; i++) {
        const struct usage_sample *sample = &history->samples[i];
        json_array_append_new(samples,
                              JSON_OBJECT_OF({
                                  {"at_ms", json_integer(sample->at_ms)},
                                  {"cpu_percent", json_real(sample->cpu_percent)},
                                  {"memory_bytes", json_integer(sample->memory_bytes)},
                                  {"workspace_bytes", json_integer(sample->workspace_bytes)},
                              }));
    }
    return samples;
}

static void usage_load(struct usage_history *history, const json_t *samples)
{
    history->count = json_array_size(samples);
    history->samples = xcalloc(history->count, sizeof *history->samples);
    for (size_t i = 0; i < history->count; i++) {
        const json_t *sample = json_array_get(samples, i);
        history->samples[i] = (struct usage_sample){
            .at_ms = json_get_integer(sample, "at_ms", 0),
            .cpu_percent = json_number_value(json_object_get(sample, "cpu_percent")),
            .memory_bytes = json_get_integer(sample, "memory_bytes", 0),
            .workspace_bytes = json_get_integer(sample, "workspace_bytes", 0)};
    }
}

/* A passing state is stored as the one that a restart should find. */
static enum session_state state_to_store(const struct session *session)
{
    if (session->state == SESSION_STORING || session->state == SESSION_SAVING)
        return SESSION_RUNNING;
    if (session_is_arriving(session))
        return SESSION_ASLEEP;
    return session_has_ended(session) ? SESSION_ENDED : session->state;
}

static json_t *record_make(const struct session *session)
{
    json_t *record = JSON_OBJECT_OF({
        {"state", json_string(session_state_names[state_to_store(session)])},
        {"limits", limits_describe(&session->limits)},
        {"languages", languages_describe(&session->languages)},
        {"usage", usage_store(&session->usage)},
    });

    for (size_t i = 0; i < COUNT_OF(stored_fields); i++)
        json_object_set_new(record, stored_fields[i].key, field_store(&stored_fields[i], session));
    for (size_t i = 0; session_has_ended(session) && i < COUNT_OF(ending_fields); i++)
        json_object_set_new(record, ending_fields[i].key, field_store(&ending_fields[i], session));
    return record;
}

struct session *session_load(struct sessions *sessions, const json_t *record)
{
    struct session *session = session_new(sessions, json_get_text(record, "id", ""));
    struct error ignored; /* the languages passed the same check before they were stored */

    session->state = name_index(session_state_names, SESSION_STATE_COUNT,
                                json_get_text(record, "state", NULL), SESSION_RUNNING);
    session->has_begun = true;
    session->limits = limits_from_description(json_object_get(record, "limits"));
    reply_read_languages(json_object_get(record, "languages"), &session->languages, &ignored);
    usage_load(&session->usage, json_object_get(record, "usage"));
    for (size_t i = 0; i < COUNT_OF(stored_fields); i++)
        field_load(&stored_fields[i], record, session);
    for (size_t i = 0; session_has_ended(session) && i < COUNT_OF(ending_fields); i++)
        field_load(&ending_fields[i], record, session);
    session_clock_start(session);
    session_index(session);
    return session;
}

struct recording {
    struct session *session;
    session_done_fn *done;
    void *arg;
};

/* NULL if there is no callback. */
static struct recording *recording_new(struct session *session, session_done_fn *done, void *arg)
{
    struct recording *recording = done ? xcalloc(1, sizeof *recording) : NULL;

    if (recording)
        *recording =
            (struct recording){.session = session_retain(session), .done = done, .arg = arg};
    return recording;
}

static void saved(json_t *rows, const struct error *err, void *arg)
{
    scoped_free struct recording *recording = arg;

    /* An end needs no record to be true: the container is gone either way. */
    if (session_has_ended(recording->session))
        err = NULL;
    recording->done(err ? NULL : recording->session, err, recording->arg);
    session_release(recording->session);
}

static void caught_up(json_t *rows, const struct error *err, void *arg)
{
    saved(rows, NULL, arg);
}

void session_await_store(struct session *session, session_done_fn *done, void *arg)
{
    if (done)
        store_submit(session->sessions->store, CATCH_UP, NULL, caught_up,
                     recording_new(session, done, arg));
}

void session_save(struct session *session, session_done_fn *done, void *arg)
{
    if (session->kind == KIND_PASSING_RUN) {
        session_await_store(session, done, arg);
        return;
    }
    store_submit(session->sessions->store,
                 session_may_have_save(session) ? SESSION_PUT_SYNCED : SESSION_PUT,
                 JSON_OBJECT_OF({
                     {"id", json_string(session->id)},
                     {"created_ms", json_integer(session->created_ms)},
                     {"record", record_make(session)},
                 }),
                 done ? saved : NULL, recording_new(session, done, arg));
}

void session_unsave(const struct session *session)
{
    store_submit(session->sessions->store, SESSION_DELETE, json_pack("{s:s}", "id", session->id),
                 NULL, NULL);
}
