#include "manager/session/survey.h"

enum { LARGEST_ANSWER = 4 * 1024 * 1024, GRACE_MS = 10000 };

static json_t *answer_read(json_t *reply, const struct gathered outputs[2], struct error *err)
{
    json_t *answer = json_loadb(outputs[0].bytes, outputs[0].size, JSON_ALLOW_NUL, NULL);
    scoped_free char *complaint = xstrdup(outputs[1].bytes);

    if (json_get_integer(reply, "exit_code", -1) == 0 && json_is_object(answer))
        return answer;
    json_decref(answer);
    while (ends_with(complaint, "\n"))
        complaint[strlen(complaint) - 1] = '\0';

    const char *last_line = strrchr(complaint, '\n');
    if (json_get_flag(reply, "timed_out"))
        error_set(err, ERR_TOO_LARGE,
                  "describing the file outran limits.execution; use a policy that allows longer");
    else if (json_get_flag(reply, "out_of_memory"))
        error_set(
            err, ERR_TOO_LARGE,
            "describing the file ran out of memory; use a policy with a larger limits.memory");
    else
        error_set(err, ERR_INVALID, "%s",
                  last_line    ? last_line + 1
                  : *complaint ? complaint
                               : "the sandbox gave no answer");
    return NULL;
}

static struct operation *describer_run(struct session *session, const struct caller *caller,
                                       const char *argument, const char *action,
                                       const struct call_handler *handler, void *arg,
                                       struct error *err)
{
    int64_t timeout_ms = session_limits(session)->execution_ms;
    struct operation_spec spec = {
        .request =
            json_pack("{s:s,s:[s,s,s,s,s],s:I,s:b}", "op", "command.start", "argv",
                      "/opt/paddock/venv/bin/python", "-P", "-m", "paddock_describe", argument,
                      "timeout_ms", (json_int_t)timeout_ms, "ends_with_stream", true),
        .action = action,
        .detail = json_pack("{s:s}", "path", argument),
        .quiet_ms = timeout_ms + GRACE_MS,
        .interpret = answer_read,
        .gather_limit = LARGEST_ANSWER};

    return operation_start(session, caller, &spec, handler, arg, err);
}

/* `option` goes before the path, in the same argument. */
static struct operation *describer_open(const struct file_request *file, const char *option,
                                        const struct call_handler *handler, void *arg,
                                        struct error *err)
{
    /* Absolute, so that it cannot be read as an option. */
    scoped_free char *argument =
        xasprintf("%s%s%s", option, file->path[0] == '/' ? "" : WORKSPACE "/", file->path);

    return file_path_check(file->path, file->anywhere, err)
               ? describer_run(file->session, file->caller, argument, "file.describe", handler, arg,
                               err)
               : NULL;
}

struct operation *survey_file(const struct file_request *file, const struct call_handler *handler,
                              void *arg, struct error *err)
{
    return describer_open(file, "", handler, arg, err);
}

struct operation *survey_picture(const struct file_request *file,
                                 const struct call_handler *handler, void *arg, struct error *err)
{
    return describer_open(file, "--thumbnail=", handler, arg, err);
}

struct operation *survey_packages(struct session *session, const struct caller *caller,
                                  const struct call_handler *handler, void *arg, struct error *err)
{
    return describer_run(session, caller, "--packages", NULL, handler, arg, err);
}

struct operation *survey_usage(struct session *session, const struct caller *caller,
                               const struct call_handler *handler, void *arg, struct error *err)
{
    struct operation_spec spec = {.request = json_pack("{s:s}", "op", "usage")};

    return operation_start(session, caller, &spec, handler, arg, err);
}
