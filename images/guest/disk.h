/* The size limit of a workspace that is on a disk, where no mount has a size to enforce it.
 *
 * The guest measures it. Once it is past its limit, or the disk is below its floor, user code's
 * RLIMIT_FSIZE drops to zero: writes fail, while variables stay and files can still be deleted.
 * What goes on growing all the same is killed. With a workspace in memory, these do nothing. */
#pragma once

#include "images/guest/guest.h"

/* Reads its limits from the environment. */
void disk_start(void);
bool disk_is_workspace(void);
bool disk_holds(int fd);

/* As last measured. */
int64_t disk_used(void);

/* How many more bytes fit; negative if it is too full already. It measures only if that could be
 * wrong by enough to matter, unless `is_thorough` and measuring is cheap. */
int64_t disk_room(bool is_thorough);

/* Why `path`, of which `written` bytes are there, does not fit. The caller frees it. */
char *disk_refusal(const char *path, int64_t written);

/* Before a cell or a command, which may write again, so that it can delete and then go on. */
void disk_work_begins(void);

/* A session that was saved while too full must still wake, or its files could not be deleted. */
void disk_set_loading(bool is_loading);

/* In a new user process. */
void disk_limit_self(void);

/* Adds to a cell's outcome what the disk did to it. `used_before` is from its start. A cell that
 * overfilled the workspace gets an exception, even if none of its writes failed. */
void disk_explain(json_t *outcome, int64_t used_before);
