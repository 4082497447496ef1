#include "manager/session/survey.h"

#include "manager/session/operation_spec.h"

enum { LARGEST_ANSWER = 4 * 1024 * 1024, GRACE_MS = 10000 };

static bool describer_failed(const struct command_exit *exit, const char *errors, struct error *err)
{
    scoped_free char *complaint = xstrdup(errors);

    if (exit->timed_out)
        return error_set(
            err, ERR_TOO_LARGE,
            "describing the file outran limits.execution; use a policy that allows longer");
    if (exit->out_of_memory)
        return error_set(
            err, ERR_TOO_LARGE,
            "describing the file ran out of memory; use a policy with a larger limits.memory");
    while (ends_with(complaint, "\n"))
        complaint[strlen(complaint) - 1] = '\0';
    if (!*complaint)
        return error_set(err, ERR_INVALID, "the sandbox gave no answer");
    const char *last_break = strrchr(complaint, '\n');
    return error_set(err, ERR_INVALID, "%s", last_break ? last_break + 1 : complaint);
}

/* What the describer printed becomes the reply. */
static bool describer_check(struct answer *answer, struct error *err)
{
    struct command_exit exit = reply_command_exit(answer->reply);
    scoped_json *printed =
        json_loadb(answer->outputs[0].bytes, answer->outputs[0].size, JSON_ALLOW_NUL, NULL);

    if (exit.code != 0 || !json_is_object(printed))
        return describer_failed(&exit, answer->outputs[1].bytes, err);
    arena_hold(&answer->arena, printed);
    answer->reply = printed;
    return true;
}

/* `spec` has the receiver, its `deliver`, and any action. */
static struct operation *describer_run(struct session *session, const struct caller *caller,
                                       const char *argument, struct operation_spec spec,
                                       struct error *err)
{
    int64_t timeout_ms = session_limits(session)->execution_ms;

    spec.request =
        json_pack("{s:s,s:[s,s,s,s,s],s:I,s:b}", "op", "command.start", "argv",
                  "/opt/paddock/venv/bin/python", "-P", "-m", "paddock_describe", argument,
                  "timeout_ms", (json_int_t)timeout_ms, "ends_with_stream", true);
    spec.detail = json_pack("{s:s}", "path", argument);
    spec.quiet_ms = timeout_ms + GRACE_MS;
    spec.gathers_output = true;
    spec.gather_limit = LARGEST_ANSWER;
    spec.check = describer_check;
    return operation_start(session, caller, &spec, err);
}

/* `option` goes before the path, in the same argument. */
static struct operation *describer_open(const struct file_request *file, const char *option,
                                        struct operation_spec spec, struct error *err)
{
    /* Absolute, so that it cannot be read as an option. */
    scoped_free char *argument =
        xasprintf("%s%s%s", option, file->path[0] == '/' ? "" : WORKSPACE "/", file->path);

    if (!file_path_check(file->path, file->anywhere, err))
        return NULL;
    spec.action = "file.describe";
    return describer_run(file->session, file->caller, argument, spec, err);
}

static void description_deliver(const struct receiver *to, struct answer *answer,
                                const struct error *err)
{
    struct description description = reply_description(answer->reply);

    to->description(err ? NULL : &description, err, to->arg);
}

struct operation *survey_file(const struct file_request *file, description_fn *done, void *arg,
                              struct error *err)
{
    struct operation_spec spec = {.to = {.description = done, .arg = arg},
                                  .deliver = description_deliver};

    return describer_open(file, "", spec, err);
}

static void thumbnail_deliver(const struct receiver *to, struct answer *answer,
                              const struct error *err)
{
    struct thumbnail thumbnail = reply_thumbnail(answer->reply);

    to->thumbnail(err ? NULL : &thumbnail, err, to->arg);
}

struct operation *survey_picture(const struct file_request *file, thumbnail_fn *done, void *arg,
                                 struct error *err)
{
    struct operation_spec spec = {.to = {.thumbnail = done, .arg = arg},
                                  .deliver = thumbnail_deliver};

    return describer_open(file, "--thumbnail=", spec, err);
}

static void packages_deliver(const struct receiver *to, struct answer *answer,
                             const struct error *err)
{
    struct packages packages = reply_packages(answer->reply, &answer->arena);

    to->packages(err ? NULL : &packages, err, to->arg);
}

struct operation *survey_packages(struct session *session, const struct caller *caller,
                                  packages_fn *done, void *arg, struct error *err)
{
    struct operation_spec spec = {.to = {.packages = done, .arg = arg},
                                  .deliver = packages_deliver};

    return describer_run(session, caller, "--packages", spec, err);
}

static void usage_deliver(const struct receiver *to, struct answer *answer, const struct error *err)
{
    struct guest_usage usage = reply_usage(answer->reply);

    to->usage(err ? NULL : &usage, err, to->arg);
}

struct operation *survey_usage(struct session *session, const struct caller *caller, usage_fn *done,
                               void *arg, struct error *err)
{
    struct operation_spec spec = {.request = json_pack("{s:s}", "op", "usage"),
                                  .to = {.usage = done, .arg = arg},
                                  .deliver = usage_deliver};

    return operation_start(session, caller, &spec, err);
}
