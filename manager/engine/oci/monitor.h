/* paddock-monitor: a small static program that is the parent of one container. It outlives the
 * daemon, keeps the channel open for the next one, records how the container ended, and clears up.
 *
 *   paddock-monitor [--join] [--overlay FOLDER] [--discard FOLDER] CGROUP RUNTIME ARGUMENT...
 *
 *   --join      it puts the runtime in CGROUP, which the runtime then leaves alone
 *   --overlay   the runtime sees FOLDER at OVERLAY_ROOT, and what it adds there is its own
 *   --discard   FOLDER is removed when the container ends
 *
 * It starts in the container's folder, and its first process exits at once. A running monitor
 * serves the containers of an older release too, so these names and requests never change. */
#pragma once

#include <stdbool.h>

/* In the container's folder. */
#define CONTROL_SOCKET "control"
#define PID_FILE "pid"
#define RUNTIME_FOLDER "run" /* in memory, and seen only by the runtime */
#define OVERLAY_ROOT RUNTIME_FOLDER "/root"

/* Its descriptors. Standard input and output are the guest's end of the channel. */
enum monitor_fd {
    MONITOR_CONTROL = 3, /* listening at CONTROL_SOCKET */
    MONITOR_CHANNEL,     /* the daemon's end */
    MONITOR_IMAGE,       /* these two are only held open, for their locks */
    MONITOR_VOLUME,
    MONITOR_FD_COUNT,
};

/* A connection to CONTROL_SOCKET carries one of these bytes. */
enum monitor_request {
    MONITOR_CONNECT = 'c', /* answered by a byte, with MONITOR_CHANNEL attached */
    MONITOR_KILL = 'k',    /* the connection ends when the monitor has cleared up */
};

struct ending {
    enum { ENDING_EXITED, ENDING_KILLED, ENDING_OUT_OF_MEMORY } kind;
    int exit_code;
    char errors[512]; /* the start of the standard error of the runtime and the guest */
};

/* The monitor writes it before the channel ends. */
void ending_write(const struct ending *ending);
/* False if the container in that folder has none. */
bool ending_read(const char *folder, struct ending *ending);

/* For the daemon. Each returns a descriptor, or -1 with errno set. */
int control_listen(const char *folder);
/* With no monitor there, errno is ENOENT or ECONNREFUSED. */
int control_dial(const char *folder);
int control_fetch_channel(int control);

/* For the monitor. */
void control_send_channel(int caller);
