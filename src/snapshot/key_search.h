/* Looking for keys in views, a batch at a time so that cache misses overlap. */
#ifndef UPW_SNAPSHOT_KEY_SEARCH_H
#define UPW_SNAPSHOT_KEY_SEARCH_H

#include "snapshot/table_bloom.h"

typedef struct key_search {
    const snapshot *snapshot;
    const keys *keys;
    uint32_t *pending; /* The keys still looked for. */
    size_t pending_count;
    /* Told of each row that holds a key, dead or not, unless it is among its view's `deleted`. */
    upw_status (*found)(void *context, key_row at, upw_error *err);
    void *context;
    bool first_live; /* A key's first live row ends the search for it, in a base view too. */
    row_peek *peek;  /* As for snapshot_find. */
    const table_bloom *ruled_out; /* NULL, or one whose views have none of the keys. */
    /* Of the first `only_count` views, it searches just those that are flagged. */
    const bool *only;
    uint32_t only_count;
    bool every_copy; /* It is told of deleted rows too, and no row ends the search for a key. */
} key_search;

static inline bool key_search_skips(const key_search *p, uint32_t at) {
    const view *v = &p->snapshot->views.at[at];
    return !v->rows || view_is_outside(v) || (at < p->only_count && !p->only[at]) ||
           (p->ruled_out && table_bloom_covers(p->ruled_out, v));
}

/* For a row that a slot of the view's key index names. */
static inline bool key_search_tries_row(const key_search *p, const view *v, uint32_t row) {
    return row < v->rows && (p->every_copy || !row_set_has(v->deleted, row));
}

/* Goes through the views from last to first. A fresh view gives a key's newest row, which ends the
 * search for that key: all older ones are dead. A base view gives every copy, last first. */
STATUS key_search_views(key_search *p, view_range views, upw_error *err);
/* The same for those fresh views, and then for the base table. */
STATUS key_search_older(key_search *p, view_range fresh, upw_error *err);

/* The newest row of a memtable, from `row` back, that holds key i; or NO_ROW. `row` has its tag. */
STATUS memtable_match(const view *v, column *const *stored, const keys *k, size_t i, uint32_t *row,
                      upw_error *err);

#endif
