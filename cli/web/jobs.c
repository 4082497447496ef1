/* Questions that are being worked on, and what their workers have told. */
#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "cli/web/web.h"
#include "cli/web/worker.h"
#include "common/screen.h"

enum { KEPT_OUTPUT = 16 * 1024, LONGEST_QUESTION = 1 << 20 };

struct job {
    char *thread, *status, *error;
    pid_t pid; /* 0 once it has ended */
    bool was_stopped;
    struct bufferevent *reports;
    int64_t steps, first;      /* how many the thread has, and had before the question */
    struct text words, output; /* of the step that is not saved yet */
    json_t *notices;
    LIST_ENTRY(job) link;
};

static struct job *job_find(const struct visit *visit)
{
    struct job *job;

    LIST_FOREACH(job, &visit->web->jobs, link) {
        if (equal(job->thread, visit->thread))
            break;
    }
    return job;
}

static void replace(char **kept, const char *text)
{
    free(*kept);
    *kept = xstrdup(text);
}

static void output_keep_end(struct text *output, struct span more)
{
    text_add_bytes(output, more.bytes, more.size);
    if (output->length > (size_t)2 * KEPT_OUTPUT) {
        memmove(output->bytes, output->bytes + output->length - KEPT_OUTPUT, KEPT_OUTPUT);
        text_cut(output, KEPT_OUTPUT);
    }
}

static void report_take(struct job *job, const json_t *report)
{
    int64_t steps = json_get_integer(report, "steps", 0);
    const char *status = json_get_text(report, "status", NULL);

    if (steps != job->steps)
        text_release(&job->output);
    if (steps != job->steps || status) /* the reply was saved, or is being asked for again */
        text_release(&job->words);
    job->steps = steps;
    if (status)
        replace(&job->status, status);
    if (json_object_get(report, "error"))
        replace(&job->error, json_get_text(report, "error", ""));
    if (json_object_get(report, "notice"))
        json_array_append(job->notices, json_object_get(report, "notice"));
    text_add(&job->words, json_get_text(report, "words", ""));
    output_keep_end(&job->output, span_of_json(json_object_get(report, "output")));
}

static void reports_arrived(struct bufferevent *reports, void *job)
{
    for (;;) {
        scoped_free char *line =
            evbuffer_readln(bufferevent_get_input(reports), NULL, EVBUFFER_EOL_LF);
        if (!line)
            return;
        scoped_json *report = json_loads(line, JSON_ALLOW_NUL, NULL);
        report_take(job, report);
    }
}

static void job_reap(struct job *job)
{
    int status = 0;

    bufferevent_free(job->reports);
    while (waitpid(job->pid, &status, 0) < 0 && errno == EINTR)
        ;
    job->pid = 0;
    if (status != 0)
        replace(&job->error, "the agent's process died; its earlier steps are saved, so ask again");
}

static void reports_ended(struct bufferevent *reports, short what, void *job)
{
    job_reap(job);
}

static void job_free(struct job *job)
{
    LIST_REMOVE(job, link);
    text_release(&job->words);
    text_release(&job->output);
    json_decref(job->notices);
    free(job->thread);
    free(job->status);
    free(job->error);
    free(job);
}

static bool job_start(struct visit *visit, const char *data_folder, const char *question,
                      size_t first, struct error *err)
{
    struct web *web = visit->web;
    int ends[2];

    if (pipe(ends) != 0)
        return error_set(err, ERR_UNAVAILABLE, "cannot start the agent: %s", strerror(errno));
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    pid_t pid = fork();
    if (pid == 0) {
        json_object_set_new(web->call->options, "thread", json_string_nocheck(visit->thread));
        json_object_set_new(web->call->options, "data", json_string_nocheck(data_folder));
        worker_run(web->call, question, ends[1]);
    }
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return error_set(err, ERR_UNAVAILABLE, "cannot start the agent; end some programs");
    }
    struct job *job = xcalloc(1, sizeof *job);
    evutil_make_socket_nonblocking(ends[0]);
    *job =
        (struct job){.thread = xstrdup(visit->thread),
                     .status = xstrdup("Starting"),
                     .pid = pid,
                     .first = (int64_t)first,
                     .reports = bufferevent_socket_new(web->base, ends[0], BEV_OPT_CLOSE_ON_FREE),
                     .notices = json_array()};
    bufferevent_setcb(job->reports, reports_arrived, NULL, reports_ended, job);
    bufferevent_enable(job->reports, EV_READ);
    LIST_INSERT_HEAD(&web->jobs, job, link);
    return true;
}

/* With no thread, it starts one. */
static char *thread_name_for(const struct visit *visit, size_t *step_count, struct error *err)
{
    scoped_thread *thread = thread_open(visit->thread, err);

    *step_count = thread ? thread->step_count : 0;
    return thread ? xstrdup(thread->name) : NULL;
}

bool web_ask(struct visit *visit, struct error *err)
{
    struct span body = visit_body(visit);
    struct job *earlier = job_find(visit);

    if (body.size == 0 || body.size > LONGEST_QUESTION || memchr(body.bytes, '\0', body.size) ||
        !utf8_is_valid(body.bytes, body.size))
        return error_set(err, ERR_INVALID,
                         "a question is text of up to 1 MiB; drop data as a file");
    if (earlier && earlier->pid)
        return error_set(err, ERR_CONFLICT, "this thread is still at work; wait, or stop it");
    scoped_free char *question = xstrndup(body.bytes, body.size);
    size_t first;
    scoped_free char *name = thread_name_for(visit, &first, err);
    scoped_free char *data_folder = name ? web_data_folder(visit, err) : NULL;
    visit->thread = name;
    if (!data_folder || !job_start(visit, data_folder, question, first, err))
        return false;
    if (earlier)
        job_free(earlier);
    return visit_reply_json(visit, HTTP_OK, json_pack("{s:s}", "thread", name));
}

bool web_progress(struct visit *visit, struct error *err)
{
    const struct job *job = job_find(visit);
    size_t size;

    if (!job)
        return visit_reply_json(visit, HTTP_OK, json_pack("{s:b}", "is_busy", false));
    scoped_free char *output = screen_render(text_string(&job->output), job->output.length, &size);
    return visit_reply_json(
        visit, HTTP_OK,
        JSON_OBJECT_OF({
            {"is_busy", json_boolean(job->pid)},
            {"was_stopped", json_boolean(job->was_stopped)},
            {"steps", json_integer(job->steps)},
            {"first", json_integer(job->first)},
            {"status", json_string(job->status)},
            {"words", job->words.length ? web_prose(job->words.bytes, (struct strings){0}) : NULL},
            {"output", json_text(output, size)},
            {"notices", json_incref(job->notices)},
            {"error", json_string(job->error)},
        }));
}

bool web_stop(struct visit *visit, struct error *err)
{
    struct job *job = job_find(visit);

    if (job && job->pid) {
        job->was_stopped = true;
        kill(job->pid, SIGINT);
    }
    return visit_reply_json(visit, HTTP_OK, json_object());
}

void web_jobs_end(struct web *web)
{
    struct job *job, *next;

    LIST_FOREACH(job, &web->jobs, link) {
        if (job->pid)
            kill(job->pid, SIGTERM);
    }
    for (job = LIST_FIRST(&web->jobs); job; job = next) {
        next = LIST_NEXT(job, link);
        while (job->pid)
            event_base_loop(web->base, EVLOOP_ONCE);
        job_free(job);
    }
}
