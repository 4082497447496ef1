/* A model's Markdown, parsed by cmark-gfm with tables, and with its formulas as text. */
#pragma once

#include <cmark-gfm.h>

/* The caller frees the tree with cmark_node_free(). */
cmark_node *markdown_parse(const char *text);

/* The same, with nothing that a page could load or run. Raw HTML stays text, an image on the web
 * becomes a link, and a link to anything but the web or an address is only its words. */
cmark_node *markdown_parse_harmless(const char *text);

/* That, as HTML. The caller frees it. */
char *markdown_html(const char *text);

/* Markdown in which a link or an image that leads into the sandbox is only its words. A text with
 * none comes back as it was written, formulas too. The caller frees it. */
char *markdown_without_sandbox_links(const char *text);
