/* A conversation on disk: the folder STATE/threads/NAME, with thread.json and the copies of charts
 * and files that it names. */
#pragma once

#include "agent/models/message.h"
#include "agent/tools/products.h"
#include "agent/tools/workspace_record.h"
#include "common/error.h"

/* How much of a step the model is still given. See context.h. */
enum step_detail { STEP_WHOLE, STEP_SHORTENED, STEP_OMITTED };

/* A message, and what we know of it beside. */
struct step {
    struct message message;
    enum step_detail detail;
    bool is_automatic;             /* a user's message that we wrote */
    const char *news;              /* from the workspace, for the model; or NULL */
    const char *today, *listing;   /* of a question; each NULL if the model knew it already */
    struct tool_products products; /* of a tool's message */
    json_t *stored;                /* what it was loaded from, for thread_file.c; or NULL */
};

struct thread {
    char *name, *folder;
    int lock_fd;
    const char *created_at, *updated_at;             /* RFC 3339, or NULL */
    const char *data_folder, *instructions, *system; /* each may be NULL */
    const char *out_folder, *charts_folder;          /* absolute; or NULL */
    const char *software; /* Python and the packages that matter, with versions; or NULL */
    struct workspace_record *workspace;
    struct step *steps;
    size_t step_count;
    json_t *stored;     /* as a step's */
    struct arena arena; /* for every string that the thread and its steps point to */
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

/* Shows each thread that can be read to `visit`, in the order of their names. */
void thread_each(void (*visit)(const struct thread *thread, void *arg), void *arg);

/* This moves the steps, but nothing that they point to. */
void thread_append(struct thread *thread, const struct step *step);

/* Whether the user wrote it. */
bool step_is_question(const struct step *step);

/* A step with only the `today` and `listing` that were last told before the step at `end`. */
struct step thread_briefing(const struct thread *thread, size_t end);

/* The first question, or the thread's name. */
const char *thread_title(const struct thread *thread);

/* The step that answers a call of the assistant's step at `index`, or NULL. */
const struct step *thread_result(const struct thread *thread, size_t index, size_t call);

/* The index at which the run of tools' steps that ends the thread begins. */
size_t thread_newest_results(const struct thread *thread);

/* A new MIME bundle of a kept chart, table or page; empty if its copy is gone. */
json_t *thread_read_bundle(const struct thread *thread, const struct kept_picture *picture);

/* The script that draws its Plotly figures, which the caller frees. */
char *thread_read_plotly_script(const struct thread *thread, struct error *err);

/* The bytes of a picture, which the caller frees; NULL if its copy is gone. */
char *thread_read_picture(const struct thread *thread, const struct kept_picture *picture,
                          size_t *size);
