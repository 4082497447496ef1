#include "manager/engine/docker/info.h"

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

static char *unenforceable(const json_t *version, const json_t *info)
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

    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        if (!json_get_flag(info, limits[i].flag) ||
            equal(json_get_text(info, "CgroupDriver", NULL), "none"))
            return xasprintf("%s; %s", limits[i].what, fix);
    }
    if (!can_confine(version, info))
        return xstrdup("a seccomp profile; use an engine built with seccomp, and before Docker 23 "
                       "take seccomp-profile out of /etc/docker/daemon.json");
    return NULL;
}

struct docker_info docker_info_read(const json_t *version, const json_t *info)
{
    const char *cgroup_version = json_get_text(info, "CgroupVersion", "1");
    struct docker_info read = {.version = xstrdup(json_get_text(info, "ServerVersion", "")),
                               .kernel = xstrdup(json_get_text(info, "KernelVersion", "")),
                               .cpus = (int64_t)json_number_value(json_object_get(info, "NCPU")),
                               .memory =
                                   (int64_t)json_number_value(json_object_get(info, "MemTotal")),
                               .has_cgroup_v2 = equal(cgroup_version, "2"),
                               .has_selinux = security_option(info, "name=selinux") != NULL,
                               .is_unconfined_by_default = is_unconfined_by_default(info),
                               .runtimes = json_incref(json_object_get(info, "Runtimes")),
                               .unsuitable = unsuitable(version, info),
                               .cannot_enforce = unenforceable(version, info)};

    read.summary = xasprintf("Docker %s%s, cgroup v%s, %lld CPUs, %s of memory", read.version,
                             security_option(info, "name=rootless") ? " (rootless)" : "",
                             cgroup_version, (long long)read.cpus, size_text(read.memory).text);
    return read;
}

void docker_info_clear(struct docker_info *info)
{
    free(info->version);
    free(info->kernel);
    free(info->summary);
    json_decref(info->runtimes);
    free(info->cannot_enforce);
}

struct container_fate docker_fate_read(const char *events)
{
    bool was_killed = false, was_starved = false;
    int64_t exit_code = -1;

    for (;;) {
        json_error_t parse;
        events += strspn(events, "\n\x1e"); /* since API 1.52, a record separator may come first */
        scoped_json *event = json_loads(events, JSON_DISABLE_EOF_CHECK, &parse);
        if (!event)
            break;
        events += parse.position;

        const char *action = json_get_text(event, "Action", NULL);
        const json_t *attributes = json_object_get(json_object_get(event, "Actor"), "Attributes");
        int64_t code;
        was_starved |= equal(action, "oom");
        was_killed |= equal(action, "kill");
        if (equal(action, "die") &&
            integer_parse(json_get_text(attributes, "exitCode", NULL), 0, 255, &code))
            exit_code = code;
    }
    if (was_killed)
        return (struct container_fate){.state = CONTAINER_KILLED};
    if (exit_code < 0)
        return (struct container_fate){.state = CONTAINER_GONE};
    /* An "oom" event alone may be about a kernel that died long ago. */
    if (was_starved && exit_code != 0)
        return (struct container_fate){.state = CONTAINER_OUT_OF_MEMORY};
    return (struct container_fate){.state = CONTAINER_EXITED, .exit_code = (int)exit_code};
}

bool docker_warning_drops_a_limit(const char *warning)
{
    return warning && (strstr(warning, "limit") || strstr(warning, "discarded") ||
                       strstr(warning, "does not support"));
}
