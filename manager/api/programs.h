/* What the doors that run programs share. */
#pragma once

#include "manager/api/api.h"
#include "manager/session/program.h"

/* An empty one, whose arena holds the request's JSON. */
struct program_request api_program_request(const struct http_request *request);

/* The required field "code", as a string. */
bool api_program_code(const json_t *body, struct span *code, struct error *err);

/* Decodes into the arena. `what` names the value in the error. */
bool api_base64_read(const json_t *text, const char *what, struct span *bytes, struct arena *arena,
                     struct error *err);

/* Takes the arena. With `problem`, it only refuses the request. Otherwise `done` gets the request
 * as its argument, and a client's leaving ends the program. */
void api_run_program(struct http_request *request, struct program_request *wanted,
                     const struct error *problem, program_done_fn *done);
