/* "state.save" and "state.load". images/state does the work, and asks here for what only the guest
 * knows or can do. */
#include <signal.h>
#include <sys/mman.h>

#include "images/guest/contexts.h"
#include "images/guest/disk.h"
#include "images/guest/history.h"
#include "images/guest/paths.h"
#include "images/guest/requests.h"
#include "images/guest/terms.h"
#include "images/guest/transfer.h"

static struct {
    json_t *request;         /* NULL unless one is under way */
    struct pid_set picklers; /* the forks that it reads from */
    int notes;               /* the program's own file, kept from one run to the next */
} state = {.notes = -1};

static json_t *context_facts(const struct context *context)
{
    const struct language *language = context->language;

    return json_pack("{s:s,s:s,s:o,s:I,s:s,s:b,s:b,s:b,s:b,s:I,s:s,s:i}", "id", context->id,
                     "language", language->name, "folder", path_text(context->folder),
                     "execution_count", (json_int_t)context->execution_count, "title",
                     json_get_text(language->wording, "title", ""), "is_carried",
                     language->is_carried, "has_shell", language->has_shell, "has_state",
                     context->has_state || context->awaits_variables, "has_lost_state",
                     context->state_lost != NULL, "generation", (json_int_t)context->generation,
                     "address", context->address, "pid",
                     context->kernel ? context->kernel->child->pid : 0);
}

static json_t *contexts_facts(void)
{
    json_t *list = json_array();

    for (const struct context *each = contexts_first(); each; each = TAILQ_NEXT(each, link))
        json_array_append_new(list, context_facts(each));
    return list;
}

/* NULL if the image lacks its language. */
static json_t *context_restore(const json_t *saved)
{
    const struct language *language = language_find(json_get_text(saved, "language", ""));
    scoped_free char *folder = path_absolute(json_get_text(saved, "folder", WORKSPACE));
    struct context *context = contexts_ensure(json_get_text(saved, "id", ""), language, folder);

    if (!context)
        return NULL;
    context->execution_count = json_get_integer(saved, "execution_count", 0);
    return context_facts(context);
}

/* NULL if it has been removed. */
static json_t *context_obey(const char *order, const json_t *question)
{
    struct context *context = context_find(json_get_text(question, "context", ""));

    if (!context)
        return NULL;
    if (equal(order, "offer") || equal(order, "withdraw"))
        context_offer_variables(context, equal(order, "offer"));
    else if (equal(order, "fill"))
        context_take_variables(context);
    else if (equal(order, "loaded") || equal(order, "reset"))
        context_end_load(context, equal(order, "loaded"));
    return context_facts(context);
}

/* No cell's timeout ends it, and no cell is charged with its memory. */
static void pickler_adopt(pid_t pid)
{
    if (pid > 1) {
        pid_set_add(&state.picklers, pid);
        process_shelter(pid);
    }
}

static void pickler_dismiss(pid_t pid)
{
    if (pid_set_has(&state.picklers, pid)) {
        pid_set_remove(&state.picklers, pid);
        process_unshelter(pid);
        kill(pid, SIGKILL);
    }
}

/* The files are in place by now, with any packages that the session had installed. */
static void surroundings_adopt(json_t *env)
{
    if (lease_terms_carry_env(env) || language_has_replaced_packages(language_default()))
        contexts_adopt_environment();
}

static json_t *question_answer(const char *kind, json_t *question, void *arg)
{
    pid_t pid = (pid_t)json_get_integer(question, "pid", 0);

    if (equal(kind, "request"))
        return json_incref(state.request);
    if (equal(kind, "contexts"))
        return contexts_facts();
    if (equal(kind, "env"))
        return json_incref(json_object_get(lease_terms(), "env"));
    if (equal(kind, "cells"))
        return history_ids();
    if (equal(kind, "restore"))
        return context_restore(question);
    if (equal(kind, "adopt"))
        pickler_adopt(pid);
    else if (equal(kind, "dismiss"))
        pickler_dismiss(pid);
    else if (equal(kind, "carry_cells"))
        history_carry(json_object_get(question, "cells"));
    else if (equal(kind, "carry_env"))
        surroundings_adopt(json_object_get(question, "env"));
    else
        return context_obey(kind, question);
    return NULL;
}

static void state_done(struct stream *stream, json_t *reply, void *arg)
{
    stream_reply(stream, json_incref(reply));
}

static void state_closed(void *arg)
{
    while (state.picklers.count > 0)
        pickler_dismiss(state.picklers.pids[0]);
    for (struct context *each = contexts_first(); each; each = TAILQ_NEXT(each, link))
        context_end_save(each);
    disk_set_loading(false);
    json_decref(state.request);
    state.request = NULL;
}

static void state_start(struct stream *stream, json_t *request, const struct transfer_kind *kind)
{
    if (state.notes < 0)
        state.notes = memfd_create("notes", MFD_CLOEXEC);
    if (state.request) {
        stream_fail(stream, "conflict", "a save or a load is already under way");
    } else if (!lease_terms()) {
        stream_fail(stream, "conflict", "the sandbox has no lease yet");
    } else {
        state.request = json_incref(request);
        disk_set_loading(kind->consumes);
        transfer_start(stream, kind, (const char *[]){kind->consumes ? "load" : "save", NULL},
                       state.notes, NULL);
    }
}

void request_state_save(struct stream *stream, json_t *request)
{
    static const struct transfer_kind saving = {.module = "paddock_state",
                                                .title = "saver",
                                                .answer = question_answer,
                                                .done = state_done,
                                                .closed = state_closed};

    state_start(stream, request, &saving);
}

void request_state_load(struct stream *stream, json_t *request)
{
    static const struct transfer_kind loading = {.module = "paddock_state",
                                                 .title = "loader",
                                                 .consumes = true,
                                                 .answer = question_answer,
                                                 .done = state_done,
                                                 .closed = state_closed};
    scoped_json *cells = history_ids();

    if (json_array_size(cells) > 0)
        stream_fail(stream, "conflict", "only a sandbox that has run no cell can load a session");
    else
        state_start(stream, request, &loading);
}
