#include "manager/options.h"

#include <getopt.h>
#include <stdio.h>

#include "common/log.h"
#include "common/paths.h"
#include "common/spelling.h"
#include "common/units.h"

enum flag {
    STATE,
    POLICIES,
    LISTEN,
    TLS_CERT,
    TLS_KEY,
    ALLOW_PLAIN_HTTP,
    PREVIEW_LISTEN,
    PREVIEW_URL,
    PREVIEW_TLS_CERT,
    PREVIEW_TLS_KEY,
    PROXY_RESOLVES,
    ENGINE,
    KUBECONFIG,
    NAMESPACE,
    SNAPSHOT_CLAIM,
    OCI_ROOT,
    OCI_IMAGES,
    OCI_CGROUP,
    OVERCOMMIT,
    HOST_MEMORY,
    MEMORY_FLOOR,
    DISK_FLOOR,
    STORAGE_KEY_FILE,
    NO_SNAPSHOTS,
    AUDIT_RETENTION,
    LOG_LEVEL,
    VERSION,
    HELP,
    FLAG_COUNT,
};

static const struct {
    const char *name, *value, *help;
    const char *engine; /* the only ones that it means anything to; or NULL */
} flags[FLAG_COUNT] = {
    [STATE] = {"state", "DIR", .help = "the database, keys and saves (~/.local/state/paddock)"},
    [POLICIES] =
        {"policies", "DIR",
         .help = "policy files and tenants.yaml (~/.config/paddock/policies, else\n"
                 "                              /etc/paddock/policies, else the shipped ones)"},
    [LISTEN] = {"listen", "HOST:PORT", .help = "where to serve (127.0.0.1:7410)"},
    [TLS_CERT] = {"tls-cert", "FILE", .help = "serve HTTPS with this PEM certificate chain"},
    [TLS_KEY] = {"tls-key", "FILE", .help = "and this PEM private key"},
    [ALLOW_PLAIN_HTTP] = {"allow-plain-http", NULL, .help = "listen beyond loopback without TLS"},
    [PREVIEW_LISTEN] = {"preview-listen", "HOST:PORT", .help = "where to serve previews (nowhere)"},
    [PREVIEW_URL] = {"preview-url", "URL",
                     .help = "previews are at names below this (http://localhost:PORT)"},
    [PREVIEW_TLS_CERT] = {"preview-tls-cert", "FILE",
                          .help = "serve them with this wildcard PEM certificate chain"},
    [PREVIEW_TLS_KEY] = {"preview-tls-key", "FILE", .help = "and this PEM private key"},
    [PROXY_RESOLVES] = {"proxy-resolves", NULL,
                        .help = "leave names, and judging their addresses, to https_proxy"},
    [ENGINE] = {"engine", "NAME",
                .help = "what runs the sandboxes: docker, kubernetes or oci (docker)"},
    [KUBECONFIG] = {"kubeconfig", "FILE", .help = "the cluster, and our credentials for it",
                    .engine = "kubernetes"},
    [NAMESPACE] = {"namespace", "NAME", .help = "where in it to run pods (that of the credentials)",
                   .engine = "kubernetes"},
    [SNAPSHOT_CLAIM] = {"snapshot-claim", "NAME",
                        .help = "a claim that holds snapshots on each node (none)",
                        .engine = "kubernetes"},
    [OCI_ROOT] = {"oci-root", "DIR",
                  .help = "unpacked images and containers (/var/lib/paddock-oci)", .engine = "oci"},
    [OCI_IMAGES] = {"oci-images", "DIR",
                    .help = "take images from the .tar files here (from Docker)", .engine = "oci"},
    [OCI_CGROUP] = {"oci-cgroup", "PATH", .help = "make containers' cgroups below this (/paddock)",
                    .engine = "oci"},
    [OVERCOMMIT] = {"overcommit", "FACTOR",
                    .help = "memory limits may total this many times the host's (8)"},
    [HOST_MEMORY] = {"host-memory", "SIZE",
                     .help = "count the host as having this much (all of it)"},
    [MEMORY_FLOOR] = {"memory-floor", "SIZE",
                      .help = "admit nothing while less is available (a tenth of it)",
                      .engine = "docker or oci"},
    [DISK_FLOOR] = {"disk-floor", "SIZE",
                    .help = "saves and disk workspaces leave this much free (1GiB)"},
    [STORAGE_KEY_FILE] = {"storage-key-file", "FILE",
                          .help = "encrypt saves with this key (storage.key, made in --state)"},
    [NO_SNAPSHOTS] = {"no-snapshots", NULL,
                      .help = "start every kernel by importing, whatever the policies say"},
    [AUDIT_RETENTION] = {"audit-retention", "TIME", .help = "how long audit events are kept (90d)"},
    [LOG_LEVEL] = {"log-level", "LEVEL", .help = "debug, info, warn or error (info)"},
    [VERSION] = {"version", NULL, .help = "print the version"},
    [HELP] = {"help", NULL, .help = "print this help"},
};

static void help_print(void)
{
    puts("Usage: paddockd [OPTION]...\n"
         "Keep warm, locked-down Python sandboxes, and lease one per session.\n\n"
         "Options:");
    for (int i = 0; i < FLAG_COUNT; i++) {
        scoped_free char *usage =
            xasprintf("--%s %s", flags[i].name, flags[i].value ? flags[i].value : "");
        printf("  %-26s  %s\n", usage, flags[i].help);
    }
    putchar('\n');
    for (const struct engine_kind *const *kind = engine_kinds; *kind; kind++)
        puts((*kind)->help);
    puts("SIGHUP reloads policies and tenants.\n"
         "SIGTERM stops the daemon; sessions run on, and the next start takes them over.");
}

static bool preview_url_parse(const char *text, struct url *url)
{
    struct address address;
    struct error ignored;

    return url_parse(text, url, &ignored) && (!*url->rest || equal(url->rest, "/")) &&
           !address_parse(url->endpoint.host, &address);
}

static bool cgroup_path_is_valid(const char *path)
{
    return *path == '/' && !ends_with(path, "/") && !strstr(path, "/.") &&
           !starts_with(path, "/sys/fs/");
}

static const struct engine_kind *engine_named(const char *id)
{
    const struct engine_kind *const *kind = engine_kinds;

    while (*kind && !equal((*kind)->id, id))
        kind++;
    return *kind;
}

/* Returns what the value should have been, or NULL if it is good. */
static const char *flag_apply(enum flag flag, const char *value, struct options *options)
{
    char *end;

    switch (flag) {
    case STATE:
    case POLICIES: {
        char **folder = flag == STATE ? &options->state_folder : &options->policies_folder;
        free(*folder);
        *folder = xstrdup(value);
        return *value ? NULL : "a folder";
    }
    case LISTEN:
        options->listen = value;
        return NULL;
    case TLS_CERT:
        options->tls_certificate = value;
        return NULL;
    case TLS_KEY:
        options->tls_key = value;
        return NULL;
    case ALLOW_PLAIN_HTTP:
        options->allow_plain_http = true;
        return NULL;
    case PREVIEW_LISTEN:
        options->previews.listen = value;
        return NULL;
    case PREVIEW_URL:
        return preview_url_parse(value, &options->previews.url)
                   ? NULL
                   : "a URL with a domain and no path, such as https://preview.example.com";
    case PREVIEW_TLS_CERT:
        options->previews.tls_certificate = value;
        return NULL;
    case PREVIEW_TLS_KEY:
        options->previews.tls_key = value;
        return NULL;
    case PROXY_RESOLVES:
        options->proxy_resolves = true;
        return NULL;
    case ENGINE:
        options->engine_kind = engine_named(value);
        return options->engine_kind ? NULL : "docker, kubernetes or oci";
    case KUBECONFIG:
        options->engine.kubeconfig = value;
        return *value ? NULL : "a file";
    case NAMESPACE:
    case SNAPSHOT_CLAIM:
        *(flag == NAMESPACE ? &options->engine.namespace : &options->engine.snapshot_claim) = value;
        return object_name_is_valid(value) ? NULL : "a name of a-z, 0-9, - and .";
    case OCI_ROOT:
    case OCI_IMAGES:
        *(flag == OCI_ROOT ? &options->engine.oci_root : &options->engine.oci_images) = value;
        return *value ? NULL : "a folder";
    case OCI_CGROUP:
        options->engine.oci_cgroup = value;
        return cgroup_path_is_valid(value)
                   ? NULL
                   : "a path such as /paddock (it is put after /sys/fs/cgroup, so leave that out)";
    case NO_SNAPSHOTS:
        options->pool.no_snapshots = true;
        return NULL;
    case OVERCOMMIT:
        options->pool.overcommit = strtod(value, &end);
        return !*end && options->pool.overcommit > 0 && options->pool.overcommit <= 1000
                   ? NULL
                   : "a number above 0 and up to 1000";
    case HOST_MEMORY:
    case MEMORY_FLOOR:
        return size_parse(value, flag == HOST_MEMORY ? &options->pool.host_memory
                                                     : &options->pool.memory_floor)
                   ? NULL
                   : "a size such as 16GiB";
    case DISK_FLOOR:
        return size_parse(value, &options->pool.disk_floor) ? NULL : "a size such as 1GiB";
    case STORAGE_KEY_FILE:
        options->storage_key_file = value;
        return *value ? NULL : "a file";
    case AUDIT_RETENTION:
        return duration_parse(value, &options->audit_retention_ms) &&
                       options->audit_retention_ms > 0
                   ? NULL
                   : "a duration such as 90d";
    case LOG_LEVEL:
        return log_set_level(value) ? NULL : "debug, info, warn or error";
    case VERSION:
        puts("paddockd " PADDOCK_VERSION);
        exit(0);
    default:
        help_print();
        exit(0);
    }
}

_Noreturn static void usage_fail(char *message)
{
    fprintf(stderr, "paddockd: %s\n", message);
    free(message);
    exit(2);
}

static void engine_flags_check(const bool is_given[FLAG_COUNT], const struct engine_kind *kind)
{
    for (int i = 0; i < FLAG_COUNT; i++) {
        if (is_given[i] && flags[i].engine && !strstr(flags[i].engine, kind->id))
            usage_fail(xasprintf("--%s means nothing to %s; take it out, or use --engine %s",
                                 flags[i].name, kind->name, flags[i].engine));
    }
}

void options_parse(int argc, char **argv, struct options *options)
{
    struct option known[FLAG_COUNT + 1] = {0};
    const char *names[FLAG_COUNT + 1] = {0};
    bool is_given[FLAG_COUNT] = {0};

    *options = (struct options){.listen = "127.0.0.1:7410",
                                .engine_kind = default_engine,
                                .audit_retention_ms = INT64_C(90) * 24 * 3600 * 1000,
                                .pool = {.overcommit = 8, .memory_floor = -1, .disk_floor = GIB}};
    for (int i = 0; i < FLAG_COUNT; i++) {
        names[i] = flags[i].name;
        known[i] = (struct option){flags[i].name, flags[i].value != NULL, NULL, i};
    }

    for (;;) {
        int flag = getopt_long(argc, argv, ":h", known, NULL);
        if (flag == -1)
            break;
        const char *given = argv[optind - 1];
        if (flag == ':')
            usage_fail(xasprintf("%s needs a value; see paddockd --help", given));
        if (flag == '?')
            usage_fail(
                xasprintf("unknown option %s; %s", given, spelling_flag_advice(given, names).text));
        const char *wanted = flag_apply(flag == 'h' ? HELP : (enum flag)flag, optarg, options);
        if (wanted)
            usage_fail(xasprintf("--%s must be %s, not \"%s\"", flags[flag].name, wanted, optarg));
        is_given[flag] = true;
    }
    engine_flags_check(is_given, options->engine_kind);
    options->engine.overcommit = options->pool.overcommit;
    if (optind < argc)
        usage_fail(xasprintf("unexpected argument \"%s\"; see paddockd --help", argv[optind]));
    if (!options->tls_certificate != !options->tls_key)
        usage_fail(xstrdup("--tls-cert and --tls-key go together; give both"));
    if (!options->previews.tls_certificate != !options->previews.tls_key)
        usage_fail(xstrdup("--preview-tls-cert and --preview-tls-key go together; give both"));
    if (!options->previews.listen &&
        (options->previews.tls_key || *options->previews.url.endpoint.host))
        usage_fail(xstrdup("previews need a listener of their own; add --preview-listen"));
    if (!options->state_folder)
        options->state_folder = path_state_folder();
    if (!options->policies_folder)
        options->policies_folder = path_policies_folder();
    if (!options->policies_folder)
        usage_fail(xstrdup("found no policies; name their folder with --policies"));
}

void options_clear(struct options *options)
{
    free(options->state_folder);
    free(options->policies_folder);
}
