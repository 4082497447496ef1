#include "agent/core/markdown.h"

#include <cmark-gfm-core-extensions.h>

#include "common/wire/base.h"

cmark_node *markdown_parse(const char *text)
{
    cmark_gfm_core_extensions_ensure_registered();
    cmark_parser *parser = cmark_parser_new(CMARK_OPT_VALIDATE_UTF8);

    cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension("table"));
    cmark_parser_feed(parser, text, strlen(text));
    cmark_node *document = cmark_parser_finish(parser);
    cmark_parser_free(parser);
    return document;
}

/* The harmless node that should stand in this one's place, or NULL. */
static cmark_node *harmless_form(cmark_node *node)
{
    cmark_node_type type = cmark_node_get_type(node);
    cmark_node *form = NULL;

    if (type == CMARK_NODE_HTML_INLINE || type == CMARK_NODE_HTML_BLOCK) {
        form = cmark_node_new(type == CMARK_NODE_HTML_INLINE ? CMARK_NODE_TEXT
                                                             : CMARK_NODE_CODE_BLOCK);
        cmark_node_set_literal(form, cmark_node_get_literal(node));
    } else if (type == CMARK_NODE_IMAGE) {
        form = cmark_node_new(CMARK_NODE_LINK);
        cmark_node_set_url(form, cmark_node_get_url(node));
        while (cmark_node_first_child(node) &&
               cmark_node_append_child(form, cmark_node_first_child(node)))
            ;
    }
    return form;
}

char *markdown_html(const char *text)
{
    cmark_node *document = markdown_parse(text);
    cmark_iter *walk = cmark_iter_new(document);

    for (cmark_event_type event = cmark_iter_next(walk); event != CMARK_EVENT_DONE;
         event = cmark_iter_next(walk)) {
        cmark_node *node = cmark_iter_get_node(walk);
        /* A node with children may be replaced only as the walk leaves it. */
        bool is_done = event == CMARK_EVENT_EXIT || cmark_node_get_type(node) != CMARK_NODE_IMAGE;
        cmark_node *form = is_done ? harmless_form(node) : NULL;
        if (form)
            cmark_node_free(cmark_node_replace(node, form) ? node : form);
    }
    cmark_iter_free(walk);
    char *html = cmark_render_html(document, CMARK_OPT_DEFAULT, NULL); /* drops unsafe links */
    cmark_node_free(document);
    return html;
}
