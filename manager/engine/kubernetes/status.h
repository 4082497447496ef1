/* What a pod's object says of its sandbox. */
#pragma once

#include "manager/engine/engine.h"

/* In the order in which they come. */
enum pod_stage { POD_UNPLACED, POD_STARTING, POD_RUNNING, POD_ENDED };

struct pod_status {
    enum pod_stage stage;
    enum container_state state; /* for POD_ENDED */
    int exit_code;
    enum error_kind trouble; /* why POD_STARTING will get no further; or 0 */
    char *node, *image_id;   /* each NULL until it is known */
    /* Why it is unplaced, troubled or evicted; or the last words of one that exited; or NULL. */
    char *why;
};

/* `is_deleted` says that this was the last that the API server had of it. */
struct pod_status pod_status_read(const json_t *pod, bool is_deleted);
void pod_status_clear(struct pod_status *status);
