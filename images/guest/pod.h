/* What Docker sees to from outside, and the guest must do itself in a Kubernetes pod. It is in one
 * if it is given PADDOCK_PROCESS_LIMIT. Anywhere else, these change nothing. */
#pragma once

#include <stdbool.h>

/* Before any user code runs. False, with the reason on standard error, if a limit is unusable. */
bool pod_start(void);
bool is_in_pod(void);

/* Whether Linux keeps the signals of the guest and of user code from what the engine starts. */
bool pod_shields_visitors(void);

/* In a new keeper. False, with errno set, on failure. */
bool pod_limit_self(void);
