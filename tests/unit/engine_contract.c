#include "tests/unit/engine_contract.h"

#include <signal.h>
#include <sodium.h>
#include <stdio.h>

#include "common/tokens.h"
#include "manager/sandbox/calls.h"
#include "manager/sandbox/lockdown.h"
#include "tests/unit/unit.h"

enum { PATIENCE_MS = 90000, MOST_GUESTS = 2 };

/* The outcome of one engine call. */
struct answer {
    int count;
    struct error err; /* kind 0 on success */
    struct container_fate fate;
    int64_t cpu_us;
    bool starts_guest;
    char text[512]; /* an image's id; or each name in a list, with a space after it */
};

/* A container, and our end of its channel. */
struct guest {
    char name[64];
    struct sandbox_plan plan;
    struct channel *channel;
    struct calls calls;
    bool is_lost, has_replied;
    char errors[256];
};

static const struct engine_rig *rig;

static struct world {
    struct event_base *base;
    struct engine *engine;
    struct token instance;
    struct policy *policy;
    struct answer image;
    struct guest guests[MOST_GUESTS];
    size_t guest_count;
} world;

#define AWAIT(condition)                                                                           \
    for (int64_t deadline_ms = monotonic_ms() + PATIENCE_MS; !(condition); rig->turn()) {          \
        if (monotonic_ms() > deadline_ms)                                                          \
            fail_msg("waited in vain for " #condition);                                            \
    }

static void answered(const struct error *err, void *arg)
{
    struct answer *answer = arg;

    answer->count++;
    if (err)
        answer->err = *err;
}

static void image_answered(struct engine_image image, const struct error *err, void *arg)
{
    struct answer *answer = arg;

    if (!err)
        copy_text(answer->text, sizeof answer->text, image.id);
    answer->starts_guest = image.starts_guest;
    answered(err, arg);
}

static void stream_answered(struct engine_stream *stream, const struct error *err, void *arg)
{
    assert_true(!stream != !err);
    answered(err, arg);
}

static void fate_answered(struct container_fate fate, const struct error *err, void *arg)
{
    ((struct answer *)arg)->fate = fate;
    answered(err, arg);
}

static void usage_answered(int64_t cpu_us, const struct error *err, void *arg)
{
    ((struct answer *)arg)->cpu_us = cpu_us;
    answered(err, arg);
}

static void word_add(struct answer *answer, const char *word)
{
    size_t length = strlen(answer->text);

    snprintf(answer->text + length, sizeof answer->text - length, "%s ", word);
}

static void names_answered(const char *const *names, size_t count, const struct error *err,
                           void *arg)
{
    for (size_t i = 0; i < count; i++)
        word_add(arg, names[i]);
    answered(err, arg);
}

static void volumes_answered(const struct engine_volume *volumes, size_t count,
                             const struct error *err, void *arg)
{
    for (size_t i = 0; i < count; i++) {
        word_add(arg, volumes[i].name);
        word_add(arg, volumes[i].purpose ? volumes[i].purpose : "-");
    }
    answered(err, arg);
}

/* Comes straight after the call, so every test checks that none answers from inside itself. */
static struct answer answer_await(struct answer *answer)
{
    assert_int_equal(answer->count, 0);
    AWAIT(answer->count > 0);
    assert_int_equal(answer->count, 1);
    return *answer;
}

/* Of the one call that a test is waiting for. */
static struct answer pending;

static void *pending_begin(void)
{
    pending = (struct answer){0};
    return &pending;
}

/* Makes a call, whose last argument here is its callback, and gives its answer. */
#define ASK(call, ...)                                                                             \
    (world.engine->ops->call(world.engine, __VA_ARGS__, pending_begin()), answer_await(&pending))

static struct answer succeeded(struct answer answer)
{
    if (answer.err.kind)
        fail_msg("the engine failed: %s", answer.err.text);
    return answer;
}

static void guest_synchronised(uint32_t version, void *arg)
{
}

static void guest_received(const struct frame *frame, void *arg)
{
    calls_deliver(&((struct guest *)arg)->calls, frame);
}

static void guest_lost(const char *errors, void *arg)
{
    struct guest *guest = arg;

    guest->is_lost = true;
    copy_text(guest->errors, sizeof guest->errors, errors);
}

static void guest_violated(const char *what, void *arg)
{
    fail_msg("the stream was damaged: %s", what);
}

static void guest_replied(json_t *reply, const struct error *err, void *arg)
{
    ((struct guest *)arg)->has_replied = reply != NULL;
}

/* `volume` may be NULL. */
static struct guest *guest_plan(const char *volume)
{
    static const struct channel_handler handler = {guest_synchronised, guest_received, guest_lost,
                                                   guest_violated};
    assert_true(world.guest_count < MOST_GUESTS);
    struct guest *guest = &world.guests[world.guest_count++];
    struct sandbox_spec spec = {.name = guest->name,
                                .instance = world.instance.text,
                                .image_id = world.image.text,
                                .policy = world.policy,
                                .snapshot = volume,
                                .makes_snapshot = volume != NULL};

    snprintf(guest->name, sizeof guest->name, "paddock-contract-%.12s", token_random(12).text);
    guest->plan = lockdown_plan(&spec, world.engine->ops->capacity(world.engine).millicpus);
    guest->channel = channel_new(world.base, &handler, guest);
    calls_init(&guest->calls, guest->channel);
    return guest;
}

static void guest_launched(struct engine_stream *stream, const struct error *err, void *arg)
{
    if (stream)
        channel_connect(((struct guest *)arg)->channel, stream, false);
    stream_answered(stream, err, &pending);
}

static struct answer guest_launch(struct guest *guest)
{
    pending_begin();
    world.engine->ops->launch(world.engine, &guest->plan, guest_launched, guest);
    return answer_await(&pending);
}

static void guest_connected(struct engine_stream *stream, const struct error *err, void *arg)
{
    if (stream)
        channel_connect(((struct guest *)arg)->channel, stream, true);
    stream_answered(stream, err, &pending);
}

static struct answer guest_connect(struct guest *guest)
{
    guest->is_lost = false;
    pending_begin();
    world.engine->ops->connect(world.engine, guest->name, guest_connected, guest);
    return answer_await(&pending);
}

static void assert_guest_answers(struct guest *guest)
{
    static const struct call_handler handler = {.done = guest_replied};

    AWAIT(guest->channel->synchronised || guest->is_lost);
    guest->has_replied = false;
    calls_open(&guest->calls, json_pack("{s:s}", "op", "context.ready"), &handler, guest);
    AWAIT(guest->has_replied || guest->is_lost);
    if (!guest->has_replied)
        fail_msg("the guest's stream ended: %s", guest->errors);
}

static struct guest *guest_running(void)
{
    struct guest *guest = guest_plan(NULL);

    succeeded(guest_launch(guest));
    assert_guest_answers(guest);
    return guest;
}

static struct container_fate fate_now(const char *name)
{
    return succeeded(ASK(inspect, name, fate_answered)).fate;
}

/* An engine may learn of the end after the stream has shown it. */
static struct container_fate fate_await(const struct guest *guest)
{
    AWAIT(guest->is_lost);
    AWAIT(fate_now(guest->name).state != CONTAINER_RUNNING);
    return pending.fate; /* the first such answer, which is the one that a sandbox acts on */
}

static bool is_listed(const char *instance, const struct guest *guest)
{
    return strstr(succeeded(ASK(list, instance, names_answered)).text, guest->name) != NULL;
}

static void guest_remove(const struct guest *guest)
{
    succeeded(ASK(remove, guest->name, answered));
    AWAIT(!is_listed(world.instance.text, guest));
}

static bool has_nodes(void)
{
    return world.engine->ops->locate != NULL;
}

static bool has_volumes(void)
{
    return world.engine->ops->list_volumes != NULL;
}

static void engine_open(void)
{
    world.engine = rig->open();
    succeeded(ASK(probe, answered));
}

static int world_set_up(void **state)
{
    static const char policy[] = "image: i\nlimits: {memory: 128MiB}";
    struct error err;

    world = (struct world){.base = event_base_new(),
                           .instance = token_random(16),
                           .policy = policy_parse("p", "p.yaml", policy, strlen(policy), &err)};
    rig->set_up(world.base);
    engine_open();
    world.image = succeeded(ASK(image, rig->image, image_answered));
    return 0;
}

static int world_tear_down(void **state)
{
    world.engine->ops->free(world.engine);
    for (size_t i = 0; i < world.guest_count; i++) {
        calls_fail(&world.guests[i].calls, &(struct error){.kind = ERR_ENDED});
        channel_free(world.guests[i].channel);
        lockdown_plan_clear(&world.guests[i].plan);
    }
    rig->tear_down(world.instance.text);
    event_base_loop(world.base, EVLOOP_NONBLOCK);
    event_base_free(world.base);
    policy_release(world.policy);
    return 0;
}

static void it_says_what_it_is_and_what_it_can_hold(void **state)
{
    const struct engine_facts *facts = &world.engine->facts;
    struct engine_capacity capacity = world.engine->ops->capacity(world.engine);
    struct error err;

    assert_true(*world.engine->name && *facts->version && *facts->summary && *facts->guards);
    assert_true(facts->kernel && facts->cpu_features && !facts->unsuitable);
    if (!has_nodes()) {
        assert_true(*facts->kernel);
        assert_in_range(capacity.memory_available, 1, capacity.memory);
    }
    assert_true(capacity.millicpus >= 1000 && capacity.concurrent_starts >= 2 &&
                capacity.start_timeout_ms > 0 && capacity.usage_gap_ms > 0);
    assert_true(world.image.starts_guest);
    succeeded(ASK(ping, answered));

    assert_true(world.engine->ops->can_enforce(world.engine, world.policy, &err));
}

static void a_missing_runtime_is_refused(void **state)
{
    struct error err;

    world.policy->runtime = xstrdup("absent-runtime");
    if (has_nodes())
        err = guest_launch(guest_plan(NULL)).err;
    else
        assert_false(world.engine->ops->can_enforce(world.engine, world.policy, &err));
    assert_contains(err.text, "absent-runtime");
}

static void a_guest_runs_until_it_is_removed(void **state)
{
    struct guest *guest = guest_running();

    assert_int_equal(fate_now(guest->name).state, CONTAINER_RUNNING);
    assert_true(succeeded(ASK(usage, guest->name, usage_answered)).cpu_us > 0);
    if (world.engine->ops->set_memory)
        succeeded(ASK(set_memory, guest->name, 120 * MIB, answered));
    if (has_nodes()) {
        struct container_place place = world.engine->ops->locate(world.engine, guest->name);
        assert_true(place.node && place.image_id && !place.shortage);
    }
    assert_guest_answers(guest);

    guest_remove(guest);
    AWAIT(guest->is_lost);
    assert_int_not_equal(fate_now(guest->name).state, CONTAINER_RUNNING);
}

static void a_missing_image_is_not_found(void **state)
{
    struct guest *guest = guest_plan(NULL);

    guest->plan.image_id = "absent/image:0";
    struct error launch = guest_launch(guest).err;
    struct error refusal = has_nodes() ? launch : ASK(image, "absent/image:0", image_answered).err;
    assert_int_equal(launch.kind, ERR_NOT_FOUND);
    assert_int_equal(refusal.kind, ERR_NOT_FOUND);
    assert_contains(refusal.text, "absent/image:0");
    guest_remove(guest);
}

static void a_guest_that_dies_at_its_start_is_heard(void **state)
{
    struct guest *guest = guest_plan(NULL);

    rig->plan_failure(&guest->plan);
    succeeded(guest_launch(guest));
    struct container_fate fate = fate_await(guest);
    assert_int_equal(fate.state, CONTAINER_EXITED);
    assert_int_equal(fate.exit_code, 1);
    assert_string_not_equal(guest->errors, "");
    guest_remove(guest);
}

static void a_kill_from_outside_is_told_apart(void **state)
{
    struct guest *guest = guest_running();

    rig->kill(guest->name);
    assert_int_equal(fate_await(guest).state, CONTAINER_KILLED);
    guest_remove(guest);
}

/* The rig has the stream before the hello, which only a real guest could understand. */
static void guest_starve(struct engine_stream *stream, const struct error *err, void *arg)
{
    if (stream)
        rig->starve(((struct guest *)arg)->name, stream);
    guest_launched(stream, err, arg);
}

static void running_out_of_memory_is_told_apart(void **state)
{
    struct guest *guest = guest_plan(NULL);

    if (rig->plan_starvation)
        rig->plan_starvation(&guest->plan);
    pending_begin();
    world.engine->ops->launch(world.engine, &guest->plan, guest_starve, guest);
    succeeded(answer_await(&pending));
    assert_int_equal(fate_await(guest).state, CONTAINER_OUT_OF_MEMORY);
    guest_remove(guest);
}

static void what_is_gone_can_only_be_removed(void **state)
{
    struct guest *guest = guest_plan(NULL);

    assert_int_equal(fate_now(guest->name).state, CONTAINER_GONE);
    assert_int_equal(guest_connect(guest).err.kind, ERR_NOT_FOUND);
    assert_int_equal(ASK(usage, guest->name, usage_answered).err.kind, ERR_NOT_FOUND);
    if (world.engine->ops->set_memory)
        assert_int_equal(ASK(set_memory, guest->name, 120 * MIB, answered).err.kind, ERR_NOT_FOUND);
    succeeded(ASK(remove, guest->name, answered));
}

static void a_guest_outlives_its_connections_and_its_daemon(void **state)
{
    struct guest *guest = guest_running();

    if (rig->cut_connections) {
        rig->cut_connections();
        AWAIT(guest->is_lost);
    } else {
        channel_disconnect(guest->channel);
    }
    assert_int_equal(fate_now(guest->name).state, CONTAINER_RUNNING);
    succeeded(guest_connect(guest));
    assert_guest_answers(guest);

    world.engine->ops->free(world.engine);
    assert_guest_answers(guest);
    channel_disconnect(guest->channel);
    engine_open();
    assert_true(is_listed(world.instance.text, guest));
    succeeded(guest_connect(guest));
    assert_guest_answers(guest);
    guest_remove(guest);
}

/* In particular, it never says that a container has ended, or is removed. */
static void an_engine_that_does_not_answer_is_unavailable(void **state)
{
    struct guest *guest = guest_running(), *unborn = guest_plan(NULL);
    const char *instance = world.instance.text;

    rig->set_service(SERVICE_GONE);
    channel_disconnect(guest->channel);
    assert_int_equal(ASK(ping, answered).err.kind, ERR_UNAVAILABLE);
    assert_int_equal(ASK(probe, answered).err.kind, ERR_UNAVAILABLE);
    if (!has_nodes())
        assert_int_equal(ASK(image, rig->image, image_answered).err.kind, ERR_UNAVAILABLE);
    assert_int_equal(guest_launch(unborn).err.kind, ERR_UNAVAILABLE);
    assert_int_equal(guest_connect(guest).err.kind, ERR_UNAVAILABLE);
    assert_int_equal(ASK(inspect, guest->name, fate_answered).err.kind, ERR_UNAVAILABLE);
    assert_int_equal(ASK(usage, guest->name, usage_answered).err.kind, ERR_UNAVAILABLE);
    assert_int_equal(ASK(remove, guest->name, answered).err.kind, ERR_UNAVAILABLE);
    assert_int_equal(ASK(list, instance, names_answered).err.kind, ERR_UNAVAILABLE);
    if (has_volumes())
        assert_int_equal(ASK(list_volumes, instance, volumes_answered).err.kind, ERR_UNAVAILABLE);
    rig->set_service(SERVICE_HANGS);
    assert_int_equal(ASK(ping, answered).err.kind, ERR_UNAVAILABLE);

    rig->set_service(SERVICE_WORKS);
    succeeded(ASK(probe, answered));
    succeeded(guest_connect(guest));
    assert_guest_answers(guest);
    guest_remove(guest);
}

static void an_abandoned_launch_fails_and_can_be_removed(void **state)
{
    struct guest *guest = guest_plan(NULL);

    world.engine->ops->launch(world.engine, &guest->plan, stream_answered, pending_begin());
    world.engine->ops->abandon(world.engine, guest->name);
    assert_int_not_equal(answer_await(&pending).err.kind, 0);
    guest_remove(guest);
}

static void freeing_it_fails_each_call_once(void **state)
{
    struct engine *engine = world.engine;
    struct guest *guest = guest_plan(NULL);
    struct answer answers[5] = {0};

    engine->ops->probe(engine, answered, &answers[0]);
    engine->ops->launch(engine, &guest->plan, stream_answered, &answers[1]);
    engine->ops->connect(engine, guest->name, stream_answered, &answers[2]);
    engine->ops->inspect(engine, guest->name, fate_answered, &answers[3]);
    engine->ops->list(engine, world.instance.text, names_answered, &answers[4]);
    engine->ops->free(engine);
    world.engine = rig->open();
    for (size_t i = 0; i < COUNT_OF(answers); i++)
        assert_true(answers[i].count == 1 && answers[i].err.kind);
    succeeded(ASK(probe, answered));
    for (size_t i = 0; i < COUNT_OF(answers); i++)
        assert_int_equal(answers[i].count, 1);
}

static void an_instance_lists_only_its_own(void **state)
{
    scoped_free char *volume = xasprintf("paddock-contract-%s", world.instance.text);
    scoped_free char *listed = xasprintf("%s " SNAPSHOT_PURPOSE " ", volume);
    const char *instance = world.instance.text;
    struct token stranger = token_random(16);
    struct guest *guest = guest_plan(has_volumes() ? volume : NULL);

    succeeded(guest_launch(guest));
    assert_true(is_listed(instance, guest));
    assert_string_equal(succeeded(ASK(list, stranger.text, names_answered)).text, "");
    if (!has_volumes())
        return;
    assert_string_equal(succeeded(ASK(list_volumes, instance, volumes_answered)).text, listed);
    assert_string_equal(succeeded(ASK(list_volumes, stranger.text, volumes_answered)).text, "");

    assert_int_not_equal(ASK(remove_volume, volume, answered).err.kind, 0);
    guest_remove(guest);
    AWAIT(ASK(remove_volume, volume, answered).err.kind == 0);
    assert_string_equal(succeeded(ASK(list_volumes, instance, volumes_answered)).text, "");
}

static void a_disk_goes_with_its_container(void **state)
{
    const char *instance = world.instance.text;

    world.policy->limits.workspace_on_disk = true;
    struct guest *guest = guest_plan(NULL);
    world.policy->limits.workspace_on_disk = false;
    succeeded(guest_launch(guest));
    assert_guest_answers(guest);
    if (!has_volumes())
        return;
    struct answer listed = succeeded(ASK(list_volumes, instance, volumes_answered));
    assert_contains(listed.text, " " WORKSPACE_PURPOSE " ");
    guest_remove(guest);
    AWAIT(!*succeeded(ASK(list_volumes, instance, volumes_answered)).text);
}

void host_plan_failure(struct sandbox_plan *plan)
{
    plan->program = "/usr/bin/sleep"; /* which complains that it has no operand */
}

void host_plan_starvation(struct sandbox_plan *plan)
{
    plan->program = "/bin/bash";
}

void host_starve(const char *name, struct engine_stream *stream)
{
    static const char script[] = "exec tail /dev/zero\n"; /* one line, which it keeps */

    bufferevent_write(stream->bytes, script, strlen(script));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, world_set_up, world_tear_down)

int engine_contract_run(const struct engine_rig *engine_rig)
{
    const struct CMUnitTest tests[] = {
        TEST(it_says_what_it_is_and_what_it_can_hold),
        TEST(a_guest_runs_until_it_is_removed),
        TEST(a_missing_image_is_not_found),
        TEST(a_missing_runtime_is_refused),
        TEST(a_guest_that_dies_at_its_start_is_heard),
        TEST(a_kill_from_outside_is_told_apart),
        TEST(running_out_of_memory_is_told_apart),
        TEST(what_is_gone_can_only_be_removed),
        TEST(a_guest_outlives_its_connections_and_its_daemon),
        TEST(an_engine_that_does_not_answer_is_unavailable),
        TEST(an_abandoned_launch_fails_and_can_be_removed),
        TEST(freeing_it_fails_each_call_once),
        TEST(an_instance_lists_only_its_own),
        TEST(a_disk_goes_with_its_container),
    };

    rig = engine_rig;
    signal(SIGPIPE, SIG_IGN);
    return sodium_init() < 0 ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
