/* Shows the agent at work. Steps go to standard error. Standard output gets the model's words as
 * they stream if it is a terminal, and otherwise nothing: the command prints the answer. */
#pragma once

#include "agent/tools/observer.h"
#include "cli/prose.h"

struct agent_view {
    struct observer observer;
    bool streams_answer; /* to standard output */
    bool is_quiet, is_verbose;
    struct prose_stream prose;
    struct text words; /* of the present reply, when they are not streamed */
    struct text line;  /* of output, until it ends */
    size_t lines_in_step;
};

/* `view` must stay where it is, with its three flags set. */
void agent_view_init(struct agent_view *view);
void agent_view_release(struct agent_view *view);
