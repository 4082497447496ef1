/* Proves what a policy lets a sandbox reach, and that a preview reaches the sandbox. */
#include "cli/doctor/checkup.h"
#include "cli/preview.h"
#include "cli/terminal.h"
#include "clients/c/interrupt.h"
#include "clients/c/url.h"

enum { PREVIEW_TTL_S = 60, PREVIEW_PATIENCE_S = 20 };

extern const char doctor_door_probes[];

struct trial {
    struct checkup *checkup;
    struct remote_session *session;
    bool is_over;
};

/* A function of door_probes.py, and its argument. */
struct door {
    const char *check, *probe, *target;
    const char *label; /* what its finding is about; or NULL */
    const char *fix;   /* unless the cause suggests a better one */
};

static const char *fix_for(const char *cause, const char *otherwise)
{
    static const char *const fixes[][2] = {
        {"upstream proxy",
         "check https_proxy, http_proxy and no_proxy in the daemon's environment"},
        {"cannot resolve", "check the name, and the DNS of the daemon's host; if only a company's "
                           "proxy resolves it, give paddockd https_proxy and --proxy-resolves"},
        {"headers_file", "make it a file of \"Name: value\" lines that the daemon's user can read"},
        {"CERTIFICATE_VERIFY_FAILED", "add its authority to the image, or reach it as a service"},
        {"certificate",
         "add its authority to the daemon's host, or name it in the daemon's SSL_CERT_FILE"},
        {"private_ranges", "or take the host out of network.allow"},
    };

    for (size_t i = 0; i < COUNT_OF(fixes); i++) {
        if (strstr(cause, fixes[i][0]))
            return fixes[i][1];
    }
    return otherwise;
}

static const char *notice_starting(const struct execution_reply *execution, const char *start)
{
    for (size_t i = 0; i < execution->notices.count; i++) {
        if (starts_with(execution->notices.items[i], start))
            return execution->notices.items[i];
    }
    return NULL;
}

/* NULL if the trial is over, which has then been reported. */
static struct execution_reply *door_run(struct trial *trial, const struct door *door)
{
    scoped_json *target = json_string(door->target);
    scoped_free char *literal = json_dumps(target, JSON_ENCODE_ANY);
    scoped_free char *code = xasprintf("%s\n%s(%s)\n", doctor_door_probes, door->probe, literal);
    scoped_free char *waiting = xasprintf("Testing %s…", door->label ? door->label : door->check);
    struct error err = {.text = "interrupted"};

    if (trial->is_over)
        return NULL;
    status_show(waiting);
    struct execution_reply *execution =
        remote_execute(trial->session, &(struct cell_request){.code = code}, NULL, &err);
    if (execution && !interrupt_pending())
        return execution;
    execution_reply_release(&execution);
    checkup_report(trial->checkup, door->check, VERDICT_FAILED, "%s", err.text);
    trial->is_over = true;
    return NULL;
}

/* False if nothing in the sandbox listens, so that no other door is worth trying. */
static bool door_try(struct trial *trial, const struct door *door)
{
    scoped_execution_reply *execution = door_run(trial, door);
    scoped_free char *lead = door->label ? xasprintf("%s: ", door->label) : xstrdup("");
    scoped_free char *own =
        xasprintf("A connection to the service %s ", door->label ? door->label : "");

    if (!execution)
        return false;
    const struct execution_error *error = &execution->end.error;
    const char *notice = notice_starting(execution, own);
    const char *cause = notice                     ? notice
                        : execution->end.has_error ? error->value.bytes
                                                   : "it was stopped";

    if (equal(error->name.bytes, "ConnectionRefusedError")) {
        checkup_report(trial->checkup, "guest", VERDICT_FAILED,
                       "the sandbox's guest does not listen for connections, so its image is too "
                       "old for a policy's network; rebuild it with `agentctl image build`");
        return false;
    }
    if (!notice && execution->end.status == EXECUTION_OK)
        checkup_report(trial->checkup, door->check, VERDICT_OK, "%s%.*s", lead,
                       (int)strcspn(execution->output.bytes, "\n"), execution->output.bytes);
    else if (equal(error->name.bytes, "NotImplementedError"))
        checkup_report(trial->checkup, door->check, VERDICT_NOTE, "%s%s", lead, cause);
    else
        checkup_report(trial->checkup, door->check, VERDICT_FAILED, "%s%.*s; %s",
                       starts_with(cause, "A connection") ? "" : lead,
                       (int)strlen(cause) - ends_with(cause, "."), cause,
                       fix_for(cause, door->fix));
    return true;
}

static bool hosts_try(struct trial *trial, struct strings hosts)
{
    static const struct door refusal = {"refusal", "refusal", "not-allowed.invalid", NULL,
                                        "run no untrusted code under this policy"};
    bool goes_on = hosts.count == 0 || door_try(trial, &refusal);

    for (size_t i = 0; goes_on && i < hosts.count; i++) {
        const char *host = hosts.items[i];
        if (host[0] == '*')
            checkup_report(trial->checkup, "host", VERDICT_NOTE,
                           "%s: a wildcard names no host to try", host);
        else
            goes_on = door_try(
                trial, &(struct door){"host", "host", host, host,
                                      "check its entry in network.allow, and that the daemon's "
                                      "host can reach it, through https_proxy if need be"});
    }
    return goes_on;
}

static bool services_try(struct trial *trial, const struct network_facts *network)
{
    for (size_t i = 0; i < network->service_count; i++) {
        const struct service_facts *service = &network->services[i];
        struct door door = {"service", service->is_http ? "http_service" : "tcp_service",
                            service->address, service->name,
                            "check its entry in network.services, that it is running, and that the "
                            "daemon's host can reach it"};
        if (!door_try(trial, &door))
            return false;
    }
    return true;
}

static bool hosts_have(struct strings hosts, const char *host)
{
    for (size_t i = 0; i < hosts.count; i++) {
        if (equal(hosts.items[i], host))
            return true;
    }
    return false;
}

static void index_try(struct trial *trial, const struct network_facts *network)
{
    if (!network->index)
        return;
    door_try(
        trial,
        &(struct door){
            "index", "index", network->index, network->index,
            "check python.index; one that needs a login must be a service with a headers_file"});
    if (starts_with(network->index, "https://pypi.org/") &&
        !hosts_have(network->hosts, "files.pythonhosted.org:443") &&
        !hosts_have(network->hosts, "*.pythonhosted.org:443"))
        checkup_report(trial->checkup, "index", VERDICT_FAILED,
                       "PyPI's packages are at files.pythonhosted.org; add that to network.allow");
}

/* `token` may be NULL. */
static bool preview_fetch(const struct client *client, const char *origin, const char *token,
                          struct http_reply *reply, struct error *err)
{
    scoped_free char *header = token ? xasprintf("Paddock-Preview-Token: %s", token) : NULL;
    struct http_request request = {.method = "GET",
                                   .url = origin,
                                   .headers = {header},
                                   .is_direct = strstr(origin, ".localhost:") != NULL,
                                   .silence_limit_s = PREVIEW_PATIENCE_S};

    if (http_exchange(client->http, &request, reply, err) == HTTP_FAILED &&
        client->credentials.ca_file) {
        http_reply_release(reply); /* its authority may be the daemon's own */
        request.ca_file = client->credentials.ca_file;
        return http_exchange(client->http, &request, reply, err) == HTTP_ANSWERED;
    }
    return reply->status != 0;
}

static void preview_judge(struct trial *trial, const json_t *preview, const char *word)
{
    const struct client *client = trial->session->client;
    const char *url = json_get_text(preview, "url", "");
    scoped_free char *origin = xstrndup(url, strcspn(url, "?"));
    scoped_http_reply stranger = {0};
    scoped_http_reply owner = {0};
    struct error err;

    if (strstr(origin, ".localhost:") && !url_is_loopback(client->credentials.url))
        checkup_report(trial->checkup, "preview", VERDICT_NOTE,
                       "previews are below localhost, so only the daemon's machine can open them; "
                       "for others, give paddockd --preview-url");
    else if (!preview_fetch(client, origin, NULL, &stranger, &err) ||
             !preview_fetch(client, origin, json_get_text(preview, "token", ""), &owner, &err))
        checkup_report(trial->checkup, "preview", VERDICT_FAILED,
                       "%s cannot be opened from here (%s); check that every name below "
                       "--preview-url leads to --preview-listen, and has a certificate",
                       origin, err.text);
    else if (equal(text_string(&stranger.body), word))
        checkup_report(trial->checkup, "preview", VERDICT_FAILED,
                       "a private preview opened with no credential; share no preview until that "
                       "is explained");
    else if (!equal(text_string(&owner.body), word))
        checkup_report(trial->checkup, "preview", VERDICT_FAILED,
                       "%s answered %ld, and not with the sandbox's page: %.300s", origin,
                       owner.status, text_string(&owner.body));
    else
        checkup_report(
            trial->checkup, "preview", VERDICT_OK,
            "a page in the sandbox opens through a preview, and not without its credential");
}

static void preview_try(struct trial *trial)
{
    struct idempotency_key word = client_new_idempotency_key();
    scoped_execution_reply *server = door_run(
        trial, &(struct door){.check = "preview", .probe = "serve_once", .target = word.text});
    struct error err;

    if (!server)
        return;
    if (server->end.status != EXECUTION_OK) {
        checkup_report(trial->checkup, "preview", VERDICT_FAILED,
                       "a web server did not start in the sandbox: %s",
                       server->end.has_error ? server->end.error.value.bytes : "it was stopped");
        return;
    }
    struct preview_wish wish = {.port = server->output.bytes, .ttl_s = PREVIEW_TTL_S};
    scoped_json *preview =
        preview_create(trial->session->client, trial->session->facts->document, &wish, &err);
    if (preview)
        preview_judge(trial, preview, word.text);
    else
        checkup_report(trial->checkup, "preview", VERDICT_FAILED, "%s", err.text);
}

bool checkup_doors(struct checkup *checkup, struct remote_session *session)
{
    const struct network_facts *network = &session->facts->network;
    struct trial trial = {checkup, session, false};

    if (!hosts_try(&trial, network->hosts) || !services_try(&trial, network))
        return !trial.is_over;
    index_try(&trial, network);
    if (network->has_previews)
        preview_try(&trial);
    return !trial.is_over;
}
