/* A streamed request body as a sandbox's files: one as the body itself, perhaps gzipped, or several
 * as a multipart form. They may go wherever the sandbox's own user may write. */
#pragma once

#include "manager/api/api.h"
#include "manager/session/files.h"

/* All but `describe` may be NULL. The strings must last as long as the request. */
struct upload_plan {
    const char *path;   /* of the only file; otherwise each goes by its name in the form */
    const char *folder; /* in place of `path`: where those names start */
    json_t *attributes; /* see struct file_request */
    json_t *(*describe)(const struct file_entry *entry);
    bool takes_one; /* the reply is that file's description, and not a list */
};

/* For a BODY_STREAM route. It finishes the request. */
void api_upload(struct http_request *request, const struct session *session,
                const struct upload_plan *plan);
