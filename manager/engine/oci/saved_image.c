#include "manager/engine/oci/saved_image.h"

#include <archive_entry.h>
#include <errno.h>
#include <stdio.h>

#include "common/tokens.h"
#include "manager/engine/oci/layer.h"

enum { BLOCK_SIZE = 256 * 1024, LARGEST_DOCUMENT = 4 * 1024 * 1024 };

static void reader_release(struct archive **reader)
{
    archive_read_free(*reader);
}
#define scoped_reader __attribute__((cleanup(reader_release))) struct archive *

/* A reader that stands at the start of that member's bytes; or NULL. Docker stores a layer that
 * occurs twice as a link, "../OTHER/layer.tar". */
static struct archive *member_open(int archive, const char *name, bool follows, struct error *err)
{
    struct archive *reader = archive_read_new();
    struct archive_entry *entry;

    archive_read_support_format_tar(reader);
    lseek(archive, 0, SEEK_SET);
    int status = archive_read_open_fd(reader, archive, BLOCK_SIZE);
    while (status == ARCHIVE_OK || status == ARCHIVE_WARN) {
        status = archive_read_next_header(reader, &entry);
        if (status != ARCHIVE_OK || !equal(archive_entry_pathname(entry), name))
            continue;
        if (!follows || !starts_with(archive_entry_symlink(entry), "../"))
            return reader;
        scoped_free char *target = xstrdup(archive_entry_symlink(entry) + strlen("../"));
        archive_read_free(reader);
        return member_open(archive, target, false, err);
    }
    error_set(err, ERR_INVALID,
              "cannot find %.200s in it (%s); copy the whole of what `docker save` wrote, and do "
              "not compress it",
              name, status == ARCHIVE_EOF ? "it is missing" : archive_error_string(reader));
    archive_read_free(reader);
    return NULL;
}

/* `digest` may be NULL. */
static json_t *document_read(int archive, const char *name, struct token *digest, struct error *err)
{
    scoped_reader reader = member_open(archive, name, true, err);

    if (!reader)
        return NULL;
    scoped_free char *text = xrealloc(NULL, LARGEST_DOCUMENT);
    la_ssize_t size = archive_read_data(reader, text, LARGEST_DOCUMENT);
    json_t *document = size > 0 ? json_loadb(text, (size_t)size, 0, NULL) : NULL;

    if (!document)
        error_set(err, ERR_INVALID, "its %.200s is damaged; write it again with `docker save`",
                  name);
    else if (digest)
        *digest = token_sha256(text, (size_t)size);
    return document;
}

static const json_t *manifest_entry(const json_t *manifest, const char *name)
{
    const char *last_part = name ? strrchr(name, '/') : NULL;
    bool has_tag = !name || strchr(last_part ? last_part : name, ':');
    scoped_free char *tag = xasprintf("%s%s", name ? name : "", has_tag ? "" : ":latest");
    json_t *entry;
    size_t index;

    json_array_foreach(manifest, index, entry) {
        if (!name || json_list_has(json_object_get(entry, "RepoTags"), tag))
            return entry;
    }
    return NULL;
}

bool saved_image_find(int archive, const char *name, struct saved_image *image, struct error *err)
{
    scoped_json *manifest = document_read(archive, "manifest.json", NULL, err);
    const json_t *entry = manifest_entry(manifest, name);
    struct token digest;

    if (!manifest)
        return false;
    if (!entry)
        return error_set(err, ERR_NOT_FOUND, "it has no such image");
    scoped_json *config = document_read(archive, json_get_text(entry, "Config", ""), &digest, err);
    if (!config)
        return false;
    json_t *settings = json_object_get(config, "config");
    *image = (struct saved_image){.archive = archive,
                                  .settings = json_is_object(settings) ? json_incref(settings)
                                                                       : json_object(),
                                  .layers = json_incref(json_object_get(entry, "Layers"))};
    snprintf(image->id, sizeof image->id, "sha256:%s", digest.text);
    return true;
}

void saved_image_clear(struct saved_image *image)
{
    json_decref(image->settings);
    json_decref(image->layers);
    *image = (struct saved_image){0};
}

/* A layer is an archive within the archive. */
struct member {
    struct archive *reader;
    const atomic_bool *gives_up;
};

static la_ssize_t member_read(struct archive *layer, void *arg, const void **bytes)
{
    const struct member *member = arg;
    size_t size = 0;
    la_int64_t offset;
    int status = *member->gives_up ? ARCHIVE_FATAL
                                   : archive_read_data_block(member->reader, bytes, &size, &offset);

    if (status == ARCHIVE_OK || status == ARCHIVE_EOF)
        return (la_ssize_t)size;
    archive_set_error(layer, EIO, "it was cut short");
    return -1;
}

static bool layer_pass_run(const struct saved_image *image, const char *name, enum layer_pass pass,
                           int root, const atomic_bool *gives_up, struct error *err)
{
    scoped_reader reader = member_open(image->archive, name ? name : "", true, err);
    struct member member = {reader, gives_up};

    if (!reader)
        return false;
    scoped_reader layer = archive_read_new();
    archive_read_support_filter_gzip(layer);
    archive_read_support_filter_zstd(layer);
    archive_read_support_format_tar(layer);
    archive_read_support_format_empty(layer);
    if (archive_read_open(layer, &member, NULL, member_read, NULL) != ARCHIVE_OK)
        return error_set(err, ERR_INVALID, "a layer is damaged: %s", archive_error_string(layer));
    return layer_apply(layer, pass, root, err);
}

bool saved_image_unpack(const struct saved_image *image, int root, const atomic_bool *gives_up,
                        struct error *err)
{
    json_t *name;
    size_t index;

    json_array_foreach(image->layers, index, name) {
        for (enum layer_pass pass = 0; pass < LAYER_PASSES; pass++) {
            if (!layer_pass_run(image, json_string_value(name), pass, root, gives_up, err))
                return false;
        }
    }
    return true;
}
