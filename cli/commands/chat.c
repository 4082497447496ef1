#include <ctype.h>
#include <histedit.h>
#include <langinfo.h>
#include <locale.h>

#include "cli/analysis.h"
#include "cli/export_file.h"
#include "cli/preview.h"
#include "cli/terminal.h"
#include "cli/web/web.h"
#include "clients/c/interrupt.h"
#include "common/paths.h"

#define CHAT_HELP                                                                                  \
    "Ctrl-C stops the cell or the reply. End a line with \\ to go on in the next. "                \
    "/export FILE writes a report (.html) or a notebook (.ipynb). "                                \
    "/policy NAME moves to another sandbox, such as large, with the files but not the variables. " \
    "/preview PORT gives a URL for a web server in the sandbox. /exit or Ctrl-D leaves."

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

static bool chat_preview(const struct analysis *analysis, const char *port, struct error *err)
{
    const struct session_facts *session = agent_session(analysis->agent);

    if (!session)
        return error_set(err, ERR_ENDED, "the sandbox has gone; ask for the server again");
    scoped_json *preview = preview_create(analysis->call->client, session->document,
                                          &(struct preview_wish){.port = port}, err);
    if (preview)
        preview_print(preview);
    return preview != NULL;
}

static bool chat_policy(struct analysis *analysis, const char *policy, struct error *err)
{
    if (*policy && !agent_change_policy(analysis->agent, policy, err))
        return false;
    terminal_print(stderr, STYLE_DIM, "The sandbox's policy is %s.\n",
                   agent_policy(analysis->agent));
    return true;
}

/* A question may begin with a path, such as /sales.csv or the folder /reports. */
static bool is_command(const struct analysis *analysis, const char *word, bool is_alone)
{
    scoped_data_place place = {0};
    struct error absent;
    const char *letter = word + 1;

    if (*word != '/')
        return false;
    if (is_alone && !strchr(word, '.'))
        return true;
    while (isalpha((unsigned char)*letter))
        letter++;
    return !*letter && !data_resolve(analysis->thread->data_folder, word, &place, &absent);
}

static bool chat_take(struct analysis *analysis, const char *entry, struct error *err)
{
    scoped_free char *word = xstrndup(entry, strcspn(entry, " \t\n"));
    const char *after = entry + strlen(word) + strspn(entry + strlen(word), " \t\n");
    size_t length = strlen(after);

    while (length > 0 && isspace((unsigned char)after[length - 1]))
        length--;
    scoped_free char *rest = xstrndup(after, length);
    if (equal(word, "/export") && *rest)
        return export_file(analysis->thread, rest, NULL, false, err);
    if (equal(word, "/preview") && *rest)
        return chat_preview(analysis, rest, err);
    if (equal(word, "/policy"))
        return chat_policy(analysis, rest, err);
    if (!is_command(analysis, word, !*rest))
        return analysis_ask(analysis, entry, err);
    terminal_print(stderr, STYLE_DIM, CHAT_HELP "\n");
    return true;
}

static bool chat(struct invocation *call, struct error *err)
{
    scoped_analysis analysis = {.policy_advice = ". In this chat, /policy NAME changes it"};
    struct editor editor = {0};

    if (option_flag(call, "web"))
        return web_serve(call, err);
    if (option_count(call, "port", 0))
        return error_set(err, ERR_INVALID, "--port is for the page that --web serves; add that");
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
    /* Ctrl-C fails a write that is under way, which loses nothing that was wanted. */
    if (isatty(STDOUT_FILENO))
        clearerr(stdout);
    if (analysis.thread->step_count > 0)
        terminal_print(stderr, STYLE_DIM, "To continue: agentctl chat --thread '%s'\n",
                       analysis.thread->name);
    return true;
}

const struct command chat_command = {
    .name = "chat",
    .summary = "Ask one question after another, in the terminal or in a browser",
    .details = CHAT_HELP,
    .example = "agentctl chat --data ~/reports --thread quarterly",
    .uses_daemon = true,
    .options = {{"web", NULL, "Chat in a browser, on a page that only this machine can reach",
                 OPTION_FLAG, 0},
                {"port", "N", "That page's port (default: a free one)", OPTION_COUNT, 0},
                ANALYSIS_OPTIONS},
    .run = chat,
};
