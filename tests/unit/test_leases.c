/* Seeded random histories of the pool and its sessions: unequal tenants that open, run, pause,
 * extend and give up, through reloads and restarts, on an engine that fails and reorders. */
#include <signal.h>
#include <sodium.h>
#include <stdio.h>

#include "common/log.h"
#include "manager/session/contexts.h"
#include "manager/session/listing.h"
#include "manager/session/run.h"
#include "tests/unit/fake_daemon.h"
#include "tests/unit/unit.h"

enum { SEEDS = 12, STEPS = 4000, CLIENTS = 18, TENANTS = 3, MOST_STEPS_TO_SETTLE = 200000 };

static const struct caller callers[TENANTS] = {
    {.tenant = "red"}, {.tenant = "blue"}, {.tenant = "large"}};
static const struct caller admin = {.admin = true};
static const int64_t host_budget = 1400 * MIB;

/* What the histories must have included, for their checks to mean anything. */
static struct {
    int leases, executions, pauses, resumes, wakes, restarts, sessions_kept, memory_refusals;
} seen;

struct world;

/* It has at most one thing under way. */
struct client {
    struct world *world;
    const char *policy;
    int64_t memory; /* what it asked for; or 0 */
    bool is_keyed;
    struct session_opening *opening;
    struct execution_watch *watch;
    struct operation *operation;
    struct run *run;
    char session[32];
};

struct world {
    struct fake_daemon daemon;
    int64_t memory_of_b; /* which reloads change */
    struct client clients[CLIENTS];
    json_t *lessees; /* each container's session */
    bool is_inside_call;
};

static unsigned roll(struct world *world, unsigned bound)
{
    return fake_roll(&world->daemon.fake, bound);
}

static void policies_write(struct world *world)
{
    world->memory_of_b = (roll(world, 2) ? 512 : 384) * MIB;
    scoped_free char *b = xasprintf("image: i\npool: {warm: 0, max: 2, wait: 20ms}\n"
                                    "limits: {memory: %lld}",
                                    (long long)world->memory_of_b);

    fake_daemon_write(&world->daemon, "b.yaml", b);
    fake_daemon_write(&world->daemon, "a.yaml",
                      "image: i\npool: {warm: 2, max: 4, wait: 20ms}\n"
                      "limits: {memory: 256MiB, workspace: 8MiB}");
    fake_daemon_write(&world->daemon, "c.yaml",
                      "image: i\npool: {warm: 0, max: 2, wait: 20ms}\nlimits: {memory: 1GiB}");
    fake_daemon_write(&world->daemon, "tenants.yaml",
                      "red: {policies: [a, b], limits: {sessions: 3, cpu_per_day: 1h}}\n"
                      "blue: {policies: [a, b], limits: {memory: 700MiB}}\n"
                      "large: {policies: [c]}");
}

static int64_t committed_memory(struct world *world)
{
    scoped_free struct pool_report *report = pool_report(world->daemon.pool);

    return report->memory.committed;
}

static int64_t memory_due(const struct client *client)
{
    if (client->memory)
        return client->memory;
    if (equal(client->policy, "b"))
        return client->world->memory_of_b;
    return equal(client->policy, "a") ? 256 * MIB : GIB;
}

/* Nobody is told that the host is full while there is room, unless it is kept for another. */
static void refusal_check(const struct client *client, const struct error *err)
{
    if (client->is_keyed || !starts_with(err->text, "the host is full"))
        return;
    seen.memory_refusals++;
    assert_true(strstr(err->text, "is kept for") ||
                committed_memory(client->world) + memory_due(client) > host_budget);
}

static void opened(struct session *session, const struct error *err, void *arg)
{
    struct client *client = arg;

    assert_false(client->world->is_inside_call);
    assert_non_null(client->opening); /* answered once, and never after a cancel */
    client->opening = NULL;
    if (err) {
        refusal_check(client, err);
        return;
    }
    const char *container = session_info(session).container;
    assert_string_equal(json_get_text(client->world->lessees, container, session_id(session)),
                        session_id(session));
    if (!client->is_keyed)
        assert_int_equal(session_limits(session)->memory, memory_due(client));
    json_object_set_new(client->world->lessees, container, json_string(session_id(session)));
    copy_text(client->session, sizeof client->session, session_id(session));
}

static void answered(struct client *client)
{
    assert_false(client->world->is_inside_call);
    assert_true(client->watch || client->run || client->operation);
    client->watch = NULL;
    client->run = NULL;
    client->operation = NULL;
}

static void cell_answered(struct cell_reply *reply, const struct error *err, void *arg)
{
    seen.executions += !err;
    answered(arg);
}

static void run_answered(const struct run_reply *reply, const struct error *err, void *arg)
{
    seen.executions += !err;
    answered(arg);
}

static void contexts_answered(const struct context_list *contexts, const struct error *err,
                              void *arg)
{
    answered(arg);
}

static bool client_is_busy(const struct client *client)
{
    return client->opening || client->watch || client->run || client->operation;
}

static void client_give_up(struct client *client)
{
    if (client->opening)
        session_opening_cancel(client->opening);
    if (client->watch)
        execution_watch_cancel(client->watch, true);
    if (client->run)
        run_cancel(client->run);
    if (client->operation)
        operation_cancel(client->operation);
    client->opening = NULL;
    client->watch = NULL;
    client->run = NULL;
    client->operation = NULL;
}

static const struct run_handler run_handler = {.done = run_answered};
static const struct execution_handler cell_handler = {.done = cell_answered};
static const struct cell cell = {.code = "1", .code_size = 1};

static void client_ask(struct client *client, const struct caller *caller)
{
    static const int64_t memories[] = {0, 0, 128 * MIB, 72 * MIB};
    struct world *world = client->world;
    scoped_free char *key = xasprintf("%zu", json_object_size(world->lessees) / 2);
    bool is_large = equal(caller->tenant, "large");
    int64_t ttl_ms = roll(world, 4) ? 0 : 1 + roll(world, 50);
    struct error err;

    client->policy = is_large ? "c" : roll(world, 3) ? "a" : "b";
    client->memory = is_large ? 0 : memories[roll(world, 4)];
    client->is_keyed = roll(world, 4) == 0;
    struct run_request request = {
        .session = {.policy = client->policy,
                    .tightening = {.memory = client->memory, .ttl_ms = ttl_ms},
                    .pause_on_expiry = ttl_ms && roll(world, 2),
                    .wakes_on_use = roll(world, 2),
                    .idempotency_key = client->is_keyed ? key : NULL},
        .cell = cell};
    if (roll(world, 3))
        client->opening =
            session_open(world->daemon.sessions, caller, &request.session, opened, client, &err);
    else
        client->run =
            run_start(world->daemon.sessions, caller, &request, &run_handler, client, &err);
}

static void session_meddle(struct world *world, struct session *session)
{
    unsigned choice = roll(world, 4);
    bool was_paused = session_is_paused(session);
    struct error err;

    if (choice == 0)
        session_end(session, &admin, NULL, NULL);
    else if (choice == 1)
        seen.pauses += session_pause(session, &admin, NULL, NULL, &err);
    else if (choice == 2 ? session_resume(session, &admin, NULL, NULL, &err)
                         : session_extend(session, &admin, 1 + roll(world, 200), NULL, NULL, &err))
        seen.resumes += was_paused;
}

static void client_act(struct client *client)
{
    struct world *world = client->world;
    const struct caller *caller = &callers[(client - world->clients) % TENANTS];
    struct error err;
    struct session *session = session_find(world->daemon.sessions, caller, client->session, &err);

    if (client_is_busy(client)) {
        if (roll(world, 8) == 0)
            client_give_up(client);
    } else if (!session || !session_is_live(session, &err)) {
        client_ask(client, caller);
    } else if (roll(world, 2)) {
        session_end(session, caller, NULL, NULL);
    } else if (roll(world, 4)) {
        bool was_paused = session_is_paused(session);
        client->watch = execution_start(session, caller, &cell, &cell_handler, client, &err);
        assert_true(!was_paused ||
                    session_is_paused(session) != session_info(session).wakes_on_use);
        seen.wakes += was_paused && client->watch;
    } else {
        client->operation = context_list(session, caller, contexts_answered, client, &err);
    }
}

/* Copies, since some are compared across a restart. */
static json_t *session_copy(const struct session_info *session)
{
    return JSON_OBJECT_OF({
        {"id", json_string(session->id)},
        {"tenant", json_string(session->tenant)},
        {"state", json_integer(session->state)},
        {"expires_at", json_integer(session->expires_ms)},
        {"limits", limits_describe(session->limits)},
        {"container", json_string(session->container)},
    });
}

static json_t *live_sessions(struct world *world)
{
    scoped_arena arena = {0};
    json_t *live = json_array();
    struct session_page page;
    struct error err;

    assert_true(sessions_list(world->daemon.sessions, &admin,
                              &(struct session_filter){.running = true, .paused = true},
                              &(struct page_request){.limit = 99}, &page, &arena, &err));
    for (size_t i = 0; i < page.count; i++)
        json_array_append_new(live, session_copy(&page.sessions[i]));
    return live;
}

static struct session *session_of(struct world *world, const json_t *described)
{
    struct error err;

    return session_find(world->daemon.sessions, &admin, json_get_text(described, "id", ""), &err);
}

static void limits_check(struct world *world)
{
    scoped_json *live = live_sessions(world);
    int64_t red_sessions = 0, blue_memory = 0, memory = 0;
    size_t index;
    json_t *session;

    json_array_foreach(live, index, session) {
        int64_t cost = json_get_integer(json_object_get(session, "limits"), "memory_bytes", 0);
        const char *tenant = json_get_text(session, "tenant", NULL);
        red_sessions += equal(tenant, "red");
        blue_memory += equal(tenant, "blue") ? cost : 0;
        memory += cost;
    }
    assert_true(red_sessions <= 3 && blue_memory <= 700 * MIB && memory <= host_budget);
    assert_true(fake_count(&world->daemon.fake, "paddock-a-") <= 4 &&
                fake_count(&world->daemon.fake, "paddock-b-") <= 2);
    assert_int_equal(world->daemon.fake.interrupts_while_paused, 0);
}

/* A stop retries failed removals after real delays, so the engine is reliable meanwhile. */
static void daemon_stop(struct world *world)
{
    unsigned failures = world->daemon.fake.failures_per_100;

    world->daemon.fake.failures_per_100 = 0;
    fake_daemon_stop(&world->daemon);
    world->daemon.fake.failures_per_100 = failures;
    for (int i = 0; i < CLIENTS; i++)
        assert_false(client_is_busy(&world->clients[i]));
}

/* Whoever comes back is as it was. */
static void world_restart(struct world *world)
{
    static const char *const lasting[] = {"state", "expires_at", "limits", "container"};
    size_t index;
    json_t *session;

    store_flush(world->daemon.store);
    scoped_json *before = live_sessions(world);
    daemon_stop(world);
    fake_daemon_start(&world->daemon);
    scoped_json *kept = live_sessions(world);
    assert_in_range(fake_count(&world->daemon.fake, ""), 0, json_array_size(kept));
    seen.restarts++;
    json_array_foreach(before, index, session) {
        const struct session *found = session_of(world, session);
        bool was_a_client_s =
            json_object_get(world->lessees, json_get_text(session, "container", ""));
        if (!was_a_client_s) /* a one-shot run, which may end with the daemon */
            continue;
        assert_non_null(found);
        struct session_info info = session_info(found);
        scoped_json *after = session_copy(&info);
        for (size_t i = 0; i < COUNT_OF(lasting); i++)
            assert_true(json_equal(json_object_get(session, lasting[i]),
                                   json_object_get(after, lasting[i])));
        seen.sessions_kept++;
    }
}

static void world_step(struct world *world)
{
    scoped_json *live = live_sessions(world);
    unsigned choice = roll(world, 2000);

    world->is_inside_call = true;
    if (choice < 800)
        client_act(&world->clients[choice % CLIENTS]);
    else if (choice < 900 && json_array_size(live) > 0)
        session_meddle(world,
                       session_of(world, json_array_get(live, choice % json_array_size(live))));
    world->is_inside_call = false;

    if (choice >= 1800) {
        fake_finish_cells(&world->daemon.fake);
    } else if (choice >= 1780) {
        fake_disturb(&world->daemon.fake, choice % 2);
    } else if (choice >= 1776) {
        pool_drain(world->daemon.pool, "a");
    } else if (choice >= 1750) {          /* which also ends any backoff */
        store_flush(world->daemon.store); /* what was granted is announced under the old files */
        policies_write(world);
        fake_daemon_reload(&world->daemon);
    } else if (choice >= 1748) {
        world_restart(world);
    }
    fake_daemon_turn(&world->daemon);
    usleep(50);
    limits_check(world);
}

static json_t *usage_stored(struct world *world)
{
    struct error err;

    return store_run_now(world->daemon.store, USAGE_BY_TENANT, NULL, &err);
}

static void world_empty(struct world *world)
{
    size_t index;
    json_t *session;

    for (int i = 0; i < CLIENTS; i++)
        client_give_up(&world->clients[i]);
    store_flush(world->daemon.store);
    scoped_json *live = live_sessions(world);
    json_array_foreach(live, index, session)
        session_end(session_of(world, session), &admin, NULL, NULL);
    world->daemon.fake.failures_per_100 = 0;
    for (int step = 0; committed_memory(world) != 0; step++) {
        assert_true(step < MOST_STEPS_TO_SETTLE);
        fake_daemon_turn(&world->daemon);
    }
}

/* Once every session is ended, nothing is held, and no restart finds anything more to charge. */
static void world_finish(struct world *world)
{
    struct error err;

    world_empty(world);
    assert_true(tenants_allow_session(world->daemon.tenants, "blue", NULL, 700 * MIB, &err));
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        assert_int_equal(tenants_share(world->daemon.tenants, "red")->budget->held[stage], 0);
    world_restart(world);
    scoped_json *charged = usage_stored(world);
    scoped_json *live = live_sessions(world);
    assert_int_equal(json_array_size(live), 0);
    world_restart(world);
    scoped_json *charged_later = usage_stored(world);
    assert_true(json_array_size(charged) > 0 && json_equal(charged, charged_later));

    daemon_stop(world);
    assert_int_equal(fake_count(&world->daemon.fake, ""), 0);
    fake_daemon_clear(&world->daemon);
    seen.leases += (int)json_object_size(world->lessees);
    json_decref(world->lessees);
}

static void no_history_breaks_a_promise(void **state)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world world = {.lessees = json_object()};

        print_message("seed %d\n", (int)seed);
        fake_daemon_init(&world.daemon, host_budget, seed);
        policies_write(&world);
        fake_daemon_start(&world.daemon);
        world.daemon.fake.failures_per_100 = seed % 4 * 3;
        for (int i = 0; i < CLIENTS; i++)
            world.clients[i].world = &world;
        for (int step = 0; step < STEPS; step++)
            world_step(&world);
        world_finish(&world);
    }
    print_message("%d leases, %d executions, %d pauses, %d resumes, %d refusals for memory, and %d "
                  "sessions kept through %d restarts\n",
                  seen.leases, seen.executions, seen.pauses, seen.resumes, seen.memory_refusals,
                  seen.sessions_kept, seen.restarts);
    assert_true(seen.leases > 10 * SEEDS && seen.executions > 10 * SEEDS && seen.wakes > 0);
    assert_true(seen.pauses > SEEDS && seen.resumes > SEEDS && seen.memory_refusals > SEEDS &&
                seen.sessions_kept > SEEDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_history_breaks_a_promise)};

    signal(SIGPIPE, SIG_IGN);
    log_set_level("error");
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
