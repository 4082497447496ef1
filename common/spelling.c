#include "common/spelling.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "common/wire/base.h"

enum { LONGEST_WORD = 64, SHORTEST_STEM = 3 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many letters must be added, dropped, changed or swapped with a neighbour, ignoring case,
 * over the first LONGEST_WORD bytes. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, LONGEST_WORD), b_length = strnlen(b, LONGEST_WORD);
    size_t rows[3][LONGEST_WORD + 1] = {0};

    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            size_t changed = above[j - 1] + !same_letter(a[i - 1], b[j - 1]);
            row[j] = MIN(changed, MIN(row[j - 1], above[j]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

/* Whether a word of `name` begins with `stem`: "mem" in "memory" or "max_memory", but not "code" in
 * "encoded". */
static bool has_stem(const char *name, const char *stem)
{
    size_t length = strlen(stem);

    for (size_t i = 0; length >= SHORTEST_STEM && i < LONGEST_WORD && name[i]; i++) {
        bool starts_word = i == 0 || !isalnum((unsigned char)name[i - 1]);
        if (starts_word && strncasecmp(name + i, stem, length) == 0)
            return true;
    }
    return false;
}

/* Of "key create", only the last word tells it from the other commands of its group. */
static size_t last_word_length(const char *name)
{
    const char *space = strrchr(name, ' ');

    return strnlen(space ? space + 1 : name, LONGEST_WORD);
}

/* NULL unless a name shares a stem with the word, or differs in about one letter of three. */
static const char *near_name(const char *word, const char *const *names)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;

    for (; *names; names++) {
        size_t distance = edit_distance(word, *names);
        size_t length = MAX(last_word_length(word), last_word_length(*names));
        bool shares_stem = has_stem(*names, word) || has_stem(word, *names);
        /* "mem" means "memory", though other names are fewer edits away. */
        size_t cost = shares_stem ? distance : 4 * distance;
        if ((shares_stem || distance <= (length + 1) / 3) && cost < least) {
            least = cost;
            nearest = *names;
        }
    }
    return nearest;
}

static struct advice list_names(const char *const *names, const char *prefix)
{
    enum { ROOM_FOR_COUNT = 32 };
    struct advice advice = {"leave it out"};
    size_t length = 0, unlisted = 0;

    for (size_t i = 0; names[i]; i++) {
        if (i > 0 && equal(names[i], names[i - 1]))
            continue;
        scoped_free char *item =
            xasprintf("%s%s%.64s", i == 0 ? "choose among " : ", ", prefix, names[i]);
        if (length + strlen(item) + ROOM_FOR_COUNT < sizeof advice.text) {
            copy_text(advice.text + length, sizeof advice.text - length, item);
            length += strlen(item);
        } else {
            unlisted++;
        }
    }
    if (unlisted > 0)
        snprintf(advice.text + length, sizeof advice.text - length, " and %zu more", unlisted);
    return advice;
}

static struct advice advise(const char *word, const char *const *names, const char *prefix)
{
    const char *nearest = near_name(word, names), *quote = *prefix ? "" : "\"";
    struct advice advice;

    if (!nearest)
        return list_names(names, prefix);
    snprintf(advice.text, sizeof advice.text, "did you mean %s%s%s%s?", quote, prefix, nearest,
             quote);
    return advice;
}

struct advice spelling_advice(const char *word, const char *const *names)
{
    return advise(word, names, "");
}

struct advice spelling_flag_advice(const char *flag, const char *const *names)
{
    const char *name = flag + strspn(flag, "-");
    scoped_free char *word = xstrndup(name, strcspn(name, "="));

    return advise(word, names, "--");
}
