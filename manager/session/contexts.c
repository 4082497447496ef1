#include "manager/session/contexts.h"

enum { CONTEXT_ID_DIGITS = 32, KERNEL_START_MS = 120000 };

/* Takes `fields`, which may be NULL. */
static struct operation *context_change(struct session *session, const struct caller *caller,
                                        const char *op, const char *id, json_t *fields,
                                        const struct call_handler *handler, void *arg,
                                        struct error *err)
{
    struct operation_spec spec = {.request = json_pack("{s:s,s:s}", "op", op, "context", id),
                                  .action = op,
                                  .detail = json_pack("{s:s}", "context", id),
                                  .quiet_ms = KERNEL_START_MS};

    if (fields)
        json_object_update_new(spec.request, fields);
    return operation_start(session, caller, &spec, handler, arg, err);
}

bool context_language_check(const char *language, struct error *err)
{
    return equal(language, "python") || equal(language, "bash") ||
           error_set(err, ERR_UNSUPPORTED, "Paddock runs python and bash, not \"%.40s\"", language);
}

struct operation *context_create(struct session *session, const struct caller *caller,
                                 const char *language, const char *folder,
                                 const struct call_handler *handler, void *arg, struct error *err)
{
    if (!context_language_check(language, err))
        return NULL;
    return context_change(session, caller, "context.create", token_random(CONTEXT_ID_DIGITS).text,
                          json_pack("{s:s,s:s*}", "language", language, "folder", folder), handler,
                          arg, err);
}

struct operation *context_list(struct session *session, const struct caller *caller,
                               const struct call_handler *handler, void *arg, struct error *err)
{
    struct operation_spec spec = {.request = json_pack("{s:s}", "op", "context.list")};

    return operation_start(session, caller, &spec, handler, arg, err);
}

struct operation *context_restart(struct session *session, const struct caller *caller,
                                  const char *id, const struct call_handler *handler, void *arg,
                                  struct error *err)
{
    return context_change(session, caller, "context.restart", id, NULL, handler, arg, err);
}

struct operation *context_remove(struct session *session, const struct caller *caller,
                                 const char *id, const struct call_handler *handler, void *arg,
                                 struct error *err)
{
    return context_change(session, caller, "context.remove", id, NULL, handler, arg, err);
}
