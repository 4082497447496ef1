#include "agent/core/agent.h"

#include <sys/stat.h>

#include "agent/core/context.h"
#include "agent/core/prompt.h"
#include "clients/c/arena_text.h"
#include "clients/c/interrupt.h"

enum {
    MAX_NUDGES = 3,          /* in a row, for replies that are empty or cut off */
    SMALLEST_CONTEXT = 2048, /* in tokens */
};

struct agent {
    struct agent_options options;
    char *data_folder;
    struct workspace workspace;
    struct toolbox toolbox;
    json_t *tools;
    int64_t last_input_tokens;
    const char *saved_session; /* the sandbox that the thread on disk knows of; or NULL */
};

/* Gives the thread the step, with any news for the model, and saves it. */
static bool agent_record(struct agent *agent, struct step step, struct error *err)
{
    struct thread *thread = agent->options.thread;
    struct text *news = &agent->workspace.news;

    if (news->length > 0 && step.message.role != ROLE_ASSISTANT) {
        text_cut(news, news->length - 1); /* its last line break */
        step.news = arena_text(&thread->arena, text_string(news));
        text_cut(news, 0);
    }
    thread_append(thread, &step);
    if (!thread_save(thread, err))
        return false;
    agent->saved_session = thread->workspace->session;
    return true;
}

static struct step result_step(const struct tool_call *call, const struct tool_answer *answer)
{
    return (struct step){.message = {.role = ROLE_TOOL,
                                     .text = answer->text,
                                     .call_id = call->id,
                                     .tool = call->name,
                                     .failed = answer->failed},
                         .products = answer->products};
}

/* Every call needs its result before the thread can go on, whatever ended the last turn. `why` must
 * outlast the thread. */
static void decline_open_calls(struct thread *thread, const char *why)
{
    size_t first_result = thread_newest_results(thread);
    struct tool_answer refusal = {.text = why, .failed = true};

    if (first_result == 0)
        return;
    struct tool_calls calls = thread->steps[first_result - 1].message.calls;
    for (size_t i = thread->step_count - first_result; i < calls.count; i++) {
        struct step step = result_step(&calls.items[i], &refusal);
        thread_append(thread, &step);
    }
}

static bool agent_find_data(struct agent *agent, struct error *err)
{
    struct thread *thread = agent->options.thread;
    const char *folder = agent->options.data_folder;
    struct stat status;

    if (!folder)
        folder = thread->data_folder ? thread->data_folder : "./data";
    agent->data_folder = realpath(folder, NULL);
    if (!agent->data_folder || stat(agent->data_folder, &status) != 0 || !S_ISDIR(status.st_mode))
        return error_set(err, ERR_INVALID,
                         "there is no folder %s; put your files there, or name their folder with "
                         "--data DIR",
                         folder);
    thread->data_folder = arena_text(&thread->arena, agent->data_folder);
    return true;
}

static bool agent_set_prompt(struct agent *agent, struct error *err)
{
    struct thread *thread = agent->options.thread;

    if (agent->options.instructions)
        thread->instructions = arena_text(&thread->arena, agent->options.instructions);
    scoped_free char *system = prompt_compose(thread->instructions, &agent->workspace.session, err);
    if (!system)
        return false;
    if (!equal(system, thread->system))
        context_mark_edited(thread);
    thread->system = arena_text(&thread->arena, system);
    return true;
}

struct agent *agent_start(const struct agent_options *options, struct error *err)
{
    struct agent *agent = xcalloc(1, sizeof *agent);
    struct thread *thread = options->thread;

    agent->options = *options;
    agent->tools = toolbox_declarations();
    agent->workspace = (struct workspace){.session = {.client = options->client},
                                          .record = thread->workspace,
                                          .store = thread->folder,
                                          .policy = options->policy,
                                          .observer = options->observer};
    agent->saved_session = thread->workspace->session;
    if (!agent_find_data(agent, err) || !workspace_ready(&agent->workspace, err) ||
        !agent_set_prompt(agent, err)) {
        agent_stop(agent, false);
        return NULL;
    }
    agent->toolbox = (struct toolbox){.data_folder = agent->data_folder,
                                      .out_folder = options->out_folder,
                                      .workspace = &agent->workspace,
                                      .observer = options->observer};
    return agent;
}

const char *agent_data_folder(const struct agent *agent)
{
    return agent->data_folder;
}

const char *agent_policy(const struct agent *agent)
{
    return agent->workspace.record->policy ? agent->workspace.record->policy : "";
}

void agent_stop(struct agent *agent, bool free_sandbox)
{
    if (!agent)
        return;
    const struct session_facts *held = agent->workspace.session.facts;
    bool can_be_found_again = held && equal(held->id, agent->saved_session);

    workspace_close(&agent->workspace, free_sandbox || !can_be_found_again);
    json_decref(agent->tools);
    free(agent->data_folder);
    free(agent);
}

static void agent_pass_text(const char *text, size_t length, void *arg)
{
    const struct agent *agent = arg;

    observe(agent->options.observer, on_text, text, length);
}

static void agent_pass_retry(const char *why, void *arg)
{
    const struct observer *observer = ((struct agent *)arg)->options.observer;

    observe(observer, on_reply_end, false);
    observe(observer, on_notice, why);
    observe(observer, on_waiting, "Waiting for the model");
}

/* Ollama drops the start of a long prompt and says nothing; its count of tokens stops growing. */
static void agent_count_tokens(struct agent *agent, struct token_count tokens,
                               struct agent_turn *turn)
{
    if (tokens.input >= SMALLEST_CONTEXT && tokens.input == agent->last_input_tokens)
        observe(agent->options.observer, on_notice,
                "The server seems to cut the conversation short. Give the model a larger context "
                "(for Ollama, set OLLAMA_CONTEXT_LENGTH).");
    agent->last_input_tokens = tokens.input;
    turn->tokens.input += tokens.input;
    turn->tokens.output += tokens.output;
}

/* Asks for one reply, giving up old detail for as long as the conversation does not fit. */
static enum model_outcome agent_consult(struct agent *agent, struct message *reply,
                                        struct error *err)
{
    struct thread *thread = agent->options.thread;
    struct model *model = agent->options.model;
    struct model_listener listener = {agent_pass_text, agent_pass_retry, agent};

    for (;;) {
        scoped_arena scratch = {0};
        struct conversation conversation =
            context_conversation(thread, model->sees_images, &scratch);

        conversation.tools = agent->tools;
        observe(agent->options.observer, on_waiting, "Thinking");
        enum model_outcome outcome =
            model_ask(model, &conversation, &listener, &thread->arena, reply, err);
        if (outcome != MODEL_OVERFLOW)
            return outcome;
        if (!context_shrink(thread)) {
            error_set(err, ERR_TOO_LARGE,
                      "the conversation does not fit the context of %s even when shortened; give "
                      "the model a larger context, or ask a narrower question",
                      model->label);
            return MODEL_FAILED;
        }
        agent_pass_retry("The conversation is too long for the model, so older parts are left out.",
                         agent);
    }
}

static bool agent_nudge(struct agent *agent, enum model_outcome outcome,
                        const struct message *reply, struct error *err)
{
    bool cut_off = outcome == MODEL_CUT_OFF;
    const char *nudge =
        cut_off ? "Your reply reached the output limit, and no tool call in it was run. Go on in "
                  "smaller steps; if you were answering, give the whole answer more briefly."
                : "Your reply was empty or could not be read. Call a tool, or give your answer.";

    observe(agent->options.observer, on_notice,
            cut_off ? "The reply reached the model's output limit; asking for a shorter one."
                    : "The model's reply was empty; asking again.");
    if (*reply->text)
        thread_append(agent->options.thread, &(struct step){.message = *reply});
    return agent_record(
        agent, (struct step){.message = {.role = ROLE_USER, .text = nudge}, .is_automatic = true},
        err);
}

static bool agent_carry_out(struct agent *agent, struct tool_calls calls, struct error *err)
{
    for (size_t i = 0; i < calls.count && !interrupt_pending(); i++) {
        const struct tool_call *call = &calls.items[i];
        struct tool_request request = {call->name, call->arguments, call->problem};
        struct tool_answer answer =
            toolbox_answer(&agent->toolbox, &request, &agent->options.thread->arena, err);
        if (!agent_record(agent, result_step(call, &answer), err) || answer.lacks_sandbox)
            return false;
    }
    return !interrupt_pending() || error_set(err, ERR_CONFLICT, "interrupted");
}

static bool agent_work(struct agent *agent, struct agent_turn *turn, struct error *err)
{
    for (int nudges = 0; turn->replies < agent->options.max_steps;) {
        struct message reply = {0};
        enum model_outcome outcome = agent_consult(agent, &reply, err);
        bool is_answer = outcome == MODEL_REPLIED && reply.calls.count == 0;

        observe(agent->options.observer, on_reply_end, is_answer);
        if (outcome == MODEL_FAILED)
            return false;
        turn->replies++;
        agent_count_tokens(agent, reply.tokens, turn);
        if (outcome != MODEL_REPLIED) {
            if (++nudges > MAX_NUDGES)
                return error_set(err, ERR_UNAVAILABLE,
                                 "%s gave %d empty or unfinished replies in a row; ask again, or "
                                 "try another --model",
                                 agent->options.model->label, nudges);
            if (!agent_nudge(agent, outcome, &reply, err))
                return false;
            continue;
        }
        nudges = 0;
        if (is_answer)
            turn->answer = reply.text;
        if (!agent_record(agent, (struct step){.message = reply}, err) ||
            !agent_carry_out(agent, reply.calls, err))
            return false;
        if (is_answer)
            return true;
    }
    return error_set(
        err, ERR_LIMIT,
        "no answer after %lld steps; go on with `agentctl ask --thread '%s' continue`, "
        "or allow more with --max-steps",
        (long long)turn->replies, agent->options.thread->name);
}

bool agent_ask(struct agent *agent, const char *question, struct agent_turn *turn,
               struct error *err)
{
    struct thread *thread = agent->options.thread;
    struct step step = {
        .message = {.role = ROLE_USER, .text = arena_text(&thread->arena, question)}};
    struct error unsaved;

    decline_open_calls(thread, "The program stopped before this call finished. It may or may "
                               "not have taken effect.");
    *turn = (struct agent_turn){.first_step = thread->step_count};
    if (!workspace_ready(&agent->workspace, err) || !workspace_refresh(&agent->workspace, err) ||
        !agent_record(agent, step, err))
        return false;

    bool answered = agent_work(agent, turn, err);
    decline_open_calls(thread, interrupt_pending() ? "Not run: the user interrupted." : "Not run.");
    workspace_prune(&agent->workspace);
    return thread_save(thread, answered ? err : &unsaved) && answered;
}
