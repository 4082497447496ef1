/* A vault in a folder of its own, used one call at a time. */
#pragma once

#include <event2/buffer.h>

#include "common/wire/base.h"
#include "manager/checkpoint/checkpoint.h"

struct rig {
    char folder[64];
    struct event_base *base;
    struct vault *vault;
    struct vault_options options;
    struct checkpoint_order order; /* where the next call goes */
};

/* What a writer or a reader was told. */
struct outcome {
    bool is_ready, is_done, is_paused;
    char id[CHECKPOINT_ID_DIGITS + 1], base_id[CHECKPOINT_ID_DIGITS + 1];
    struct checkpoint_facts facts;
    struct error err; /* kind 0 for none */
    size_t consumed;
    struct evbuffer *stream;
};

/* A stream, as words: "7" is a piece of 100 KiB that is random from the seed 7, "7:30" one of 30
 * bytes, "z" a megabyte of one letter, and "@2" a reference to the base's third piece. */
struct evbuffer *stream_from(const char *words);

int rig_set_up(void **state);
int rig_tear_down(void **state);

/* `spared` is names in the order's lineage, as words. */
void rig_open(struct rig *rig, const char *spared);
void rig_close(struct rig *rig);
void rig_wait(struct rig *rig, const bool *condition);

struct checkpoint_writer *rig_write(struct rig *rig, struct outcome *outcome);
void writer_add_words(struct checkpoint_writer *writer, const char *words);
struct checkpoint_reader *rig_read(struct rig *rig, struct outcome *outcome);

/* These wait. The first takes `stream`. */
struct outcome rig_save_stream(struct rig *rig, struct evbuffer *stream);
struct outcome rig_save(struct rig *rig, const char *words);
struct error rig_read_failure(struct rig *rig);
bool rig_holds(struct rig *rig, const char *words);
void rig_remove(struct rig *rig);

/* Frees the outcome's stream. */
bool outcome_holds(struct outcome *outcome, const char *words);
void flag_raise(void *flag);

/* Runs a shell command in the rig's folder, with $L for the order's lineage. It must succeed;
 * returns the number that it prints, if any. */
int64_t rig_shell(struct rig *rig, const char *command);

/* No draft or mark is left, and the usage is what the disk says. */
void assert_tidy(struct rig *rig);
