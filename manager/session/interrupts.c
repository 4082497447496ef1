/* Stopping a running cell. A paused kernel cannot answer an interrupt, and a guest of release 0.1.0
 * would kill it for that, so one that comes during a pause has to wait. */
#include "manager/session/internal.h"

bool interrupt_send(struct session *session, const char *context, const char *cell, bool is_timeout,
                    struct error *err)
{
    return sandbox_call(session_sandbox(session),
                        json_pack("{s:s,s:s,s:s*,s:b}", "op", "context.interrupt", "context",
                                  context, "cell", cell, "timeout", is_timeout),
                        NULL, NULL, err);
}

void interrupt_cell(struct session *session, const char *context, const char *cell)
{
    struct error ignored;

    if (!session_is_paused(session)) {
        interrupt_send(session, context, cell, false, &ignored);
        return;
    }
    if (!session->deferred_interrupts)
        session->deferred_interrupts = json_object();
    json_object_set_new(session->deferred_interrupts, context, json_string(cell));
    session_save(session, NULL, NULL);
}

void interrupts_send_deferred(struct session *session)
{
    struct error ignored;
    const char *context;
    json_t *cell;

    if (session_is_paused(session) || !session_has_link(session, LINK_UP))
        return;
    json_object_foreach(session->deferred_interrupts, context, cell)
        interrupt_send(session, context, json_string_value(cell), false, &ignored);
    json_object_clear(session->deferred_interrupts);
}
