#include "manager/engine/oci/monitor/runtime.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "common/wire/base.h"
#include "manager/engine/oci/cgroup.h"
#include "manager/engine/oci/monitor.h"

static bool failed(const char *action, struct error *err)
{
    return error_set(err, ERR_INTERNAL, "cannot %s: %s", action, strerror(errno));
}

/* The runtime's own records are of no use after the start, so they end with this namespace. */
static bool mounts_begin(struct error *err)
{
    return (unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
            mkdir(RUNTIME_FOLDER, 0700) == 0 &&
            mount("tmpfs", RUNTIME_FOLDER, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0700") == 0) ||
           failed("make a mount namespace", err);
}

/* A runtime makes missing mount points, and other sandboxes must not see a dataset's. The image is
 * named by a link, since overlayfs gives a meaning to commas and colons. */
static bool overlay_mount(const char *image, struct error *err)
{
    static const char layers[] = "lowerdir=" RUNTIME_FOLDER "/image,upperdir=" RUNTIME_FOLDER
                                 "/upper,workdir=" RUNTIME_FOLDER "/work";

    return (symlink(image, RUNTIME_FOLDER "/image") == 0 &&
            mkdir(RUNTIME_FOLDER "/upper", 0755) == 0 && mkdir(RUNTIME_FOLDER "/work", 0700) == 0 &&
            mkdir(OVERLAY_ROOT, 0755) == 0 &&
            mount("overlay", OVERLAY_ROOT, "overlay", 0, layers) == 0) ||
           failed("mount the overlay that datasets need", err);
}

/* A runtime runs itself again from a read-only copy, so that no container can overwrite it. If it
 * is read-only already it need not; if this fails, it still does. */
static void program_protect(const char *program)
{
    if (mount(program, program, NULL, MS_BIND, NULL) == 0)
        mount(NULL, program, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL);
}

/* crun refuses a host that has both versions mounted, even when it is to leave cgroups alone. */
static void second_version_hide(void)
{
    mount("tmpfs", CGROUP_MOUNT "/unified", "tmpfs", MS_RDONLY, NULL);
}

void runtime_become(const struct orders *orders)
{
    struct error err;
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    closefrom(MONITOR_CONTROL);
    if (mounts_begin(&err) && (!orders->overlay || overlay_mount(orders->overlay, &err)) &&
        (!orders->joins || cgroup_join(orders->cgroup, &err))) {
        if (orders->joins)
            second_version_hide();
        program_protect(orders->runtime[0]);
        execv(orders->runtime[0], orders->runtime);
        failed("start the runtime", &err);
    }
    fprintf(stderr, "%s\n", err.text);
    _exit(1);
}
