#include "manager/engine/engine.h"

bool engine_can_enforce(const json_t *info, const struct policy *policy, struct error *err)
{
    const char *missing =
        json_string_value(json_array_get(json_object_get(info, "cannot_enforce"), 0));
    const char *unsuitable = json_get_text(info, "unsuitable", NULL);

    if (unsuitable)
        return error_set(err, ERR_UNAVAILABLE, "%s", unsuitable);
    if (missing)
        return error_set(err, ERR_UNAVAILABLE, "Docker cannot enforce %s", missing);
    if (policy->runtime && !json_list_has(json_object_get(info, "runtimes"), policy->runtime))
        return error_set(err, ERR_UNAVAILABLE,
                         "Docker has no runtime \"%s\"; add it to /etc/docker/daemon.json, or take "
                         "it out of policy %s",
                         policy->runtime, policy->name);
    return true;
}
