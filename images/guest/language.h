/* The image's languages. Each is a folder, /opt/paddock/kernels/NAME, whose kernel.json says how to
 * start its kernel and how to word its endings. docs/channel.md has the fields. */
#pragma once

#include "images/guest/guest.h"

/* These last as long as the guest. */
struct language {
    const char *name;
    json_t *command;       /* an array of strings */
    json_t *read_at_start; /* prefixes of variables' names; or NULL */
    json_t *packages;      /* the folders of the image's and the user's; or NULL */
    json_t *programs;      /* its runners, by name; or NULL */
    json_t *wording;
    bool has_snapshot; /* the policy's snapshot is of this language's kernel */
    bool is_carried;   /* its kernel can save and load its variables, and keep a standby */
    bool has_shell;    /* its kernel's child is a part of it, and no process of the user's */
};

/* False, with the reason on standard error, if a manifest is unusable or not just one language is
 * the default. */
bool languages_load(void);

const struct language *language_default(void);

/* NULL if there is none. */
const struct language *language_find(const char *name);

/* A new array of names: the default, then the others in order. */
json_t *languages_describe(void);

/* A runner is a way to run a program, as in "programs". Borrowed; NULL if no language has it. */
const json_t *runner_find(const char *name);

/* A new array of their names. */
json_t *runners_describe(void);

/* Whether the session sets a variable that the language reads only as it starts. Its kernels then
 * start with the session's environment, and from no snapshot. */
bool language_needs_session_environment(const struct language *language);

/* Whether the user has installed another version of a package that the image has. */
bool language_has_replaced_packages(const struct language *language);

/* Either of those two: a kernel from the pool or from a snapshot will not do. */
bool language_needs_own_start(const struct language *language);

/* Whether the guest was given a folder of snapshots, and has yet to be told which to use. */
bool languages_await_snapshot(void);

/* Only while it does. `choice` is a file's name there, or NULL or null for none. Otherwise false.
 */
bool languages_choose_snapshot(const json_t *choice);

/* The file to restore its next kernel from; or NULL. */
const char *language_snapshot(const struct language *language);

/* Its later kernels start afresh. False if they already did. */
bool language_give_up_snapshot(const struct language *language);
