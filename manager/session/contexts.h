/* A session's contexts: kernels of their own, each with its variables and working folder.
 * "default" is always there. A context is {id, language, folder}. */
#pragma once

#include "manager/session/operation.h"

/* Only "python" and "bash" pass. */
bool context_language_check(const char *language, struct error *err);

/* `folder` may be NULL. The reply, when the kernel is ready, is {context}. */
struct operation *context_create(struct session *session, const struct caller *caller,
                                 const char *language, const char *folder,
                                 const struct call_handler *handler, void *arg, struct error *err);

/* The reply is {contexts}. */
struct operation *context_list(struct session *session, const struct caller *caller,
                               const struct call_handler *handler, void *arg, struct error *err);

/* Both cancel the running cell and keep the files. A restart replies when the kernel is ready. */
struct operation *context_restart(struct session *session, const struct caller *caller,
                                  const char *id, const struct call_handler *handler, void *arg,
                                  struct error *err);
struct operation *context_remove(struct session *session, const struct caller *caller,
                                 const char *id, const struct call_handler *handler, void *arg,
                                 struct error *err);
