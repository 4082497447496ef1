#include "cli/web/worker.h"

#include "cli/analysis.h"
#include "clients/c/interrupt.h"

enum { MOST_INHERITED = 4096 };

/* The client's notice of an outage takes no argument. */
static struct analysis analysis;
static FILE *server;

static void tell(const char *name, const char *text, size_t length)
{
    scoped_json *line = JSON_OBJECT_OF({
        {"steps", json_integer(analysis.thread ? (json_int_t)analysis.thread->step_count : 0)},
        {name, json_text(text, length)},
    });

    if (json_dumpf(line, server, JSON_COMPACT) != 0 || fputc('\n', server) < 0 || fflush(server))
        interrupt_raise();
}

static void on_outage(const char *text)
{
    tell("notice", text, strlen(text));
}

static void on_notice(const char *text, void *arg)
{
    on_outage(text);
}

static void on_waiting(const char *what, void *arg)
{
    tell("status", what, strlen(what));
}

static void on_text(const char *text, size_t length, void *arg)
{
    tell("words", text, length);
}

static void on_call(const char *tool, const json_t *arguments, void *arg)
{
    on_waiting("Working", arg);
}

static void on_output(bool is_stderr, const char *text, size_t length, void *arg)
{
    tell("output", text, length);
}

static void on_progress(const char *name, int64_t done, int64_t total, void *arg)
{
    scoped_free char *status =
        xasprintf("Copying %s: %d%%", name, (int)(100 * done / MAX(total, 1)));

    on_waiting(status, arg);
}

/* The page reads these three from the thread. */
static void on_reply_end(bool is_answer, void *arg)
{
}

static void on_chart(const char *path, const struct chart *chart, void *arg)
{
}

static void on_result(const char *summary, bool failed, void *arg)
{
}

static bool work(struct invocation *call, const char *question, struct error *err)
{
    static const struct observer observer = {.on_notice = on_notice,
                                             .on_waiting = on_waiting,
                                             .on_text = on_text,
                                             .on_reply_end = on_reply_end,
                                             .on_call = on_call,
                                             .on_output = on_output,
                                             .on_progress = on_progress,
                                             .on_chart = on_chart,
                                             .on_result = on_result};
    struct agent_turn turn;

    call->client = client_open(err); /* the server's own has lost its descriptors */
    if (!call->client)
        return false;
    call->client->on_outage = on_outage;
    analysis.observer = &observer;
    return analysis_begin(&analysis, call, err) && agent_ask(analysis.agent, question, &turn, err);
}

void worker_run(struct invocation *call, const char *question, int fd)
{
    struct error err;

    /* A connection that the server closes must not stay open here. */
    for (int other = STDERR_FILENO + 1; other < MOST_INHERITED; other++) {
        if (other != fd)
            close(other);
    }
    server = fdopen(fd, "w");
    if (!work(call, question, &err) && !interrupt_pending())
        tell("error", err.text, strlen(err.text));
    analysis_end(&analysis);
    _exit(0);
}
