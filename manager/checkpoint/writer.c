/* The loop's side of a write: it turns calls into steps on a draft, and their ends into callbacks.
 */
#include <event2/buffer.h>

#include "common/units.h"
#include "manager/checkpoint/draft.h"

enum { FEED_BYTES = 1 << 20, FEEDS_AHEAD = 2 };

enum task_kind { TASK_BEGIN, TASK_FEED, TASK_COMMIT, TASK_ABANDON };

struct task {
    struct step step;
    struct checkpoint_writer *writer;
    enum task_kind kind;
    bool has_ended; /* it was this one that closed the draft */
    size_t size;
    unsigned char bytes[];
};

struct checkpoint_writer {
    atomic_bool is_abandoned;

    /* The loop's. */
    struct checkpoint_writer_handler handler;
    void *arg;
    struct evbuffer *input; /* gathers while the workers are behind */
    size_t tasks;
    bool is_committed, is_gone;

    /* The steps'. The loop reads a result only after the step that set it. */
    struct draft draft;
    struct checkpoint_facts facts, base_facts, landed_facts;
    bool is_closed, has_failed;
    struct error err;
};

static bool task_perform(struct task *task)
{
    struct checkpoint_writer *writer = task->writer;
    struct draft *draft = &writer->draft;

    switch (task->kind) {
    case TASK_BEGIN:
        if (!draft_begin(draft, &writer->err))
            return false;
        writer->facts = manifest_facts(draft->manifest);
        if (draft->base)
            writer->base_facts = manifest_facts(draft->base);
        return true;
    case TASK_FEED:
        return draft_add(draft, task->bytes, task->size, &writer->err);
    case TASK_COMMIT:
        writer->landed_facts = manifest_facts(draft->manifest);
        return draft_commit(draft, &writer->err);
    default:
        return false;
    }
}

static void task_run(struct step *step)
{
    struct task *task = (struct task *)step;
    struct checkpoint_writer *writer = task->writer;

    if (writer->is_closed)
        return;
    writer->has_failed = writer->is_abandoned || !task_perform(task);
    if (writer->has_failed || task->kind == TASK_COMMIT) {
        draft_close(&writer->draft);
        writer->is_closed = task->has_ended = true;
    }
}

static void task_finish(struct step *step);

static void task_submit(struct checkpoint_writer *writer, enum task_kind kind, size_t size)
{
    struct task *task = xrealloc(NULL, sizeof *task + size);

    *task = (struct task){.step = {.run = task_run, .finish = task_finish},
                          .writer = writer,
                          .kind = kind,
                          .size = size};
    evbuffer_remove(writer->input, task->bytes, size);
    writer->tasks++;
    lineage_submit(writer->draft.lineage, &task->step);
}

static void writer_feed(struct checkpoint_writer *writer)
{
    while (evbuffer_get_length(writer->input) &&
           (writer->is_committed || writer->tasks < FEEDS_AHEAD))
        task_submit(writer, TASK_FEED, MIN(evbuffer_get_length(writer->input), FEED_BYTES));
}

static void task_report(const struct task *task)
{
    struct checkpoint_writer *writer = task->writer;

    if (task->has_ended) {
        writer->is_gone = true;
        writer->handler.done(writer->has_failed ? NULL : &writer->landed_facts,
                             writer->has_failed ? &writer->err : NULL, writer->arg);
    } else if (task->kind == TASK_BEGIN) {
        writer->handler.ready(writer->facts.id,
                              *writer->base_facts.id ? writer->base_facts.id : NULL, writer->arg);
    } else {
        writer->handler.consumed(task->size, writer->arg);
    }
}

static void task_finish(struct step *step)
{
    scoped_free struct task *task = (struct task *)step;
    struct checkpoint_writer *writer = task->writer;

    if (!writer->is_gone)
        task_report(task);
    writer->tasks--;
    if (!writer->is_gone) {
        writer_feed(writer);
    } else if (!writer->tasks) {
        lineage_release(writer->draft.lineage);
        evbuffer_free(writer->input);
        free(writer->draft.name);
        free(writer->draft.base_name);
        free(writer);
    }
}

struct checkpoint_writer *checkpoint_write(struct vault *vault,
                                           const struct checkpoint_order *order,
                                           const struct checkpoint_writer_handler *handler,
                                           void *arg)
{
    struct checkpoint_writer *writer = xcalloc(1, sizeof *writer);

    writer->handler = *handler;
    writer->arg = arg;
    writer->input = evbuffer_new();
    writer->draft = (struct draft){.lineage = lineage_hold(vault, &order->address),
                                   .name = xstrdup(order->address.name),
                                   .base_name = xstrdup_or_null(order->base),
                                   .began_ms = wall_ms(),
                                   .most_bytes = order->most_bytes,
                                   .limits = order->limits};
    task_submit(writer, TASK_BEGIN, 0);
    return writer;
}

void checkpoint_writer_add(struct checkpoint_writer *writer, const void *bytes, size_t size)
{
    evbuffer_add(writer->input, bytes, size);
    writer_feed(writer);
}

void checkpoint_writer_commit(struct checkpoint_writer *writer)
{
    writer->is_committed = true;
    writer_feed(writer);
    task_submit(writer, TASK_COMMIT, 0);
}

void checkpoint_writer_cancel(struct checkpoint_writer *writer)
{
    writer->is_gone = true;
    if (writer->is_committed)
        return;
    writer->is_abandoned = true;
    task_submit(writer, TASK_ABANDON, 0);
}
