/* The guest's relay (docs/channel.md), run in a pod through pods/exec. pods/attach would need no
 * relay, but the node copies all that it carries into the pod's log. */
#pragma once

#include "manager/engine/kubernetes/api.h"
#include "manager/engine/stream.h"

struct exec;

enum exec_purpose {
    EXEC_CHANNEL, /* succeeds once the guest has accepted it */
    EXEC_CPU,     /* succeeds once it has printed the container's CPU time, and ended */
    EXEC_PURPOSES,
};

/* Runs once, from the loop, and may free the exec. */
typedef void exec_settled_fn(const struct error *err, void *arg);

/* `pod_path` is the pod's own path in the API. */
struct exec *exec_start(struct event_base *base, const struct api *api, const char *pod_path,
                        enum exec_purpose purpose, exec_settled_fn *settled, void *arg);
void exec_free(struct exec *exec); /* accepts NULL */

/* After EXEC_CPU has succeeded. */
int64_t exec_cpu_us(const struct exec *exec);

/* What ties a stream to its pod, until either lets go. */
struct exec_tie {
    struct exec *exec;   /* NULL once the stream has ended, or is closed */
    int64_t ended_at_ms; /* when it last ended from the far side; or 0 */
};

/* After EXEC_CHANNEL has succeeded. The stream takes the exec over. */
struct engine_stream *exec_into_stream(struct exec *exec, struct exec_tie *tie);
void exec_untie(struct exec_tie *tie);
/* Ends the tied stream, if there is one. A lost node would leave it open and silent. */
void exec_cut(struct exec_tie *tie);
