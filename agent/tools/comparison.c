#include "agent/tools/comparison.h"

#include <ctype.h>

#include "clients/c/remote.h"

enum { MAX_SECTION = 6 * 1024 };

/* "Order ID" and "order_id" are one column, spelt in two ways. */
static char *column_key(const char *name)
{
    struct text key = {0};

    for (; *name; name++) {
        char letter = (char)tolower((unsigned char)*name);
        if (!strchr(" _-", letter))
            text_add_bytes(&key, &letter, 1);
    }
    return text_take(&key);
}

/* {key: name} */
static json_t *keys_of(json_t *columns)
{
    json_t *keys = json_object();
    const json_t *type;
    const char *name;

    json_object_foreach(columns, name, type) {
        scoped_free char *key = column_key(name);
        json_object_set_new(keys, key, json_string(name));
    }
    return keys;
}

static bool are_similar(json_t *columns, json_t *other)
{
    scoped_json *keys = keys_of(columns);
    scoped_json *other_keys = keys_of(other);
    const json_t *name;
    const char *key;
    size_t shared = 0;

    json_object_foreach(keys, key, name)
        shared += json_object_get(other_keys, key) != NULL;
    return 2 * shared >= MAX(json_object_size(keys), json_object_size(other_keys));
}

static json_t *first_columns(json_t *group)
{
    return json_object_iter_value(json_object_iter(group));
}

/* An array of objects like `files`, in each of which all are similar to the first. */
static json_t *groups_of(json_t *files)
{
    json_t *groups = json_array(), *columns;
    const char *path;

    json_object_foreach(files, path, columns) {
        size_t i = 0;
        while (i < json_array_size(groups) &&
               !are_similar(columns, first_columns(json_array_get(groups, i))))
            i++;
        if (i == json_array_size(groups))
            json_array_append_new(groups, json_object());
        json_object_set(json_array_get(groups, i), path, columns);
    }
    return groups;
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

static void add_group(struct text *text, json_t *group)
{
    const char *first = json_object_iter_key(json_object_iter(group)), *path;
    scoped_text differences = {0};
    size_t same = 0;
    json_t *columns;

    json_object_foreach(group, path, columns) {
        if (json_equal(columns, first_columns(group))) {
            same++;
            continue;
        }
        text_format(&differences, "\n- %s", path);
        add_differences(&differences, columns, first_columns(group));
    }
    if (same > 1)
        text_format(text, "\n\n%zu files have the same columns and types, such as %s.", same,
                    first);
    if (differences.length > 0)
        text_format(text, "\n\nHow the columns of similar files differ from those of %s:", first);
    text_add_abridged(text, text_string(&differences), differences.length, MAX_SECTION);
}

/* {key: [{"path", "name", "type"}]}, over the first file of each group. */
static json_t *uses_of_columns(const json_t *groups)
{
    json_t *uses = json_object(), *group, *type;
    const char *name;
    size_t i;

    json_array_foreach(groups, i, group) {
        const char *path = json_object_iter_key(json_object_iter(group));
        json_t *columns = first_columns(group);
        json_object_foreach(columns, name, type) {
            scoped_free char *key = column_key(name);
            if (!json_object_get(uses, key))
                json_object_set_new(uses, key, json_array());
            json_array_append_new(
                json_object_get(uses, key),
                json_pack("{s:s,s:s,s:O}", "path", path, "name", name, "type", type));
        }
    }
    return uses;
}

static void add_uses(struct text *text, const json_t *uses)
{
    const json_t *first = json_array_get(uses, 0), *use;
    const char *name = json_get_text(first, "name", "");
    size_t i;

    if (equal(json_get_text(first, "path", ""),
              json_get_text(json_array_get(uses, json_array_size(uses) - 1), "path", "")))
        return;
    text_format(text, "\n- \"%s\":", name);
    json_array_foreach(uses, i, use) {
        const char *own = json_get_text(use, "name", "");
        text_format(text, "%s %s (%s", i ? "," : "",
                    remote_relative_path(json_get_text(use, "path", "")),
                    json_get_text(use, "type", "?"));
        if (!equal(own, name))
            text_format(text, ", as \"%s\"", own);
        text_add(text, ")");
    }
}

void comparison_add(struct text *text, json_t *files)
{
    scoped_json *groups = groups_of(files);
    scoped_json *all_uses = uses_of_columns(groups);
    scoped_text shared = {0};
    const char *key;
    json_t *each;
    size_t i;

    json_array_foreach(groups, i, each)
        add_group(text, each);
    json_object_foreach(all_uses, key, each)
        add_uses(&shared, each);
    if (shared.length > 0)
        text_add(text, "\n\nColumns that unlike files share:");
    text_add_abridged(text, text_string(&shared), shared.length, MAX_SECTION);
}
