/* Files go to the sandbox one at a time, and the body is paused whenever a piece of it is waiting,
 * so the daemon holds little. Gzip is inflated only as fast as the sandbox stores it, which stops
 * when the workspace is full. */
#include "manager/api/upload.h"

#include <event2/buffer.h>
#include <sys/queue.h>
#include <zlib.h>

#include "manager/http/multipart.h"

enum { INFLATED_PIECE = 64 * 1024, MOST_FILES = 10000 };

struct part {
    char *path;
    struct evbuffer *unsent;
    STAILQ_ENTRY(part) link;
};

struct upload {
    struct http_request *request;
    struct upload_plan plan;
    struct token session_id;
    json_t *written;
    struct multipart *multipart;
    z_stream *gzip;
    struct evbuffer *compressed;
    bool gzip_is_whole, gzip_has_more;
    STAILQ_HEAD(, part) parts;
    struct part *last; /* the one that more of the body may belong to */
    size_t part_count;
    struct operation *operation; /* for the first part */
    bool awaits_sandbox, body_ended;
};

static void part_begin(const char *name, void *arg)
{
    struct upload *upload = arg;
    const struct upload_plan *plan = &upload->plan;
    char *path = plan->folder ? xasprintf("%s/%s", plan->folder, name)
                              : xstrdup(plan->path ? plan->path : name);

    upload->last = xcalloc(1, sizeof *upload->last);
    *upload->last = (struct part){.path = path, .unsent = evbuffer_new()};
    STAILQ_INSERT_TAIL(&upload->parts, upload->last, link);
    upload->part_count++;
}

static void part_add(const char *bytes, size_t size, void *arg)
{
    evbuffer_add(((struct upload *)arg)->last->unsent, bytes, size);
}

static void part_drop_first(struct upload *upload)
{
    struct part *part = STAILQ_FIRST(&upload->parts);

    STAILQ_REMOVE_HEAD(&upload->parts, link);
    evbuffer_free(part->unsent);
    free(part->path);
    free(part);
}

static void upload_free(void *arg)
{
    struct upload *upload = arg;
    struct error ignored;

    if (upload->operation)
        operation_cancel(upload->operation);
    if (upload->multipart)
        multipart_finish(upload->multipart, &ignored);
    if (upload->gzip) {
        inflateEnd(upload->gzip);
        evbuffer_free(upload->compressed);
    }
    while (!STAILQ_EMPTY(&upload->parts))
        part_drop_first(upload);
    json_decref(upload->plan.attributes);
    json_decref(upload->written);
    free(upload->gzip);
    free(upload);
}

static void upload_fail(struct upload *upload, const struct error *err)
{
    struct http_request *request = upload->request;

    upload_free(upload);
    http_reply_error(request, err);
}

/* Inflates one piece. A body may be several gzip members, one after another. */
static bool gzip_advance(struct upload *upload, struct part *part, struct error *err)
{
    unsigned char piece[INFLATED_PIECE];
    z_stream *gzip = upload->gzip;
    size_t size = evbuffer_get_length(upload->compressed);

    if (upload->gzip_is_whole)
        inflateReset(gzip);
    gzip->next_in = evbuffer_pullup(upload->compressed, -1);
    gzip->avail_in = (uInt)size;
    gzip->next_out = piece;
    gzip->avail_out = sizeof piece;
    int status = inflate(gzip, Z_NO_FLUSH);
    evbuffer_drain(upload->compressed, size - gzip->avail_in);
    evbuffer_add(part->unsent, piece, sizeof piece - gzip->avail_out);
    upload->gzip_is_whole = status == Z_STREAM_END;
    upload->gzip_has_more = gzip->avail_in > 0 || (gzip->avail_out == 0 && status == Z_OK);
    gzip->next_out = NULL;
    return status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR ||
           error_set(err, ERR_INVALID, "the body is not valid gzip: %s",
                     gzip->msg ? gzip->msg : "it is damaged");
}

static bool upload_advance(struct upload *upload);

static void part_drained(void *arg)
{
    ((struct upload *)arg)->awaits_sandbox = false;
    upload_advance(arg);
}

static void part_stored(const struct file_entry *entry, const struct error *err, void *arg)
{
    struct upload *upload = arg;
    struct error early;

    upload->operation = NULL;
    if (err || STAILQ_FIRST(&upload->parts) == upload->last) {
        error_set(&early, ERR_INTERNAL, "the sandbox did not wait for the whole file");
        upload_fail(upload, err ? err : &early);
        return;
    }
    json_array_append_new(upload->written, upload->plan.describe(entry));
    part_drop_first(upload);
    part_drained(upload);
}

static bool part_open(struct upload *upload, const struct part *part, struct error *err)
{
    static const struct upload_handler handler = {.drained = part_drained, .done = part_stored};
    struct http_request *request = upload->request;
    struct file_request file = {.caller = api_caller(request),
                                .path = part->path,
                                .anywhere = true,
                                .attributes = upload->plan.attributes};
    bool is_the_body = upload->part_count == 1 && !upload->multipart && !upload->gzip;

    file.session =
        session_find(api_of(request)->sessions, file.caller, upload->session_id.text, err);
    if (file.session)
        upload->operation =
            file_write(&file, is_the_body && !upload->body_ended ? http_body_length(request) : -1,
                       &handler, upload, err);
    return upload->operation != NULL;
}

/* Sends what the first part holds, and ends it if it is whole. */
static bool part_send(struct upload *upload, struct part *part, struct error *err)
{
    size_t size = evbuffer_get_length(part->unsent);

    if (!upload->operation && !part_open(upload, part, err))
        return false;
    if (size > 0) {
        upload->awaits_sandbox =
            !operation_write(upload->operation, evbuffer_pullup(part->unsent, -1), size);
        evbuffer_drain(part->unsent, size);
    }
    if (part != upload->last && !upload->awaits_sandbox) {
        operation_end(upload->operation);
        upload->awaits_sandbox = true;
    }
    return true;
}

/* True if it wants more of the body. Otherwise the upload may be gone. */
static bool upload_advance(struct upload *upload)
{
    struct error err;

    while (!upload->awaits_sandbox && !STAILQ_EMPTY(&upload->parts)) {
        struct part *part = STAILQ_FIRST(&upload->parts);
        if ((upload->gzip && upload->gzip_has_more && !gzip_advance(upload, part, &err)) ||
            !part_send(upload, part, &err)) {
            upload_fail(upload, &err);
            return false;
        }
        if (!upload->gzip_has_more)
            break;
    }
    if (upload->body_ended && STAILQ_EMPTY(&upload->parts)) {
        json_t *written = upload->written;
        http_reply_json(upload->request, 200,
                        json_incref(upload->plan.takes_one ? json_array_get(written, 0) : written));
        upload_free(upload);
        return false;
    }
    if (!upload->awaits_sandbox)
        http_body_resume(upload->request);
    return !upload->awaits_sandbox;
}

static bool part_count_check(const struct upload *upload, struct error *err)
{
    if (upload->part_count > 1 && upload->plan.takes_one)
        return error_set(err, ERR_INVALID, "the form holds several files; send one to a request");
    if (upload->part_count > 1 && upload->plan.path)
        return error_set(
            err, ERR_INVALID,
            "the query's `path` names one file, and the form holds more; leave it out, "
            "and give each its path as its file name");
    return upload->part_count <= MOST_FILES ||
           error_set(err, ERR_INVALID, "one request may write at most %d files", MOST_FILES);
}

static bool body_data(const char *bytes, size_t size, void *arg)
{
    struct upload *upload = arg;
    struct error err;

    if (upload->gzip) {
        evbuffer_add(upload->compressed, bytes, size);
        upload->gzip_has_more = true;
    } else if (!upload->multipart) {
        part_add(bytes, size, upload);
    } else if (!multipart_feed(upload->multipart, bytes, size, &err) ||
               !part_count_check(upload, &err)) {
        upload_fail(upload, &err);
        return false;
    }
    return upload_advance(upload);
}

static bool body_check_whole(struct upload *upload, struct error *err)
{
    struct multipart *multipart = upload->multipart;

    upload->multipart = NULL;
    if (multipart && !multipart_finish(multipart, err))
        return false;
    if (upload->gzip && !upload->gzip_is_whole)
        return error_set(err, ERR_INVALID, "the gzip body ends early; send it again");
    return upload->part_count > 0 ||
           error_set(err, ERR_INVALID, "the form holds no file; send each with a file name");
}

static void body_end(void *arg)
{
    struct upload *upload = arg;
    struct error err;

    if (!body_check_whole(upload, &err)) {
        upload_fail(upload, &err);
        return;
    }
    upload->body_ended = true;
    upload->last = NULL;
    upload_advance(upload);
}

static bool upload_prepare(struct upload *upload, struct error *err)
{
    static const struct multipart_handler handler = {part_begin, part_add};
    struct http_request *request = upload->request;
    const char *encoding = http_header(request, "Content-Encoding");
    bool is_form = starts_with(http_header(request, "Content-Type"), "multipart/form-data");
    bool is_gzip = equal(encoding, "gzip") && !is_form;

    if (encoding && !is_gzip && !equal(encoding, "identity"))
        return error_set(err, ERR_INVALID,
                         "only gzip is understood, and only for an application/octet-stream body");
    if (is_form) {
        upload->multipart = multipart_new(request, &handler, upload, err);
        return upload->multipart != NULL;
    }
    if (upload->plan.folder)
        return error_set(err, ERR_INVALID, "send the file in a multipart/form-data body");
    if (!upload->plan.path)
        return error_set(err, ERR_INVALID, "name the file in the query's `path`");
    part_begin(upload->plan.path, upload);
    if (is_gzip) {
        upload->gzip = xcalloc(1, sizeof *upload->gzip);
        upload->compressed = evbuffer_new();
        if (inflateInit2(upload->gzip, MAX_WBITS + 16) != Z_OK) /* 16 asks for gzip's header */
            abort();
    }
    return true;
}

void api_upload(struct http_request *request, const struct session *session,
                const struct upload_plan *plan)
{
    static const struct http_body_handler handler = {body_data, body_end};
    struct upload *upload = xcalloc(1, sizeof *upload);
    struct error err;

    *upload = (struct upload){.request = request, .plan = *plan, .written = json_array()};
    copy_text(upload->session_id.text, sizeof upload->session_id.text, session_id(session));
    json_incref(plan->attributes);
    STAILQ_INIT(&upload->parts);
    if (upload_prepare(upload, &err)) {
        http_on_abandoned(request, upload_free, upload);
        http_body_accept(request, &handler, upload);
    } else {
        upload_fail(upload, &err);
    }
}
