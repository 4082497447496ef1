#include "cli/terminal.h"

#include <stdarg.h>
#include <sys/ioctl.h>
#include <utf8proc.h>

#include "common/units.h"

#define REPLACEMENT "\xEF\xBF\xBD"
enum { ESCAPE = 0x1B, BAR_WIDTH = 24, REDRAW_MS = 60, KITTY_CHUNK = 4096 };

static bool status_is_shown;

bool terminal_is_live(FILE *stream)
{
    return isatty(fileno(stream)) && !equal(getenv("TERM"), "dumb");
}

static struct winsize terminal_size(FILE *stream)
{
    struct winsize size;

    if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0 || size.ws_col < 20 || size.ws_row < 4)
        return (struct winsize){.ws_col = 100, .ws_row = 24};
    return size;
}

int terminal_columns(FILE *stream)
{
    return terminal_size(stream).ws_col;
}

int terminal_rows(FILE *stream)
{
    return terminal_size(stream).ws_row;
}

const char *terminal_style(FILE *stream, enum style style)
{
    static const char *const sequences[] = {
        [STYLE_PLAIN] = "\033[0m",  [STYLE_BOLD] = "\033[1m",    [STYLE_DIM] = "\033[2m",
        [STYLE_ITALIC] = "\033[3m", [STYLE_ACCENT] = "\033[36m", [STYLE_GOOD] = "\033[32m",
        [STYLE_WARN] = "\033[33m",  [STYLE_BAD] = "\033[31m",
    };
    const char *no_color = getenv("NO_COLOR");

    return terminal_is_live(stream) && !(no_color && *no_color) ? sequences[style] : "";
}

/* The length of a control sequence (ESC [ ... letter) at the start, or 0. */
static size_t sequence_length(const char *bytes, size_t length)
{
    size_t end = 2;

    if (length < 3 || bytes[0] != ESCAPE || bytes[1] != '[')
        return 0;
    while (end < length && bytes[end] >= ' ' && bytes[end] <= '?')
        end++;
    return end < length && bytes[end] >= '@' && bytes[end] <= '~' ? end + 1 : 0;
}

/* Reads one character. An invalid byte gives a negative one. */
static size_t next_character(const char *bytes, size_t length, int32_t *character)
{
    ssize_t size = utf8proc_iterate((const uint8_t *)bytes, (ssize_t)length, character);

    return size > 0 ? (size_t)size : 1;
}

static bool is_control(int32_t c)
{
    bool overrides_direction = (c >= 0x202A && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);

    return (c < ' ' && c != '\n' && c != '\t') || (c >= 0x7F && c < 0xA0) || overrides_direction;
}

void terminal_clean(struct text *clean, const char *bytes, size_t length)
{
    for (size_t size; length > 0; bytes += size, length -= size) {
        int32_t character;
        size = sequence_length(bytes, length);
        if (size > 0)
            continue;
        size = next_character(bytes, length, &character);
        if (character == '\r')
            text_add(clean, length > 1 && bytes[1] == '\n' ? "" : "\n");
        else if (is_control(character))
            text_add(clean, REPLACEMENT);
        else
            text_add_bytes(clean, bytes, size);
    }
}

int terminal_width(const char *text, size_t length)
{
    int width = 0;

    for (size_t size; length > 0; text += size, length -= size) {
        int32_t character;
        size = sequence_length(text, length);
        if (size > 0)
            continue;
        size = next_character(text, length, &character);
        width += character < 0 ? 1 : utf8proc_charwidth(character);
    }
    return width;
}

char *terminal_fit(const char *text, int columns)
{
    struct text line = {0};
    size_t kept = 0;

    terminal_clean(&line, text, strlen(text));
    text_blank_out(&line, "\n\t");
    if (terminal_width(line.bytes, line.length) <= columns)
        return text_take(&line);
    for (int width = 0; kept < line.length;) {
        int32_t character;
        size_t size = next_character(line.bytes + kept, line.length - kept, &character);
        width += terminal_width(line.bytes + kept, size);
        if (width >= columns)
            break;
        kept += size;
    }
    text_cut(&line, kept);
    text_add(&line, "…");
    return text_take(&line);
}

/* Standard output and standard error usually share a screen, so they must stay in order. */
static void terminal_prepare(FILE *stream)
{
    if (stream != stdout)
        fflush(stdout);
    status_clear();
}

void terminal_print(FILE *stream, enum style style, const char *fmt, ...)
{
    scoped_text clean = {0};
    size_t length;
    va_list args;

    va_start(args, fmt);
    scoped_free char *formatted = xvasprintf(&length, fmt, args);
    va_end(args);
    terminal_clean(&clean, formatted, length);
    terminal_prepare(stream);
    if (style == STYLE_PLAIN)
        fputs(text_string(&clean), stream);
    else
        fprintf(stream, "%s%s%s", terminal_style(stream, style), text_string(&clean),
                terminal_style(stream, STYLE_PLAIN));
}

void terminal_notice(const char *text)
{
    terminal_print(stderr, STYLE_WARN, "%s\n", text);
}

void terminal_relay(FILE *stream, const char *bytes, size_t length)
{
    scoped_text clean = {0};

    if (isatty(fileno(stream))) {
        terminal_clean(&clean, bytes, length);
        bytes = text_string(&clean);
        length = clean.length;
    }
    terminal_prepare(stream);
    fwrite(bytes, 1, length, stream);
    fflush(stream);
}

void terminal_json(const json_t *value)
{
    size_t safe = isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0;

    terminal_prepare(stdout);
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15) | safe);
    putchar('\n');
}

static void draw_for_kitty(const char *base64, int columns)
{
    for (size_t at = 0, length = strlen(base64); at < length; at += KITTY_CHUNK) {
        fputs("\033_G", stderr);
        if (at == 0)
            fprintf(stderr, "a=T,f=100,q=2,c=%d,", columns);
        fprintf(stderr, "m=%d;%.*s\033\\", at + KITTY_CHUNK < length, KITTY_CHUNK, base64 + at);
    }
    fputc('\n', stderr);
}

void terminal_draw(const struct chart *chart)
{
    const char *term = getenv("TERM"), *program = getenv("TERM_PROGRAM");
    bool is_kitty = equal(term, "xterm-kitty") || equal(term, "xterm-ghostty");
    bool is_iterm = equal(program, "iTerm.app") || equal(program, "WezTerm") ||
                    equal(getenv("LC_TERMINAL"), "iTerm2");
    int columns = MIN(terminal_columns(stderr) - 2, 80);

    if (!terminal_is_live(stderr) || getenv("TMUX") || !chart_is_bitmap(chart))
        return;
    scoped_json *base64 = json_base64(chart->bytes, chart->size);
    terminal_prepare(stderr);
    if (is_kitty && equal(chart->mime, "image/png"))
        draw_for_kitty(json_string_value(base64), columns);
    else if (is_iterm)
        fprintf(stderr, "\033]1337;File=inline=1;size=%zu;width=%d:%s\a\n", chart->size, columns,
                json_string_value(base64));
}

void status_show(const char *text)
{
    if (!terminal_is_live(stderr))
        return;
    scoped_free char *line = terminal_fit(text, terminal_columns(stderr) - 4);

    fflush(stdout);
    fprintf(stderr, "\r%s%s%s\033[K", terminal_style(stderr, STYLE_DIM), line,
            terminal_style(stderr, STYLE_PLAIN));
    status_is_shown = true;
}

void status_progress(const char *name, int64_t done, int64_t total)
{
    static int64_t drawn_ms;
    scoped_text line = {0};

    if (total <= 0 || monotonic_ms() - drawn_ms < REDRAW_MS)
        return;
    drawn_ms = monotonic_ms();
    text_add(&line, "  ");
    for (int i = 0; i < BAR_WIDTH; i++)
        text_add(&line, i < done * BAR_WIDTH / total ? "█" : "░");
    text_format(&line, " %3d%% of %s  %s", (int)(done * 100 / total), size_text(total).text, name);
    status_show(line.bytes);
}

void status_clear(void)
{
    if (status_is_shown)
        fputs("\r\033[K", stderr);
    status_is_shown = false;
}
