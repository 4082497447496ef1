/* Reading a model server's error, in any provider's dialect. */
#pragma once

#include "agent/models/model.h"
#include "clients/c/http.h"

enum refusal_cure {
    CURE_NONE,
    CURE_WAIT,    /* for `*wait_ms` if the server named a time */
    CURE_ADAPTED, /* a setting of the model has changed; send the request again */
    CURE_SHORTEN, /* the conversation is too long */
    CURE_FORGET,  /* the reasoning that was sent back is no longer accepted */
};

/* `streamed` is an error that came inside a successful reply, or NULL. `err` gets the server's
 * reason and, where one is known, the fix. */
enum refusal_cure refusal_judge(struct model *model, const struct http_reply *reply,
                                json_t *streamed, bool sent_images, int64_t *wait_ms,
                                struct error *err);
