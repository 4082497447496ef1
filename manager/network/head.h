/* The head of an HTTP/1 request or response: read strictly, changed, and written afresh, so that
 * the next server cannot read it another way than we did. Unlike the API's server, this keeps
 * repeated headers and leaves bodies alone. */
#pragma once

#include <event2/buffer.h>

#include "common/error.h"
#include "common/values.h"

enum { LARGEST_HEAD = 64 * 1024, MOST_HEADERS = 200 };

struct header {
    const char *name, *value;
};

/* All zero is an empty one. */
struct head {
    const char *method, *target; /* of a request */
    int status;                  /* of a response */
    const char *reason, *version;
    struct header *headers;
    size_t count;
    struct arena arena; /* for all of its text */
};

enum head_kind { HEAD_REQUEST, HEAD_RESPONSE };
enum parse_result { PARSE_DONE, PARSE_NEEDS_MORE, PARSE_FAILED };

/* Takes a whole head from the start of `input`, or nothing. Clear `head` whatever the result. */
enum parse_result head_take(struct evbuffer *input, enum head_kind kind, struct head *head,
                            struct error *err);
void head_clear(struct head *head);
#define scoped_head __attribute__((cleanup(head_clear))) struct head

/* Names match in any case, and '_' matches '-', as it does for a CGI or WSGI program. */
bool header_is(const struct header *header, const char *name);
const char *head_get(const struct head *head, const char *name); /* the first; or NULL */
size_t head_count(const struct head *head, const char *name);
void head_remove(struct head *head, const char *name);

/* Formats text that lasts as long as the head does. */
const char *head_text(struct head *head, const char *fmt, ...)
    __attribute__((format(printf, 2, 3)));

/* Neither copies its text. The second first removes any header of that name. */
void head_add(struct head *head, const char *name, const char *value);
void head_set(struct head *head, const char *name, const char *value);

bool head_asks_for_websocket(const struct head *head);

/* Replaces what concerned the last hop. A connection carries one request, or one WebSocket. */
void head_renew_connection(struct head *head, bool is_websocket);

void head_write(const struct head *head, struct evbuffer *output);
