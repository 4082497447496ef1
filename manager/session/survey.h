/* Questions about a sandbox that leave its kernels, and their variables, alone. */
#pragma once

#include "manager/session/files.h"

/* A data file's tables, and how to read them. The file is parsed only inside the sandbox. */
struct operation *survey_file(const struct file_request *file, const struct call_handler *handler,
                              void *arg, struct error *err);

/* A PNG or a JPEG, made small enough for a model if it is not. The reply is {mime, base64, note}.
 */
struct operation *survey_picture(const struct file_request *file,
                                 const struct call_handler *handler, void *arg, struct error *err);

/* The reply is {python, packages}. */
struct operation *survey_packages(struct session *session, const struct caller *caller,
                                  const struct call_handler *handler, void *arg, struct error *err);

/* The reply is {memory_bytes, cpu_us, workspace_bytes}, as the guest sees them. */
struct operation *survey_usage(struct session *session, const struct caller *caller,
                               const struct call_handler *handler, void *arg, struct error *err);
