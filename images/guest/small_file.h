/* Files in /proc and /sys. Only the guest itself may use these: its forks have closed the folders
 * that they keep open. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CGROUP "/sys/fs/cgroup/"

/* The text is cut to fit, and ended by a NUL. */
bool small_file_read(const char *path, char *text, size_t size);

/* The same, but it stays open for the next time. Only for a few files, which are read often and
 * never replaced. `path` must last. */
bool small_file_reread(const char *path, char *text, size_t size);

/* False unless all of it was read. */
bool small_file_read_at(const char *path, int64_t offset, void *bytes, size_t size);

bool small_file_write(const char *path, const char *text);

/* The number on the line that starts with `name`, or 0. */
int64_t text_field(const char *text, const char *name);
