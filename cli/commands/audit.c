#include "cli/table.h"
#include "cli/terminal.h"
#include "clients/c/interrupt.h"
#include "clients/c/url.h"
#include "common/units.h"

enum { DEFAULT_LIMIT = 50, FOLLOW_PAGE = 500, FOLLOW_PAUSE_MS = 500 };

static const struct column columns[] = {
    {"TIME", "at", CELL_TIME},         {"TENANT", "tenant", CELL_TEXT},
    {"USER", "user", CELL_TEXT},       {"KEY", "key", CELL_TEXT},
    {"ACTION", "action", CELL_TEXT},   {"RESULT", "result", CELL_TEXT},
    {"SESSION", "session", CELL_TEXT}, {"POLICY", "policy", CELL_TEXT},
    {"DETAIL", "detail", CELL_TEXT},   {0}};

/* "service warehouse, db.internal:5432 at 10.0.0.7, sent 1 KiB, received 2 MiB, 3 s" */
static json_t *connection_phrase(const json_t *detail)
{
    const char *host = json_get_text(detail, "host", NULL);
    const char *service = json_get_text(detail, "service", NULL);
    const char *visitor = json_get_text(detail, "visitor", NULL);
    const char *address = json_get_text(detail, "address", NULL);
    const char *message = json_get_text(detail, "message", NULL);
    long long port = json_get_integer(detail, "port", 0);
    int64_t sent = json_get_integer(detail, "sent_bytes", 0);
    int64_t received = json_get_integer(detail, "received_bytes", 0);
    scoped_text text = {0};

    if (service)
        text_format(&text, "service %s, ", service);
    if (visitor)
        text_format(&text, "port %lld from %s", port, visitor);
    else if (host)
        text_format(&text, strchr(host, ':') ? "[%s]:%lld" : "%s:%lld", host, port);
    else
        text_add(&text, "no host");
    if (address && !equal(address, host))
        text_format(&text, " at %s", address);
    if (!message || sent > 0 || received > 0)
        text_format(&text, ", sent %s, received %s, %s", size_text(sent).text,
                    size_text(received).text,
                    duration_text(json_get_integer(detail, "duration_ms", 0)).text);
    if (message)
        text_format(&text, ": %s", message);
    return json_text(text.bytes, text.length);
}

static void connections_phrase(json_t *events)
{
    json_t *event;
    size_t i;

    json_array_foreach(events, i, event) {
        const char *action = json_get_text(event, "action", NULL);
        if (equal(action, "network.connect") || equal(action, "preview.visit"))
            json_object_set_new(event, "detail",
                                connection_phrase(json_object_get(event, "detail")));
    }
}

static char *audit_filters(const struct invocation *call, struct error *err)
{
    static const char *const filters[] = {"tenant", "user", "session", "action"};
    const char *since = option_text(call, "since");
    struct text path = {0};
    int64_t ms = 0;

    if (since && duration_parse(since, &ms)) {
        ms = MAX(wall_ms() - ms, 0);
    } else if (since && !time_parse(since, &ms)) {
        error_set(err, ERR_INVALID,
                  "--since takes 2h, 2026-03-31 or 2026-03-31T09:00:00Z, not \"%s\"", since);
        return NULL;
    }
    text_add(&path, "/api/v1/admin/audit");
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        url_add_query(&path, filters[i], option_text(call, filters[i]));
    url_add_query(&path, "since", since ? time_text(ms).text : NULL);
    return text_take(&path);
}

/* The events after that id, or with a negative one the newest. */
static json_t *audit_fetch(const struct invocation *call, const char *filters, int64_t after,
                           int64_t limit, struct error *err)
{
    scoped_text path = {0};

    text_format(&path, "%s%climit=%lld", filters, strchr(filters, '?') ? '&' : '?',
                (long long)limit);
    if (after >= 0)
        text_format(&path, "&after=%lld", (long long)after);
    json_t *reply = client_get(call->client, path.bytes, err);
    if (!option_flag(call, "json"))
        connections_phrase(json_object_get(reply, "events"));
    return reply;
}

static void audit_print_line(const json_t *event, bool as_json)
{
    if (as_json) {
        json_dumpf(event, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    } else {
        for (const struct column *column = columns; column->title; column++) {
            scoped_free char *cell = table_cell(event, column);
            printf("%s%s", column == columns ? "" : "  ", cell);
        }
    }
    putchar('\n');
}

static bool audit_follow(struct invocation *call, const char *filters, struct error *err)
{
    int64_t after = -1, limit = option_count(call, "limit", DEFAULT_LIMIT);
    size_t count;

    interrupt_catch();
    do {
        scoped_json *reply = audit_fetch(call, filters, after, limit, err);
        const json_t *event;

        if (!reply)
            return interrupt_pending();
        after = MAX(after, 0);
        limit = FOLLOW_PAGE;
        status_clear();
        json_array_foreach(json_object_get(reply, "events"), count, event) {
            audit_print_line(event, option_flag(call, "json"));
            after = json_get_integer(event, "id", after);
        }
        if (fflush(stdout) != 0)
            interrupt_raise();
    } while (interrupt_sleep(count == FOLLOW_PAGE ? 0 : FOLLOW_PAUSE_MS));
    return true;
}

static bool audit(struct invocation *call, struct error *err)
{
    scoped_free char *filters = audit_filters(call, err);

    if (!filters)
        return false;
    if (option_flag(call, "follow"))
        return audit_follow(call, filters, err);
    scoped_json *reply =
        audit_fetch(call, filters, -1, option_count(call, "limit", DEFAULT_LIMIT), err);
    struct column shown[COUNT_OF(columns)];

    memcpy(shown, columns, sizeof shown);
    table_drop_if_empty(shown, "user", json_object_get(reply, "events"));
    if (reply)
        table_print_reply(call, reply, "events", shown, "No events match.");
    return reply != NULL;
}

const struct command audit_command = {
    .name = "audit",
    .summary = "Show who did what, and with what result (admin)",
    .example = "agentctl audit --tenant finance --since 2h --follow",
    .uses_daemon = true,
    .options = {{"tenant", "NAME", "Only this tenant's events", OPTION_TEXT, 0},
                {"user", "NAME", "Only this user's", OPTION_TEXT, 0},
                {"session", "SESSION", "Only this session's", OPTION_TEXT, 0},
                {"action", "NAME", "Only this kind of action", OPTION_TEXT, 0},
                {"since", "TIME", "Only since then: 2h, a date or an RFC 3339 time", OPTION_TEXT,
                 0},
                {"limit", "N", "The newest N (default: 50)", OPTION_COUNT, 'n'},
                {"follow", NULL, "Keep printing new events", OPTION_FLAG, 'f'},
                {"json", NULL, "Print JSON; with --follow, one event a line", OPTION_FLAG, 0}},
    .run = audit,
};
