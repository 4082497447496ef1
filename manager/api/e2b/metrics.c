/* A sandbox is measured when it is asked about, twice, since CPU use is a difference. The latest
 * measurements are kept, so that a later request can name a span of time. */
#include "common/units.h"
#include "common/wire/timer.h"
#include "manager/api/e2b/e2b.h"
#include "manager/session/survey.h"

enum { READINGS_APART_MS = 100, MOST_KEPT = 60 };

struct measuring {
    struct http_request *request;
    struct operation *operation;
    struct event *second_reading;
    int64_t start_s, end_s;
    int64_t first_ms, first_cpu_us; /* 0 before the first reading */
};

static void measuring_free(void *arg)
{
    struct measuring *measuring = arg;

    if (measuring->operation)
        operation_cancel(measuring->operation);
    event_free(measuring->second_reading);
    free(measuring);
}

static void history_reply(const struct measuring *measuring, const struct session *session)
{
    json_t *wanted = json_array(), *sample;
    size_t index;

    json_array_foreach(json_object_get(session_door_notes(session), "metrics"), index, sample) {
        int64_t at_s = json_get_integer(sample, "timestampUnix", 0);
        if (at_s >= measuring->start_s && at_s <= measuring->end_s)
            json_array_append(wanted, sample);
    }
    http_reply_json(measuring->request, 200, wanted);
}

static json_int_t amount_of(const json_t *usage, const char *name)
{
    return MAX(json_get_integer(usage, name, 0), 0);
}

static void history_add(const struct measuring *measuring, struct session *session,
                        const json_t *usage)
{
    const struct limits *limits = session_limits(session);
    json_t *kept = json_object_get(session_door_notes(session), "metrics");
    json_t *history = kept ? json_copy(kept) : json_array();
    double used_ms = (double)(amount_of(usage, "cpu_us") - measuring->first_cpu_us) / 1000;
    double allowed_ms =
        (double)(MAX(monotonic_ms() - measuring->first_ms, 1) * limits->millicpus) / 1000;
    int64_t now_ms = wall_ms();

    if (json_array_size(history) == MOST_KEPT)
        json_array_remove(history, 0);
    json_array_append_new(
        history,
        json_pack("{s:o,s:I,s:I,s:f,s:I,s:I,s:i,s:I,s:I}", "timestamp", json_time(now_ms),
                  "timestampUnix", (json_int_t)(now_ms / 1000), "cpuCount", e2b_cpu_count(limits),
                  "cpuUsedPct", MIN(MAX(100 * used_ms / allowed_ms, 0.0), 100.0), "memUsed",
                  amount_of(usage, "memory_bytes"), "memTotal", (json_int_t)limits->memory,
                  "memCache", 0, "diskUsed", amount_of(usage, "workspace_bytes"), "diskTotal",
                  (json_int_t)limits->workspace));
    session_note(session, api_caller(measuring->request), "metrics", history);
}

static void usage_read(json_t *usage, const struct error *err, void *arg)
{
    struct measuring *measuring = arg;
    struct session *session;

    measuring->operation = NULL;
    if (usage && !measuring->first_ms) {
        measuring->first_ms = monotonic_ms();
        measuring->first_cpu_us = amount_of(usage, "cpu_us");
        timer_start(measuring->second_reading, READINGS_APART_MS);
        return;
    }
    if (err) {
        http_reply_error(measuring->request, err);
    } else if ((session = e2b_sandbox(measuring->request))) {
        history_add(measuring, session, usage);
        history_reply(measuring, session);
    }
    measuring_free(measuring);
}

static void reading_take(evutil_socket_t fd, short what, void *arg)
{
    static const struct call_handler handler = {.done = usage_read};
    struct measuring *measuring = arg;
    struct session *session = e2b_sandbox(measuring->request);
    struct error err;

    if (session && session_is_paused(session))
        history_reply(measuring, session);
    else if (session && !(measuring->operation = survey_usage(
                              session, api_caller(measuring->request), &handler, arg, &err)))
        http_reply_error(measuring->request, &err);
    if (!measuring->operation)
        measuring_free(measuring);
}

void e2b_metrics(struct http_request *request)
{
    int64_t start_s = 0, end_s = INT64_MAX;
    struct error err;

    if (!query_number(request, "start", 0, INT64_MAX, &start_s, &err) ||
        !query_number(request, "end", 0, INT64_MAX, &end_s, &err)) {
        http_reply_error(request, &err);
        return;
    }
    struct measuring *measuring = xcalloc(1, sizeof *measuring);
    *measuring = (struct measuring){.request = request, .start_s = start_s, .end_s = end_s};
    measuring->second_reading = evtimer_new(http_loop(request), reading_take, measuring);
    http_on_abandoned(request, measuring_free, measuring);
    reading_take(-1, 0, measuring);
}
