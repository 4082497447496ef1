/* Images and volumes. */
#include "manager/engine/docker/internal.h"

static void image_received(struct docker_call *call, const struct docker_reply *reply)
{
    const json_t *entrypoint =
        json_object_get(json_object_get(reply->body, "Config"), "Entrypoint");
    struct engine_image image = {
        .id = json_get_text(reply->body, "Id", ""),
        .starts_guest = equal(json_string_value(json_array_get(entrypoint, 0)), GUEST_PROGRAM)};
    struct error missing;

    if (reply->status != 404) {
        call->done.image(image, reply->err, call->arg);
        return;
    }
    error_set(&missing, ERR_NOT_FOUND,
              "Docker has no image %s; build it with `agentctl image build` (in a checkout, "
              "scripts/build)",
              call->subject);
    call->done.image(image, &missing, call->arg);
}

void docker_image(struct engine *engine, const char *image, engine_image_fn *done, void *arg)
{
    struct docker_call *call = docker_call_new(engine, image, arg);

    call->done.image = done;
    docker_send(call, image_received, docker_get(2 * QUICK_MS), "/images/%s/json", image);
}

void docker_remove_volume(struct engine *engine, const char *name, engine_done_fn *done, void *arg)
{
    struct docker_call *call = docker_call_new(engine, name, arg);

    call->done.plain = done;
    docker_send(call, docker_acknowledge, docker_delete(), "/volumes/%s", name);
}

static void volumes_received(struct docker_call *call, const struct docker_reply *reply)
{
    const json_t *listed = json_object_get(reply->body, "Volumes");
    size_t count = reply->err ? 0 : json_array_size(listed);
    scoped_free struct engine_volume *volumes = xcalloc(count, sizeof *volumes);

    for (size_t i = 0; i < count; i++) {
        const json_t *volume = json_array_get(listed, i);
        const json_t *labels = json_object_get(volume, "Labels");
        volumes[i] =
            (struct engine_volume){.name = json_get_text(volume, "Name", ""),
                                   .purpose = json_get_text(labels, PURPOSE_LABEL, NULL),
                                   .container = json_get_text(labels, CONTAINER_LABEL, NULL)};
    }
    call->done.volumes(volumes, count, reply->err, call->arg);
}

void docker_list_volumes(struct engine *engine, const char *instance, engine_volumes_fn *done,
                         void *arg)
{
    struct docker_call *call = docker_call_new(engine, NULL, arg);
    scoped_free char *filters = docker_instance_filter(instance);

    call->done.volumes = done;
    docker_send(call, volumes_received, docker_get(SLOW_MS), "/volumes?filters=%s", filters);
}
