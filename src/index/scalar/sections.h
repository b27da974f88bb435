/* The stored form of a scalar index's sidecar. What the index covers decides its sections:
 *
 *   a column, or a struct's field   a zone map, and one scalar_index
 *   a list                          one scalar_index, of the items
 *   a path in JSON                  a scalar_index for each json_reading
 *
 * They are laid out so that all that every lookup reads, the *head*, comes first:
 *
 *   u64        SECTIONS_MARK
 *   u64        the size of each of the following
 *   zone map   empty if there is none
 *   summaries  one for each scalar_index (summary.h)
 *   indexes    each empty, as is its summary, if its values were unusable (inner_values.h)
 *
 * Release 0.1.0 wrote a column's zone map after its size, and then the index. That is read whole.
 */
#ifndef UPW_INDEX_SCALAR_SECTIONS_H
#define UPW_INDEX_SCALAR_SECTIONS_H

#include "expr/value_path.h"
#include "index/missing.h"

typedef struct scalar_sections {
    size_t index_count;
    slice zones, summaries[JSON_READINGS], indexes[JSON_READINGS];
    bool is_outdated; /* It is release 0.1.0's, and has no summary. */
} scalar_sections;

STATUS scalar_sections_join(const scalar_sections *sections, buffer **out, upw_error *err);
/* Makes the head ready, unless `source`, which the bytes lie in, is NULL. */
STATUS scalar_sections_split(blob *source, slice stored, size_t index_count, scalar_sections *out,
                             upw_error *err);

#endif
