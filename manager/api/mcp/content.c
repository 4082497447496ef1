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

static json_t *image_block(struct span picture)
{
    return json_pack("{s:s,s:o,s:s}", "type", "image", "data",
                     json_base64(picture.bytes, picture.size), "mimeType",
                     picture_mime(picture.bytes, picture.size));
}

static size_t encoded_size(const json_t *value)
{
    return json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
}

/* What a picture takes of a result's room. */
static size_t image_size(size_t picture_size)
{
    return (picture_size + 2) / 3 * 4 + IMAGE_FRAMING;
}

/* Whether it is a picture that every model takes, within `room` bytes. */
static bool is_acceptable_picture(struct span picture, size_t room)
{
    return image_size(picture.size) <= room && picture_mime(picture.bytes, picture.size) &&
           picture_longest_side(picture.bytes, picture.size) <= LONGEST_PICTURE_SIDE;
}

/* NULL if it is not acceptable. */
static json_t *image_from_base64(struct span base64, size_t room)
{
    size_t size = 0;
    scoped_free char *bytes =
        base64.size <= room ? base64_decode(base64.bytes, base64.size, &size) : NULL;
    struct span picture = {bytes, size};

    return bytes && is_acceptable_picture(picture, room) ? image_block(picture) : NULL;
}

json_t *mcp_thumbnail_content(const struct thumbnail *thumbnail, struct error *err)
{
    json_t *image = image_from_base64(thumbnail->base64, LARGEST_CONTENT);

    if (image)
        return json_pack("[o,o]", image, mcp_text("%.200s", thumbnail->note.bytes));
    error_set(err, ERR_TOO_LARGE, "the image is too large to show; scale it with run_python_code");
    return NULL;
}

static json_t *file_block(const char *path, struct span contents)
{
    if (picture_mime(contents.bytes, contents.size))
        return image_block(contents);
    if (utf8_is_valid(contents.bytes, contents.size) &&
        !memchr(contents.bytes, '\0', contents.size))
        return mcp_text("%.*s", (int)contents.size, contents.bytes);
    return json_pack("{s:s,s:{s:o,s:s,s:o}}", "type", "resource", "resource", "uri",
                     json_sprintf("paddock:file/%s", token_sha256(path, strlen(path)).text),
                     "mimeType", "application/octet-stream", "blob",
                     json_base64(contents.bytes, contents.size));
}

bool mcp_file_needs_thumbnail(struct span contents)
{
    return picture_mime(contents.bytes, contents.size) &&
           !is_acceptable_picture(contents, LARGEST_CONTENT);
}

json_t *mcp_file_content(const char *path, struct span contents, bool full_size, struct error *err)
{
    scoped_json *block = file_block(path, contents);
    bool is_text = json_object_get(block, "text") != NULL;

    if (is_text && contents.size > LONGEST_TEXT_FILE)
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

static void add_piece(struct evbuffer *out, const char *label, struct span text)
{
    size_t size;
    scoped_free char *shown = screen_render(text.bytes, text.size, &size);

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

json_t *mcp_description_content(const struct description *description)
{
    struct evbuffer *out = evbuffer_new();

    add_abridged(out, description->text.bytes, description->text.size, SIZE_MAX);
    return json_pack("[o]", text_block(out, ""));
}

json_t *mcp_listing_content(const struct file_listing *listing)
{
    struct evbuffer *out = evbuffer_new();

    for (size_t i = 0; i < MIN(listing->count, MOST_LISTED); i++) {
        const struct file_entry *entry = &listing->entries[i];
        if (entry->type == FILE_FOLDER)
            evbuffer_add_printf(out, "%s/\n", entry->path);
        else
            evbuffer_add_printf(out, "%s\t%s\n", entry->path, size_text(entry->size).text);
    }
    if (listing->count > MOST_LISTED)
        evbuffer_add_printf(out, "[and %s%zu more; list them with run_python_code]\n",
                            listing->truncated ? "over " : "", listing->count - MOST_LISTED);
    else if (listing->truncated)
        evbuffer_add_printf(out, "[and more; list them with run_python_code]\n");
    return json_pack("[o]", text_block(out, "The folder is empty."));
}

static void add_written_files(struct evbuffer *out, const struct outcome *outcome)
{
    size_t count = outcome->files.count, shown = MIN(count, MOST_WRITTEN);

    for (size_t i = 0; i < shown; i++)
        add_piece(out, "[wrote] ", span_of_text(outcome->files.items[i]));
    if (outcome->files_truncated)
        evbuffer_add_printf(out, "[the workspace has too many files to name all that it wrote]\n");
    else if (count > shown)
        evbuffer_add_printf(out, "[and %zu more files]\n", count - shown);
}

static json_t *cell_text(const struct cell_reply *reply)
{
    struct evbuffer *out = evbuffer_new();

    add_piece(out, "", reply->outputs[0]);
    add_piece(out, "[stderr]\n", reply->outputs[1]);
    for (size_t i = 0; i < reply->result_count; i++) {
        add_piece(out, "", reply->results[i].text);
        add_piece(out, "", reply->results[i].scaling);
    }
    add_written_files(out, &reply->outcome);
    add_piece(out, "", reply->outcome.error.traceback);
    return text_block(out, "The cell ran, and printed nothing.");
}

json_t *mcp_cell_content(const struct cell_reply *reply)
{
    json_t *content = json_pack("[o]", cell_text(reply));
    size_t room = LARGEST_CONTENT - encoded_size(content), left_out = 0;

    for (size_t i = 0; i < reply->result_count; i++) {
        struct span picture = reply->results[i].picture;
        if (picture.size == 0)
            continue;
        json_t *image =
            json_array_size(content) <= MOST_IMAGES ? image_from_base64(picture, room) : NULL;
        if (image) {
            json_array_append_new(content, image);
            room -= MIN(picture.size + IMAGE_FRAMING, room);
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
