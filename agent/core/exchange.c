#include "agent/core/exchange.h"

#include "agent/core/figures.h"
#include "clients/c/save.h"

/* By its saved name, whatever the ending, since a Plotly figure has two. */
static bool is_named(const struct kept_chart *chart, const char *answer)
{
    const char *name = path_last_name(chart->path);
    scoped_free char *stem = xasprintf("%.*s.", (int)strcspn(name, "."), name);

    return answer && strstr(answer, stem);
}

static bool is_same_chart(const struct kept_chart *chart, const struct kept_chart *other)
{
    return (chart->title && equal(chart->title, other->title)) ||
           (chart->digest && equal(chart->digest, other->digest));
}

/* Charts of one cell were all meant, however alike. */
static bool is_drawn_again(const struct kept_chart *chart, const struct step *later,
                           const struct step *end)
{
    for (; later < end; later++) {
        for (size_t i = 0; i < later->products.chart_count; i++) {
            if (is_same_chart(chart, &later->products.charts[i]))
                return true;
        }
    }
    return false;
}

static void charts_choose(struct exchange *exchange, const struct step *steps, bool by_name)
{
    const struct step *end = steps + exchange->end;

    for (const struct step *step = steps + exchange->first; step < end; step++) {
        for (size_t i = 0; i < step->products.chart_count; i++) {
            const struct kept_chart *chart = &step->products.charts[i];
            if (by_name ? is_named(chart, exchange->answer) : !is_drawn_again(chart, step + 1, end))
                exchange->charts[exchange->chart_count++] = chart;
        }
    }
}

struct exchange exchange_at(const struct thread *thread, size_t first, struct arena *arena)
{
    struct exchange exchange = {.first = first, .end = first + 1};
    size_t chart_count = 0;

    for (; exchange.end < thread->step_count && !step_is_question(&thread->steps[exchange.end]);
         exchange.end++) {
        exchange.call_count += thread->steps[exchange.end].message.calls.count;
        chart_count += thread->steps[exchange.end].products.chart_count;
    }
    const struct message *last = &thread->steps[exchange.end - 1].message;
    if (last->role == ROLE_ASSISTANT && last->calls.count == 0) {
        exchange.answer = last->text;
        exchange.unsupported = figures_unsupported(thread, exchange.end - 1, arena);
    }
    exchange.charts = arena_array(arena, chart_count, sizeof(const struct kept_chart *));
    charts_choose(&exchange, thread->steps, true);
    if (exchange.chart_count == 0)
        charts_choose(&exchange, thread->steps, false);
    return exchange;
}
