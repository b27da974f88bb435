/* Taking scattered rows is mostly a wait for memory. So a group of them is asked for before any is
 * copied, and the waits overlap. */
#ifndef UPW_LANCE_FILE_SCATTERED_H
#define UPW_LANCE_FILE_SCATTERED_H

#include "lance/file/stored_column.h"

/* For a leaf without parents, of LAYOUT_VARIABLE or of LAYOUT_FIXED and some width. Appends some of
 * the first rows, as far as they are null or lie in place, and sets `*count` to how many. */
STATUS take_scattered(const stored_column *c, const uint32_t *rows, size_t *count, builder *to,
                      upw_error *err);

#endif
