/* A session's contexts: kernels of their own, each with its variables and working folder. Every
 * language has one that is made on first use. That of the first language is DEFAULT_CONTEXT, and
 * any other has its language's name. */
#pragma once

#include "manager/session/operation.h"

#define DEFAULT_CONTEXT "default"

typedef void context_fn(const struct context_info *context, const struct error *err, void *arg);
typedef void context_list_fn(const struct context_list *contexts, const struct error *err,
                             void *arg);

/* That context of a language, which is the first for NULL. NULL if the sandbox has no such kernel.
 */
const char *context_of_language(const struct session *session, const char *language,
                                struct error *err);

/* `language` and `folder` may be NULL. It is done when the kernel is ready. */
struct operation *context_create(struct session *session, const struct caller *caller,
                                 const char *language, const char *folder, context_fn *done,
                                 void *arg, struct error *err);

struct operation *context_list(struct session *session, const struct caller *caller,
                               context_list_fn *done, void *arg, struct error *err);

typedef struct operation *context_change_fn(struct session *session, const struct caller *caller,
                                            const char *id, operation_done_fn *done, void *arg,
                                            struct error *err);

/* Both cancel the running cell and keep the files. A restart is done when the kernel is ready. */
context_change_fn context_restart, context_remove;

/* Interrupts the running cell, if there is one. It is done once the guest has been told. */
context_change_fn context_interrupt;
