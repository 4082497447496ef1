/* Where Paddock keeps things, and whole-file reads and writes. The caller frees every string. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "common/error.h"

#define SERVICE_STATE_FOLDER "/var/lib/paddock"
#define SERVICE_CONFIG_FOLDER "/etc/paddock"

/* The user's XDG folders for Paddock, which may not exist yet. */
char *path_state_folder(void);
char *path_config_folder(void);

/* A file or folder that ships with the running program: `installed` under its prefix, else
 * `in_checkout` under the checkout that it was built in. NULL if neither exists. */
char *path_shipped(const char *installed, const char *in_checkout);

/* Where the PATH has that program, as an absolute path; or NULL. */
char *path_of_program(const char *name);

/* The first that exists of the user's policies, the service's and the shipped ones; or NULL. */
char *path_policies_folder(void);

/* Like `mkdir -p`. */
bool path_make_folders(const char *path, mode_t mode, struct error *err);

/* The contents, ended by a NUL. Refuses more than `limit` bytes. `size` may be NULL. */
char *path_read(const char *path, size_t limit, size_t *size, struct error *err);

/* Replaces the file durably and at once: a crash leaves the old contents or the new. */
bool path_write(const char *path, const void *bytes, size_t size, mode_t mode, struct error *err);
