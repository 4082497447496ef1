/* The sandbox's contexts, and the requests that name one. The default language's context is
 * "default". Each other language has one of its own name, made on first use. */
#pragma once

#include "images/guest/context.h"

/* Starts the default context, and its kernel unless a snapshot has yet to be chosen. */
void contexts_start(void);

/* NULL if there is none. */
struct context *context_find(const char *id);
struct context *contexts_first(void);

/* Makes it, unless it exists. NULL if `language` is NULL or not its own, or there are too many. */
struct context *contexts_ensure(const char *id, const struct language *language,
                                const char *folder);

bool contexts_busy(void);

/* At the lease: replaces the waiting kernel if it cannot take on the session's environment. */
void contexts_adopt_environment(void);

/* A new array of what context_describe() gives. */
json_t *contexts_describe(void);
