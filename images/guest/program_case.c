/* One case of the program, alone in a sandbox that is as it was at the start. Its reply comes only
 * when all of its processes are gone, so none of them ever sees the next case's input. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>

#include "images/guest/capture.h"
#include "images/guest/crowding.h"
#include "images/guest/disk.h"
#include "images/guest/fork_server.h"
#include "images/guest/gather.h"
#include "images/guest/gauge.h"
#include "images/guest/pause.h"
#include "images/guest/program.h"
#include "images/guest/requests.h"
#include "images/guest/reset.h"
#include "images/guest/terms.h"
#include "images/guest/usage.h"

enum {
    READING_MS = 10,
    CROWDING_MS = 100, /* between readings of that, which cost more */
    SWEEP_MS = 1,
    LINGER_MS = 500,    /* as for a command */
    REAPING_MS = 20,    /* then a fork server is swept away with what it keeps */
    FORKING_MS = 20000, /* for it to start, on a crowded host */
    SMALL_READ = 4096,
};

enum case_state {
    CASE_NONE,
    CASE_PREPARING, /* whatever ran before it is dying */
    CASE_RUNNING,
    CASE_LINGERING, /* it has exited, and its output may yet close */
    CASE_SWEEPING,  /* what it left is dying */
};

static struct program_case {
    enum case_state state;
    json_t *request;
    struct stream *stream; /* only while it is PREPARING; then that follows the journal */
    int input;
    bool is_placed; /* the files are, while the fork server forks */
    struct alarm *alarm;
    struct child *child;      /* NULL if it is a fork server's */
    struct event *outputs[2]; /* NULL once closed */
    struct capture captures[2];
    struct journal *journal;
    struct gauge gauge;
    struct crowding crowding;
    int64_t began_ms, exited_ms;
    int64_t patience_ends_ms; /* with the fork server, while it is PREPARING or SWEEPING */
    struct child_exit exit;
    const char *verdict; /* the limit that it passed first; or NULL */
} current;

static void case_forget(void)
{
    for (int i = 0; i < 2; i++)
        watch_close(&current.outputs[i]);
    fd_release(&current.input);
    alarm_free(current.alarm);
    child_free(current.child);
    crowding_clear(&current.crowding);
    journal_release(current.journal);
    json_decref(current.request);
    current = (struct program_case){0};
}

static bool is_past(const char *limit, int64_t used)
{
    return used > json_get_integer(current.request, limit, INT64_MAX);
}

/* What it would have taken on a quiet host, so that a verdict does not depend on the load. */
static int64_t own_time_ms(int64_t now_ms)
{
    return now_ms - current.began_ms - current.crowding.lost_us / 1000;
}

static void crowding_follow(int64_t now_ms)
{
    int64_t elapsed_ms = now_ms - current.began_ms;

    if (elapsed_ms - current.crowding.elapsed_us / 1000 >= CROWDING_MS ||
        is_past("timeout_ms", own_time_ms(now_ms)))
        crowding_read(&current.crowding, elapsed_ms * 1000, current.gauge.cpu_us, false);
}

static const char *limit_passed(int64_t now_ms)
{
    if (current.gauge.has_starved || is_past("memory_bytes", current.gauge.peak_bytes))
        return "out_of_memory";
    if (is_past("cpu_ms", current.gauge.cpu_us / 1000))
        return "cpu_timeout";
    if (is_past("timeout_ms", own_time_ms(now_ms)) ||
        is_past("longest_ms", now_ms - current.began_ms))
        return "timeout";
    return NULL;
}

static const char *case_status(void)
{
    const char *verdict = current.verdict ? current.verdict : limit_passed(current.exited_ms);

    if (verdict)
        return verdict;
    if (current.exit.signal)
        return "crashed";
    return current.exit.code ? "error" : "ok";
}

/* How many bytes it took, if any. */
static ssize_t output_read(int index)
{
    static char chunk[64 * 1024];
    ssize_t count = read(event_get_fd(current.outputs[index]), chunk, sizeof chunk);

    if (count > 0)
        capture_add(&current.captures[index], chunk, (size_t)count);
    else if (count == 0 || errno != EAGAIN)
        watch_close(&current.outputs[index]);
    return count;
}

static void case_finish(void)
{
    gauge_finish(&current.gauge, &current.exit);
    if (fork_server_state() == FORK_SERVER_EMPTY)
        fork_server_fork();
    for (int i = 0; i < 2; i++) {
        while (current.outputs[i] && output_read(i) > 0)
            continue;
        capture_finish(&current.captures[i]);
    }
    journal_finish(current.journal,
                   json_pack("{s:s,s:i,s:i,s:b,s:I,s:I,s:I,s:I}", "status", case_status(),
                             "exit_code", current.exit.code, "signal", current.exit.signal,
                             "truncated",
                             current.captures[0].dropped || current.captures[1].dropped,
                             "duration_ms", (json_int_t)own_time_ms(current.exited_ms), "cpu_ms",
                             (json_int_t)(current.gauge.cpu_us / 1000), "peak_kb",
                             (json_int_t)(current.gauge.peak_bytes / KIB), "cpu_us",
                             (json_int_t)usage_cpu_us()));
    case_forget();
}

static void output_ready(evutil_socket_t fd, short what, void *arg)
{
    int index = current.outputs[1] && fd == event_get_fd(current.outputs[1]);
    ssize_t count = output_read(index);

    /* Waking for every line would take the program's CPU, so small writes collect until the next
     * reading. */
    if (count > 0 && count < SMALL_READ && current.state == CASE_RUNNING)
        event_del(current.outputs[index]);
    if (!current.outputs[index] && current.state == CASE_LINGERING)
        alarm_start(current.alarm, 0);
}

static void sweep_begin(void)
{
    current.state = CASE_SWEEPING;
    current.patience_ends_ms = unpaused_ms() + REAPING_MS;
    alarm_start(current.alarm, 0);
}

static void case_exited(const struct child_exit *exit, void *arg)
{
    current.state = CASE_LINGERING;
    current.exit = *exit;
    current.exited_ms = unpaused_ms();
    gauge_read(&current.gauge);
    crowding_read(&current.crowding, (current.exited_ms - current.began_ms) * 1000,
                  current.gauge.cpu_us, true);
    for (int i = 0; i < 2; i++) {
        if (current.outputs[i])
            output_read(i);
    }
    if (current.outputs[0] || current.outputs[1])
        alarm_start(current.alarm, 0);
    else
        sweep_begin();
}

static bool is_in_fork_server(void)
{
    return fork_server_state() == FORK_SERVER_RUNNING || fork_server_state() == FORK_SERVER_REAPING;
}

static void case_kill(void)
{
    if (current.child)
        child_kill(current.child, NULL);
    else if (is_in_fork_server())
        fork_server_kill_case();
}

static void case_watch(void)
{
    bool is_running = current.state == CASE_RUNNING;
    int64_t now_ms = is_running ? unpaused_ms() : current.exited_ms;

    for (int i = 0; i < 2; i++) {
        if (current.outputs[i])
            event_add(current.outputs[i], NULL);
    }
    gauge_read(&current.gauge);
    if (is_running && !current.verdict)
        crowding_follow(now_ms);
    if (!current.verdict)
        current.verdict = limit_passed(now_ms);
    if (current.verdict)
        case_kill();
    if (!is_running && ((!current.outputs[0] && !current.outputs[1]) ||
                        unpaused_ms() - current.exited_ms >= LINGER_MS))
        sweep_begin();
    else
        alarm_start(current.alarm, READING_MS);
}

static bool case_spawn(json_t *env)
{
    const json_t *arguments = json_object_get(current.request, "args");
    scoped_free const char **argv = program_argv(arguments);
    bool is_forked = fork_server_state() == FORK_SERVER_READY, has_begun = false;
    struct child_spec spec = {.argv = argv,
                              .env = {env},
                              .folder = WORKSPACE,
                              .fds = {current.input, -1, -1, -1},
                              .leads_no_group = true};
    int ends[2];

    for (int i = 0; i < 2 && pipe2(ends, O_CLOEXEC) == 0; i++) {
        current.outputs[i] = watch_open(ends[0], output_ready, NULL);
        spec.fds[i + 1] = ends[1];
    }
    if (!is_forked)
        malloc_trim(0); /* a process's peak starts at the size of the one that forked it */
    current.gauge = gauge_start();
    current.crowding = crowding_start();
    current.began_ms = unpaused_ms();
    if (current.outputs[1] && is_forked) {
        crowding_read(&current.crowding, 0, 0, false); /* the server's waits so far do not count */
        has_begun = fork_server_run(spec.fds, arguments);
    } else if (current.outputs[1]) {
        current.child = child_spawn(&spec, case_exited, NULL);
        has_begun = current.child != NULL;
    }
    fd_release(&spec.fds[1]);
    fd_release(&spec.fds[2]);
    return has_begun;
}

/* A failure closes the stream, which forgets the case. */
static bool sandbox_is_reset(void)
{
    if (reset_sandbox())
        return true;
    stream_fail(current.stream, "unavailable", "cannot reset the sandbox for a case: %s",
                strerror(errno));
    return false;
}

static void case_begin(json_t *env)
{
    size_t limit = (size_t)json_get_integer(current.request, "output_limit", 0);

    if (!case_spawn(env)) {
        stream_fail_errno(current.stream, "start", "the program");
        return;
    }
    current.state = CASE_RUNNING;
    current.journal = journal_new();
    for (int i = 0; i < 2; i++)
        current.captures[i] = (struct capture){
            .journal = current.journal, .type = i ? FRAME_STDERR : FRAME_DATA, .limit = limit};
    journal_follow(current.journal, current.stream);
    current.stream = NULL;
    alarm_start(current.alarm, READING_MS);
}

static void fork_server_changed(void)
{
    if (current.state == CASE_PREPARING || current.state == CASE_SWEEPING)
        alarm_start(current.alarm, 0);
}

static void case_prepare_afresh(json_t *env)
{
    static const struct fork_server_handler handler = {case_exited, fork_server_changed};

    if (!processes_sweep()) {
        alarm_start(current.alarm, SWEEP_MS);
        return;
    }
    if (!sandbox_is_reset())
        return;
    if (fork_server_may_start() && program_suits_fork_server(env)) {
        scoped_free const char **argv = program_argv(NULL);
        fork_server_start(argv, env, &handler);
        alarm_start(current.alarm, 0);
    } else if (program_place(current.stream)) {
        case_begin(env);
    }
}

static void case_prepare(void)
{
    enum fork_server_state server = fork_server_state();
    int64_t patience_ms = current.patience_ends_ms - unpaused_ms();
    scoped_json *env = lease_environment();

    if (!current.is_placed && fork_server_is_alone()) {
        if (!sandbox_is_reset() || !program_place(current.stream))
            return;
        current.is_placed = true;
    }
    if (patience_ms > 0 && (server == FORK_SERVER_STARTING || server == FORK_SERVER_FORKING)) {
        alarm_start(current.alarm, patience_ms);
        return;
    }
    if (current.is_placed) {
        disk_work_begins(); /* which may change the fork's limits */
        if (fork_server_is_alone() && fork_server_is_intact(env)) {
            case_begin(env);
            return;
        }
    }
    current.is_placed = false;
    fork_server_give_up();
    case_prepare_afresh(env);
}

/* True once nothing of the case's is alive. */
static bool case_sweep(void)
{
    if (fork_server_state() == FORK_SERVER_EMPTY)
        return true;
    if (is_in_fork_server() && unpaused_ms() < current.patience_ends_ms) {
        fork_server_kill_case();
        return false;
    }
    fork_server_give_up();
    return processes_sweep();
}

static void alarm_rang(void *arg)
{
    if (current.state == CASE_RUNNING || current.state == CASE_LINGERING)
        case_watch();
    else if (current.state == CASE_PREPARING)
        case_prepare();
    else if (case_sweep())
        case_finish();
    else
        alarm_start(current.alarm, SWEEP_MS);
}

static void preparation_closed(struct stream *stream)
{
    case_forget();
}

static void input_received(struct stream *stream, json_t *request, const char *bytes, size_t size)
{
    static const struct stream_handler handler = {.closed = preparation_closed};

    if (!program_is_loaded() || current.state != CASE_NONE) {
        stream_fail(stream, "conflict", "a case needs a program, and no other case under way");
        return;
    }
    int input = sealed_file("stdin", bytes, size);
    if (input < 0) {
        stream_fail_errno(stream, "keep", "the case's input");
        return;
    }
    current = (struct program_case){.state = CASE_PREPARING,
                                    .request = json_incref(request),
                                    .stream = stream,
                                    .input = input,
                                    .patience_ends_ms = unpaused_ms() + FORKING_MS,
                                    .alarm = alarm_new(alarm_rang, NULL)};
    stream_adopt(stream, &handler, NULL);
    alarm_start(current.alarm, 0);
}

void request_program_run(struct stream *stream, json_t *request)
{
    stream_gather(stream, request, input_received);
}
