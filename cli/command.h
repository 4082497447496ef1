/* Commands as data. One table drives parsing, --help, the manual page and bash completion. */
#pragma once

#include "clients/c/client.h"

enum option_kind {
    OPTION_TEXT,
    OPTION_FLAG,
    OPTION_COUNT, /* a whole number above zero */
    OPTION_LIST,  /* text that may be given many times */
};

struct option_spec {
    const char *name;  /* NULL ends the table */
    const char *value; /* what help calls it */
    const char *help;  /* NULL hides this option and those after it */
    enum option_kind kind;
    char letter;
};

#define JSON_OPTION                                                                                \
    {                                                                                              \
        "json", NULL, "Print JSON", OPTION_FLAG, 0                                                 \
    }

struct invocation {
    const struct command *command;
    json_t *options;
    char **operands;
    int operand_count;
    struct client *client; /* if the command uses the daemon */
    int exit_code;         /* for a command that did its work and has bad news */
};

enum { MAX_OPTIONS = 24 };

struct command {
    const char *name;     /* "run", or a group and a verb: "key create" */
    const char *operands; /* as help shows them, or NULL */
    const char *summary, *details, *example;
    int least_operands, most_operands;
    bool uses_daemon;
    struct option_spec options[MAX_OPTIONS];
    bool (*run)(struct invocation *call, struct error *err);
};

/* In the order of help, ended by NULL. A group's name alone means its first command. */
extern const struct command *const commands[];

/* The command that the first one or two words name. `*used` says how many did. */
const struct command *command_find(char **words, int count, int *used, struct error *err);

/* Whether two commands' names begin with the same word. */
bool command_shares_group(const struct command *command, const struct command *other);

/* `argv[0]` is skipped. With --help, that flag is set and the operands are not checked. */
bool invocation_parse(struct invocation *call, int argc, char **argv, struct error *err);

/* NULL, false, the fallback and NULL, for an option that was not given. */
const char *option_text(const struct invocation *call, const char *name);
bool option_flag(const struct invocation *call, const char *name);
int64_t option_count(const struct invocation *call, const char *name, int64_t fallback);
const json_t *option_list(const struct invocation *call, const char *name);

/* Reads a time such as 12h. `*seconds` stays as it is if the option was not given. */
bool option_seconds(const struct invocation *call, const char *name, int64_t *seconds,
                    struct error *err);

/* The text of a file, or of standard input for "-". The caller frees it. */
char *operand_read_text(const char *path, struct error *err);

enum exit_code {
    EXIT_BAD_NEWS = 1, /* the code raised an error, or a check failed */
    EXIT_BAD_INPUT = 2,
    EXIT_REFUSED = 3,
    EXIT_MISSING = 4,
    EXIT_LIMIT = 5,
    EXIT_UNAVAILABLE = 6,
    /* As a shell reports these ends of a program of its own. */
    EXIT_TIMEOUT = 124,
    EXIT_INTERRUPTED = 130,
    EXIT_OUT_OF_MEMORY = 137,
    EXIT_CRASHED = 139,
};
