/* What a sandbox gives, as content that fits a model's context and a client's buffer. */
#include <stdarg.h>
#include <stdio.h>

#include "common/picture.h"
#include "common/units.h"
#include "manager/api/mcp/mcp.h"
#include "manager/api/model_text.h"

enum {
    MOST_IMAGES = 16,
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
    if (is_plain_text(contents))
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

/* Takes the text. */
static json_t *text_content(json_t *text)
{
    return json_pack("[{s:s,s:o}]", "type", "text", "text", text);
}

json_t *mcp_description_content(const struct description *description)
{
    return text_content(model_text_of_description(description));
}

json_t *mcp_listing_content(const struct file_listing *listing)
{
    return text_content(model_text_of_listing(listing));
}

json_t *mcp_cell_content(const struct cell_reply *reply)
{
    json_t *content = text_content(model_text_of_cell(reply));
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
