#include "images/guest/contexts.h"

#include "images/guest/folders.h"
#include "images/guest/gather.h"
#include "images/guest/history.h"
#include "images/guest/paths.h"
#include "images/guest/requests.h"

#define DEFAULT_CONTEXT "default"

enum { MOST_CONTEXTS = 32 };

static TAILQ_HEAD(, context) contexts = TAILQ_HEAD_INITIALIZER(contexts);

static struct context *context_add(const char *id, const struct language *language,
                                   const char *folder)
{
    struct context *context = context_new(id, language, folder);

    TAILQ_INSERT_TAIL(&contexts, context, link);
    return context;
}

struct context *context_find(const char *id)
{
    struct context *context;

    TAILQ_FOREACH(context, &contexts, link) {
        if (equal(context->id, id))
            break;
    }
    return context;
}

struct context *contexts_first(void)
{
    return TAILQ_FIRST(&contexts);
}

static bool has_room(void)
{
    const struct context *context;
    size_t count = 0;

    TAILQ_FOREACH(context, &contexts, link)
        count++;
    return count < MOST_CONTEXTS;
}

struct context *contexts_ensure(const char *id, const struct language *language, const char *folder)
{
    struct context *context = context_find(id);

    if (context)
        return context->language == language ? context : NULL;
    /* A language's own context is made on first use, whatever the count. */
    return language && (has_room() || equal(id, language->name)) ? context_add(id, language, folder)
                                                                 : NULL;
}

/* The context that the request names. If there is none, fails the stream and returns NULL. */
static struct context *context_for(struct stream *stream, const json_t *request)
{
    const char *id = json_get_text(request, "context", DEFAULT_CONTEXT);
    struct context *context = context_find(id);
    const struct language *language = language_find(id);

    if (!context && language && language != language_default())
        context = context_add(id, language, WORKSPACE);
    if (!context)
        stream_fail(stream, "not_found", "there is no context \"%.80s\"", id);
    return context;
}

void contexts_start(void)
{
    struct context *context = context_add(DEFAULT_CONTEXT, language_default(), WORKSPACE);

    if (!languages_await_snapshot())
        context_ensure_kernel(context);
}

bool contexts_busy(void)
{
    const struct context *context;

    TAILQ_FOREACH(context, &contexts, link) {
        if (context->cell)
            return true;
    }
    return false;
}

void contexts_adopt_environment(void)
{
    struct context *context = context_find(DEFAULT_CONTEXT);

    if (language_needs_own_start(context->language)) {
        context_clear(context, "the kernel was restarted");
        context_ensure_kernel(context);
    }
}

json_t *contexts_describe(void)
{
    json_t *list = json_array();
    const struct context *context;

    TAILQ_FOREACH(context, &contexts, link)
        json_array_append_new(list, context_describe(context));
    return list;
}

void request_context_list(struct stream *stream, json_t *request)
{
    stream_reply(stream, json_pack("{s:o}", "contexts", contexts_describe()));
}

void request_context_ready(struct stream *stream, json_t *request)
{
    if (languages_await_snapshot() &&
        !languages_choose_snapshot(json_object_get(request, "snapshot"))) {
        stream_fail(stream, "invalid_request",
                    "\"snapshot\" must be a file's name, with no folder");
        return;
    }
    struct context *context = context_for(stream, request);

    if (context)
        context_reply_when_ready(context, stream);
}

static void language_refuse(struct stream *stream, const char *name)
{
    scoped_json *names = languages_describe();
    scoped_free char *list = json_dumps(names, 0);

    stream_fail(stream, "unsupported", "this sandbox's image runs %s, not \"%.40s\"", list, name);
}

static void crowding_refuse(struct stream *stream)
{
    stream_fail(stream, "limit_reached", "a sandbox holds at most %d contexts; remove one",
                MOST_CONTEXTS);
}

void request_context_create(struct stream *stream, json_t *request)
{
    scoped_free char *folder = path_absolute(json_get_text(request, "folder", WORKSPACE));
    const char *id = json_get_text(request, "context", DEFAULT_CONTEXT);
    const char *name = json_get_text(request, "language", language_default()->name);
    const struct language *language = language_find(name);

    folders_mend();
    if (!language)
        language_refuse(stream, name);
    else if (context_find(id))
        stream_fail(stream, "conflict", "the context \"%.80s\" exists already", id);
    else if (!has_room())
        crowding_refuse(stream);
    else if (!path_make_folder(folder))
        stream_fail_errno(stream, "make the folder", folder);
    else
        context_reply_when_ready(context_add(id, language, folder), stream);
}

void request_context_restart(struct stream *stream, json_t *request)
{
    struct context *context = context_for(stream, request);

    if (!context)
        return;
    context_clear(context, "the kernel was restarted");
    context_reply_when_ready(context, stream);
}

static void context_drop(struct context *context)
{
    context_clear(context, "the context was removed");
    context_fail_waiters(context, "the context was removed");
    if (!equal(context->id, DEFAULT_CONTEXT)) { /* that one starts afresh at its next cell */
        TAILQ_REMOVE(&contexts, context, link);
        context_free(context);
    }
}

void request_context_remove(struct stream *stream, json_t *request)
{
    struct context *context = context_for(stream, request);

    if (!context)
        return;
    context_drop(context);
    stream_reply(stream, NULL);
}

void request_context_interrupt(struct stream *stream, json_t *request)
{
    struct context *context = context_for(stream, request);
    const char *wanted = json_get_text(request, "cell", NULL);

    if (!context)
        return;
    if (context->cell && (!wanted || equal(wanted, cell_id(context->cell))))
        cell_stop(context->cell, json_get_flag(request, "timeout") ? "timeout" : "cancelled");
    stream_reply(stream, NULL);
}

/* Drops the least recently used of a group until one more fits. A busy one stays. */
static void group_make_room(const char *prefix, int64_t most)
{
    struct context *context, *next;
    int64_t count = 0;

    TAILQ_FOREACH(context, &contexts, link)
        count += starts_with(context->id, prefix);
    TAILQ_FOREACH_REMOVING(context, next, &contexts, link) {
        if (count >= most && starts_with(context->id, prefix) && !context->cell) {
            context_drop(context);
            count--;
        }
    }
}

/* The list keeps a group in the order of its use, and so does a save. */
static struct context *group_member_for(struct stream *stream, const json_t *request)
{
    const json_t *group = json_object_get(request, "group");
    const char *id = json_get_text(request, "context", "");
    const char *name = json_get_text(group, "language", "");
    const struct language *language = language_find(name);

    if (!language) {
        language_refuse(stream, name);
        return NULL;
    }
    if (!context_find(id))
        group_make_room(json_get_text(group, "prefix", id), json_get_integer(group, "most", 1));
    struct context *context = contexts_ensure(id, language, WORKSPACE);
    if (context) {
        TAILQ_REMOVE(&contexts, context, link);
        TAILQ_INSERT_TAIL(&contexts, context, link);
    } else {
        crowding_refuse(stream);
    }
    return context;
}

static void code_received(struct stream *stream, json_t *request, const char *code, size_t size)
{
    if (history_replay(json_get_text(request, "cell", ""), stream))
        return;
    struct context *context = json_object_get(request, "group") ? group_member_for(stream, request)
                                                                : context_for(stream, request);

    if (context && context->cell) {
        stream_fail(stream, "conflict", "the context is running another cell");
    } else if (context) {
        json_object_set_new(request, "code", json_text(code, size));
        context_run(context, stream, request);
    }
}

void request_cell_run(struct stream *stream, json_t *request)
{
    stream_gather(stream, request, code_received);
}

void request_cell_follow(struct stream *stream, json_t *request)
{
    const char *id = json_get_text(request, "cell", "");

    if (!history_replay(id, stream))
        stream_fail(stream, "not_found", "this session has no execution \"%.80s\"", id);
}
