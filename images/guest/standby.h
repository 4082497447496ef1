/* When a kernel has a standby: a fork of itself as it was before the cell, which takes its place if
 * the cell kills it. kernel.c does that. A standby is the heir of the kernel's child, from when the
 * kernel names it until the next cell finishes. */
#pragma once

#include "images/guest/kernel.h"

struct standby;

/* Whether the lease asks for one, and the language has them. */
bool standby_is_wanted(const struct language *language);

/* Free it before the kernel. */
struct standby *standby_new(struct kernel *kernel, const struct language *language);
void standby_free(struct standby *standby);

/* The variables have changed. Drops the standby, and has a new one made once the reply has gone. */
void standby_renew(struct standby *standby);

/* For a cell that has variables to lose. Whether the kernel should have a standby for it. */
bool standby_begin_cell(struct standby *standby);

/* The kernel's message that it has made one. */
void standby_named(struct standby *standby, const char *body, size_t size);

/* Has it fork and send the variables. False if there is none. */
bool standby_save(struct standby *standby);
