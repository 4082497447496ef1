/* The tools for files. Each callback's argument is the request. */
#include "common/units.h"
#include "manager/api/model_text.h"
#include "manager/api/open_webui/open_webui.h"
#include "manager/session/survey.h"

/* Takes the text. */
static void output_reply(struct http_request *request, json_t *text)
{
    http_reply_json(request, 200, json_pack("{s:o}", "output", text));
}

static void described(const struct description *description, const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        output_reply(arg, model_text_of_description(description));
}

static void describe_step(struct http_request *request, struct session *session)
{
    struct file_request file = webui_file(request, session, webui_field(request, "path"));
    struct error err;

    if (file.path)
        api_await(request, survey_file(&file, described, request, &err), &err);
}

void webui_describe_file(struct http_request *request)
{
    webui_with_session(request, describe_step);
}

static void listed(const struct file_listing *listing, const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        output_reply(arg, model_text_of_listing(listing));
}

static void list_step(struct http_request *request, struct session *session)
{
    struct file_request folder = webui_file(request, session, WORKSPACE);
    struct operation *operation = NULL;
    struct error err;

    fields_note_ignored(request, (const char *[]){"path"}, 1);
    if (field_string(http_json(request), "path", &folder.path, &err))
        operation = file_list(&folder, 1, listed, request, &err);
    api_await(request, operation, &err);
}

void webui_list_files(struct http_request *request)
{
    webui_with_session(request, list_step);
}

/* Open WebUI takes a data: URL out of a result, and gives it to the model as a picture. */
static void thumbnail_made(const struct thumbnail *thumbnail, const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(
            arg, 200,
            json_pack("{s:o,s:o}", "image",
                      json_sprintf("data:%s;base64,%s", thumbnail->mime, thumbnail->base64.bytes),
                      "note", json_span(thumbnail->note)));
}

static json_t *lines_asked_for(const json_t *body, struct span contents, struct error *err)
{
    int64_t first = 1, last = INT32_MAX;

    if (!field_number(body, "start_line", 1, INT32_MAX, &first, err) ||
        !field_number(body, "end_line", first, INT32_MAX, &last, err))
        return NULL;
    scoped_json *lines = webui_lines(json_get_text(body, "path", ""), contents, first, last, err);
    if (json_string_length(json_object_get(lines, "content")) <= LONGEST_TEXT_FILE)
        return json_incref(lines);
    error_set(err, ERR_TOO_LARGE,
              "that is more than %s of text, from a file of %lld lines; give start_line and "
              "end_line, or use describe_file",
              size_text(LONGEST_TEXT_FILE).text,
              (long long)json_get_integer(lines, "total_lines", 0));
    return NULL;
}

static void was_read(const struct span *contents, const struct error *err, void *arg)
{
    struct error refusal;

    if (api_refused(arg, err))
        return;
    json_t *lines = lines_asked_for(http_json(arg), *contents, &refusal);
    if (lines)
        http_reply_json(arg, 200, lines);
    else
        http_reply_error(arg, &refusal);
}

static void read_step(struct http_request *request, struct session *session)
{
    struct file_request file = webui_file(request, session, webui_field(request, "path"));
    struct error err;

    if (!file.path)
        return;
    const char *type = webui_media_type(file.path);
    api_await(request,
              equal(type, "image/png") || equal(type, "image/jpeg")
                  ? survey_picture(&file, thumbnail_made, request, &err)
                  : file_read_whole(&file, WEBUI_LARGEST_READ, was_read, request, &err),
              &err);
}

void webui_read_file(struct http_request *request)
{
    fields_note_ignored(request, (const char *[]){"path", "start_line", "end_line"}, 3);
    webui_with_session(request, read_step);
}

static void written(const struct file_entry *entry, const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 200, webui_written(entry));
}

static void write_step(struct http_request *request, struct session *session)
{
    static const struct upload_handler handler = {.done = written};
    struct file_request file = webui_file(request, session, webui_field(request, "path"));
    const char *content = file.path ? webui_field(request, "content") : NULL;
    struct error err;

    if (!content)
        return;
    size_t size = strlen(content);
    struct operation *operation = file_write(&file, (int64_t)size, &handler, request, &err);
    if (operation) {
        operation_write(operation, content, size);
        operation_end(operation);
    }
    api_await(request, operation, &err);
}

void webui_write_file(struct http_request *request)
{
    fields_note_ignored(request, (const char *[]){"path", "content"}, 2);
    webui_with_session(request, write_step);
}

/* Open WebUI shows the file itself, through the sidebar's routes. */
static void found(const struct file_entry *entry, const struct error *err, void *arg)
{
    if (err && err->kind == ERR_NOT_FOUND)
        http_reply_json(arg, 200, json_pack("{s:b,s:s}", "exists", false, "detail", err->text));
    else if (!api_refused(arg, err))
        http_reply_json(arg, 200, json_pack("{s:s,s:b}", "path", entry->path, "exists", true));
}

static void display_step(struct http_request *request, struct session *session)
{
    struct file_request file = webui_file(request, session, webui_field(request, "path"));
    struct error err;

    if (file.path)
        api_await(request, file_stat(&file, found, request, &err), &err);
}

void webui_display_file(struct http_request *request)
{
    webui_with_session(request, display_step);
}
