/* A conversation in our own form, which each provider translates. A message owns nothing. */
#pragma once

#include "common/json.h"

enum message_role { ROLE_USER, ROLE_ASSISTANT, ROLE_TOOL };

struct tool_call {
    const char *id, *name;
    json_t *arguments;   /* an object */
    const char *problem; /* why the arguments could not be read; or NULL */
};

struct tool_calls {
    struct tool_call *items;
    size_t count;
};

struct message_image {
    const char *mime, *base64;
};

struct message_images {
    struct message_image *items;
    size_t count;
};

struct token_count {
    int64_t input, output;
};

struct message {
    enum message_role role;
    const char *text; /* never NULL */

    /* The assistant's */
    struct tool_calls calls;
    const char *model; /* the label of the one that wrote it */
    /* The turn as the provider sent it, signatures included; or NULL. The model that wrote it gets
     * it back unchanged. */
    json_t *raw;
    const char *raw_form; /* the protocol's name for the form of `raw`; or NULL */
    const char *binding;  /* a digest of all that a signed turn followed; or NULL */
    bool history_edited;  /* its reasoning is void, since something before it has changed */
    struct token_count tokens;

    /* A tool's */
    const char *call_id, *tool;
    bool failed;
    struct message_images images;
};

struct conversation {
    const char *system;
    const struct message *messages;
    size_t message_count;
    const json_t *tools; /* [{"name", "description", "parameters": a JSON schema}] */
};
