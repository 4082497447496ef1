#include "common/units.h"
#include "manager/session/arrival.h"

struct removal {
    struct sessions *sessions;
    struct checkpoint *checkpoint;
    void (*done)(const struct error *err, void *arg);
    void *arg;
};

struct checkpoint *checkpoint_new(const struct session *session, const char *name)
{
    struct checkpoint *checkpoint = xcalloc(1, sizeof *checkpoint);

    *checkpoint = (struct checkpoint){
        .user = xstrdup_or_null(session->user),
        .name = xstrdup_or_null(name),
        .wanted = {.memory = session->wanted.memory,
                   .allowed_imports = json_incref(session->wanted.allowed_imports),
                   .network = json_incref(session->wanted.network)}};
    copy_text(checkpoint->id, sizeof checkpoint->id, token_random(ID_DIGITS).text);
    copy_text(checkpoint->session, sizeof checkpoint->session, session->id);
    copy_text(checkpoint->tenant, sizeof checkpoint->tenant, session->owner.tenant);
    copy_text(checkpoint->policy, sizeof checkpoint->policy, session->policy);
    return checkpoint;
}

void checkpoint_free(struct checkpoint *checkpoint)
{
    json_decref(checkpoint->wanted.allowed_imports);
    json_decref(checkpoint->wanted.network);
    free(checkpoint->user);
    free(checkpoint->name);
    free(checkpoint);
}

struct checkpoint_address checkpoint_address(const struct checkpoint *checkpoint)
{
    return (struct checkpoint_address){.tenant = checkpoint->tenant,
                                       .lineage = checkpoint->session,
                                       .name = checkpoint->id,
                                       .user = checkpoint->user};
}

void checkpoint_audit(struct sessions *sessions, const struct checkpoint *checkpoint,
                      const char *key_id, const char *action, const char *result)
{
    audit_record(sessions->tenants,
                 &(struct audit_event){.tenant = checkpoint->tenant,
                                       .user = checkpoint->user,
                                       .key_id = key_id,
                                       .action = action,
                                       .session = checkpoint->session,
                                       .policy = checkpoint->policy,
                                       .result = result,
                                       .detail = json_pack("{s:s}", "checkpoint", checkpoint->id)});
}

void catalogue_store(struct sessions *sessions, const struct checkpoint *checkpoint,
                     store_done_fn *done, void *arg)
{
    json_t *row = JSON_OBJECT_OF({
        {"id", json_string(checkpoint->id)},
        {"session", json_string(checkpoint->session)},
        {"tenant", json_string(checkpoint->tenant)},
        {"policy", json_string(checkpoint->policy)},
        {"user", json_string(checkpoint->user)},
        {"name", json_string(checkpoint->name)},
        {"memory", json_integer(checkpoint->wanted.memory)},
        {"record", JSON_OBJECT_OF({
                       {"allowed_imports", json_deep_copy(checkpoint->wanted.allowed_imports)},
                       {"network", json_deep_copy(checkpoint->wanted.network)},
                   })},
        {"size", json_integer(checkpoint->size)},
        {"keep_ms", json_integer(checkpoint->keep_ms)},
        {"created_ms", json_integer(checkpoint->created_ms)},
        {"used_ms", json_integer(checkpoint->used_ms)},
    });

    store_submit(sessions->store, CHECKPOINT_PUT, row, done, arg);
}

static struct checkpoint *checkpoint_from_row(const json_t *row)
{
    struct checkpoint *checkpoint = xcalloc(1, sizeof *checkpoint);
    const json_t *wanted = json_object_get(row, "record");

    *checkpoint = (struct checkpoint){
        .user = xstrdup_or_null(json_get_text(row, "user", NULL)),
        .name = xstrdup_or_null(json_get_text(row, "name", NULL)),
        .wanted = {.memory = json_get_integer(row, "memory", 0),
                   .allowed_imports = json_incref(json_object_get(wanted, "allowed_imports")),
                   .network = json_incref(json_object_get(wanted, "network"))},
        .size = json_get_integer(row, "size", 0),
        .keep_ms = json_get_integer(row, "keep_ms", 0),
        .created_ms = json_get_integer(row, "created_ms", 0),
        .used_ms = json_get_integer(row, "used_ms", 0)};
    copy_text(checkpoint->id, sizeof checkpoint->id, json_get_text(row, "id", ""));
    copy_text(checkpoint->session, sizeof checkpoint->session, json_get_text(row, "session", ""));
    copy_text(checkpoint->tenant, sizeof checkpoint->tenant, json_get_text(row, "tenant", ""));
    copy_text(checkpoint->policy, sizeof checkpoint->policy, json_get_text(row, "policy", ""));
    return checkpoint;
}

void catalogue_add(struct sessions *sessions, struct checkpoint *checkpoint)
{
    HASH_ADD_STR(sessions->checkpoints, id, checkpoint);
}

bool catalogue_open(struct sessions *sessions, struct error *err)
{
    scoped_json *rows = store_run_now(sessions->store, CHECKPOINT_LIST, NULL, err);
    size_t index;
    json_t *row;

    json_array_foreach(rows, index, row) {
        struct checkpoint *checkpoint = checkpoint_from_row(row);
        struct checkpoint_address address = checkpoint_address(checkpoint);
        catalogue_add(sessions, checkpoint);
        vault_spare(sessions->vault, &address);
    }
    return rows != NULL;
}

void catalogue_close(struct sessions *sessions)
{
    struct checkpoint *checkpoint = sessions->checkpoints;

    HASH_CLEAR(hh, sessions->checkpoints);
    for (struct checkpoint *next; checkpoint; checkpoint = next) {
        next = checkpoint->hh.next;
        checkpoint_free(checkpoint);
    }
}

static struct checkpoint *newest_named(const struct sessions *sessions, const char *tenant,
                                       const char *user, const char *name)
{
    struct checkpoint *newest = NULL;

    for (struct checkpoint *checkpoint = sessions->checkpoints; checkpoint;
         checkpoint = checkpoint->hh.next) {
        if (equal(checkpoint->name, name) && equal(checkpoint->tenant, tenant) &&
            (user ? equal(checkpoint->user, user) : !checkpoint->user))
            newest = checkpoint;
    }
    return newest;
}

struct checkpoint *catalogue_find(struct sessions *sessions, const struct caller *caller,
                                  const char *user, const char *id_or_name, struct error *err)
{
    struct checkpoint *checkpoint;

    HASH_FIND_STR(sessions->checkpoints, id_or_name, checkpoint);
    if (!checkpoint)
        checkpoint = newest_named(sessions, caller->tenant, user, id_or_name);
    if (checkpoint && caller_may_see(caller, checkpoint->tenant, checkpoint->user))
        return checkpoint;
    error_set(err, ERR_NOT_FOUND,
              "there is no checkpoint \"%.80s\"; check its id, or make a new one", id_or_name);
    return NULL;
}

static void removal_finish(struct removal *removal, const struct error *err)
{
    if (removal->done)
        removal->done(err, removal->arg);
    free(removal);
}

static void data_removed(void *arg)
{
    removal_finish(arg, NULL);
}

/* The row goes first: data that no row wants is swept away at the next start. */
static void row_removed(json_t *rows, const struct error *err, void *arg)
{
    struct removal *removal = arg;
    struct sessions *sessions = removal->sessions;
    struct checkpoint *checkpoint = removal->checkpoint;
    struct checkpoint_address address = checkpoint_address(checkpoint);

    if (err)
        catalogue_add(sessions, checkpoint);
    if (err || sessions->stopping)
        removal_finish(removal, err);
    else
        checkpoint_remove(sessions->vault, &address, data_removed, removal);
    if (!err)
        checkpoint_free(checkpoint);
}

void catalogue_remove(struct sessions *sessions, struct checkpoint *checkpoint,
                      void (*done)(const struct error *err, void *arg), void *arg)
{
    struct removal *removal = xcalloc(1, sizeof *removal);

    *removal = (struct removal){sessions, checkpoint, done, arg};
    HASH_DEL(sessions->checkpoints, checkpoint);
    store_submit(sessions->store, CHECKPOINT_DELETE, json_pack("{s:s}", "id", checkpoint->id),
                 row_removed, removal);
}

void catalogue_expire(struct sessions *sessions)
{
    struct checkpoint *checkpoint, *next;
    int64_t now_ms = wall_ms();

    HASH_ITER(hh, sessions->checkpoints, checkpoint, next) {
        if (now_ms >= checkpoint->used_ms + checkpoint->keep_ms) {
            checkpoint_audit(sessions, checkpoint, NULL, "checkpoint.expire", "ok");
            catalogue_remove(sessions, checkpoint, NULL, NULL);
        }
    }
}
