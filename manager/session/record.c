/* A session as JSON: for the store, and for callers. */
#include "common/units.h"
#include "manager/session/internal.h"

#define AT(member) offsetof(struct session, member)
#define TEXT(key, member)                                                                          \
    {                                                                                              \
        key, FIELD_TEXT, AT(member), sizeof((struct session *)0)->member                           \
    }

/* The stored form. Keys may be added; a released one keeps its meaning. */
static const struct stored_field {
    const char *key;
    enum { FIELD_TEXT, FIELD_INTEGER, FIELD_FLAG, FIELD_JSON } type;
    size_t offset, size;
} stored_fields[] = {
    TEXT("id", id),
    TEXT("tenant", owner.tenant),
    TEXT("key", owner.key_id),
    TEXT("policy", policy),
    TEXT("container", container),
    TEXT("end_reason", end_reason),
    TEXT("boot_id", boot_id),
    {"clock_offset_ms", FIELD_INTEGER, AT(clock_offset_ms), 0},
    {"created_ms", FIELD_INTEGER, AT(created_ms), 0},
    {"expires_ms", FIELD_INTEGER, AT(expires_ms), 0},
    {"ended_ms", FIELD_INTEGER, AT(ended_ms), 0},
    {"pause_limit_ms", FIELD_INTEGER, AT(pause_limit_ms), 0},
    {"cpu_us", FIELD_INTEGER, AT(cpu_us), 0},
    {"charged_ms", FIELD_INTEGER, AT(charged_ms), 0},
    {"has_ttl", FIELD_FLAG, AT(has_ttl), 0},
    {"paused", FIELD_FLAG, AT(paused), 0},
    {"pause_on_expiry", FIELD_FLAG, AT(pause_on_expiry), 0},
    {"audit_code", FIELD_FLAG, AT(audit_code), 0},
    {"one_shot", FIELD_FLAG, AT(one_shot), 0},
    {"has_no_env", FIELD_FLAG, AT(has_no_env), 0},
    {"keyed", FIELD_FLAG, AT(keyed), 0},
    {"labels", FIELD_JSON, AT(labels), 0},
    {"allowed_imports", FIELD_JSON, AT(allowed_imports), 0},
    {"datasets", FIELD_JSON, AT(datasets), 0},
    {"door_notes", FIELD_JSON, AT(door_notes), 0},
    {"token_keys", FIELD_JSON, AT(token_keys), 0},
    {"deferred_interrupts", FIELD_JSON, AT(deferred_interrupts), 0},
};

static json_t *field_store(const struct stored_field *field, const void *place)
{
    switch (field->type) {
    case FIELD_TEXT:
        return json_string(place);
    case FIELD_INTEGER:
        return json_integer(*(const int64_t *)place);
    case FIELD_FLAG:
        return json_boolean(*(const bool *)place);
    default: /* a copy, as another thread will read it */
        return json_deep_copy(*(json_t *const *)place);
    }
}

static void field_load(const struct stored_field *field, const json_t *record, void *place)
{
    if (field->type == FIELD_TEXT)
        copy_text(place, field->size, json_get_text(record, field->key, ""));
    else if (field->type == FIELD_INTEGER)
        *(int64_t *)place = json_get_integer(record, field->key, 0);
    else if (field->type == FIELD_FLAG)
        *(bool *)place = json_get_flag(record, field->key);
    else
        *(json_t **)place = json_incref(json_object_get(record, field->key));
}

struct saving {
    struct session *session;
    session_done_fn *done;
    void *arg;
};

static void saved(json_t *rows, const struct error *err, void *arg)
{
    scoped_free struct saving *saving = arg;

    /* An end needs no record to be true: the container is gone either way. */
    if (saving->session->state == SESSION_ENDED)
        err = NULL;
    saving->done(err ? NULL : saving->session, err, saving->arg);
    session_release(saving->session);
}

static json_t *record_make(const struct session *session)
{
    json_t *record = json_pack("{s:o,s:s*}", "limits", limits_describe(&session->limits),
                               "end_message", session->end_message);

    for (size_t i = 0; i < COUNT_OF(stored_fields); i++) {
        const struct stored_field *field = &stored_fields[i];
        json_object_set_new(record, field->key,
                            field_store(field, (const char *)session + field->offset));
    }
    return record;
}

void session_save(struct session *session, session_done_fn *done, void *arg)
{
    struct saving *saving = done ? xcalloc(1, sizeof *saving) : NULL;
    bool is_kept = !session_is_ephemeral(session);

    if (saving)
        *saving = (struct saving){.session = session_retain(session), .done = done, .arg = arg};
    if (is_kept || saving)
        store_submit(session->sessions->store, is_kept ? SESSION_PUT : SESSION_DELETE,
                     json_pack("{s:s,s:I,s:o*}", "id", session->id, "created_ms",
                               (json_int_t)session->created_ms, "record",
                               is_kept ? record_make(session) : NULL),
                     saving ? saved : NULL, saving);
}

struct session *session_load(struct sessions *sessions, const json_t *record)
{
    struct session *session = session_new(sessions, json_get_text(record, "id", ""));

    for (size_t i = 0; i < COUNT_OF(stored_fields); i++)
        field_load(&stored_fields[i], record, (char *)session + stored_fields[i].offset);
    session->limits = limits_from_description(json_object_get(record, "limits"));
    if (!session->token_keys) /* the first release kept them in the E2B door's notes */
        session->token_keys = json_copy(json_object_get(session->door_notes, "keys"));
    session_clock_start(session);
    session->state = session->ended_ms ? SESSION_ENDED : SESSION_LIVE;
    if (session->ended_ms)
        session->end_message = xstrdup(json_get_text(record, "end_message", ""));
    return session;
}

static json_t *time_describe(const struct session *session, int64_t ms)
{
    return json_time(ms ? session_wall_ms(session, ms) : 0);
}

json_t *session_describe(const struct session *session)
{
    bool ended = session->state == SESSION_ENDED;
    const char *state = ended ? "ended" : session->paused ? "paused" : "running";
    int64_t idle_for_ms = session->holds ? 0 : monotonic_ms() - session->active_ms;
    int64_t idle_end_ms = ended || session->has_ttl || session->paused
                              ? 0
                              : session_now_ms(session) + session->limits.idle_ms - idle_for_ms;
    json_t *ending =
        ended ? json_pack("{s:o,s:s,s:s}", "at", time_describe(session, session->ended_ms),
                          "reason", session->end_reason, "message", session->end_message)
              : json_null();

    return json_pack("{s:s,s:s,s:s,s:s,s:o,s:o,s:o,s:O,s:o,s:O?,s:O,s:s,s:o}", "id", session->id,
                     "policy", session->policy, "tenant", session->owner.tenant, "state", state,
                     "created_at", time_describe(session, session->created_ms), "expires_at",
                     time_describe(session, session->expires_ms), "idle_expires_at",
                     time_describe(session, idle_end_ms), "labels", session->labels, "limits",
                     limits_describe(&session->limits), "allowed_imports", session->allowed_imports,
                     "datasets", session->datasets, "container", session->container, "ended",
                     ending);
}

const char *session_id(const struct session *session)
{
    return session->id;
}

const struct limits *session_limits(const struct session *session)
{
    return &session->limits;
}

json_t *session_door_notes(const struct session *session)
{
    return session->door_notes;
}

bool session_is_paused(const struct session *session)
{
    return session->paused;
}

int64_t session_paused_ms(const struct session *session)
{
    return session->paused_before_ms +
           (session->paused ? monotonic_ms() - session->paused_at_ms : 0);
}

int64_t session_created_ms(const struct session *session)
{
    return session_wall_ms(session, session->created_ms);
}

int64_t session_time_left_ms(const struct session *session)
{
    return session->expires_ms - session_now_ms(session);
}

int64_t session_lifetime_left_ms(const struct session *session)
{
    return session->created_ms + session->limits.lifetime_ms - session_now_ms(session);
}

int64_t session_pause_limit_ms(const struct session *session)
{
    return session->pause_limit_ms;
}

void session_note(struct session *session, const struct caller *caller, const char *name,
                  json_t *value)
{
    scoped_json *owned = value;
    struct error ignored;

    if (!session_is_open_to(session, caller, &ignored))
        return;
    if (!json_is_object(session->door_notes)) {
        json_decref(session->door_notes);
        session->door_notes = json_object();
    }
    json_object_set(session->door_notes, name, owned);
    session_save(session, NULL, NULL);
}
