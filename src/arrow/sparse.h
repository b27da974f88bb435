/* Batches in which whole columns are null.
 *
 * Say that a million keys are deleted from a table with a vector(1536). As a batch of the table's
 * columns they are 8 MB of keys and 6 GB of nulls. These calls keep such columns as array_nulls
 * makes them, which costs nothing. `root` is the type of the batches. */
#ifndef UPW_ARROW_SPARSE_H
#define UPW_ARROW_SPARSE_H

#include "arrow/array.h"

/* The bytes that a copy of these rows would hold. With `rows` NULL they are the first `count`. */
size_t sparse_bytes(const array *batch, const uint32_t *rows, size_t count);
/* Copies the rows, so the result keeps nothing of its input alive. */
STATUS sparse_take(const field *root, const array *batch, const uint32_t *rows, size_t count,
                   array **out, upw_error *err);
/* Likewise. The nulls of one part do take memory if another has a value in that column. */
STATUS sparse_concat(const field *root, array *const *parts, size_t count, array **out,
                     upw_error *err);
/* The bytes of those nulls. */
size_t sparse_concat_padding(array *const *parts, size_t count);
/* The same batch, but it lets go of the buffers of the columns that have no value. */
STATUS sparse_of(const field *root, const array *batch, array **out, upw_error *err);

#endif
