#include "manager/checkpoint/accounts.h"

#include <pthread.h>
#include <uthash.h>

struct account {
    char *name;
    int64_t bytes;
    UT_hash_handle hh;
};

struct accounts {
    pthread_mutex_t mutex;
    struct account *by_name;
    int64_t bytes;
};

struct accounts *accounts_new(void)
{
    struct accounts *accounts = xcalloc(1, sizeof *accounts);

    pthread_mutex_init(&accounts->mutex, NULL);
    return accounts;
}

void accounts_free(struct accounts *accounts)
{
    struct account *account = accounts->by_name;

    HASH_CLEAR(hh, accounts->by_name);
    for (struct account *next; account; account = next) {
        next = account->hh.next;
        free(account->name);
        free(account);
    }
    free(accounts);
}

/* With the mutex held. No tenant's name has a slash. */
static struct account *account_for(struct accounts *accounts, const char *tenant, const char *user)
{
    scoped_free char *name = user ? xasprintf("%s/%s", tenant, user) : xstrdup(tenant);
    struct account *account;

    HASH_FIND_STR(accounts->by_name, name, account);
    if (!account) {
        account = xcalloc(1, sizeof *account);
        account->name = xstrdup(name);
        HASH_ADD_STR(accounts->by_name, name, account);
    }
    return account;
}

int64_t accounts_total(struct accounts *accounts, const char *tenant, const char *user)
{
    pthread_mutex_lock(&accounts->mutex);
    int64_t bytes = tenant ? account_for(accounts, tenant, user)->bytes : accounts->bytes;
    pthread_mutex_unlock(&accounts->mutex);
    return bytes;
}

bool accounts_add(struct accounts *accounts, const char *tenant, const char *user, int64_t bytes,
                  struct storage_limits limits)
{
    pthread_mutex_lock(&accounts->mutex);
    struct account *whole = account_for(accounts, tenant, NULL);
    struct account *part = user ? account_for(accounts, tenant, user) : NULL;
    bool fits = (!limits.tenant || whole->bytes + bytes <= limits.tenant) &&
                (!limits.user || !part || part->bytes + bytes <= limits.user);

    if (fits) {
        bytes = MAX(bytes, -whole->bytes); /* files may have been changed behind our back */
        whole->bytes += bytes;
        accounts->bytes += bytes;
        if (part)
            part->bytes = MAX(part->bytes + bytes, 0);
    }
    pthread_mutex_unlock(&accounts->mutex);
    return fits;
}
