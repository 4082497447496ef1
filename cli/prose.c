#include "cli/prose.h"

#include <cmark-gfm-core-extensions.h>
#include <ctype.h>

#include "agent/core/markdown.h"
#include "cli/terminal.h"

enum { WIDEST_PROSE = 100, MAX_NESTING = 24 };

void prose_wrap(struct text *out, const char *text, const char *first, const char *rest,
                int columns)
{
    int used = terminal_width(first, strlen(first));
    bool line_is_empty = true;

    text_add(out, first);
    for (size_t length; text[strspn(text, " ")]; text += length) {
        text += strspn(text, " ");
        length = strcspn(text, " \n");
        int width = terminal_width(text, length);
        if (*text == '\n' || (!line_is_empty && used + 1 + width > columns)) {
            text_format(out, "\n%s", rest);
            used = terminal_width(rest, strlen(rest));
            line_is_empty = true;
        }
        if (*text == '\n') {
            length = 1;
            continue;
        }
        text_format(out, "%s%.*s", line_is_empty ? "" : " ", (int)length, text);
        used += width + !line_is_empty;
        line_is_empty = false;
    }
    text_add(out, "\n");
}

static const char *style(enum style which)
{
    return terminal_style(stdout, which);
}

/* Cleaned after parsing, since "&#27;" parses to an escape. */
static void add_clean(struct text *out, const char *text)
{
    if (text)
        terminal_clean(out, text, strlen(text));
}

/* The stars of "2*3*4" are no emphasis, and dropping them would show another number. */
static bool follows_digit(const struct text *out)
{
    return out->length > 0 && isdigit((unsigned char)out->bytes[out->length - 1]);
}

static void add_inlines(struct text *out, cmark_node *parent, int depth)
{
    for (cmark_node *node = cmark_node_first_child(parent); node; node = cmark_node_next(node)) {
        cmark_node_type type = cmark_node_get_type(node);
        const char *url = cmark_node_get_url(node), *open = "", *close = "";

        if (type == CMARK_NODE_SOFTBREAK || type == CMARK_NODE_LINEBREAK) {
            open = "\n";
        } else if ((type == CMARK_NODE_EMPH || type == CMARK_NODE_STRONG) && follows_digit(out)) {
            open = close = type == CMARK_NODE_EMPH ? "*" : "**";
        } else if (type == CMARK_NODE_EMPH || type == CMARK_NODE_STRONG ||
                   type == CMARK_NODE_CODE) {
            open = style(type == CMARK_NODE_CODE   ? STYLE_ACCENT
                         : type == CMARK_NODE_EMPH ? STYLE_ITALIC
                                                   : STYLE_BOLD);
            close = style(STYLE_PLAIN);
        }
        text_add(out, open);
        add_clean(out, cmark_node_get_literal(node));
        if (depth < MAX_NESTING)
            add_inlines(out, node, depth + 1);
        text_add(out, close);
        if (url && *url) {
            text_add(out, " (");
            add_clean(out, url);
            text_add(out, ")");
        }
    }
}

static bool looks_numeric(const char *cell)
{
    const char *digit = strpbrk(cell, "0123456789");

    for (const char *c = cell; *c; c++) {
        if (*c == '\033')
            c += strcspn(c, "m") - 1 + (strchr(c, 'm') != NULL);
        else if (isalpha((unsigned char)*c))
            return false;
    }
    return digit || !*cell;
}

struct column_layout {
    int width;
    bool has_words;
};

/* With no `out`, it only measures. */
static void table_row(struct text *out, cmark_node *row, struct column_layout *columns,
                      size_t count)
{
    bool is_header = !cmark_node_previous(row);
    size_t i = 0;

    for (cmark_node *node = cmark_node_first_child(row); node && i < count;
         node = cmark_node_next(node), i++) {
        scoped_text cell = {0};
        add_inlines(&cell, node, 0);
        int width = terminal_width(cell.bytes, cell.length), padding = columns[i].width - width;
        if (out) {
            text_format(out, "%s%*s%s%s%s%*s", i ? "  " : "", columns[i].has_words ? 0 : padding,
                        "", is_header ? style(STYLE_BOLD) : "", text_string(&cell),
                        style(STYLE_PLAIN), columns[i].has_words ? padding : 0, "");
        } else {
            columns[i].width = MAX(columns[i].width, width);
            columns[i].has_words |= !is_header && !looks_numeric(text_string(&cell));
        }
    }
}

static void add_table(struct text *out, cmark_node *table, const char *indent)
{
    size_t count = cmark_gfm_extensions_get_table_columns(table);
    scoped_free struct column_layout *columns = xcalloc(count, sizeof *columns);

    for (cmark_node *row = cmark_node_first_child(table); row; row = cmark_node_next(row))
        table_row(NULL, row, columns, count);
    for (cmark_node *row = cmark_node_first_child(table); row; row = cmark_node_next(row)) {
        text_add(out, indent);
        table_row(out, row, columns, count);
        text_add(out, "\n");
        if (cmark_node_previous(row))
            continue;
        text_format(out, "%s%s", indent, style(STYLE_DIM));
        for (size_t i = 0; i < count; i++) {
            text_add(out, i ? "  " : "");
            for (int column = 0; column < columns[i].width; column++)
                text_add(out, "─");
        }
        text_format(out, "%s\n", style(STYLE_PLAIN));
    }
}

static void add_verbatim(struct text *out, const char *literal, const char *indent)
{
    scoped_text clean = {0};

    add_clean(&clean, literal);
    text_end_line(&clean);
    for (const char *line = text_string(&clean); *line; line = strchr(line, '\n') + 1)
        text_format(out, "%s  %s%.*s%s\n", indent, style(STYLE_ACCENT), (int)strcspn(line, "\n"),
                    line, style(STYLE_PLAIN));
}

static void add_blocks(struct text *out, cmark_node *parent, const char *first, const char *rest);

static void add_list(struct text *out, cmark_node *list, const char *indent)
{
    bool is_ordered = cmark_node_get_list_type(list) == CMARK_ORDERED_LIST;
    int number = cmark_node_get_list_start(list);

    for (cmark_node *item = cmark_node_first_child(list); item; item = cmark_node_next(item)) {
        scoped_free char *first =
            is_ordered ? xasprintf("%s%d. ", indent, number++) : xasprintf("%s• ", indent);
        scoped_free char *rest = xasprintf("%*s", terminal_width(first, strlen(first)), "");
        if (cmark_node_first_child(item))
            add_blocks(out, item, first, rest);
        else /* "42." alone is an answer, not an empty list */
            text_format(out, "%s\n", first);
    }
}

static void add_blocks(struct text *out, cmark_node *parent, const char *first, const char *rest)
{
    int columns = MIN(terminal_columns(stdout) - 1, WIDEST_PROSE);

    if (strlen(rest) > WIDEST_PROSE) /* bounds the recursion */
        return;
    for (cmark_node *node = cmark_node_first_child(parent); node; node = cmark_node_next(node)) {
        cmark_node_type type = cmark_node_get_type(node);
        scoped_free char *quoted = xasprintf("%s│ ", rest);
        scoped_text line = {0};

        if (cmark_node_previous(node) && cmark_node_get_type(parent) != CMARK_NODE_ITEM)
            text_add(out, "\n");
        if (type == CMARK_NODE_LIST) {
            add_list(out, node, rest);
        } else if (type == CMARK_NODE_BLOCK_QUOTE) {
            add_blocks(out, node, quoted, quoted);
        } else if (type == CMARK_NODE_CODE_BLOCK || type == CMARK_NODE_HTML_BLOCK) {
            add_verbatim(out, cmark_node_get_literal(node), rest);
        } else if (equal(cmark_node_get_type_string(node), "table")) {
            add_table(out, node, rest);
        } else {
            text_add(&line, type == CMARK_NODE_HEADING ? style(STYLE_BOLD) : "");
            text_add(&line, type == CMARK_NODE_THEMATIC_BREAK ? "───" : "");
            add_inlines(&line, node, 0);
            text_add(&line, style(STYLE_PLAIN));
            prose_wrap(out, text_string(&line), cmark_node_previous(node) ? rest : first, rest,
                       columns);
        }
    }
}

static char *render(const char *markdown, size_t length)
{
    scoped_free char *source = xstrndup(markdown, length);
    cmark_node *document = markdown_parse(source);
    struct text out = {0};

    text_add(&out, "\n");
    add_blocks(&out, document, "", "");
    cmark_node_free(document);
    text_cut(&out, out.length > 1 ? out.length : 0);
    return text_take(&out);
}

/* How much of the text is whole blocks, which nothing that follows can change. */
static size_t settled_length(const char *text)
{
    size_t settled = 0;
    bool in_fence = false;

    for (const char *line = text, *end; strchr(line, '\n'); line = end + 1) {
        end = strchr(line, '\n');
        in_fence ^= starts_with(line + strspn(line, " "), "```");
        if (!in_fence && line == end && end[1] && !isspace((unsigned char)end[1]))
            settled = (size_t)(end + 1 - text);
    }
    return settled;
}

/* Replaces the draft with the final form of the first `length` pending bytes. */
static void prose_stream_settle(struct prose_stream *stream, size_t length)
{
    scoped_free char *pending = text_take(&stream->pending);
    scoped_free char *rendered = render(pending, length);

    status_clear();
    if (stream->drawn_rows > 0)
        printf("\r\033[%dA\033[J", stream->drawn_rows);
    stream->drawn_rows = 0;
    fputs(rendered, stdout);
    text_add(&stream->pending, pending + length);
}

void prose_stream_add(struct prose_stream *stream, const char *bytes, size_t length)
{
    text_add_bytes(&stream->pending, bytes, length);
    prose_stream_settle(stream, settled_length(text_string(&stream->pending)));

    scoped_free char *draft = render(text_string(&stream->pending), stream->pending.length);
    const char *shown = draft;
    for (const char *c = draft; *c; c++)
        stream->drawn_rows += *c == '\n';
    /* The cursor can only go back over rows that are on the screen and did not wrap. */
    for (int room = terminal_rows(stdout) - 2; stream->drawn_rows > room; stream->drawn_rows--)
        shown += strcspn(shown, "\n") + 1;
    printf("\033[?7l%s\033[?7h", shown);
    fflush(stdout);
}

void prose_stream_end(struct prose_stream *stream)
{
    prose_stream_settle(stream, stream->pending.length);
    text_release(&stream->pending);
    fflush(stdout);
}
