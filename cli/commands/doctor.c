#include "agent/models/model.h"
#include "cli/command.h"
#include "cli/doctor/checkup.h"
#include "cli/terminal.h"
#include "clients/c/url.h"
#include "common/paths.h"
#include "manager/engine/engine.h"

static json_t *ask_daemon(struct client *client, const char *path, struct error *err)
{
    return client_send(
        client, &(struct client_call){.method = "GET", .path = path, .impatient = true}, err);
}

static void check_pool(struct checkup *checkup, const json_t *pool)
{
    const char *policy = json_get_text(pool, "policy", ""),
               *problem = json_get_text(pool, "problem", NULL);
    const json_t *snapshot = json_object_get(pool, "snapshot");
    const char *reason = json_get_text(snapshot, "reason", NULL);
    bool in_use = json_get_flag(snapshot, "in_use");

    if (problem) {
        checkup_report(checkup, "pool", VERDICT_FAILED, "%s: %s", policy, problem);
        return;
    }
    checkup_report(checkup, "pool", VERDICT_OK, "%s: %lld of %lld warm, %lld leased%s", policy,
                   (long long)json_get_integer(pool, "warm", 0),
                   (long long)json_get_integer(pool, "warm_target", 0),
                   (long long)json_get_integer(pool, "leased", 0),
                   in_use ? ", started from a snapshot" : "");
    if (!in_use && reason)
        checkup_report(checkup, "snapshot", VERDICT_NOTE, "%s starts without one: %s", policy,
                       reason);
}

/* A pool that is meant to be warm, and often is not. */
static void check_refill(struct checkup *checkup, const json_t *pool)
{
    enum { FEWEST_TO_MATTER = 20 };
    const json_t *leases = json_object_get(pool, "leases");
    long long cold = json_get_integer(leases, "cold", 0),
              all = cold + json_get_integer(leases, "warm", 0);

    if (json_get_integer(pool, "warm_target", 0) > 0 && cold >= FEWEST_TO_MATTER &&
        cold * 10 >= all)
        checkup_report(checkup, "speed", VERDICT_NOTE,
                       "%s: %lld of %lld sessions waited for Docker to start a container; raise "
                       "pool.warm for bursts, or for a steady flow run paddockd --engine oci",
                       json_get_text(pool, "policy", ""), cold, all);
}

/* `health` is NULL if the daemon did not answer. */
static void check_engine(struct checkup *checkup, struct invocation *call, const json_t *health)
{
    const char *engine = json_get_text(health, "engine", default_engine->id);

    if (!equal(engine, default_engine->id))
        checkup_report(checkup, "engine", VERDICT_NOTE,
                       "the daemon runs on %s, so this machine's %s is not checked", engine,
                       default_engine->name);
    else if (url_is_loopback(call->client->credentials.url))
        checkup_host(checkup, option_text(call, "policies"));
    else
        checkup_report(checkup, default_engine->id, VERDICT_NOTE,
                       "the daemon is on another machine, so this one needs no %s",
                       default_engine->name);
}

/* Whether the daemon can give this key a sandbox. */
static bool check_daemon(struct checkup *checkup, struct client *client, const json_t *health)
{
    struct error err;
    const json_t *pool;
    size_t i;

    scoped_json *ready = ask_daemon(client, "/readyz", &err);
    checkup_report(checkup, "daemon", ready ? VERDICT_OK : VERDICT_FAILED,
                   "paddockd %s at %s is %s%s", json_get_text(health, "version", ""),
                   client->credentials.url, ready ? "ready" : "not ready: ", ready ? "" : err.text);

    scoped_json *caller = ask_daemon(client, "/api/v1/whoami", &err);
    if (!caller) {
        checkup_report(checkup, "key", VERDICT_FAILED, "%s", err.text);
        return false;
    }
    bool is_admin = json_get_flag(caller, "admin");
    checkup_report(checkup, "key", VERDICT_OK, "%s key of tenant %s, from %s",
                   is_admin ? "the admin" : "a", json_get_text(caller, "tenant", ""),
                   client->credentials.key_source);

    scoped_json *pools = is_admin ? ask_daemon(client, "/api/v1/admin/pools", &err) : json_null();
    if (!pools)
        checkup_report(checkup, "pool", VERDICT_FAILED, "%s", err.text);
    json_array_foreach(json_object_get(pools, "pools"), i, pool) {
        check_pool(checkup, pool);
        if (equal(json_get_text(health, "engine", NULL), default_engine->id))
            check_refill(checkup, pool);
    }
    return ready != NULL;
}

/* Only `ask` and `chat` need these, so their lack is a note. No request goes to the model. */
static void check_agent(struct checkup *checkup)
{
    struct error err;
    scoped_model *model = model_choose(NULL, &err);
    scoped_free char *endpoint = model ? url_public(model->base_url) : NULL;

    if (model)
        checkup_report(checkup, "model", VERDICT_OK, "the agent will use %s at %s, over %s",
                       model->label, endpoint, model_protocol_title(model));
    else
        checkup_report(checkup, "model", VERDICT_NOTE, "%s", err.text);
    scoped_free char *ripgrep = path_of_program("rg");
    if (!ripgrep)
        checkup_report(checkup, "ripgrep", VERDICT_NOTE,
                       "the agent cannot search inside files; install the package ripgrep");
}

static bool doctor(struct invocation *call, struct error *err)
{
    scoped_json *findings = json_array();
    struct checkup checkup = {.findings = findings, .is_silent = option_flag(call, "json")};
    struct error silence;
    scoped_json *health = ask_daemon(call->client, "/healthz", &silence);

    check_engine(&checkup, call, health);
    if (!health)
        checkup_report(&checkup, "daemon", VERDICT_FAILED, "%s", silence.text);
    bool is_usable = health && check_daemon(&checkup, call->client, health);
    check_agent(&checkup);
    if (is_usable && option_flag(call, "deep"))
        checkup_sandbox(&checkup, call->client, option_text(call, "policy"));

    if (checkup.is_silent) {
        scoped_json *report = json_pack("{s:b,s:O}", "ok", !checkup.has_failed, "checks", findings);
        terminal_json(report);
    }
    call->exit_code = checkup.has_failed ? EXIT_BAD_NEWS : 0;
    return true;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Check the engine, the image, the daemon and your key, and say how to fix each",
    .details =
        "With --deep it also leases a sandbox and runs into each limit and guard from inside. "
        "It connects to each host and service that the policy allows, and tries a preview. "
        "That takes a few seconds, and for a moment all of the policy's memory.",
    .uses_daemon = true,
    .options = {{"deep", NULL, "Prove that each limit and guard holds", OPTION_FLAG, 0},
                {"policy", "NAME", "The policy to prove (default: your tenant's)", OPTION_TEXT,
                 'p'},
                {"policies", "DIR", "The daemon's policies folder, if it is not the usual one",
                 OPTION_TEXT, 0},
                JSON_OPTION},
    .run = doctor,
};
