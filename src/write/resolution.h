/* What a write that looks at the old rows does to one snapshot, whichever path then commits it. */
#ifndef UPW_WRITE_RESOLUTION_H
#define UPW_WRITE_RESOLUTION_H

#include "expr/expr.h"
#include "query/rows.h"

/* Zeroed is safe to free. */
typedef struct resolution {
    const snapshot *snapshot;
    array *rows;       /* The new rows, in the snapshot's schema, or NULL. */
    row_refs replaced; /* Rows that a new row supersedes. The log needs no word of them. */
    row_refs removed;  /* Rows whose key goes, unless a new row has it. */
    uint64_t inserted, updated, deleted;
} resolution;

void resolution_free(resolution *r);

static inline size_t resolution_new_rows(const resolution *r) {
    return r->rows ? r->rows->length : 0;
}

/* For an exclusive commit: UPW_CONFLICT if there are fresh rows all the same, which takes a write
 * spec or a shard that is newer than the commit's checkpoint. */
STATUS require_checkpointed(const snapshot *s, upw_error *err);

/* Appends the live rows that pass a filter (NULL: all), in order of view and row. */
STATUS select_rows(const snapshot *s, const expr *filter, row_refs *out, upw_error *err);

#endif
