#include "agent/core/agent.h"

#include <sys/stat.h>

#include "agent/core/context.h"
#include "agent/core/prompt.h"
#include "clients/c/interrupt.h"
#include "clients/c/json_file.h"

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
    json_t *saved_session; /* the sandbox that the thread on disk knows of */
};

static void agent_note_saved(struct agent *agent)
{
    json_decref(agent->saved_session);
    agent->saved_session = json_incref(json_object_get(agent->workspace.record, "session"));
}

/* Gives the thread the message, with any news for the model, and saves it. */
static bool agent_record(struct agent *agent, json_t *message, struct error *err)
{
    struct text *news = &agent->workspace.news;

    if (news->length > 0 && !message_has_role(message, "assistant")) {
        json_object_set_new(message, "news", json_text(news->bytes, news->length - 1));
        text_cut(news, 0);
    }
    json_array_append_new(agent->options.thread->messages, message);
    if (!thread_save(agent->options.thread, err))
        return false;
    agent_note_saved(agent);
    return true;
}

/* Every call needs its result before the thread can go on, whatever ended the last turn. */
static void agent_decline_open_calls(struct agent *agent, const char *why)
{
    json_t *messages = agent->options.thread->messages;
    size_t count = json_array_size(messages), answered = 0;

    while (message_has_role(json_array_get(messages, count - 1 - answered), "tool"))
        answered++;
    const json_t *calls = json_object_get(json_array_get(messages, count - 1 - answered), "calls");
    for (size_t i = answered; i < json_array_size(calls); i++)
        json_array_append_new(messages, toolbox_decline(json_array_get(calls, i), why));
}

static bool agent_find_data(struct agent *agent, struct error *err)
{
    json_t *document = agent->options.thread->document;
    const char *folder = agent->options.data_folder;
    struct stat status;

    if (!folder)
        folder = json_get_text(document, "data_folder", "./data");
    agent->data_folder = realpath(folder, NULL);
    if (!agent->data_folder || stat(agent->data_folder, &status) != 0 || !S_ISDIR(status.st_mode))
        return error_set(err, ERR_INVALID,
                         "there is no folder %s; put your files there, or name their folder with "
                         "--data DIR",
                         folder);
    json_set_text(document, "data_folder", agent->data_folder);
    return true;
}

static bool agent_set_prompt(struct agent *agent, struct error *err)
{
    json_t *document = agent->options.thread->document;

    json_set_text(document, "instructions", agent->options.instructions);
    scoped_free char *system = prompt_compose(json_get_text(document, "instructions", NULL),
                                              &agent->workspace.session, err);
    if (!system)
        return false;
    if (!equal(system, json_get_text(document, "system", NULL)))
        context_mark_edited(agent->options.thread);
    json_set_text(document, "system", system);
    return true;
}

struct agent *agent_start(const struct agent_options *options, struct error *err)
{
    struct agent *agent = xcalloc(1, sizeof *agent);
    struct thread *thread = options->thread;

    agent->options = *options;
    agent->tools = toolbox_declarations();
    agent->workspace = (struct workspace){.session = {.client = options->client},
                                          .record = json_object_get(thread->document, "sandbox"),
                                          .store = thread->folder,
                                          .policy = options->policy,
                                          .observer = options->observer};
    agent_note_saved(agent);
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
    return json_get_text(agent->workspace.record, "policy", "");
}

void agent_stop(struct agent *agent, bool free_sandbox)
{
    if (!agent)
        return;
    bool can_be_found_again =
        agent->workspace.session.facts &&
        equal(json_string_value(agent->saved_session), agent->workspace.session.facts->id);

    workspace_close(&agent->workspace, free_sandbox || !can_be_found_again);
    json_decref(agent->saved_session);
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
static void agent_count_tokens(struct agent *agent, const json_t *reply, struct agent_turn *turn)
{
    const json_t *usage = json_object_get(reply, "usage");
    int64_t input = json_get_integer(usage, "input_tokens", 0);

    if (input >= SMALLEST_CONTEXT && input == agent->last_input_tokens)
        observe(agent->options.observer, on_notice,
                "The server seems to cut the conversation short. Give the model a larger context "
                "(for Ollama, set OLLAMA_CONTEXT_LENGTH).");
    agent->last_input_tokens = input;
    turn->input_tokens += input;
    turn->output_tokens += json_get_integer(usage, "output_tokens", 0);
}

/* Asks for one reply, giving up old detail for as long as the conversation does not fit. */
static enum model_outcome agent_consult(struct agent *agent, json_t **reply, struct error *err)
{
    struct thread *thread = agent->options.thread;
    struct model *model = agent->options.model;
    struct model_listener listener = {agent_pass_text, agent_pass_retry, agent};

    for (;;) {
        scoped_json *messages = context_messages(thread, model->sees_images);
        struct conversation conversation = {json_get_text(thread->document, "system", ""), messages,
                                            agent->tools};

        observe(agent->options.observer, on_waiting, "Thinking");
        enum model_outcome outcome = model_ask(model, &conversation, &listener, reply, err);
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

static bool agent_nudge(struct agent *agent, enum model_outcome outcome, json_t *reply,
                        struct error *err)
{
    bool cut_off = outcome == MODEL_CUT_OFF;
    const char *nudge =
        cut_off ? "Your reply reached the output limit, and no tool call in it was run. Go on in "
                  "smaller steps; if you were answering, give the whole answer more briefly."
                : "Your reply was empty or could not be read. Call a tool, or give your answer.";

    observe(agent->options.observer, on_notice,
            cut_off ? "The reply reached the model's output limit; asking for a shorter one."
                    : "The model's reply was empty; asking again.");
    if (*json_get_text(reply, "text", ""))
        json_array_append(agent->options.thread->messages, reply);
    return agent_record(
        agent, json_pack("{s:s,s:s,s:b}", "role", "user", "text", nudge, "automatic", true), err);
}

static bool agent_carry_out(struct agent *agent, const json_t *calls, struct error *err)
{
    for (size_t i = 0; i < json_array_size(calls) && !interrupt_pending(); i++) {
        bool can_go_on;
        json_t *result = toolbox_answer(&agent->toolbox, json_array_get(calls, i), &can_go_on, err);
        if (!agent_record(agent, result, err) || !can_go_on)
            return false;
    }
    return !interrupt_pending() || error_set(err, ERR_CONFLICT, "interrupted");
}

static bool agent_work(struct agent *agent, struct agent_turn *turn, struct error *err)
{
    for (int nudges = 0; turn->steps < agent->options.max_steps;) {
        scoped_json *reply = NULL;
        enum model_outcome outcome = agent_consult(agent, &reply, err);
        const json_t *calls = json_object_get(reply, "calls");
        bool is_answer = outcome == MODEL_REPLIED && json_array_size(calls) == 0;

        observe(agent->options.observer, on_reply_end, is_answer);
        if (outcome == MODEL_FAILED)
            return false;
        turn->steps++;
        agent_count_tokens(agent, reply, turn);
        if (outcome != MODEL_REPLIED) {
            if (++nudges > MAX_NUDGES)
                return error_set(err, ERR_UNAVAILABLE,
                                 "%s gave %d empty or unfinished replies in a row; ask again, or "
                                 "try another --model",
                                 agent->options.model->label, nudges);
            if (!agent_nudge(agent, outcome, reply, err))
                return false;
            continue;
        }
        nudges = 0;
        if (is_answer)
            turn->answer = json_get_text(reply, "text", "");
        if (!agent_record(agent, json_incref(reply), err) || !agent_carry_out(agent, calls, err))
            return false;
        if (is_answer)
            return true;
    }
    return error_set(
        err, ERR_LIMIT,
        "no answer after %lld steps; go on with `agentctl ask --thread '%s' continue`, "
        "or allow more with --max-steps",
        (long long)turn->steps, agent->options.thread->name);
}

bool agent_ask(struct agent *agent, const char *question, struct agent_turn *turn,
               struct error *err)
{
    struct thread *thread = agent->options.thread;
    scoped_json *message = json_pack("{s:s}", "role", "user");
    struct error unsaved;

    agent_decline_open_calls(agent, "The program stopped before this call finished. It may or may "
                                    "not have taken effect.");
    *turn = (struct agent_turn){.first_message = json_array_size(thread->messages)};
    json_set_text(message, "text", question);
    if (!workspace_ready(&agent->workspace, err) || !workspace_refresh(&agent->workspace, err) ||
        !agent_record(agent, json_incref(message), err))
        return false;

    bool answered = agent_work(agent, turn, err);
    agent_decline_open_calls(agent,
                             interrupt_pending() ? "Not run: the user interrupted." : "Not run.");
    workspace_prune(&agent->workspace);
    return thread_save(thread, answered ? err : &unsaved) && answered;
}
