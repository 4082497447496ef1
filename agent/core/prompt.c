#include "agent/core/prompt.h"

#include "common/units.h"

extern const char system_prompt[];

/* An image has about a hundred packages, most of them only there for the others. Naming them all
 * still costs few tokens, and a team's own image may hold anything. */
static void add_packages(struct text *text, const json_t *installed)
{
    const char *name, *separator = "";
    const json_t *version;

    text_format(text, "- Python %s, with: ", json_get_text(installed, "python", "3"));
    json_object_foreach(json_object_get(installed, "packages"), name, version) {
        text_format(text, "%s%s", separator, name);
        if (equal(name, "pandas") || equal(name, "numpy") || equal(name, "matplotlib"))
            text_format(text, " %s", json_is_string(version) ? json_string_value(version) : "");
        separator = ", ";
    }
    text_add(text, ".\n");
}

static void add_list(struct text *text, const char *lead, const json_t *items)
{
    const json_t *item;
    size_t i;

    json_array_foreach(items, i, item)
        text_format(text, "%s%s", i ? ", " : lead,
                    json_is_string(item) ? json_string_value(item) : "");
    text_end_line(text);
}

char *prompt_compose(const char *instructions, struct lease *lease, struct error *err)
{
    scoped_json *installed = lease_get(lease, "packages", NULL, err);
    const json_t *cpus = json_object_get(json_object_get(lease->session, "limits"), "cpus");
    struct text text = {0};

    if (!installed)
        return NULL;
    text_add(&text, instructions ? instructions : system_prompt);
    text_end_line(&text);
    text_format(&text,
                "\nThe sandbox:\n"
                "- It has no network, %s of memory and %g CPU. A cell may run for %s.\n"
                "- The working folder is " SANDBOX_HOME ". It holds %s of files, which count "
                "towards the memory. Read a large file in chunks, by columns, or with duckdb.\n",
                size_text(lease_limit(lease, "memory_bytes")).text, json_number_value(cpus),
                duration_text(lease_limit(lease, "execution_ms")).text,
                size_text(lease_limit(lease, "workspace_bytes")).text);
    add_packages(&text, installed);
    add_list(&text,
             "- Your code may import only: ", json_object_get(lease->session, "allowed_imports"));
    add_list(&text, "- Read-only datasets, already mounted (list them from Python; no upload): ",
             json_object_get(lease->session, "datasets"));
    return text_take(&text);
}
