/* Finding files: by name for a mention in a message, and by contents too for the search box. */
#include "manager/api/open_webui/open_webui.h"
#include "manager/session/shell.h"

/* Each line is a relative path, a NUL, a line number, a colon and the start of that line. */
#define GREP "grep -rInZiF -m 3 $SKIP -e \"$QUERY\" | cut -b -600 | head -n %d"
#define SKIP_HIDDEN "--exclude=.[!.]* --exclude-dir=.[!.]*"

enum { DEEPEST_SEARCH = 32, MOST_LINES = 500, GREP_MS = 10000 };

struct search {
    struct http_request *request;
    const char *query, *folder, *type;
    bool shows_hidden, is_partial;
    int64_t offset, limit;
    json_t *lines; /* those that match, by relative path */
    struct shell_watch *grep;
    struct operation *listing;
};

static void search_free(struct search *search)
{
    json_decref(search->lines);
    free(search);
}

static void search_abandoned(void *arg)
{
    struct search *search = arg;

    if (search->listing)
        operation_cancel(search->listing);
    else
        shell_watch_cancel(search->grep);
    search_free(search);
}

/* NULL if it does not match. `folder` is where the search began. */
static json_t *match_of(const struct search *search, const char *folder,
                        const struct file_entry *entry)
{
    const char *inside = entry->path + (starts_with(entry->path, folder) ? strlen(folder) : 0);
    const char *relative = inside + (*inside == '/');
    bool is_hidden = *relative == '.' || strstr(relative, "/.");
    bool is_named = strcasestr(relative, search->query) != NULL;
    json_t *lines = json_object_get(search->lines, relative);

    if ((is_hidden && !search->shows_hidden) || (!is_named && !lines) ||
        equal(search->type, entry->final_type == FILE_FOLDER ? "file" : "directory"))
        return NULL;
    json_t *match = webui_entry(entry);
    json_object_update_new(match,
                           JSON_OBJECT_OF({
                               {"relative_path", json_string(relative)},
                               {"name_match", json_boolean(is_named)},
                               {"content_matches", lines ? json_incref(lines) : json_array()},
                           }));
    return match;
}

static json_t *page_of(const struct search *search, const struct file_listing *listing)
{
    json_t *results = json_array();
    int64_t found = 0, end = search->offset + search->limit;

    for (size_t i = 0; i < listing->count && found <= end; i++) {
        scoped_json *match = match_of(search, listing->path, &listing->entries[i]);
        if (match && found >= search->offset && found < end)
            json_array_append(results, match);
        found += match != NULL;
    }
    return JSON_OBJECT_OF({
        {"results", results},
        {"next_offset", found > end ? json_integer(end) : json_null()},
        {"truncated", json_boolean(listing->truncated || search->is_partial)},
    });
}

static void search_conclude(const struct file_listing *listing, const struct error *err, void *arg)
{
    struct search *search = arg;

    if (listing)
        http_reply_json(search->request, 200, page_of(search, listing));
    else
        http_reply_error(search->request, err);
    search_free(search);
}

static void names_search(struct search *search, struct session *session)
{
    struct file_request folder = webui_file(search->request, session, search->folder);
    struct error err;

    search->listing = file_list(&folder, DEEPEST_SEARCH, search_conclude, search, &err);
    if (!search->listing)
        search_conclude(NULL, &err, search);
}

static void line_note(struct search *search, const char *path, const char *numbered)
{
    char *colon;
    json_int_t number = strtoll(numbered, &colon, 10);
    const char *text = colon + (*colon == ':'), *hit = strcasestr(text, search->query);

    if (!json_object_get(search->lines, path))
        json_object_set_new(search->lines, path, json_array());
    json_array_append_new(json_object_get(search->lines, path),
                          json_pack("{s:I,s:I,s:o}", "line", number, "column",
                                    (json_int_t)(hit ? hit - text + 1 : 1), "text",
                                    json_span(span_of_text(text))));
}

/* Returns how many lines there were. */
static int lines_note(struct search *search, struct span output)
{
    const char *end = output.bytes + output.size;
    int count = 0;

    for (const char *line = output.bytes, *newline; line < end; line = newline + 1) {
        newline = memchr(line, '\n', (size_t)(end - line));
        if (!newline)
            break;
        const char *path_end = memchr(line, '\0', (size_t)(newline - line));
        scoped_free char *numbered =
            path_end ? xasprintf("%.*s", (int)(newline - path_end - 1), path_end + 1) : NULL;
        if (numbered)
            line_note(search, line, numbered);
        count++;
    }
    return count;
}

static void grep_done(const struct shell_result *result, const struct error *err, void *arg)
{
    struct search *search = arg;
    struct session *session = webui_session(search->request);
    struct error gone;

    if (err || !session) {
        error_set(&gone, ERR_ENDED, "the session has ended; search again");
        search_conclude(NULL, err ? err : &gone, search);
        return;
    }
    search->is_partial = lines_note(search, result->outputs[0]) >= MOST_LINES ||
                         result->truncated || result->exit.timed_out;
    names_search(search, session);
}

static void contents_search(struct search *search, struct session *session)
{
    static const struct shell_handler handler = {.done = grep_done};
    scoped_free char *line = xasprintf("set -f; " GREP, MOST_LINES);
    scoped_json *env = json_pack("{s:o,s:s}", "QUERY", json_span(span_of_text(search->query)),
                                 "SKIP", search->shows_hidden ? "" : SKIP_HIDDEN);
    struct shell_command command = {.line = line,
                                    .folder = search->folder,
                                    .env = env,
                                    .timeout_ms =
                                        MIN(GREP_MS, session_limits(session)->execution_ms)};
    struct error err;

    search->grep =
        shell_start(session, api_caller(search->request), &command, &handler, search, &err);
    if (!search->grep)
        search_conclude(NULL, &err, search);
}

static const char *query_or(const struct http_request *request, const char *name,
                            const char *otherwise)
{
    const char *value = http_query(request, name);

    return value && *value ? value : otherwise;
}

/* NULL if the request was refused. */
static struct search *search_new(struct http_request *request)
{
    struct search *search = xcalloc(1, sizeof *search);
    struct error err;

    *search = (struct search){.request = request,
                              .query = query_or(request, "query", ""),
                              .folder = query_or(request, "path", WORKSPACE),
                              .type = query_or(request, "type", "any"),
                              .shows_hidden = equal(http_query(request, "show_hidden"), "true"),
                              .limit = DEFAULT_PAGE,
                              .lines = json_object()};
    if (!query_number(request, "offset", 0, INT32_MAX, &search->offset, &err) ||
        !query_number(request, "limit", 1, LARGEST_PAGE, &search->limit, &err)) {
        search_conclude(NULL, &err, search);
        return NULL;
    }
    http_on_abandoned(request, search_abandoned, search);
    return search;
}

static void names_step(struct http_request *request, struct session *session)
{
    struct search *search = search_new(request);

    if (search)
        names_search(search, session);
}

void webui_search(struct http_request *request)
{
    webui_with_session(request, names_step);
}

static void contents_step(struct http_request *request, struct session *session)
{
    struct search *search = search_new(request);

    if (search)
        contents_search(search, session);
}

void webui_matches(struct http_request *request)
{
    webui_with_session(request, contents_step);
}
