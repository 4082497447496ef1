/* For a request that is of no use until all of its data has come. */
#pragma once

#include "images/guest/channel.h"

/* Replies, or adopts the stream. `request` and `bytes` last only for the call. */
typedef void gathered_fn(struct stream *stream, json_t *request, const char *bytes, size_t size);

/* Adopts the stream until its data ends. If it closes before that, `gathered` never runs. */
void stream_gather(struct stream *stream, json_t *request, gathered_fn *gathered);
