/* A checkpoint while it is written: the steps' side of a writer. After any failure, only close. */
#pragma once

#include "manager/checkpoint/lineage.h"
#include "manager/checkpoint/stream.h"

/* Set the first part, and zero the rest. */
struct draft {
    struct lineage *lineage;
    char *name, *base_name;
    int64_t began_ms, most_bytes;
    struct storage_limits limits;

    struct manifest *manifest, *base; /* `base` is NULL unless it can be trusted */
    struct packs packs;
    struct known_piece *known; /* by hash */
    bool is_begun, has_landed;

    unsigned char head[STREAM_HEAD_SIZE], *body; /* of the piece that is arriving */
    size_t head_size, body_size;
};

bool draft_begin(struct draft *draft, struct error *err);
bool draft_add(struct draft *draft, const unsigned char *bytes, size_t size, struct error *err);
bool draft_commit(struct draft *draft, struct error *err);

/* Leaves nothing on the disk, unless it has landed. */
void draft_close(struct draft *draft);
