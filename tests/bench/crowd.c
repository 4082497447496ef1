/* The daemon's real core on the fake engine, with as many live sessions as its argument says.
 * It prints what they cost, as JSON. */
#include <sodium.h>
#include <stdio.h>
#include <time.h>

#include "common/log.h"
#include "common/paths.h"
#include "common/units.h"
#include "manager/session/run.h"
#include "tests/unit/fake_daemon.h"

/* Long enough for a sweep, and for a reading of every session's CPU time. */
enum { REST_MS = 65000, RUNS = 1000 };

static struct fake_daemon world;
static const struct caller caller = {.tenant = DEFAULT_TENANT};

static double clock_ms(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

_Noreturn static void fail(const struct error *err)
{
    fprintf(stderr, "%s\n", err->text);
    exit(1);
}

static void answered(const struct error *err, bool *is_done)
{
    if (err)
        fail(err);
    *is_done = true;
}

static void opened(struct session *session, const struct error *err, void *arg)
{
    answered(err, arg);
}

static void ran(const struct run_reply *reply, const struct error *err, void *arg)
{
    answered(err, arg);
}

/* Sleeps only if the engine has nothing to answer. Gives the CPU time that the turn took. */
static double turn(void)
{
    double began_ms = clock_ms(CLOCK_THREAD_CPUTIME_ID);

    if (TAILQ_EMPTY(&world.fake.calls))
        event_base_loop(world.base, EVLOOP_ONCE);
    else
        fake_daemon_turn(&world);
    return clock_ms(CLOCK_THREAD_CPUTIME_ID) - began_ms;
}

static void session_add(void)
{
    bool is_done = false;
    struct error err;

    if (!session_open(world.sessions, &caller, &(struct session_options){0}, opened, &is_done,
                      &err))
        fail(&err);
    while (!is_done)
        turn();
}

/* A lease, a cell, the session's end, and a new warm sandbox. */
static json_t *runs_measure(void)
{
    static const struct run_handler handler = {.done = ran};
    const struct run_request request = {.cell = {.code = "1", .code_size = 1}};
    json_t *samples = json_array();
    struct error err;

    for (int i = 0; i < RUNS; i++) {
        double began_ms = clock_ms(CLOCK_THREAD_CPUTIME_ID);
        bool is_done = false;
        if (!run_start(world.sessions, &caller, &request, &handler, &is_done, &err))
            fail(&err);
        while (!is_done || !TAILQ_EMPTY(&world.fake.calls))
            turn();
        json_array_append_new(samples, json_real(clock_ms(CLOCK_THREAD_CPUTIME_ID) - began_ms));
    }
    return samples;
}

/* getrusage() would give the figure of the process that started this one, if that is higher. */
static double peak_memory_mib(void)
{
    static const char field[] = "VmHWM:";
    struct error err;
    scoped_free char *status = path_read("/proc/self/status", 64 * KIB, NULL, &err);

    return strtod(strstr(status, field) + strlen(field), NULL) / 1024;
}

int main(int argc, char **argv)
{
    double rest_ms = 0, longest_turn_ms = 0;
    int64_t count;

    if (argc != 2 || !integer_parse(argv[1], 1, 90000, &count) || sodium_init() < 0)
        return 2;
    log_set_level("error");
    fake_daemon_init(&world, 1024 * GIB * 1024, 1);
    world.fake.finishes_cells = true;
    fake_daemon_write(&world, "p.yaml", "image: i\npool: {warm: 4, max: 100000}");
    fake_daemon_start(&world);
    for (int64_t i = 0; i < count; i++)
        session_add();
    for (int64_t until_ms = monotonic_ms() + REST_MS; monotonic_ms() < until_ms;) {
        double turn_ms = turn();
        rest_ms += turn_ms;
        longest_turn_ms = MAX(longest_turn_ms, turn_ms);
    }
    double memory_mib = peak_memory_mib();

    scoped_json *costs = JSON_OBJECT_OF({
        {"run_ms", runs_measure()},
        {"rest_ms", json_real(rest_ms)},
        {"longest_turn_ms", json_real(longest_turn_ms)},
        {"memory_mib", json_real(memory_mib)},
    });
    json_dumpf(costs, stdout, 0);
    fake_daemon_stop(&world);
    fake_daemon_clear(&world);
    return 0;
}
