#include "manager/checkpoint/draft.h"

#include <stdio.h>

#include "common/log.h"
#include "common/units.h"
#include "manager/checkpoint/accounts.h"
#include "manager/checkpoint/census.h"
#include "manager/checkpoint/disk.h"

#define LIMIT_ADVICE "delete files, variables, sessions or checkpoints, or raise that limit"

enum {
    MOST_KNOWN_PIECES = 1 << 16, /* bounds a write's memory; references to the base have no bound */
    CHECKED_BYTES = 16 << 20,    /* of its base, by each write */
};

struct known_piece {
    struct piece piece;
    bool is_checked;
    UT_hash_handle hh;
};

static struct known_piece *known_find(const struct draft *draft, const struct piece *piece)
{
    struct known_piece *known;

    HASH_FIND(hh, draft->known, piece->hash, HASH_SIZE, known);
    return known;
}

static void known_add(struct draft *draft, const struct piece *piece, bool is_checked)
{
    if (HASH_COUNT(draft->known) == MOST_KNOWN_PIECES || known_find(draft, piece))
        return;
    struct known_piece *known = xcalloc(1, sizeof *known);
    *known = (struct known_piece){.piece = *piece, .is_checked = is_checked};
    HASH_ADD(hh, draft->known, piece.hash, HASH_SIZE, known);
}

/* A guest sends no piece that the base has, so damage to one would pass from save to save. Each
 * write therefore reads some of them, from where the last one stopped. */
static bool base_check(struct draft *draft, struct error *err)
{
    uint32_t count = draft->base->summary.count, next = draft->base->summary.next_check;
    struct piece piece;
    int64_t checked = 0;

    for (uint32_t i = 0; i < count; i++) {
        if (!manifest_piece(draft->base, i, &piece, err) ||
            !packs_reach(&draft->packs, &piece, err))
            return false;
        known_add(draft, &piece, false);
    }
    for (uint32_t i = 0; i < count && checked < CHECKED_BYTES; i++, next++) {
        next = next < count ? next : 0;
        if (!manifest_piece(draft->base, next, &piece, err) ||
            !packs_read(&draft->packs, &piece, NULL, err))
            return false;
        checked += MAX(piece.stored_size, DISK_BLOCK);
    }
    draft->manifest->summary.next_check = next;
    return true;
}

static void base_open(struct draft *draft)
{
    struct lineage *lineage = draft->lineage;
    struct error err;

    draft->base = manifest_open(lineage->folder, draft->base_name, &lineage->keys, NULL, &err);
    if (draft->base && base_check(draft, &err))
        return;
    if (err.kind != ERR_NOT_FOUND)
        log_warn("storage.saving_afresh", "problem", err.text);
    manifest_close(draft->base);
    draft->base = NULL;
}

/* Learns what the lineage's other checkpoints have. One that cannot be read just shares nothing,
 * but it is not replaced if the right key or a later release could read it. */
static bool others_learn(struct draft *draft, struct error *err)
{
    struct lineage *lineage = draft->lineage;
    scoped_folder *listing = opendir(lineage->folder);
    enum manifest_fault fault;
    struct piece piece;

    for (const char *file = folder_next(listing); file; file = folder_next(listing)) {
        scoped_free char *name = manifest_name(file);

        if (!name || (draft->base && equal(name, draft->base_name)))
            continue;
        struct manifest *other = manifest_open(lineage->folder, name, &lineage->keys, &fault, err);
        if (!other && fault != MANIFEST_DAMAGED && equal(name, draft->name))
            return false;
        for (uint32_t i = 0; other && i < other->summary.count; i++) {
            if (!manifest_piece(other, i, &piece, err))
                break;
            known_add(draft, &piece, false);
        }
        manifest_close(other);
    }
    return true;
}

/* A vault has one key, so another takes over only once all that the last one wrote is gone. */
static bool key_get(struct lineage *lineage, struct error *err)
{
    struct vault *vault = lineage->vault;

    if (accounts_total(vault->accounts, NULL, NULL) == 0)
        vault->has_other_key = false;
    bool is_usable = !vault->has_other_key;
    if (is_usable && !storage_key_make(vault->key, err))
        return false;
    lineage_load_keys(lineage);
    return is_usable || keys_differ(&lineage->keys, vault->folder, err);
}

static bool floor_allows(const struct draft *draft, int64_t size, struct error *err)
{
    const struct vault *vault = draft->lineage->vault;

    return disk_has_room(vault->state_folder, size, vault->disk_floor, err);
}

bool draft_begin(struct draft *draft, struct error *err)
{
    struct lineage *lineage = draft->lineage;

    if (!floor_allows(draft, 0, err) || !key_get(lineage, err) ||
        !lineage_make_folder(lineage, err))
        return false;
    lineage->drafts++;
    draft->is_begun = true;
    draft->packs = (struct packs){.folder = lineage->folder, .keys = &lineage->keys};
    if (lineage_disturb(lineage, err))
        draft->manifest = manifest_begin(lineage->folder, &lineage->keys, err);
    if (!draft->manifest)
        return false;
    draft->manifest->summary.saved_ms = draft->began_ms;
    if (draft->base_name)
        base_open(draft);
    return others_learn(draft, err);
}

static bool is_limited(const struct draft *draft)
{
    return draft->limits.tenant || (draft->limits.user && draft->lineage->user);
}

/* Whether so many more bytes are within both limits. */
static bool limits_check(const struct draft *draft, int64_t growth, struct error *err)
{
    const struct lineage *lineage = draft->lineage;
    const struct storage_limits *limits = &draft->limits;
    int64_t tenants = accounts_total(lineage->vault->accounts, lineage->tenant, NULL);
    int64_t users = accounts_total(lineage->vault->accounts, lineage->tenant, lineage->user);

    if (lineage->user && limits->user && users + growth > limits->user)
        return error_set(err, ERR_LIMIT,
                         "the user \"%s\" has %s stored, and this save would pass the "
                         "limits.storage_per_user of %s; " LIMIT_ADVICE,
                         lineage->user, size_text(users).text, size_text(limits->user).text);
    return !limits->tenant || tenants + growth <= limits->tenant ||
           error_set(err, ERR_LIMIT,
                     "tenant %s has %s stored, and this save would pass its limits.storage of "
                     "%s; " LIMIT_ADVICE,
                     lineage->tenant, size_text(tenants).text, size_text(limits->tenant).text);
}

/* Stops early a write that would be too much even if it replaced all else in its lineage. */
static bool limit_may_allow(const struct draft *draft, struct error *err)
{
    int64_t growth = draft->packs.written.size - draft->lineage->charged;

    return !is_limited(draft) || growth <= 0 || limits_check(draft, growth, err);
}

static bool piece_fits(const struct draft *draft, uint32_t size, struct error *err)
{
    const struct manifest_summary *summary = &draft->manifest->summary;

    if (summary->count == STREAM_MOST_PIECES)
        return error_set(err, ERR_TOO_LARGE,
                         "the save has more than %d pieces; delete some files, or pack them into "
                         "an archive",
                         STREAM_MOST_PIECES);
    return summary->size + size <= draft->most_bytes ||
           error_set(err, ERR_TOO_LARGE,
                     "the save is larger than the %s that this session may store; delete some "
                     "files or variables",
                     size_text(draft->most_bytes).text);
}

static bool piece_store(struct draft *draft, const void *bytes, uint32_t size, struct error *err)
{
    struct piece piece = {.size = size};

    keys_hash(&draft->lineage->keys, bytes, size, piece.hash);
    struct known_piece *known = known_find(draft, &piece);
    if (known && (known->is_checked || packs_read(&draft->packs, &known->piece, NULL, err)))
        piece = known->piece;
    else if (!floor_allows(draft, size, err) || !packs_write(&draft->packs, bytes, &piece, err) ||
             !limit_may_allow(draft, err))
        return false;
    if (known) {
        known->piece = piece;
        known->is_checked = true;
    } else {
        known_add(draft, &piece, true);
    }
    return manifest_add(draft->manifest, &piece, err);
}

static bool stream_refuse(struct error *err, const char *fault)
{
    return error_set(err, ERR_INVALID, "the sandbox sent a malformed save: %s", fault);
}

static bool piece_refer(struct draft *draft, uint32_t index, struct error *err)
{
    struct piece piece;

    if (!draft->base || index >= draft->base->summary.count)
        return stream_refuse(err, "it refers to a piece that its base lacks");
    return manifest_piece(draft->base, index, &piece, err) && piece_fits(draft, piece.size, err) &&
           manifest_add(draft->manifest, &piece, err);
}

static uint32_t head_number(const struct draft *draft)
{
    uint32_t number;

    memcpy(&number, draft->head + 1, sizeof number);
    return number;
}

static bool head_take(struct draft *draft, struct error *err)
{
    uint32_t number = head_number(draft);

    if (draft->head[0] == STREAM_REFERENCE) {
        draft->head_size = 0;
        return piece_refer(draft, number, err);
    }
    if (draft->head[0] != STREAM_NEW)
        return stream_refuse(err, "a piece is of no known kind");
    if (number == 0 || number > PIECE_MOST_BYTES)
        return stream_refuse(err, "a piece is empty, or larger than 1MiB");
    if (!draft->body)
        draft->body = xrealloc(NULL, PIECE_MOST_BYTES);
    return piece_fits(draft, number, err);
}

static bool body_take(struct draft *draft, struct error *err)
{
    draft->head_size = draft->body_size = 0;
    return piece_store(draft, draft->body, head_number(draft), err);
}

bool draft_add(struct draft *draft, const unsigned char *bytes, size_t size, struct error *err)
{
    while (size) {
        bool is_head = draft->head_size < STREAM_HEAD_SIZE;
        size_t *held = is_head ? &draft->head_size : &draft->body_size;
        size_t whole = is_head ? STREAM_HEAD_SIZE : head_number(draft);
        size_t count = MIN(size, whole - *held);

        memcpy((is_head ? draft->head : draft->body) + *held, bytes, count);
        *held += count;
        bytes += count;
        size -= count;
        if (*held == whole && !(is_head ? head_take : body_take)(draft, err))
            return false;
    }
    return true;
}

/* What the lineage would take once tidy: as it is, or with `replacement` in the draft's place. */
static int64_t lineage_forecast(const struct draft *draft, struct manifest *replacement)
{
    struct lineage *lineage = draft->lineage;
    struct census census = {0};

    census_add_folder(&census, lineage->folder, &lineage->keys, replacement ? draft->name : NULL);
    if (replacement)
        census_add(&census, replacement);
    int64_t bytes = census_bytes(&census, lineage->folder);
    census_clear(&census);
    return bytes;
}

/* Charged before it lands, so that two writes cannot both take the last room. */
static bool limit_allows(struct draft *draft, struct error *err)
{
    if (!is_limited(draft))
        return true;
    int64_t bytes = lineage_forecast(draft, draft->manifest);
    /* Another thread may free room between the refusal and its wording. */
    while (!lineage_charge(draft->lineage, bytes, &draft->limits) &&
           bytes > lineage_forecast(draft, NULL)) {
        if (!limits_check(draft, bytes - draft->lineage->charged, err))
            return false;
    }
    return true;
}

bool draft_commit(struct draft *draft, struct error *err)
{
    scoped_free char *path = manifest_path(draft->lineage->folder, draft->name);

    if (draft->head_size)
        return stream_refuse(err, "it ends inside a piece");
    if (!packs_sync(&draft->packs, err) || !manifest_finish(draft->manifest, draft->name, err) ||
        !limit_allows(draft, err))
        return false;
    if (rename(draft->manifest->path, path) != 0)
        return disk_failed(err, "write", path);
    draft->has_landed = true;
    return disk_sync_folder(draft->lineage->folder, err);
}

void draft_close(struct draft *draft)
{
    struct known_piece *known = draft->known;

    if (!draft->is_begun)
        return;
    if (!draft->has_landed && draft->packs.written.path)
        unlink(draft->packs.written.path);
    if (!draft->has_landed && draft->manifest)
        unlink(draft->manifest->path);
    HASH_CLEAR(hh, draft->known);
    for (struct known_piece *next; known; known = next) {
        next = known->hh.next;
        free(known);
    }
    packs_close(&draft->packs);
    manifest_close(draft->manifest);
    manifest_close(draft->base);
    free(draft->body);
    draft->lineage->drafts--;
    lineage_tidy(draft->lineage);
}
