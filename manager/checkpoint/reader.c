/* A worker fills the next batch of the stream while the loop hands over the last. */
#include "common/log.h"
#include "common/wire/timer.h"
#include "manager/checkpoint/lineage.h"
#include "manager/checkpoint/stream.h"

enum { BATCH_BYTES = PIECE_MOST_BYTES + STREAM_HEAD_SIZE, BATCH_PIECES = 1024 };

struct batch {
    char *bytes;
    size_t size;
};

enum reader_state {
    READER_WORKING, /* its one step is under way */
    READER_HOLDING, /* what that step made waits to be handed over */
};

struct checkpoint_reader {
    struct step step;
    struct lineage *lineage;
    char *name;
    atomic_bool is_cancelled;

    /* The loop's. */
    struct checkpoint_reader_handler handler;
    void *arg;
    struct event *resumed;
    enum reader_state state;
    bool is_announced, is_paused;
    struct batch given;

    /* The step's, while it is under way. */
    struct manifest *manifest;
    struct checkpoint_facts facts; /* with no id until it is open */
    struct packs packs;
    uint32_t next_piece;
    struct batch filled;
    bool is_closed, has_failed;
    struct error err;
};

static bool reader_open(struct checkpoint_reader *reader)
{
    struct lineage *lineage = reader->lineage;

    lineage_load_keys(lineage);
    reader->manifest =
        manifest_open(lineage->folder, reader->name, &lineage->keys, NULL, &reader->err);
    if (!reader->manifest)
        return false;
    LIST_INSERT_HEAD(&lineage->being_read, reader->manifest, link);
    reader->facts = manifest_facts(reader->manifest);
    reader->packs = (struct packs){.folder = lineage->folder, .keys = &lineage->keys};
    return true;
}

static bool reader_fill(struct checkpoint_reader *reader)
{
    struct batch *batch = &reader->filled;
    uint32_t end = MIN(reader->next_piece + BATCH_PIECES, reader->manifest->summary.count);
    struct piece piece;

    if (!batch->bytes)
        batch->bytes = xrealloc(NULL, BATCH_BYTES);
    for (; reader->next_piece < end; reader->next_piece++) {
        char *head = batch->bytes + batch->size;

        if (!manifest_piece(reader->manifest, reader->next_piece, &piece, &reader->err))
            return false;
        if (batch->size + STREAM_HEAD_SIZE + piece.size > BATCH_BYTES)
            break;
        if (!packs_read(&reader->packs, &piece, head + STREAM_HEAD_SIZE, &reader->err))
            return false;
        head[0] = STREAM_NEW;
        memcpy(head + 1, &piece.size, sizeof piece.size);
        batch->size += STREAM_HEAD_SIZE + piece.size;
    }
    return true;
}

static void reader_close(struct checkpoint_reader *reader)
{
    if (reader->manifest)
        LIST_REMOVE(reader->manifest, link);
    manifest_close(reader->manifest);
    packs_close(&reader->packs);
    lineage_tidy(reader->lineage);
    reader->is_closed = true;
}

static void reader_run(struct step *step)
{
    struct checkpoint_reader *reader = (struct checkpoint_reader *)step;

    if (reader->is_closed)
        return;
    if (!reader->is_cancelled) {
        reader->has_failed = !((reader->manifest || reader_open(reader)) && reader_fill(reader));
        if (!reader->has_failed && reader->next_piece < reader->manifest->summary.count)
            return;
    }
    reader_close(reader);
}

static void reader_free(struct checkpoint_reader *reader)
{
    lineage_release(reader->lineage);
    event_free(reader->resumed);
    free(reader->given.bytes);
    free(reader->filled.bytes);
    free(reader->name);
    free(reader);
}

static void reader_submit(struct checkpoint_reader *reader)
{
    reader->state = READER_WORKING;
    lineage_submit(reader->lineage, &reader->step);
}

static void reader_give(struct checkpoint_reader *reader)
{
    struct batch batch = reader->filled;

    reader->filled = (struct batch){.bytes = reader->given.bytes};
    reader->given = batch;
    if (reader->is_closed)
        event_schedule(reader->resumed);
    else
        reader_submit(reader);
    reader->is_paused = true; /* first, since the handler may resume before it returns */
    if (reader->handler.data(batch.bytes, batch.size, reader->arg))
        reader->is_paused = false;
}

static void reader_end(struct checkpoint_reader *reader)
{
    if (reader->has_failed && reader->err.kind == ERR_CONFLICT)
        log_error("storage.unreadable", "problem", reader->err.text);
    reader->handler.done(reader->has_failed ? &reader->err : NULL, reader->arg);
    reader_free(reader);
}

/* Makes at most one call of the handler, which may cancel. */
static void reader_proceed(evutil_socket_t fd, short what, void *arg)
{
    struct checkpoint_reader *reader = arg;

    if (reader->state == READER_WORKING)
        return;
    if (reader->is_cancelled) {
        (reader->is_closed ? reader_free : reader_submit)(reader);
    } else if (*reader->facts.id && !reader->is_announced) {
        reader->is_announced = true;
        event_schedule(reader->resumed);
        reader->handler.opened(&reader->facts, reader->arg);
    } else if (reader->has_failed || !reader->filled.size) {
        reader_end(reader);
    } else if (!reader->is_paused) {
        reader_give(reader);
    }
}

static void reader_finish(struct step *step)
{
    struct checkpoint_reader *reader = (struct checkpoint_reader *)step;

    reader->state = READER_HOLDING;
    reader_proceed(-1, 0, reader);
}

struct checkpoint_reader *checkpoint_read(struct vault *vault,
                                          const struct checkpoint_address *address,
                                          const struct checkpoint_reader_handler *handler,
                                          void *arg)
{
    struct checkpoint_reader *reader = xcalloc(1, sizeof *reader);

    reader->step = (struct step){.run = reader_run, .finish = reader_finish};
    reader->lineage = lineage_hold(vault, address);
    reader->name = xstrdup(address->name);
    reader->handler = *handler;
    reader->arg = arg;
    reader->resumed = event_new(vault->base, -1, 0, reader_proceed, reader);
    reader_submit(reader);
    return reader;
}

void checkpoint_reader_resume(struct checkpoint_reader *reader)
{
    reader->is_paused = false;
    event_schedule(reader->resumed);
}

/* Even a closed one goes by way of a step, since vault_close() waits only for those. */
void checkpoint_reader_cancel(struct checkpoint_reader *reader)
{
    reader->is_cancelled = true;
    if (reader->state == READER_HOLDING)
        reader_submit(reader);
}
