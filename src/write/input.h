/* A caller's rows, checked and put in a table's terms. */
#ifndef UPW_WRITE_INPUT_H
#define UPW_WRITE_INPUT_H

#include "catalog/catalog.h"
#include "write/write.h"

/* The rows with every column of the catalog. A deletion is null outside the key.
 *
 * With `present`, which gets a flag for each column, any column may be absent: it becomes null,
 * and the caller sees to it that those nulls are stored only where they are allowed. */
STATUS input_conform(const catalog *c, const given_rows *given, bool *present, array **out,
                     upw_error *err);
/* The same goes here for whatever `named` leaves out, which comes from input_named. */
STATUS input_conform_named(const catalog *c, const given_rows *given, const array *named,
                           bool *present, array **out, upw_error *err);

/* The rows' mask in the catalog's terms: NULL if every row gives every column and field. */
STATUS input_named(const catalog *c, const given_rows *given, array **out, upw_error *err);

static inline bool input_deletes(const given_rows *given, size_t row) {
    return given->keys_only || (given->deletes && given->deletes[row]);
}

#endif
