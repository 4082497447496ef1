#include "agent/core/formulas.h"

#include <ctype.h>

#include "clients/c/text.h"
#include "common/wire/base.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { DEEPEST_GROUP = 32, LONGEST_FORMULA = 2000 };

/* A command that is not here stands for its own name, as \log does. */
/* clang-format off */
static const char *const symbols[][2] = {
    {"times", "×"}, {"cdot", "·"}, {"div", "÷"}, {"pm", "±"}, {"approx", "≈"}, {"sim", "~"},
    {"le", "≤"}, {"leq", "≤"}, {"ge", "≥"}, {"geq", "≥"}, {"ne", "≠"}, {"neq", "≠"}, {"to", "→"},
    {"rightarrow", "→"}, {"Rightarrow", "⇒"}, {"infty", "∞"}, {"sum", "Σ"}, {"prod", "Π"},
    {"in", "∈"}, {"ldots", "…"}, {"cdots", "…"}, {"dots", "…"}, {"circ", "°"}, {"mid", "|"},
    {"alpha", "α"}, {"beta", "β"}, {"gamma", "γ"}, {"delta", "δ"}, {"Delta", "Δ"},
    {"epsilon", "ε"}, {"varepsilon", "ε"}, {"eta", "η"}, {"theta", "θ"}, {"lambda", "λ"},
    {"mu", "μ"}, {"pi", "π"}, {"rho", "ρ"}, {"sigma", "σ"}, {"tau", "τ"}, {"phi", "φ"},
    {"chi", "χ"}, {"omega", "ω"}, {"quad", " "}, {"qquad", " "}, {"left", ""}, {"right", ""},
    {"displaystyle", ""}, {"text", ""}, {"textbf", ""}, {"textit", ""}, {"mathrm", ""},
    {"mathbf", ""}, {"mathit", ""}, {"operatorname", ""}, {"boxed", ""},
    {",", " "}, {";", " "}, {":", " "}, {"!", ""}, {"\\", "; "},
};

/* Of one argument: what goes before it, and after. */
static const char *const wrappers[][3] = {
    {"sqrt", "√", ""}, {"bar", "", "\u0304"}, {"overline", "", "\u0304"}, {"hat", "", "\u0302"},
};
/* clang-format on */

struct reader {
    const char *next;
    int depth;
};

static void token_add(struct text *out, struct reader *reader);

/* The caller frees it. */
static char *argument_read(struct reader *reader)
{
    struct text argument = {0};

    reader->next += strspn(reader->next, " ");
    if (*reader->next)
        token_add(&argument, reader);
    return text_take(&argument);
}

static void operand_add(struct text *out, const char *operand)
{
    text_format(out, strpbrk(operand, " +-/=") || strstr(operand, "×") ? "(%s)" : "%s", operand);
}

static void argument_add(struct text *out, struct reader *reader, const char *before,
                         const char *after)
{
    scoped_free char *argument = argument_read(reader);

    text_add(out, before);
    operand_add(out, argument);
    text_add(out, after);
}

static void command_add(struct text *out, struct reader *reader)
{
    size_t length = MAX(strspn(reader->next, LETTERS), (size_t)(*reader->next != '\0'));
    scoped_free char *name = xstrndup(reader->next, length);
    const char *symbol = name;

    reader->next += length;
    if (ends_with(name, "frac")) {
        argument_add(out, reader, "", "/");
        argument_add(out, reader, "", "");
        return;
    }
    if (equal(name, "begin") || equal(name, "end")) {
        free(argument_read(reader));
        return;
    }
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        if (equal(name, wrappers[i][0])) {
            argument_add(out, reader, wrappers[i][1], wrappers[i][2]);
            return;
        }
    }
    for (size_t i = 0; i < COUNT_OF(symbols); i++)
        symbol = equal(name, symbols[i][0]) ? symbols[i][1] : symbol;
    text_add(out, symbol);
}

static void script_add(struct text *out, struct reader *reader, char mark)
{
    scoped_free char *script = argument_read(reader);

    if (mark == '^' && (equal(script, "2") || equal(script, "3"))) {
        text_add(out, *script == '2' ? "²" : "³");
    } else {
        text_format(out, "%c", mark);
        operand_add(out, script);
    }
}

static void token_add(struct text *out, struct reader *reader)
{
    char first = *reader->next++;
    bool may_nest = ++reader->depth <= DEEPEST_GROUP;

    if (first == '{' && may_nest) {
        while (*reader->next && *reader->next != '}')
            token_add(out, reader);
        reader->next += *reader->next == '}';
    } else if (first == '\\' && may_nest) {
        command_add(out, reader);
    } else if ((first == '^' || first == '_') && may_nest) {
        script_add(out, reader, first);
    } else if (first != '&') {
        text_add_bytes(out, first == '\n' ? " " : &first, 1);
    }
    reader->depth--;
}

/* Escaped, so that Markdown takes it as it is. */
static void formula_add(struct text *out, const char *latex, size_t length)
{
    scoped_free char *source = xstrndup(latex, length);
    struct reader reader = {.next = source + strspn(source, " \n")};
    scoped_text plain = {0};

    while (*reader.next)
        token_add(&plain, &reader);
    for (const char *c = text_string(&plain); *c; c++) {
        if (ispunct((unsigned char)*c))
            text_add(out, "\\");
        text_add_bytes(out, c, 1);
    }
}

/* "\[1\]" is an escaped bracket, and "$5 or US$6" two prices. */
static bool is_formula(const char *opener, const char *inside, const char *closer)
{
    size_t length = (size_t)(closer - inside);
    bool has_notation = strcspn(inside, "\\^_=") < length;

    if (length == 0 || length > LONGEST_FORMULA || memmem(inside, length, "\n\n", 2))
        return false;
    if (!equal(opener, "$"))
        return has_notation || !equal(opener, "\\[");
    return (has_notation || (length == 1 && isalpha((unsigned char)*inside))) &&
           !isspace((unsigned char)*inside) && !isspace((unsigned char)closer[-1]) &&
           !isdigit((unsigned char)closer[1]) && !memchr(inside, '\n', length);
}

/* Returns how much of the text was a formula. */
static size_t formula_take(struct text *out, const char *text)
{
    static const char *const marks[][2] = {
        {"$$", "$$"}, {"\\[", "\\]"}, {"\\(", "\\)"}, {"$", "$"}};

    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (!starts_with(text, marks[i][0]))
            continue;
        const char *inside = text + strlen(marks[i][0]), *closer = strstr(inside, marks[i][1]);
        while (closer && *closer == '$' && closer > inside && closer[-1] == '\\')
            closer = strstr(closer + 1, marks[i][1]);
        if (!closer || !is_formula(marks[i][0], inside, closer))
            return 0;
        formula_add(out, inside, (size_t)(closer - inside));
        return (size_t)(closer - text) + strlen(marks[i][1]);
    }
    return 0;
}

/* How much at the start of the text can hold no formula: code, an escape, or one byte. */
static size_t plain_length(const char *text)
{
    size_t ticks = strspn(text, "`");
    scoped_free char *fence = ticks > 0 ? xstrndup(text, ticks) : NULL;
    const char *closer = fence ? strstr(text + ticks, fence) : NULL;

    if (closer)
        return (size_t)(closer - text) + ticks;
    if (ticks >= 3) /* a block that is still being written */
        return strlen(text);
    return MAX(ticks, text[0] == '\\' && text[1] ? 2U : 1U);
}

char *formulas_as_text(const char *markdown)
{
    struct text out = {0};

    for (size_t length; *markdown; markdown += length) {
        length = formula_take(&out, markdown);
        if (length == 0) {
            length = plain_length(markdown);
            text_add_bytes(&out, markdown, length);
        }
    }
    return text_take(&out);
}
