#include "clients/c/json_file.h"

#include "common/paths.h"

json_t *json_file_read(const char *path, int version, struct error *err)
{
    size_t size;
    json_error_t problem;
    scoped_free char *bytes = path_read(path, GIB, &size, err);

    if (!bytes)
        return NULL;
    scoped_json *document = json_loadb(bytes, size, JSON_ALLOW_NUL, &problem);
    if (json_get_integer(document, "version", 0) == version)
        return json_incref(document);
    if (!document)
        error_set(err, ERR_INVALID, "%s:%d is not valid JSON (%s); correct or remove the file",
                  path, problem.line, problem.text);
    else if (json_get_integer(document, "version", 0) > version)
        error_set(err, ERR_INVALID, "%s is from a newer Paddock; upgrade agentctl", path);
    else
        error_set(err, ERR_INVALID, "%s needs the field \"version\": %d", path, version);
    return NULL;
}

bool json_file_write(const char *path, const json_t *document, struct error *err)
{
    scoped_free char *bytes = json_dumps(document, JSON_INDENT(1));

    if (!bytes)
        return error_set(err, ERR_INTERNAL, "cannot encode %s", path);
    return path_write(path, bytes, strlen(bytes), 0600, err);
}

json_t *json_parse(const char *bytes, size_t length)
{
    return json_loadb(bytes, length, JSON_ALLOW_NUL, NULL);
}

void json_set_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, json_text(text, strlen(text)));
}
