#include "cli/table.h"

#include "cli/terminal.h"
#include "common/units.h"

enum { MAX_COLUMNS = 16, WIDEST_CELL = 400 };

static const json_t *field_of(const json_t *row, const char *field)
{
    const char *dot = strchr(field, '.');

    return dot ? field_of(json_object_getn(row, field, (size_t)(dot - field)), dot + 1)
               : json_object_get(row, field);
}

static void add_value(struct text *text, json_t *value)
{
    const char *key;
    json_t *item;
    size_t i;

    if (json_is_string(value))
        text_add(text, json_string_value(value));
    else if (json_is_integer(value))
        text_format(text, "%lld", (long long)json_integer_value(value));
    else if (json_is_real(value))
        text_format(text, "%g", json_real_value(value));
    else if (json_is_boolean(value))
        text_add(text, json_is_true(value) ? "yes" : "no");
    json_array_foreach(value, i, item) {
        text_add(text, i ? ", " : "");
        add_value(text, item);
    }
    json_object_foreach(value, key, item) {
        text_format(text, "%s%s=", text->length ? " " : "", key);
        add_value(text, item);
    }
}

static bool has_value(const json_t *row, const char *field)
{
    scoped_text text = {0};

    add_value(&text, (json_t *)field_of(row, field));
    return text.length > 0;
}

void table_drop_if_empty(struct column *columns, const char *field, const json_t *rows)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (has_value(json_array_get(rows, i), field))
            return;
    }
    while (columns->title && !equal(columns->field, field))
        columns++;
    for (; columns->title; columns++)
        columns[0] = columns[1];
}

char *table_cell(const json_t *row, const struct column *column)
{
    json_t *value = (json_t *)field_of(row, column->field);
    const char *time = json_string_value(value);
    scoped_text text = {0};

    if (column->format == CELL_SIZE && json_is_integer(value))
        text_add(&text, size_text(json_integer_value(value)).text);
    else if (column->format == CELL_DURATION && json_is_integer(value))
        text_add(&text, duration_text(json_integer_value(value)).text);
    else if (column->format == CELL_TIME && time && strlen(time) >= 19)
        text_format(&text, "%.19sZ", time);
    else
        add_value(&text, value);
    return terminal_fit(text.length ? text.bytes : "-", WIDEST_CELL);
}

/* The row's cell, or with no row the title. */
static char *cell_or_title(const json_t *row, const struct column *column)
{
    return row ? table_cell(row, column) : xstrdup(column->title);
}

static void print_row(const json_t *row, const struct column *columns, const int *widths)
{
    scoped_text line = {0};

    for (size_t i = 0; columns[i].title; i++) {
        scoped_free char *cell = cell_or_title(row, &columns[i]);
        int padding = widths[i] - terminal_width(cell, strlen(cell));
        bool aligns_right = columns[i].format != CELL_TEXT && columns[i].format != CELL_TIME;
        text_format(&line, "%s%*s%s%*s", i ? "  " : "", aligns_right ? padding : 0, "", cell,
                    aligns_right || !columns[i + 1].title ? 0 : padding, "");
    }
    terminal_print(stdout, row ? STYLE_PLAIN : STYLE_BOLD, "%s\n", text_string(&line));
}

void table_print(const json_t *rows, const struct column *columns, const char *if_empty)
{
    size_t count = json_array_size(rows);
    int widths[MAX_COLUMNS] = {0};

    if (count == 0) {
        terminal_print(stderr, STYLE_DIM, "%s\n", if_empty);
        return;
    }
    for (size_t row = 0; row <= count; row++) { /* one past the last stands for the titles */
        for (size_t i = 0; columns[i].title; i++) {
            scoped_free char *cell = cell_or_title(json_array_get(rows, row), &columns[i]);
            widths[i] = MAX(widths[i], terminal_width(cell, strlen(cell)));
        }
    }
    print_row(NULL, columns, widths);
    for (size_t row = 0; row < count; row++)
        print_row(json_array_get(rows, row), columns, widths);
}

void table_print_record(const json_t *row, const struct column *columns)
{
    for (const struct column *column = columns; column->title; column++) {
        if (!has_value(row, column->field))
            continue;
        scoped_free char *cell = table_cell(row, column);
        terminal_print(stdout, STYLE_BOLD, "%-16s", column->title);
        terminal_print(stdout, STYLE_PLAIN, " %s\n", cell);
    }
}

void table_print_reply(const struct invocation *call, const json_t *reply, const char *field,
                       const struct column *columns, const char *if_empty)
{
    if (option_flag(call, "json"))
        terminal_json(reply);
    else
        table_print(json_object_get(reply, field), columns, if_empty);
}
