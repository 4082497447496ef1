/* The system calls that a container may make: a part of what Docker's default profile allows. Any
 * other fails with ENOSYS, so that libc falls back to an older call, and code for another
 * architecture is killed. */
#pragma once

#include "common/error.h"
#include "common/json.h"

struct syscall_filter {
    json_t *profile;  /* an OCI configuration's "seccomp" */
    json_t *no_calls; /* one that allows nothing, and is quick to read */
    json_t *program;  /* the same as BPF, in base64. Compiling it would take half of each start */
};

bool syscall_filter_make(struct syscall_filter *filter, struct error *err);
void syscall_filter_clear(struct syscall_filter *filter); /* accepts one that is all zero */
