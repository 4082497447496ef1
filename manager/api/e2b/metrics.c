/* A sandbox is measured when it is asked about. The reply has that sample and the earlier ones. */
#include "manager/api/e2b/e2b.h"
#include "manager/session/samples.h"

struct span_of_time {
    int64_t start_s, end_s;
};

static bool span_read(const struct http_request *request, struct span_of_time *span,
                      struct error *err)
{
    *span = (struct span_of_time){0, INT64_MAX};
    return query_number(request, "start", 0, INT64_MAX, &span->start_s, err) &&
           query_number(request, "end", 0, INT64_MAX, &span->end_s, err);
}

static json_t *sample_describe(const struct usage_sample *sample, const struct limits *limits)
{
    return JSON_OBJECT_OF({
        {"timestamp", json_time(sample->at_ms)},
        {"timestampUnix", json_integer(sample->at_ms / 1000)},
        {"cpuCount", json_integer(e2b_cpu_count(limits))},
        {"cpuUsedPct", json_real(sample->cpu_percent)},
        {"memUsed", json_integer(sample->memory_bytes)},
        {"memTotal", json_integer(limits->memory)},
        {"memCache", json_integer(0)},
        {"diskUsed", json_integer(sample->workspace_bytes)},
        {"diskTotal", json_integer(limits->workspace)},
    });
}

static void sampled(struct session *session, const struct error *err, void *arg)
{
    struct span_of_time span;
    struct error checked_already;

    if (api_refused(arg, err))
        return;
    const struct usage_history *history = session_usage_history(session);
    json_t *samples = json_array();

    span_read(arg, &span, &checked_already);
    for (size_t i = 0; i < history->count; i++) {
        int64_t at_s = history->samples[i].at_ms / 1000;
        if (at_s >= span.start_s && at_s <= span.end_s)
            json_array_append_new(samples,
                                  sample_describe(&history->samples[i], session_limits(session)));
    }
    http_reply_json(arg, 200, samples);
}

static void sampling_abandoned(void *arg)
{
    sampling_cancel(arg);
}

void e2b_metrics(struct http_request *request)
{
    struct span_of_time span;
    struct error err;

    if (!span_read(request, &span, &err)) {
        http_reply_error(request, &err);
        return;
    }
    struct session *session = e2b_sandbox(request);
    if (session)
        http_on_abandoned(request, sampling_abandoned,
                          sampling_start(session, api_caller(request), sampled, request));
}
