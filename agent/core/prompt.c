#include "agent/core/prompt.h"

#include "common/units.h"

extern const char system_prompt[];

static void add_list(struct text *text, const char *lead, struct strings list)
{
    for (size_t i = 0; i < list.count; i++)
        text_format(text, "%s%s", i ? ", " : lead, list.items[i]);
    text_end_line(text);
}

char *prompt_compose(const char *instructions, const struct session_facts *facts,
                     const char *software)
{
    struct text text = {0};

    text_add(&text, instructions ? instructions : system_prompt);
    text_end_line(&text);
    text_format(&text,
                "\nThe sandbox:\n"
                "- It has %s%s of memory and %g CPU. A cell may run for %s.\n"
                "- The working folder is " SANDBOX_HOME ". It holds %s of files, which %s "
                "towards the memory. Read a large file in chunks or by columns. duckdb can query a "
                "CSV, JSON or Parquet file in little memory, but opens no zip or workbook.\n",
                facts->network.summary ? "" : "no network, ",
                size_text(facts->limits.memory_bytes).text, facts->limits.cpus,
                duration_text(facts->limits.execution_ms).text,
                size_text(facts->limits.workspace_bytes).text,
                facts->limits.workspace_on_disk ? "are on disk and do not count" : "count");
    if (facts->network.summary)
        text_format(&text, "- %s\n", facts->network.summary);
    if (facts->network.service_count > 0)
        text_add(&text, "- The data may be in a service and not in the user's folder. Query a "
                        "service from a cell; that needs no search or upload.\n");
    text_format(&text, "- %s, and the packages that these need.\n", software);
    add_list(&text, "- Your code may import only: ", facts->allowed_imports);
    add_list(&text, "- Read-only datasets, already mounted (use describe_file; no upload): ",
             facts->datasets);
    return text_take(&text);
}
