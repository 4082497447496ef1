#include "agent/core/thread.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/file.h>
#include <time.h>

#include "agent/models/model.h"
#include "clients/c/json_file.h"
#include "clients/c/save.h"
#include "common/paths.h"
#include "common/units.h"

enum { THREAD_VERSION = 1, MAX_NAME = 100 };

static char *threads_folder(void)
{
    scoped_free char *state = path_state_folder();

    return xasprintf("%s/threads", state);
}

static char *thread_file(const struct thread *thread)
{
    return xasprintf("%s/thread.json", thread->folder);
}

static bool name_is_valid(const char *name)
{
    size_t length = strlen(name);

    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)name[i] < ' ' || name[i] == '/')
            return false;
    }
    return length > 0 && length <= MAX_NAME && name[0] != '.' && utf8_is_valid(name, length);
}

static struct thread *thread_new(const char *name, struct error *err)
{
    if (!name_is_valid(name)) {
        error_set(err, ERR_INVALID,
                  "a thread's name has 1 to %d bytes, no slash and no leading dot, unlike \"%s\"",
                  MAX_NAME, name);
        return NULL;
    }
    struct thread *thread = xcalloc(1, sizeof *thread);
    scoped_free char *parent = threads_folder();

    *thread = (struct thread){
        .name = xstrdup(name), .folder = xasprintf("%s/%s", parent, name), .lock_fd = -1};
    return thread;
}

static bool thread_load(struct thread *thread, struct error *err)
{
    scoped_free char *file = thread_file(thread);

    thread->document = json_file_read(file, THREAD_VERSION, err);
    thread->messages = json_object_get(thread->document, "messages");
    if (!thread->document)
        return false;
    if (!json_is_array(thread->messages) ||
        !json_is_object(json_object_get(thread->document, "sandbox")))
        return error_set(err, ERR_INVALID, "%s is damaged; use another --thread", file);
    return true;
}

static bool thread_lock(struct thread *thread, struct error *err)
{
    if (!path_make_folders(thread->folder, 0700, err))
        return false;
    scoped_fd fd = open(thread->folder, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_set(err, ERR_INVALID, "cannot open %s: %s", thread->folder, strerror(errno));
    if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return error_set(err, ERR_CONFLICT,
                         "another agentctl is using the thread %s; end it, or use another --thread",
                         thread->name);
    thread->lock_fd = fd;
    fd = -1;
    return true;
}

static bool thread_load_or_start(struct thread *thread, struct error *err)
{
    if (thread_load(thread, err))
        return true;
    if (err->kind != ERR_NOT_FOUND)
        return false;
    thread->document = json_pack("{s:i,s:o,s:{},s:[]}", "version", THREAD_VERSION, "created_at",
                                 json_time(wall_ms()), "sandbox", "messages");
    thread->messages = json_object_get(thread->document, "messages");
    return true;
}

struct thread *thread_open(const char *name, struct error *err)
{
    char today[16];
    time_t now = time(NULL);

    strftime(today, sizeof today, "%Y%m%d-%H%M%S", localtime(&now));
    scoped_free char *fresh = xasprintf("%s-%04x", today, randombytes_uniform(0x10000));
    struct thread *thread = thread_new(name ? name : fresh, err);

    if (thread && !(thread_lock(thread, err) && thread_load_or_start(thread, err)))
        thread_release(&thread);
    return thread;
}

struct thread *thread_read(const char *name, struct error *err)
{
    struct thread *thread = thread_new(name, err);

    if (thread && !thread_load(thread, err)) {
        if (err->kind == ERR_NOT_FOUND)
            error_set(err, ERR_NOT_FOUND,
                      "there is no thread \"%s\"; `agentctl threads` lists them", name);
        thread_release(&thread);
    }
    return thread;
}

bool thread_save(struct thread *thread, struct error *err)
{
    scoped_free char *file = thread_file(thread);

    json_object_set_new(thread->document, "updated_at", json_time(wall_ms()));
    return json_file_write(file, thread->document, err);
}

bool thread_erase(struct thread *thread, struct error *err)
{
    DIR *listing = opendir(thread->folder);

    if (listing) {
        for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
            unlinkat(thread->lock_fd, entry->d_name, 0);
        closedir(listing);
    }
    return rmdir(thread->folder) == 0 ||
           error_set(err, ERR_INVALID, "cannot remove %s: %s", thread->folder, strerror(errno));
}

void thread_release(struct thread **thread)
{
    if (!*thread)
        return;
    if ((*thread)->lock_fd >= 0)
        rmdir((*thread)->folder); /* succeeds only while it is empty */
    fd_release(&(*thread)->lock_fd);
    json_decref((*thread)->document);
    free((*thread)->name);
    free((*thread)->folder);
    free(*thread);
    *thread = NULL;
}

bool thread_is_question(const json_t *message)
{
    return message_has_role(message, "user") && !json_get_flag(message, "automatic");
}

const char *thread_title(const struct thread *thread)
{
    return json_get_text(json_array_get(thread->messages, 0), "text", thread->name);
}

static json_t *thread_outline(const struct thread *thread)
{
    const json_t *message;
    int questions = 0;
    size_t i;

    json_array_foreach(thread->messages, i, message)
        questions += thread_is_question(message);
    return json_pack("{s:s,s:O?,s:i,s:s}", "name", thread->name, "updated_at",
                     json_object_get(thread->document, "updated_at"), "questions", questions,
                     "title", thread_title(thread));
}

json_t *thread_list(void)
{
    scoped_free char *folder = threads_folder();
    scoped_free struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    json_t *outlines = json_array();

    for (int i = 0; i < count; i++) {
        struct error unreadable;
        scoped_thread *thread = thread_read(entries[i]->d_name, &unreadable);
        if (thread)
            json_array_append_new(outlines, thread_outline(thread));
        free(entries[i]);
    }
    return outlines;
}

const json_t *thread_result(const struct thread *thread, size_t index, size_t call)
{
    const json_t *message = json_array_get(thread->messages, index + 1 + call);

    return message_has_role(message, "tool") ? message : NULL;
}

char *thread_read_chart(const struct thread *thread, const json_t *chart, size_t *size)
{
    const char *name = path_last_name(json_get_text(chart, "copy", ""));
    scoped_free char *path = xasprintf("%s/%s", thread->folder, name);
    struct error unreadable;

    return *name ? path_read(path, GIB, size, &unreadable) : NULL;
}
