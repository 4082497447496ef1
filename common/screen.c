#include "common/screen.h"

#include "common/wire/base.h"

/* The cursor reaches only what is still on the screen, and never leaves the written part of it. So
 * the result is no longer than the text, and the work is in proportion to it. */
enum { ROWS = 64, COLUMNS = 1024, ESCAPE = 0x1B };

struct row {
    char cells[COLUMNS][4]; /* a character each */
    size_t width;
    bool continues; /* a long line goes on in the next row */
    bool redrawn;
};

struct screen {
    struct row rows[ROWS]; /* a ring, of the rows from `top` to `bottom` */
    size_t top, bottom, row, column;
    char *end; /* of the rows that have left the screen */
};

static size_t character_size(char lead)
{
    unsigned char byte = (unsigned char)lead;

    return byte < 0xC0 ? 1 : byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
}

static struct row *cursor_row(struct screen *screen)
{
    return &screen->rows[screen->row % ROWS];
}

static void top_row_emit(struct screen *screen)
{
    struct row *row = &screen->rows[screen->top % ROWS];

    while (row->redrawn && !row->continues && row->width && row->cells[row->width - 1][0] == ' ')
        row->width--; /* those wiped out a longer state */
    for (size_t i = 0; i < row->width; i++) {
        size_t size = character_size(row->cells[i][0]);
        memcpy(screen->end, row->cells[i], size);
        screen->end += size;
    }
    if (screen->top++ < screen->bottom && !row->continues)
        *screen->end++ = '\n';
}

static void cursor_move(struct screen *screen, size_t row, size_t column)
{
    screen->row = MIN(MAX(row, screen->top), screen->bottom);
    screen->column = MIN(column, cursor_row(screen)->width);
}

static void line_feed(struct screen *screen)
{
    if (screen->row == screen->bottom) {
        if (++screen->bottom - screen->top == ROWS)
            top_row_emit(screen);
        struct row *fresh = &screen->rows[screen->bottom % ROWS];
        fresh->width = 0;
        fresh->continues = fresh->redrawn = false;
    }
    cursor_move(screen, screen->row + 1, 0);
}

static void character_put(struct screen *screen, const char *bytes, size_t size)
{
    if (screen->column == COLUMNS) {
        cursor_row(screen)->continues |= screen->row == screen->bottom;
        line_feed(screen);
    }
    struct row *row = cursor_row(screen);

    row->redrawn |= screen->column < row->width;
    memcpy(row->cells[screen->column++], bytes, size);
    row->width = MAX(row->width, screen->column);
}

static size_t less(size_t value, size_t amount)
{
    return value - MIN(value, amount);
}

static void control_obey(struct screen *screen, char command, size_t number)
{
    size_t count = MAX(number, 1), row = screen->row, column = screen->column;

    if (command == 'A' || command == 'F')
        cursor_move(screen, less(row, count), command == 'A' ? column : 0);
    else if (command == 'B' || command == 'E')
        cursor_move(screen, row + count, command == 'B' ? column : 0);
    else if (command == 'C' || command == 'D')
        cursor_move(screen, row, command == 'C' ? column + count : less(column, count));
    else if (command == 'G')
        cursor_move(screen, row, count - 1);
    else if (command == 'K' && number != 1)
        cursor_row(screen)->width = screen->column = number == 0 ? column : 0;
    else if (command == 'J' && number == 0) { /* a whole screen that is cleared is kept */
        cursor_row(screen)->width = column;
        screen->bottom = row;
    }
}

/* `at` is just after the escape character. Returns the end of the sequence. */
static const char *sequence_obey(struct screen *screen, const char *at, const char *end)
{
    if (at < end && *at == '[') {
        size_t number = 0;
        for (at++; at < end && *at >= '0' && *at <= '9'; at++)
            number = MIN(number * 10 + (size_t)(*at - '0'), COLUMNS);
        while (at < end && *at >= ' ' && *at < '@')
            at++;
        if (at < end && *at >= '@' && *at <= '~')
            control_obey(screen, *at++, number);
    } else if (at < end && *at == ']') { /* a title or a link; an unfinished one hides one line */
        while (at < end && *at != '\a' && *at != ESCAPE && *at != '\n')
            at++;
    } else {
        while (at < end && *at >= ' ' && *at < '0')
            at++;
        at += at < end && *at >= '0' && *at <= '~';
    }
    return at;
}

static void screen_write(struct screen *screen, const char *at, const char *end)
{
    while (at < end) {
        const char *character = at;
        size_t size = character_size(*at);
        if (size > (size_t)(end - at))
            return;
        at += size;
        if (*character == ESCAPE)
            at = sequence_obey(screen, at, end);
        else if (*character == '\n')
            line_feed(screen);
        else if (*character == '\r')
            screen->column = 0;
        else if (*character == '\b')
            screen->column = less(screen->column, 1);
        else if (*character != '\a')
            character_put(screen, character, size);
    }
}

static bool is_plain(const char *text, size_t length)
{
    return !memchr(text, ESCAPE, length) && !memchr(text, '\r', length) &&
           !memchr(text, '\b', length);
}

char *screen_render(const char *text, size_t length, size_t *rendered_length)
{
    char *rendered = xcalloc(length + 1, 1);

    *rendered_length = length;
    if (length == 0)
        return rendered;
    if (is_plain(text, length))
        return memcpy(rendered, text, length);

    scoped_free struct screen *screen = xcalloc(1, sizeof *screen);
    screen->end = rendered;
    screen_write(screen, text, text + length);
    while (screen->top <= screen->bottom)
        top_row_emit(screen);
    *rendered_length = (size_t)(screen->end - rendered);
    return rendered;
}
