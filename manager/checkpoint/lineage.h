/* A lineage is one folder of manifests and packs. It is in memory only while it is in use.
 *
 * The file `untidy` is there from before any change until all that is no longer needed has been
 * freed. So a start looks into only the lineages that a kill interrupted. */
#pragma once

#include <stdatomic.h>
#include <uthash.h>

#include "manager/checkpoint/manifest.h"
#include "manager/workers/workers.h"

#define UNTIDY_MARK "untidy"

struct vault {
    struct event_base *base;
    char *state_folder, *folder; /* the second is STATE/checkpoints/INSTANCE */
    int64_t disk_floor;
    struct storage_key *key;
    atomic_bool has_other_key; /* what is stored was written with one that we lack */
    struct accounts *accounts;
    struct workers *workers;
    struct lineage *lineages;
    struct spared *spared; /* until the sweep */
    size_t spared_count;
};

void vault_forget_spared(struct vault *vault);

struct lineage {
    struct vault *vault;
    char *tenant, *name, *folder;
    char *user; /* or NULL */

    /* The loop's. */
    size_t holders;
    struct steps parked;
    struct lane lane;
    UT_hash_handle hh;

    /* Its steps'. */
    struct lineage_keys keys;
    size_t drafts; /* any piece may come to be needed by one, so they put off tidying */
    LIST_HEAD(, manifest) being_read;
    bool is_untidy, is_measured;
    int64_t charged; /* its part of the tenant's total, once it is measured */
};

/* From the loop. A parked step is submitted when the next holder lets go. */
struct lineage *lineage_hold(struct vault *vault, const struct checkpoint_address *address);
void lineage_release(struct lineage *lineage);
void lineage_submit(struct lineage *lineage, struct step *step);
void lineage_park(struct lineage *lineage, struct step *step);

/* The rest are for its steps. */
void lineage_load_keys(struct lineage *lineage);
bool lineage_make_folder(struct lineage *lineage, struct error *err);

/* Call it before any change. Even if it fails, the next tidying is thorough. */
bool lineage_disturb(struct lineage *lineage, struct error *err);

/* Makes `bytes` its part of the totals, unless that would pass `limits`, which may be NULL. */
bool lineage_charge(struct lineage *lineage, int64_t bytes, const struct storage_limits *limits);

/* Frees what nothing needs, down to the folder. False if a draft or a reader holds some back. */
bool lineage_tidy(struct lineage *lineage);
