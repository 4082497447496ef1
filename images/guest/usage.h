/* What the container's own cgroup says, under version 1 or 2. What cannot be read counts as 0. */
#pragma once

#include <stdint.h>

/* What user code has cost so far. */
int64_t usage_cpu_us(void);
int64_t usage_memory_bytes(void);

/* With what Linux holds for them, such as page tables and the inodes of files in memory. */
int64_t usage_unreclaimable_bytes(void);

/* The cgroup's; INT64_MAX if it is unknown. */
int64_t usage_hard_memory_limit(void);

/* That, less the reserve. There is none until the memory guard asks to keep one. */
int64_t usage_memory_limit(void);
int64_t usage_memory_reserve(int64_t hard_limit);
void usage_keep_reserve(void);

/* How many processes the container has lost to its memory limit, by Linux or the guard. */
int64_t usage_oom_kills(void);
void usage_count_oom_kill(void);

/* How many more bytes of files fit in memory, short of the limit by a margin, so that an upload
 * kills no kernel. Vast if the limit is unknown. */
int64_t usage_room_in_memory(void);

/* The same for the workspace's files, which may be on a disk instead. */
int64_t usage_room_for_files(void);
