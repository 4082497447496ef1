#include "cli/lookup.h"

#include "cli/terminal.h"
#include "clients/c/json_file.h"
#include "clients/c/url.h"

enum { LARGEST_PAGE = 1000, MOST_CHOICES = 20 };

static const struct {
    const char *plural, *singular;
} nouns[] = {[SESSIONS] = {"sessions", "session"}, [CHECKPOINTS] = {"checkpoints", "checkpoint"}};

static json_t *page_fetch(struct client *client, enum collection collection, json_t *filters,
                          const char *cursor, struct error *err)
{
    scoped_text path = {0};
    const json_t *value;
    const char *name;

    text_format(&path, "/api/v1/%s?limit=%d", nouns[collection].plural, LARGEST_PAGE);
    json_object_foreach(filters, name, value)
        url_add_query(&path, name, json_string_value(value));
    url_add_query(&path, "cursor", cursor);
    return client_get(client, path.bytes, err);
}

/* An older daemon ignores these filters. */
static bool row_passes(const json_t *row, const json_t *filters)
{
    static const char *const fields[] = {"name", "user", "policy"};

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const char *wanted = json_get_text(filters, fields[i], NULL);
        if (wanted && !equal(wanted, json_get_text(row, fields[i], NULL)))
            return false;
    }
    return true;
}

json_t *lookup_list(const struct invocation *call, enum collection collection, json_t *filters,
                    struct error *err)
{
    const char *plural = nouns[collection].plural;
    size_t limit = (size_t)option_count(call, "limit", INT32_MAX), i;
    scoped_json *rows = json_array(), *page = NULL;
    json_t *row;

    json_set_text(filters, "user", option_text(call, "user"));
    json_set_text(filters, "tenant", option_text(call, "tenant"));
    do {
        scoped_json *earlier = page;
        page = page_fetch(call->client, collection, filters,
                          json_get_text(earlier, "next_cursor", NULL), err);
        if (!page)
            return NULL;
        json_array_foreach(json_object_get(page, plural), i, row) {
            if (json_array_size(rows) < limit && row_passes(row, filters))
                json_array_append(rows, row);
        }
    } while (json_get_text(page, "next_cursor", NULL) && json_array_size(rows) < limit);
    return json_pack("{s:O}", plural, rows);
}

static char *path_of(enum collection collection, const char *id)
{
    struct text path = {0};

    text_format(&path, "/api/v1/%s/", nouns[collection].plural);
    url_add_segment(&path, id);
    return text_take(&path);
}

static void choices_show(const json_t *rows)
{
    size_t count = json_array_size(rows);

    for (size_t i = 0; i < MIN(count, MOST_CHOICES); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *user = json_get_text(row, "user", NULL);
        terminal_print(stderr, STYLE_PLAIN, "  %s  made %.19sZ, tenant %s, %s%s\n",
                       json_get_text(row, "id", ""), json_get_text(row, "created_at", ""),
                       json_get_text(row, "tenant", ""), user ? "user " : "no user",
                       user ? user : "");
    }
    if (count > MOST_CHOICES)
        terminal_print(stderr, STYLE_DIM, "  and %zu more\n", count - MOST_CHOICES);
}

static json_t *lookup_by_name(const struct invocation *call, enum collection collection,
                              const char *name, struct error *err)
{
    scoped_json *filters = json_pack("{s:o}", "name", json_text(name, strlen(name)));
    scoped_json *reply = lookup_list(call, collection, filters, err);
    const char *plural = nouns[collection].plural;
    const json_t *rows = json_object_get(reply, plural);

    if (json_array_size(rows) == 1)
        return json_incref(json_array_get(rows, 0));
    choices_show(rows);
    if (json_array_size(rows) > 1)
        error_set(err, ERR_INVALID,
                  "%zu %s are named %s; give the id of one, or choose with --user or --tenant",
                  json_array_size(rows), plural, name);
    else if (reply)
        error_set(err, ERR_NOT_FOUND, "no %s has the name or id \"%s\"; `agentctl %s` lists them",
                  nouns[collection].singular, name, plural);
    return NULL;
}

json_t *lookup_one(const struct invocation *call, enum collection collection,
                   const char *name_or_id, struct error *err)
{
    scoped_free char *path = path_of(collection, name_or_id);
    scoped_json *found = client_get(call->client, path, err);

    if (!found && err->kind != ERR_NOT_FOUND)
        return NULL;
    /* The daemon would also take a checkpoint's name, for one of those that have it. */
    if (equal(json_get_text(found, "id", NULL), name_or_id))
        return json_incref(found);
    return lookup_by_name(call, collection, name_or_id, err);
}

bool lookup_delete_operands(const struct invocation *call, enum collection collection,
                            const char *verb, struct error *err)
{
    for (int i = 0; i < call->operand_count; i++) {
        scoped_json *found = lookup_one(call, collection, call->operands[i], err);
        if (!found)
            return false;
        scoped_free char *path = path_of(collection, json_get_text(found, "id", ""));
        scoped_free char *label = lookup_label(found);
        if (!client_delete(call->client, path, err) && err->kind != ERR_ENDED)
            return false;
        terminal_print(stdout, STYLE_PLAIN, "%s %s.\n", verb, label);
    }
    return true;
}

char *lookup_label(const json_t *found)
{
    const char *name = json_get_text(found, "name", NULL), *id = json_get_text(found, "id", "");

    return name ? xasprintf("%s (%s)", name, id) : xstrdup(id);
}
