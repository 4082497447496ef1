/* A language model behind any provider's API.
 *
 * A conversation is a JSON array of messages in our own form, which each provider translates:
 *
 *   {"role": "user", "text"}
 *   {"role": "assistant", "text", "calls": [{"id", "name", "arguments", "problem"?}],
 *    "model", "raw"?, "history_edited"?, "usage": {"input_tokens", "output_tokens"}}
 *   {"role": "tool", "id", "name", "text", "failed", "images"?: [{"mime", "base64"}]}
 *
 * "raw" is the turn as the provider sent it, signatures included; the model that wrote it gets it
 * back unchanged. "problem" says why a call's arguments could not be read. "history_edited" means
 * that something before the message has changed since it was written. */
#pragma once

#include "common/error.h"
#include "common/json.h"

struct model {
    const struct provider *provider;
    char *name, *label; /* "gemini-3-flash-preview"; the same after "gemini:" */
    char *base_url;
    char *key;                /* NULL for a server that needs none */
    const char *key_variable; /* where the key came from */
    struct http *http;
    /* These three change when the server refuses a request because of them. */
    bool sees_images, asks_for_usage, forbids_reasoning;
};

/* `choice` is "PROVIDER:NAME", "PROVIDER" or NULL. docs/agent.md gives the order in which it, the
 * environment, ./.env and agent.json decide. */
struct model *model_choose(const char *choice, struct error *err);

void model_release(struct model **model);
#define scoped_model __attribute__((cleanup(model_release))) struct model

bool message_has_role(const json_t *message, const char *role);

struct conversation {
    const char *system;
    const json_t *messages;
    const json_t *tools; /* [{"name", "description", "parameters"}] */
};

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
    MODEL_FAILED,   /* or interrupted */
};

/* Streams one reply, retrying what waiting can cure. The first three outcomes give the caller an
 * assistant message, if only for its usage; the others set `err`. */
enum model_outcome model_ask(struct model *model, const struct conversation *conversation,
                             const struct model_listener *listener, json_t **message,
                             struct error *err);
