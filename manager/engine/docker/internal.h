/* What the Docker engine's own files share. */
#pragma once

#include <sys/queue.h>

#include "manager/engine/docker/info.h"
#include "manager/engine/docker/transport.h"
#include "manager/engine/this_host.h"

enum { QUICK_MS = 5000, SLOW_MS = 60000 };

struct docker {
    struct engine engine;
    struct event_base *base;
    struct transport *transport;
    char prefix[16]; /* "/v1.41"; empty until a version is agreed */
    json_t *version; /* the reply to GET /version */
    struct docker_info info;
    char *cpu_features;
    struct memory_reading memory_reading;
    LIST_HEAD(, docker_call) launches;
};

struct docker_call;

/* An answer from Docker, or the lack of one. */
struct docker_reply {
    const struct error *err; /* set if there was no answer, or its status is not a success */
    long status;             /* 0 if there was no answer */
    const char *text;
    json_t *body; /* or NULL */
    int fd;       /* after an upgrade, the connection, which the step then owns; else -1 */
};

/* Handles a reply. It sends the call's next request, or else runs its callback. */
typedef void docker_step_fn(struct docker_call *call, const struct docker_reply *reply);

/* One of the engine's functions, under way. It is freed after a step that sends nothing. */
struct docker_call {
    struct docker *docker;
    char *subject;        /* the container, volume or image; or NULL */
    docker_step_fn *step; /* for the request that is out; or NULL */
    union engine_callback done;
    void *arg;

    /* Only for a launch. */
    int fd; /* the attached connection, until the container has started; or -1 */
    bool is_abandoned;
    LIST_ENTRY(docker_call) link;
};

/* call.c */
struct docker_call *docker_call_new(struct engine *engine, const char *subject, void *arg);
/* The path comes after the agreed version. */
void docker_send(struct docker_call *call, docker_step_fn *step, struct transport_request request,
                 const char *path_format, ...) __attribute__((format(printf, 4, 5)));
/* For the one request that agrees on it. */
void docker_send_unversioned(struct docker_call *call, docker_step_fn *step,
                             struct transport_request request, const char *path);
struct transport_request docker_get(int timeout_ms);
struct transport_request docker_post(const json_t *body);
struct transport_request docker_delete(void);
/* One filter, as a query value. The caller frees it. */
char *docker_filter(const char *name, const char *value);
char *docker_instance_filter(const char *instance);
/* True if the reply is a success, with no warning that a limit was dropped. */
bool docker_agreed(const struct docker_reply *reply, struct error *err);
/* The last step of a call that has no result. */
docker_step_fn docker_acknowledge;

/* launch.c */
void docker_launch(struct engine *engine, const struct sandbox_plan *plan, engine_stream_fn *done,
                   void *arg);
void docker_abandon(struct engine *engine, const char *name);
void docker_connect(struct engine *engine, const char *name, engine_stream_fn *done, void *arg);

/* containers.c */
void docker_inspect(struct engine *engine, const char *name, engine_fate_fn *done, void *arg);
void docker_set_memory(struct engine *engine, const char *name, int64_t bytes, engine_done_fn *done,
                       void *arg);
void docker_usage(struct engine *engine, const char *name, engine_usage_fn *done, void *arg);
void docker_remove(struct engine *engine, const char *name, engine_done_fn *done, void *arg);
void docker_list(struct engine *engine, const char *instance, engine_names_fn *done, void *arg);

/* storage.c */
void docker_image(struct engine *engine, const char *image, engine_image_fn *done, void *arg);
void docker_remove_volume(struct engine *engine, const char *name, engine_done_fn *done, void *arg);
void docker_list_volumes(struct engine *engine, const char *instance, engine_volumes_fn *done,
                         void *arg);

/* probe.c */
void docker_probe(struct engine *engine, engine_done_fn *done, void *arg);
void docker_ping(struct engine *engine, engine_done_fn *done, void *arg);
struct engine_capacity docker_capacity(struct engine *engine);
bool docker_can_enforce(const struct engine *engine, const struct policy *policy,
                        struct error *err);
void docker_advise(const struct engine *engine, const struct policy *policy, engine_advice_fn *tell,
                   void *arg);
