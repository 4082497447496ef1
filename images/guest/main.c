#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "images/guest/channel.h"
#include "images/guest/child.h"
#include "images/guest/confinement.h"
#include "images/guest/contexts.h"
#include "images/guest/disk.h"
#include "images/guest/folders.h"
#include "images/guest/host_mounts.h"
#include "images/guest/language.h"
#include "images/guest/lease.h"
#include "images/guest/listener.h"
#include "images/guest/network_guard.h"
#include "images/guest/pod.h"
#include "images/guest/relay.h"
#include "images/guest/requests.h"
#include "images/guest/reset.h"
#include "images/snapshot/restore.h"

struct event_base *loop;

int main(int argc, char **argv)
{
    folders_run_tool(argc, argv);
    if (argc > 3 && equal(argv[1], RESTORE_FLAG))
        restore_main(argv);
    if (equal(basename(argv[0]), RELAY_NAME))
        return relay_main(argc, argv);
    if (argc == 2 && equal(argv[1], CPU_FEATURES_FLAG))
        return restore_print_cpu_features();
    /* Pausing and clearing up signal every other process, which is only safe in a container. */
    if (getpid() != 1) {
        fputs("The Paddock guest runs only as PID 1 of a container that paddockd made.\n", stderr);
        return 2;
    }
    if (!confinement_check(network_guard_is_asked_for()) || !languages_load())
        return 1;
    /* Closes /proc/1/mem, /proc/1/fd and ptrace to user code. */
    prctl(PR_SET_DUMPABLE, 0);
    signal(SIGPIPE, SIG_IGN);
    umask(022);

    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NO_CACHE_TIME);
    loop = event_base_new_with_config(config);
    if (!loop || chdir(WORKSPACE) != 0 || !children_start() || !listener_start() ||
        !network_guard_start()) {
        perror("the guest cannot start");
        return 1;
    }
    if (!pod_start())
        return 1;
    mkdir("data", 0755); /* where uploads go, and code expects to write; a dataset may be there */
    folders_start();
    reset_start();
    disk_start();
    bool is_sealed = host_mounts_seal();

    channel_start(is_sealed ? request_dispatch : host_mounts_refuse);
    lease_start();
    if (is_sealed)
        contexts_start();
    return event_base_dispatch(loop);
}
