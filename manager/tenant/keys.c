#include "manager/tenant/keys.h"

#include <sodium.h>

#include "common/paths.h"
#include "common/units.h"
#include "manager/tenant/internal.h"

#define ADMIN_ID_PREFIX "admin_"

/* The key's digits, or NULL if it does not have a key's form. */
static const char *key_digits(const char *key)
{
    if (!starts_with(key, KEY_PREFIX) && !starts_with(key, E2B_KEY_PREFIX))
        return NULL;
    key += strlen(KEY_PREFIX);
    return strlen(key) == KEY_DIGITS && strspn(key, "0123456789abcdef") == KEY_DIGITS ? key : NULL;
}

static bool admin_key_load(struct tenants *tenants, const char *state_folder, struct error *err)
{
    scoped_free char *path = xasprintf("%s/admin.key", state_folder);
    scoped_free char *key = path_read(path, KIB, NULL, err);

    if (!key && err->kind == ERR_NOT_FOUND) {
        key = xasprintf(KEY_PREFIX "%s\n", token_random(KEY_DIGITS).text);
        if (!path_write(path, key, strlen(key), 0600, err))
            return false;
    }
    if (!key)
        return false;
    key[strcspn(key, " \r\n")] = '\0';
    const char *digits = key_digits(key);
    if (!digits)
        return error_set(err, ERR_INVALID,
                         "%s does not hold a key; delete it, and the next start writes a new one",
                         path);
    tenants->admin_hash = token_sha256(digits, KEY_DIGITS);
    /* The id follows the key, so that replacing the key also ends the tokens issued under it. */
    snprintf(tenants->admin_id.text, sizeof tenants->admin_id.text, ADMIN_ID_PREFIX "%s",
             tenants_derive(tenants, tenants->admin_hash.text, 8).text);
    return true;
}

static struct key *key_from_row(const json_t *row)
{
    struct key *key = xcalloc(1, sizeof *key);
    const char *name = json_get_text(row, "name", NULL);

    copy_text(key->id, sizeof key->id, json_get_text(row, "id", ""));
    copy_text(key->tenant, sizeof key->tenant, json_get_text(row, "tenant", ""));
    copy_text(key->hash.text, sizeof key->hash.text, json_get_text(row, "hash", ""));
    key->name = name ? xstrdup(name) : NULL;
    key->created_ms = json_get_integer(row, "created_ms", 0);
    key->expires_ms = json_get_integer(row, "expires_ms", 0);
    key->revoked_ms = json_get_integer(row, "revoked_ms", 0);
    return key;
}

static struct key *key_remember(struct tenants *tenants, const json_t *row)
{
    struct key *key = key_from_row(row);

    HASH_ADD(by_hash, tenants->keys_by_hash, hash.text, strlen(key->hash.text), key);
    HASH_ADD(by_id, tenants->keys_by_id, id, strlen(key->id), key);
    return key;
}

bool keys_load(struct tenants *tenants, const char *state_folder, struct error *err)
{
    scoped_json *rows = store_run_now(tenants->store, KEY_LIST, NULL, err);
    size_t index;
    json_t *row;

    json_array_foreach(rows, index, row)
        key_remember(tenants, row);
    return rows && store_identity(tenants->store, "secret", 64, &tenants->secret, err) &&
           admin_key_load(tenants, state_folder, err);
}

void keys_free(struct tenants *tenants)
{
    struct key *key = tenants->keys_by_id;

    HASH_CLEAR(by_hash, tenants->keys_by_hash);
    HASH_CLEAR(by_id, tenants->keys_by_id);
    for (struct key *next; key; key = next) {
        next = key->by_id.next;
        free(key->name);
        free(key);
    }
}

static struct key *key_find(const struct tenants *tenants, const char *id)
{
    struct key *key;

    HASH_FIND(by_id, tenants->keys_by_id, id, strlen(id), key);
    return key;
}

static bool caller_make(struct caller *caller, const char *tenant, const char *key_id, bool admin)
{
    *caller = (struct caller){.admin = admin};
    copy_text(caller->tenant, sizeof caller->tenant, tenant);
    copy_text(caller->key_id, sizeof caller->key_id, key_id);
    return true;
}

static bool admin_accept(const struct tenants *tenants, struct caller *caller)
{
    const struct config *config = tenants->config;

    return caller_make(caller, config->tenants[config->tenant_count - 1].name,
                       tenants->admin_id.text, true);
}

static bool key_accept(const struct tenants *tenants, const struct key *key, struct caller *caller,
                       struct error *err)
{
    if (!key)
        return error_set(err, ERR_UNAUTHORIZED,
                         "this daemon does not know that API key; use the one in its state "
                         "folder's admin.key, or ask the operator for one");
    if (key->revoked_ms)
        return error_set(err, ERR_UNAUTHORIZED,
                         "that API key was revoked; ask the operator for a new one");
    if (key->expires_ms && wall_ms() >= key->expires_ms)
        return error_set(err, ERR_UNAUTHORIZED,
                         "that API key expired at %s; ask the operator for a new one",
                         time_text(key->expires_ms).text);
    if (!config_tenant(tenants->config, key->tenant))
        return error_set(
            err, ERR_UNAUTHORIZED,
            "that API key's tenant, %s, is no longer in tenants.yaml; ask the operator",
            key->tenant);
    return caller_make(caller, key->tenant, key->id, false);
}

bool tenants_authenticate(struct tenants *tenants, const char *text, struct caller *caller,
                          struct error *err)
{
    const char *digits = key_digits(text);
    struct key *key;

    if (!text || !*text)
        return error_set(err, ERR_UNAUTHORIZED,
                         "this request has no API key; send \"Authorization: Bearer KEY\", or set "
                         "PADDOCK_API_KEY");
    if (!digits)
        return error_set(err, ERR_UNAUTHORIZED,
                         "that is not an API key, which is " KEY_PREFIX " and 40 hex digits; use "
                         "the one in the daemon's admin.key, or ask the operator for one");
    struct token hash = token_sha256(digits, KEY_DIGITS);
    if (sodium_memcmp(hash.text, tenants->admin_hash.text, sizeof hash.text) == 0)
        return admin_accept(tenants, caller);
    HASH_FIND(by_hash, tenants->keys_by_hash, hash.text, strlen(hash.text), key);
    return key_accept(tenants, key, caller, err);
}

bool tenants_vouch(struct tenants *tenants, const char *key_id, struct caller *caller,
                   struct error *err)
{
    return equal(key_id, tenants->admin_id.text)
               ? admin_accept(tenants, caller)
               : key_accept(tenants, key_find(tenants, key_id), caller, err);
}

static json_t *key_describe(const struct key *key)
{
    return json_pack("{s:s,s:s,s:s?,s:o,s:o,s:o}", "id", key->id, "tenant", key->tenant, "name",
                     key->name, "created_at", json_time(key->created_ms), "expires_at",
                     json_time(key->expires_ms), "revoked_at", json_time(key->revoked_ms));
}

json_t *keys_describe(const struct tenants *tenants)
{
    json_t *list = json_array();

    for (const struct key *key = tenants->keys_by_id; key; key = key->by_id.next)
        json_array_append_new(list, key_describe(key));
    return list;
}

struct key_change {
    struct tenants *tenants;
    struct caller by;
    json_t *row;
    struct token digits; /* empty for a revocation */
    key_done_fn *done;
    void *arg;
};

static void key_change_stored(json_t *rows, const struct error *err, void *arg)
{
    scoped_free struct key_change *change = arg;
    scoped_json *row = change->row;
    bool created = change->digits.text[0];

    if (err) {
        change->done(NULL, err, change->arg);
        return;
    }
    const struct key *key = created ? key_remember(change->tenants, row)
                                    : key_find(change->tenants, json_get_text(row, "id", ""));
    scoped_json *described = key_describe(key);
    audit_record(change->tenants,
                 &(struct audit_event){
                     .tenant = key->tenant,
                     .key_id = change->by.key_id,
                     .action = created ? "key.create" : "key.revoke",
                     .result = "ok",
                     .detail = json_pack("{s:s,s:s?}", "id", key->id, "name", key->name),
                 });
    if (created)
        json_object_set_new(described, "key", json_sprintf(KEY_PREFIX "%s", change->digits.text));
    change->done(described, NULL, change->arg);
}

static bool key_change_submit(const struct key_change *change, enum statement statement)
{
    struct key_change *kept = xcalloc(1, sizeof *kept);

    *kept = *change;
    store_submit(kept->tenants->store, statement, json_incref(kept->row), key_change_stored, kept);
    return true;
}

bool key_create(struct tenants *tenants, const struct caller *by, const char *tenant,
                const char *name, int64_t lasts_ms, key_done_fn *done, void *arg, struct error *err)
{
    struct key_change change = {tenants, *by, NULL, token_random(KEY_DIGITS), done, arg};
    scoped_free char *id = xasprintf("key_%s", token_random(12).text);

    if (!config_tenant(tenants->config, tenant) || equal(tenant, ADMIN_TENANT))
        return error_set(err, ERR_INVALID, "there is no tenant \"%.80s\"; %s", tenant,
                         tenants->config->has_tenants_file
                             ? "add it to tenants.yaml, then run `agentctl policy reload`"
                             : "with no tenants.yaml, the only one is \"" DEFAULT_TENANT "\"");
    change.row = json_pack("{s:s,s:s,s:s,s:s?,s:I,s:o}", "id", id, "hash",
                           token_sha256(change.digits.text, KEY_DIGITS).text, "tenant", tenant,
                           "name", name, "created_ms", (json_int_t)wall_ms(), "expires_ms",
                           lasts_ms ? json_integer(wall_ms() + lasts_ms) : json_null());
    return key_change_submit(&change, KEY_ADD);
}

bool key_revoke(struct tenants *tenants, const struct caller *by, const char *id, key_done_fn *done,
                void *arg, struct error *err)
{
    struct key_change change = {.tenants = tenants, .by = *by, .done = done, .arg = arg};
    struct key *key = key_find(tenants, id);

    if (!key) /* it may be a whole key, pasted by mistake, so it is not quoted */
        return error_set(err, ERR_NOT_FOUND, "no key has that id; `agentctl key list` shows them");
    if (!key->revoked_ms)
        key->revoked_ms = wall_ms();
    change.row = json_pack("{s:s,s:I}", "id", key->id, "revoked_ms", (json_int_t)key->revoked_ms);
    return key_change_submit(&change, KEY_REVOKE);
}
