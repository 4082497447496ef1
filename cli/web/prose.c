#include "agent/core/figures.h"
#include "agent/core/markdown.h"
#include "cli/web/web.h"

enum { DEEPEST = 40 };

static bool is_marked(struct span figure, struct strings marked)
{
    for (size_t i = 0; i < marked.count; i++) {
        if (strlen(marked.items[i]) == figure.size &&
            memcmp(marked.items[i], figure.bytes, figure.size) == 0)
            return true;
    }
    return false;
}

static void words_add(json_t *parent, const char *text, struct strings marked)
{
    for (struct span figure = figure_next(text); figure.size > 0;
         figure = figure_next(figure.bytes + figure.size)) {
        if (!is_marked(figure, marked))
            continue;
        json_array_append_new(parent, json_text(text, (size_t)(figure.bytes - text)));
        json_array_append_new(parent, json_pack("[s,{},o]", "mark", json_span(figure)));
        text = figure.bytes + figure.size;
    }
    json_array_append_new(parent, json_span(span_of_text(text)));
}

static json_t *element_of(cmark_node *node)
{
    static const char *const tags[][2] = {
        {"paragraph", "p"},     {"heading", "h3"},        {"block_quote", "blockquote"},
        {"item", "li"},         {"code_block", "pre"},    {"code", "code"},
        {"emph", "em"},         {"strong", "strong"},     {"linebreak", "br"},
        {"list", "ul"},         {"thematic_break", "hr"}, {"table", "table"},
        {"table_header", "tr"}, {"table_row", "tr"},      {"table_cell", "td"},
    };
    const char *type = cmark_node_get_type_string(node);

    if (equal(type, "link"))
        return json_pack("[s,{s:o}]", "a", "href",
                         json_span(span_of_text(cmark_node_get_url(node))));
    if (cmark_node_get_list_type(node) == CMARK_ORDERED_LIST)
        return json_pack("[s,{s:i}]", "ol", "start", cmark_node_get_list_start(node));
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        if (equal(type, tags[i][0]))
            return json_pack("[s,{}]", tags[i][1]);
    }
    return json_pack("[s,{}]", "div");
}

static void node_add(json_t *parent, cmark_node *node, struct strings marked, int depth)
{
    cmark_node_type type = cmark_node_get_type(node);
    const char *literal = type == CMARK_NODE_SOFTBREAK ? "\n" : cmark_node_get_literal(node);

    if (type == CMARK_NODE_TEXT || type == CMARK_NODE_SOFTBREAK) {
        words_add(parent, literal, marked);
    } else if (depth == DEEPEST) {
        scoped_free char *rest = cmark_render_plaintext(node, CMARK_OPT_DEFAULT, 0);
        words_add(parent, rest, marked);
    } else {
        json_t *element = element_of(node);
        if (literal)
            words_add(element, literal, marked);
        for (cmark_node *child = cmark_node_first_child(node); child;
             child = cmark_node_next(child))
            node_add(element, child, marked, depth + 1);
        json_array_append_new(parent, element);
    }
}

json_t *web_prose(const char *markdown, struct strings marked)
{
    cmark_node *document = markdown_parse_harmless(markdown);
    scoped_json *holder = json_array();

    node_add(holder, document, marked, 0);
    cmark_node_free(document);
    return json_incref(json_array_get(holder, 0));
}
