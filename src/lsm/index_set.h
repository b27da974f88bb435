/* The inside of an index set: one slot for each index, and its sidecar.
 *
 * X1. A slot's index only ever gives way to one that covers at least as many rows.
 * X2. Locks are taken in the order `working`, `extending`, `lock`. A query waits only for the last
 *     two, so it never waits for a graph to be built or for a background merge. */
#ifndef UPW_LSM_INDEX_SET_H
#define UPW_LSM_INDEX_SET_H

#include "lsm/indexes.h"

/* It lives as long as its set. */
typedef struct index_slot {
    struct index_slot *next;
    upw_index_type type;
    int32_t field_id;
    uint64_t fingerprint;

    mutex working;        /* Held to build, merge or store in the background. */
    mutex extending;      /* Held to load the sidecar, or to change the parts of a text index. */
    uint32_t merging_end; /* Under `extending`: parts before this row are being merged. */
    mutex lock;           /* Guards `index`. */
    built_index *index;
    _Atomic uint32_t rows;     /* Of `index`. */
    _Atomic uint32_t unserved; /* Searches that found rows which it does not cover. */

    /* For each kind of segment that shares the set. */
    atomic_bool stored[SEGMENT_MEMTABLE];
    unsigned misses[SEGMENT_MEMTABLE]; /* Under `extending`: how often its sidecar was wanted. */
} index_slot;

/* One index of one view. */
typedef struct index_site {
    const view *view;
    const index_def *def;
    column *values;
    index_slot *slot; /* NULL if the view has no rows, or lacks the column. */
} index_site;

STATUS site_open(const view *v, const index_def *def, index_site *out, upw_error *err);
/* A new reference, or NULL. */
built_index *site_index(const index_site *site);
/* Takes over the reference. */
void site_publish(const index_site *site, built_index *index);
/* Publishes the sidecar, if the slot lacks rows and a sound one is there. Unless `insist` is set,
 * it looks less and less often for one that was missing. */
STATUS site_load(const index_site *site, bool insist, upw_error *err);
/* Whether the index belongs in a sidecar that is not known to be there. */
bool site_lacks_sidecar(const index_site *site);
/* Stores the index if that is so and it is complete and in one piece, and then uses the mapped
 * copy. The caller holds `working`. */
STATUS site_store(const index_site *site, upw_error *err);

/* With NULL parts, for the caller to fill in. */
STATUS built_index_new(size_t part_count, built_index **out, upw_error *err);
/* Opens the stored form, which runs from `offset` to the end. Takes its own reference. */
STATUS built_index_open(const index_site *site, buffer *stored, size_t offset, built_index **out,
                        upw_error *err);
/* The stored form of a scalar index and its zone map. */
STATUS scalar_payload_build(column *values, const build_control *control, buffer **out,
                            upw_error *err);

static inline bool site_is_covered(const index_site *site) {
    return site->slot->rows >= site->view->rows;
}

static inline bool site_is_memtable(const index_site *site) {
    return site->view->segment->kind == SEGMENT_MEMTABLE;
}

#endif
