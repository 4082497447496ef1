#include "agent/core/agent.h"

#include "agent/core/briefing.h"
#include "agent/core/context.h"
#include "agent/core/folders.h"
#include "agent/core/prompt.h"
#include "agent/core/software.h"
#include "clients/c/arena_text.h"
#include "clients/c/interrupt.h"

enum {
    MAX_NUDGES = 3,          /* in a row, for replies that are empty or cut off */
    SMALLEST_CONTEXT = 2048, /* in tokens */
};

struct agent {
    struct agent_options options;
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
    struct text *news = &thread->workspace->news;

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

static bool agent_note_software(struct agent *agent, struct error *err)
{
    struct thread *thread = agent->options.thread;
    scoped_free char *software = software_describe(&agent->workspace.session, err);

    if (software)
        thread->software = arena_text(&thread->arena, software);
    return software != NULL;
}

static bool agent_set_prompt(struct agent *agent, struct error *err)
{
    struct thread *thread = agent->options.thread;

    if (agent->options.instructions)
        thread->instructions = arena_text(&thread->arena, agent->options.instructions);
    if (!agent_note_software(agent, err))
        return false;
    scoped_free char *system =
        prompt_compose(thread->instructions, agent->workspace.session.facts, thread->software);
    if (!equal(system, thread->system))
        context_mark_edited(thread);
    thread->system = arena_text(&thread->arena, system);
    return true;
}

/* The data need not be in a folder if the policy mounts some, or opens a way to some. */
static bool agent_check_data(const struct agent *agent, struct error *err)
{
    const struct thread *thread = agent->options.thread;
    const struct session_facts *facts = agent->workspace.session.facts;

    return thread->data_folder || thread->step_count > 0 || facts->datasets.count > 0 ||
           facts->network.service_count > 0 || facts->network.hosts.count > 0 ||
           folders_lack_data("./data", err);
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
                                          .thread = options->keeps_sandbox ? thread->name : NULL,
                                          .observer = options->observer};
    agent->saved_session = thread->workspace->session;
    if (!folders_settle(thread, options->data_folder, options->out_folder, err) ||
        !workspace_ready(&agent->workspace, err) || !agent_check_data(agent, err) ||
        !agent_set_prompt(agent, err)) {
        agent_stop(agent);
        return NULL;
    }
    agent->toolbox = (struct toolbox){.data_folder = thread->data_folder,
                                      .out_folder = thread->out_folder,
                                      .charts_folder = thread->charts_folder,
                                      .policy_advice = options->policy_advice,
                                      .workspace = &agent->workspace,
                                      .observer = options->observer};
    return agent;
}

bool agent_change_policy(struct agent *agent, const char *policy, struct error *err)
{
    struct thread *thread = agent->options.thread;
    const char *earlier = agent->workspace.policy;
    /* Before the first question there is nothing that the model could miss. */
    bool is_unused = thread->step_count == 0;

    agent->workspace.policy = arena_text(&thread->arena, policy);
    if (!workspace_ready(&agent->workspace, err)) {
        agent->workspace.policy = earlier;
        return false;
    }
    if (is_unused)
        text_cut(&thread->workspace->news, 0);
    if (!agent_set_prompt(agent, err) || !(is_unused || thread_save(thread, err)))
        return false;
    agent->saved_session = is_unused ? NULL : thread->workspace->session;
    return true;
}

const struct session_facts *agent_session(const struct agent *agent)
{
    return agent->workspace.session.facts;
}

const char *agent_policy(const struct agent *agent)
{
    return agent->workspace.record->policy ? agent->workspace.record->policy : "";
}

void agent_stop(struct agent *agent)
{
    if (!agent)
        return;
    struct thread *thread = agent->options.thread;
    struct remote_session *session = &agent->workspace.session;
    bool can_be_found_again = session->facts && equal(session->facts->id, agent->saved_session);
    struct error err;

    /* News is saved because the daemon gives it only once. */
    if (!agent->options.keeps_sandbox || !can_be_found_again)
        remote_end(session);
    else if (thread->workspace->news.length > 0 && !thread_save(thread, &err))
        observe(agent->options.observer, on_notice, err.text);
    remote_detach(session);
    json_decref(agent->tools);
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

    ((struct agent *)arg)->last_input_tokens = 0;
    observe(observer, on_reply_end, false);
    observe(observer, on_notice, why);
    observe(observer, on_waiting, "Waiting for the model");
}

/* An older Ollama, or one behind a gateway, drops the start of a long prompt and says nothing. Its
 * count of tokens then stops growing, or falls. Only a run of calls and results is judged, since
 * after a user's message a server may rightly leave out earlier reasoning. */
static void agent_count_tokens(struct agent *agent, struct token_count tokens,
                               struct agent_turn *turn)
{
    if (tokens.input > 0 && agent->last_input_tokens >= SMALLEST_CONTEXT &&
        tokens.input <= agent->last_input_tokens)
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
        if (outcome == MODEL_STALE && context_mark_edited(thread)) {
            agent_pass_retry(
                "The model no longer accepts its earlier reasoning, so that is left out.", agent);
            continue;
        }
        if (outcome != MODEL_OVERFLOW)
            return outcome == MODEL_STALE ? MODEL_FAILED : outcome;
        if (!context_shrink(thread)) {
            bool is_rationed = err->kind == ERR_LIMIT;
            error_set(
                err, ERR_TOO_LARGE,
                "the conversation does not fit the %s of %s even when shortened; %s, or ask a "
                "narrower question. %s",
                is_rationed ? "allowance of tokens a minute" : "context", model->label,
                is_rationed ? "raise your plan's limit, try another --model"
                            : "give the model a larger context (for Ollama, set "
                              "OLLAMA_CONTEXT_LENGTH where it is served)",
                err->text);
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
    agent->last_input_tokens = 0;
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
        struct error unlisted;
        if (answer.products.cell &&
            software_is_installed_by(json_get_text(call->arguments, "code", "")))
            agent_note_software(agent, &unlisted);
        if (answer.products.chart_count > 0) /* some protocols send them as a user's message */
            agent->last_input_tokens = 0;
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
    if (!workspace_ready(&agent->workspace, err) || !workspace_refresh(&agent->workspace, err))
        return false;
    briefing_add(&step, thread, &agent->workspace);
    agent->last_input_tokens = 0;
    if (!agent_record(agent, step, err))
        return false;

    bool answered = agent_work(agent, turn, err);
    decline_open_calls(thread, interrupt_pending() ? "Not run: the user interrupted." : "Not run.");
    workspace_prune(&agent->workspace);
    return thread_save(thread, answered ? err : &unsaved) && answered;
}
