/* What `ask` and `chat` share: their options, and an agent set up from them with its display. */
#pragma once

#include "agent/core/agent.h"
#include "cli/agent_view.h"
#include "cli/command.h"

/* clang-format off */
#define ANALYSIS_OPTIONS \
    {"data", "PATH", "The folder, or the one file, that the agent may read (default: the thread's, else ./data)", OPTION_TEXT, 'd'}, \
    {"model", "PROVIDER:NAME", "gemini, openai, anthropic or ollama, and a model (default: PADDOCK_MODEL, else the provider whose key is set)", OPTION_TEXT, 'm'}, \
    {"thread", "NAME", "Continue this thread, or start it. Its variables are saved too, if the policy allows", OPTION_TEXT, 't'}, \
    {"policy", "NAME", "The sandbox's policy, such as large for big files", OPTION_TEXT, 'p'}, \
    {"out", "DIR", "Where files that the agent delivers go (default: the thread's, else ./output)", OPTION_TEXT, 'o'}, \
    {"system", "FILE", "Use these instructions in place of the built-in ones", OPTION_TEXT, 0}, \
    {"max-steps", "N", "Stop after this many replies of the model (default: 30)", OPTION_COUNT, 0}, \
    {"no-images", NULL, "Do not send charts to the model", OPTION_FLAG, 0}, \
    {"verbose", NULL, "Show every line of code and output", OPTION_FLAG, 'v'}, \
    {"quiet", NULL, "Do not show the steps", OPTION_FLAG, 'q'}
/* clang-format on */

/* Start from {0}. */
struct analysis {
    const struct invocation *call;
    struct model *model;
    struct thread *thread;
    struct agent *agent;
    struct agent_view view;
    const struct observer *observer; /* set it first, to take the terminal's place */
    const char *policy_advice;       /* as a toolbox's; set it first too */
    char *instructions;
};

bool analysis_begin(struct analysis *analysis, const struct invocation *call, struct error *err);

/* Shows the work, the answer and the tokens used. */
bool analysis_ask(struct analysis *analysis, const char *question, struct error *err);

/* Frees the sandbox, unless --thread named the thread. */
void analysis_end(struct analysis *analysis);
#define scoped_analysis __attribute__((cleanup(analysis_end))) struct analysis
