/* Seeded random histories of the pool and the leases, against an engine that fails and reorders. */
#include <ftw.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>

#include "common/log.h"
#include "common/paths.h"
#include "manager/session/run.h"
#include "tests/unit/fake_engine.h"
#include "tests/unit/unit.h"

enum { SEEDS = 12, STEPS = 4000, CLIENTS = 16, MOST_STEPS_TO_STOP = 200000 };

static const char *const files[][2] = {
    {"a.yaml",
     "image: i\npool: {warm: 2, max: 4, wait: 20ms}\nlimits: {memory: 256MiB, workspace: 8MiB}"},
    {"b.yaml", "image: i\npool: {warm: 0, max: 2, wait: 20ms}\nlimits: {memory: 512MiB}"},
    {"tenants.yaml", "red: {policies: [a, b], limits: {sessions: 3, cpu_per_day: 1h}}\n"
                     "blue: {policies: [a, b], limits: {memory: 700MiB}}"},
};
static const struct caller callers[] = {{.tenant = "red"}, {.tenant = "blue"}, {.admin = true}};
static const int64_t host_budget = 1200 * MIB;

struct world;

/* It has at most one thing under way. */
struct client {
    struct world *world;
    struct session_opening *opening;
    struct execution_watch *watch;
    struct run *run;
    char session[32];
};

struct world {
    char folder[32];
    struct event_base *base;
    struct fake_engine fake;
    struct store *store;
    struct tenants *tenants;
    struct pool *pool;
    struct sessions *sessions;
    struct client clients[CLIENTS];
    json_t *lessees; /* each container's session */
    int executions;
    bool stopped;
};

static void opened(struct session *session, const struct error *err, void *arg)
{
    struct client *client = arg;

    assert_non_null(client->opening); /* answered once, and never after a cancel */
    client->opening = NULL;
    if (err)
        return;
    scoped_json *described = session_describe(session);
    const char *container = json_get_text(described, "container", "");
    assert_string_equal(json_get_text(client->world->lessees, container, session_id(session)),
                        session_id(session));
    json_object_set_new(client->world->lessees, container, json_string(session_id(session)));
    copy_text(client->session, sizeof client->session, session_id(session));
}

static void executed(json_t *execution, const struct error *err, void *arg)
{
    struct client *client = arg;

    assert_true(client->watch || client->run);
    client->watch = NULL;
    client->run = NULL;
    client->world->executions += execution != NULL;
}

static void client_give_up(struct client *client)
{
    if (client->opening)
        session_opening_cancel(client->opening);
    if (client->watch)
        execution_watch_cancel(client->watch, true);
    if (client->run)
        run_cancel(client->run);
    client->opening = NULL;
    client->watch = NULL;
    client->run = NULL;
}

static void client_act(struct client *client)
{
    static const struct run_handler handler = {.execution.done = executed};
    static const int64_t memories[] = {0, 0, 128 * MIB, 72 * MIB};
    struct world *world = client->world;
    struct fake_engine *fake = &world->fake;
    const struct caller *caller = &callers[(client - world->clients) % 2];
    scoped_free char *key = xasprintf("%zu", json_object_size(world->lessees) / 2);
    struct run_request request = {
        .session = {.policy = fake_roll(fake, 3) ? "a" : "b",
                    .tightening = {.memory = memories[fake_roll(fake, 4)],
                                   .ttl_ms = fake_roll(fake, 4) ? 0 : 1 + fake_roll(fake, 50)},
                    .idempotency_key = fake_roll(fake, 4) ? NULL : key},
        .cell = {.code = "1", .code_size = 1}};
    struct error err;
    struct session *session = session_find(world->sessions, caller, client->session, &err);

    if (client->opening || client->watch || client->run) {
        if (fake_roll(fake, 8) == 0)
            client_give_up(client);
    } else if (session && session_is_live(session, &err)) {
        if (fake_roll(fake, 2))
            session_end(session, caller, NULL, NULL);
        else
            client->watch =
                execution_start(session, caller, &request.cell, &handler.execution, client, &err);
    } else if (fake_roll(fake, 3)) {
        client->opening =
            session_open(world->sessions, caller, &request.session, opened, client, &err);
    } else {
        client->run = run_start(world->sessions, caller, &request, &handler, client, &err);
    }
}

static json_t *live_sessions(struct world *world)
{
    struct error err;

    return sessions_list(world->sessions, &callers[2],
                         &(struct session_filter){.live = true, .limit = 99}, session_describe,
                         &err);
}

static void limits_check(struct world *world)
{
    scoped_json *live = live_sessions(world);
    int64_t red_sessions = 0, blue_memory = 0, memory = 0;
    size_t index;
    json_t *session;

    json_array_foreach(json_object_get(live, "sessions"), index, session) {
        int64_t cost = json_get_integer(json_object_get(session, "limits"), "memory_bytes", 0);
        bool is_red = equal(json_get_text(session, "tenant", NULL), "red");
        red_sessions += is_red;
        blue_memory += is_red ? 0 : cost;
        memory += cost;
    }
    assert_true(red_sessions <= 3 && blue_memory <= 700 * MIB && memory <= host_budget);
    assert_true(fake_count(&world->fake, "paddock-a-") <= 4 &&
                fake_count(&world->fake, "paddock-b-") <= 2);
}

static void world_turn(struct world *world)
{
    fake_answer(&world->fake);
    event_base_loop(world->base, EVLOOP_NONBLOCK);
    usleep(50);
}

static void stopped(void *arg)
{
    ((struct world *)arg)->stopped = true;
}

static void world_start(struct world *world, uint64_t seed)
{
    struct pool_options options = {
        .instance = "test", .host_memory = host_budget, .overcommit = 1, .no_snapshots = true};
    scoped_json *info = fake_info();
    struct error err;

    *world = (struct world){
        .folder = "/tmp/paddock-XXXXXX", .base = event_base_new(), .lessees = json_object()};
    assert_non_null(mkdtemp(world->folder));
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        scoped_free char *path = xasprintf("%s/%s", world->folder, files[i][0]);
        assert_true(path_write(path, files[i][1], strlen(files[i][1]), 0600, &err));
    }
    fake_engine_init(&world->fake, world->base, seed);
    world->store = store_open(world->base, world->folder, &err);
    world->tenants = tenants_open(world->base, world->store, config_load(world->folder, &err),
                                  &(struct tenants_options){world->folder, 60000}, &err);
    world->pool = pool_new(world->base, &world->fake.engine, info, &options);
    world->sessions =
        sessions_open(world->base, world->pool, world->store, world->tenants, stopped, world, &err);
    pool_configure(world->pool, tenants_config(world->tenants));
    for (int i = 0; i < CLIENTS; i++)
        world->clients[i].world = world;
}

static int entry_remove(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

/* Once every session is ended, every place must be free and every container gone. */
static void world_stop(struct world *world)
{
    struct error err;
    size_t index;
    json_t *session;

    for (int i = 0; i < CLIENTS; i++)
        client_give_up(&world->clients[i]);
    store_flush(world->store);
    scoped_json *live = live_sessions(world);
    json_array_foreach(json_object_get(live, "sessions"), index, session)
        session_end(
            session_find(world->sessions, &callers[2], json_get_text(session, "id", ""), &err),
            &callers[2], NULL, NULL);
    assert_true(tenants_allow_session(world->tenants, "blue", 700 * MIB, &err));

    world->fake.failures_per_100 = 0;
    while (!TAILQ_EMPTY(&world->fake.calls))
        world_turn(world);
    world->stopped = false;
    sessions_stop(world->sessions);
    pool_stop(world->pool, stopped, world);
    for (int step = 0; !world->stopped && step < MOST_STEPS_TO_STOP; step++)
        world_turn(world);
    scoped_json *pools = pool_describe(world->pool);
    assert_int_equal(json_get_integer(json_object_get(pools, "memory"), "committed_bytes", -1), 0);
    assert_int_equal(fake_count(&world->fake, ""), 0);

    pool_free(world->pool);
    sessions_free(world->sessions);
    tenants_close(world->tenants);
    store_close(world->store);
    event_base_free(world->base);
    json_decref(world->lessees);
    nftw(world->folder, entry_remove, 4, FTW_DEPTH);
}

static void no_container_is_leased_twice_or_lost_and_no_quota_is_exceeded(void **state)
{
    size_t leases = 0, executions = 0;
    struct world world;

    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        print_message("seed %d\n", (int)seed);
        world_start(&world, seed);
        world.fake.failures_per_100 = seed % 4 * 3;
        for (int step = 0; step < STEPS; step++) {
            unsigned roll = fake_roll(&world.fake, 1000);
            if (roll < 400)
                client_act(&world.clients[roll % CLIENTS]);
            else if (roll < 410)
                fake_disturb(&world.fake, roll % 2);
            else if (roll < 412)
                pool_drain(world.pool, "a");
            else if (roll < 425) /* which also ends any backoff */
                pool_configure(world.pool, tenants_config(world.tenants));
            world_turn(&world);
            limits_check(&world);
        }
        leases += json_object_size(world.lessees);
        executions += (size_t)world.executions;
        world_stop(&world);
    }
    print_message("%zu leases, %zu executions\n", leases, executions);
    assert_true(leases > 10 * SEEDS && executions > 10 * SEEDS); /* so the checks had work to do */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_container_is_leased_twice_or_lost_and_no_quota_is_exceeded),
    };

    signal(SIGPIPE, SIG_IGN);
    log_set_level("error");
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
