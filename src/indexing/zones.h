/* Zone maps of the columns that have no scalar index. One costs a few scans to make and next to
 * nothing to keep, so it is made once a column has been scanned that often, and is never stored. */
#ifndef UPW_INDEXING_ZONES_H
#define UPW_INDEXING_ZONES_H

#include "segment/segment.h"

/* Whether the view is large and lasting enough. The calls below need that. */
static inline bool zones_suit(const view *v) {
    return v->segment->kind != SEGMENT_MEMTABLE && v->rows >= 4 * ZONE_ROWS;
}
/* An index that has just `zones`, or NULL. */
STATUS zones_find(const view *v, size_t position, built_index **out, upw_error *err);
/* Records a scan of the whole column that a zone map might have shortened. */
STATUS zones_note_scan(const view *v, size_t position, upw_error *err);

#endif
