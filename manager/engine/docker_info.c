#include "manager/engine/docker_info.h"

#include "common/units.h"

/* Docker 20.10, and the newest API whose documentation this code was read against. */
enum { OLDEST_API = 41, NEWEST_API = 52 };

static const char podman_advice[] =
    "this socket is Podman's, which can neither lock a sandbox down as Paddock asks nor keep it "
    "across a restart; install Docker Engine, which can run rootless too, and point DOCKER_HOST "
    "at its socket";
static const char snap_advice[] =
    "this Docker is the snap, which cannot start a container with no-new-privileges; remove it "
    "(`sudo snap remove docker`) and install the package docker.io or docker-ce";

static bool is_podman(const json_t *version)
{
    size_t index;
    json_t *component;

    json_array_foreach(json_object_get(version, "Components"), index, component) {
        if (starts_with(json_get_text(component, "Name", NULL), "Podman"))
            return true;
    }
    return false;
}

static int api_minor(const char *version)
{
    int64_t minor;

    return starts_with(version, "1.") && integer_parse(version + 2, 0, 999, &minor) ? (int)minor
                                                                                    : -1;
}

int docker_version_choose(const json_t *version, struct error *err)
{
    int newest = api_minor(json_get_text(version, "ApiVersion", NULL));
    int oldest = api_minor(json_get_text(version, "MinAPIVersion", NULL));

    if (newest >= OLDEST_API)
        return MAX(MIN(newest, NEWEST_API), oldest);
    if (is_podman(version))
        error_set(err, ERR_UNAVAILABLE, "%s", podman_advice);
    else
        error_set(err, ERR_UNAVAILABLE, "Docker %.40s is too old; install 20.10 or later",
                  json_get_text(version, "Version", "of an unknown version"));
    return -1;
}

static const char *security_option(const json_t *info, const char *name)
{
    size_t index;
    json_t *option;

    json_array_foreach(json_object_get(info, "SecurityOptions"), index, option) {
        if (starts_with(json_string_value(option), name))
            return json_string_value(option);
    }
    return NULL;
}

static const char *unsuitable(const json_t *version, const json_t *info)
{
    if (is_podman(version))
        return podman_advice;
    if (starts_with(json_get_text(info, "DockerRootDir", NULL), "/var/snap/"))
        return snap_advice;
    return NULL;
}

/* As Docker Desktop was, from about 4.26 to 4.41. */
static bool is_unconfined_by_default(const json_t *info)
{
    return security_option(info, "name=seccomp,profile=unconfined") != NULL;
}

/* Since Docker 23, whose API is 1.42, a container can ask for the built-in profile by name. */
static bool can_confine(const json_t *version, const json_t *info)
{
    bool is_before_23 = api_minor(json_get_text(version, "ApiVersion", NULL)) < 42 &&
                        starts_with(json_get_text(info, "ServerVersion", NULL), "20.");

    return security_option(info, "name=seccomp") &&
           !(is_unconfined_by_default(info) && is_before_23);
}

static json_t *unenforceable(const json_t *version, const json_t *info)
{
    static const struct {
        const char *flag, *what;
    } limits[] = {
        {"MemoryLimit", "memory limits"},
        {"SwapLimit", "swap limits"},
        {"CpuCfsQuota", "CPU limits"},
        {"PidsLimit", "process limits"},
    };
    const char *fix =
        security_option(info, "name=rootless")
            ? "a rootless engine needs cgroup v2, with cpu, memory and pids delegated "
              "to its user (Delegate= in user@.service)"
            : "enable that cgroup controller on the host (for memory and swap, boot "
              "with cgroup_enable=memory swapaccount=1)";
    json_t *missing = json_array();

    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        if (!json_get_flag(info, limits[i].flag) ||
            equal(json_get_text(info, "CgroupDriver", NULL), "none"))
            json_array_append_new(missing, json_sprintf("%s; %s", limits[i].what, fix));
    }
    if (!can_confine(version, info))
        json_array_append_new(
            missing, json_string("a seccomp profile; use an engine built with seccomp, and before "
                                 "Docker 23 take seccomp-profile out of /etc/docker/daemon.json"));
    return missing;
}

json_t *docker_info_summarise(const json_t *version, const json_t *info, const char *api_version)
{
    json_t *runtimes = json_array(), *runtime;
    const char *name;

    json_object_foreach(json_object_get(info, "Runtimes"), name, runtime)
        json_array_append_new(runtimes, json_string(name));
    /* clang-format off */
    return json_pack("{s:s,s:s,s:s,s:s,s:s,s:I,s:I,s:b,s:b,s:b,s:o,s:o,s:s*}",
        "version",               json_get_text(info, "ServerVersion", ""),
        "api_version",           api_version,
        "cgroup_version",        json_get_text(info, "CgroupVersion", "1"),
        "kernel",                json_get_text(info, "KernelVersion", ""),
        "architecture",          json_get_text(info, "Architecture", ""),
        "cpus",                  (json_int_t)json_number_value(json_object_get(info, "NCPU")),
        "memory_bytes",          (json_int_t)json_number_value(json_object_get(info, "MemTotal")),
        "rootless",              security_option(info, "name=rootless") != NULL,
        "selinux",               security_option(info, "name=selinux") != NULL,
        "unconfined_by_default", is_unconfined_by_default(info),
        "runtimes",              runtimes,
        "cannot_enforce",        unenforceable(version, info),
        "unsuitable",            unsuitable(version, info));
    /* clang-format on */
}

json_t *docker_events_summarise(const char *events)
{
    json_t *summary = json_pack("{s:b}", "running", false);
    bool starved = false;
    json_error_t parse;

    /* Since API 1.52, a record separator may come before each. */
    for (json_t *event;
         (event = json_loads(events += strspn(events, "\n\x1e"), JSON_DISABLE_EOF_CHECK, &parse));
         events += parse.position) {
        const char *action = json_get_text(event, "Action", NULL);
        const json_t *attributes = json_object_get(json_object_get(event, "Actor"), "Attributes");
        int64_t code;
        starved |= equal(action, "oom");
        if (equal(action, "kill"))
            json_object_set_new(summary, "killed", json_true());
        if (equal(action, "die") &&
            integer_parse(json_get_text(attributes, "exitCode", NULL), 0, 255, &code))
            json_object_set_new(summary, "exit_code", json_integer(code));
        json_decref(event);
    }
    /* An "oom" event alone may be about a kernel that died long ago. */
    json_object_set_new(summary, "out_of_memory",
                        json_boolean(starved && !json_get_flag(summary, "killed") &&
                                     json_get_integer(summary, "exit_code", 0) != 0));
    return summary;
}

bool docker_warning_drops_a_limit(const char *warning)
{
    return warning && (strstr(warning, "limit") || strstr(warning, "discarded") ||
                       strstr(warning, "does not support"));
}
