#include "manager/policy/typing.h"

#include <ctype.h>

#include "common/wire/base.h"
#include "common/wire/utf8.h"

#define KEY_LETTERS "abcdefghijklmnopqrstuvwxyz_"

/* What web pages, chat programs and word processors put in place of plain characters. */
static const struct lookalike {
    const char *character, *name, *fix;
} lookalikes[] = {
    {"\u00A0", "a no-break space (U+00A0)", "replace it with a plain space"},
    {"\u2007", "a no-break space (U+2007)", "replace it with a plain space"},
    {"\u202F", "a no-break space (U+202F)", "replace it with a plain space"},
    {"\u2002", "a wide space (U+2002)", "replace it with a plain space"},
    {"\u2003", "a wide space (U+2003)", "replace it with a plain space"},
    {"\u3000", "a wide space (U+3000)", "replace it with a plain space"},
    {"\u2009", "a thin space (U+2009)", "replace it with a plain space"},
    {"\u00AD", "an invisible soft hyphen (U+00AD)", "delete it"},
    {"\u200B", "an invisible zero-width space (U+200B)", "delete it"},
    {"\u2060", "an invisible word joiner (U+2060)", "delete it"},
    {"\u200E", "an invisible direction mark (U+200E)", "delete it"},
    {"\u200F", "an invisible direction mark (U+200F)", "delete it"},
    {BYTE_ORDER_MARK, "an invisible byte order mark (U+FEFF)", "delete it"},
    {"\u2018", "a curly quote", "use straight quotes, or none"},
    {"\u2019", "a curly quote", "use straight quotes, or none"},
    {"\u201C", "a curly quote", "use straight quotes, or none"},
    {"\u201D", "a curly quote", "use straight quotes, or none"},
    {"\u201E", "a curly quote", "use straight quotes, or none"},
    {"\u2011", "a no-break hyphen (U+2011)", "replace it with -"},
    {"\u2013", "a long dash (U+2013)", "replace it with -"},
    {"\u2014", "a long dash (U+2014)", "replace it with -"},
    {"\u2022", "a bullet (U+2022)", "replace it with -"},
    {"\uFF0C", "a full-width comma (U+FF0C)", "replace it with a comma and a space"},
    {"\uFF1A", "a full-width colon (U+FF1A)", "replace it with a colon and a space"},
};

struct lines {
    const char *rest, *end;
    size_t number;
};

static struct lines lines_of(const char *text, size_t size)
{
    return (struct lines){.rest = text + utf8_mark_size(text, size), .end = text + size};
}

/* A copy of the next line, which the caller frees. */
static char *lines_next(struct lines *lines)
{
    const char *start = lines->rest, *stop = start;

    while (stop < lines->end && *stop != '\n' && *stop != '\r')
        stop++;
    bool is_crlf = lines->end - stop >= 2 && stop[0] == '\r' && stop[1] == '\n';
    lines->rest = stop + (stop < lines->end) + is_crlf;
    lines->number++;
    return xstrndup(start, (size_t)(stop - start));
}

static const struct lookalike *lookalike_at(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(lookalikes); i++) {
        if (starts_with(text, lookalikes[i].character))
            return &lookalikes[i];
    }
    return NULL;
}

/* Any character is at home in a comment, or in the middle of a path. */
static bool blame_lookalike(const char *line, struct error *err)
{
    bool in_path = false;
    size_t column = 0;

    for (const char *at = line; *at; at++) {
        bool starts_word = at == line || strchr(" \t\"'", at[-1]);
        if (starts_word && *at == '#')
            break;
        in_path = (in_path || (starts_word && *at == '/')) && *at != ',';
        column += ((unsigned char)*at & 0xC0) != 0x80;

        const struct lookalike *found = lookalike_at(at);
        if (found && !(in_path && strcspn(at + strlen(found->character), ",}") > 0)) {
            error_set(err, ERR_INVALID, "column %zu holds %s; %s", column, found->name, found->fix);
            return true;
        }
    }
    return false;
}

static bool blame_line(const char *line, struct error *err)
{
    const char *start = line + strspn(line, " \t");
    int key_length = (int)MIN(strspn(start, KEY_LETTERS), 40);
    const char *after_key = start + key_length;
    bool is_joined = after_key[0] == ':' && isgraph((unsigned char)after_key[1]);

    if (starts_with(start, "```") || starts_with(start, "~~~"))
        error_set(err, ERR_INVALID,
                  "this line is a Markdown fence (%.3s); keep only the lines between the fences",
                  start);
    else if (starts_with(start, "{\\rtf"))
        error_set(err, ERR_INVALID, "the file was saved as rich text; save it as plain text");
    else if (key_length > 0 && (is_joined || after_key[strspn(after_key, " ")] == '='))
        error_set(err, ERR_INVALID, "a key ends with a colon and a space; write \"%.*s: ...\"",
                  key_length, start);
    else
        return blame_lookalike(line, err);
    return true;
}

bool typing_blame(const char *source, const char *text, size_t size, struct error *err)
{
    if (!utf8_is_valid(text, size))
        return false;
    for (struct lines lines = lines_of(text, size); lines.rest < lines.end;) {
        scoped_free char *line = lines_next(&lines);
        if (blame_line(line, err)) {
            error_prefix(err, "%s:%zu", source, lines.number);
            return true;
        }
    }
    return false;
}

bool typing_blame_tab(const char *source, const char *text, size_t size, size_t line,
                      struct error *err)
{
    for (struct lines lines = lines_of(text, size); lines.rest < lines.end;) {
        scoped_free char *words = lines_next(&lines);
        if (lines.number == line && words[strspn(words, " -")] == '\t') {
            error_set(err, ERR_INVALID,
                      "%s:%zu: this line is indented with a tab, which YAML forbids; use spaces",
                      source, line);
            return true;
        }
    }
    return false;
}

void typing_blame_byte(const char *source, const char *text, size_t size, size_t offset,
                       struct error *err)
{
    size_t line = 1;

    offset = MIN(offset, size - 1);
    for (size_t i = 0; i < offset; i++)
        line += text[i] == '\n';
    if (memchr(text, '\0', size))
        error_set(err, ERR_INVALID,
                  "the file is not UTF-8 text, but perhaps UTF-16; save it as UTF-8");
    else if (!utf8_is_valid(text, size))
        error_set(err, ERR_INVALID, "this line is not UTF-8 text; save the file as UTF-8");
    else
        error_set(err, ERR_INVALID, "this line holds an invisible control character; delete it");
    error_prefix(err, "%s:%zu", source, line);
}
