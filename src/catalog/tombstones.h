/* The _tombstone column, which marks the rows of a WAL entry or an SSTable that are deletions. */
#ifndef UPW_CATALOG_TOMBSTONES_H
#define UPW_CATALOG_TOMBSTONES_H

#include "arrow/array.h"

#define TOMBSTONE_COLUMN "_tombstone"

/* A _tombstone column from a copy of `bits`, or all false if that is NULL. */
STATUS tombstones_of(const void *bits, size_t rows, array **out, upw_error *err);
/* The batch with `tombstones` as a last column; all false if that is NULL. */
STATUS batch_with_tombstones(const array *rows, const array *tombstones, array **out,
                             upw_error *err);

#endif
