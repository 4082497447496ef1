#include "agent/tools/workspace_record.h"

#include <search.h>

struct workspace_record *workspace_record_new(void)
{
    struct workspace_record *record = xcalloc(1, sizeof *record);

    TAILQ_INIT(&record->made);
    return record;
}

void workspace_record_free(struct workspace_record *record)
{
    struct made_file *file, *next;

    if (!record)
        return;
    TAILQ_FOREACH_REMOVING(file, next, &record->made, link)
        record_forget_made(record, file->path);
    arena_clear(&record->arena);
    text_release(&record->news);
    free(record->uploads);
    free(record);
}

static const char *record_keep(struct workspace_record *record, const char *text)
{
    return arena_adopt(&record->arena, xstrdup_or_null(text));
}

void record_set_session(struct workspace_record *record, const char *session, const char *policy)
{
    record->session = record_keep(record, session);
    record->policy = record_keep(record, policy);
}

void record_set_container(struct workspace_record *record, const char *container)
{
    record->container = record_keep(record, container);
}

void record_set_upload(struct workspace_record *record, const struct upload *upload)
{
    struct upload kept = {.path = record_keep(record, upload->path),
                          .root = record_keep(record, upload->root),
                          .name = record_keep(record, upload->name),
                          .size = upload->size,
                          .modified_ms = upload->modified_ms,
                          .digest = record_keep(record, upload->digest)};
    size_t i = 0;

    while (i < record->upload_count && !equal(record->uploads[i].path, kept.path))
        i++;
    if (i == record->upload_count) {
        record->upload_count++;
        record->uploads = xrealloc(record->uploads, record->upload_count * sizeof kept);
    }
    record->uploads[i] = kept;
}

static int by_path(const void *left, const void *right)
{
    const struct made_file *a = left, *b = right;

    return strcmp(a->path, b->path);
}

static struct made_file *made_find(const struct workspace_record *record, const char *path)
{
    struct made_file **found =
        tfind(&(struct made_file){.path = (char *)path}, &record->made_by_path, by_path);

    return found ? *found : NULL;
}

void record_set_made(struct workspace_record *record, const char *path, const char *copy)
{
    struct made_file *file = made_find(record, path);

    if (!file) {
        file = xcalloc(1, sizeof *file);
        file->path = xstrdup(path);
        if (!tsearch(file, &record->made_by_path, by_path))
            abort();
        TAILQ_INSERT_TAIL(&record->made, file, link);
        record->made_count++;
    }
    free(file->copy);
    file->copy = xstrdup_or_null(copy);
}

bool record_was_made(const struct workspace_record *record, const char *path)
{
    return made_find(record, path) != NULL;
}

const char *record_copy_of(const struct workspace_record *record, const char *path)
{
    const struct made_file *file = made_find(record, path);

    return file ? file->copy : NULL;
}

void record_forget_made(struct workspace_record *record, const char *path)
{
    struct made_file *file = made_find(record, path);

    if (!file)
        return;
    tdelete(file, &record->made_by_path, by_path);
    TAILQ_REMOVE(&record->made, file, link);
    record->made_count--;
    free(file->path);
    free(file->copy);
    free(file);
}
