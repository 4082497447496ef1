/* Which session a request means: the one that its idempotency key or its name has already, or else
 * a new one, perhaps from a checkpoint. */
#include "common/units.h"
#include "manager/session/arrival.h"

static struct token session_keyed_id(struct sessions *sessions, const struct caller *caller,
                                     const struct session_options *options)
{
    const char *user = caller_user(caller, options->user);
    scoped_free char *subject = xasprintf("%s/%s/%s", options->one_shot ? "run" : "session",
                                          caller->tenant, options->idempotency_key);
    /* A user has no control character, so no other subject can spell this one. */
    scoped_free char *users = user ? xasprintf("user/%s\n%s", user, subject) : NULL;

    return tenants_derive(sessions->tenants, users ? users : subject, ID_DIGITS);
}

/* Unless it asks for its own, it has the memory, modules and network that were asked for then. */
static struct session *session_from_checkpoint(struct sessions *sessions,
                                               const struct caller *owner, const char *id,
                                               const struct session_options *options,
                                               struct checkpoint *checkpoint)
{
    struct session *session = session_make(sessions, owner, id, options);
    struct checkpoint_address address = checkpoint_address(checkpoint);
    const struct policy *policy =
        config_policy(tenants_config(sessions->tenants), checkpoint->policy);

    if (policy)
        policy_confine(policy, &checkpoint->wanted);
    if (!session->wanted.memory)
        session->wanted.memory = checkpoint->wanted.memory;
    if (!session->wanted.allowed_imports)
        session->wanted.allowed_imports = json_incref(checkpoint->wanted.allowed_imports);
    if (!session->wanted.network)
        session->wanted.network = json_incref(checkpoint->wanted.network);
    session->origin = xstrdup(options->checkpoint);
    session->application.source = withdrawal_new(session, &address);
    checkpoint->used_ms = wall_ms();
    catalogue_store(sessions, checkpoint, NULL, NULL);
    return session;
}

static bool checkpoint_sets_owner(const struct checkpoint *checkpoint, struct caller *owner,
                                  struct session_options *options, struct error *err)
{
    if ((options->policy && !equal(options->policy, checkpoint->policy)) ||
        (options->user && !equal(options->user, checkpoint->user)))
        return error_set(
            err, ERR_INVALID,
            "a session has the policy and the user of its checkpoint, so leave those out");
    copy_text(owner->tenant, sizeof owner->tenant, checkpoint->tenant);
    options->policy = checkpoint->policy;
    options->user = checkpoint->user;
    return true;
}

/* To ask for it by name is a use, though it does not wake it. */
static struct session *session_claim_by_name(struct session *session,
                                             const struct session_options *options,
                                             struct error *err)
{
    if (!session_has_options(session, options, err))
        return NULL;
    if (session->state == SESSION_ASLEEP) {
        session->storage.used_ms = session_now_ms(session);
        session_save(session, NULL, NULL);
    }
    return session;
}

/* Only as it is asked for: one that a copy inherits may name what the policy has since lost. */
static bool narrowing_is_permitted(struct sessions *sessions, const struct caller *owner,
                                   const struct session_options *options, struct error *err)
{
    if (!options->tightening.network)
        return true;
    const struct policy *policy =
        tenants_policy_for(sessions->tenants, owner, options->policy, err);
    return policy && narrowing_check(policy, options->tightening.network, err);
}

static struct session *session_by_name_or_new(struct sessions *sessions, struct caller owner,
                                              const char *id, struct session_options options,
                                              struct error *err)
{
    struct checkpoint *checkpoint = NULL;

    options.user = caller_user(&owner, options.user);
    if (!options_check(&options, err))
        return NULL;
    struct session *session = session_named(sessions, owner.tenant, options.user, options.name);
    if (!session && options.checkpoint) {
        checkpoint = catalogue_find(sessions, &owner, options.user, options.checkpoint, err);
        if (!checkpoint || !checkpoint_sets_owner(checkpoint, &owner, &options, err))
            return NULL;
        session = session_named(sessions, owner.tenant, options.user, options.name);
    }
    if (session)
        return session_claim_by_name(session, &options, err);
    if (!narrowing_is_permitted(sessions, &owner, &options, err))
        return NULL;
    session = checkpoint ? session_from_checkpoint(sessions, &owner, id, &options, checkpoint)
                         : session_make(sessions, &owner, id, &options);
    return session_apply(session, options.policy, err) ? session : NULL;
}

struct session_opening *session_open(struct sessions *sessions, const struct caller *caller,
                                     const struct session_options *options, session_done_fn *done,
                                     void *arg, struct error *err)
{
    struct token id = options->idempotency_key ? session_keyed_id(sessions, caller, options)
                                               : token_random(ID_DIGITS);
    struct session *session = session_lookup(sessions, id.text);

    if (!session)
        session = session_by_name_or_new(sessions, *caller, id.text, *options, err);
    return session ? opening_new(session, done, arg) : NULL;
}
