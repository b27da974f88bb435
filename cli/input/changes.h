/* The rows of a change stream, each of which has an operation (--op-column).
 *
 * A database's log may fill a deleted row with placeholders such as "<unavailable>", which fit no
 * column of numbers. As in upw_apply, only the key of a deletion counts. Its other cells are not
 * converted, and have no say in a column's type or conventions. */
#ifndef UPW_CLI_CHANGES_H
#define UPW_CLI_CHANGES_H

#include "input/options.h"

bool is_operation_column(const input_options *options, span name);
/* `column` is NULL if the table is yet to be inferred, or has no column of that name. */
bool is_key_column(const input_options *options, const upw_field *column, span name);

STATUS read_operation(span word, bool *deletes, upw_error *err);
/* False also if the row is malformed before its operation. `room` is scratch space. */
bool json_row_deletes(const input_options *options, span row, buffer *room);

#endif
