/* Seeded random histories of named sessions that run, sleep, wake, are copied and lose their
 * sandboxes, through reloads and restarts, on an engine that fails and reorders. */
#include <glob.h>
#include <signal.h>
#include <sodium.h>

#include "common/log.h"
#include "manager/session/checkpoints.h"
#include "manager/session/contexts.h"
#include "manager/session/execution.h"
#include "manager/session/fork.h"
#include "manager/session/statistics.h"
#include "tests/unit/fake_daemon.h"
#include "tests/unit/unit.h"

enum { SEEDS = 6, STEPS = 7000, CLIENTS = 8, MOST_SESSIONS = 5, MOST_STEPS_TO_SETTLE = 200000 };

static const struct caller caller = {.tenant = "red"};

/* What the histories must have included, for their checks to mean anything. */
static struct {
    int sleeps, failed_sleeps, wakes, losses_told, forks, checkpoints, restarts, deletions;
} seen;

struct world;

/* It has at most one thing under way. A session's state is how many cells it has run. */
struct client {
    struct world *world;
    char session[32], checkpoint[32];
    int64_t count;            /* as its last reply had it */
    int64_t saved_count;      /* the least that it may ever go back to */
    int64_t checkpoint_count; /* likewise for its checkpoint */
    int64_t sure_count;       /* what its session, or the one that it is opening, surely has */
    bool is_busy, was_asleep;
    struct session_opening *opening;
    struct operation *operation;
    struct fork *fork;
};

struct world {
    struct fake_daemon daemon;
    struct client clients[CLIENTS];
    bool is_inside_call, is_saving_changes;
};

static unsigned roll(struct world *world, unsigned bound)
{
    return fake_roll(&world->daemon.fake, bound);
}

static void policies_write(struct world *world)
{
    scoped_free char *policy = xasprintf("image: i\npool: {warm: 1, max: 6, wait: 20ms}\nlimits: "
                                         "{memory: %dMiB, workspace: 8MiB}\nstorage: {keep: 1h}",
                                         roll(world, 2) ? 256 : 128);

    fake_daemon_write(&world->daemon, "a.yaml", policy);
    fake_daemon_write(&world->daemon, "tenants.yaml",
                      "red: {policies: [a], limits: {sessions: 5, cpu_per_day: 1h}}");
}

static struct client *answered(void *arg)
{
    struct client *client = arg;

    assert_false(client->world->is_inside_call);
    assert_true(client->is_busy); /* answered once, and never after a cancel */
    client->is_busy = false;
    client->opening = NULL;
    client->operation = NULL;
    client->fork = NULL;
    return client;
}

static void opened(struct session *session, const struct error *err, void *arg)
{
    struct client *client = answered(arg);

    if (!session)
        return;
    copy_text(client->session, sizeof client->session, session_id(session));
    client->count = client->sure_count;
    client->saved_count = 0;
}

/* Nothing that a sleep acknowledged is ever lost, and nothing else is lost in silence. */
static void cell_answered(struct cell_reply *reply, const struct error *err, void *arg)
{
    struct client *client = answered(arg);

    if (err || reply->outcome.status != STATUS_OK)
        return;
    const struct outcome *outcome = &reply->outcome;
    assert_true(outcome->execution_count > client->saved_count);
    if (outcome->execution_count <= client->count) {
        assert_true(outcome->variables != VARIABLES_KEPT && !outcome->state_kept &&
                    outcome->notices.count > 0);
        seen.losses_told++;
    }
    seen.wakes += client->was_asleep;
    client->count = outcome->execution_count;
    client->sure_count = client->count;
}

static void slept(struct session *session, const struct error *err, void *arg)
{
    struct client *client = answered(arg);

    seen.sleeps += !err;
    seen.failed_sleeps += err != NULL;
    if (!err)
        client->saved_count = MAX(client->saved_count, client->sure_count);
}

static void changed(struct session *session, const struct error *err, void *arg)
{
    answered(arg);
}

static void contexts_answered(const struct context_list *contexts, const struct error *err,
                              void *arg)
{
    answered(arg);
}

static void forked(struct session *const *copies, size_t count, const struct error *err, void *arg)
{
    answered(arg);
    assert_int_equal(count, err ? 0 : 2);
    seen.forks += !err;
    for (size_t i = 0; i < count; i++)
        session_end(copies[i], &caller, NULL, NULL);
}

static void checkpoint_made(const struct checkpoint_info *checkpoint, const struct error *err,
                            void *arg)
{
    struct client *client = answered(arg);

    if (err)
        return;
    seen.checkpoints++;
    copy_text(client->checkpoint, sizeof client->checkpoint, checkpoint->id);
    client->checkpoint_count = client->saved_count;
}

static void client_give_up(struct client *client)
{
    if (client->opening)
        session_opening_cancel(client->opening);
    if (client->operation)
        operation_cancel(client->operation);
    if (client->fork)
        fork_cancel(client->fork);
    if (client->opening || client->operation || client->fork) {
        client->world->is_inside_call = false;
        answered(client);
    }
}

static bool client_open(struct client *client)
{
    struct world *world = client->world;
    struct token name = token_random(8);
    struct session_options options = {
        .name = name.text,
        .checkpoint = *client->checkpoint && roll(world, 2) ? client->checkpoint : NULL,
        .tightening.ttl_ms = roll(world, 2) ? 0 : 5 + roll(world, 60)};
    struct error err;

    options.pause_on_expiry = options.tightening.ttl_ms && roll(world, 2);
    options.pause_limit_ms = 20;
    options.wakes_on_use = true;
    client->sure_count = options.checkpoint ? client->checkpoint_count : 0;
    client->opening = session_open(world->daemon.sessions, &caller, &options, opened, client, &err);
    return client->opening != NULL;
}

static bool client_use(struct client *client, struct session *session)
{
    static const struct execution_handler handler = {.done = cell_answered};
    static const struct cell cell = {.code = "1", .code_size = 1};
    unsigned choice = roll(client->world, 40);
    struct error err;

    client->was_asleep = session_is_asleep(session);
    if (choice < 12)
        return execution_start(session, &caller, &cell, &handler, client, &err) != NULL;
    if (choice < 22)
        return session_sleep(session, &caller, slept, client, &err);
    if (choice < 26)
        client->operation = context_list(session, &caller, contexts_answered, client, &err);
    else if (choice < 30)
        client->fork =
            fork_start(session, &caller, &(struct fork_options){.count = 2, .ttl_ms = 60000},
                       forked, client, &err);
    if (choice < 30)
        return client->operation || client->fork;
    if (choice < 33)
        return checkpoint_create(session, &caller, NULL, checkpoint_made, client, &err);
    if (choice < 36)
        return session_pause(session, &caller, changed, client, &err);
    return session_extend(session, &caller, 5 + roll(client->world, 60), changed, client, &err);
}

static struct session *session_of(const struct client *client)
{
    struct error err;
    struct session *session =
        session_find(client->world->daemon.sessions, &caller, client->session, &err);

    assert_true(!*client->session || (session && session_is_live(session, &err)));
    return session;
}

static void client_act(struct client *client)
{
    struct world *world = client->world;
    struct session *session = session_of(client);
    unsigned choice = roll(world, 200);
    struct error err;

    if (session && choice == 0) {
        session_end(session, &caller, NULL, NULL);
        *client->session = '\0';
        seen.deletions++;
    } else if (session && choice < 4) { /* another holder of the name */
        session_sleep(session, &caller, NULL, NULL, &err);
    } else if (!client->is_busy) {
        client->is_busy = session ? client_use(client, session) : client_open(client);
    } else if (choice < 8) {
        client_give_up(client);
    }
}

static struct session_page sessions_now(struct world *world, struct session_filter filter,
                                        struct arena *arena)
{
    struct session_page page;
    struct error err;

    assert_true(sessions_list(world->daemon.sessions, &caller, &filter,
                              &(struct page_request){.limit = 9999}, &page, arena, &err));
    return page;
}

static void changes_saved(void *arg)
{
    ((struct world *)arg)->is_saving_changes = false;
}

static void world_turn(struct world *world, int step)
{
    assert_true(step < MOST_STEPS_TO_SETTLE);
    fake_finish_cells(&world->daemon.fake);
    fake_daemon_turn(&world->daemon);
    usleep(50);
}

/* A stop retries failed removals after real delays, so the engine is reliable meanwhile. */
static void daemon_stop(struct world *world)
{
    unsigned failures = world->daemon.fake.failures_per_100;

    for (int step = 0; world->is_saving_changes; step++)
        world_turn(world, step);
    world->daemon.fake.failures_per_100 = 0;
    fake_daemon_stop(&world->daemon);
    world->daemon.fake.failures_per_100 = failures;
    for (int i = 0; i < CLIENTS; i++)
        assert_false(world->clients[i].is_busy);
}

/* What a client holds of a count that was never saved may go with any sandbox. */
static void sandboxes_disturb(struct world *world, bool kill)
{
    fake_disturb(&world->daemon.fake, kill);
    for (int i = 0; kill && i < CLIENTS; i++) {
        if (!world->clients[i].opening)
            world->clients[i].sure_count = 0;
    }
}

static void world_step(struct world *world)
{
    scoped_arena arena = {0};
    unsigned choice = roll(world, 2000);

    world->is_inside_call = true;
    if (choice < 500)
        client_act(&world->clients[choice % CLIENTS]);
    world->is_inside_call = false;

    if (choice >= 1700) {
        fake_finish_cells(&world->daemon.fake);
    } else if (choice >= 1688) {
        sandboxes_disturb(world, choice % 2);
    } else if (choice >= 1670) {
        policies_write(world);
        fake_daemon_reload(&world->daemon);
    } else if (choice >= 1660 && !world->is_saving_changes) {
        world->is_saving_changes = true;
        sessions_save_changes(world->daemon.sessions, changes_saved, world);
    } else if (choice == 1659) {
        daemon_stop(world);
        fake_daemon_start(&world->daemon);
        seen.restarts++;
    }
    fake_daemon_turn(&world->daemon);
    usleep(50);
    assert_true(
        sessions_now(world, (struct session_filter){.running = true, .paused = true}, &arena)
            .count <= MOST_SESSIONS);
}

static void world_empty(struct world *world)
{
    scoped_arena arena = {0};
    struct sessions *sessions = world->daemon.sessions;
    struct session_page live = sessions_now(
        world, (struct session_filter){.running = true, .paused = true, .asleep = true}, &arena);
    struct checkpoint_page kept;
    struct error err;

    for (size_t i = 0; i < live.count; i++)
        session_end(session_find(sessions, &caller, live.sessions[i].id, &err), &caller, NULL,
                    NULL);
    assert_true(checkpoints_list(sessions, &caller, &(struct checkpoint_filter){0},
                                 &(struct page_request){.limit = 9999}, &kept, &arena, &err));
    for (size_t i = 0; i < kept.count; i++)
        assert_true(checkpoint_delete(sessions, &caller, kept.checkpoints[i].id, NULL, NULL, &err));
}

/* Once all is deleted, no container, quota or stored file is left. */
static void world_finish(struct world *world)
{
    scoped_free char *pattern = xasprintf("%s/checkpoints/*/*/*/*", world->daemon.folder);
    struct error err;
    glob_t files;

    world->daemon.fake.failures_per_100 = 0;
    daemon_stop(world);
    fake_daemon_start(&world->daemon);
    world_empty(world);
    for (int step = 0; step < 200 || sessions_holdings(world->daemon.sessions, "red").bytes > 0;
         step++)
        world_turn(world, step);
    for (int i = 0; i < MOST_SESSIONS; i++) {
        assert_true(tenants_allow_session(world->daemon.tenants, "red", NULL, MIB, &err));
        tenants_count_session(world->daemon.tenants, "red", NULL, MIB, 1);
    }
    daemon_stop(world);
    assert_int_equal(glob(pattern, 0, NULL, &files), GLOB_NOMATCH);
    assert_int_equal(fake_count(&world->daemon.fake, ""), 0);
    fake_daemon_clear(&world->daemon);
}

static void no_history_loses_work_in_silence(void **state)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world world = {0};

        print_message("seed %d\n", (int)seed);
        fake_daemon_init(&world.daemon, 4 * GIB, seed);
        policies_write(&world);
        fake_daemon_start(&world.daemon);
        world.daemon.fake.failures_per_100 = seed % 4 * 3;
        for (int i = 0; i < CLIENTS; i++)
            world.clients[i].world = &world;
        for (int step = 0; step < STEPS; step++)
            world_step(&world);
        world_finish(&world);
    }
    print_message("%d sleeps, %d failed ones, %d wakes, %d losses told, %d forks, %d checkpoints, "
                  "%d deletions and %d restarts\n",
                  seen.sleeps, seen.failed_sleeps, seen.wakes, seen.losses_told, seen.forks,
                  seen.checkpoints, seen.deletions, seen.restarts);
    assert_true(seen.sleeps > SEEDS && seen.wakes > SEEDS && seen.checkpoints > SEEDS);
    assert_true(seen.failed_sleeps && seen.losses_told && seen.forks && seen.deletions &&
                seen.restarts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_history_loses_work_in_silence)};

    signal(SIGPIPE, SIG_IGN);
    log_set_level("error");
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
