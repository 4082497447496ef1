/* Which pictures models and MCP clients accept. Only a header is read here: pictures are decoded
 * and scaled inside the sandbox, which adds a thumbnail, {mime, base64, note}, to a large one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define THUMBNAIL_MIME "application/vnd.paddock.thumbnail+json"

/* In pixels: Claude's limit once a request has over 20 images, and the lowest that we know. */
enum { LONGEST_PICTURE_SIDE = 2000 };

/* "image/png" or "image/jpeg", by the contents; or NULL. */
const char *picture_mime(const char *bytes, size_t size);

/* In pixels. UINT32_MAX for what is no PNG or JPEG. */
uint32_t picture_longest_side(const char *bytes, size_t size);
