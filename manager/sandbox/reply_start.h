/* The checked reading of a guest's reply to `context.ready`, which ends a sandbox's start. */
#pragma once

#include "common/error.h"
#include "common/wire/json.h"

enum { PROBLEM_SIZE = 256 };

/* The kernels in a sandbox's image. A name has only lower-case letters, digits, `-` and `_`. */
struct languages {
    size_t count;
    char names[8][32];
};

/* What the guest reported when its first kernel was ready, before any user code had run. */
struct sandbox_baseline {
    int64_t memory_bytes, cpu_us;
    struct languages languages;
    bool measures_disk;
    bool lacks_loopback;                 /* it refuses every IP socket */
    char problem[PROBLEM_SIZE];          /* why a preload failed; or empty */
    char snapshot_problem[PROBLEM_SIZE]; /* why it could not use its snapshot; or empty */
};

/* Numbers are brought into range and texts made valid. It fails only for a bad `languages`. */
bool reply_read_start(const json_t *reply, struct sandbox_baseline *baseline, struct error *err);

/* Reads a list of names. NULL, from a guest that is too old to send one, means python and bash. */
bool reply_read_languages(const json_t *list, struct languages *languages, struct error *err);

/* The reverse: a new list of the names. */
json_t *languages_describe(const struct languages *languages);
