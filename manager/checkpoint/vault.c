#include "manager/checkpoint/accounts.h"
#include "manager/checkpoint/lineage.h"

struct vault *vault_open(struct event_base *base, const struct vault_options *options,
                         struct error *err)
{
    struct storage_key *key = storage_key_open(options->state_folder, options->key_file, err);

    if (!key)
        return NULL;
    struct vault *vault = xcalloc(1, sizeof *vault);
    vault->base = base;
    vault->state_folder = xstrdup(options->state_folder);
    vault->folder = xasprintf("%s/checkpoints/%s", options->state_folder, options->instance);
    vault->disk_floor = options->disk_floor;
    vault->key = key;
    vault->accounts = accounts_new();
    vault->workers = workers_new(base);
    return vault;
}

int64_t vault_usage(const struct vault *vault, const char *tenant, const char *user)
{
    return accounts_total(vault->accounts, tenant, user);
}

void vault_close(struct vault *vault)
{
    workers_free(vault->workers);
    accounts_free(vault->accounts);
    storage_key_free(vault->key);
    vault_forget_spared(vault);
    free(vault->state_folder);
    free(vault->folder);
    free(vault);
}
