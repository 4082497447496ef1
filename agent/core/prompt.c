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

static void add_list(struct text *text, const char *lead, struct strings list)
{
    for (size_t i = 0; i < list.count; i++)
        text_format(text, "%s%s", i ? ", " : lead, list.items[i]);
    text_end_line(text);
}

char *prompt_compose(const char *instructions, struct remote_session *session, struct error *err)
{
    scoped_json *installed = remote_get(session, "packages", NULL, err);
    const struct session_facts *facts = session->facts;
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
                size_text(facts->limits.memory_bytes).text, facts->limits.cpus,
                duration_text(facts->limits.execution_ms).text,
                size_text(facts->limits.workspace_bytes).text);
    add_packages(&text, installed);
    add_list(&text, "- Your code may import only: ", facts->allowed_imports);
    add_list(&text, "- Read-only datasets, already mounted (list them from Python; no upload): ",
             facts->datasets);
    return text_take(&text);
}
