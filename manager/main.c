/* paddockd: wires the parts together, and starts and stops them in order. */
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/resource.h>

#include "common/log.h"
#include "common/paths.h"
#include "manager/api/api.h"
#include "manager/api/console/console.h"
#include "manager/checkpoint/checkpoint.h"
#include "manager/crash.h"
#include "manager/network/upstream.h"
#include "manager/options.h"
#include "manager/preview_listener.h"
#include "manager/session/connections.h"
#include "manager/session/previews.h"
#include "manager/tenant/ledger.h"

static const struct http_door *const doors[] = {
    &native_door, &e2b_api_door,        &e2b_sandbox_door, &e2b_rpc_door, &mcp_door,
    &dify_door,   &sandbox_fusion_door, &open_webui_door,  &console_door, NULL};
static const int handled_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct daemon {
    struct options options;
    struct event_base *base;
    struct event *signals[COUNT_OF(handled_signals)];
    int listener;
    struct preview_options previews; /* until they are served */
    char *address, *certificate, *private_key;
    struct store *store;
    struct vault *vault;
    struct engine *engine; /* the pool's, once there is one */
    bool engine_answers;
    struct pool *pool;
    struct api api;
    struct http_options http_options;
    struct http_server *http;
    struct error err;
};

static struct pool_report *pools_report(void *arg)
{
    return pool_report(((struct daemon *)arg)->pool);
}

static int pools_drain(void *arg, const char *policy)
{
    return pool_drain(((struct daemon *)arg)->pool, policy);
}

static bool secrets_check(const struct policy *policy, struct error *err)
{
    for (size_t i = 0; policy->network && i < policy->network->service_count; i++) {
        if (!service_check_headers(&policy->network->services[i], err))
            return error_prefix(err, "policy %s", policy->name);
    }
    return true;
}

/* Others may read the policies, but only we must be able to read their secrets. */
static struct config *daemon_read_config(const struct daemon *daemon, struct error *err)
{
    struct config *config = config_load(daemon->options.policies_folder, err);

    for (size_t i = 0; config && i < config->policy_count; i++) {
        if (!secrets_check(config->policies[i], err)) {
            config_free(config);
            return NULL;
        }
    }
    return config;
}

/* `by` is NULL for a signal. */
static bool daemon_reload(void *arg, const struct caller *by, struct error *err)
{
    struct daemon *daemon = arg;
    struct config *config = daemon_read_config(daemon, err);

    audit_record(daemon->api.tenants,
                 &(struct audit_event){.tenant = by ? by->tenant : NULL,
                                       .key_id = by ? by->key_id : NULL,
                                       .action = "policy.reload",
                                       .result = config ? "ok" : error_code(err->kind)});
    if (!config) {
        log_error("policy.reload_refused", "problem", err->text);
        return error_prefix(err, "nothing was changed");
    }
    tenants_set_config(daemon->api.tenants, config);
    pool_configure(daemon->pool, config);
    sessions_reconsider(daemon->api.sessions);
    log_info("policy.reloaded", "folder", daemon->options.policies_folder);
    return true;
}

static void loop_leave(void *arg)
{
    event_base_loopexit(((struct daemon *)arg)->base, NULL);
}

static void signal_received(evutil_socket_t number, short what, void *arg)
{
    struct error err;

    if (number == SIGHUP)
        daemon_reload(arg, NULL, &err);
    else
        loop_leave(arg);
}

static bool daemon_read_tls(struct daemon *daemon, struct error *err)
{
    daemon->certificate = path_read(daemon->options.tls_certificate, MIB, NULL, err);
    if (daemon->certificate)
        daemon->private_key = path_read(daemon->options.tls_key, MIB, NULL, err);
    return daemon->private_key != NULL;
}

static bool daemon_listen(struct daemon *daemon, struct error *err)
{
    const struct options *options = &daemon->options;
    bool is_loopback;

    if (options->tls_certificate && !daemon_read_tls(daemon, err))
        return false;
    daemon->listener =
        http_listen(options->listen, "--listen", &daemon->address, &is_loopback, err);
    if (daemon->listener < 0)
        return false;
    return is_loopback || options->tls_certificate || options->allow_plain_http ||
           error_set(
               err, ERR_INVALID,
               "on %s, keys and data would cross the network in the clear; add --tls-cert and "
               "--tls-key, or --allow-plain-http if something else protects them",
               options->listen);
}

static bool daemon_open_state(struct daemon *daemon, struct error *err)
{
    const struct options *options = &daemon->options;
    struct tenants_options tenancy = {.state_folder = options->state_folder,
                                      .audit_retention_ms = options->audit_retention_ms};
    struct config *config = daemon_read_config(daemon, err);

    if (config && path_make_folders(options->state_folder, 0700, err))
        daemon->store = store_open(daemon->base, options->state_folder, err);
    if (!daemon->store) {
        config_free(config);
        return false;
    }
    daemon->api.tenants = tenants_open(daemon->base, daemon->store, config, &tenancy, err);
    return daemon->api.tenants != NULL;
}

static void engine_probed(const struct error *err, void *arg)
{
    struct daemon *daemon = arg;

    daemon->engine_answers = !err;
    if (err)
        daemon->err = *err;
    loop_leave(daemon);
}

static bool daemon_reach_engine(struct daemon *daemon, struct error *err)
{
    daemon->engine = daemon->options.engine_kind->open(daemon->base, &daemon->options.engine, err);
    if (!daemon->engine)
        return false;
    daemon->engine->ops->probe(daemon->engine, engine_probed, daemon);
    event_base_dispatch(daemon->base);
    return daemon->engine_answers;
}

/* Only now, so that no request finds its session still out of reach. */
static void daemon_serve(void *arg)
{
    struct daemon *daemon = arg;

    daemon->http_options = (struct http_options){.doors = doors,
                                                 .context = &daemon->api,
                                                 .certificate = daemon->certificate,
                                                 .private_key = daemon->private_key};
    daemon->http = http_start(daemon->base, daemon->listener, &daemon->http_options, &daemon->err);
    daemon->listener = -1;
    if (!daemon->http) {
        loop_leave(daemon);
        return;
    }
    if (daemon->previews.listener >= 0)
        sessions_serve_previews(daemon->api.sessions, &daemon->previews);
    daemon->previews = (struct preview_options){.listener = -1};
    scoped_free char *url =
        xasprintf("http%s://%s", daemon->certificate ? "s" : "", daemon->address);
    log_info("daemon.listening", "url", url, "version", PADDOCK_VERSION, "state",
             daemon->options.state_folder, "policies", daemon->options.policies_folder,
             daemon->options.engine_kind->id, daemon->engine->facts.version);
}

static bool daemon_open_vault(struct daemon *daemon, const char *instance, struct error *err)
{
    struct vault_options options = {.state_folder = daemon->options.state_folder,
                                    .instance = instance,
                                    .key_file = daemon->options.storage_key_file,
                                    .disk_floor = daemon->options.pool.disk_floor};

    daemon->vault = vault_open(daemon->base, &options, err);
    return daemon->vault != NULL;
}

static void daemon_prepare_dialling(struct daemon *daemon)
{
    struct dialler *dialler = sessions_dialler(daemon->api.sessions);

    dialler->proxy_resolves = daemon->options.proxy_resolves;
    upstream_warn_if_unusable();
    dialler_shield(dialler, daemon->listener);
    if (daemon->previews.listener >= 0)
        dialler_shield(dialler, daemon->previews.listener);
}

static bool daemon_start_sessions(struct daemon *daemon, struct error *err)
{
    struct pool_options options = daemon->options.pool;
    struct token instance;

    if (!store_identity(daemon->store, "instance", 16, &instance, err) ||
        !daemon_open_vault(daemon, instance.text, err))
        return false;
    options.instance = instance.text;
    options.has_run_before = !store_is_new(daemon->store);
    if (options.memory_floor < 0)
        options.memory_floor = daemon->engine->ops->capacity(daemon->engine).memory / 10;
    daemon->pool = pool_new(daemon->base, daemon->engine, &options);
    daemon->api.sessions =
        sessions_open(daemon->base, daemon->pool, daemon->store, daemon->api.tenants, daemon->vault,
                      daemon_serve, daemon, err);
    if (!daemon->api.sessions)
        return false;
    daemon_prepare_dialling(daemon);
    pool_configure(daemon->pool, tenants_config(daemon->api.tenants));
    return true;
}

static void daemon_run(struct daemon *daemon)
{
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        daemon->signals[i] =
            evsignal_new(daemon->base, handled_signals[i], signal_received, daemon);
        event_add(daemon->signals[i], NULL);
    }
    event_base_dispatch(daemon->base);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++)
        event_free(daemon->signals[i]); /* so a second Ctrl-C ends us at once */

    log_info("daemon.stopping");
    sessions_save_changes(daemon->api.sessions, loop_leave, daemon);
    event_base_dispatch(daemon->base);
    store_flush(daemon->store); /* what is stored gets its reply */
    sessions_stop(daemon->api.sessions);
    store_flush(daemon->store);
    if (daemon->http)
        http_stop(daemon->http);
    pool_stop(daemon->pool, loop_leave, daemon);
    event_base_dispatch(daemon->base);
    log_info("daemon.stopped");
}

static void daemon_free(struct daemon *daemon)
{
    if (daemon->vault)
        vault_close(daemon->vault);
    if (daemon->pool)
        pool_free(daemon->pool);
    else if (daemon->engine)
        daemon->engine->ops->free(daemon->engine);
    if (daemon->api.sessions)
        sessions_free(daemon->api.sessions);
    if (daemon->api.tenants)
        tenants_close(daemon->api.tenants);
    if (daemon->store)
        store_close(daemon->store);
    fd_release(&daemon->listener);
    preview_listener_clear(&daemon->previews);
    free(daemon->address);
    free(daemon->certificate);
    free(daemon->private_key);
    options_clear(&daemon->options);
    event_base_free(daemon->base);
}

static void process_prepare(void)
{
    struct rlimit files;

    crash_report_install();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGHUP, SIG_IGN);                     /* until there is something to reload */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) { /* for connections and sandboxes */
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    if (sodium_init() < 0)
        abort();
}

int main(int argc, char **argv)
{
    struct daemon daemon = {.listener = -1,
                            .previews.listener = -1,
                            .api = {.report_pools = pools_report,
                                    .drain_pool = pools_drain,
                                    .reload = daemon_reload,
                                    .daemon = &daemon}};
    struct error *err = &daemon.err;

    options_parse(argc, argv, &daemon.options);
    daemon.api.engine = daemon.options.engine_kind->id;
    process_prepare();
    daemon.base = event_base_new();
    bool started = daemon_open_state(&daemon, err) && daemon_listen(&daemon, err) &&
                   preview_listener_open(&daemon.options, &daemon.previews, err) &&
                   daemon_reach_engine(&daemon, err) && daemon_start_sessions(&daemon, err);
    if (started) {
        err->kind = 0;
        daemon_run(&daemon);
    }
    if (err->kind)
        fprintf(stderr, "paddockd: %s\n", err->text);
    daemon_free(&daemon);
    return err->kind ? 1 : 0;
}
