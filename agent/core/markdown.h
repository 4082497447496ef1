/* A model's Markdown, parsed by cmark-gfm with tables. */
#pragma once

#include <cmark-gfm.h>

/* The caller frees the tree with cmark_node_free(). */
cmark_node *markdown_parse(const char *text);

/* HTML that can load nothing and run nothing: raw HTML stays text, and an image becomes a link.
 * The caller frees it. */
char *markdown_html(const char *text);
