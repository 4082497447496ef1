#include "cli/analysis.h"

#include "agent/core/figures.h"
#include "cli/terminal.h"
#include "clients/c/interrupt.h"
#include "clients/c/url.h"

enum { DEFAULT_MAX_STEPS = 30 };

static void analysis_introduce(const struct analysis *analysis)
{
    scoped_free char *endpoint = url_public(analysis->model->base_url);

    terminal_print(stderr, STYLE_DIM, "Model   %s at %s\n", analysis->model->label, endpoint);
    if (!analysis->view.is_quiet)
        terminal_print(stderr, STYLE_DIM, "Data    %s\nThread  %s, in a sandbox of policy %s\n",
                       agent_data_folder(analysis->agent), analysis->thread->name,
                       agent_policy(analysis->agent));
}

bool analysis_begin(struct analysis *analysis, const struct invocation *call, struct error *err)
{
    const char *system = option_text(call, "system"), *out = option_text(call, "out");

    analysis->call = call;
    analysis->view = (struct agent_view){.streams_answer =
                                             terminal_is_live(stdout) && !option_flag(call, "json"),
                                         .is_quiet = option_flag(call, "quiet"),
                                         .is_verbose = option_flag(call, "verbose")};
    agent_view_init(&analysis->view);
    analysis->instructions = system ? operand_read_text(system, err) : NULL;
    if (system && !analysis->instructions)
        return false;
    analysis->model = model_choose(option_text(call, "model"), err);
    if (!analysis->model)
        return false;
    analysis->thread = thread_open(option_text(call, "thread"), err);
    if (!analysis->thread)
        return false;
    if (option_flag(call, "no-images"))
        analysis->model->sees_images = false;

    struct agent_options options = {.client = call->client,
                                    .model = analysis->model,
                                    .thread = analysis->thread,
                                    .observer = &analysis->view.observer,
                                    .data_folder = option_text(call, "data"),
                                    .out_folder = out && *out ? out : "output",
                                    .policy = option_text(call, "policy"),
                                    .instructions = analysis->instructions,
                                    .max_steps =
                                        option_count(call, "max-steps", DEFAULT_MAX_STEPS)};
    interrupt_catch();
    analysis->agent = agent_start(&options, err);
    if (!analysis->agent)
        return false;
    analysis_introduce(analysis);
    return true;
}

/* The turn's messages, without what only the model's server or the thread's folder can use. */
static json_t *turn_steps(const struct thread *thread, const struct agent_turn *turn)
{
    static const char *const internal[] = {"raw", "history_edited", "shortened", "omitted"};
    json_t *steps = json_array();

    for (size_t i = turn->first_message; i < json_array_size(thread->messages); i++) {
        json_t *step = json_copy(json_array_get(thread->messages, i));
        for (size_t field = 0; field < COUNT_OF(internal); field++)
            json_object_del(step, internal[field]);
        json_array_append_new(steps, step);
    }
    return steps;
}

static void analysis_print_json(const struct analysis *analysis, const struct agent_turn *turn,
                                json_t *unsupported, const struct error *failure)
{
    scoped_free char *endpoint = url_public(analysis->model->base_url);
    json_t *error = failure ? json_pack("{s:s,s:s}", "code", error_code(failure->kind), "message",
                                        failure->text)
                            : NULL;
    scoped_json *report = json_pack(
        "{s:s?,s:O,s:o?,s:s,s:s,s:o,s:{s:I,s:I},s:o}", "answer", turn->answer,
        "unsupported_figures", unsupported, "error", error, "thread", analysis->thread->name,
        "model", analysis->model->label, "endpoint", json_text(endpoint, strlen(endpoint)), "usage",
        "input_tokens", (json_int_t)turn->input_tokens, "output_tokens",
        (json_int_t)turn->output_tokens, "steps", turn_steps(analysis->thread, turn));

    terminal_json(report);
}

static void warn_of_figures(const json_t *unsupported)
{
    const json_t *figure;
    size_t i;

    json_array_foreach(unsupported, i, figure)
        terminal_print(
            stderr, STYLE_WARN, "%s%s%s",
            i ? "; " : "\nCheck these figures, which no cell printed: ", json_string_value(figure),
            i + 1 == json_array_size(unsupported) ? "\n" : "");
}

bool analysis_ask(struct analysis *analysis, const char *question, struct error *err)
{
    int64_t started_ms = monotonic_ms();
    struct agent_turn turn;
    bool answered = agent_ask(analysis->agent, question, &turn, err);
    scoped_json *unsupported =
        figures_unsupported(turn.answer ? turn.answer : "", analysis->thread->messages);

    if (option_flag(analysis->call, "json")) {
        analysis_print_json(analysis, &turn, unsupported, answered ? NULL : err);
    } else if (turn.answer && !analysis->view.streams_answer) {
        terminal_print(stderr, STYLE_PLAIN, "%s", analysis->view.is_quiet ? "" : "\n");
        terminal_print(stdout, STYLE_PLAIN, "%s%s", turn.answer,
                       ends_with(turn.answer, "\n") ? "" : "\n");
    }
    warn_of_figures(unsupported);
    if (interrupt_pending())
        terminal_notice("\nStopped.");
    if (turn.steps > 0 && !analysis->view.is_quiet)
        terminal_print(stderr, STYLE_DIM, "\n%lld step%s, %lld tokens in, %lld out, %.1f s\n",
                       (long long)turn.steps, turn.steps == 1 ? "" : "s",
                       (long long)turn.input_tokens, (long long)turn.output_tokens,
                       (double)(monotonic_ms() - started_ms) / 1000);
    fflush(stdout);
    return answered;
}

void analysis_end(struct analysis *analysis)
{
    if (analysis->agent)
        agent_stop(analysis->agent, !option_text(analysis->call, "thread"));
    thread_release(&analysis->thread);
    model_release(&analysis->model);
    agent_view_release(&analysis->view);
    free(analysis->instructions);
}
