#include <sys/stat.h>

#include "cli/command.h"
#include "cli/mcp/calls.h"
#include "clients/c/interrupt.h"
#include "common/mcp_errors.h"

enum {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    GRACE_MS = 1500, /* clients send SIGTERM two seconds after they close our input */
};

static void line_handle(const struct relay *relay, struct calls *calls, struct client *client,
                        enum mcp_errors *errors, const char *line, size_t length)
{
    scoped_json *message = json_loadb(line, length, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
    const char *method = json_get_text(message, "method", NULL);
    bool is_request = json_object_get(message, "id") != NULL;

    if (*errors == MCP_ERRORS_BY_CLIENT)
        *errors = mcp_errors_of_client(json_object_get(message, "params"));
    if (!message)
        message_print(relay_error(NULL, RPC_PARSE_ERROR, "each line must be one JSON message"));
    else if (!method)
        message_print(relay_error(message, RPC_INVALID_REQUEST, "a message needs a method"));
    else if (is_request && equal(method, "tools/call"))
        calls_add(calls, message, *errors != MCP_ERRORS_TEXT);
    else if (is_request)
        message_print(relay_forward(relay, client, message));
    else if (equal(method, "notifications/cancelled"))
        calls_cancel(calls, json_object_get(json_object_get(message, "params"), "requestId"));
}

static void messages_serve(struct relay *relay, struct client *client, enum mcp_errors errors)
{
    struct calls *calls = calls_start(relay);
    scoped_free char *line = NULL;
    size_t capacity = 0;

    while (!interrupt_pending() && !interrupt_is_final()) {
        ssize_t length = getline(&line, &capacity, stdin);
        if (length <= 0)
            break;
        if (line[strspn(line, " \t\r\n")])
            line_handle(relay, calls, client, &errors, line, (size_t)length);
    }
    calls_finish(calls, GRACE_MS);
}

static bool mcp(struct invocation *call, struct error *err)
{
    const char *data = option_text(call, "data");
    scoped_free char *data_folder = data ? realpath(data, NULL) : NULL;
    struct stat status;
    struct relay relay;
    enum mcp_errors errors;

    if (!mcp_errors_parse("--errors", option_text(call, "errors"), &errors, err))
        return false;
    if (data && (!data_folder || stat(data_folder, &status) != 0 || !S_ISDIR(status.st_mode)))
        return error_set(err, ERR_INVALID, "%s is not a folder; give --data one that exists", data);
    scoped_client *calls_client = client_open(err);
    if (!calls_client)
        return false;
    interrupt_catch();
    relay_init(&relay, calls_client, option_text(call, "policy"), option_text(call, "session"),
               data_folder, option_text(call, "out"));
    messages_serve(&relay, call->client, errors);
    relay_close(&relay);
    return true;
}

const struct command mcp_command = {
    .name = "mcp",
    .summary = "Offer a sandbox to an MCP client, over standard input and output",
    .details = "The sandbox starts at the first tool call, and is freed when the input closes, "
               "unless --session names it. "
               "Without --data and --out, the model can reach none of your files.",
    .example = "agentctl mcp --data ~/reports --out ~/reports/output",
    .uses_daemon = true,
    .options =
        {
            {"data", "DIR", "Let the model search and upload this folder's files", OPTION_TEXT,
             'd'},
            {"out", "DIR", "Let the model save files in this folder", OPTION_TEXT, 'o'},
            {"policy", "NAME", "The sandbox's policy", OPTION_TEXT, 'p'},
            {"session", "NAME", "Use the saved session of this name, or start it", OPTION_TEXT,
             's'},
            {"errors", "HOW",
             "flag sets isError on a failed call; text does not (default: by client)", OPTION_TEXT,
             0},
        },
    .run = mcp,
};
