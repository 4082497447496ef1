#include "agent/models/dotenv.h"

#include "clients/c/json_file.h"
#include "clients/c/text.h"

#define BLANKS " \t"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_."

/* Returns what follows the closing quote, or NULL if there is none. */
static const char *read_quoted(const char *at, struct text *value)
{
    char quote = *at++;

    for (; *at && *at != quote; at++) {
        if (at[0] == '\\' && (at[1] == quote || at[1] == '\\'))
            text_add_bytes(value, ++at, 1);
        else if (at[0] == '\\' && quote == '"' && (at[1] == 'n' || at[1] == 't'))
            text_add(value, *++at == 'n' ? "\n" : "\t");
        else
            text_add_bytes(value, at, 1);
    }
    return *at ? at + 1 : NULL;
}

/* `at` follows the equals sign and its blanks, so at[-1] exists. */
static const char *read_bare(const char *at, struct text *value)
{
    const char *end = at, *line_end = at + strcspn(at, "\r\n");

    while (end < line_end && !(*end == '#' && strchr(BLANKS, end[-1])))
        end++;
    while (end > at && strchr(BLANKS, end[-1]))
        end--;
    text_add_bytes(value, at, (size_t)(end - at));
    return line_end;
}

/* Returns a place in the assignment's last line, or NULL if its quote never closes. */
static const char *read_assignment(const char *at, json_t *variables)
{
    scoped_text value = {0};

    at += strspn(at, BLANKS);
    if (starts_with(at, "export ") || starts_with(at, "export\t"))
        at += strlen("export") + strspn(at + strlen("export"), BLANKS);

    scoped_free char *name = xstrndup(at, strspn(at, NAME_CHARACTERS));
    at += strlen(name);
    at += strspn(at, BLANKS);
    if (!*name || *at != '=')
        return at;
    at += 1 + strspn(at + 1, BLANKS);
    at = *at == '"' || *at == '\'' ? read_quoted(at, &value) : read_bare(at, &value);
    json_set_text(variables, name, text_string(&value));
    return at;
}

static int line_number(const char *text, const char *place)
{
    int number = 1;

    for (; text < place; text++)
        number += *text == '\n';
    return number;
}

json_t *dotenv_parse(const char *bytes, size_t size, struct error *err)
{
    if (memchr(bytes, '\0', size)) {
        error_set(err, ERR_INVALID, "it is not UTF-8 text; save it as UTF-8");
        return NULL;
    }
    scoped_text copy = {0};
    scoped_json *variables = json_object();

    text_add_bytes(&copy, bytes, size);
    const char *text = text_string(&copy);
    for (const char *line = text + utf8_mark_size(text, strlen(text)); *line;) {
        const char *end = read_assignment(line, variables);
        if (!end) {
            error_set(err, ERR_INVALID, "the quote on line %d is never closed",
                      line_number(text, line));
            return NULL;
        }
        line = end + strcspn(end, "\r\n");
        line += strspn(line, "\r\n");
    }
    return json_incref(variables);
}
