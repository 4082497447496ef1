/* A sandbox's file or folder as a streamed reply, at the pace of its reader. */
#pragma once

#include "manager/api/api.h"
#include "manager/session/files.h"

/* Finishes the request, unless the path names a folder: then `on_folder` gets it. */
void api_download(struct http_request *request, const struct file_request *file,
                  void (*on_folder)(struct http_request *request));

/* As a tar. It finishes the request. */
void api_download_archive(struct http_request *request, const struct file_request *folder);
