/* One index of one view, and its sidecar. This is what builds.c and zones.c work on. */
#ifndef UPW_INDEXING_INDEXED_COLUMN_H
#define UPW_INDEXING_INDEXED_COLUMN_H

#include "segment/index_set.h"

typedef struct indexed_column {
    const view *view;
    const index_def *def;
    const index_kind *kind;
    column *values;
    index_slot *slot; /* NULL if the view has no rows, or lacks the column. */
} indexed_column;

STATUS indexed_open(const view *v, const index_def *def, indexed_column *out, upw_error *err);

static inline index_input indexed_input(const indexed_column *x, const build_control *control) {
    return (index_input){x->def, x->values, 0, x->view->rows, control};
}

static inline bool indexed_is_covered(const indexed_column *x) {
    return x->slot->rows >= x->view->rows;
}

static inline bool indexed_is_memtable(const indexed_column *x) {
    return x->view->segment->kind == SEGMENT_MEMTABLE;
}

/* For an index that a write or a flush builds on its way. If that fails, only a failure which
 * concerns the caller is passed on. The job then meets any other, and reports it. */
static inline upw_status indexed_if_it_matters(upw_status rc) {
    return rc == UPW_NO_MEMORY || rc == UPW_CANCELLED ? rc : UPW_OK;
}

/* Publishes the sidecar, if the slot lacks rows and an intact one is there. Unless `insist` is set,
 * it looks less and less often for one that was missing. */
STATUS indexed_load(const indexed_column *x, bool insist, upw_error *err);
/* The same with `insist`, and it reads all of the sidecar. One that fails is dropped. */
STATUS indexed_load_whole(const indexed_column *x, upw_error *err);
/* Whether indexed_load has been called, or has no need to be. */
bool indexed_was_looked_for(const indexed_column *x);
/* Whether the index belongs in a sidecar that is not known to be there. */
bool indexed_lacks_sidecar(const indexed_column *x);
/* Stores the index if that is so and it is complete and in one part, and then uses the mapped copy.
 */
STATUS indexed_store(const indexed_column *x, upw_error *err);

#endif
