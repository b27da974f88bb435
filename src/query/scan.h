/* Which of a snapshot's rows pass a filter. */
#ifndef UPW_QUERY_SCAN_H
#define UPW_QUERY_SCAN_H

#include "expr/expr.h"
#include "snapshot/snapshot.h"

/* A filter applied to one snapshot. It belongs to one thread at a time. */
typedef struct scan scan;

/* `filter` is compiled against the snapshot's schema, or NULL to pass every live row. Both are
 * borrowed until scan_free. If the filter pins the key, the keys are looked up here. */
STATUS scan_new(const snapshot *s, const expr *filter, scan **out, upw_error *err);
void scan_free(scan *sc);
/* Lets it filter on up to that many threads, when cores are free. It starts with 1. */
void scan_use_threads(scan *sc, unsigned most);

typedef enum {
    SCAN_UNFILTERED,
    SCAN_PRUNED, /* No row of the view's shard can pass. */
    SCAN_KEY_LOOKUP,
    SCAN_SCALAR_INDEX,
    SCAN_ZONE_MAP,
    SCAN_EVALUATED,
    SCAN_CANDIDATES, /* A search tested only the rows that it considered. */
} scan_method;

const char *scan_method_name(scan_method method);

/* The live rows of one view that pass. Zeroed is safe to free. */
typedef struct selection {
    uint64_t *words; /* bit_words(view's rows) words; may be NULL only if `count` is 0. */
    uint32_t count;
    scan_method method;
} selection;

STATUS scan_view(scan *sc, uint32_t view_index, selection *out, upw_error *err);

enum { MAX_SCANNED_VIEWS = 64 };

/* The same for `*count` views from `first`, at most MAX_SCANNED_VIEWS, which can keep more threads
 * busy. It may stop once it has the first `enough` rows, and before a later view that has an error.
 * It then lowers `*count`, but not to 0. */
STATUS scan_views(scan *sc, uint32_t first, uint32_t *count, uint64_t enough, selection *out,
                  upw_error *err);
void selection_free(selection *sel);

/* ---- For a search, which may need to ask about few of the rows ---- */

enum { MAX_TESTED_ROWS = 1024 };

/* At most how many rows of the view pass, as far as keys, shards and indexes tell at a glance. */
STATUS scan_view_most(scan *sc, uint32_t view_index, uint32_t *out, upw_error *err);
/* Sets bit i of `passing` if the live row rows[i] passes, and clears it otherwise. There are up to
 * MAX_TESTED_ROWS, in any order and with any repeats. */
STATUS scan_test_rows(scan *sc, uint32_t view_index, const uint32_t *rows, size_t count,
                      uint64_t *passing, upw_error *err);

#endif
