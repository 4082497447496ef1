/* The loop: give the model the thread, carry out the calls in its reply, and repeat until it
 * answers. The thread is saved after every message, so any later process can take it up. */
#pragma once

#include "agent/core/thread.h"
#include "agent/models/model.h"
#include "agent/tools/tool.h"

/* Borrowed for the agent's life. */
struct agent_options {
    struct client *client;
    struct model *model;
    struct thread *thread;
    const struct observer *observer;
    const char *data_folder;   /* or one file; NULL for the thread's earlier one, or ./data */
    const char *out_folder;    /* NULL for the thread's earlier one, or ./output */
    const char *policy;        /* NULL for the thread's earlier one, or the tenant's default */
    const char *instructions;  /* NULL for the thread's earlier ones, or our own */
    const char *policy_advice; /* as a toolbox's */
    bool keeps_sandbox;        /* for a later agent of the thread; saved, if its policy allows */
    int64_t max_steps;         /* replies of the model to one question */
};

/* What one question took, whether or not it was answered. */
struct agent_turn {
    const char *answer; /* NULL if there is none; belongs to the thread */
    size_t first_step;  /* the question's place in the thread */
    int64_t replies;
    struct token_count tokens;
};

/* Leases the sandbox, or takes up the thread's. */
struct agent *agent_start(const struct agent_options *options, struct error *err);

/* An interrupt ends the turn and stays pending. The agent can be asked again after any failure. */
bool agent_ask(struct agent *agent, const char *question, struct agent_turn *turn,
               struct error *err);

/* Moves the thread's files to a sandbox of that policy. If none can be had, the old one stays. */
bool agent_change_policy(struct agent *agent, const char *policy, struct error *err);

const char *agent_policy(const struct agent *agent);
const struct session_facts *agent_session(const struct agent *agent); /* NULL if it holds none */

void agent_stop(struct agent *agent);
