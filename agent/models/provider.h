/* What a provider's file implements. To add one, write the file and list it in choose.c. */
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
    struct text text;
    struct arena *arena;     /* the finished message's */
    struct tool_calls calls; /* none until the provider's `finish` */
    json_t *pieces;          /* an array in which the provider gathers parts, blocks or calls */
    struct text content, reasoning; /* also the provider's to use */
    enum reply_end end;
    struct text end_reason; /* the server's words for it */
    struct token_count tokens;
    json_t *error; /* one that came inside the stream */
};

struct provider {
    const char *name;
    const char *model_prefix; /* lets a model's name alone choose the provider */
    const char *default_model, *default_base_url;
    const char *base_variable, *base_suffix;
    const char *key_variables[2];
    const char *fixed_header;

    /* The caller frees what these return. */
    char *(*url)(const struct model *model);
    char *(*key_header)(const struct model *model);
    json_t *(*encode)(const struct model *model, const struct conversation *conversation);

    /* Takes one event, or the whole reply of a server that does not stream. */
    void (*decode)(struct reply *reply, json_t *event);

    /* Adds the calls, and returns the turn to replay. */
    json_t *(*finish)(struct reply *reply);
};

extern const struct provider gemini_provider, openai_provider, ollama_provider, anthropic_provider;

void reply_add_text(struct reply *reply, const char *text);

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

/* Adds to a string field of the object, which may lack it. */
void field_append(json_t *object, const char *key, const char *more);

/* The message's raw turn if this model wrote it, else NULL. */
json_t *message_raw(const struct message *message, const struct model *model);

/* The message's images, or none if the model does not take any. */
struct message_images message_images(const struct message *message, const struct model *model);

/* Whether the conversation has a message at `index`, and it is a tool's. */
bool conversation_has_result(const struct conversation *conversation, size_t index);
