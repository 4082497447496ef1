#include "agent/tools/descriptions.h"

#include "clients/c/interrupt.h"

enum {
    MAX_DESCRIBED = 24, /* each costs the start of a Python process */
    MAX_LAYOUTS_SHOWN = 6,
    MAX_DESCRIPTION = 12 * 1024,
};

/* {column: type}, over all the tables of a description. */
static json_t *columns_of(const json_t *description)
{
    json_t *columns = json_object();
    const json_t *table, *column;
    size_t i, j;

    json_array_foreach(json_object_get(description, "tables"), i, table) {
        json_array_foreach(json_object_get(table, "columns"), j, column)
            json_object_set(columns, json_get_text(column, "name", ""),
                            json_object_get(column, "type"));
    }
    return columns;
}

static void add_differences(struct text *text, json_t *columns, json_t *first)
{
    const char *name;
    const json_t *type;

    json_object_foreach(first, name, type) {
        const json_t *own = json_object_get(columns, name);
        if (!own)
            text_format(text, " lacks \"%s\";", name);
        else if (!json_equal(own, type))
            text_format(text, " has \"%s\" as %s, not %s;", name, json_get_text(columns, name, "?"),
                        json_get_text(first, name, "?"));
    }
    json_object_foreach(columns, name, type) {
        if (!json_object_get(first, name))
            text_format(text, " adds \"%s\";", name);
    }
}

/* `tables` maps each described file to its columns. */
static void add_comparison(struct text *text, json_t *tables)
{
    void *start = json_object_iter(tables);
    scoped_text differences = {0};
    const char *path;
    json_t *columns;

    if (json_object_size(tables) < 2)
        return;
    json_object_foreach(tables, path, columns) {
        if (json_equal(columns, json_object_iter_value(start)))
            continue;
        text_format(&differences, "\n- %s", path);
        add_differences(&differences, columns, json_object_iter_value(start));
    }
    if (differences.length == 0)
        text_format(text, "\n\nThe %zu described files have the same columns and types.",
                    json_object_size(tables));
    else
        text_format(text,
                    "\n\nHow the columns differ from those of %s:", json_object_iter_key(start));
    text_add_abridged(text, text_string(&differences), differences.length, MAX_DESCRIPTION);
}

/* Files of one layout are described once; for the others, the call that reads them is enough. */
static void add_description(struct text *text, const char *path, const json_t *description,
                            bool in_full)
{
    const char *whole = json_get_text(description, "text", "");
    const json_t *table;
    size_t i;

    text_add(text, "\n\n");
    if (in_full) {
        text_add_abridged(text, whole, strlen(whole), MAX_DESCRIPTION);
        return;
    }
    text_format(text, "%s:", path);
    json_array_foreach(json_object_get(description, "tables"), i, table)
        text_format(text, "\n%lld rows; read with %.1000s",
                    (long long)json_get_integer(table, "rows", 0),
                    json_get_text(table, "read_with", ""));
    json_array_foreach(json_object_get(description, "notes"), i, table)
        text_format(text, "\nNote: %.1000s", json_is_string(table) ? json_string_value(table) : "");
}

static void add_shapes(struct text *summary, const char *name, const json_t *description)
{
    const json_t *tables = json_object_get(description, "tables"), *table;
    size_t i;

    json_array_foreach(tables, i, table) {
        bool is_one = json_array_size(tables) == 1;
        text_format(summary, "\n%s%s%s: %lld rows, %zu columns", name, is_one ? "" : ", ",
                    is_one ? "" : json_get_text(table, "name", ""),
                    (long long)json_get_integer(table, "rows", 0),
                    json_array_size(json_object_get(table, "columns")));
    }
}

static bool has_layout(json_t *tables, const json_t *columns)
{
    const char *path;
    const json_t *other;

    json_object_foreach(tables, path, other) {
        if (json_equal(other, columns))
            return true;
    }
    return false;
}

void descriptions_add(const struct toolbox *toolbox, const struct data_files *files,
                      struct tool_result *result)
{
    scoped_json *tables = json_object();
    size_t count = files->count, layouts = 0;

    for (size_t i = 0; i < MIN(count, MAX_DESCRIBED) && !interrupt_pending(); i++) {
        const char *name = files->items[i].name;
        scoped_free char *path = xasprintf(SANDBOX_DATA "/%s", name);
        struct error err;

        observe(toolbox->observer, on_waiting, "Looking at the data");
        scoped_json *description =
            remote_get(&toolbox->workspace->session, "descriptions", path, &err);
        if (!description) {
            text_format(&result->text, "\n\n%s was not described: %s", path, err.text);
            continue;
        }
        scoped_json *columns = columns_of(description);
        add_description(&result->text, path, description,
                        !has_layout(tables, columns) && layouts++ < MAX_LAYOUTS_SHOWN);
        add_shapes(&result->summary, name, description);
        if (json_object_size(columns) > 0)
            json_object_set(tables, path, columns);
    }
    add_comparison(&result->text, tables);
    if (count > MAX_DESCRIBED)
        text_format(&result->text, "\n\nThe other %zu files were not described or compared.",
                    count - MAX_DESCRIBED);
}
