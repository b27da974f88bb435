/* Keeping one slot's index up with its view's rows, for kinds that grow by parts (index/parts.h).
 * The locks are those of segment/index_set.h. */
#ifndef UPW_INDEXING_EXTEND_H
#define UPW_INDEXING_EXTEND_H

#include "indexing/indexed_column.h"

/* With more parts than this no background is keeping up. Writers then do the large merges too, and
 * at twice as many so do queries. */
enum { CROWDED_PARTS = 32 };

/* Has the index cover all the view's rows. */
STATUS indexed_extend(const indexed_column *x, size_t most_parts, const build_control *control,
                      upw_error *err);
/* Adds a part over the view's last rows, if the index covers just those before. It never waits. */
void indexed_offer(const indexed_column *x, const built_index *part);
bool indexed_merge_is_due(const indexed_column *x);
/* With `building` held. */
STATUS indexed_merge(const indexed_column *x, const build_control *control, upw_error *err);

#endif
