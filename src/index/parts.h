/* An index that grows with a memtable: a list of parts, each over the rows after its predecessor's.
 *
 * New rows become a new part. A part is merged with all that follow it once they have outgrown it
 * by its kind's `growth`. Sizes therefore fall geometrically, and each row is merged a logarithmic
 * number of times. In all of these `in` has the segment's rows from the first. */
#ifndef UPW_INDEX_PARTS_H
#define UPW_INDEX_PARTS_H

#include "index/kind.h"

/* `old`, which may be NULL, and then the rows of `part`. */
STATUS parts_append(const built_index *old, const built_index *part, built_index **out,
                    upw_error *err);
/* An index of all the rows. It merges only small parts, unless there are over `most_parts`. Those
 * before row `fixed_rows` are being merged elsewhere, and are carried over as they are. */
STATUS parts_extend(const index_input *in, const built_index *old, uint32_t fixed_rows,
                    size_t most_parts, built_index **out, upw_error *err);

/* The parts that lie within the first `rows` rows; NULL if there are none. */
STATUS parts_prefix(const built_index *index, uint32_t rows, built_index **out, upw_error *err);

typedef enum {
    PARTS_GROWING,
    PARTS_RESTING, /* No rows are arriving, so there is time to merge more. */
    PARTS_FINAL,   /* Any two parts are due to become one. */
} parts_phase;

bool parts_merge_is_due(const built_index *index, parts_phase phase);
STATUS parts_merge(const index_input *in, const built_index *index, parts_phase phase,
                   built_index **out, upw_error *err);
/* `merged` came of `before`, which has become `now` meanwhile. Gives `merged` with the parts that
 * were added, or NULL if `now` does not come of `before`. */
STATUS parts_rebase_merge(const built_index *merged, const built_index *before,
                          const built_index *now, built_index **out, upw_error *err);

/* An index in one part, for rows that were copied from others. It reuses their indexes if the kind
 * can. */
STATUS parts_derive(const index_input *in, const index_source *sources, size_t count,
                    built_index **out, upw_error *err);

#endif
