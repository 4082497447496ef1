#include "tests/unit/cuttable_proxy.h"

#include <event2/listener.h>
#include <sys/queue.h>
#include <sys/un.h>

#include "tests/unit/unit.h"

/* One connection through the proxy. */
struct relay {
    struct bufferevent *ends[2];
    LIST_ENTRY(relay) link;
};

static struct proxy {
    struct event_base *base;
    struct socket_address own, engine;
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
    int fds[] = {client, socket(proxy.engine.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    struct relay *relay = xcalloc(1, sizeof *relay);

    if (connect(fds[1], (struct sockaddr *)&proxy.engine.storage, proxy.engine.size) != 0)
        fail_msg("the engine is not running");
    for (int i = 0; i < 2; i++) {
        evutil_make_socket_nonblocking(fds[i]);
        relay->ends[i] = bufferevent_socket_new(proxy.base, fds[i], BEV_OPT_CLOSE_ON_FREE);
        bufferevent_setcb(relay->ends[i], relay_readable, NULL, relay_ended, relay);
        bufferevent_enable(relay->ends[i], EV_READ);
    }
    LIST_INSERT_HEAD(&proxy.relays, relay, link);
}

void proxy_cut_connections(void)
{
    while (!LIST_EMPTY(&proxy.relays))
        relay_free(LIST_FIRST(&proxy.relays));
    event_base_loop(proxy.base, EVLOOP_NONBLOCK); /* libevent closes them from the loop */
}

void proxy_set_service(enum engine_service service)
{
    if (proxy.listener)
        evconnlistener_free(proxy.listener);
    proxy.listener = NULL;
    if (proxy.own.storage.ss_family == AF_UNIX)
        unlink(((struct sockaddr_un *)&proxy.own.storage)->sun_path);
    proxy_cut_connections();
    proxy.hangs = service == SERVICE_HANGS;
    if (service == SERVICE_GONE)
        return;
    proxy.listener =
        evconnlistener_new_bind(proxy.base, relay_accept, NULL,
                                LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
                                -1, (struct sockaddr *)&proxy.own.storage, (int)proxy.own.size);
    assert_non_null(proxy.listener);
}

void proxy_start(struct event_base *base, struct socket_address own, struct socket_address engine)
{
    proxy = (struct proxy){.base = base, .own = own, .engine = engine};
    proxy_set_service(SERVICE_WORKS);
}

void proxy_turn(void)
{
    event_base_loop(proxy.base, EVLOOP_NONBLOCK);
    usleep(1000);
}
