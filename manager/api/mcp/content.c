/* What a sandbox gives, as content that fits a model's context and a client's buffer. */
#include <event2/buffer.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/picture.h"
#include "common/screen.h"
#include "common/units.h"
#include "manager/api/mcp/mcp.h"

enum {
    LONGEST_PIECE = 16 * 1024,
    LONGEST_TEXT = 64 * 1024,
    LONGEST_TEXT_FILE = 256 * 1024,
    MOST_IMAGES = 16,
    MOST_LISTED = 500,
    MOST_WRITTEN = 100,
    /* As JSON. Claude Desktop refuses a result of over 1 MB; the rest is for notes and framing. */
    LARGEST_CONTENT = 980 * 1000,
    IMAGE_FRAMING = 256,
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

static size_t encoded_size(const json_t *value)
{
    return json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
}

/* NULL unless it is a picture that every model takes, within `room` bytes. */
static json_t *image_if_acceptable(const json_t *base64, size_t room)
{
    size_t size = 0;
    scoped_free char *bytes = json_string_length(base64) + IMAGE_FRAMING <= room
                                  ? json_base64_decode(base64, &size)
                                  : NULL;

    return bytes && picture_longest_side(bytes, size) <= LONGEST_PICTURE_SIDE
               ? image_block(picture_mime(bytes, size), base64)
               : NULL;
}

json_t *mcp_thumbnail_content(const json_t *thumbnail, struct error *err)
{
    json_t *image = image_if_acceptable(json_object_get(thumbnail, "base64"), LARGEST_CONTENT);

    if (image)
        return json_pack("[o,o]", image, mcp_text("%.200s", json_get_text(thumbnail, "note", "")));
    error_set(err, ERR_TOO_LARGE, "the image is too large to show; scale it with run_python_code");
    return NULL;
}

static json_t *file_block(const char *path, const json_t *base64, const char *bytes, size_t size)
{
    if (picture_mime(bytes, size))
        return image_block(picture_mime(bytes, size), base64);
    if (utf8_is_valid(bytes, size) && !memchr(bytes, '\0', size))
        return mcp_text("%.*s", (int)size, bytes);
    return json_pack("{s:s,s:{s:o,s:s,s:O}}", "type", "resource", "resource", "uri",
                     json_sprintf("paddock:file/%s", token_sha256(path, strlen(path)).text),
                     "mimeType", "application/octet-stream", "blob", base64);
}

bool mcp_file_needs_thumbnail(const json_t *base64)
{
    size_t size = 0;
    scoped_free char *bytes = json_base64_decode(base64, &size);
    scoped_json *image = image_if_acceptable(base64, LARGEST_CONTENT);

    return !image && picture_mime(bytes, size);
}

json_t *mcp_file_content(const char *path, const json_t *base64, bool full_size, struct error *err)
{
    size_t size = 0;
    scoped_free char *bytes = json_base64_decode(base64, &size);
    scoped_json *block = file_block(path, base64, bytes, size);
    bool is_text = json_object_get(block, "text") != NULL;

    if (is_text && size > LONGEST_TEXT_FILE)
        error_set(err, ERR_TOO_LARGE,
                  "%.300s is more than %s of text; use describe_file, or print a part of it with "
                  "run_python_code",
                  path, size_text(LONGEST_TEXT_FILE).text);
    else if (!full_size && encoded_size(block) > LARGEST_CONTENT)
        error_set(err, ERR_TOO_LARGE,
                  "%.300s would make a result of over 1 MB, which some clients refuse; read it "
                  "with run_python_code, or pass full_size if yours takes more",
                  path);
    else
        return json_pack("[O]", block);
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
    size_t size;
    scoped_free char *shown =
        screen_render(json_string_value(text), json_string_length(text), &size);

    if (size == 0)
        return;
    evbuffer_add(out, label, strlen(label));
    add_abridged(out, shown, size, LONGEST_PIECE);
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

json_t *mcp_description_content(const json_t *description)
{
    const json_t *text = json_object_get(description, "text");
    struct evbuffer *out = evbuffer_new();

    add_abridged(out, json_string_value(text), json_string_length(text), SIZE_MAX);
    return json_pack("[o]", text_block(out, ""));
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
        evbuffer_add_printf(out, "[and %s%zu more; list them with run_python_code]\n",
                            json_get_flag(listing, "truncated") ? "over " : "",
                            count - MOST_LISTED);
    else if (json_get_flag(listing, "truncated"))
        evbuffer_add_printf(out, "[and more; list them with run_python_code]\n");
    return json_pack("[o]", text_block(out, "The folder is empty."));
}

static void add_written_files(struct evbuffer *out, const json_t *execution)
{
    const json_t *paths = json_object_get(execution, "files");
    size_t count = json_array_size(paths), shown = MIN(count, MOST_WRITTEN);

    for (size_t i = 0; i < shown; i++)
        add_piece(out, "[wrote] ", json_array_get(paths, i));
    if (json_get_flag(execution, "files_truncated"))
        evbuffer_add_printf(out, "[the workspace has too many files to name all that it wrote]\n");
    else if (count > shown)
        evbuffer_add_printf(out, "[and %zu more files]\n", count - shown);
}

static json_t *execution_text(const json_t *execution)
{
    struct evbuffer *out = evbuffer_new();
    const json_t *bundle;
    size_t index;

    add_piece(out, "", json_object_get(execution, "stdout"));
    add_piece(out, "[stderr]\n", json_object_get(execution, "stderr"));
    json_array_foreach(json_object_get(execution, "results"), index, bundle) {
        add_piece(out, "", json_object_get(bundle, "text/plain"));
        add_piece(out, "", json_object_get(json_object_get(bundle, THUMBNAIL_MIME), "note"));
    }
    add_written_files(out, execution);
    add_piece(out, "", json_object_get(json_object_get(execution, "error"), "traceback"));
    return text_block(out, "The cell ran, and printed nothing.");
}

/* In base64; or NULL. */
static const json_t *picture_of(const json_t *bundle)
{
    const json_t *thumbnail = json_object_get(json_object_get(bundle, THUMBNAIL_MIME), "base64");
    const json_t *png = json_object_get(bundle, "image/png");

    return thumbnail ? thumbnail : png ? png : json_object_get(bundle, "image/jpeg");
}

json_t *mcp_execution_content(const json_t *execution)
{
    json_t *content = json_pack("[o]", execution_text(execution));
    size_t room = LARGEST_CONTENT - encoded_size(content), left_out = 0, index;
    const json_t *bundle;

    json_array_foreach(json_object_get(execution, "results"), index, bundle) {
        const json_t *picture = picture_of(bundle);
        if (!picture)
            continue;
        json_t *image =
            json_array_size(content) <= MOST_IMAGES ? image_if_acceptable(picture, room) : NULL;
        if (image) {
            json_array_append_new(content, image);
            room -= json_string_length(picture) + IMAGE_FRAMING;
        } else {
            left_out++;
        }
    }
    if (left_out > 0)
        json_array_append_new(
            content,
            mcp_text("[%zu not shown: draw fewer or smaller images in one call]", left_out));
    return content;
}
