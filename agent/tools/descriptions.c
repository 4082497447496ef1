#include "agent/tools/descriptions.h"

#include <strings.h>

#include "agent/tools/comparison.h"
#include "clients/c/interrupt.h"

enum {
    MAX_DESCRIBED = 24, /* each costs the start of a Python process */
    MAX_LAYOUTS_SHOWN = 6,
    MAX_TABLES_LISTED = 500,
    MAX_DESCRIPTION = 12 * 1024, /* in bytes */
    MAX_TABLE = 24 * 1024,       /* when it is asked for by name */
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

static void add_table_line(struct text *text, const json_t *table, size_t room)
{
    const json_t *columns = json_object_get(table, "columns"), *column;
    size_t notes = json_array_size(json_object_get(table, "notes")), start = text->length, i;

    text_format(text, "\n- \"%s\": %lld rows, %zu columns", json_get_text(table, "name", ""),
                (long long)json_get_integer(table, "rows", 0), json_array_size(columns));
    if (notes > 0)
        text_format(text, ", %zu note%s", notes, notes == 1 ? "" : "s");
    json_array_foreach(columns, i, column) {
        const char *name = json_get_text(column, "name", "");
        if (text->length - start + strlen(name) > room) {
            text_add(text, i ? ", ..." : "");
            break;
        }
        text_format(text, "%s%s", i ? ", " : ": ", name);
    }
}

static void add_table_lines(struct text *text, const json_t *tables, size_t first)
{
    size_t count = json_array_size(tables), end = MIN(count, first + MAX_TABLES_LISTED);

    if (first == count)
        return;
    text_add(text, "\n\nBefore you read one of these tables, get its types, notes and call with "
                   "describe_file:");
    for (size_t i = first; i < end; i++)
        add_table_line(text, json_array_get(tables, i), MAX_DESCRIPTION / 2 / (end - first));
    if (end < count)
        text_format(text, "\n[and %zu more tables; list them from a cell]", count - end);
}

void description_add(struct text *text, const json_t *description)
{
    const json_t *tables = json_object_get(description, "tables");
    const char *whole = json_get_text(description, "text", "");
    const char *first = json_get_text(json_array_get(tables, 0), "text", "");
    const char *after_heading = *first ? strstr(whole, first) : NULL;
    size_t length = strlen(whole), shown = 0, room = MAX_DESCRIPTION * 2 / 3;

    if (length <= MAX_DESCRIPTION || json_array_size(tables) < 2) {
        text_add_abridged(text, whole, length, MAX_DESCRIPTION);
        return;
    }
    /* An older image gives no table a text of its own. */
    size_t heading = after_heading ? (size_t)(after_heading - whole) : length;
    while (heading > 0 && whole[heading - 1] == '\n')
        heading--;
    text_add_abridged(text, whole, heading, after_heading ? MAX_DESCRIPTION / 4 : room);
    for (; after_heading && shown < json_array_size(tables); shown++) {
        const char *own = json_get_text(json_array_get(tables, shown), "text", "");
        if (strlen(own) > room)
            break;
        room -= strlen(own);
        text_format(text, "\n\n%s", own);
    }
    add_table_lines(text, tables, shown);
}

static const json_t *table_named(const json_t *tables, const char *name,
                                 int (*compare)(const char *, const char *))
{
    const json_t *table;
    size_t i;

    json_array_foreach(tables, i, table) {
        if (compare(json_get_text(table, "name", ""), name) == 0)
            return table;
    }
    return NULL;
}

bool description_add_table(struct text *text, const json_t *description, const char *name,
                           struct error *err)
{
    const json_t *tables = json_object_get(description, "tables");
    const json_t *table = table_named(tables, name, strcmp);

    if (!table)
        table = table_named(tables, name, strcasecmp);
    if (!table) {
        for (size_t i = 0; i < MIN(json_array_size(tables), MAX_TABLES_LISTED); i++)
            text_format(text, "%s\"%s\"", i ? ", " : "Its tables: ",
                        json_get_text(json_array_get(tables, i), "name", ""));
        return error_set(err, ERR_NOT_FOUND,
                         "the file has no table \"%.200s\"; give one of its names, or none", name);
    }
    const char *whole = json_get_text(description, "text", "");
    const char *own = json_get_text(table, "text", strlen(whole) <= MAX_TABLE ? whole : NULL);
    scoped_free char *fields = own ? NULL : json_dumps(table, 0);

    text_add_abridged(text, own ? own : fields, strlen(own ? own : fields), MAX_TABLE);
    return true;
}

/* Files of one layout are described once; for the others, the call that reads them is enough. */
static void add_description(struct text *text, const char *path, const json_t *description,
                            bool in_full)
{
    const json_t *tables = json_object_get(description, "tables"), *table;
    size_t i;

    text_add(text, "\n\n");
    if (in_full || json_array_size(tables) == 0) {
        description_add(text, description);
        return;
    }
    text_format(text, "%s:", path);
    if (json_array_size(tables) > MAX_LAYOUTS_SHOWN) {
        add_table_lines(text, tables, 0);
        return;
    }
    json_array_foreach(tables, i, table)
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
        bool is_new = json_object_size(columns) > 0 && !has_layout(tables, columns);
        if (is_new && layouts++ == MAX_LAYOUTS_SHOWN)
            text_add(&result->text, "\n\nFor the columns of the files below, use describe_file.");
        add_description(&result->text, path, description, is_new && layouts <= MAX_LAYOUTS_SHOWN);
        add_shapes(&result->summary, name, description);
        if (json_object_size(columns) > 0)
            json_object_set(tables, path, columns);
    }
    comparison_add(&result->text, tables);
    if (count > MAX_DESCRIBED)
        text_format(
            &result->text,
            "\n\nThe other %zu files were not described or compared; describe_file does any one.",
            count - MAX_DESCRIBED);
}
