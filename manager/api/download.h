/* A sandbox's file or folder as a streamed reply, at the pace of its reader. */
#pragma once

#include "manager/api/api.h"
#include "manager/session/files.h"

/* Finishes the request, unless the path names a folder: then `on_folder` gets it. `shown_as` is a
 * constant media type, for a browser to show it; or NULL, for an attachment. */
void api_download(struct http_request *request, const struct file_request *file,
                  const char *shown_as, void (*on_folder)(struct http_request *request));

/* As a tar, and as a ZIP. They finish the request. */
void api_download_archive(struct http_request *request, const struct file_request *folder);
void api_download_zip(struct http_request *request, struct session *session, struct strings paths);
