/* Keeps the parts of a text index covering a segment's rows, and few. */
#ifndef UPW_LSM_TEXT_PARTS_H
#define UPW_LSM_TEXT_PARTS_H

#include "lsm/index_set.h"

/* Adds a part for the view's rows that none covers, and does the merges that are quick. */
STATUS text_parts_extend(const index_site *site, const build_control *control, upw_error *err);
bool text_parts_merge_is_due(const index_site *site);
/* Merges what is due: for a file segment, everything. The caller holds `working`. */
STATUS text_parts_merge(const index_site *site, const build_control *control, upw_error *err);
/* Publishes one part for a new segment, reusing those of its origins. */
STATUS text_parts_derive(const index_site *site, const index_origin *origins, size_t count,
                         const build_control *control, upw_error *err);

#endif
