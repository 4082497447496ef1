#include "manager/engine/docker/transport.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "manager/engine/transfers.h"

enum { LARGEST_REPLY = 32 * 1024 * 1024, IDLE_CONNECTIONS = 8 };

struct transfer {
    struct transport *transport;
    CURL *curl;
    struct curl_slist *headers;
    struct evbuffer *body;
    int socket, upgraded_fd;
    int timeout_ms;
    transport_done_fn *done;
    void *arg;
    TAILQ_ENTRY(transfer) link;
};

struct transport {
    char *socket_path;
    struct transfers *curl;
    TAILQ_HEAD(, transfer) transfers;
};

static bool is_in_group(gid_t group)
{
    int count = MAX(getgroups(0, NULL), 0);
    scoped_free gid_t *groups = xcalloc((size_t)count + 1, sizeof *groups);

    count = getgroups(count, groups);
    for (int i = 0; i < count; i++) {
        if (groups[i] == group)
            return true;
    }
    return getegid() == group;
}

/* Whether joining the socket's group could make no difference. */
static bool is_entitled(const char *socket_path)
{
    struct stat status;

    return geteuid() == 0 || (stat(socket_path, &status) == 0 &&
                              (status.st_uid == geteuid() || is_in_group(status.st_gid)));
}

static void explain_failure(const struct transport *transport, const struct transfer *transfer,
                            CURLcode code, struct error *err)
{
    const char *path = transport->socket_path;
    long system_error = 0;

    curl_easy_getinfo(transfer->curl, CURLINFO_OS_ERRNO, &system_error);
    bool is_denied = code == CURLE_COULDNT_CONNECT && system_error == EACCES;

    if (code == CURLE_OPERATION_TIMEDOUT)
        error_set(err, ERR_UNAVAILABLE,
                  "Docker at %s did not answer within %d s; check it with `docker info`", path,
                  transfer->timeout_ms / 1000);
    else if (is_denied && is_entitled(path))
        error_set(err, ERR_UNAVAILABLE,
                  "Docker's socket %s is denied to this user, though it is root, the owner or in "
                  "the group; under SELinux, run Paddock's own container with `--security-opt "
                  "label=disable`, and otherwise check the socket's mode",
                  path);
    else if (is_denied)
        error_set(err, ERR_UNAVAILABLE,
                  "this user may not use Docker's socket %s; add it to the docker group and log "
                  "in again",
                  path);
    else if (code == CURLE_COULDNT_CONNECT)
        error_set(err, ERR_UNAVAILABLE,
                  "Docker is not running at %s; start it (`sudo systemctl start docker`), or set "
                  "DOCKER_HOST to its socket",
                  path);
    else
        error_set(err, ERR_UNAVAILABLE,
                  "the connection to Docker at %s failed (%s); check it with `docker info`", path,
                  curl_easy_strerror(code));
}

static void transfer_finish(CURLcode code, void *arg)
{
    struct transfer *transfer = arg;
    struct transport *transport = transfer->transport;
    struct transport_reply reply = {.fd = transfer->upgraded_fd};
    struct error err;
    bool is_answered = code == CURLE_OK || reply.fd >= 0;

    if (!is_answered)
        explain_failure(transport, transfer, code, &err);
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &reply.status);
    transfers_end(transport->curl, transfer->curl);
    curl_slist_free_all(transfer->headers);
    TAILQ_REMOVE(&transport->transfers, transfer, link);

    if (is_answered) {
        evbuffer_add(transfer->body, "", 1);
        reply.body = (const char *)evbuffer_pullup(transfer->body, -1);
        transfer->done(&reply, NULL, transfer->arg);
    } else {
        transfer->done(NULL, &err, transfer->arg);
    }
    evbuffer_free(transfer->body);
    free(transfer);
}

static size_t body_received(char *bytes, size_t size, size_t count, void *arg)
{
    struct transfer *transfer = arg;

    if (evbuffer_get_length(transfer->body) > LARGEST_REPLY)
        return 0;
    evbuffer_add(transfer->body, bytes, count);
    return count;
}

static int socket_opened(void *arg, curl_socket_t fd, curlsocktype purpose)
{
    ((struct transfer *)arg)->socket = fd;
    return CURL_SOCKOPT_OK;
}

/* libcurl cannot hand over an upgraded connection, so at the end of the headers we copy its
 * descriptor and abort the transfer. Output that libcurl read ahead is lost, which the channel's
 * handshake allows for. */
static size_t upgrade_header_received(char *line, size_t size, size_t count, void *arg)
{
    struct transfer *transfer = arg;
    long status = 0;

    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    if (count > 2 || status != 101)
        return count;
    transfer->upgraded_fd = fcntl(transfer->socket, F_DUPFD_CLOEXEC, 0);
    return 0;
}

static void header_add(struct transfer *transfer, const char *header)
{
    transfer->headers = curl_slist_append(transfer->headers, header);
}

void transport_send(struct transport *transport, const struct transport_request *request,
                    transport_done_fn *done, void *arg)
{
    struct transfer *transfer = xcalloc(1, sizeof *transfer);
    scoped_free char *url = xasprintf("http://docker%s", request->path);
    scoped_free char *body = request->body ? json_dumps(request->body, JSON_COMPACT) : xstrdup("");
    CURL *curl = curl_easy_init();

    *transfer = (struct transfer){.transport = transport,
                                  .curl = curl,
                                  .body = evbuffer_new(),
                                  .upgraded_fd = -1,
                                  .timeout_ms = request->timeout_ms,
                                  .done = done,
                                  .arg = arg};
    curl_easy_setopt(curl, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, transport->socket_path);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)request->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, body_received);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    if (equal(request->method, "POST")) {
        curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, body);
        header_add(transfer, "Content-Type: application/json");
        header_add(transfer, "Expect:");
    }
    if (request->upgrade) {
        header_add(transfer, "Connection: Upgrade");
        header_add(transfer, "Upgrade: tcp");
        curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, 1L);
        curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
        curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, socket_opened);
        curl_easy_setopt(curl, CURLOPT_SOCKOPTDATA, transfer);
        curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, upgrade_header_received);
        curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    }
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
    TAILQ_INSERT_TAIL(&transport->transfers, transfer, link);
    transfers_start(transport->curl, curl);
}

struct transport *transport_new(struct event_base *base, const char *socket_path)
{
    struct transport *transport = xcalloc(1, sizeof *transport);

    *transport = (struct transport){.socket_path = xstrdup(socket_path),
                                    .curl = transfers_new(base, IDLE_CONNECTIONS, transfer_finish)};
    TAILQ_INIT(&transport->transfers);
    return transport;
}

void transport_free(struct transport *transport)
{
    struct transfer *transfer, *next;

    TAILQ_FOREACH_REMOVING(transfer, next, &transport->transfers, link)
        transfer_finish(CURLE_ABORTED_BY_CALLBACK, transfer);
    transfers_free(transport->curl);
    free(transport->socket_path);
    free(transport);
}
