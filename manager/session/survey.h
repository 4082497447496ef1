/* Questions about a sandbox that leave its kernels, and their variables, alone. */
#pragma once

#include "manager/session/files.h"

typedef void description_fn(const struct description *description, const struct error *err,
                            void *arg);
typedef void thumbnail_fn(const struct thumbnail *thumbnail, const struct error *err, void *arg);
typedef void packages_fn(const struct packages *packages, const struct error *err, void *arg);
typedef void usage_fn(const struct guest_usage *usage, const struct error *err, void *arg);

/* A data file's tables, and how to read them. The file is parsed only inside the sandbox. */
struct operation *survey_file(const struct file_request *file, description_fn *done, void *arg,
                              struct error *err);

/* A PNG or a JPEG, made small enough for a model if it is not. */
struct operation *survey_picture(const struct file_request *file, thumbnail_fn *done, void *arg,
                                 struct error *err);

struct operation *survey_packages(struct session *session, const struct caller *caller,
                                  packages_fn *done, void *arg, struct error *err);

/* As the guest sees it. */
struct operation *survey_usage(struct session *session, const struct caller *caller, usage_fn *done,
                               void *arg, struct error *err);
