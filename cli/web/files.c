/* Files that are dropped on the page, and what it takes from a thread. */
#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "cli/export_file.h"
#include "cli/web/web.h"
#include "clients/c/plotly.h"
#include "clients/c/save.h"
#include "common/paths.h"
#include "common/tokens.h"

char *web_data_folder(const struct visit *visit, struct error *err)
{
    const char *given = option_text(visit->web->call, "data");
    struct error not_yet;
    scoped_thread *thread = given ? NULL : visit_thread(visit, &not_yet);

    if (given)
        return xstrdup(given);
    if (thread && thread->data_folder)
        return xstrdup(thread->data_folder);
    return path_make_folders("data", 0777, err) ? xstrdup("data") : NULL;
}

static bool name_check(const char *name, struct error *err)
{
    bool is_plain = *name && *name != '.' && utf8_is_valid(name, strlen(name));

    for (const char *c = name; *c; c++)
        is_plain &= *c != '/' && (unsigned char)*c >= ' ';
    return is_plain ||
           error_set(
               err, ERR_INVALID,
               "the agent cannot see a file called \"%.200s\"; rename it, with no leading dot",
               name);
}

static bool piece_write(const char *path, struct span piece, int64_t offset, struct error *err)
{
    scoped_file *file = fopen(path, offset == 0 ? "wbe" : "abe");

    if (file && ftello(file) != offset)
        return error_set(err, ERR_CONFLICT, "a part of the file is missing; drop it again");
    return (file && fwrite(piece.bytes, 1, piece.size, file) == piece.size && fflush(file) == 0) ||
           error_set(err, ERR_UNAVAILABLE, "cannot write to the data folder: %s", strerror(errno));
}

/* A file that exists is kept, and the new one takes a numbered name. */
static bool drop_finish(struct visit *visit, const char *part, const char *wanted,
                        struct error *err)
{
    scoped_free char *path = save_reserve(wanted, err);

    if (!path)
        return false;
    if (rename(part, path) != 0) {
        error_set(err, ERR_UNAVAILABLE, "cannot write %s: %s", path, strerror(errno));
        unlink(path);
        return false;
    }
    json_object_del(visit->web->part_files, part);
    return visit_reply_json(visit, HTTP_OK, json_pack("{s:s}", "name", path_last_name(path)));
}

/* In pieces, since a request's body is held whole. The query's `id` is the same for each. */
bool web_drop(struct visit *visit, struct error *err)
{
    const char *name = visit_query(visit, "name"), *id = visit_query(visit, "id");
    scoped_free char *folder = name_check(name, err) ? web_data_folder(visit, err) : NULL;
    int64_t offset = visit_number(visit, "offset");
    struct span piece = visit_body(visit);
    struct stat status;

    if (!folder)
        return false;
    if (stat(folder, &status) == 0 && !S_ISDIR(status.st_mode))
        return error_set(
            err, ERR_INVALID,
            "the data is the one file %s; to add others, start again with --data FOLDER", folder);
    scoped_free char *part = xasprintf("%s/.%.16s.part", folder, token_sha256(id, strlen(id)).text);
    scoped_free char *wanted = xasprintf("%s/%s", folder, name);
    json_object_set_new_nocheck(visit->web->part_files, part, json_true());
    bool is_taken = piece_write(part, piece, offset, err) &&
                    (offset + (int64_t)piece.size < visit_number(visit, "size")
                         ? visit_reply_json(visit, HTTP_OK, json_object())
                         : drop_finish(visit, part, wanted, err));
    if (!is_taken)
        unlink(part);
    return is_taken;
}

/* What the tool at the query's `step` delivered, or else the copy of the file that was `made`. */
static char *download_path(const struct visit *visit, const struct thread *thread)
{
    size_t step = (size_t)visit_number(visit, "step");
    const char *copy = record_copy_of(thread->workspace, visit_query(visit, "made"));

    if (copy)
        return xasprintf("%s/%s", thread->folder, copy);
    return step < thread->step_count ? xstrdup_or_null(thread->steps[step].products.saved) : NULL;
}

bool web_download(struct visit *visit, struct error *err)
{
    scoped_thread *thread = visit_thread(visit, err);
    struct stat status;

    if (!thread)
        return false;
    scoped_free char *path = download_path(visit, thread);
    if (!path)
        return error_set(err, ERR_NOT_FOUND, "the thread has no such file; ask for it again");
    scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return error_set(err, ERR_NOT_FOUND, "%s is no longer there; ask for it again", path);
    if (status.st_size > 0) {
        if (evbuffer_add_file(evhttp_request_get_output_buffer(visit->http), fd, 0, status.st_size))
            return error_set(err, ERR_UNAVAILABLE, "cannot read %s", path);
        fd = -1;
    }
    return visit_reply_file(visit, span_of_text(""));
}

/* Sets `picture` to the one that the query names, and returns the thread that has it. */
static struct thread *picture_find(const struct visit *visit, struct kept_picture *picture,
                                   struct error *err)
{
    *picture = (struct kept_picture){visit_query(visit, "mime"), visit_query(visit, "copy")};
    return name_check(picture->copy, err) ? visit_thread(visit, err) : NULL;
}

bool web_result(struct visit *visit, struct error *err)
{
    struct kept_picture picture;
    scoped_thread *thread = picture_find(visit, &picture, err);

    return thread && visit_reply_json(visit, HTTP_OK, thread_read_bundle(thread, &picture));
}

/* As a file that opens by itself. */
bool web_chart(struct visit *visit, struct error *err)
{
    struct kept_picture picture;
    scoped_thread *thread = picture_find(visit, &picture, err);
    size_t size;

    if (!thread)
        return false;
    scoped_free char *bytes = thread_read_picture(thread, &picture, &size);
    if (!bytes)
        return error_set(err, ERR_NOT_FOUND, "the thread's copy of that chart is gone");
    if (!equal(picture.mime, PLOTLY_MIME))
        return visit_reply_file(visit, (struct span){bytes, size});
    scoped_free char *script = thread_read_plotly_script(thread, err);
    scoped_free char *page = script ? plotly_page(bytes, script) : NULL;
    return page && visit_reply_file(visit, span_of_text(page));
}

bool web_plotly(struct visit *visit, struct error *err)
{
    scoped_thread *thread = visit_thread(visit, err);
    scoped_free char *script = thread ? thread_read_plotly_script(thread, err) : NULL;

    return script && visit_reply_file(visit, span_of_text(script));
}

bool web_export(struct visit *visit, struct error *err)
{
    scoped_thread *thread = visit_thread(visit, err);
    scoped_free char *document = thread ? export_document(thread, visit_query(visit, "format"),
                                                          visit_number(visit, "interactive"), err)
                                        : NULL;

    return document && visit_reply_file(visit, span_of_text(document));
}
