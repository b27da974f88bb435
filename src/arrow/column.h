/* One column of many rows, wherever they lie: a Lance file, a memtable or a plain array.
 * A column is thread-safe, and callers stay within its `rows`. */
#ifndef UPW_ARROW_COLUMN_H
#define UPW_ARROW_COLUMN_H

#include "arrow/builder.h"

typedef struct column column;

typedef struct column_ops {
    upw_status (*read)(column *c, size_t start, size_t most, array **out, upw_error *err);
    upw_status (*take)(column *c, const uint32_t *rows, size_t count, builder *to, upw_error *err);
    upw_status (*peek)(column *c, uint32_t row, slice *out, upw_error *err);
    void (*destroy)(column *c);
} column_ops;

struct column {
    const column_ops *ops;
    const field *field; /* The type of what it gives. Borrowed; outlives the column. */
    size_t rows;
};

/* Between 1 and `most` rows from `start`. It stops at a page's end rather than copy, so rows that
 * are stored in Arrow's layout come in place. The array may outlive the column. */
static inline STATUS column_read(column *c, size_t start, size_t most, array **out,
                                 upw_error *err) {
    return c->ops->read(c, start, most, out, err);
}

/* Appends the rows, in any order and with any repeats, decoding little besides them. */
static inline STATUS column_take(column *c, const uint32_t *rows, size_t count, builder *to,
                                 upw_error *err) {
    return c->ops->take(c, rows, count, to, err);
}

/* A shortcut: the row's bytes as array_value gives them, in place, perhaps unaligned, and valid
 * while the column lives. `out->data` is NULL if the row is null or is not stored that way; take it
 * instead. */
static inline STATUS column_peek(column *c, uint32_t row, slice *out, upw_error *err) {
    return c->ops->peek(c, row, out, err);
}

static inline void column_free(column *c) {
    if (c) c->ops->destroy(c);
}

/* Exactly `count` rows, copied together if they cross a page. */
STATUS column_read_all(column *c, size_t start, size_t count, array **out, upw_error *err);
/* column_take, into a new array. */
STATUS column_gather(column *c, const uint32_t *rows, size_t count, array **out, upw_error *err);
/* Takes its own reference to the array. */
STATUS column_of_array(const field *f, const array *a, column **out, upw_error *err);
/* The rows of `inner` through array_cast_stored. Whatever the outcome, it takes ownership of
 * `inner` and the allocated field to which that refers. */
STATUS column_cast(column *inner, field *inner_field, const field *to, column **out,
                   upw_error *err);

#endif
