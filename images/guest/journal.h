/* A record of output, events and a final reply, which any number of streams can follow from its
 * start, each at the pace of its own credit. The writer bounds its size. */
#pragma once

#include "images/guest/channel.h"

struct journal;

struct journal *journal_new(void);

/* Gives up the writer's reference. The journal lasts until its followers are done. */
void journal_release(struct journal *journal);

/* FRAME_DATA or FRAME_STDERR, which must be valid UTF-8 and is split only between characters;
 * or FRAME_EVENT, for one whole JSON object of any size. */
void journal_add(struct journal *journal, enum frame_type type, const char *bytes, size_t size);

/* Both take their JSON. */
void journal_add_event(struct journal *journal, json_t *event);
void journal_finish(struct journal *journal, json_t *reply);

/* Adopts the stream, and replies to it at the journal's end. */
void journal_follow(struct journal *journal, struct stream *stream);

size_t journal_size(const struct journal *journal);
