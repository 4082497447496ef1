/* The contract on this machine's Docker, reached through a proxy of its socket that can be cut.
 * It needs the sandbox image, so scripts/test runs it after building that, and CTest does not. */
#include <event2/listener.h>
#include <stdio.h>
#include <sys/queue.h>
#include <sys/un.h>

#include "manager/engine/docker/docker.h"
#include "manager/engine/docker/host.h"
#include "tests/unit/engine_contract.h"
#include "tests/unit/unit.h"

/* One connection through the proxy. */
struct relay {
    struct bufferevent *ends[2];
    LIST_ENTRY(relay) link;
};

static struct docker_host host;

static struct proxy {
    struct event_base *base;
    char folder[32];
    struct sockaddr_un address;
    struct evconnlistener *listener; /* NULL while the service is gone */
    bool hangs;
    LIST_HEAD(, relay) relays;
} proxy;

static void relay_free(struct relay *relay)
{
    LIST_REMOVE(relay, link);
    bufferevent_free(relay->ends[0]);
    bufferevent_free(relay->ends[1]);
    free(relay);
}

static struct bufferevent *relay_other(const struct relay *relay, const struct bufferevent *end)
{
    return relay->ends[relay->ends[0] == end];
}

static void relay_readable(struct bufferevent *end, void *arg)
{
    if (!proxy.hangs)
        bufferevent_write_buffer(relay_other(arg, end), bufferevent_get_input(end));
}

static void relay_drained(struct bufferevent *end, void *arg)
{
    relay_free(arg);
}

/* What one end sent before it closed still reaches the other. */
static void relay_ended(struct bufferevent *end, short what, void *arg)
{
    struct bufferevent *other = relay_other(arg, end);

    if ((what & BEV_EVENT_WRITING) || evbuffer_get_length(bufferevent_get_output(other)) == 0)
        relay_free(arg);
    else
        bufferevent_setcb(other, NULL, relay_drained, relay_ended, arg);
}

static void relay_accept(struct evconnlistener *listener, evutil_socket_t client,
                         struct sockaddr *from, int size, void *arg)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fds[] = {client, socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    struct relay *relay = xcalloc(1, sizeof *relay);

    copy_text(address.sun_path, sizeof address.sun_path, host.address + strlen("unix://"));
    if (connect(fds[1], (struct sockaddr *)&address, sizeof address) != 0)
        fail_msg("Docker is not running at %s", host.address);
    for (int i = 0; i < 2; i++) {
        evutil_make_socket_nonblocking(fds[i]);
        relay->ends[i] = bufferevent_socket_new(proxy.base, fds[i], BEV_OPT_CLOSE_ON_FREE);
        bufferevent_setcb(relay->ends[i], relay_readable, NULL, relay_ended, relay);
        bufferevent_enable(relay->ends[i], EV_READ);
    }
    LIST_INSERT_HEAD(&proxy.relays, relay, link);
}

static void cut_connections(void)
{
    while (!LIST_EMPTY(&proxy.relays))
        relay_free(LIST_FIRST(&proxy.relays));
    event_base_loop(proxy.base, EVLOOP_NONBLOCK); /* libevent closes them from the loop */
}

static void set_service(enum engine_service service)
{
    if (proxy.listener)
        evconnlistener_free(proxy.listener);
    proxy.listener = NULL;
    unlink(proxy.address.sun_path);
    cut_connections();
    proxy.hangs = service == SERVICE_HANGS;
    if (service == SERVICE_GONE)
        return;
    proxy.listener = evconnlistener_new_bind(
        proxy.base, relay_accept, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, -1,
        (struct sockaddr *)&proxy.address, sizeof proxy.address);
    assert_non_null(proxy.listener);
}

static void set_up(struct event_base *base)
{
    proxy = (struct proxy){
        .base = base, .folder = "/tmp/paddock-XXXXXX", .address.sun_family = AF_UNIX};
    assert_non_null(mkdtemp(proxy.folder));
    snprintf(proxy.address.sun_path, sizeof proxy.address.sun_path, "%s/docker.sock", proxy.folder);
    set_service(SERVICE_WORKS);
}

static void tear_down(const char *instance)
{
    scoped_free char *command =
        xasprintf("own='--quiet --filter label=" INSTANCE_LABEL "=%s'; "
                  "docker ps --all $own | xargs -r docker rm --force >/dev/null; "
                  "docker volume ls $own | xargs -r docker volume rm >/dev/null",
                  instance);

    set_service(SERVICE_GONE);
    rmdir(proxy.folder);
    assert_int_equal(system(command), 0);
}

static struct engine *engine_open(void)
{
    return docker_new(proxy.base, proxy.address.sun_path);
}

static void turn(void)
{
    event_base_loop(proxy.base, EVLOOP_NONBLOCK);
    usleep(1000);
}

static void plan_failure(struct sandbox_plan *plan)
{
    plan->program = "/usr/bin/sleep"; /* which complains that it has no operand */
}

static void plan_starvation(struct sandbox_plan *plan)
{
    plan->program = "/bin/bash";
}

static void starve(const char *name, struct engine_stream *stream)
{
    static const char script[] = "exec tail /dev/zero\n"; /* one line, which it keeps */

    bufferevent_write(stream->bytes, script, strlen(script));
}

static void container_kill(const char *name)
{
    scoped_free char *command = xasprintf("docker kill %s >/dev/null", name);

    assert_int_equal(system(command), 0);
}

int main(void)
{
    const char *image = getenv("PADDOCK_TEST_IMAGE");
    struct error err;

    /* The second points the docker command at the same engine. */
    if (!docker_host_find(&host, &err) || !docker_kind.prepare_image_build(&err)) {
        fprintf(stderr, "%s\n", err.text);
        return 1;
    }
    return engine_contract_run(&(struct engine_rig){.image = image ? image : "paddock/python:3.13",
                                                    .set_up = set_up,
                                                    .tear_down = tear_down,
                                                    .open = engine_open,
                                                    .turn = turn,
                                                    .plan_failure = plan_failure,
                                                    .plan_starvation = plan_starvation,
                                                    .starve = starve,
                                                    .kill = container_kill,
                                                    .cut_connections = cut_connections,
                                                    .set_service = set_service});
}
