/* The program that this sandbox was given: its files, kept where user code cannot reach them, and
 * how to run it. program_case.c runs it. */
#pragma once

#include "images/guest/channel.h"

bool program_is_loaded(void);

/* Writes its files afresh. If that fails, so does the stream. */
bool program_place(struct stream *stream);

/* The command line for these arguments. The caller frees the array, which borrows its strings. */
const char **program_argv(const json_t *arguments);

/* Whether a fork server would start as each case's own interpreter does, and is worth its start. */
bool program_suits_fork_server(const json_t *env);

/* A file in memory that nobody can change, open at its start; or -1, with errno set. */
int sealed_file(const char *name, const char *bytes, size_t size);
