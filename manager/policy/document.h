/* Reads a YAML file into structs by a table of fields, with errors that give the file and line. */
#pragma once

#include <yaml.h>

#include "common/error.h"
#include "common/json.h"

enum { LARGEST_DOCUMENT = 256 * 1024, FORMAT_VERSION = 1 };

struct document {
    yaml_document_t yaml;
    const char *source, *text;
    size_t size;
    struct error *err;
};

struct field;

/* Reads `node` into `place`, which is the field's offset in the struct being filled. */
typedef bool field_read_fn(struct document *document, const struct field *field, yaml_node_t *node,
                           void *place);

/* A table ends with a row that has no key. */
struct field {
    const char *key;
    field_read_fn *read;
    size_t offset;
    int64_t least, most;
    const struct field *fields; /* for field_section */
};

/* On success the caller ends with document_close(), and keeps `text` until then. */
bool document_open(struct document *document, const char *source, const char *text, size_t size,
                   struct error *err);
void document_close(struct document *document);

yaml_node_t *document_root(struct document *document); /* never NULL */
yaml_node_t *document_node(struct document *document, int index);

/* The value of a key in a mapping, or else `fallback`. */
yaml_node_t *document_find(struct document *document, yaml_node_t *mapping, const char *key,
                           yaml_node_t *fallback);

/* Sets "SOURCE:LINE: ..." and returns false. A slip that typing.h finds is reported instead. */
bool document_fail(struct document *document, const yaml_node_t *node, const char *fmt, ...)
    __attribute__((format(printf, 3, 4)));

/* The node's text. NULL, with the error set, unless it is one printable, non-empty value. */
const char *document_text(struct document *document, const yaml_node_t *node, const char *key);

/* Reads a mapping. An unknown or repeated key is an error. */
bool document_read(struct document *document, yaml_node_t *node, const struct field *fields,
                   void *target);

field_read_fn field_section; /* a nested mapping, into the same struct */
field_read_fn field_version;
field_read_fn field_text;                                /* char *, which the struct then owns */
field_read_fn field_path;                                /* the same, and absolute */
field_read_fn field_flag;                                /* bool */
field_read_fn field_integer, field_size, field_duration; /* int64_t, from `least` to `most` */
field_read_fn field_cpus;                                /* int64_t, in thousandths */
field_read_fn field_list;                                /* json_t *, a new array of strings */
