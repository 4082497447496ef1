#include "manager/session/program_request.h"

#include <limits.h>

#include "common/units.h"
#include "manager/session/files.h"
#include "manager/session/internal.h"
#include "manager/session/run.h"

enum {
    MOST_CASES = 1000,
    MOST_FILES = 1000,
    LARGEST_ARGUMENTS = 96 * 1024,
    CASE_SLACK_MS = 60000, /* to reset the sandbox, and to move its input and its output */
};

/* What the sandbox has beyond a case's memory, so that the guest's verdict comes before Linux's. */
static const int64_t memory_headroom = 128 * MIB;

/* Only the guest knows which there are. */
static bool language_check(const char *name, struct error *err)
{
    return !name || name_is_valid(name) ||
           error_set(err, ERR_UNSUPPORTED, "\"%.40s\" is no language; name one like python", name);
}

static bool arguments_check(const json_t *arguments, struct error *err)
{
    const json_t *argument;
    size_t index;

    json_array_foreach(arguments, index, argument) {
        if (!json_is_string(argument) ||
            strlen(json_string_value(argument)) != json_string_length(argument))
            return error_set(err, ERR_INVALID, "args must be strings with no NUL");
    }
    return !arguments || json_dumpb(arguments, NULL, 0, JSON_COMPACT) <= LARGEST_ARGUMENTS ||
           error_set(err, ERR_TOO_LARGE, "args may have %s in all; pass more as stdin or a file",
                     size_text(LARGEST_ARGUMENTS).text);
}

static bool cases_check(const struct program_request *request, struct error *err)
{
    if (request->case_count > MOST_CASES)
        return error_set(err, ERR_TOO_LARGE,
                         "a program may have %d cases; send the rest in another request",
                         MOST_CASES);
    for (size_t i = 0; i < request->case_count; i++) {
        if (!arguments_check(request->cases[i].arguments, err))
            return error_prefix(err, "case %zu", i + 1);
    }
    return true;
}

static bool path_check(const char *path, struct error *err)
{
    return *path && !ends_with(path, "/")
               ? file_path_check(path, true, err)
               : error_set(err, ERR_INVALID, "\"%.200s\" names no file; write one like data/a.txt",
                           path);
}

static bool files_check(const struct program_request *request, struct error *err)
{
    const char *name = request->filename;

    if (name && (!*name || strchr("-.~", *name) || strchr(name, '/') || strlen(name) > NAME_MAX))
        return error_set(err, ERR_INVALID,
                         "filename must be a name like main.py, of up to %d bytes, with no folder, "
                         "and no \"-\", \".\" or \"~\" at its start",
                         NAME_MAX);
    if (request->files.count > MOST_FILES || request->fetched.count > MOST_FILES)
        return error_set(err, ERR_TOO_LARGE,
                         "a program may take and return %d files; put more in an archive",
                         MOST_FILES);
    for (size_t i = 0; i < request->files.count; i++) {
        if (equal(request->files.items[i].name, name))
            return error_set(err, ERR_INVALID, "%s is both the filename and in files; rename one",
                             name);
        if (!path_check(request->files.items[i].name, err))
            return false;
    }
    for (size_t i = 0; i < request->fetched.count; i++) {
        if (!path_check(request->fetched.items[i], err))
            return false;
    }
    return true;
}

static bool limits_settle(struct program_request *request, const struct policy *policy,
                          struct error *err)
{
    struct case_limits *limits = &request->limits;
    struct tightening *sandbox = &request->session.tightening;
    int64_t case_count = (int64_t)request->case_count;

    if (!limits->timeout_ms ||
        (request->lowers_limits && limits->timeout_ms > policy->limits.execution_ms))
        limits->timeout_ms = policy->limits.execution_ms;
    if (!limits->memory || (request->lowers_limits && limits->memory > policy->limits.memory))
        limits->memory = policy->limits.memory;
    if (!policy_permits(policy,
                        &(struct tightening){.memory = MAX(limits->memory, LEAST_MEMORY),
                                             .timeout_ms = limits->timeout_ms},
                        err))
        return false;
    sandbox->memory = MIN(limits->memory + memory_headroom, policy->limits.memory);
    sandbox->timeout_ms = limits->longest_ms = policy->limits.execution_ms;
    sandbox->ttl_ms =
        MIN(case_count * (limits->longest_ms + CASE_SLACK_MS), policy->limits.lifetime_ms);
    return true;
}

bool program_request_settle(struct program_request *request, const struct tenants *tenants,
                            const struct caller *caller, struct error *err)
{
    struct session_options *session = &request->session;
    const struct policy *policy = run_policy(tenants, caller, &session->policy, err);

    if (request->case_count == 0) {
        request->cases = arena_array(&request->arena, 1, sizeof *request->cases);
        request->case_count = 1;
    }
    if (!policy || !cell_check(&(struct cell){.code_size = request->code.size}, err) ||
        !language_check(request->language, err) || !cases_check(request, err) ||
        !files_check(request, err) || !options_check(session, err) ||
        !limits_settle(request, policy, err))
        return false;
    session->one_shot = true;
    session->idempotency_key = NULL; /* a twin would join the sandbox, and no reply is stored */
    if (request->sets_wait)
        session->wait_until_ms = monotonic_ms() + MIN(request->wait_ms, policy->max_wait_ms);
    return true;
}
