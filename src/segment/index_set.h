/* The indexes that have been built over one segment's rows: a slot for each. indexing/ fills them.
 *
 * X1. A slot's index only ever gives way to one that covers more rows, or as many no worse, unless
 *     its sidecar turns out to be damaged or gone, or the cache needs room. The slot is then
 * emptied. X2. Locks are taken in the order `building`, `extending`, `lock`. A query waits only for
 * the last two, and so only for a load or a part that it needs itself, never for a vector index to
 * be built or for a background merge. */
#ifndef UPW_SEGMENT_INDEX_SET_H
#define UPW_SEGMENT_INDEX_SET_H

#include "segment/segment.h"

/* It lives as long as its set. */
typedef struct index_slot {
    struct index_slot *next;
    upw_index_type type;
    int32_t field_id, declared_field_id; /* The segment's, and the definition's. */
    uint64_t fingerprint;

    checked_mutex building;  /* Held to build, merge or store in the background. */
    checked_mutex extending; /* Held to load the sidecar, or to change the parts of an index. */
    uint32_t merging_end;    /* Under `extending`: parts before this row are being merged. */
    mutex lock;              /* Guards `index`. */
    built_index *index;

    _Atomic uint32_t rows, part_count; /* Of `index`. */
    _Atomic uint32_t rested_rows;      /* Of its memtable, when writes last paused. */
    _Atomic uint32_t unserved;         /* Searches that found rows which it does not cover. */
    /* For each kind of segment that shares the set. */
    atomic_bool stored[SEGMENT_MEMTABLE];
    unsigned misses[SEGMENT_MEMTABLE]; /* Under `extending`: how often its sidecar was wanted. */
    atomic_bool was_looked_for;        /* Its sidecar. */
    atomic_bool has_damaged_sidecar;   /* So it is not loaded again until it has been replaced. */
} index_slot;

/* All of these are thread-safe. */
STATUS index_set_new(index_set **out, upw_error *err);
/* Both accept NULL. */
index_set *index_set_ref(index_set *set);
void index_set_unref(index_set *set);

/* Adds the slot if need be. `field_id` is the one that the segment stores the column under. */
STATUS index_set_slot(index_set *set, const index_def *def, int32_t field_id, index_slot **out,
                      upw_error *err);
/* Whether it has a slot for this index. */
bool index_set_has(const index_set *set, const index_def *def);
/* Empties the slots whose sidecars have failed since they were opened. */
void index_set_drop_lost(index_set *set);
/* Empties those that have fetched from a remote store, so that its cache may drop what they read.
 */
void index_set_drop_remote(index_set *set);
/* How often any set has dropped a lost one. If it has risen, work that failed is worth another try.
 */
uint64_t index_sets_losses(void);
/* A new reference, or NULL. */
built_index *index_slot_get(index_slot *slot);
/* Takes ownership of the reference. */
void index_slot_publish(index_slot *slot, built_index *index);

#endif
