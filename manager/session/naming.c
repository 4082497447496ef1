/* A name stands for at most one live session of a tenant's user. */
#include "manager/session/internal.h"

struct session *session_find_named(struct sessions *sessions, const struct caller *caller,
                                   const struct session_options *options)
{
    return session_named(sessions, caller->tenant, caller_user(caller, options->user),
                         options->name);
}

/* An environment may hold secrets, so this is all that is kept to compare a later one with. */
static struct token env_digest(const struct session *session, const json_t *env)
{
    scoped_free char *text =
        json_object_size(env) > 0 ? json_dumps(env, JSON_COMPACT | JSON_SORT_KEYS) : xstrdup("");
    scoped_free char *subject = xasprintf("env/%s/%s", session->id, text);

    return tenants_derive(session->sessions->tenants, subject, ID_DIGITS);
}

void session_take_name(struct session *session, const struct session_options *options)
{
    session->name = xstrdup_or_null(options->name);
    session->user = xstrdup_or_null(options->user);
    if (options->name)
        session->env_digest = env_digest(session, options->env);
}

/* As the native API names it; or NULL. */
static const char *differing_option(const struct session *session,
                                    const struct session_options *options)
{
    const struct tightening *wanted = &options->tightening;
    const struct deadlines *deadlines = &session->deadlines;

    if (options->policy && !equal(options->policy, session->policy))
        return "policy";
    if (options->checkpoint && !equal(options->checkpoint, session->origin))
        return "checkpoint";
    if (wanted->memory && wanted->memory != session->limits.memory)
        return "memory_mb";
    if (wanted->ttl_ms && wanted->ttl_ms != deadlines->resume_ttl_ms)
        return "ttl_s";
    if (wanted->allowed_imports && !json_equal(wanted->allowed_imports, session->allowed_imports))
        return "allowed_imports";
    if (wanted->network && !json_equal(wanted->network, session->wanted.network))
        return "network";
    if (options->labels && !json_equal(options->labels, session->labels))
        return "labels";
    if (options->env && !equal(env_digest(session, options->env).text, session->env_digest.text))
        return "env";
    if (options->states_pause && options->pause_on_expiry != (deadlines->rule == PAUSE_AT_TTL))
        return "auto_pause";
    if (options->states_wake && options->wakes_on_use != deadlines->wakes_on_use)
        return "auto_resume";
    if (options->pause_limit_ms && options->pause_limit_ms != deadlines->pause_limit_ms)
        return "pause_limit_s";
    return NULL;
}

bool session_has_options(const struct session *session, const struct session_options *options,
                         struct error *err)
{
    const char *option = differing_option(session, options);

    return !option || error_set(err, ERR_CONFLICT,
                                "the session named %s has another value of %s; leave that out, "
                                "choose another name, or delete session %s",
                                session->name, option, session->id);
}
