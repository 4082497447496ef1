#include "manager/policy/document.h"

#include <math.h>
#include <stdarg.h>

#include "common/spelling.h"
#include "common/units.h"
#include "manager/policy/typing.h"

enum { DEEPEST_NESTING = 16, MOST_ALIASES = 256, MOST_FIELDS = 16 };

static bool syntax_fail(const struct document *document, const yaml_parser_t *parser)
{
    const char *source = document->source, *text = document->text;
    size_t size = document->size, line = parser->problem_mark.line + 1;
    struct error *err = document->err;

    if (parser->error == YAML_READER_ERROR)
        typing_blame_byte(source, text, size, parser->problem_offset, err);
    else if (equal(parser->context, "while scanning an alias"))
        error_set(err, ERR_INVALID,
                  "%s:%zu: YAML gives a leading * a meaning of its own; put that value in quotes, "
                  "as in \"*.example.com\"",
                  source, line);
    else if (!typing_blame_tab(source, text, size, line, err) &&
             !typing_blame(source, text, size, err))
        error_set(err, ERR_INVALID,
                  "%s:%zu: this is not valid YAML: %s%s%s; check the indentation, brackets and "
                  "quotes here and just above",
                  source, line, parser->problem ? parser->problem : "unreadable",
                  parser->context ? " " : "", parser->context ? parser->context : "");
    return false;
}

/* Checks syntax and bounds before anything is built. */
static bool shape_check(const struct document *document)
{
    const char *source = document->source;
    struct error *err = document->err;
    int depth = 0, aliases = 0, documents = 0;
    const char *problem = NULL;
    yaml_event_type_t type;
    yaml_parser_t parser;
    yaml_event_t event;
    bool parsed;

    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)document->text, document->size);
    do {
        parsed = yaml_parser_parse(&parser, &event);
        if (!parsed) {
            syntax_fail(document, &parser);
            break;
        }
        type = event.type;
        depth += type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
        depth -= type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT;
        if (depth > DEEPEST_NESTING)
            problem = "nesting is limited to 16 levels";
        else if (type == YAML_ALIAS_EVENT && ++aliases > MOST_ALIASES)
            problem = "a file may use at most 256 aliases; write the values out";
        else if (type == YAML_DOCUMENT_START_EVENT && ++documents > 1)
            problem = "a file holds one document; move this one to a file of its own";
        if (problem)
            error_set(err, ERR_INVALID, "%s:%zu: %s", source, event.start_mark.line + 1, problem);
        yaml_event_delete(&event);
    } while (!problem && type != YAML_STREAM_END_EVENT);
    yaml_parser_delete(&parser);
    if (parsed && !problem && documents == 0)
        return error_set(err, ERR_INVALID, "%s:1: the file is empty; fill it in or delete it",
                         source);
    return parsed && !problem;
}

bool document_open(struct document *document, const char *source, const char *text, size_t size,
                   struct error *err)
{
    yaml_parser_t parser;

    *document = (struct document){.source = source, .text = text, .size = size, .err = err};
    if (!shape_check(document))
        return false;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
    bool loaded = yaml_parser_load(&parser, &document->yaml) || syntax_fail(document, &parser);
    yaml_parser_delete(&parser);
    return loaded;
}

void document_close(struct document *document)
{
    yaml_document_delete(&document->yaml);
}

yaml_node_t *document_root(struct document *document)
{
    return yaml_document_get_root_node(&document->yaml);
}

yaml_node_t *document_node(struct document *document, int index)
{
    return yaml_document_get_node(&document->yaml, index);
}

yaml_node_t *document_find(struct document *document, yaml_node_t *mapping, const char *key,
                           yaml_node_t *fallback)
{
    if (mapping->type != YAML_MAPPING_NODE)
        return fallback;
    for (yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
         pair < mapping->data.mapping.pairs.top; pair++) {
        const yaml_node_t *name = document_node(document, pair->key);
        if (name->type == YAML_SCALAR_NODE && equal((const char *)name->data.scalar.value, key))
            return document_node(document, pair->value);
    }
    return fallback;
}

bool document_fail(struct document *document, const yaml_node_t *node, const char *fmt, ...)
{
    char problem[sizeof document->err->text];
    va_list args;

    if (typing_blame(document->source, document->text, document->size, document->err))
        return false;
    va_start(args, fmt);
    vsnprintf(problem, sizeof problem, fmt, args);
    va_end(args);
    return error_set(document->err, ERR_INVALID, "%s:%zu: %s", document->source,
                     node->start_mark.line + 1, problem);
}

const char *document_text(struct document *document, const yaml_node_t *node, const char *key)
{
    if (node->type != YAML_SCALAR_NODE || node->data.scalar.length == 0) {
        document_fail(document, node, "%s needs one value", key);
        return NULL;
    }
    const char *text = (const char *)node->data.scalar.value;
    bool printable = utf8_is_valid(text, node->data.scalar.length);
    for (size_t i = 0; printable && i < node->data.scalar.length; i++)
        printable = (unsigned char)text[i] >= ' ' && text[i] != 0x7F;
    if (!printable)
        document_fail(document, node, "%s holds a line break or control character; remove it", key);
    return printable ? text : NULL;
}

/* A key is often right but in the wrong place, such as `memory` outside `limits`. */
static bool unknown_key_fail(struct document *document, const yaml_node_t *node, const char *key,
                             const struct field *fields)
{
    const char *names[MOST_FIELDS + 1] = {0};

    for (size_t i = 0; i < MOST_FIELDS && fields[i].key; i++) {
        names[i] = fields[i].key;
        for (const struct field *inner = fields[i].fields; inner && inner->key; inner++) {
            if (equal(inner->key, key))
                return document_fail(document, node, "unknown key \"%s\" here; put it under \"%s\"",
                                     key, fields[i].key);
        }
    }
    return document_fail(document, node, "unknown key \"%.80s\"; %s", key,
                         spelling_advice(key, names).text);
}

bool document_read(struct document *document, yaml_node_t *node, const struct field *fields,
                   void *target)
{
    bool seen[MOST_FIELDS] = {0};

    if (node->type != YAML_MAPPING_NODE)
        return document_fail(document, node, "expected keys and values, such as \"%s: ...\"",
                             fields->key);
    for (yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key_node = document_node(document, pair->key);
        const char *key = document_text(document, key_node, "a key");
        const struct field *field = fields;
        if (!key)
            return false;
        while (field->key && !equal(field->key, key))
            field++;
        if (!field->key)
            return unknown_key_fail(document, key_node, key, fields);
        if (seen[field - fields])
            return document_fail(document, key_node, "\"%s\" is given twice; keep one", key);
        seen[field - fields] = true;
        if (!field->read(document, field, document_node(document, pair->value),
                         (char *)target + field->offset))
            return false;
    }
    return true;
}

bool field_section(struct document *document, const struct field *field, yaml_node_t *node,
                   void *place)
{
    return document_read(document, node, field->fields, place);
}

bool field_version(struct document *document, const struct field *field, yaml_node_t *node,
                   void *place)
{
    const char *text = document_text(document, node, "version");
    int64_t version;

    return text && (integer_parse(text, 1, FORMAT_VERSION, &version) ||
                    document_fail(document, node,
                                  "this release reads format version %d, not \"%.40s\"; upgrade "
                                  "Paddock or correct the version",
                                  FORMAT_VERSION, text));
}

bool field_text(struct document *document, const struct field *field, yaml_node_t *node,
                void *place)
{
    const char *text = document_text(document, node, field->key);

    if (text)
        *(char **)place = xstrdup(text);
    return text != NULL;
}

bool field_flag(struct document *document, const struct field *field, yaml_node_t *node,
                void *place)
{
    const char *text = document_text(document, node, field->key);

    *(bool *)place = equal(text, "true");
    return text && (equal(text, "true") || equal(text, "false") ||
                    document_fail(document, node, "%s must be true or false, not \"%.40s\"",
                                  field->key, text));
}

bool field_integer(struct document *document, const struct field *field, yaml_node_t *node,
                   void *place)
{
    const char *text = document_text(document, node, field->key);

    return text &&
           (integer_parse(text, field->least, field->most, place) ||
            document_fail(document, node,
                          "%s must be a whole number from %lld to %lld, not \"%.40s\"", field->key,
                          (long long)field->least, (long long)field->most, text));
}

bool field_cpus(struct document *document, const struct field *field, yaml_node_t *node,
                void *place)
{
    const char *text = document_text(document, node, field->key);
    char *end;

    if (!text)
        return false;
    double cpus = strtod(text, &end);
    if (*end || !(cpus >= 0.05 && cpus <= 1024))
        return document_fail(document, node, "%s must be a number from 0.05 to 1024, not \"%.40s\"",
                             field->key, text);
    *(int64_t *)place = llround(cpus * 1000);
    return true;
}

struct quantity {
    bool (*parse)(const char *text, int64_t *value);
    struct unit_text (*format)(int64_t value);
    const char *example, *const *units;
};

static bool quantity_read(struct document *document, const struct field *field, yaml_node_t *node,
                          int64_t *value, const struct quantity *quantity)
{
    const char *text = document_text(document, node, field->key);

    if (!text)
        return false;
    if (!quantity->parse(text, value)) {
        int digits = (int)MIN(strspn(text, "0123456789."), 20);
        const char *unit = text + digits + strspn(text + digits, " ");
        const char *const *guess = quantity->units;
        while (*guess && (!*unit || (**guess | 0x20) != (*unit | 0x20)))
            guess++;
        if (digits > 0 && *guess)
            return document_fail(document, node, "%s cannot be \"%.40s\"; did you mean \"%.*s%s\"?",
                                 field->key, text, digits, text, *guess);
        return document_fail(document, node, "%s must be %s, not \"%.40s\"", field->key,
                             quantity->example, text);
    }
    return (*value >= field->least && *value <= field->most) ||
           document_fail(document, node, "%s must be from %s to %s, not %s", field->key,
                         quantity->format(field->least).text, quantity->format(field->most).text,
                         quantity->format(*value).text);
}

bool field_size(struct document *document, const struct field *field, yaml_node_t *node,
                void *place)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", NULL};
    static const struct quantity size = {size_parse, size_text, "a size such as 512MiB or 2GiB",
                                         units};

    return quantity_read(document, field, node, place, &size);
}

bool field_duration(struct document *document, const struct field *field, yaml_node_t *node,
                    void *place)
{
    static const char *const units[] = {"s", "m", "h", "d", NULL};
    static const struct quantity duration = {duration_parse, duration_text,
                                             "a duration such as 30s, 5m or 24h", units};

    return quantity_read(document, field, node, place, &duration);
}

bool field_list(struct document *document, const struct field *field, yaml_node_t *node,
                void *place)
{
    if (node->type != YAML_SEQUENCE_NODE)
        return document_fail(document, node, "%s must be a list, such as [a, b]", field->key);

    json_t *list = json_array();
    *(json_t **)place = list;
    for (yaml_node_item_t *item = node->data.sequence.items.start;
         item < node->data.sequence.items.top; item++) {
        const char *text = document_text(document, document_node(document, *item), field->key);
        if (!text)
            return false;
        json_array_append_new(list, json_string(text));
    }
    return true;
}

bool field_path(struct document *document, const struct field *field, yaml_node_t *node,
                void *place)
{
    if (!field_text(document, field, node, place))
        return false;
    char *path = *(char **)place;
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
        path[--length] = '\0';
    scoped_free char *closed = xasprintf("%s/", path);
    return (path[0] == '/' && !strstr(closed, "/../") && !strstr(closed, "/./") &&
            !strstr(closed, "//")) ||
           document_fail(
               document, node,
               "%s must be an absolute path below /, with no \".\" or \"..\", not \"%.200s\"",
               field->key, path);
}
