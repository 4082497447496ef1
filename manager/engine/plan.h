/* One container, in terms that any engine can translate. manager/sandbox/lockdown.c makes it, and
 * docs/security.md explains each part.
 *
 * What is the same for every plan has no field, so that nothing can switch it off. A container has:
 * - no network but its own loopback, and its own IPC namespace;
 * - a read-only root, and nothing writable but `memory_mounts`, `disk` and a writable `volume`;
 * - no capabilities, no way to gain privileges, and a seccomp profile;
 * - no swap and no core dumps;
 * - `program` as PID 1, with no arguments, and its output in no log.
 *
 * An engine that cannot take the network away, or limit processes or open files, has the guest do
 * it: see docs/channel.md. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/json.h"
#include "manager/policy/placement.h"

#define GUEST_PROGRAM "/opt/paddock/bin/guest"

#define INSTANCE_LABEL "paddock.instance"   /* which daemon owns a container or a volume */
#define PURPOSE_LABEL "paddock.purpose"     /* what a volume is for */
#define CONTAINER_LABEL "paddock.container" /* the one container that a volume serves */

struct plan_pair {
    const char *name;
    char *value;
};

struct plan_pairs {
    struct plan_pair *items;
    size_t count;
};

/* A new object. */
json_t *plan_pairs_json(const struct plan_pairs *pairs);

/* Held in memory, and counted against the limit. It allows no setuid programs and no devices. */
struct memory_mount {
    const char *at;
    int64_t size, inodes;
    bool allows_exec;
    enum {
        MOUNT_SHARED, /* mode 1777 */
        MOUNT_HOME,   /* the user's own, with mode 0755 */
        MOUNT_COVER,  /* root's, with mode 0755: it only hides what the image has there */
    } access;
};

/* Read-only, and without any mount below its source. It comes after the mounts that have shorter
 * paths, and a link on the way to `at` is followed inside the container. */
struct host_mount {
    const struct folder_source *source;
    char *at;
};

/* If it is missing it is made, with `labels`. A new writable one belongs to the user. Each
 * node has its own. */
struct volume_mount {
    const char *name; /* NULL for none */
    const char *at;
    bool is_writable;
    struct plan_pairs labels;
};

/* A new, empty folder of the user's own, which goes with its container. One that is left behind
 * is listed as a volume, with `labels`. The guest limits its size. */
struct disk_mount {
    const char *at; /* NULL for none */
    int64_t size;
    struct plan_pairs labels;
};

struct sandbox_plan {
    const char *name; /* how every later call names the container */
    const char *image_id;
    const char *runtime; /* NULL for the engine's default */
    const struct placement *placement;
    const char *node; /* NULL lets the engine choose */
    const char *program, *hostname;
    int uid; /* and its gid. An engine may give it another uid, to count its processes apart */
    struct plan_pairs environment, labels;
    int64_t memory, millicpus, processes, open_files;
    struct memory_mount memory_mounts[4];
    size_t memory_mount_count;
    struct host_mount *host_mounts;
    size_t host_mount_count;
    struct volume_mount volume;
    struct disk_mount disk;
};
