#include "manager/session/samples.h"

#include "common/units.h"
#include "manager/session/internal.h"
#include "manager/session/survey.h"

/* A sample takes two readings, since the use of CPU is a difference. */
enum { READINGS_APART_MS = 100, MOST_SAMPLES = 60 };

struct sampling {
    struct session *session;
    struct caller caller;
    session_done_fn *done;
    void *arg;
    struct event *next_reading;
    struct operation *reading;
    int64_t first_ms, first_cpu_us; /* 0 before the first reading */
};

const struct usage_history *session_usage_history(const struct session *session)
{
    return &session->usage;
}

/* It reaches the disk with the session's next change, so that asking costs no write. */
static void history_add(struct usage_history *history, struct usage_sample sample)
{
    if (history->count >= MOST_SAMPLES) {
        history->count--;
        memmove(history->samples, history->samples + 1, history->count * sizeof sample);
    }
    history->samples = xrealloc(history->samples, (history->count + 1) * sizeof sample);
    history->samples[history->count++] = sample;
}

static struct usage_sample sample_of(const struct sampling *sampling,
                                     const struct guest_usage *usage)
{
    int64_t elapsed_ms = MAX(monotonic_ms() - sampling->first_ms, 1);
    double used_ms = (double)(usage->cpu_us - sampling->first_cpu_us) / 1000;
    double allowed_ms = (double)(elapsed_ms * sampling->session->limits.millicpus) / 1000;

    return (struct usage_sample){.at_ms = wall_ms(),
                                 .cpu_percent = MIN(MAX(100 * used_ms / allowed_ms, 0.0), 100.0),
                                 .memory_bytes = usage->memory_bytes,
                                 .workspace_bytes = usage->workspace_bytes};
}

void sampling_cancel(struct sampling *sampling)
{
    if (sampling->reading)
        operation_cancel(sampling->reading);
    event_free(sampling->next_reading);
    session_release(sampling->session);
    free(sampling);
}

static void sampling_finish(struct sampling *sampling, const struct error *err)
{
    sampling->done(err ? NULL : sampling->session, err, sampling->arg);
    sampling_cancel(sampling);
}

static void reading_taken(const struct guest_usage *usage, const struct error *err, void *arg)
{
    struct sampling *sampling = arg;

    sampling->reading = NULL;
    if (usage && !sampling->first_ms) {
        sampling->first_ms = monotonic_ms();
        sampling->first_cpu_us = usage->cpu_us;
        timer_start(sampling->next_reading, READINGS_APART_MS);
        return;
    }
    if (usage)
        history_add(&sampling->session->usage, sample_of(sampling, usage));
    sampling_finish(sampling, err);
}

static void reading_due(evutil_socket_t fd, short what, void *arg)
{
    struct sampling *sampling = arg;
    struct error err;

    if (session_is_alive(sampling->session) && sampling->session->state != SESSION_RUNNING) {
        sampling_finish(sampling, NULL);
        return;
    }
    sampling->reading =
        survey_usage(sampling->session, &sampling->caller, reading_taken, arg, &err);
    if (!sampling->reading)
        sampling_finish(sampling, &err);
}

struct sampling *sampling_start(struct session *session, const struct caller *caller,
                                session_done_fn *done, void *arg)
{
    struct sampling *sampling = xcalloc(1, sizeof *sampling);

    *sampling = (struct sampling){
        .session = session_retain(session), .caller = *caller, .done = done, .arg = arg};
    sampling->next_reading = evtimer_new(session->sessions->base, reading_due, sampling);
    event_schedule(sampling->next_reading);
    return sampling;
}
