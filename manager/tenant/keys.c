#include "manager/tenant/keys.h"

#include <sodium.h>

#include "common/paths.h"
#include "common/units.h"
#include "common/values.h"
#include "manager/tenant/internal.h"
#include "manager/tenant/session_token.h"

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

    copy_text(key->id, sizeof key->id, json_get_text(row, "id", ""));
    copy_text(key->tenant, sizeof key->tenant, json_get_text(row, "tenant", ""));
    copy_text(key->hash.text, sizeof key->hash.text, json_get_text(row, "hash", ""));
    key->name = xstrdup_or_null(json_get_text(row, "name", NULL));
    key->user = xstrdup_or_null(json_get_text(row, "user", NULL));
    key->read_only = json_get_integer(row, "read_only", 0) != 0;
    key->asserts_users = json_get_integer(row, "asserts_users", 0) != 0;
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
        free(key->user);
        free(key);
    }
}

static struct key *key_find(const struct tenants *tenants, const char *id)
{
    struct key *key;

    HASH_FIND(by_id, tenants->keys_by_id, id, strlen(id), key);
    return key;
}

static bool admin_accept(const struct tenants *tenants, const char *key_id, struct caller *caller)
{
    const struct config *config = tenants->config;

    *caller = (struct caller){.admin = true};
    copy_text(caller->tenant, sizeof caller->tenant,
              config->tenants[config->tenant_count - 1].name);
    copy_text(caller->key_id, sizeof caller->key_id, key_id);
    return true;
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
    if (equal(key->tenant, ADMIN_TENANT)) {
        admin_accept(tenants, key->id, caller);
        caller->read_only = true;
        return true;
    }
    if (!config_tenant(tenants->config, key->tenant))
        return error_set(
            err, ERR_UNAUTHORIZED,
            "that API key's tenant, %s, is no longer in tenants.yaml; ask the operator",
            key->tenant);
    *caller = (struct caller){.read_only = key->read_only, .asserts_users = key->asserts_users};
    copy_text(caller->tenant, sizeof caller->tenant, key->tenant);
    copy_text(caller->key_id, sizeof caller->key_id, key->id);
    return caller_act_for(caller, key->user, err);
}

static bool token_accept(struct tenants *tenants, const char *token, struct caller *caller,
                         struct error *err)
{
    struct token_claim claim;

    if (!session_token_read(tenants, token, &claim, err))
        return false;
    if (!tenants_vouch(tenants, claim.key_id, caller, err))
        return error_prefix(err, "a session token dies with the key that made it");
    caller->admin = caller->asserts_users = false;
    memcpy(caller->session, claim.session_id, SESSION_ID_DIGITS);
    snprintf(caller->key_id, sizeof caller->key_id, "%s+token", claim.key_id);
    return true;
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
    if (starts_with(text, SESSION_TOKEN_PREFIX))
        return token_accept(tenants, text, caller, err);
    if (!digits)
        return error_set(err, ERR_UNAUTHORIZED,
                         "that is not an API key, which is " KEY_PREFIX " and 40 hex digits; use "
                         "the one in the daemon's admin.key, or ask the operator for one");
    struct token hash = token_sha256(digits, KEY_DIGITS);
    if (sodium_memcmp(hash.text, tenants->admin_hash.text, sizeof hash.text) == 0)
        return admin_accept(tenants, tenants->admin_id.text, caller);
    HASH_FIND(by_hash, tenants->keys_by_hash, hash.text, strlen(hash.text), key);
    return key_accept(tenants, key, caller, err);
}

bool tenants_vouch(struct tenants *tenants, const char *key_id, struct caller *caller,
                   struct error *err)
{
    return equal(key_id, tenants->admin_id.text)
               ? admin_accept(tenants, key_id, caller)
               : key_accept(tenants, key_find(tenants, key_id), caller, err);
}

static json_t *key_describe(const struct key *key)
{
    return JSON_OBJECT_OF({
        {"id", json_string(key->id)},
        {"tenant", json_string(key->tenant)},
        {"name", json_or_null(json_string(key->name))},
        {"user", json_or_null(json_string(key->user))},
        {"read_only", json_boolean(key->read_only)},
        {"asserts_users", json_boolean(key->asserts_users)},
        {"created_at", json_time(key->created_ms)},
        {"expires_at", json_time(key->expires_ms)},
        {"revoked_at", json_time(key->revoked_ms)},
    });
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
                     .detail = JSON_OBJECT_OF({
                         {"id", json_string(key->id)},
                         {"name", json_or_null(json_string(key->name))},
                         {"user", json_string(key->user)},
                         {"read_only", key->read_only ? json_true() : NULL},
                         {"asserts_users", key->asserts_users ? json_true() : NULL},
                     }),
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

static bool key_request_check(const struct tenants *tenants, const struct key_request *request,
                              struct error *err)
{
    const char *tenant = request->tenant;

    if (request->asserts_users && (request->user || request->read_only))
        return error_set(err, ERR_INVALID,
                         "a key that asserts users acts for any of them, so it cannot also be "
                         "limited to one user or to reading");
    if (!tenant)
        return (request->read_only && !request->user) ||
               error_set(err, ERR_INVALID,
                         "name the key's tenant; only an operator's read-only key, which has no "
                         "user either, may leave it out");
    if (!config_tenant(tenants->config, tenant) || equal(tenant, ADMIN_TENANT))
        return error_set(err, ERR_INVALID, "there is no tenant \"%.80s\"; %s", tenant,
                         tenants->config->has_tenants_file
                             ? "add it to tenants.yaml, then run `agentctl policy reload`"
                             : "with no tenants.yaml, the only one is \"" DEFAULT_TENANT "\"");
    return user_check(request->user, err);
}

bool key_create(struct tenants *tenants, const struct caller *by, const struct key_request *request,
                key_done_fn *done, void *arg, struct error *err)
{
    struct key_change change = {tenants, *by, NULL, token_random(KEY_DIGITS), done, arg};
    scoped_free char *id = xasprintf("key_%s", token_random(12).text);

    if (!key_request_check(tenants, request, err))
        return false;
    change.row = JSON_OBJECT_OF({
        {"id", json_string(id)},
        {"hash", json_string(token_sha256(change.digits.text, KEY_DIGITS).text)},
        {"tenant", json_string(request->tenant ? request->tenant : ADMIN_TENANT)},
        {"name", json_string(request->name)},
        {"user", json_string(request->user)},
        {"read_only", json_integer(request->read_only)},
        {"asserts_users", json_integer(request->asserts_users)},
        {"created_ms", json_integer(wall_ms())},
        {"expires_ms", request->lasts_ms ? json_integer(wall_ms() + request->lasts_ms) : NULL},
    });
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
