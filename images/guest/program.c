#include "images/guest/program.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "images/guest/contexts.h"
#include "images/guest/gather.h"
#include "images/guest/paths.h"
#include "images/guest/requests.h"

enum { FEWEST_FORKED_CASES = 3 };

static struct {
    const json_t *command;
    const json_t *fork_server; /* the runner's terms for one; or NULL */
    int64_t case_count;
    json_t *files; /* each has a path and a size; the script is the first */
    int contents;  /* theirs, one after another. Our heap would count in each case's peak */
} program;

int sealed_file(const char *name, const char *bytes, size_t size)
{
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd >= 0 && (pwrite(fd, bytes, size, 0) != (ssize_t)size ||
                    fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) != 0))
        fd_release(&fd);
    return fd;
}

static bool is_taken(const char *name)
{
    scoped_free char *wanted = path_absolute(name);

    for (size_t i = 1; i < json_array_size(program.files); i++) {
        scoped_free char *path =
            path_absolute(json_get_text(json_array_get(program.files, i), "path", ""));
        if (equal(path, wanted))
            return true;
    }
    return false;
}

/* The language's usual name gives way to a file of the caller's, which the script may import. */
static void script_name(const char *usual)
{
    json_t *script = json_array_get(program.files, 0);
    scoped_free char *name = xstrdup(usual);

    if (json_get_text(script, "path", NULL))
        return;
    while (is_taken(name)) {
        scoped_free char *shorter = name;
        name = xasprintf("_%s", shorter);
    }
    json_object_set_new(script, "path", json_string(name));
}

static void runner_refuse(struct stream *stream, const char *name)
{
    scoped_json *names = runners_describe();
    scoped_free char *list = json_dumps(names, 0);

    stream_fail(stream, "unsupported", "this sandbox's image runs programs in %s, not \"%.40s\"",
                list, name);
}

static void program_received(struct stream *stream, json_t *request, const char *bytes, size_t size)
{
    const char *name = json_get_text(request, "language", language_default()->name);
    const json_t *runner = runner_find(name);
    size_t list_size = MIN((size_t)json_get_integer(request, "list_size", 0), size);

    if (program_is_loaded()) {
        stream_fail(stream, "conflict", "this sandbox has a program already");
        return;
    }
    if (!runner) {
        runner_refuse(stream, name);
        return;
    }
    program.contents = sealed_file("program", bytes + list_size, size - list_size);
    if (program.contents < 0) {
        stream_fail_errno(stream, "keep", "the program");
        return;
    }
    program.command = json_object_get(runner, "command");
    program.fork_server = json_object_get(runner, "fork_server");
    program.case_count = json_get_integer(request, "cases", 1);
    program.files = json_loadb(bytes, list_size, 0, NULL);
    script_name(json_get_text(runner, "file", ""));
    context_clear(contexts_first(), "the sandbox runs a program");
    stream_reply(stream, NULL);
}

void request_program_load(struct stream *stream, json_t *request)
{
    stream_gather(stream, request, program_received);
}

bool program_is_loaded(void)
{
    return json_array_size(program.files) > 0;
}

static bool has_prefix_in(const char *name, const char *list)
{
    const json_t *prefix;
    size_t index;

    json_array_foreach(json_object_get(program.fork_server, list), index, prefix) {
        if (json_is_string(prefix) && starts_with(name, json_string_value(prefix)))
            return true;
    }
    return false;
}

/* By its name alone, since a path can reach it through a link or "..". */
static bool may_have_folder(const char *folder)
{
    const json_t *file;
    size_t index;

    json_array_foreach(program.files, index, file) {
        if (strstr(json_get_text(file, "path", ""), basename(folder)))
            return true;
    }
    return access(folder, F_OK) == 0;
}

bool program_suits_fork_server(const json_t *env)
{
    const char *name;
    const json_t *value;

    if (!program.fork_server || program.case_count < FEWEST_FORKED_CASES)
        return false;
    json_object_foreach((json_t *)env, name, value) {
        if (has_prefix_in(name, "unless_set") && !has_prefix_in(name, "even_if_set"))
            return false;
    }
    return !may_have_folder(json_get_text(program.fork_server, "unless_folder", ""));
}

static bool file_place(const char *path, off_t *offset, int64_t size)
{
    /* O_EXCL also keeps a path from naming something of ours, as in /proc. */
    scoped_fd fd =
        path_make_parent(path) ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644) : -1;

    for (off_t end = *offset + size; fd >= 0 && *offset < end;) {
        if (sendfile(fd, program.contents, offset, (size_t)(end - *offset)) <= 0)
            return false;
    }
    return fd >= 0;
}

bool program_place(struct stream *stream)
{
    const json_t *file;
    size_t index;
    off_t offset = 0;

    json_array_foreach(program.files, index, file) {
        scoped_free char *path = path_absolute(json_get_text(file, "path", ""));
        if (file_place(path, &offset, json_get_integer(file, "size", 0)))
            continue;
        if (errno == ENOSPC || errno == EFBIG)
            stream_fail(stream, "too_large",
                        "with %.512s, the program's files do not fit; send less, or use a policy "
                        "with a larger limits.workspace",
                        path);
        else
            stream_fail_errno(stream, "write the program's file", path);
        return false;
    }
    return true;
}

const char **program_argv(const json_t *arguments)
{
    const char **argv =
        xcalloc(json_array_size(program.command) + json_array_size(arguments) + 2, sizeof *argv);
    const json_t *word;
    size_t index, count = 0;

    json_array_foreach(program.command, index, word)
        argv[count++] = json_string_value(word);
    argv[count++] = json_get_text(json_array_get(program.files, 0), "path", "");
    json_array_foreach(arguments, index, word)
        argv[count++] = json_string_value(word);
    return argv;
}
