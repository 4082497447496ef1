#include "common/units.h"
#include "common/values.h"
#include "common/wire/timer.h"
#include "manager/tenant/internal.h"

enum { UPKEEP_EVERY_MS = 2000, PRUNE_EVERY_MS = 60000, PRUNE_SLICE = 2000 };

void audit_record(struct tenants *tenants, const struct audit_event *event)
{
    store_submit(tenants->store, AUDIT_ADD,
                 JSON_OBJECT_OF({
                     {"at_ms", json_integer(wall_ms())},
                     {"tenant", json_string(event->tenant)},
                     {"user", json_string(event->user)},
                     {"key", json_string(event->key_id)},
                     {"action", json_string(event->action)},
                     {"session", json_string(event->session)},
                     {"policy", json_string(event->policy)},
                     {"result", json_string(event->result)},
                     {"record", event->detail},
                 }),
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

static void member_save(struct tenants *tenants, const struct account *account,
                        struct member *member)
{
    static const struct usage nothing;
    const struct usage *usage = &member->unsaved;

    if (memcmp(usage, &nothing, sizeof nothing) == 0)
        return;
    json_t *row = JSON_OBJECT_OF({
        {"day", day_text(account->day)},
        {"tenant", json_string(account->tenant)},
        {"user", json_string(member->user)},
        {"sessions", json_integer(usage->sessions)},
        {"executions", json_integer(usage->executions)},
        {"execution_ms", json_integer(usage->execution_ms)},
        {"session_ms", json_integer(usage->session_ms)},
        {"cpu_ms", json_integer(usage->cpu_ms)},
        {"uploaded_bytes", json_integer(usage->uploaded_bytes)},
        {"downloaded_bytes", json_integer(usage->downloaded_bytes)},
        {"saved_bytes", json_integer(usage->saved_bytes)},
        {"connections", json_integer(usage->connections)},
        {"sent_bytes", json_integer(usage->sent_bytes)},
        {"received_bytes", json_integer(usage->received_bytes)},
    });
    store_submit(tenants->store, USAGE_ADD, row, NULL, NULL);
    member->unsaved = nothing;
}

static void member_free(struct member *member)
{
    free(member->user);
    free(member);
}

static void ledger_save(struct tenants *tenants, struct account *account)
{
    struct member *member = account->members;

    HASH_CLEAR(hh, account->members);
    for (struct member *next; member; member = next) {
        next = member->hh.next;
        member_save(tenants, account, member);
        if (member->sessions > 0)
            HASH_ADD_STR(account->members, user, member);
        else
            member_free(member);
    }
}

struct member *member_for(struct account *account, const char *user)
{
    const char *name = user ? user : "";
    struct member *member;

    HASH_FIND_STR(account->members, name, member);
    if (!member) {
        member = xcalloc(1, sizeof *member);
        member->user = xstrdup(name);
        HASH_ADD_STR(account->members, user, member);
    }
    return member;
}

void account_free(struct account *account)
{
    struct member *member = account->members;

    HASH_CLEAR(hh, account->members);
    for (struct member *next; member; member = next) {
        next = member->hh.next;
        member_free(member);
    }
    free(account->tenant);
    free(account);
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

void usage_add(struct tenants *tenants, const char *tenant, const char *user,
               const struct usage *usage)
{
    struct account *account = account_for(tenants, tenant);
    struct usage *total = &member_for(account, user)->unsaved;

    total->sessions += usage->sessions;
    total->executions += usage->executions;
    total->execution_ms += usage->execution_ms;
    total->session_ms += usage->session_ms;
    total->cpu_ms += usage->cpu_ms;
    total->uploaded_bytes += usage->uploaded_bytes;
    total->downloaded_bytes += usage->downloaded_bytes;
    total->saved_bytes += usage->saved_bytes;
    total->connections += usage->connections;
    total->sent_bytes += usage->sent_bytes;
    total->received_bytes += usage->received_bytes;
    account->cpu_ms_today += usage->cpu_ms;
}

static void accounts_save(struct tenants *tenants)
{
    struct account *account;

    TAILQ_FOREACH(account, &tenants->accounts, link)
        ledger_save(tenants, account);
}

void usage_query(struct tenants *tenants, json_t *filter, enum usage_grouping grouping,
                 store_done_fn *done, void *arg)
{
    static const enum statement queries[] = {
        [BY_TENANT] = USAGE_BY_TENANT, [BY_DAY] = USAGE_BY_DAY, [BY_USER] = USAGE_BY_USER};

    accounts_save(tenants);
    store_submit(tenants->store, queries[grouping], filter, done, arg);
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
