/* Starting and stopping the keys and the ledger. */
#include "manager/tenant/internal.h"

struct tenants *tenants_open(struct event_base *base, struct store *store, struct config *config,
                             const struct tenants_options *options, struct error *err)
{
    struct tenants *tenants = xcalloc(1, sizeof *tenants);

    *tenants = (struct tenants){
        .store = store, .config = config, .audit_retention_ms = options->audit_retention_ms};
    TAILQ_INIT(&tenants->accounts);
    if (keys_load(tenants, options->state_folder, err) && ledger_start(tenants, base, err))
        return tenants;
    tenants_close(tenants);
    return NULL;
}

void tenants_close(struct tenants *tenants)
{
    struct account *account, *next;

    ledger_stop(tenants);
    TAILQ_FOREACH_REMOVING(account, next, &tenants->accounts, link)
        account_free(account);
    keys_free(tenants);
    config_free(tenants->config);
    free(tenants);
}
