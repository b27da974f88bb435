/* The quick way to do arithmetic: on plain arrays of int64 or double, in loops that vectorise.
 *
 * It works out every row of a chunk, wanted or not, and raises no error of its own. If some row
 * might overflow or divide by zero it *declines* the chunk, and the caller takes the general way,
 * which knows the rows that matter. So both ways give the same results and the same errors. */
#ifndef UPW_EXPR_NARROW_NUMBERS_H
#define UPW_EXPR_NARROW_NUMBERS_H

#include "expr/eval.h"

/* What a new OP_ARITHMETIC's `is_narrow` should be. */
bool narrow_suits(const term *t);

/* Both set `*done`, unless they decline; they then leave their other arguments alone. */

/* eval_values, for a term that is_narrow. */
STATUS narrow_values(evaluation *run, const term *t, chunk_rows *rows, datum *values, bool *done);
/* For any OP_COMPARE: narrows `rows` to those without a NULL, and sets the TRUE ones in `hits`. */
STATUS narrow_compare(evaluation *run, const term *t, chunk_rows *rows, chunk_rows *hits,
                      bool *done);

#endif
