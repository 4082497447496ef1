/* Sizes, durations and times, as people write and read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returned by value, so `size_text(n).text` can be an argument of printf. */
struct unit_text {
    char text[40];
};

/* Decimal digits alone, with a value from `least` to `most`. */
bool integer_parse(const char *text, int64_t least, int64_t most, int64_t *value);

/* "512MiB", "1.5GiB", "200MB" or "4096": B, KiB, MiB, GiB, TiB, KB, MB, GB and TB. */
bool size_parse(const char *text, int64_t *bytes);
struct unit_text size_text(int64_t bytes);

/* "250ms", "30s", "1.5h" or "1h30m": ms, s, m, h and d. A bare number is refused. */
bool duration_parse(const char *text, int64_t *ms);
struct unit_text duration_text(int64_t ms);

/* Milliseconds since 1970, and RFC 3339. The parser also takes a date alone, as midnight UTC. */
int64_t wall_ms(void);
bool time_parse(const char *text, int64_t *ms);
struct unit_text time_text(int64_t ms);
