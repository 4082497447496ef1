#include "images/guest/history.h"

#include <search.h>

/* Journals count against the session's memory. The newest is kept whatever its size. */
enum { MOST_IDS = 4096, MOST_JOURNALS = 64, MOST_JOURNAL_BYTES = 4 * 1024 * 1024 };

struct record {
    char *id;
    struct journal *journal; /* NULL once it is dropped */
    bool finished, is_carried;
    TAILQ_ENTRY(record) link;
};

static TAILQ_HEAD(entries, record) entries = TAILQ_HEAD_INITIALIZER(entries); /* newest first */
static size_t entry_count;
static void *by_id; /* the same entries, as a tree */

static int entry_compare(const void *a, const void *b)
{
    return strcmp(((const struct record *)a)->id, ((const struct record *)b)->id);
}

static struct record *entry_find(const char *id)
{
    scoped_free char *copy = xstrdup(id);
    struct record *const *found = tfind(&(struct record){.id = copy}, &by_id, entry_compare);

    return found ? *found : NULL;
}

void history_add(const char *id, struct journal *journal)
{
    struct record *entry = xcalloc(1, sizeof *entry), *oldest = TAILQ_LAST(&entries, entries);

    *entry = (struct record){.id = xstrdup(id), .journal = journal};
    TAILQ_INSERT_HEAD(&entries, entry, link);
    if (!tsearch(entry, &by_id, entry_compare))
        abort(); /* out of memory */
    entry_count++;
    if (entry_count > MOST_IDS && oldest->finished) {
        TAILQ_REMOVE(&entries, oldest, link);
        tdelete(oldest, &by_id, entry_compare);
        entry_count--;
        journal_release(oldest->journal);
        free(oldest->id);
        free(oldest);
    }
}

void history_finished(const char *id)
{
    struct record *newest = entry_find(id), *entry;
    size_t journals = 0, bytes = 0;

    newest->finished = true;
    TAILQ_REMOVE(&entries, newest, link);
    TAILQ_INSERT_HEAD(&entries, newest, link);
    TAILQ_FOREACH(entry, &entries, link) {
        if (entry == newest || !entry->finished)
            continue;
        if (!entry->journal)
            break; /* the older ones were dropped before it */
        bytes += journal_size(entry->journal);
        journals++;
        if (journals >= MOST_JOURNALS || bytes > MOST_JOURNAL_BYTES) {
            journal_release(entry->journal);
            entry->journal = NULL;
        }
    }
}

bool history_replay(const char *id, struct stream *stream)
{
    const struct record *entry = entry_find(id);

    if (entry && entry->journal)
        journal_follow(entry->journal, stream);
    else if (entry && entry->is_carried)
        stream_fail(stream, "not_found",
                    "execution %s ran before the session was saved, and its result was not kept",
                    id);
    else if (entry)
        stream_fail(stream, "not_found",
                    "execution %s ran, but newer ones have displaced its result", id);
    return entry != NULL;
}

json_t *history_ids(void)
{
    json_t *ids = json_array();
    const struct record *entry;

    TAILQ_FOREACH_REVERSE(entry, &entries, entries, link)
        json_array_append_new(ids, json_string(entry->id));
    return ids;
}

void history_carry(const json_t *ids)
{
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        if (!id || entry_find(id))
            continue;
        history_add(id, NULL);
        TAILQ_FIRST(&entries)->finished = true;
        TAILQ_FIRST(&entries)->is_carried = true;
    }
}
