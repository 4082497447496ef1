/* The files of a multipart/form-data body, piece by piece. */
#pragma once

#include "manager/http/http.h"

struct multipart;

/* These run inside multipart_feed(). A file ends where the next begins. Other fields are skipped.
 */
struct multipart_handler {
    void (*file)(const char *name, void *arg);
    void (*data)(const char *bytes, size_t size, void *arg);
};

/* Make it before the body is accepted, and feed it only while the request lasts. */
struct multipart *multipart_new(struct http_request *request,
                                const struct multipart_handler *handler, void *arg,
                                struct error *err);

bool multipart_feed(struct multipart *parser, const char *bytes, size_t size, struct error *err);

/* Frees the parser. False if the body was cut off, so that its last file is not whole. */
bool multipart_finish(struct multipart *parser, struct error *err);
