/* A text index as a list of parts, each over the rows after its predecessor's. These are the
 * operations of index/kind.h that keep the parts covering a segment, and few. */
#ifndef UPW_INDEX_TEXT_PART_LIST_H
#define UPW_INDEX_TEXT_PART_LIST_H

#include "index/kind.h"

STATUS text_parts_extend(const index_input *in, const built_index *old, uint32_t fixed_rows,
                         built_index **out, upw_error *err);
STATUS text_parts_derive(const index_input *in, const index_source *sources, size_t count,
                         built_index **out, upw_error *err);
bool text_parts_merge_is_due(const built_index *index, bool wholly);
STATUS text_parts_merge(const built_index *index, bool wholly, const build_control *control,
                        built_index **out, upw_error *err);
STATUS text_parts_rebase_merge(const built_index *merged, const built_index *before,
                               const built_index *now, built_index **out, upw_error *err);
/* An index of that one part, which it consumes whatever the outcome. */
STATUS text_parts_of_one(text_part *part, built_index **out, upw_error *err);

#endif
