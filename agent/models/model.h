/* A language model behind any provider's API. */
#pragma once

#include "agent/models/message.h"
#include "common/arena.h"
#include "common/error.h"

struct model {
    const struct provider *provider;
    const struct protocol *protocol;
    const struct protocol *other_protocol; /* to turn to if the server asks for it; or NULL */
    char *name, *label;                    /* "gemini-3-flash-preview"; the same after "gemini:" */
    char *base_url;
    char *key;                /* NULL for a server that needs none */
    const char *key_variable; /* where the key came from */
    struct http *http;
    /* These change when the server refuses a request because of them. */
    bool sees_images, asks_for_usage, asks_for_cache, forbids_reasoning;
};

/* `choice` is "PROVIDER:NAME", "PROVIDER" or NULL. docs/agent.md gives the order in which it, the
 * environment, ./.env and agent.json decide. */
struct model *model_choose(const char *choice, struct error *err);

/* Such as "Chat Completions". */
const char *model_protocol_title(const struct model *model);

void model_release(struct model **model);
#define scoped_model __attribute__((cleanup(model_release))) struct model

struct model_listener {
    void (*on_text)(const char *text, size_t length, void *arg);
    void (*on_retry)(const char *why, void *arg); /* the text so far is void */
    void *arg;
};

enum model_outcome {
    MODEL_REPLIED,
    MODEL_CUT_OFF,  /* by its output limit; the message keeps the text and has no calls */
    MODEL_EMPTY,    /* no text and no calls, or a call that the server could not read */
    MODEL_OVERFLOW, /* the conversation does not fit its context */
    MODEL_STALE,    /* it no longer accepts the reasoning of its earlier replies */
    MODEL_FAILED,   /* or interrupted */
};

/* Streams one reply, retrying what waiting can cure. The first three outcomes give the caller an
 * assistant message that borrows from the arena, if only for its count of tokens; the others set
 * `err`. */
enum model_outcome model_ask(struct model *model, const struct conversation *conversation,
                             const struct model_listener *listener, struct arena *arena,
                             struct message *message, struct error *err);
