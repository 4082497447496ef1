#include "manager/network/head.h"

#include <ctype.h>
#include <strings.h>

#include "common/units.h"
#include "manager/policy/network.h"

static bool is_version(const char *text)
{
    return equal(text, "HTTP/1.1") || equal(text, "HTTP/1.0");
}

static bool request_line_read(char *line, struct head *head)
{
    head->method = strsep(&line, " ");
    head->target = strsep(&line, " ");
    head->version = line;
    return is_version(line) && is_http_token(head->method) && *head->target &&
           !strchr(head->target, '\t');
}

static bool status_line_read(char *line, struct head *head)
{
    int64_t status;

    head->version = strsep(&line, " ");
    const char *code = strsep(&line, " ");
    head->reason = line ? line : "";
    if (!is_version(head->version) || !code || !integer_parse(code, 100, 999, &status))
        return false;
    head->status = (int)status;
    return true;
}

static bool header_read(char *line, struct head *head)
{
    const char *name = strsep(&line, ":");

    if (!line || !is_http_token(name))
        return false;
    for (size_t length = strlen(line); length > 0 && strchr(" \t", line[length - 1]);)
        line[--length] = '\0';
    head_add(head, name, line + strspn(line, " \t"));
    return true;
}

/* The size of the head, with its blank line; or 0. A line may end in a bare LF. */
static size_t head_size(const char *text, size_t size)
{
    const char *crlf = memmem(text, size, "\n\r\n", 3);
    const char *lf = memmem(text, crlf ? (size_t)(crlf - text) + 1 : size, "\n\n", 2);

    if (lf)
        return (size_t)(lf - text) + 2;
    return crlf ? (size_t)(crlf - text) + 3 : 0;
}

static bool has_control_character(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        bool ends_line =
            text[i] == '\n' || (text[i] == '\r' && (i + 1 == size || text[i + 1] == '\n'));
        if (iscntrl((unsigned char)text[i]) && text[i] != '\t' && !ends_line)
            return true;
    }
    return false;
}

static char *line_next(char **text)
{
    char *line = strsep(text, "\n");

    line[strcspn(line, "\r")] = '\0';
    return line;
}

static bool lines_read(char *text, enum head_kind kind, struct head *head, struct error *err)
{
    char *line = line_next(&text);

    if (kind == HEAD_REQUEST ? !request_line_read(line, head) : !status_line_read(line, head))
        return error_set(err, ERR_INVALID, "its first line is not HTTP/1");
    for (line = line_next(&text); *line; line = line_next(&text)) {
        if (head->count == MOST_HEADERS)
            return error_set(err, ERR_TOO_LARGE, "it has more than %d headers", MOST_HEADERS);
        if (!header_read(line, head))
            return error_set(err, ERR_INVALID, "its header %zu is malformed", head->count + 1);
    }
    return true;
}

enum parse_result head_take(struct evbuffer *input, enum head_kind kind, struct head *head,
                            struct error *err)
{
    enum { EARLY_LOOK = 16 }; /* enough to tell TLS, which would never send a blank line */
    size_t available = MIN(evbuffer_get_length(input), LARGEST_HEAD);

    if (available == 0)
        return PARSE_NEEDS_MORE;
    const char *bytes = (const char *)evbuffer_pullup(input, (ssize_t)available);
    size_t size = head_size(bytes, available);

    if (has_control_character(bytes, size ? size : MIN(available, EARLY_LOOK))) {
        error_set(err, ERR_INVALID, "it is not plain HTTP/1");
        return PARSE_FAILED;
    }
    if (size == 0 && available < LARGEST_HEAD)
        return PARSE_NEEDS_MORE;
    if (size == 0) {
        error_set(err, ERR_TOO_LARGE, "its headers are larger than %d KiB", LARGEST_HEAD / 1024);
        return PARSE_FAILED;
    }
    char *text = arena_adopt(&head->arena, xstrndup(bytes, size));
    evbuffer_drain(input, size);
    return lines_read(text, kind, head, err) ? PARSE_DONE : PARSE_FAILED;
}

void head_clear(struct head *head)
{
    arena_clear(&head->arena);
    free(head->headers);
    *head = (struct head){0};
}

static int name_letter(char letter)
{
    return letter == '_' ? '-' : tolower((unsigned char)letter);
}

bool header_is(const struct header *header, const char *name)
{
    size_t i = 0;

    while (name[i] && name_letter(name[i]) == name_letter(header->name[i]))
        i++;
    return !name[i] && !header->name[i];
}

const char *head_get(const struct head *head, const char *name)
{
    for (size_t i = 0; i < head->count; i++) {
        if (header_is(&head->headers[i], name))
            return head->headers[i].value;
    }
    return NULL;
}

size_t head_count(const struct head *head, const char *name)
{
    size_t count = 0;

    for (size_t i = 0; i < head->count; i++)
        count += header_is(&head->headers[i], name);
    return count;
}

void head_remove(struct head *head, const char *name)
{
    size_t kept = 0;

    for (size_t i = 0; i < head->count; i++) {
        if (!header_is(&head->headers[i], name))
            head->headers[kept++] = head->headers[i];
    }
    head->count = kept;
}

const char *head_text(struct head *head, const char *fmt, ...)
{
    va_list args;
    size_t length;

    va_start(args, fmt);
    char *text = xvasprintf(&length, fmt, args);
    va_end(args);
    return arena_adopt(&head->arena, text);
}

void head_add(struct head *head, const char *name, const char *value)
{
    head->headers = xrealloc(head->headers, (head->count + 1) * sizeof *head->headers);
    head->headers[head->count++] = (struct header){name, value};
}

void head_set(struct head *head, const char *name, const char *value)
{
    head_remove(head, name);
    head_add(head, name, value);
}

bool head_asks_for_websocket(const struct head *head)
{
    const char *upgrade = head_get(head, "Upgrade");

    return upgrade && strcasecmp(upgrade, "websocket") == 0;
}

void head_renew_connection(struct head *head, bool is_websocket)
{
    static const char *const last_hops[] = {"Keep-Alive", "Proxy-Authorization", "Proxy-Connection",
                                            "Upgrade", "HTTP2-Settings"};

    for (size_t i = 0; i < COUNT_OF(last_hops); i++)
        head_remove(head, last_hops[i]);
    head_set(head, "Connection", is_websocket ? "Upgrade" : "close");
    if (is_websocket)
        head_add(head, "Upgrade", "websocket");
}

void head_write(const struct head *head, struct evbuffer *output)
{
    if (head->method)
        evbuffer_add_printf(output, "%s %s %s\r\n", head->method, head->target, head->version);
    else
        evbuffer_add_printf(output, "%s %d %s\r\n", head->version, head->status, head->reason);
    for (size_t i = 0; i < head->count; i++)
        evbuffer_add_printf(output, "%s: %s\r\n", head->headers[i].name, head->headers[i].value);
    evbuffer_add(output, "\r\n", 2);
}
