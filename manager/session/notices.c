/* The news is kept as it is stored: {notices: {SENTENCE: true}, contexts: {ID: {variables, lost:
 * {NAME: true}}}}. */
#include "manager/session/notices.h"

#include "common/units.h"
#include "manager/session/contexts.h"

enum { LARGEST_NEWS = 32 * 1024, ENTRY_OVERHEAD = 64, LONGEST_PROBLEM = 1000, FEW_NOTICES = 5 };

static json_t *member_object(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

static void sentence_add(const struct session *session, const char *sentence)
{
    json_object_set_new(member_object(session->news, "notices"), sentence, json_true());
}

/* A guest could say any amount, and a session keeps it while it sleeps. */
static bool room_take(const struct session *session, int64_t *room, const char *text)
{
    *room -= (int64_t)strlen(text) + ENTRY_OVERHEAD;
    if (*room < 0)
        sentence_add(session, "More was not carried than can be listed here.");
    return *room >= 0;
}

static enum variables variables_in(const json_t *context)
{
    return name_index(variables_names, VARIABLES_COUNT, json_get_text(context, "variables", NULL),
                      VARIABLES_KEPT);
}

static void context_note(const struct session *session, const struct loaded_context *loaded,
                         enum variables at_best, int64_t *room)
{
    enum variables variables = MAX(loaded->variables, at_best);

    if ((variables == VARIABLES_KEPT && loaded->lost_variables.count == 0) ||
        !name_is_valid(loaded->id) || !room_take(session, room, loaded->id))
        return;
    json_t *context = member_object(member_object(session->news, "contexts"), loaded->id);
    variables = MAX(variables, variables_in(context));
    json_object_set_new(context, "variables", json_string(variables_names[variables]));
    for (size_t i = 0; i < loaded->lost_variables.count; i++) {
        const char *name = loaded->lost_variables.items[i];
        if (room_take(session, room, name))
            json_object_set_new(member_object(context, "lost"), name, json_true());
    }
}

/* Returns the best that can be said of any context's variables. */
static enum variables lost_work_note(const struct session *session)
{
    const struct storage *storage = &session->storage;
    int64_t age_s = MAX(wall_ms() - storage->saved_ms, 1000) / 1000;

    if (!storage->loss)
        return VARIABLES_KEPT;
    scoped_free char *sentence =
        storage->saved_ms
            ? xasprintf("This session lost its sandbox because %s. It is back as it was saved at "
                        "%s, %s ago; later changes to variables and files are lost.",
                        storage->loss, time_text(storage->saved_ms).text,
                        duration_text(age_s * 1000).text)
            : xasprintf("This session lost its sandbox before its first save, because %s. It "
                        "starts again with no variables, files or env.",
                        storage->loss);
    sentence_add(session, sentence);
    return storage->saved_ms ? VARIABLES_ROLLED_BACK : VARIABLES_LOST;
}

static void news_tidy(struct session *session)
{
    if (json_object_size(json_object_get(session->news, "notices")) > 0 ||
        json_object_size(json_object_get(session->news, "contexts")) > 0)
        return;
    json_decref(session->news);
    session->news = NULL;
}

void notices_note_load(struct session *session, const struct load_report *report)
{
    if (!session->news)
        session->news = json_object();
    int64_t room = LARGEST_NEWS - (int64_t)json_dumpb(session->news, NULL, 0, JSON_COMPACT);
    enum variables at_best = lost_work_note(session);

    context_note(session, &(struct loaded_context){.id = DEFAULT_CONTEXT}, at_best, &room);
    for (size_t i = 0; i < report->notices.count; i++) {
        if (room_take(session, &room, report->notices.items[i]))
            sentence_add(session, report->notices.items[i]);
    }
    for (size_t i = 0; i < report->context_count; i++)
        context_note(session, &report->contexts[i], at_best, &room);
    news_tidy(session);
    free(session->storage.loss);
    session->storage.loss = NULL;
    session->storage.has_unsaved_work = false;
}

bool notices_note_save(struct session *session, const char *problem)
{
    struct storage *storage = &session->storage;
    bool is_news = problem && !storage->problem;

    free(storage->problem);
    storage->problem = problem ? xstrndup(problem, LONGEST_PROBLEM) : NULL;
    storage->problem_was_told &= !is_news;
    return is_news;
}

void notices_note_connection(struct session *session, const char *text)
{
    scoped_free char *sentence = xasprintf("%s.", text);

    if (!session->news)
        session->news = json_object();
    const json_t *notices = json_object_get(session->news, "notices");
    sentence_add(session,
                 json_object_size(notices) < FEW_NOTICES || json_object_get(notices, sentence)
                     ? sentence
                     : "More connections failed than can be listed here.");
}

static json_t *keys_of(json_t *object)
{
    json_t *keys = json_array(), *unused;
    const char *key;

    json_object_foreach(object, key, unused)
        json_array_append_new(keys, json_string(key));
    return keys;
}

static json_t *lost_names_sentence(const json_t *names)
{
    scoped_free char *list = xstrdup(json_string_value(json_array_get(names, 0)));

    for (size_t i = 1; i < json_array_size(names); i++) {
        scoped_free char *before = list;
        list = xasprintf("%s, %s", before, json_string_value(json_array_get(names, i)));
    }
    return json_sprintf("These variables could not be carried over, so define them again: %s.",
                        list);
}

/* A new {cell, notices, variables?, lost}, which is then no longer news. */
static json_t *news_take(struct session *session, const char *cell, const char *context_id)
{
    json_t *contexts = json_object_get(session->news, "contexts");
    json_t *context = json_object_get(contexts, context_id);
    json_t *notices = keys_of(json_object_get(session->news, "notices"));
    json_t *lost = keys_of(json_object_get(context, "lost"));
    json_t *told = JSON_OBJECT_OF({
        {"cell", json_string(cell)},
        {"notices", notices},
        {"variables", json_incref(json_object_get(context, "variables"))},
        {"lost", lost},
    });

    if (json_array_size(lost) > 0)
        json_array_append_new(notices, lost_names_sentence(lost));
    if (session->storage.problem && !session->storage.problem_was_told)
        json_array_append_new(notices, json_span(span_of_text(session->storage.problem)));
    session->storage.problem_was_told = true;
    json_object_del(session->news, "notices");
    json_object_del(contexts, context_id);
    news_tidy(session);
    return told;
}

static bool has_news_for(const struct session *session, const char *context)
{
    return json_object_get(session->news, "notices") ||
           json_object_get(json_object_get(session->news, "contexts"), context) ||
           (session->storage.problem && !session->storage.problem_was_told);
}

void notices_give(struct session *session, const char *cell, const char *context,
                  struct outcome *outcome, struct arena *arena)
{
    if (context && has_news_for(session, context)) {
        json_decref(session->told);
        session->told = news_take(session, cell, context);
        session_save(session, NULL, NULL);
    }
    if (!equal(json_get_text(session->told, "cell", NULL), cell))
        return;
    struct strings notices = strings_of_json(json_object_get(session->told, "notices"), arena);

    arena_hold(arena, session->told);
    for (size_t i = 0; i < notices.count; i++)
        outcome_add_notice(outcome, notices.items[i], arena);
    outcome->lost_variables = strings_of_json(json_object_get(session->told, "lost"), arena);
    outcome->variables = MAX(outcome->variables, variables_in(session->told));
    outcome->state_kept &= !json_object_get(session->told, "variables");
}
