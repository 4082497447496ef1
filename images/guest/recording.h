/* The end of a command's two outputs, kept for whoever follows it later. Those of the newest
 * commands that have ended are kept too, with their replies. */
#pragma once

#include "images/guest/channel.h"

struct recording;

/* Keeps the last `limit` bytes of each output. */
struct recording *recording_new(size_t limit);

/* `index` is 0 for standard output, and 1 for standard error. */
void recording_add(struct recording *recording, int index, const char *bytes, size_t size);

/* Whether nothing has been dropped. */
bool recording_is_whole(const struct recording *recording);

/* Sends what credit allows, from `sent`, which starts at {0}. True once all is sent. Until then,
 * nothing may be added. */
bool recording_replay(const struct recording *recording, struct stream *stream, size_t sent[2]);

/* Takes the recording and both objects, to answer later followers of `pid` with. */
void recording_finish(struct recording *recording, pid_t pid, json_t *first_event, json_t *reply);

/* If that of `pid` is still kept, adopts the stream to replay it, and returns true. */
bool recordings_follow(int64_t pid, struct stream *stream);

/* For a pid that a new command has been given. */
void recordings_forget(pid_t pid);
