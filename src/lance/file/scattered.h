/* Takes listed rows of a stored column. Runs and close neighbours are decoded together. Scattered
 * rows are mostly a wait for memory, so a group of them is asked for before any is copied, and the
 * waits overlap. */
#ifndef UPW_LANCE_FILE_SCATTERED_H
#define UPW_LANCE_FILE_SCATTERED_H

#include "lance/file/stored_column.h"

/* As column_take. It appends path arrays, and names the file and the column in errors. */
STATUS stored_column_take(const stored_column *c, const uint32_t *rows, size_t count, builder *to,
                          upw_error *err);

#endif
