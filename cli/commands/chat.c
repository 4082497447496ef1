#include <histedit.h>
#include <langinfo.h>
#include <locale.h>

#include "cli/analysis.h"
#include "cli/export_file.h"
#include "cli/terminal.h"
#include "clients/c/interrupt.h"
#include "common/paths.h"

#define CHAT_HELP                                                                                  \
    "Ctrl-C stops the cell or the reply. End a line with \\ to go on in the next. "                \
    "/export FILE writes a report (.html) or a notebook (.ipynb). /exit or Ctrl-D leaves."

enum { HISTORY_LINES = 1000 };

struct editor {
    EditLine *line;
    History *history;
    char *history_path;
    char prompt[8];
};

static char *editor_prompt(EditLine *line)
{
    struct editor *editor;

    el_get(line, EL_CLIENTDATA, &editor);
    return editor->prompt;
}

static void editor_open(struct editor *editor)
{
    scoped_free char *state = path_state_folder();
    HistEvent event;

    /* libedit drops the characters that its locale lacks. */
    setlocale(LC_CTYPE, "");
    if (!equal(nl_langinfo(CODESET), "UTF-8"))
        setlocale(LC_CTYPE, "C.UTF-8");
    editor->history_path = xasprintf("%s/history", state);
    editor->history = history_init();
    editor->line = el_init("agentctl", stdin, isatty(STDOUT_FILENO) ? stdout : stderr, stderr);
    if (!editor->history || !editor->line)
        abort();
    history(editor->history, &event, H_SETSIZE, HISTORY_LINES);
    history(editor->history, &event, H_SETUNIQUE, 1);
    history(editor->history, &event, H_LOAD, editor->history_path);
    el_set(editor->line, EL_CLIENTDATA, editor);
    el_set(editor->line, EL_PROMPT, editor_prompt);
    el_set(editor->line, EL_EDITOR, "emacs");
    el_set(editor->line, EL_SIGNAL, 1);
    el_set(editor->line, EL_HIST, history, editor->history);
    el_set(editor->line, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(editor->line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_source(editor->line, NULL);
}

static void editor_close(struct editor *editor)
{
    el_end(editor->line);
    history_end(editor->history);
    free(editor->history_path);
}

static void editor_remember(struct editor *editor, const char *entry)
{
    HistEvent event;

    history(editor->history, &event, H_ENTER, entry);
    history(editor->history, &event, H_SAVE, editor->history_path);
}

/* The next entry, which is empty after Ctrl-C; NULL at the end of input. */
static char *editor_read(struct editor *editor)
{
    scoped_text entry = {0};
    int count;

    copy_text(editor->prompt, sizeof editor->prompt, "> ");
    for (;;) {
        const char *line = el_gets(editor->line, &count);
        if (!line || count <= 0)
            break;
        text_add_bytes(&entry, line, strcspn(line, "\r\n"));
        if (!ends_with(text_string(&entry), "\\")) {
            if (entry.length > 0 && isatty(STDIN_FILENO))
                editor_remember(editor, entry.bytes);
            return text_take(&entry);
        }
        entry.bytes[entry.length - 1] = '\n';
        copy_text(editor->prompt, sizeof editor->prompt, "  ");
    }
    fputc('\n', stderr);
    return interrupt_take() ? xstrdup("") : NULL;
}

static bool chat_take(struct analysis *analysis, const char *entry, struct error *err)
{
    if (starts_with(entry, "/export "))
        return export_file(analysis->thread, entry + strlen("/export "), NULL, err);
    /* A question may begin with a path, such as /sales.csv. */
    if (entry[0] == '/' && !strpbrk(entry, " .")) {
        terminal_print(stderr, STYLE_DIM, CHAT_HELP "\n");
        return true;
    }
    return analysis_ask(analysis, entry, err);
}

static bool chat(struct invocation *call, struct error *err)
{
    scoped_analysis analysis = {0};
    struct editor editor = {0};

    if (!analysis_begin(&analysis, call, err))
        return false;
    editor_open(&editor);
    terminal_print(stderr, STYLE_DIM, "Ask about your files. /help lists the commands.\n\n");
    while (!interrupt_is_final()) {
        scoped_free char *typed = editor_read(&editor);
        const char *entry = typed ? typed + strspn(typed, " \t\n") : "/exit";

        if (equal(entry, "/exit") || equal(entry, "/quit"))
            break;
        if (!*entry)
            continue;
        if (!chat_take(&analysis, entry, err) && !interrupt_pending()) {
            terminal_print(stderr, STYLE_BAD, "%s\n", err->text);
            call->exit_code = isatty(STDIN_FILENO) ? 0 : EXIT_BAD_NEWS;
        }
        interrupt_take();
        fputc('\n', stderr);
    }
    editor_close(&editor);
    if (analysis.thread->step_count > 0)
        terminal_print(stderr, STYLE_DIM, "To continue: agentctl chat --thread '%s'\n",
                       analysis.thread->name);
    return true;
}

const struct command chat_command = {
    .name = "chat",
    .summary = "Ask one question after another, with line editing and history",
    .details = CHAT_HELP,
    .example = "agentctl chat --data ~/reports --thread quarterly",
    .uses_daemon = true,
    .options = {ANALYSIS_OPTIONS},
    .run = chat,
};
