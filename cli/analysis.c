#include "cli/analysis.h"

#include "agent/core/figures.h"
#include "agent/core/thread_file.h"
#include "cli/terminal.h"
#include "clients/c/interrupt.h"
#include "clients/c/url.h"

enum { DEFAULT_MAX_STEPS = 30 };

static void previews_mention(const struct analysis *analysis)
{
    const struct session_facts *session = agent_session(analysis->agent);

    if (!session || !session->network.has_previews || analysis->view.is_quiet)
        return;
    if (equal(analysis->call->command->name, "chat"))
        terminal_print(stderr, STYLE_DIM,
                       "Preview /preview PORT, or agentctl sessions preview %s PORT\n",
                       session->id);
    else if (option_text(analysis->call, "thread"))
        terminal_print(stderr, STYLE_DIM, "Preview agentctl sessions preview %s PORT\n",
                       session->id);
    else
        terminal_print(stderr, STYLE_DIM,
                       "Preview needs --thread, or the sandbox ends with the answer\n");
}

static void analysis_introduce(const struct analysis *analysis)
{
    scoped_free char *endpoint = url_public(analysis->model->base_url);
    const char *data = analysis->thread->data_folder;

    terminal_print(stderr, STYLE_DIM, "Model   %s at %s\n", analysis->model->label, endpoint);
    if (!analysis->view.is_quiet)
        terminal_print(stderr, STYLE_DIM, "Data    %s\nThread  %s, in a sandbox of policy %s\n",
                       data ? data : "only what the sandbox can reach", analysis->thread->name,
                       agent_policy(analysis->agent));
    previews_mention(analysis);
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

    struct agent_options options = {
        .client = call->client,
        .model = analysis->model,
        .thread = analysis->thread,
        .observer = analysis->observer ? analysis->observer : &analysis->view.observer,
        .data_folder = option_text(call, "data"),
        .out_folder = out && *out ? out : NULL,
        .policy_advice = analysis->policy_advice,
        .policy = option_text(call, "policy"),
        .instructions = analysis->instructions,
        .keeps_sandbox = option_text(call, "thread") != NULL,
        .max_steps = option_count(call, "max-steps", DEFAULT_MAX_STEPS)};
    interrupt_catch();
    analysis->agent = agent_start(&options, err);
    if (!analysis->agent)
        return false;
    if (!analysis->observer)
        analysis_introduce(analysis);
    return true;
}

static json_t *turn_steps(const struct thread *thread, const struct agent_turn *turn)
{
    json_t *steps = json_array();

    for (size_t i = turn->first_step; i < thread->step_count; i++)
        json_array_append_new(steps, step_report(&thread->steps[i]));
    return steps;
}

static void analysis_print_json(const struct analysis *analysis, const struct agent_turn *turn,
                                struct strings unsupported, const struct error *failure)
{
    scoped_free char *endpoint = url_public(analysis->model->base_url);
    json_t *error = failure ? json_pack("{s:s,s:s}", "code", error_code(failure->kind), "message",
                                        failure->text)
                            : NULL;
    json_t *usage = JSON_OBJECT_OF({
        {"input_tokens", json_integer(turn->tokens.input)},
        {"output_tokens", json_integer(turn->tokens.output)},
    });
    scoped_json *report = JSON_OBJECT_OF({
        {"answer", json_or_null(json_string(turn->answer))},
        {"unsupported_figures", json_strings(unsupported)},
        {"error", json_or_null(error)},
        {"thread", json_string(analysis->thread->name)},
        {"session", json_or_null(json_string(analysis->thread->workspace->session))},
        {"model", json_string(analysis->model->label)},
        {"endpoint", json_span(span_of_text(endpoint))},
        {"usage", usage},
        {"steps", turn_steps(analysis->thread, turn)},
    });

    terminal_json(report);
}

static void warn_of_figures(struct strings unsupported)
{
    scoped_free char *warning = figures_warning(unsupported);

    if (warning)
        terminal_print(stderr, STYLE_WARN, "\n%s\n", warning);
}

bool analysis_ask(struct analysis *analysis, const char *question, struct error *err)
{
    int64_t started_ms = monotonic_ms();
    struct agent_turn turn;
    bool answered = agent_ask(analysis->agent, question, &turn, err);
    scoped_arena arena = {0};
    struct strings unsupported =
        turn.answer
            ? figures_unsupported(analysis->thread, analysis->thread->step_count - 1, &arena)
            : (struct strings){0};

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
    if (turn.replies > 0 && !analysis->view.is_quiet)
        terminal_print(stderr, STYLE_DIM, "\n%lld step%s, %lld tokens in, %lld out, %.1f s\n",
                       (long long)turn.replies, turn.replies == 1 ? "" : "s",
                       (long long)turn.tokens.input, (long long)turn.tokens.output,
                       (double)(monotonic_ms() - started_ms) / 1000);
    fflush(stdout);
    return answered;
}

void analysis_end(struct analysis *analysis)
{
    agent_stop(analysis->agent);
    thread_release(&analysis->thread);
    model_release(&analysis->model);
    agent_view_release(&analysis->view);
    free(analysis->instructions);
}
