/* Writing files, with their metadata. */
#include "manager/api/upload.h"
#include "common/units.h"
#include "manager/api/e2b/e2b.h"

enum { LARGEST_METADATA = 4096 };

static bool metadata_read(const struct http_request *request, json_t *attributes, struct error *err)
{
    const char *header;
    json_t *value;

    json_object_foreach(http_headers(request), header, value) {
        if (!starts_with(header, "x-metadata-"))
            continue;
        scoped_free char *name = xasprintf(METADATA_PREFIX "%s", header + strlen("x-metadata-"));
        json_object_set(attributes, name, value);
    }
    return json_dumpb(attributes, NULL, 0, JSON_COMPACT) <= LARGEST_METADATA ||
           error_set(err, ERR_INVALID, "a file's metadata may total at most %s",
                     size_text(LARGEST_METADATA).text);
}

static json_t *written_describe(const struct file_entry *entry)
{
    return json_pack("{s:s,s:s,s:s,s:o*}", "name", entry->name, "type", "file", "path", entry->path,
                     "metadata", e2b_metadata(entry));
}

void e2b_upload(struct http_request *request)
{
    const struct session *session = e2b_running_sandbox(request);
    struct error err;

    if (!session)
        return;
    const char *path = http_query(request, "path");
    scoped_json *attributes = json_object();
    struct upload_plan plan = {.path = path && *path ? path : NULL,
                               .attributes = attributes,
                               .describe = written_describe};
    if (metadata_read(request, attributes, &err))
        api_upload(request, session, &plan);
    else
        http_reply_error(request, &err);
}
