/* Stored files and variables: opaque, compressed, encrypted and counted.
 *
 * A checkpoint is a list of pieces, which a guest cuts as it likes (docs/channel.md). Nothing here
 * looks inside one. Checkpoints of one lineage share equal pieces; no others do.
 *
 * The disk is used from other threads. Callbacks run from the loop, never from inside the call that
 * they were given to, and not at all after a cancel. Any of them may cancel. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

#include "common/error.h"

enum { CHECKPOINT_ID_DIGITS = 32 };

struct vault;
struct checkpoint_writer;
struct checkpoint_reader;

/* Strings are copied. A lineage and a name are ids of the daemon's making. */
struct checkpoint_address {
    const char *tenant, *lineage, *name;
    const char *user; /* whom it counts against, the same for all of a lineage; or NULL */
};

/* In bytes on the disk; 0 for none. */
struct storage_limits {
    int64_t tenant, user;
};

struct checkpoint_facts {
    char id[CHECKPOINT_ID_DIGITS + 1]; /* of this content: each write has a new one */
    int64_t saved_ms;                  /* by the wall clock, when the write began */
    int64_t size;                      /* of its pieces, uncompressed */
};

struct vault_options {
    const char *state_folder, *instance;
    const char *key_file; /* or NULL, for one that is made in the state folder */
    int64_t disk_floor;
};

struct vault *vault_open(struct event_base *base, const struct vault_options *options,
                         struct error *err);
/* At start-up: name every checkpoint that is still wanted, then sweep away all else. Writes,
 * reads and removals wait for the sweep. */
void vault_spare(struct vault *vault, const struct checkpoint_address *address);
void vault_sweep(struct vault *vault);
/* Bytes on the disk. NULL for `user`, or for both, counts them all. */
int64_t vault_usage(const struct vault *vault, const char *tenant, const char *user);
/* Writers and readers must be gone. It waits for removals, and runs their callbacks. */
void vault_close(struct vault *vault);

struct checkpoint_order {
    struct checkpoint_address address; /* what is there already is replaced, on commit */
    const char *base;   /* the name of one in its lineage, whose pieces it may refer to; or NULL */
    int64_t most_bytes; /* uncompressed; more is an ERR_TOO_LARGE */
    struct storage_limits limits; /* judged as it would be after the replacement */
};

struct checkpoint_writer_handler {
    /* It takes bytes now. `base_id` is NULL if the base is missing or damaged. */
    void (*ready)(const char *id, const char *base_id, void *arg);
    /* So many more of the added bytes are no longer held in memory. */
    void (*consumed)(size_t size, void *arg);
    /* Once: when it is synced to the disk, or as soon as it fails. The writer is already gone. */
    void (*done)(const struct checkpoint_facts *facts, const struct error *err, void *arg);
};

struct checkpoint_writer *checkpoint_write(struct vault *vault,
                                           const struct checkpoint_order *order,
                                           const struct checkpoint_writer_handler *handler,
                                           void *arg);
/* A guest's stream, cut anywhere. It is untrusted: a malformed one fails the write. */
void checkpoint_writer_add(struct checkpoint_writer *writer, const void *bytes, size_t size);
void checkpoint_writer_commit(struct checkpoint_writer *writer);
/* After a commit it may still land, whole; a later write, read or removal comes after that. */
void checkpoint_writer_cancel(struct checkpoint_writer *writer);

struct checkpoint_reader_handler {
    void (*opened)(const struct checkpoint_facts *facts, void *arg);
    /* The stream for a guest. False asks for no more until checkpoint_reader_resume(). */
    bool (*data)(const char *bytes, size_t size, void *arg);
    /* Once; the reader is already gone. ERR_NOT_FOUND: nothing is there. ERR_CONFLICT: it is
     * damaged, or was written with another key or a newer format, and the text names the file. */
    void (*done)(const struct error *err, void *arg);
};

/* What it has begun to read stays readable, though it is replaced or removed meanwhile. */
struct checkpoint_reader *checkpoint_read(struct vault *vault,
                                          const struct checkpoint_address *address,
                                          const struct checkpoint_reader_handler *handler,
                                          void *arg);
void checkpoint_reader_resume(struct checkpoint_reader *reader);
void checkpoint_reader_cancel(struct checkpoint_reader *reader);

/* With the pieces that nothing else needs. To remove what is not there succeeds. `done` may be
 * NULL, and runs when the data is off the disk. */
void checkpoint_remove(struct vault *vault, const struct checkpoint_address *address,
                       void (*done)(void *arg), void *arg);
