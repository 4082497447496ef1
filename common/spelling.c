#include "common/spelling.h"

#include <ctype.h>

#include "common/wire/base.h"

enum { LONGEST_WORD = 64 };

/* Levenshtein's distance, ignoring case, over the first LONGEST_WORD bytes. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, LONGEST_WORD), b_length = strnlen(b, LONGEST_WORD);
    size_t row[LONGEST_WORD + 1];

    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            bool differs = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]);
            size_t replaced = diagonal + differs;
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, MIN(row[j], diagonal) + 1);
        }
    }
    return row[b_length];
}

const char *spelling_nearest(const char *word, const char *const *names)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;

    for (; *names; names++) {
        /* "mem" and "memory_mb" both mean "memory", though other names are fewer edits away. */
        bool shares_stem = strlen(word) > 2 && (strstr(*names, word) || strstr(word, *names));
        size_t distance = edit_distance(word, *names) * (shares_stem ? 1 : 4);
        if (distance < least) {
            least = distance;
            nearest = *names;
        }
    }
    return nearest;
}
