/* What a sandbox gives, as content that fits a model's context and a client's buffer. */
#include <event2/buffer.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/units.h"
#include "manager/api/mcp/mcp.h"

enum {
    LONGEST_PIECE = 16 * 1024,
    LONGEST_TEXT = 64 * 1024,
    LONGEST_TEXT_FILE = 256 * 1024,
    MOST_IMAGES = 16,
    LARGEST_IMAGES = 8 * 1024 * 1024, /* together, in base64 */
    MOST_LISTED = 500,
};

json_t *mcp_text(const char *fmt, ...)
{
    size_t length;
    va_list arguments;

    va_start(arguments, fmt);
    scoped_free char *text = xvasprintf(&length, fmt, arguments);
    va_end(arguments);
    return json_pack("{s:s,s:o}", "type", "text", "text", json_text(text, length));
}

static json_t *image_block(const char *mime, const json_t *base64)
{
    return json_pack("{s:s,s:O,s:s}", "type", "image", "data", base64, "mimeType", mime);
}

json_t *mcp_file_content(const char *path, const json_t *base64, struct error *err)
{
    const char *encoded = json_string_value(base64);
    size_t size = 0;
    scoped_free char *bytes = json_base64_decode(base64, &size);

    if (starts_with(encoded, "iVBORw0KGgo") || starts_with(encoded, "/9j/")) /* their signatures */
        return json_pack("[o]", image_block(*encoded == 'i' ? "image/png" : "image/jpeg", base64));
    if (!utf8_is_valid(bytes, size) || memchr(bytes, '\0', size))
        return json_pack("[{s:s,s:{s:o,s:s,s:O}}]", "type", "resource", "resource", "uri",
                         json_sprintf("paddock:file/%s", token_sha256(path, strlen(path)).text),
                         "mimeType", "application/octet-stream", "blob", base64);
    if (size <= LONGEST_TEXT_FILE)
        return json_pack("[o]", mcp_text("%.*s", (int)size, bytes));
    error_set(err, ERR_TOO_LARGE,
              "%.300s is more than %s of text; use describe_file, or print a part of it with "
              "run_python_code",
              path, size_text(LONGEST_TEXT_FILE).text);
    return NULL;
}

/* A long text keeps its head and its tail. */
static void add_abridged(struct evbuffer *out, const char *text, size_t size, size_t limit)
{
    size_t half = limit / 2;

    if (size > limit) {
        evbuffer_add(out, text, half - utf8_unfinished_suffix(text, half));
        evbuffer_add_printf(out, "\n[%s left out]\n", size_text((int64_t)(size - limit)).text);
        for (text += size - half, size = half; size > 0 && (*text & 0xC0) == 0x80; size--)
            text++;
    }
    if (size > 0)
        evbuffer_add(out, text, size);
    if (size > 0 && text[size - 1] != '\n')
        evbuffer_add(out, "\n", 1);
}

static void add_piece(struct evbuffer *out, const char *label, const json_t *text)
{
    if (json_string_length(text) == 0)
        return;
    evbuffer_add(out, label, strlen(label));
    add_abridged(out, json_string_value(text), json_string_length(text), LONGEST_PIECE);
}

/* Frees `out`. */
static json_t *text_block(struct evbuffer *out, const char *if_empty)
{
    struct evbuffer *shown = evbuffer_new();

    add_abridged(shown, (const char *)evbuffer_pullup(out, -1), evbuffer_get_length(out),
                 LONGEST_TEXT);
    size_t size = evbuffer_get_length(shown);
    json_t *block = size == 0 ? mcp_text("%s", if_empty)
                              : json_pack("{s:s,s:o}", "type", "text", "text",
                                          json_text((char *)evbuffer_pullup(shown, -1), size - 1));
    evbuffer_free(shown);
    evbuffer_free(out);
    return block;
}

json_t *mcp_listing_content(const json_t *listing)
{
    const json_t *entries = json_object_get(listing, "events");
    size_t count = json_array_size(entries);
    struct evbuffer *out = evbuffer_new();

    for (size_t i = 0; i < MIN(count, MOST_LISTED); i++) {
        const json_t *entry = json_array_get(entries, i);
        bool is_folder = equal(json_get_text(entry, "type", NULL), "folder");
        evbuffer_add_printf(out, "%s%s%s\n", json_get_text(entry, "path", ""),
                            is_folder ? "/" : "\t",
                            is_folder ? "" : size_text(json_get_integer(entry, "size", 0)).text);
    }
    if (count > MOST_LISTED)
        evbuffer_add_printf(out, "[and more; list them with run_python_code]\n");
    return json_pack("[o]", text_block(out, "The folder is empty."));
}

static void add_results(struct evbuffer *out, json_t *images, const json_t *results)
{
    const json_t *bundle;
    size_t index, room = LARGEST_IMAGES;

    json_array_foreach(results, index, bundle) {
        const char *mime = json_object_get(bundle, "image/png") ? "image/png" : "image/jpeg";
        const json_t *image = json_object_get(bundle, mime);
        size_t size = json_string_length(image);
        add_piece(out, "", json_object_get(bundle, "text/plain"));
        if (size > room || (size > 0 && json_array_size(images) == MOST_IMAGES)) {
            evbuffer_add_printf(out, "[not shown: draw fewer or smaller images in one call]\n");
        } else if (size > 0) {
            json_array_append_new(images, image_block(mime, image));
            room -= size;
        }
    }
}

json_t *mcp_execution_content(const json_t *execution)
{
    const json_t *error = json_object_get(execution, "error"), *path;
    struct evbuffer *out = evbuffer_new();
    json_t *content = json_array();
    size_t index;

    add_piece(out, "", json_object_get(execution, "stdout"));
    add_piece(out, "[stderr]\n", json_object_get(execution, "stderr"));
    add_results(out, content, json_object_get(execution, "results"));
    json_array_foreach(json_object_get(execution, "files"), index, path)
        add_piece(out, "[wrote] ", path);
    add_piece(out, "", json_object_get(error, "traceback"));
    json_array_insert_new(content, 0, text_block(out, "The cell ran, and printed nothing."));
    return content;
}
