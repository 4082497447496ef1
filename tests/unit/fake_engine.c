#include "tests/unit/fake_engine.h"

#include <event2/buffer.h>
#include <sys/socket.h>

#include "common/wire/frame.h"

enum call_kind { PROBE, IMAGE, CREATE, ATTACH, EXISTS, INSPECT, REMOVE, LIST, NOTHING };

struct fake_call {
    enum call_kind kind;
    char *name;
    engine_done_fn *done;
    engine_attached_fn *attached;
    void *arg;
    TAILQ_ENTRY(fake_call) link;
};

struct fake_container {
    struct fake_engine *fake;
    char *name;
    struct event *connection;
    struct evbuffer *input;
    bool paused;
    uint32_t cell; /* the stream of the cell that is running; or 0 */
    int64_t cpu_us;
    TAILQ_ENTRY(fake_container) link;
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
    int fd = event_get_fd(container->connection);
    event_free(container->connection);
    close(fd);
    container->connection = NULL;
    container->cell = 0;
    evbuffer_drain(container->input, SIZE_MAX);
}

static void container_remove(struct fake_engine *fake, struct fake_container *container)
{
    container_disconnect(container);
    TAILQ_REMOVE(&fake->containers, container, link);
    evbuffer_free(container->input);
    free(container->name);
    free(container);
}

static void guest_send(const struct fake_container *container, enum frame_type type,
                       uint32_t stream, const void *payload, size_t size)
{
    uint8_t frame[128];

    frame_write_header(frame, type, stream, (uint32_t)size);
    memcpy(frame + WIRE_HEADER_SIZE, payload, size);
    frame[WIRE_HEADER_SIZE + size] = WIRE_END_MARK;
    send(event_get_fd(container->connection), frame, WIRE_HEADER_SIZE + size + 1, MSG_NOSIGNAL);
}

static void guest_say(const struct fake_container *container, enum frame_type type, uint32_t stream,
                      const char *text)
{
    guest_send(container, type, stream, text, strlen(text));
}

static void guest_reply(const struct fake_container *container, uint32_t stream)
{
    scoped_free char *reply = xasprintf("{\"leased\": true, \"status\": \"ok\", \"cpu_us\": %lld}",
                                        (long long)container->cpu_us);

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
    if (equal(op, "cell.run"))
        container->cell = frame->stream;
    else if (!equal(op, "file.write") && !equal(op, "command.input")) /* those await their end */
        guest_reply(container, frame->stream);
}

void fake_finish_cells(struct fake_engine *fake)
{
    struct fake_container *container;

    TAILQ_FOREACH(container, &fake->containers, link) {
        if (container->cell && !container->paused) {
            container->cpu_us += FAKE_CELL_CPU_MS * 1000;
            guest_reply(container, container->cell);
            container->cell = 0;
        }
    }
}

static void guest_read(evutil_socket_t fd, short what, void *arg)
{
    static char chunk[WIRE_MAX_FRAME];
    struct fake_container *container = arg;
    ssize_t count = read(fd, chunk, sizeof chunk);
    struct frame frame;
    size_t consumed;

    if (count <= 0) {
        container_disconnect(container);
        return;
    }
    evbuffer_add(container->input, chunk, (size_t)count);
    while (evbuffer_get_length(container->input) > 0 &&
           frame_parse(evbuffer_pullup(container->input, -1), evbuffer_get_length(container->input),
                       &frame, &consumed) == FRAME_COMPLETE) {
        if (frame.type == FRAME_HELLO)
            guest_send(container, FRAME_HELLO, 0, frame.payload, frame.length);
        else if (frame.type == FRAME_OPEN)
            guest_open(container, &frame);
        else if (frame.type == FRAME_END && frame.stream != container->cell)
            guest_reply(container, frame.stream);
        evbuffer_drain(container->input, consumed);
    }
}

static struct fake_container *container_find(const struct fake_engine *fake, const char *name)
{
    struct fake_container *container;

    TAILQ_FOREACH(container, &fake->containers, link) {
        if (equal(container->name, name))
            break;
    }
    return container;
}

static struct engine_stream *container_connect(struct fake_engine *fake,
                                               struct fake_container *container)
{
    int ends[2];

    container_disconnect(container);
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends);
    container->connection =
        event_new(fake->base, ends[0], EV_READ | EV_PERSIST, guest_read, container);
    event_add(container->connection, NULL);
    return engine_stream_new(ends[1], false);
}

json_t *fake_info(void)
{
    return json_pack("{s:i,s:I}", "cpus", 4, "memory_bytes", (json_int_t)GIB);
}

/* NULL if the container is not there. */
static json_t *call_apply(struct fake_engine *fake, const struct fake_call *call)
{
    struct fake_container *container = container_find(fake, call->name);
    json_t *names;

    switch (call->kind) {
    case PROBE:
        return fake_info();
    case IMAGE:
        return json_pack("{s:s,s:b}", "id", "sha256:1", "is_paddock", true);
    case CREATE:
        container = xcalloc(1, sizeof *container);
        *container = (struct fake_container){
            .fake = fake, .name = xstrdup(call->name), .input = evbuffer_new()};
        TAILQ_INSERT_TAIL(&fake->containers, container, link);
        return json_object();
    case INSPECT:
        return json_pack("{s:b,s:b}", "running", container != NULL, "killed", container == NULL);
    case REMOVE:
        if (container)
            container_remove(fake, container);
        return json_object();
    case LIST:
        names = json_array();
        TAILQ_FOREACH(container, &fake->containers, link)
            json_array_append_new(names, json_string(container->name));
        return names;
    default:
        return container || call->kind == NOTHING ? json_object() : NULL;
    }
}

static void call_finish(struct fake_engine *fake, struct fake_call *call, json_t *result)
{
    struct error err;

    error_set(&err, ERR_INTERNAL, "the fake engine failed");
    TAILQ_REMOVE(&fake->calls, call, link);
    if (call->attached)
        call->attached(result ? container_connect(fake, container_find(fake, call->name)) : NULL,
                       result ? NULL : &err, call->arg);
    else
        call->done(result, result ? NULL : &err, call->arg);
    free(call->name);
    free(call);
}

void fake_answer(struct fake_engine *fake)
{
    struct fake_call *call = TAILQ_FIRST(&fake->calls);

    while (call && TAILQ_NEXT(call, link) && fake_roll(fake, 3))
        call = TAILQ_NEXT(call, link);
    if (!call)
        return;
    bool fails = call->kind != PROBE && fake_roll(fake, 100) < fake->failures_per_100;
    scoped_json *result = !fails || fake_roll(fake, 2) ? call_apply(fake, call) : NULL;
    call_finish(fake, call, fails ? NULL : result);
}

void fake_disturb(struct fake_engine *fake, bool kill)
{
    struct fake_container *container = TAILQ_FIRST(&fake->containers);

    while (container && TAILQ_NEXT(container, link) && fake_roll(fake, 4))
        container = TAILQ_NEXT(container, link);
    if (container && kill)
        container_remove(fake, container);
    else if (container)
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
                                  engine_done_fn *done, void *arg)
{
    struct fake_call *call = xcalloc(1, sizeof *call);

    *call = (struct fake_call){.kind = kind, .name = xstrdup(name), .done = done, .arg = arg};
    TAILQ_INSERT_TAIL(&((struct fake_engine *)engine)->calls, call, link);
    return call;
}

#define NAMED_CALL(function, kind)                                                                 \
    static void function(struct engine *engine, const char *name, engine_done_fn *done, void *arg) \
    {                                                                                              \
        call_add(engine, kind, name, done, arg);                                                   \
    }

NAMED_CALL(fake_image, IMAGE)
NAMED_CALL(fake_exists, EXISTS)
NAMED_CALL(fake_inspect, INSPECT)
NAMED_CALL(fake_remove, REMOVE)
NAMED_CALL(fake_list, LIST)
NAMED_CALL(fake_nothing, NOTHING)

static void fake_probe(struct engine *engine, engine_done_fn *done, void *arg)
{
    call_add(engine, PROBE, "", done, arg);
}

static void fake_create(struct engine *engine, const struct container_spec *spec,
                        engine_done_fn *done, void *arg)
{
    call_add(engine, CREATE, spec->name, done, arg);
}

static void fake_attach(struct engine *engine, const char *name, engine_attached_fn *done,
                        void *arg)
{
    call_add(engine, ATTACH, name, NULL, arg)->attached = done;
}

static void fake_set_memory(struct engine *engine, const char *name, int64_t bytes,
                            engine_done_fn *done, void *arg)
{
    call_add(engine, EXISTS, name, done, arg);
}

static void fake_free(struct engine *engine)
{
    struct fake_engine *fake = (struct fake_engine *)engine;

    while (!TAILQ_EMPTY(&fake->calls))
        call_finish(fake, TAILQ_FIRST(&fake->calls), NULL);
}

void fake_engine_clear(struct fake_engine *fake)
{
    while (!TAILQ_EMPTY(&fake->containers))
        container_remove(fake, TAILQ_FIRST(&fake->containers));
}

void fake_engine_init(struct fake_engine *fake, struct event_base *base, uint64_t seed)
{
    static const struct engine_ops ops = {
        .probe = fake_probe,
        .ping = fake_probe,
        .image = fake_image,
        .create = fake_create,
        .attach = fake_attach,
        .start = fake_exists,
        .set_memory = fake_set_memory,
        .inspect = fake_inspect,
        .usage = fake_exists,
        .remove = fake_remove,
        .list = fake_list,
        .remove_volume = fake_nothing,
        .list_volumes = fake_nothing,
        .free = fake_free,
    };

    *fake = (struct fake_engine){.engine.ops = &ops, .base = base, .random = seed};
    TAILQ_INIT(&fake->calls);
    TAILQ_INIT(&fake->containers);
}
