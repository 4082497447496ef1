#include "agent/core/thread.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/file.h>
#include <time.h>

#include "agent/core/thread_file.h"
#include "clients/c/arena_text.h"
#include "clients/c/plotly.h"
#include "clients/c/save.h"
#include "common/paths.h"
#include "common/units.h"

enum { MAX_NAME = 100 };

static char *threads_folder(void)
{
    scoped_free char *state = path_state_folder();

    return xasprintf("%s/threads", state);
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

    *thread = (struct thread){.name = xstrdup(name),
                              .folder = xasprintf("%s/%s", parent, name),
                              .lock_fd = -1,
                              .workspace = workspace_record_new()};
    return thread;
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

static const char *thread_now(struct thread *thread)
{
    return arena_text(&thread->arena, time_text(wall_ms()).text);
}

static bool thread_load_or_start(struct thread *thread, struct error *err)
{
    if (thread_file_read(thread, err))
        return true;
    if (err->kind != ERR_NOT_FOUND)
        return false;
    thread->created_at = thread_now(thread);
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

    if (thread && !thread_file_read(thread, err)) {
        if (err->kind == ERR_NOT_FOUND)
            error_set(err, ERR_NOT_FOUND,
                      "there is no thread \"%s\"; `agentctl threads` lists them", name);
        thread_release(&thread);
    }
    return thread;
}

bool thread_save(struct thread *thread, struct error *err)
{
    thread->updated_at = thread_now(thread);
    return thread_file_write(thread, err);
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
    workspace_record_free((*thread)->workspace);
    arena_clear(&(*thread)->arena);
    free((*thread)->steps);
    free((*thread)->name);
    free((*thread)->folder);
    free(*thread);
    *thread = NULL;
}

void thread_each(void (*visit)(const struct thread *thread, void *arg), void *arg)
{
    scoped_free char *folder = threads_folder();
    scoped_free struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        struct error unreadable;
        scoped_thread *thread = thread_read(entries[i]->d_name, &unreadable);
        if (thread)
            visit(thread, arg);
        free(entries[i]);
    }
}

void thread_append(struct thread *thread, const struct step *step)
{
    thread->steps = xrealloc(thread->steps, (thread->step_count + 1) * sizeof *step);
    thread->steps[thread->step_count++] = *step;
}

bool step_is_question(const struct step *step)
{
    return step->message.role == ROLE_USER && !step->is_automatic;
}

struct step thread_briefing(const struct thread *thread, size_t end)
{
    struct step told = {0};

    for (const struct step *step = thread->steps; end > 0; step++, end--) {
        told.today = step->today ? step->today : told.today;
        told.listing = step->listing ? step->listing : told.listing;
    }
    return told;
}

const char *thread_title(const struct thread *thread)
{
    return thread->step_count > 0 ? thread->steps[0].message.text : thread->name;
}

const struct step *thread_result(const struct thread *thread, size_t index, size_t call)
{
    size_t at = index + 1 + call;

    if (at >= thread->step_count || thread->steps[at].message.role != ROLE_TOOL)
        return NULL;
    return &thread->steps[at];
}

size_t thread_newest_results(const struct thread *thread)
{
    size_t first = thread->step_count;

    while (first > 0 && thread->steps[first - 1].message.role == ROLE_TOOL)
        first--;
    return first;
}

char *thread_read_picture(const struct thread *thread, const struct kept_picture *picture,
                          size_t *size)
{
    const char *name = path_last_name(picture->copy ? picture->copy : "");
    scoped_free char *path = xasprintf("%s/%s", thread->folder, name);
    struct error unreadable;

    return *name ? path_read(path, GIB, size, &unreadable) : NULL;
}

json_t *thread_read_bundle(const struct thread *thread, const struct kept_picture *picture)
{
    const char *mime = picture->mime;
    json_t *bundle = json_object();
    size_t size;
    scoped_free char *bytes = thread_read_picture(thread, picture, &size);

    if (bytes && ends_with(mime, "+json"))
        json_object_set_new(bundle, mime, json_loadb(bytes, size, JSON_ALLOW_NUL, NULL));
    else if (bytes && (starts_with(mime, "text/") || ends_with(mime, "+xml")))
        json_object_set_new(bundle, mime, json_text(bytes, size));
    else if (bytes)
        json_object_set_new(bundle, mime, json_base64(bytes, size));
    return bundle;
}

char *thread_read_plotly_script(const struct thread *thread, struct error *err)
{
    scoped_free char *path = xasprintf("%s/" KEPT_PLOTLY_SCRIPT, thread->folder);
    char *script = path_read(path, LARGEST_PLOTLY_SCRIPT, NULL, err);

    if (!script && err->kind == ERR_NOT_FOUND)
        error_set(err, ERR_NOT_FOUND,
                  "this thread has no copy of plotly.js; ask it for a Plotly figure again");
    return script;
}
