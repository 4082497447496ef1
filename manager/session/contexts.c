#include "manager/session/contexts.h"

#include "manager/session/internal.h"
#include "manager/session/operation_spec.h"

enum { CONTEXT_ID_DIGITS = 32, KERNEL_START_MS = 120000 };

/* "python, bash and r". The caller frees it. */
static char *languages_text(const struct languages *languages)
{
    char *text = xstrdup(languages->names[0]);

    for (size_t i = 1; i < languages->count; i++) {
        scoped_free char *before = text;
        text = xasprintf("%s%s%s", before, i + 1 < languages->count ? ", " : " and ",
                         languages->names[i]);
    }
    return text;
}

const char *context_of_language(const struct session *session, const char *language,
                                struct error *err)
{
    const struct languages *languages = &session->languages;

    for (size_t i = 0; i < languages->count; i++) {
        if (!language || equal(language, languages->names[i]))
            return i == 0 ? DEFAULT_CONTEXT : languages->names[i];
    }
    scoped_free char *known = languages_text(languages);
    error_set(err, ERR_UNSUPPORTED, "Paddock runs %s, not \"%.40s\"", known, language);
    return NULL;
}

static struct operation_spec change(const char *op, const char *id, struct receiver to)
{
    return (struct operation_spec){.request = json_pack("{s:s,s:s}", "op", op, "context", id),
                                   .action = op,
                                   .detail = json_pack("{s:s}", "context", id),
                                   .quiet_ms = KERNEL_START_MS,
                                   .to = to};
}

static void context_deliver(const struct receiver *to, struct answer *answer,
                            const struct error *err)
{
    struct context_info context = reply_context(answer->reply);

    to->context(err ? NULL : &context, err, to->arg);
}

struct operation *context_create(struct session *session, const struct caller *caller,
                                 const char *language, const char *folder, context_fn *done,
                                 void *arg, struct error *err)
{
    if (!context_of_language(session, language, err))
        return NULL;
    struct operation_spec spec = change("context.create", token_random(CONTEXT_ID_DIGITS).text,
                                        (struct receiver){.context = done, .arg = arg});
    json_object_update_new(spec.request,
                           json_pack("{s:s*,s:s*}", "language", language, "folder", folder));
    spec.deliver = context_deliver;
    return operation_start(session, caller, &spec, err);
}

static void list_deliver(const struct receiver *to, struct answer *answer, const struct error *err)
{
    struct context_list contexts = reply_contexts(answer->reply, &answer->arena);

    to->contexts(err ? NULL : &contexts, err, to->arg);
}

struct operation *context_list(struct session *session, const struct caller *caller,
                               context_list_fn *done, void *arg, struct error *err)
{
    struct operation_spec spec = {.request = json_pack("{s:s}", "op", "context.list"),
                                  .to = {.contexts = done, .arg = arg},
                                  .deliver = list_deliver};

    return operation_start(session, caller, &spec, err);
}

struct operation *context_restart(struct session *session, const struct caller *caller,
                                  const char *id, operation_done_fn *done, void *arg,
                                  struct error *err)
{
    struct operation_spec spec =
        change("context.restart", id, (struct receiver){.done = done, .arg = arg});

    return operation_start(session, caller, &spec, err);
}

struct operation *context_remove(struct session *session, const struct caller *caller,
                                 const char *id, operation_done_fn *done, void *arg,
                                 struct error *err)
{
    struct operation_spec spec =
        change("context.remove", id, (struct receiver){.done = done, .arg = arg});

    return operation_start(session, caller, &spec, err);
}

struct operation *context_interrupt(struct session *session, const struct caller *caller,
                                    const char *id, operation_done_fn *done, void *arg,
                                    struct error *err)
{
    struct operation_spec spec =
        change("context.interrupt", id, (struct receiver){.done = done, .arg = arg});

    spec.action = "execution.interrupt";
    return operation_start(session, caller, &spec, err);
}
