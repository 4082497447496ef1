#include "clients/c/input_relay.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "clients/c/interrupt.h"
#include "common/background.h"

enum { CHUNK_SIZE = 512 * 1024, POLL_MS = 20 };

struct input_relay {
    struct client *client;
    char *route;
    int fd;
    pthread_t thread;
    atomic_bool is_stopping;
    bool failed;
    struct error failure;
};

bool input_is_worth_offering(int fd)
{
    struct pollfd state = {.fd = fd, .events = POLLIN};
    struct stat status;

    if (fstat(fd, &status) != 0)
        return false;
    if (S_ISREG(status.st_mode))
        return true;
    return (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) &&
           (poll(&state, 1, 0) == 0 || state.revents & POLLIN);
}

static bool relay_goes_on(struct input_relay *relay)
{
    return !relay->is_stopping && !interrupt_pending();
}

/* Both calls may be repeated, so this outlasts a restart of the daemon, a cell that has yet to
 * reach its sandbox, and a proxy that tires of waiting. NULL if the cell wants no more. */
static json_t *relay_send(struct input_relay *relay, const char *method, const json_t *body)
{
    struct client_call call = {
        .method = method, .path = relay->route, .body = body, .impatient = true};

    while (relay_goes_on(relay)) {
        json_t *reply = client_send(relay->client, &call, &relay->failure);
        enum error_kind kind = relay->failure.kind;
        if (reply || kind == ERR_CONFLICT || kind == ERR_ENDED)
            return reply;
        if (kind != ERR_UNAVAILABLE && kind != ERR_NOT_FOUND && kind != ERR_LIMIT) {
            relay->failed = kind != ERR_UNSUPPORTED; /* an older image gives its cells no input */
            break;
        }
        interrupt_sleep(POLL_MS);
    }
    return NULL;
}

/* 0 at the end of the input, which a failure also is. */
static size_t relay_read(struct input_relay *relay, char *chunk)
{
    struct pollfd state = {.fd = relay->fd, .events = POLLIN};
    size_t size = 0;

    /* It waits for the first byte, and then takes only what is at hand. */
    while (size < CHUNK_SIZE && relay_goes_on(relay)) {
        if (poll(&state, 1, size > 0 ? 0 : POLL_MS) <= 0) {
            if (size > 0)
                break;
            continue;
        }
        ssize_t count = read(relay->fd, chunk + size, CHUNK_SIZE - size);
        if (count < 0) {
            relay->failed = true;
            error_set(&relay->failure, ERR_INVALID, "%s", strerror(errno));
        }
        if (count <= 0)
            break;
        size += (size_t)count;
    }
    return size;
}

static void *relay_run(void *arg)
{
    struct input_relay *relay = arg;
    scoped_json *demand = relay_send(relay, "GET", NULL);
    scoped_free char *chunk = xrealloc(NULL, CHUNK_SIZE);
    bool is_wanted = json_get_flag(demand, "wanted");

    for (json_int_t offset = 0; is_wanted;) {
        size_t size = relay_read(relay, chunk);
        scoped_json *body = json_pack("{s:I,s:o,s:b}", "offset", offset, "base64",
                                      json_base64(chunk, size), "close", size == 0);
        scoped_json *taken = relay_send(relay, "PUT", body);
        is_wanted = taken && size > 0;
        offset += (json_int_t)size;
    }
    return NULL;
}

struct input_relay *input_relay_start(const struct remote_session *session, const char *execution,
                                      int fd)
{
    struct input_relay *relay = xcalloc(1, sizeof *relay);

    relay->client = client_copy(session->client);
    relay->route = remote_execution_route(session, execution, "input");
    relay->fd = fd;
    relay->thread = background_start(relay_run, relay);
    return relay;
}

bool input_relay_stop(struct input_relay *relay, struct error *err)
{
    if (!relay)
        return true;
    relay->is_stopping = true;
    pthread_join(relay->thread, NULL);

    bool failed = relay->failed;
    if (failed)
        error_set(err, relay->failure.kind, "standard input did not all reach the code: %s",
                  relay->failure.text);
    client_release(&relay->client);
    free(relay->route);
    free(relay);
    return !failed;
}
