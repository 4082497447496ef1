/* What to say after a name that is not known. */
#pragma once

struct advice {
    char text[400];
};

/* `did you mean "memory"?` if one of the NULL-ended `names` is spelt nearly as `word` is, and
 * otherwise `choose among cpus, memory, pids`. It ends a message: "unknown key; ADVICE". */
struct advice spelling_advice(const char *word, const char *const *names);

/* The same for a flag as it was typed, such as "--polcy=x". The names have no dashes before them.
 */
struct advice spelling_flag_advice(const char *flag, const char *const *names);
