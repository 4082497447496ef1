#include "manager/session/run_reply.h"

static json_t *file_document(const struct returned_file *file)
{
    return JSON_OBJECT_OF({
        {"path", json_string(file->path)},
        {"size", json_integer(file->size)},
        {"base64", file->bytes ? json_base64(file->bytes, (size_t)file->size) : json_null()},
    });
}

json_t *run_reply_document(const struct run_reply *reply)
{
    json_t *document = cell_reply_document(reply->cell);
    scoped_json *files = json_array();

    for (size_t i = 0; i < reply->file_count; i++)
        json_array_append_new(files, file_document(&reply->files[i]));
    if (reply->has_files)
        json_object_set(document, "file_contents", files);
    return document;
}

static struct returned_file file_from_document(const json_t *document, struct arena *arena)
{
    size_t size = 0;
    const char *bytes =
        arena_adopt(arena, json_base64_decode(json_object_get(document, "base64"), &size));

    return (struct returned_file){.path = json_get_text(document, "path", ""),
                                  .size =
                                      bytes ? (int64_t)size : json_get_integer(document, "size", 0),
                                  .bytes = bytes};
}

struct run_reply run_reply_from_document(const json_t *document)
{
    const json_t *files = json_object_get(document, "file_contents");
    struct run_reply reply = {.cell = cell_reply_from_document(document),
                              .has_files = files != NULL,
                              .file_count = json_array_size(files)};

    reply.files = arena_array(&reply.arena, reply.file_count, sizeof *reply.files);
    for (size_t i = 0; i < reply.file_count; i++)
        reply.files[i] = file_from_document(json_array_get(files, i), &reply.arena);
    return reply;
}

void run_reply_clear(struct run_reply *reply)
{
    cell_reply_release(reply->cell);
    arena_clear(&reply->arena);
    *reply = (struct run_reply){0};
}
