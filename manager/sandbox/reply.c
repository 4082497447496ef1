#include "manager/sandbox/reply.h"

#include <signal.h>

static const char *const file_types[] = {[FILE_REGULAR] = "file",
                                         [FILE_FOLDER] = "folder",
                                         [FILE_LINK] = "link",
                                         [FILE_OTHER] = "other"};

int64_t reply_amount(const json_t *object, const char *key, int64_t most)
{
    return MIN(MAX(json_get_integer(object, key, 0), 0), most);
}

const char *file_type_name(enum file_type type)
{
    return file_types[type];
}

static enum file_type file_type_of(const json_t *entry, const char *key, enum file_type otherwise)
{
    return name_index(file_types, COUNT_OF(file_types), json_get_text(entry, key, NULL), otherwise);
}

struct file_entry reply_file_entry(const json_t *entry, struct arena *arena)
{
    enum file_type type = file_type_of(entry, "type", FILE_OTHER);

    return (struct file_entry){
        .name = json_get_text(entry, "name", ""),
        .path = json_get_text(entry, "path", ""),
        .type = type,
        .final_type = file_type_of(entry, "target_type", type),
        .target = json_get_text(entry, "target", NULL),
        .size = reply_amount(entry, "size", INT64_MAX),
        .modified_ms = MAX(json_get_integer(entry, "modified_ms", 0), 1), /* 0 would mean never */
        .permissions = (unsigned)json_get_integer(entry, "mode", 0) & 0777,
        .is_roots = json_get_integer(entry, "uid", 0) == 0,
        .attributes = pairs_of_json(json_object_get(entry, "attributes"), arena)};
}

/* The end of a path sorts first, then a slash, then every other byte. */
static int path_byte_rank(char byte)
{
    return byte == '/' ? 1 : 2 * (unsigned char)byte;
}

static int in_walk_order(const void *a, const void *b)
{
    const char *left = ((const struct file_entry *)a)->path;
    const char *right = ((const struct file_entry *)b)->path;
    size_t same = 0;

    while (left[same] && left[same] == right[same])
        same++;
    return path_byte_rank(left[same]) - path_byte_rank(right[same]);
}

struct file_listing reply_file_listing(const json_t *reply, const json_t *events,
                                       struct arena *arena)
{
    struct file_listing listing = {.path = json_get_text(reply, "path", ""),
                                   .count = json_array_size(events),
                                   .truncated = json_get_flag(reply, "truncated")};

    listing.entries = arena_array(arena, listing.count, sizeof *listing.entries);
    for (size_t i = 0; i < listing.count; i++)
        listing.entries[i] = reply_file_entry(json_array_get(events, i), arena);
    qsort(listing.entries, listing.count, sizeof *listing.entries, in_walk_order);
    return listing;
}

struct file_change reply_file_change(const json_t *event, struct arena *arena)
{
    static const char *const types[] = {[CHANGE_CREATE] = "create",
                                        [CHANGE_WRITE] = "write",
                                        [CHANGE_REMOVE] = "remove",
                                        [CHANGE_RENAME] = "rename",
                                        [CHANGE_CHMOD] = "chmod"};
    const json_t *described = json_object_get(event, "entry");
    struct file_entry *entry = described ? arena_array(arena, 1, sizeof *entry) : NULL;

    if (entry)
        *entry = reply_file_entry(described, arena);
    return (struct file_change){
        .name = json_get_text(event, "name", ""),
        .type =
            name_index(types, COUNT_OF(types), json_get_text(event, "type", NULL), CHANGE_WRITE),
        .entry = entry};
}

struct file_changes reply_file_changes(const json_t *events, struct arena *arena)
{
    struct file_changes changes = {.count = json_array_size(events)};

    changes.items = arena_array(arena, changes.count, sizeof *changes.items);
    for (size_t i = 0; i < changes.count; i++)
        changes.items[i] = reply_file_change(json_array_get(events, i), arena);
    return changes;
}

int64_t reply_watcher_id(const json_t *reply)
{
    return reply_amount(reply, "watcher", INT64_MAX);
}

static struct context_info context_read(const json_t *context)
{
    return (struct context_info){.id = json_get_text(context, "id", ""),
                                 .language = json_get_text(context, "language", ""),
                                 .folder = json_get_text(context, "folder", ""),
                                 .cell = json_get_text(context, "cell", NULL)};
}

struct context_info reply_context(const json_t *reply)
{
    return context_read(json_object_get(reply, "context"));
}

struct context_list reply_contexts(const json_t *reply, struct arena *arena)
{
    const json_t *contexts = json_object_get(reply, "contexts");
    struct context_list list = {.count = json_array_size(contexts)};

    list.items = arena_array(arena, list.count, sizeof *list.items);
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = context_read(json_array_get(contexts, i));
    return list;
}

struct command_began reply_command_began(const json_t *event)
{
    return (struct command_began){.pid = reply_amount(event, "pid", INT32_MAX),
                                  .is_terminal = json_get_flag(event, "terminal"),
                                  .is_whole = json_get_flag(event, "whole")};
}

struct command_exit reply_command_exit(const json_t *reply)
{
    return (struct command_exit){
        .code = (int)MIN(MAX(json_get_integer(reply, "exit_code", -1), -1), UINT8_MAX),
        .signal = (int)reply_amount(reply, "signal", NSIG - 1),
        .timed_out = json_get_flag(reply, "timed_out"),
        .out_of_memory = json_get_flag(reply, "out_of_memory")};
}

struct command_list reply_commands(const json_t *reply, struct arena *arena)
{
    const json_t *commands = json_object_get(reply, "commands");
    struct command_list list = {.count = json_array_size(commands)};

    list.items = arena_array(arena, list.count, sizeof *list.items);
    for (size_t i = 0; i < list.count; i++) {
        const json_t *command = json_array_get(commands, i);
        list.items[i] =
            (struct command_info){.pid = reply_amount(command, "pid", INT32_MAX),
                                  .argv = strings_of_json(json_object_get(command, "argv"), arena),
                                  .env = pairs_of_json(json_object_get(command, "env"), arena),
                                  .folder = json_get_text(command, "folder", NULL),
                                  .tag = json_get_text(command, "tag", NULL)};
    }
    return list;
}

struct guest_status reply_status(const json_t *reply, struct arena *arena)
{
    return (struct guest_status){.has_lease = json_get_flag(reply, "leased"),
                                 .idle_ms = reply_amount(reply, "idle_ms", INT64_MAX),
                                 .contexts = reply_contexts(reply, arena)};
}

struct guest_usage reply_usage(const json_t *reply)
{
    return (struct guest_usage){.memory_bytes = reply_amount(reply, "memory_bytes", INT64_MAX),
                                .cpu_us = reply_amount(reply, "cpu_us", INT64_MAX),
                                .workspace_bytes =
                                    reply_amount(reply, "workspace_bytes", INT64_MAX)};
}

struct description reply_description(json_t *answer)
{
    return (struct description){span_of_json(json_object_get(answer, "text")), answer};
}

struct description reply_description_table(const struct description *whole, const char *name)
{
    json_t *table;
    size_t i;

    json_array_foreach(json_object_get(whole->document, "tables"), i, table) {
        if (equal(json_get_text(table, "name", ""), name))
            return reply_description(table);
    }
    return (struct description){0};
}

struct thumbnail reply_thumbnail(const json_t *answer)
{
    return (struct thumbnail){.mime = json_get_text(answer, "mime", ""),
                              .base64 = span_of_json(json_object_get(answer, "base64")),
                              .note = span_of_json(json_object_get(answer, "note"))};
}

struct packages reply_packages(const json_t *answer, struct arena *arena)
{
    return (struct packages){.python = json_get_text(answer, "python", ""),
                             .versions = pairs_of_json(json_object_get(answer, "packages"), arena),
                             .dependencies =
                                 strings_of_json(json_object_get(answer, "dependencies"), arena)};
}
