/* What a view's scalar indexes and zone maps can say of a filter without reading the rows.
 *
 * The view is one of the snapshot's. If it has to wait for a remote store, what the other views'
 * indexes will need for the filter is fetched in the same round trips. An index whose sidecar turns
 * out to be damaged is left out. */
#ifndef UPW_QUERY_NARROW_H
#define UPW_QUERY_NARROW_H

#include "query/scan.h"

/* Clears the bits of rows that cannot pass, and updates the count and the method. Sets `*decided`
 * if all the others do pass. The count must be right on entry. */
STATUS narrow_by_indexes(const snapshot *s, const expr *filter, const view *v, selection *sel,
                         bool *decided, upw_error *err);
/* At most how many rows pass, dead ones included, even by an index that is not worth applying. It
 * takes a few binary searches, and gives all the view's rows if no scalar index applies. */
STATUS narrow_count(const snapshot *s, const expr *filter, const view *v, uint32_t *out,
                    upw_error *err);

#endif
