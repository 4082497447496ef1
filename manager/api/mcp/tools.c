/* What a model can do. Each callback's argument is the call. */
#include <fnmatch.h>

#include "common/units.h"
#include "manager/api/mcp/mcp.h"
#include "manager/session/contexts.h"
#include "manager/session/survey.h"

#define LARGEST_READ (4 * MIB)

/* The first line of a callback: if `err` is set, fails the call with it and returns true. */
static bool failed(struct mcp_call *call, const struct error *err)
{
    if (err)
        mcp_call_fail(call, err);
    return err != NULL;
}

/* Takes `content`. For NULL, the call fails with `err`. */
static void answer(struct mcp_call *call, json_t *content, const struct error *err)
{
    if (content)
        mcp_call_finish(call, content, false);
    else
        mcp_call_fail(call, err);
}

static void answer_with(struct mcp_call *call, json_t *block)
{
    mcp_call_finish(call, json_pack("[o]", block), false);
}

/* False for one that was refused at once. */
static bool await(struct mcp_call *call, struct operation *operation)
{
    call->operation = operation;
    return operation != NULL;
}

static void cell_done(struct cell_reply *reply, const struct error *err, void *arg)
{
    if (!failed(arg, err))
        mcp_call_finish(arg, mcp_cell_content(reply), reply->outcome.status != STATUS_OK);
}

static bool run_code(struct mcp_call *call, struct session *session, const char *language,
                     struct error *err)
{
    static const struct execution_handler handler = {.done = cell_done};
    json_t *code = NULL;
    int64_t timeout_s = 0;

    if (!field_json(call->arguments, "code", JSON_STRING, &code, err) ||
        !field_number(call->arguments, "timeout_s", 1, INT32_MAX, &timeout_s, err))
        return false;
    struct cell cell = {.code = json_string_value(code),
                        .code_size = json_string_length(code),
                        .language = language,
                        .timeout_ms = timeout_s * 1000,
                        .idempotency_key = http_header(call->request, "Idempotency-Key")};
    call->watch = execution_start(session, api_caller(call->request), &cell, &handler, call, err);
    return call->watch != NULL;
}

static bool run_python_code(struct mcp_call *call, struct session *session, struct error *err)
{
    return run_code(call, session, NULL, err);
}

static bool run_javascript_code(struct mcp_call *call, struct session *session, struct error *err)
{
    return run_code(call, session, "javascript", err);
}

static bool file_of(const struct mcp_call *call, struct session *session, struct file_request *file,
                    struct error *err)
{
    *file =
        (struct file_request){.session = session, .caller = api_caller(call->request), .path = ""};
    return field_string(call->arguments, "path", &file->path, err);
}

static void file_written(const struct file_entry *entry, const struct error *err, void *arg)
{
    if (!failed(arg, err))
        answer_with(arg, mcp_text("Wrote %s (%s).", entry->path, size_text(entry->size).text));
}

static bool write_file(struct mcp_call *call, struct session *session, struct error *err)
{
    static const struct upload_handler handler = {.done = file_written};
    struct file_request file;
    json_t *content = NULL;
    bool is_base64 = false;

    if (!file_of(call, session, &file, err) ||
        !field_json(call->arguments, "content", JSON_STRING, &content, err) ||
        !field_boolean(call->arguments, "base64", &is_base64, err))
        return false;
    size_t size = json_string_length(content);
    scoped_free char *decoded = is_base64 ? json_base64_decode(content, &size) : NULL;
    if (is_base64 && !decoded)
        return error_set(err, ERR_INVALID, "content is not base64; leave base64 out for text");
    if (!await(call, file_write(&file, (int64_t)size, &handler, call, err)))
        return false;
    operation_write(call->operation, is_base64 ? decoded : json_string_value(content), size);
    operation_end(call->operation);
    return true;
}

static void thumbnail_made(const struct thumbnail *thumbnail, const struct error *err, void *arg)
{
    struct error failure;

    if (!failed(arg, err))
        answer(arg, mcp_thumbnail_content(thumbnail, &failure), &failure);
}

static void thumbnail_ask(struct mcp_call *call)
{
    struct file_request file;
    struct error err;
    struct session *session = session_find(api_of(call->request)->sessions,
                                           api_caller(call->request), call->session_id, &err);

    call->operation = session && file_of(call, session, &file, &err)
                          ? survey_picture(&file, thumbnail_made, call, &err)
                          : NULL;
    if (!call->operation)
        mcp_call_fail(call, &err);
}

static bool is_named_as_picture(const char *path)
{
    return fnmatch("*.png", path, FNM_CASEFOLD) == 0 || fnmatch("*.jp*g", path, FNM_CASEFOLD) == 0;
}

static void file_was_read(const struct span *contents, const struct error *err, void *arg)
{
    struct mcp_call *call = arg;
    const char *path = json_get_text(call->arguments, "path", "");
    bool full_size = json_get_flag(call->arguments, "full_size");
    bool is_too_large = err && err->kind == ERR_TOO_LARGE;
    bool needs_thumbnail =
        is_too_large ? is_named_as_picture(path) : contents && mcp_file_needs_thumbnail(*contents);
    struct error failure;

    if (needs_thumbnail && !full_size) {
        thumbnail_ask(call);
    } else if (is_too_large) {
        error_set(&failure, ERR_TOO_LARGE, "%.300s is larger than %s; read it with run_python_code",
                  path, size_text(LARGEST_READ).text);
        mcp_call_fail(call, &failure);
    } else if (contents) {
        answer(call, mcp_file_content(path, *contents, full_size, &failure), &failure);
    } else {
        mcp_call_fail(call, err);
    }
}

static bool read_file(struct mcp_call *call, struct session *session, struct error *err)
{
    struct file_request file;
    bool full_size = false;

    if (!file_of(call, session, &file, err) ||
        !field_boolean(call->arguments, "full_size", &full_size, err))
        return false;
    copy_text(call->session_id, sizeof call->session_id, session_id(session));
    return await(call, file_read_whole(&file, LARGEST_READ, file_was_read, call, err));
}

static void files_listed(const struct file_listing *listing, const struct error *err, void *arg)
{
    answer(arg, listing ? mcp_listing_content(listing) : NULL, err);
}

static bool list_files(struct mcp_call *call, struct session *session, struct error *err)
{
    struct file_request file;

    return file_of(call, session, &file, err) &&
           await(call, file_list(&file, 1, files_listed, call, err));
}

static void file_described(const struct description *description, const struct error *err,
                           void *arg)
{
    struct mcp_call *call = arg;
    const char *name = json_get_text(call->arguments, "table", "");
    struct error absent;

    if (failed(call, err))
        return;
    struct description wanted = *name ? reply_description_table(description, name) : *description;
    error_set(&absent, ERR_NOT_FOUND,
              "the file has no table \"%.200s\"; leave table out to see their names", name);
    answer(call, *name && !wanted.text.size ? NULL : mcp_description_content(&wanted), &absent);
}

static bool describe_file(struct mcp_call *call, struct session *session, struct error *err)
{
    struct file_request file;
    const char *table = NULL;

    if (!file_of(call, session, &file, err) || !field_string(call->arguments, "table", &table, err))
        return false;
    file.anywhere = file.path[0] == '/'; /* a dataset may be mounted outside the workspace */
    return await(call, survey_file(&file, file_described, call, err));
}

static void python_restarted(const struct error *err, void *arg)
{
    if (!failed(arg, err))
        answer_with(arg, mcp_text("Python was restarted. Variables are gone; files are kept."));
}

static bool restart_python(struct mcp_call *call, struct session *session, struct error *err)
{
    return await(call, context_restart(session, api_caller(call->request), DEFAULT_CONTEXT,
                                       python_restarted, call, err));
}

/* A named session is the user's, so it is not for a model to delete. */
static bool end_sandbox(struct mcp_call *call, struct session *session, struct error *err)
{
    if (!session_info(session).name) {
        session_end(session, api_caller(call->request), NULL, NULL);
        answer_with(call, mcp_text("The sandbox has ended, with its variables and files."));
        return true;
    }
    if (!session_sleep(session, api_caller(call->request), NULL, NULL, err))
        return false;
    answer_with(call, mcp_text("The sandbox is going to sleep. It has a name, so its variables and "
                               "files are kept, and the next call wakes it."));
    return true;
}

#define PATH_PARAMETER                                                                             \
    {                                                                                              \
        "path", "string", "The file, under /home/user or relative to it", true                     \
    }

#define TIMEOUT_PARAMETER                                                                          \
    {                                                                                              \
        "timeout_s", "integer", "Stop it sooner than the sandbox's limit", false                   \
    }

static const struct mcp_tool tools[] = {
    {.name = "run_python_code",
     .code_lead = "Run Python as a notebook cell, in a sandbox",
     .description = "Returns what it prints, its last value, and charts as images. Variables and "
                    "files are kept for later calls.",
     .parameters = {{"code", "string", "The Python code", true}, TIMEOUT_PARAMETER},
     .starts_sandbox = true,
     .run = run_python_code},
    {.name = "run_javascript_code",
     .code_lead = "Run JavaScript on Node as a notebook cell, in a sandbox",
     .description = "Top-level await, import and require work; there is no npm. Returns what it "
                    "logs, and its last value. Variables are kept for later calls, and files are "
                    "shared with Python.",
     .parameters = {{"code", "string", "The JavaScript code", true}, TIMEOUT_PARAMETER},
     .starts_sandbox = true,
     .run = run_javascript_code},
    {.name = "write_file",
     .description = "Write a file in the sandbox, with any folders that it needs.",
     .parameters = {PATH_PARAMETER,
                    {"content", "string", "What the file is to hold", true},
                    {"base64", "boolean", "Whether the content is base64, and not text", false}},
     .starts_sandbox = true,
     .run = write_file},
    {.name = "read_file",
     .description = "Read a small file in the sandbox: as text, an image or a binary resource.",
     .parameters = {PATH_PARAMETER,
                    {"full_size", "boolean", "Allow a result of over 1 MB, and scale no image",
                     false}},
     .is_read_only = true,
     .run = read_file},
    {.name = "list_files",
     .description = "List a folder in the sandbox, with each file's size.",
     .parameters = {{"path", "string", "The folder; /home/user by default", false}},
     .is_read_only = true,
     .starts_sandbox = true,
     .run = list_files},
    {.name = "describe_file",
     .description = "Describe the tables of a file in the sandbox (CSV, Excel, JSON, Parquet, a "
                    "database, Stata, SPSS, SAS, XML, HTML, PDF, docx or an archive): rows, "
                    "columns, types, nulls, samples, and the call that reads each correctly. "
                    "Given a folder, it lists the files.",
     .parameters = {{"path", "string", "Any file or folder: absolute, or relative to /home/user",
                     true},
                    {"table", "string", "The name of one sheet or table, to get it in full",
                     false}},
     .is_read_only = true,
     .starts_sandbox = true,
     .run = describe_file},
    {.name = "restart_python",
     .description = "Start Python afresh. Variables are lost, and files are kept.",
     .run = restart_python},
    {.name = "end_sandbox",
     .description = "Free the sandbox when the work is done. Its variables and files are lost, "
                    "unless the user gave it a name.",
     .run = end_sandbox},
};

const struct mcp_tool *mcp_tool_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (equal(name, tools[i].name))
            return &tools[i];
    }
    return NULL;
}

static void schema_add(json_t *schema, const struct mcp_parameter *parameter)
{
    json_object_set_new(
        json_object_get(schema, "properties"), parameter->name,
        json_pack("{s:s,s:s}", "type", parameter->type, "description", parameter->description));
    if (parameter->is_required)
        json_array_append_new(json_object_get(schema, "required"), json_string(parameter->name));
}

json_t *mcp_tools_describe(const struct http_request *request)
{
    static const struct mcp_parameter sandbox = {
        "sandbox", "string",
        "The sandbox that an earlier result named. Leave it out only to start a new, empty one",
        false};
    struct mcp_network network = mcp_network_of(request);
    json_t *described = json_array();

    for (const struct mcp_tool *tool = tools; tool < tools + COUNT_OF(tools); tool++) {
        json_t *schema = json_pack("{s:s,s:{},s:[]}", "type", "object", "properties", "required");
        for (const struct mcp_parameter *each = tool->parameters; each->name; each++)
            schema_add(schema, each);
        if (mcp_needs_sandbox_argument(request))
            schema_add(schema, &sandbox);
        json_t *description = tool->code_lead
                                  ? mcp_sandbox_text(&network, tool->code_lead, tool->description)
                                  : json_string(tool->description);
        json_array_append_new(described,
                              json_pack("{s:s,s:o,s:o,s:{s:b,s:b}}", "name", tool->name,
                                        "description", description, "inputSchema", schema,
                                        "annotations", "readOnlyHint", tool->is_read_only,
                                        "openWorldHint", tool->code_lead && network.is_open));
    }
    free(network.summary);
    return described;
}
