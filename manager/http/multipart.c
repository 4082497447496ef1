#include "manager/http/multipart.h"

#include "manager/http/internal.h"

enum { PARSER_BUFFER = 64 * 1024 };

struct multipart {
    struct MHD_PostProcessor *processor;
    const struct multipart_handler *handler;
    void *arg;
    char *empty_name; /* of the present file, as it was sent, while it has no contents */
};

/* Undoes what browsers and HTTP libraries do to a name so that it can stand in quotes. */
static char *name_unescape(const char *name)
{
    static const struct {
        const char *sent;
        char meant;
    } escapes[] = {{"%22", '"'}, {"%0A", '\n'}, {"%0D", '\r'}, {"\\\\", '\\'}};
    char *plain = xcalloc(strlen(name) + 1, 1);

    for (char *end = plain; *name; end++) {
        size_t i = 0;
        while (i < COUNT_OF(escapes) && !starts_with(name, escapes[i].sent))
            i++;
        *end = *(i < COUNT_OF(escapes) ? &escapes[i].meant : name);
        name += i < COUNT_OF(escapes) ? strlen(escapes[i].sent) : 1;
    }
    return plain;
}

static enum MHD_Result piece_parsed(void *arg, enum MHD_ValueKind kind, const char *field,
                                    const char *name, const char *type, const char *encoding,
                                    const char *bytes, uint64_t offset, size_t size)
{
    struct multipart *parser = arg;

    if (!name)
        return MHD_YES;
    /* A new file shows only as offset 0, which repeats if its first piece was empty. */
    if (offset == 0 && !equal(name, parser->empty_name)) {
        scoped_free char *plain = name_unescape(name);
        parser->handler->file(plain, parser->arg);
    }
    free(parser->empty_name);
    parser->empty_name = offset + size == 0 ? xstrdup(name) : NULL;
    parser->handler->data(bytes, size, parser->arg);
    return MHD_YES;
}

struct multipart *multipart_new(struct http_request *request,
                                const struct multipart_handler *handler, void *arg,
                                struct error *err)
{
    struct multipart *parser = xcalloc(1, sizeof *parser);

    *parser = (struct multipart){.handler = handler, .arg = arg};
    parser->processor =
        MHD_create_post_processor(request->mhd, PARSER_BUFFER, piece_parsed, parser);
    if (parser->processor)
        return parser;
    free(parser);
    error_set(err, ERR_INVALID, "a multipart body's Content-Type must end with its boundary");
    return NULL;
}

bool multipart_feed(struct multipart *parser, const char *bytes, size_t size, struct error *err)
{
    return MHD_post_process(parser->processor, bytes, size) == MHD_YES ||
           error_set(err, ERR_INVALID, "the body is not valid multipart/form-data");
}

bool multipart_finish(struct multipart *parser, struct error *err)
{
    bool whole = MHD_destroy_post_processor(parser->processor) == MHD_YES;

    free(parser->empty_name);
    free(parser);
    return whole || error_set(err, ERR_INVALID,
                              "the multipart body ends before its last boundary; send it again");
}
