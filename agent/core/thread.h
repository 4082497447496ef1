/* A conversation on disk: the folder STATE/threads/NAME, with thread.json and the copies of charts
 * and files that it names. thread.json is
 *
 *   {"version": 1, "created_at", "updated_at", "data_folder", "instructions"?, "system",
 *    "sandbox": see workspace.h, "messages": see model.h and tool.h}
 *
 * A message may also have "news" (from the workspace, for the model), "automatic" (a user message
 * that we wrote), and "shortened" or "omitted" (see context.h). */
#pragma once

#include "common/error.h"
#include "common/json.h"

struct thread {
    char *name, *folder;
    json_t *document;
    json_t *messages; /* in the document */
    int lock_fd;
};

/* Continues the thread, or starts it; with no name, under a new one. No other process can open it
 * until it is released. */
struct thread *thread_open(const char *name, struct error *err);

/* Reads a thread that exists, even one in use. */
struct thread *thread_read(const char *name, struct error *err);

bool thread_save(struct thread *thread, struct error *err);

/* Deletes an open thread's files. */
bool thread_erase(struct thread *thread, struct error *err);

/* A thread that was never saved leaves nothing behind. */
void thread_release(struct thread **thread);
#define scoped_thread __attribute__((cleanup(thread_release))) struct thread

/* [{"name", "updated_at", "questions", "title"}], by name. */
json_t *thread_list(void);

/* Whether the user wrote the message. */
bool thread_is_question(const json_t *message);

/* The first question, or the thread's name. */
const char *thread_title(const struct thread *thread);

/* The tool message that answers a call of the assistant message at `index`, or NULL. */
const json_t *thread_result(const struct thread *thread, size_t index, size_t call);

/* The bytes of a chart, which the caller frees; NULL if its copy is gone. */
char *thread_read_chart(const struct thread *thread, const json_t *chart, size_t *size);
