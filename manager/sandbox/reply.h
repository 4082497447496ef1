/* The one reader of what a guest says: this header, and each reply_*.h beside it.
 *
 * A guest is untrusted, so these accept any JSON, or NULL, and always give a well-formed struct:
 * enums are in range, amounts are not negative, and a string is NULL only where that is stated. The
 * struct borrows from the JSON and from the arena. */
#pragma once

#include "common/values.h"

#define WORKSPACE "/home/user"

/* Files */

enum file_type { FILE_REGULAR, FILE_FOLDER, FILE_LINK, FILE_OTHER };

struct file_entry {
    const char *name, *path;
    enum file_type type;
    enum file_type final_type; /* that of a link's target, if it has one; else the same */
    const char *target;        /* NULL unless it is a link */
    int64_t size, modified_ms;
    unsigned permissions;
    bool is_roots;           /* otherwise it is the sandbox's user's */
    struct pairs attributes; /* extended ones */
};

struct file_listing {
    const char *path;
    struct file_entry *entries; /* by name, with each folder's contents right after it */
    size_t count;
    bool truncated;
};

enum change_type { CHANGE_CREATE, CHANGE_WRITE, CHANGE_REMOVE, CHANGE_RENAME, CHANGE_CHMOD };

struct file_change {
    const char *name; /* relative to the watched folder */
    enum change_type type;
    const struct file_entry *entry; /* or NULL */
};

struct file_changes {
    struct file_change *items;
    size_t count;
};

/* As the channel and the native API spell it. */
const char *file_type_name(enum file_type type);

struct file_entry reply_file_entry(const json_t *entry, struct arena *arena);
struct file_listing reply_file_listing(const json_t *reply, const json_t *events,
                                       struct arena *arena);
struct file_change reply_file_change(const json_t *event, struct arena *arena);
struct file_changes reply_file_changes(const json_t *events, struct arena *arena);
int64_t reply_watcher_id(const json_t *reply);

/* Contexts */

struct context_info {
    const char *id, *language, *folder;
    const char *cell; /* the id of the one that it is running; or NULL */
};

struct context_list {
    struct context_info *items;
    size_t count;
};

struct context_info reply_context(const json_t *reply);
struct context_list reply_contexts(const json_t *reply, struct arena *arena);

/* Commands */

struct command_began {
    int64_t pid;
    bool is_terminal;
    bool is_whole; /* no output was dropped before what follows */
};

struct command_exit {
    int code;   /* -1 after a signal */
    int signal; /* or 0 */
    bool timed_out, out_of_memory;
};

struct command_info {
    int64_t pid;
    struct strings argv;
    struct pairs env;
    const char *folder, *tag; /* each may be NULL */
};

struct command_list {
    struct command_info *items;
    size_t count;
};

struct command_began reply_command_began(const json_t *event);
struct command_exit reply_command_exit(const json_t *reply);
struct command_list reply_commands(const json_t *reply, struct arena *arena);

/* The sandbox as a whole */

struct guest_status {
    bool has_lease; /* it was told its session's terms */
    int64_t idle_ms;
    struct context_list contexts;
};

struct guest_usage {
    int64_t memory_bytes, cpu_us, workspace_bytes;
};

struct guest_status reply_status(const json_t *reply, struct arena *arena);
struct guest_usage reply_usage(const json_t *reply);

/* What the program that describes files prints */

struct description {
    struct span text; /* for a person or a model */
    json_t *document; /* docs/describe.md defines it; to be passed on unread */
};

struct thumbnail {
    const char *mime;
    struct span base64, note;
};

struct packages {
    const char *python; /* its version */
    struct pairs versions;
    struct strings dependencies; /* the names that another package requires */
};

struct description reply_description(json_t *answer);
/* The part about the table of that name, whose text is empty if there is none. */
struct description reply_description_table(const struct description *whole, const char *name);
struct thumbnail reply_thumbnail(const json_t *answer);
struct packages reply_packages(const json_t *answer, struct arena *arena);

/* For this reader's own files: a field's whole number, brought within 0 and `most`. */
int64_t reply_amount(const json_t *object, const char *key, int64_t most);
