#include "manager/engine/docker/host.h"

#include <stdio.h>

#include "common/json.h"
#include "common/log.h"
#include "common/tokens.h"

static const char *setting(const char *name, const char *fallback)
{
    const char *value = getenv(name);

    return value && *value ? value : fallback;
}

static char *config_folder(void)
{
    const char *folder = setting("DOCKER_CONFIG", NULL);

    return folder ? xstrdup(folder) : xasprintf("%s/.docker", setting("HOME", ""));
}

/* Like the docker command, this warns of a damaged file and goes on without it. */
static char *chosen_context(const char *folder)
{
    const char *variable = setting("DOCKER_CONTEXT", NULL);
    scoped_free char *path = xasprintf("%s/config.json", folder);
    json_error_t problem;

    if (variable)
        return xstrdup(variable);
    scoped_json *config = json_load_file(path, 0, &problem);
    if (!config && problem.position > 0)
        log_warn("docker.config_ignored", "file", path, "error", problem.text);
    return xstrdup(json_get_text(config, "currentContext", ""));
}

/* A context is kept in a folder that is named by the hash of its name. */
static bool context_read(const char *folder, const char *name, struct docker_host *host,
                         struct error *err)
{
    struct token hash = token_sha256(name, strlen(name));
    scoped_free char *path = xasprintf("%s/contexts/meta/%s/meta.json", folder, hash.text);
    scoped_json *context = json_load_file(path, 0, NULL);
    const json_t *endpoint = json_object_get(json_object_get(context, "Endpoints"), "docker");
    const char *address = json_get_text(endpoint, "Host", NULL);

    if (!address)
        return error_set(err, ERR_INVALID,
                         "Docker's context \"%.100s\" is chosen, but %.200s does not define it; "
                         "choose another with `docker context use` or DOCKER_CONTEXT",
                         name, folder);
    copy_text(host->address, sizeof host->address, address);
    copy_text(host->context, sizeof host->context, name);
    return true;
}

/* The system's engine, else this user's rootless one, else Docker Desktop's on macOS or Linux. */
static void usual_socket(struct docker_host *host)
{
    const char *sockets[][2] = {{"/var/run", "docker.sock"},
                                {getenv("XDG_RUNTIME_DIR"), "docker.sock"},
                                {getenv("HOME"), ".docker/run/docker.sock"},
                                {getenv("HOME"), ".docker/desktop/docker.sock"}};

    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        scoped_free char *path =
            sockets[i][0] ? xasprintf("%s/%s", sockets[i][0], sockets[i][1]) : NULL;
        if (path && access(path, F_OK) == 0) {
            snprintf(host->address, sizeof host->address, "unix://%s", path);
            return;
        }
    }
    copy_text(host->address, sizeof host->address, "unix:///var/run/docker.sock");
}

bool docker_host_find(struct docker_host *host, struct error *err)
{
    const char *variable = setting("DOCKER_HOST", NULL);

    *host = (struct docker_host){0};
    if (variable) {
        copy_text(host->address, sizeof host->address, variable);
        return true;
    }

    scoped_free char *folder = config_folder();
    scoped_free char *context = chosen_context(folder);

    if (*context && !equal(context, "default"))
        return context_read(folder, context, host, err);
    usual_socket(host);
    return true;
}
