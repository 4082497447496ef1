#include "images/guest/terms.h"

static json_t *terms, *carried_env;

json_t *lease_terms(void)
{
    return terms;
}

static void env_complete(void)
{
    json_t *env = json_copy(carried_env);

    json_object_update(env, json_object_get(terms, "env"));
    json_object_set_new(terms, "env", env);
}

void lease_terms_update(json_t *request)
{
    if (!terms)
        terms = json_object();
    json_object_update(terms, request);
    if (carried_env)
        env_complete();
}

bool lease_terms_carry_env(json_t *env)
{
    if (json_object_size(env) == 0)
        return false;
    json_decref(carried_env);
    carried_env = json_incref(env);
    env_complete();
    return true;
}

json_t *lease_environment(void)
{
    json_t *env = json_object();

    json_object_update(env, json_object_get(terms, "network_env"));
    json_object_update(env, json_object_get(terms, "env"));
    return env;
}
