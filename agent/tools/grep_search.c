/* Searches with ripgrep, which follows no links and skips hidden files as it descends. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "agent/tools/tool.h"
#include "clients/c/interrupt.h"

#define MAX_FILE_BYTES (1000 * MIB)
enum { MAX_OUTPUT = 16 * 1024, TIME_LIMIT_S = 60, RIPGREP_FAILED = 2, NOT_STARTED = 127 };

static pid_t ripgrep_start(const char *folder, const char *const *argv, int *output)
{
    int ends[2];

    if (pipe(ends) != 0)
        return -1;
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        if (dup2(ends[1], STDOUT_FILENO) >= 0 && dup2(ends[1], STDERR_FILENO) >= 0 &&
            chdir(folder) == 0)
            execvp(argv[0], (char *const *)argv);
        _exit(NOT_STARTED);
    }
    close(ends[1]);
    *output = ends[0];
    return pid;
}

/* False if it stopped before the end. */
static bool ripgrep_read(int fd, struct text *output)
{
    int64_t deadline = monotonic_ms() + TIME_LIMIT_S * INT64_C(1000);
    char bytes[4096];

    while (output->length <= MAX_OUTPUT && monotonic_ms() < deadline && !interrupt_pending()) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 100) <= 0)
            continue;
        ssize_t count = read(fd, bytes, sizeof bytes);
        if (count <= 0)
            return count == 0;
        text_add_bytes(output, bytes, (size_t)count);
    }
    return false;
}

/* Whole lines only, with "./name" written as the model knows it. */
static void add_matches(struct text *text, const char *output)
{
    for (const char *end; strchr(output, '\n'); output = end + 1) {
        end = strchr(output, '\n');
        output += starts_with(output, "./");
        text_format(text, "%s%.*s", text->length ? "\n" : "",
                    (int)(end - output) - (end > output && end[-1] == '\r'), output);
    }
}

static bool ripgrep_run(const char *folder, const char *const *argv, struct text *matches,
                        struct error *err)
{
    scoped_text output = {0};
    scoped_fd fd = -1;
    pid_t pid = ripgrep_start(folder, argv, &fd);
    int status = 0;

    if (pid < 0)
        return error_set(err, ERR_INTERNAL, "cannot start ripgrep: %s", strerror(errno));
    bool is_whole = ripgrep_read(fd, &output);
    if (!is_whole)
        kill(pid, SIGKILL);
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        ;
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    if (code == NOT_STARTED)
        return error_set(err, ERR_UNAVAILABLE,
                         "ripgrep (rg) is not installed on the user's machine; upload the file and "
                         "search it with Python");
    if (code == RIPGREP_FAILED && output.length > 0 && !starts_with(output.bytes, "./"))
        return error_set(err, ERR_INVALID, "invalid pattern: %s", output.bytes);

    add_matches(matches, text_string(&output));
    if (!is_whole)
        text_format(matches, "\n[Stopped at %d KiB or %d s; narrow the search, or use count]",
                    MAX_OUTPUT / 1024, TIME_LIMIT_S);
    else if (matches->length == 0)
        text_add(matches, "No matches found");
    return true;
}

static bool grep_search(const struct toolbox *toolbox, const json_t *arguments,
                        struct tool_result *result, struct error *err)
{
    const char *mode = json_get_text(arguments, "output_mode", "");
    const char *include = json_get_text(arguments, "include", "");
    scoped_free char *base = data_base(toolbox->data_folder);
    scoped_data_place place = {0};

    if (!data_resolve(toolbox->data_folder, json_get_text(arguments, "path", "/"), &place, err))
        return false;
    if (!base)
        return error_set(err, ERR_NOT_FOUND, "the user has no data folder; search from a cell");
    if (!place.real) { /* the data is one file, and those beside it are not to be seen */
        data_place_release(&place);
        if (!data_resolve(toolbox->data_folder, path_last_name(toolbox->data_folder), &place, err))
            return false;
    }
    if (!place.is_folder && place.size > MAX_FILE_BYTES)
        return error_set(err, ERR_TOO_LARGE, "/%s is over the 1,000 MB that can be searched",
                         place.name);

    scoped_free char *target = xasprintf("./%s", place.name);
    scoped_free char *size_limit = xasprintf("--max-filesize=%lld", (long long)MAX_FILE_BYTES);
    const char *const argv[] = {
        "rg",
        "--no-config",
        "--no-ignore",
        "--no-messages",
        "--with-filename",
        "--sort=path",
        "--crlf",
        "--max-columns=400",
        "--max-columns-preview",
        size_limit,
        equal(mode, "content") ? "--line-number"
        : equal(mode, "count") ? "--count"
                               : "--files-with-matches",
        "--glob",
        *include ? include : "*",
        "--glob=!.*", /* last, as a glob that matches a hidden file would bring it back */
        "--regexp",
        json_get_text(arguments, "pattern", ""),
        "--",
        target,
        NULL};

    observe(toolbox->observer, on_waiting, "Searching");
    return ripgrep_run(base, argv, &result->text, err);
}

const struct tool grep_search_tool = {
    .name = "grep_search",
    .description = "Search the text files in the user's data folder, line by line. It cannot see "
                   "inside workbooks or Parquet files, and skips files over 1,000 MB.",
    .parameters = {{"pattern", "A regular expression; start with (?i) to ignore case", true, {0}},
                   {"path", "A file or folder; / (the default) is the data folder", false, {0}},
                   {"include", "Only files with such names, such as *.{csv,txt}", false, {0}},
                   {"output_mode",
                    "What to list; the default is files_with_matches",
                    false,
                    {"files_with_matches", "content", "count"}}},
    .run = grep_search,
};
