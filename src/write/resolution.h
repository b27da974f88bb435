/* What a write that looks at the old rows does to one snapshot, whichever path then commits it. */
#ifndef UPW_WRITE_RESOLUTION_H
#define UPW_WRITE_RESOLUTION_H

#include "expr/expr.h"
#include "lsm/snapshot.h"

typedef struct row_place {
    uint32_t view, row;
} row_place;
typedef VEC(row_place) row_places;

/* Zeroed is safe to free. */
typedef struct resolution {
    const snapshot *snapshot;
    array *rows;         /* The new rows, in the snapshot's schema, or NULL. */
    row_places replaced; /* Rows that a new row supersedes. The log needs no word of them. */
    row_places removed;  /* Rows whose key goes, unless a new row has it. */
    uint64_t inserted, updated, deleted;
} resolution;

void resolution_free(resolution *r);

static inline size_t resolution_new_rows(const resolution *r) {
    return r->rows ? r->rows->length : 0;
}

/* Appends the live rows that pass a filter (NULL: all), in order of view and row. */
STATUS stored_select(const snapshot *s, const expr *filter, row_places *out, upw_error *err);
/* The values that these rows have in the column at `position`. */
STATUS stored_append(const snapshot *s, size_t position, const row_place *rows, size_t count,
                     builder *to, upw_error *err);
STATUS stored_gather(const snapshot *s, size_t position, const row_place *rows, size_t count,
                     array **out, upw_error *err);

#endif
