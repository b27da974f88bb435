/* Which of two rows of the base table was written later.
 *
 * A write puts its rows in new fragments, whose ids rise. But a rewrite, such as Lance's
 * compaction, also gives old rows a new fragment. So a row is followed back through the rewrites to
 * the place where it was first written, for as long as their versions exist. */
#ifndef UPW_LANCE_ROW_ORDER_H
#define UPW_LANCE_ROW_ORDER_H

#include "lance/manifest.h"

typedef struct row_place {
    uint64_t fragment, row;
} row_place;

static inline bool row_place_precedes(row_place a, row_place b) {
    return a.fragment != b.fragment ? a.fragment < b.fragment : a.row < b.row;
}

/* Neighbouring rows that a rewrite moved together. They end where the next run begins. */
typedef struct moved_run {
    row_place to, from;
} moved_run;

typedef struct row_moves {
    moved_run *at;
    size_t count, capacity;
    uint64_t unknown_below; /* The versions that made the fragments with lower ids are gone. */
} row_moves;

/* The moves into fragments from `first_fragment` on, in the versions after `after_version`. */
STATUS row_moves_load(store *st, const manifest *latest, uint64_t first_fragment,
                      uint64_t after_version, row_moves *out, upw_error *err);
row_place row_moves_origin(const row_moves *moves, row_place now);

/* Under a write spec, the fragments from this id on may repeat a key (follow/repeated_keys.h). */
STATUS manifest_first_unchecked_fragment(store *st, const manifest *m, uint64_t *out,
                                         upw_error *err);

#endif
