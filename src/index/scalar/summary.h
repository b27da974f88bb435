/* The summary of a scalar index: its header, and a sample of its values, the *fences*.
 *
 * A binary search of a million values on S3 would take a round trip for each of its steps. So the
 * values are taken in *groups* of `stride`, and the summary, which lies in the sidecar's head, has
 * the first value of each. It tells which group a value would be in, and where that group's bytes
 * and rows lie. With about as many groups as a group has values, both are small. An index of few
 * values has them all as fences.
 *
 *   header   a copy of the index's
 *   u64      bytes of the fences' values
 *   places   u64[fences + 1]: where each group starts in the index's values; only if width is 0
 *   starts, offsets and values of the fences, as in the index (scalar_index.c) */
#ifndef UPW_INDEX_SCALAR_SUMMARY_H
#define UPW_INDEX_SCALAR_SUMMARY_H

#include "index/scalar/scalar_index.h"

/* `stored` is what the index was opened on, and is all ready. */
STATUS scalar_summary_build(const scalar_index *index, slice stored, buffer **out, upw_error *err);
/* scalar_index_open for bytes that lie in `source`, unless that is NULL. It reads only their
 * summary, which is ready. */
STATUS scalar_summary_open(slice summary, blob *source, slice stored, const field *f, size_t rows,
                           entry_rule rule, scalar_index *out, upw_error *err);

#endif
