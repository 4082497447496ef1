#include "manager/engine/oci/oci.h"

#include <curl/curl.h>

#include "common/paths.h"
#include "manager/engine/oci/internal.h"
#include "manager/engine/oci/root.h"

#define DEFAULT_ROOT "/var/lib/paddock-oci"
#define DEFAULT_CGROUP "/paddock"

static void oci_free(struct engine *engine)
{
    struct oci *oci = (struct oci *)engine;

    oci->is_closing = true;
    workers_free(oci->quick);
    workers_free(oci->slow);
    syscall_filter_clear(&oci->filter);
    char *texts[] = {oci->root, oci->cgroup,  oci->archives, oci->monitor, oci->crun,
                     oci->runc, oci->version, oci->summary,  oci->kernel,  oci->cpu_features};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
    free(oci);
}

static bool is_root(struct error *err)
{
    return geteuid() == 0 ||
           error_set(err, ERR_INVALID,
                     "--engine oci must be root, if only in a user namespace; start the service "
                     "paddock-oci, which needs no real root, or use sudo");
}

static bool has_own_users(void)
{
    struct error ignored;
    scoped_free char *map = path_read("/proc/self/uid_map", 64 * KIB, NULL, &ignored);

    return map && !strstr(map, " 4294967295\n");
}

static bool programs_find(struct oci *oci, struct error *err)
{
    oci->monitor = path_shipped("libexec/paddock-monitor", "build/libexec/paddock-monitor");
    oci->crun = path_of_program("crun");
    oci->runc = path_of_program("runc");
    if (!oci->monitor)
        return error_set(err, ERR_INVALID,
                         "libexec/paddock-monitor is not beside paddockd; install Paddock again");
    return oci->crun || oci->runc ||
           error_set(err, ERR_INVALID,
                     "--engine oci needs crun or runc on the PATH; install the package crun");
}

static struct engine *oci_open(struct event_base *base, const struct engine_options *options,
                               struct error *err)
{
    static const struct engine_ops ops = {
        .probe = oci_probe,
        .ping = oci_ping,
        .capacity = oci_capacity,
        .can_enforce = oci_can_enforce,
        .image = oci_image,
        .launch = oci_launch,
        .abandon = oci_abandon,
        .connect = oci_connect,
        .inspect = oci_inspect,
        .set_memory = oci_set_memory,
        .usage = oci_usage,
        .remove = oci_remove,
        .list = oci_list,
        .remove_volume = oci_remove_volume,
        .list_volumes = oci_list_volumes,
        .free = oci_free,
    };
    struct oci *oci = xcalloc(1, sizeof *oci);

    *oci =
        (struct oci){.engine = {.ops = &ops, .name = oci_kind.name},
                     .base = base,
                     .cgroup = xstrdup(options->oci_cgroup ? options->oci_cgroup : DEFAULT_CGROUP),
                     .archives = xstrdup_or_null(options->oci_images),
                     .has_own_users = has_own_users(),
                     .opened_at_ms = monotonic_ms(),
                     .quick = workers_new(base),
                     .slow = workers_new(base)};
    LIST_INIT(&oci->jobs);
    if (is_root(err) && programs_find(oci, err) && syscall_filter_make(&oci->filter, err))
        oci->root = root_prepare(options->oci_root ? options->oci_root : DEFAULT_ROOT, err);
    if (!oci->root) {
        oci_free(&oci->engine);
        return NULL;
    }
    curl_global_init(CURL_GLOBAL_DEFAULT); /* before any thread could */
    workers_start(oci->quick);
    workers_start(oci->slow);
    return &oci->engine;
}

const struct engine_kind oci_kind = {
    .id = "oci",
    .name = "the OCI engine",
    .help = "With --engine oci, crun or else runc is found on the PATH.",
    .open = oci_open,
};
