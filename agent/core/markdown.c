#include "agent/core/markdown.h"

#include <cmark-gfm-core-extensions.h>

#include "agent/core/formulas.h"
#include "common/wire/base.h"

cmark_node *markdown_parse(const char *text)
{
    scoped_free char *source = formulas_as_text(text);

    cmark_gfm_core_extensions_ensure_registered();
    cmark_parser *parser = cmark_parser_new(CMARK_OPT_VALIDATE_UTF8);
    cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension("table"));
    cmark_parser_feed(parser, source, strlen(source));
    cmark_node *document = cmark_parser_finish(parser);
    cmark_parser_free(parser);
    return document;
}

/* A path in the sandbox or on the user's disk would be a dead link to any other reader. */
static bool leads_somewhere(const char *url)
{
    return starts_with(url, "https://") || starts_with(url, "http://") ||
           starts_with(url, "mailto:");
}

static cmark_node *link_form(cmark_node *node)
{
    const char *url = cmark_node_get_url(node);
    cmark_node *form = cmark_node_new(leads_somewhere(url) ? CMARK_NODE_LINK : CMARK_NODE_EMPH);

    cmark_node_set_url(form, url);
    while (cmark_node_first_child(node) &&
           cmark_node_append_child(form, cmark_node_first_child(node)))
        ;
    return form;
}

/* Markdown has no other way to break a line in a table's cell. */
static bool is_break_tag(const char *html)
{
    return equal(html, "<br>") || equal(html, "<br/>") || equal(html, "<br />");
}

/* Inside emphasis, since a cell takes no break of its own. */
static cmark_node *break_form(void)
{
    cmark_node *form = cmark_node_new(CMARK_NODE_EMPH);

    cmark_node_append_child(form, cmark_node_new(CMARK_NODE_LINEBREAK));
    return form;
}

/* The harmless node that should stand in this one's place, or NULL. A node with children may be
 * replaced only as the walk leaves it. */
static cmark_node *harmless_form(cmark_node *node, cmark_event_type event)
{
    cmark_node_type type = cmark_node_get_type(node);

    if (type == CMARK_NODE_IMAGE || type == CMARK_NODE_LINK)
        return event == CMARK_EVENT_EXIT ? link_form(node) : NULL;
    if (type != CMARK_NODE_HTML_INLINE && type != CMARK_NODE_HTML_BLOCK)
        return NULL;
    if (type == CMARK_NODE_HTML_INLINE && is_break_tag(cmark_node_get_literal(node)))
        return break_form();
    cmark_node *form =
        cmark_node_new(type == CMARK_NODE_HTML_INLINE ? CMARK_NODE_TEXT : CMARK_NODE_CODE_BLOCK);
    cmark_node_set_literal(form, cmark_node_get_literal(node));
    return form;
}

cmark_node *markdown_parse_harmless(const char *text)
{
    cmark_node *document = markdown_parse(text);
    cmark_iter *walk = cmark_iter_new(document);

    for (cmark_event_type event = cmark_iter_next(walk); event != CMARK_EVENT_DONE;
         event = cmark_iter_next(walk)) {
        cmark_node *node = cmark_iter_get_node(walk), *form = harmless_form(node, event);
        if (form)
            cmark_node_free(cmark_node_replace(node, form) ? node : form);
    }
    cmark_iter_free(walk);
    return document;
}

char *markdown_html(const char *text)
{
    cmark_node *document = markdown_parse_harmless(text);
    char *html = cmark_render_html(document, CMARK_OPT_DEFAULT, NULL);

    cmark_node_free(document);
    return html;
}

static bool leads_into_sandbox(const char *url)
{
    return url && (starts_with(url, "sandbox:") || starts_with(url, "file:") || *url == '/');
}

char *markdown_without_sandbox_links(const char *text)
{
    cmark_node *document = markdown_parse(text);
    cmark_iter *walk = cmark_iter_new(document);
    bool has_changed = false;

    for (cmark_event_type event = cmark_iter_next(walk); event != CMARK_EVENT_DONE;
         event = cmark_iter_next(walk)) {
        cmark_node *node = cmark_iter_get_node(walk);
        if (event != CMARK_EVENT_EXIT || !leads_into_sandbox(cmark_node_get_url(node)))
            continue;
        while (cmark_node_first_child(node) &&
               cmark_node_insert_before(node, cmark_node_first_child(node)))
            ;
        cmark_node_free(node);
        has_changed = true;
    }
    cmark_iter_free(walk);
    char *result =
        has_changed ? cmark_render_commonmark(document, CMARK_OPT_DEFAULT, 0) : xstrdup(text);
    cmark_node_free(document);
    return result;
}
