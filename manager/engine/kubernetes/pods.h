/* What is known of the namespace's sandboxes: one list, and then one watch, which takes up where it
 * left off whenever it is cut. */
#pragma once

#include <sys/queue.h>
#include <uthash.h>

#include "manager/engine/kubernetes/exec.h"
#include "manager/engine/kubernetes/status.h"

struct pods;

/* Its event is scheduled whenever what it follows may have changed. */
struct follower {
    struct event *event;
    LIST_ENTRY(follower) link;
};
LIST_HEAD(followers, follower);

/* It lasts while it has followers, and for some minutes after its deletion, to say how it ended. */
struct pod {
    char *name;     /* the plan's */
    char *instance; /* NULL until the API server has told of it */
    struct pod_status status;
    int64_t known_in_list; /* the last list that began before it was seen to exist; or INT64_MAX */
    int64_t deleted_ms;    /* 0 while it exists, or is being made */
    struct exec_tie stream;
    struct followers followers;
    TAILQ_ENTRY(pod) deletion;
    UT_hash_handle hh;
};

struct pods *pods_new(struct event_base *base, struct api *api);
/* After every follower has left. Streams stay open. */
void pods_free(struct pods *pods);

/* Where pods are in the API: all of them, or one. The caller frees it. */
char *pods_path(const struct pods *pods, const char *name);

/* Lists them afresh, and tells `follower` when that has succeeded or failed. */
void pods_renew(struct pods *pods, struct follower *follower);
/* NULL while the watch is keeping up. Otherwise why not. */
const struct error *pods_problem(const struct pods *pods);
/* For how long there has been a problem. */
int64_t pods_problem_ms(const struct pods *pods);

struct pod *pods_first(const struct pods *pods); /* the next is in `hh` */
struct pod *pod_find(const struct pods *pods, const char *name);

/* These add what our own requests learn: that it is about to be made, or is as `object` says, or
 * is gone. A pod's stage never goes back, so news may come in any order. */
struct pod *pod_expect(struct pods *pods, const char *name);
void pod_observe(struct pods *pods, const json_t *object);
void pod_bury(struct pods *pods, const char *name);
