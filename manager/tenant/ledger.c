#include "common/units.h"
#include "common/wire/timer.h"
#include "manager/tenant/internal.h"

enum { UPKEEP_EVERY_MS = 2000, PRUNE_EVERY_MS = 60000, PRUNE_SLICE = 2000 };

void audit_record(struct tenants *tenants, const struct audit_event *event)
{
    store_submit(tenants->store, AUDIT_ADD,
                 json_pack("{s:I,s:s?,s:s?,s:s,s:s?,s:s?,s:s,s:o?}", "at_ms", (json_int_t)wall_ms(),
                           "tenant", event->tenant, "key", event->key_id, "action", event->action,
                           "session", event->session, "policy", event->policy, "result",
                           event->result, "record", event->detail),
                 NULL, NULL);
}

void audit_query(struct tenants *tenants, json_t *filter, store_done_fn *done, void *arg)
{
    store_submit(tenants->store, json_object_get(filter, "after") ? AUDIT_AFTER : AUDIT_NEWEST,
                 filter, done, arg);
}

json_t *audit_describe(const json_t *rows)
{
    size_t count = json_array_size(rows);
    bool reversed = json_get_integer(json_array_get(rows, 0), "id", 0) >
                    json_get_integer(json_array_get(rows, count - 1), "id", 0);
    json_t *events = json_array();

    for (size_t i = 0; i < count; i++) {
        json_t *event = json_copy(json_array_get(rows, reversed ? count - 1 - i : i));
        json_t *detail = json_object_get(event, "record");
        json_object_set_new(event, "at", json_time(json_get_integer(event, "at_ms", 0)));
        json_object_set_new(event, "detail",
                            json_is_object(detail) ? json_incref(detail) : json_object());
        json_object_del(event, "at_ms");
        json_object_del(event, "record");
        json_array_append_new(events, event);
    }
    return events;
}

static json_t *day_text(int64_t day)
{
    return json_stringn(time_text(day * DAY_MS).text, strlen("YYYY-MM-DD"));
}

static void ledger_save(struct tenants *tenants, struct account *account)
{
    static const struct usage nothing;
    const struct usage *usage = &account->unsaved;

    if (memcmp(usage, &nothing, sizeof nothing) == 0)
        return;
    store_submit(tenants->store, USAGE_ADD,
                 json_pack("{s:o,s:s,s:I,s:I,s:I,s:I,s:I,s:I,s:I}", "day", day_text(account->day),
                           "tenant", account->tenant, "sessions", (json_int_t)usage->sessions,
                           "executions", (json_int_t)usage->executions, "execution_ms",
                           (json_int_t)usage->execution_ms, "session_ms",
                           (json_int_t)usage->session_ms, "cpu_ms", (json_int_t)usage->cpu_ms,
                           "uploaded_bytes", (json_int_t)usage->uploaded_bytes, "downloaded_bytes",
                           (json_int_t)usage->downloaded_bytes),
                 NULL, NULL);
    account->unsaved = nothing;
}

struct account *account_for(struct tenants *tenants, const char *tenant)
{
    int64_t today = wall_ms() / DAY_MS;
    struct account *account;

    TAILQ_FOREACH(account, &tenants->accounts, link) {
        if (equal(account->tenant, tenant))
            break;
    }
    if (!account) {
        account = xcalloc(1, sizeof *account);
        account->tenant = xstrdup(tenant);
        account->share.budget = &tenants->budget;
        TAILQ_INSERT_TAIL(&tenants->accounts, account, link);
    }
    if (account->day != today) {
        ledger_save(tenants, account);
        account->day = today;
        account->cpu_ms_today = 0;
    }
    return account;
}

void usage_add(struct tenants *tenants, const char *tenant, const struct usage *usage)
{
    struct account *account = account_for(tenants, tenant);
    struct usage *total = &account->unsaved;

    total->sessions += usage->sessions;
    total->executions += usage->executions;
    total->execution_ms += usage->execution_ms;
    total->session_ms += usage->session_ms;
    total->cpu_ms += usage->cpu_ms;
    total->uploaded_bytes += usage->uploaded_bytes;
    total->downloaded_bytes += usage->downloaded_bytes;
    account->cpu_ms_today += usage->cpu_ms;
}

static void accounts_save(struct tenants *tenants)
{
    struct account *account;

    TAILQ_FOREACH(account, &tenants->accounts, link)
        ledger_save(tenants, account);
}

void usage_query(struct tenants *tenants, json_t *filter, bool by_day, store_done_fn *done,
                 void *arg)
{
    accounts_save(tenants);
    store_submit(tenants->store, by_day ? USAGE_BY_DAY : USAGE_BY_TENANT, filter, done, arg);
}

static void audit_prune(struct tenants *tenants);

static void audit_pruned(json_t *rows, const struct error *err, void *arg)
{
    struct tenants *tenants = arg;

    if (json_array_size(rows) == PRUNE_SLICE && tenants->upkeep)
        audit_prune(tenants);
}

static void audit_prune(struct tenants *tenants)
{
    store_submit(tenants->store, AUDIT_PRUNE,
                 json_pack("{s:I,s:i}", "before_ms",
                           (json_int_t)(wall_ms() - tenants->audit_retention_ms), "limit",
                           PRUNE_SLICE),
                 audit_pruned, tenants);
}

static void upkeep(evutil_socket_t fd, short what, void *arg)
{
    struct tenants *tenants = arg;

    accounts_save(tenants);
    if (monotonic_ms() >= tenants->prune_at_ms) {
        tenants->prune_at_ms = monotonic_ms() + MIN(PRUNE_EVERY_MS, tenants->audit_retention_ms);
        audit_prune(tenants);
    }
    timer_start(tenants->upkeep, UPKEEP_EVERY_MS);
}

bool ledger_start(struct tenants *tenants, struct event_base *base, struct error *err)
{
    scoped_json *today =
        store_run_now(tenants->store, USAGE_BY_TENANT,
                      json_pack("{s:o}", "since", day_text(wall_ms() / DAY_MS)), err);
    size_t index;
    json_t *row;

    json_array_foreach(today, index, row)
        account_for(tenants, json_get_text(row, "tenant", ""))->cpu_ms_today =
            json_get_integer(row, "cpu_ms", 0);
    tenants->upkeep = evtimer_new(base, upkeep, tenants);
    timer_start(tenants->upkeep, 0);
    return today != NULL;
}

void ledger_stop(struct tenants *tenants)
{
    if (tenants->upkeep)
        event_free(tenants->upkeep);
    tenants->upkeep = NULL;
    accounts_save(tenants);
    store_flush(tenants->store);
}
