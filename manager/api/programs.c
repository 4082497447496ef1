#include "manager/api/programs.h"

#include "manager/api/fields.h"

struct program_request api_program_request(const struct http_request *request)
{
    struct program_request wanted = {0};

    arena_hold(&wanted.arena, http_json(request));
    return wanted;
}

bool api_program_code(const json_t *body, struct span *code, struct error *err)
{
    json_t *text = NULL;
    bool valid =
        field_required(body, "code", err) && field_json(body, "code", JSON_STRING, &text, err);

    *code = span_of_json(text);
    return valid;
}

bool api_base64_read(const json_t *text, const char *what, struct span *bytes, struct arena *arena,
                     struct error *err)
{
    bytes->bytes = arena_adopt(arena, json_base64_decode(text, &bytes->size));
    return bytes->bytes ||
           error_set(err, ERR_INVALID, "%.200s must be in base64, with padding", what);
}

static void program_abandoned(void *arg)
{
    program_cancel(arg);
}

void api_run_program(struct http_request *request, struct program_request *wanted,
                     const struct error *problem, program_done_fn *done)
{
    struct error err;

    if (api_refused(request, problem)) {
        arena_clear(&wanted->arena);
        return;
    }
    struct program *program =
        program_start(api_of(request)->sessions, api_caller(request), wanted, done, request, &err);
    if (program)
        http_on_abandoned(request, program_abandoned, program);
    else
        http_reply_error(request, &err);
}
