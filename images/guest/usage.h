/* What the container's own cgroup says, under version 1 or 2. What cannot be read counts as 0. */
#pragma once

#include <stdint.h>

/* What user code has cost so far. */
int64_t usage_cpu_us(void);
int64_t usage_memory_bytes(void);

/* How many processes the container has lost to its memory limit. */
int64_t usage_oom_kills(void);

/* Files are memory here. This is how many more bytes of them fit, short of the limit by a margin,
 * so that an upload kills no kernel. INT64_MAX if the limit is unknown. */
int64_t usage_room_for_files(void);
