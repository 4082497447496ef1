#include "agent/core/figures.h"

#include <ctype.h>
#include <fnmatch.h>

#define DIGITS "0123456789"
enum { FEWEST_DIGITS = 3, MOST_DIGITS = 24 };

struct digits {
    char text[MOST_DIGITS + 1]; /* without leading or trailing zeros */
};

/* A number runs over single points and commas, but with `split` a comma ends it, as in CSV. */
static size_t number_length(const char *text, bool split)
{
    size_t length = strspn(text, DIGITS);

    while ((text[length] == '.' || (text[length] == ',' && !split)) &&
           isdigit((unsigned char)text[length + 1]))
        length += 1 + strspn(text + length + 1, DIGITS);
    return length;
}

static void digits_trim(struct digits *digits)
{
    for (size_t count = strlen(digits->text); count > 0 && digits->text[count - 1] == '0'; count--)
        digits->text[count - 1] = '\0';
}

static struct digits digits_of(const char *number, size_t length)
{
    struct digits digits = {0};

    for (size_t i = 0, count = 0; i < length && count < MOST_DIGITS; i++) {
        if (isdigit((unsigned char)number[i]) && (count > 0 || number[i] != '0'))
            digits.text[count++] = number[i];
    }
    digits_trim(&digits);
    return digits;
}

/* Whether cutting `exact` to the length of `stated`, downwards or upwards, gives `stated`. */
static bool digits_round_to(struct digits exact, const struct digits *stated)
{
    size_t count = strlen(stated->text);

    if (starts_with(exact.text, stated->text))
        return true;
    if (strlen(exact.text) <= count || exact.text[count] < '5' || exact.text[count - 1] == '9')
        return false; /* a carry would leave a final zero, which `stated` does not have */
    exact.text[count - 1]++;
    return starts_with(exact.text, stated->text);
}

static bool text_supports(const char *text, const struct digits *stated, bool split)
{
    for (size_t length; strpbrk(text, DIGITS); text += length) {
        text += strcspn(text, DIGITS);
        length = number_length(text, split);
        if (digits_round_to(digits_of(text, length), stated))
            return true;
    }
    return false;
}

static bool thread_supports(const struct thread *thread, size_t end, const struct digits *stated)
{
    for (size_t i = 0; i < end; i++) {
        const char *text = thread->steps[i].message.text;
        if (thread->steps[i].message.role != ROLE_ASSISTANT &&
            (text_supports(text, stated, false) || text_supports(text, stated, true)))
            return true;
    }
    return false;
}

/* Such as 01.02.2024, whose digits no cell would print in that order. */
static bool is_date(struct span figure)
{
    scoped_free char *text = xstrndup(figure.bytes, figure.size);

    return fnmatch("*[0-9].[0-9][0-9].[0-9][0-9]*", text, 0) == 0 ||
           fnmatch("*[0-9].[0-9].[0-9][0-9]*", text, 0) == 0;
}

struct span figure_next(const char *text)
{
    text += strcspn(text, DIGITS);
    return (struct span){text, number_length(text, false)};
}

struct strings figures_unsupported(const struct thread *thread, size_t answer, struct arena *arena)
{
    const char *text = thread->steps[answer].message.text;
    struct strings figures = {arena_array(arena, strlen(text) / FEWEST_DIGITS, sizeof(char *)), 0};

    for (struct span figure = figure_next(text); figure.size > 0;
         figure = figure_next(figure.bytes + figure.size)) {
        struct digits stated = digits_of(figure.bytes, figure.size);
        if (strlen(stated.text) >= FEWEST_DIGITS && !is_date(figure) &&
            !thread_supports(thread, answer, &stated))
            figures.items[figures.count++] =
                arena_adopt(arena, xstrndup(figure.bytes, figure.size));
    }
    return figures;
}

char *figures_warning(struct strings unsupported)
{
    struct text warning = {0};

    if (unsupported.count == 0)
        return NULL;
    text_add(&warning, "Check these figures, which no cell printed:");
    for (size_t i = 0; i < unsupported.count; i++)
        text_format(&warning, "%s %s", i ? ";" : "", unsupported.items[i]);
    return text_take(&warning);
}
