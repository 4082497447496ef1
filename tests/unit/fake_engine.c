#include "tests/unit/fake_engine.h"

#include <uthash.h>

#include "common/wire/frame.h"

enum { PIECE_HEADER_SIZE = 5, PIECE_SIZE = PIECE_HEADER_SIZE + 4 };

enum call_kind {
    PROBE,
    IMAGE,
    LAUNCH,
    CONNECT,
    INSPECT,
    SET_MEMORY,
    USAGE,
    REMOVE,
    LIST,
    REMOVE_VOLUME,
    LIST_VOLUMES
};

struct fake_call {
    enum call_kind kind;
    char *name; /* of its container, image, volume or instance */
    union engine_callback done;
    void *arg;
    struct fake_container *launching; /* until it joins the engine's containers */
    bool is_abandoned;
    TAILQ_ENTRY(fake_call) link;
};

struct fake_container {
    struct fake_engine *fake;
    char *name, *instance, *image_id;
    char *volume, *volume_purpose;  /* or NULL */
    bool runs_guest, has_disk;      /* with a disk, the volume is that */
    struct bufferevent *connection; /* the far end of its stream; or NULL */
    bool paused;
    uint32_t cell, save, load; /* the stream of each that is under way; or 0 */
    uint32_t cell_count, count_to_save;
    int64_t cpu_us;
    TAILQ_ENTRY(fake_container) link;
    UT_hash_handle hh;
};

struct fake_volume {
    char *name, *instance, *purpose;
    LIST_ENTRY(fake_volume) link;
};

unsigned fake_roll(struct fake_engine *fake, unsigned bound)
{
    fake->random = fake->random * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(fake->random >> 33) % bound;
}

static void container_disconnect(struct fake_container *container)
{
    if (!container->connection)
        return;
    bufferevent_flush(container->connection, EV_WRITE, BEV_FINISHED);
    bufferevent_free(container->connection);
    container->connection = NULL;
    container->cell = container->save = container->load = 0;
}

static void container_free(struct fake_container *container)
{
    free(container->name);
    free(container->instance);
    free(container->image_id);
    free(container->volume);
    free(container->volume_purpose);
    free(container);
}

static struct fake_volume *volume_find(const struct fake_engine *fake, const char *name)
{
    struct fake_volume *volume;

    LIST_FOREACH(volume, &fake->volumes, link) {
        if (equal(volume->name, name))
            break;
    }
    return volume;
}

static void volume_make(struct fake_engine *fake, const struct fake_container *maker)
{
    struct fake_volume *volume = xcalloc(1, sizeof *volume);

    *volume = (struct fake_volume){.name = xstrdup(maker->volume),
                                   .instance = xstrdup(maker->instance),
                                   .purpose = xstrdup_or_null(maker->volume_purpose)};
    LIST_INSERT_HEAD(&fake->volumes, volume, link);
}

static void volume_remove(struct fake_volume *volume)
{
    LIST_REMOVE(volume, link);
    free(volume->name);
    free(volume->instance);
    free(volume->purpose);
    free(volume);
}

static void container_end(struct fake_container *container, enum container_state state)
{
    json_object_set_new(container->fake->fates, container->name, json_integer(state));
    if (container->has_disk)
        volume_remove(volume_find(container->fake, container->volume));
    container_disconnect(container);
    TAILQ_REMOVE(&container->fake->containers, container, link);
    HASH_DEL(container->fake->by_name, container);
    container_free(container);
}

static void guest_send(const struct fake_container *container, enum frame_type type,
                       uint32_t stream, const void *payload, size_t size)
{
    uint8_t frame[256];

    frame_write_header(frame, type, stream, (uint32_t)size);
    memcpy(frame + WIRE_HEADER_SIZE, payload, size);
    frame[WIRE_HEADER_SIZE + size] = WIRE_END_MARK;
    bufferevent_write(container->connection, frame, WIRE_HEADER_SIZE + size + 1);
}

static void guest_say(const struct fake_container *container, enum frame_type type, uint32_t stream,
                      const char *text)
{
    guest_send(container, type, stream, text, strlen(text));
}

static void guest_reply(const struct fake_container *container, uint32_t stream)
{
    scoped_free char *reply =
        xasprintf("{\"leased\": true, \"status\": \"ok\", \"kernel_lives\": "
                  "true, \"cpu_us\": %lld, \"execution_count\": %u, \"lacks_loopback\": %s}",
                  (long long)container->cpu_us, container->cell_count,
                  container->fake->lacks_loopback ? "true" : "false");

    guest_say(container, FRAME_REPLY, stream, reply);
}

static void guest_open(struct fake_container *container, const struct frame *frame)
{
    scoped_json *request = json_loadb((const char *)frame->payload, frame->length, 0, NULL);
    const char *op = json_get_text(request, "op", "");

    if (equal(op, "pause") || equal(op, "resume"))
        container->paused = equal(op, "pause");
    if (equal(op, "context.interrupt"))
        container->fake->interrupts_while_paused += container->paused;
    if (equal(op, "file.read") || equal(op, "file.write") || equal(op, "command.start"))
        guest_say(container, FRAME_EVENT, frame->stream, "{\"type\": \"file\", \"size\": 3}");
    if (equal(op, "file.read") || equal(op, "command.start") || equal(op, "cell.run"))
        guest_say(container, FRAME_DATA, frame->stream, "abc");
    if (equal(op, "state.save"))
        container->count_to_save = container->cell_count;
    if (equal(op, "cell.run") && !container->fake->finishes_cells)
        container->cell = frame->stream;
    else if (equal(op, "state.save"))
        container->save = frame->stream;
    else if (equal(op, "state.load"))
        container->load = frame->stream;
    else if (!equal(op, "file.write") && !equal(op, "command.input")) /* those await their end */
        guest_reply(container, frame->stream);
}

static void guest_finish_save(struct fake_container *container)
{
    uint8_t piece[PIECE_SIZE] = {'N', sizeof(uint32_t)};

    wire_put_u32(piece + PIECE_HEADER_SIZE, container->count_to_save);
    guest_send(container, FRAME_DATA, container->save, piece, sizeof piece);
    if (fake_roll(container->fake, 100) < container->fake->failures_per_100)
        guest_say(container, FRAME_REPLY, container->save, "{\"error\": {\"code\": \"conflict\"}}");
    else
        guest_reply(container, container->save);
    container->save = 0;
}

static void guest_load(struct fake_container *container, const struct frame *frame)
{
    if (frame->length == PIECE_SIZE)
        container->cell_count = wire_get_u32(frame->payload + PIECE_HEADER_SIZE);
}

void fake_finish_cells(struct fake_engine *fake)
{
    struct fake_container *container;

    TAILQ_FOREACH(container, &fake->containers, link) {
        if (container->save && !container->paused)
            guest_finish_save(container);
        if (container->cell && !container->paused) {
            container->cell_count++;
            container->cpu_us += FAKE_CELL_CPU_MS * 1000;
            guest_reply(container, container->cell);
            container->cell = 0;
        }
    }
}

static void guest_read(struct bufferevent *connection, void *arg)
{
    struct fake_container *container = arg;
    struct evbuffer *input = bufferevent_get_input(connection);
    struct frame frame;
    size_t consumed;

    while (evbuffer_get_length(input) > 0 &&
           frame_parse(evbuffer_pullup(input, -1), evbuffer_get_length(input), &frame, &consumed) ==
               FRAME_COMPLETE) {
        if (frame.type == FRAME_HELLO)
            guest_send(container, FRAME_HELLO, 0, frame.payload, frame.length);
        else if (frame.type == FRAME_OPEN)
            guest_open(container, &frame);
        else if (frame.type == FRAME_DATA && frame.stream == container->load)
            guest_load(container, &frame);
        else if (frame.type == FRAME_END && frame.stream != container->cell)
            guest_reply(container, frame.stream);
        evbuffer_drain(input, consumed);
    }
}

static void guest_hung_up(struct bufferevent *connection, short what, void *arg)
{
    container_disconnect(arg);
}

static struct fake_container *container_find(const struct fake_engine *fake, const char *name)
{
    struct fake_container *container;

    HASH_FIND_STR(fake->by_name, name, container);
    return container;
}

static void stream_flush(struct engine_stream *stream)
{
    bufferevent_flush(stream->bytes, EV_WRITE, BEV_FLUSH);
}

static void stream_close(struct engine_stream *stream)
{
    bufferevent_flush(stream->bytes, EV_WRITE, BEV_FINISHED);
    bufferevent_free(stream->bytes);
    free(stream);
}

/* In memory, so that the number of containers is not held to that of descriptors. */
static struct engine_stream *container_connect(struct fake_engine *fake,
                                               struct fake_container *container)
{
    struct engine_stream *stream = xcalloc(1, sizeof *stream);
    struct bufferevent *ends[2];

    container_disconnect(container);
    if (bufferevent_pair_new(fake->base, 0, ends) != 0)
        abort();
    container->connection = ends[0];
    bufferevent_setcb(ends[0], guest_read, NULL, guest_hung_up, container);
    bufferevent_enable(ends[0], EV_READ | EV_WRITE);
    *stream =
        (struct engine_stream){.bytes = ends[1], .flush = stream_flush, .close = stream_close};
    return stream;
}

static bool volume_remove_if_unused(struct fake_engine *fake, const char *name, struct error *err)
{
    struct fake_volume *volume = volume_find(fake, name);
    const struct fake_container *container;

    if (!volume)
        return error_set(err, ERR_NOT_FOUND, "there is no volume %s", name);
    TAILQ_FOREACH(container, &fake->containers, link) {
        if (equal(container->volume, name))
            return error_set(err, ERR_INTERNAL, "volume %s is in use", name);
    }
    volume_remove(volume);
    return true;
}

static bool image_exists(const char *image, struct error *err)
{
    return !starts_with(image, FAKE_ABSENT_IMAGE_PREFIX) ||
           error_set(err, ERR_NOT_FOUND, "there is no image %s", image);
}

static bool launch_apply(struct fake_engine *fake, struct fake_call *call, struct error *err)
{
    struct fake_container *container = call->launching;

    if (call->is_abandoned)
        return error_set(err, ERR_ENDED, "its launch was abandoned");
    if (!image_exists(container->image_id, err))
        return false;
    if (container->volume && !volume_find(fake, container->volume))
        volume_make(fake, container);
    TAILQ_INSERT_TAIL(&fake->containers, container, link);
    HASH_ADD_KEYPTR(hh, fake->by_name, container->name, strlen(container->name), container);
    call->launching = NULL;
    return true;
}

/* Gives the call its effect, if it can have one. */
static bool call_apply(struct fake_engine *fake, struct fake_call *call, struct error *err)
{
    switch (call->kind) {
    case IMAGE:
        return image_exists(call->name, err);
    case LAUNCH:
        return launch_apply(fake, call, err);
    case CONNECT:
    case SET_MEMORY:
    case USAGE:
        return container_find(fake, call->name) ||
               error_set(err, ERR_NOT_FOUND, "there is no container %s", call->name);
    case REMOVE:
        fake_end(fake, call->name, CONTAINER_KILLED);
        return true;
    case REMOVE_VOLUME:
        return volume_remove_if_unused(fake, call->name, err);
    default:
        return true;
    }
}

static struct engine_stream *stream_open(struct fake_engine *fake, const char *name)
{
    struct fake_container *container = container_find(fake, name);
    struct engine_stream *stream = container_connect(fake, container);

    if (!container->runs_guest)
        copy_text(stream->errors, sizeof stream->errors, "this program is not the guest");
    return stream;
}

/* Once its stream has an owner, to hear of it. */
static void stranger_exit(struct fake_engine *fake, const char *name)
{
    struct fake_container *container = container_find(fake, name);

    if (container && !container->runs_guest)
        container_end(container, CONTAINER_EXITED);
}

static struct container_fate fate_of(const struct fake_engine *fake, const char *name)
{
    if (container_find(fake, name))
        return (struct container_fate){.state = CONTAINER_RUNNING};
    enum container_state state = json_get_integer(fake->fates, name, CONTAINER_GONE);
    return (struct container_fate){.state = state, .exit_code = state == CONTAINER_EXITED};
}

static void containers_tell(const struct fake_engine *fake, const struct fake_call *call,
                            const struct error *err)
{
    scoped_free const char **names = xcalloc((size_t)fake_count(fake, ""), sizeof *names);
    const struct fake_container *container;
    size_t count = 0;

    TAILQ_FOREACH(container, &fake->containers, link) {
        if (!err && equal(container->instance, call->name))
            names[count++] = container->name;
    }
    call->done.names(names, count, err, call->arg);
}

static void volumes_tell(const struct fake_engine *fake, const struct fake_call *call,
                         const struct error *err)
{
    scoped_free struct engine_volume *volumes = NULL;
    const struct fake_volume *volume;
    size_t count = 0;

    LIST_FOREACH(volume, &fake->volumes, link) {
        if (!err && equal(volume->instance, call->name)) {
            volumes = xrealloc(volumes, (count + 1) * sizeof *volumes);
            volumes[count++] = (struct engine_volume){volume->name, volume->purpose, volume->name};
        }
    }
    call->done.volumes(volumes, count, err, call->arg);
}

static void call_finish(struct fake_engine *fake, struct fake_call *call, const struct error *err)
{
    TAILQ_REMOVE(&fake->calls, call, link);
    switch (call->kind) {
    case IMAGE:
        call->done.image((struct engine_image){"sha256:1", !err}, err, call->arg);
        break;
    case LAUNCH:
    case CONNECT:
        call->done.stream(err ? NULL : stream_open(fake, call->name), err, call->arg);
        stranger_exit(fake, call->name);
        break;
    case INSPECT:
        call->done.fate(fate_of(fake, call->name), err, call->arg);
        break;
    case USAGE:
        call->done.usage(err ? 0 : container_find(fake, call->name)->cpu_us, err, call->arg);
        break;
    case LIST:
        containers_tell(fake, call, err);
        break;
    case LIST_VOLUMES:
        volumes_tell(fake, call, err);
        break;
    default:
        call->done.plain(err, call->arg);
    }
    if (call->launching)
        container_free(call->launching);
    free(call->name);
    free(call);
}

static const struct error no_answer = {.kind = ERR_UNAVAILABLE, .text = "the fake engine is down"};
static const struct error failure = {.kind = ERR_INTERNAL, .text = "the fake engine failed"};

void fake_answer(struct fake_engine *fake)
{
    struct fake_call *call = TAILQ_FIRST(&fake->calls);

    while (call && TAILQ_NEXT(call, link) && fake_roll(fake, 3))
        call = TAILQ_NEXT(call, link);
    if (!call)
        return;
    struct error err;
    if (fake->is_down) {
        call_finish(fake, call, &no_answer);
    } else if (call->kind != PROBE && fake_roll(fake, 100) < fake->failures_per_100) {
        if (fake_roll(fake, 2))
            call_apply(fake, call, &err);
        call_finish(fake, call, &failure);
    } else {
        call_finish(fake, call, call_apply(fake, call, &err) ? NULL : &err);
    }
}

void fake_disturb(struct fake_engine *fake, bool kill)
{
    struct fake_container *container = TAILQ_FIRST(&fake->containers);

    while (container && TAILQ_NEXT(container, link) && fake_roll(fake, 4))
        container = TAILQ_NEXT(container, link);
    if (container && kill)
        container_end(container, CONTAINER_KILLED);
    else if (container)
        container_disconnect(container);
}

void fake_end(struct fake_engine *fake, const char *name, enum container_state state)
{
    struct fake_container *container = container_find(fake, name);

    if (container)
        container_end(container, state);
}

void fake_cut_connections(struct fake_engine *fake)
{
    struct fake_container *container;

    TAILQ_FOREACH(container, &fake->containers, link)
        container_disconnect(container);
}

int fake_count(const struct fake_engine *fake, const char *prefix)
{
    const struct fake_container *container;
    int count = 0;

    TAILQ_FOREACH(container, &fake->containers, link)
        count += starts_with(container->name, prefix);
    return count;
}

static struct fake_call *call_add(struct engine *engine, enum call_kind kind, const char *name,
                                  void *arg)
{
    struct fake_call *call = xcalloc(1, sizeof *call);

    *call = (struct fake_call){.kind = kind, .name = xstrdup(name), .arg = arg};
    TAILQ_INSERT_TAIL(&((struct fake_engine *)engine)->calls, call, link);
    return call;
}

#define NAMED_CALL(function, kind, callback)                                                       \
    static void function(struct engine *engine, const char *name,                                  \
                         __typeof__((union engine_callback){0}.callback) done, void *arg)          \
    {                                                                                              \
        call_add(engine, kind, name, arg)->done.callback = done;                                   \
    }

NAMED_CALL(fake_image, IMAGE, image)
NAMED_CALL(fake_connect, CONNECT, stream)
NAMED_CALL(fake_inspect, INSPECT, fate)
NAMED_CALL(fake_usage, USAGE, usage)
NAMED_CALL(fake_remove, REMOVE, plain)
NAMED_CALL(fake_list, LIST, names)
NAMED_CALL(fake_remove_volume, REMOVE_VOLUME, plain)
NAMED_CALL(fake_list_volumes, LIST_VOLUMES, volumes)

static void fake_probe(struct engine *engine, engine_done_fn *done, void *arg)
{
    call_add(engine, PROBE, "", arg)->done.plain = done;
}

static void fake_set_memory(struct engine *engine, const char *name, int64_t bytes,
                            engine_done_fn *done, void *arg)
{
    call_add(engine, SET_MEMORY, name, arg)->done.plain = done;
}

static char *label_copy(const struct plan_pairs *labels, const char *name)
{
    for (size_t i = 0; i < labels->count; i++) {
        if (equal(labels->items[i].name, name))
            return xstrdup(labels->items[i].value);
    }
    return NULL;
}

static void fake_launch(struct engine *engine, const struct sandbox_plan *plan,
                        engine_stream_fn *done, void *arg)
{
    struct fake_call *call = call_add(engine, LAUNCH, plan->name, arg);

    call->done.stream = done;
    call->launching = xcalloc(1, sizeof *call->launching);
    *call->launching = (struct fake_container){
        .fake = (struct fake_engine *)engine,
        .name = xstrdup(plan->name),
        .instance = label_copy(&plan->labels, INSTANCE_LABEL),
        .image_id = xstrdup(plan->image_id),
        .volume = xstrdup_or_null(plan->disk.at ? plan->name : plan->volume.name),
        .volume_purpose =
            label_copy(plan->disk.at ? &plan->disk.labels : &plan->volume.labels, PURPOSE_LABEL),
        .has_disk = plan->disk.at != NULL,
        .runs_guest = equal(plan->program, GUEST_PROGRAM),
        .cpu_us = 1000}; /* what its start took */
}

static void fake_abandon(struct engine *engine, const char *name)
{
    struct fake_call *call;

    TAILQ_FOREACH(call, &((struct fake_engine *)engine)->calls, link)
        call->is_abandoned |= equal(call->name, name);
}

static struct engine_capacity fake_capacity(struct engine *engine)
{
    return (struct engine_capacity){.memory = 64 * GIB,
                                    .memory_available = 32 * GIB,
                                    .usage_gap_ms = 60000,
                                    .millicpus = 4000,
                                    .concurrent_starts = 6,
                                    .start_timeout_ms = 120000};
}

static bool fake_can_enforce(const struct engine *engine, const struct policy *policy,
                             struct error *err)
{
    return !policy->runtime ||
           error_set(err, ERR_UNAVAILABLE, "there is no runtime %s", policy->runtime);
}

static void fake_free(struct engine *engine)
{
    struct fake_engine *fake = (struct fake_engine *)engine;

    while (!TAILQ_EMPTY(&fake->calls))
        call_finish(fake, TAILQ_FIRST(&fake->calls), &no_answer);
}

void fake_engine_clear(struct fake_engine *fake)
{
    while (!TAILQ_EMPTY(&fake->containers))
        container_end(TAILQ_FIRST(&fake->containers), CONTAINER_GONE);
    while (!LIST_EMPTY(&fake->volumes))
        volume_remove(LIST_FIRST(&fake->volumes));
    json_decref(fake->fates);
}

void fake_engine_init(struct fake_engine *fake, struct event_base *base, uint64_t seed)
{
    static const struct engine_ops ops = {
        .ping = fake_probe,
        .probe = fake_probe,
        .capacity = fake_capacity,
        .can_enforce = fake_can_enforce,
        .image = fake_image,
        .launch = fake_launch,
        .abandon = fake_abandon,
        .connect = fake_connect,
        .inspect = fake_inspect,
        .set_memory = fake_set_memory,
        .usage = fake_usage,
        .remove = fake_remove,
        .list = fake_list,
        .remove_volume = fake_remove_volume,
        .list_volumes = fake_list_volumes,
        .free = fake_free,
    };
    static const struct engine_facts facts = {.version = "1",
                                              .summary = "a fake engine",
                                              .guards = "nothing",
                                              .kernel = "none",
                                              .cpu_features = ""};

    *fake = (struct fake_engine){
        .engine = {&ops, "The fake", facts}, .base = base, .random = seed, .fates = json_object()};
    TAILQ_INIT(&fake->calls);
    TAILQ_INIT(&fake->containers);
    LIST_INIT(&fake->volumes);
}
