/* Models write formulas in LaTeX, which neither a terminal nor a page without scripts can set. */
#pragma once

/* The Markdown with each formula outside code as plain text, such as (a + b)/2 × 100%. A pair of
 * prices is not a formula. The caller frees it. */
char *formulas_as_text(const char *markdown);
