/* What a protocol's file implements. To add one, write the file and list it in choose.c. */
#pragma once

#include "agent/models/model.h"
#include "clients/c/text.h"

enum reply_end {
    REPLY_UNFINISHED,
    REPLY_COMPLETE,
    REPLY_CUT_OFF,
    REPLY_GARBLED,
    REPLY_REFUSED,
    REPLY_OVERFLOWED,
};

/* A reply while it arrives. */
struct reply {
    const struct model *model;
    const struct model_listener *listener;
    const json_t *request;
    struct text text;
    struct arena *arena;     /* the finished message's */
    struct tool_calls calls; /* none until the provider's `finish` */
    json_t *pieces;          /* an array in which the provider gathers parts, blocks or calls */
    struct text content, reasoning; /* also the provider's to use */
    const char *reasoning_field, *binding;
    enum reply_end end;
    struct text end_reason; /* the server's words for it */
    struct token_count tokens;
    json_t *error; /* one that came inside the stream */
};

/* An API, which several providers may speak. */
struct protocol {
    const char *title;
    /* Tells its raw turns from those that the same model wrote over another protocol. NULL for a
     * provider's first. */
    const char *raw_form;
    const char *fixed_header;
    const char *models_path; /* after the base URL */

    /* The caller frees what these return. */
    char *(*url)(const struct model *model);
    char *(*key_header)(const struct model *model);
    json_t *(*encode)(const struct model *model, const struct conversation *conversation);

    /* Takes one event, or the whole reply of a server that does not stream. */
    void (*decode)(struct reply *reply, json_t *event);

    /* Adds the calls, and returns the turn to replay. */
    json_t *(*finish)(struct reply *reply);
};

extern const struct protocol gemini_protocol, responses_protocol, chat_protocol, ollama_protocol,
    anthropic_protocol;

struct provider {
    const char *name;
    const struct protocol *protocol; /* unless choose.c knows better */
    const char *model_prefix;        /* lets a model's name alone choose the provider */
    const char *default_model, *default_base_url;
    const char *newer_model; /* to suggest if the server lists none */
    const char *base_variable, *base_suffix;
    const char *key_variables[2];
};

#define ANTHROPIC_TOKEN_VARIABLE "ANTHROPIC_AUTH_TOKEN"
#define OLLAMA_COMPATIBLE_PATH "/v1" /* which ends its base URL */
#define CHARTS_CAPTION "The charts that your code drew:"

void reply_add_text(struct reply *reply, const char *text);

/* The same, without the thinking that a local server may leave at the start. */
void reply_add_content(struct reply *reply, const char *content);

/* `arguments` is an object, JSON text or NULL. A missing or repeated id is replaced by one that
 * starts with INVENTED_ID. Returns the call, which borrows from the reply's arena. */
struct tool_call reply_add_call(struct reply *reply, const char *id, const char *name,
                                json_t *arguments);
#define INVENTED_ID "paddock_"

struct end_name {
    const char *name;
    enum reply_end end;
};

/* Looks `reason` up in a table whose last row has no name and gives the default. */
void reply_set_end(struct reply *reply, const char *reason, const struct end_name *names);

/* Whether the text has any of the signs, which end with NULL, without regard to case. */
bool mentions(const char *text, const char *const *signs);

bool has_type(const json_t *object, const char *type);

/* Pieces of a request that several protocols share. Each is new. */
char *bearer_header(const struct model *model);
json_t *call_arguments_text(const struct tool_call *call);
json_t *image_data_url(const struct message_image *image);
json_t *function_tools(const struct conversation *conversation);

/* Adds to a string field of the object, which may lack it. */
void field_append(json_t *object, const char *key, const char *more);

/* The message's raw turn if this model wrote it over this protocol, else NULL. */
json_t *message_raw(const struct message *message, const struct model *model);

/* The message's images, or none if the model does not take any. */
struct message_images message_images(const struct message *message, const struct model *model);

/* Whether the conversation has a message at `index`, and it is a tool's. */
bool conversation_has_result(const struct conversation *conversation, size_t index);
