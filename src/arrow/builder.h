/* Builds an array by appending. The field is borrowed and must outlive the builder. Zeroed is safe
 * to free. After a failed append the builder can only be truncated or freed. Outgrowing 32-bit
 * offsets is UPW_LIMIT. */
#ifndef UPW_ARROW_BUILDER_H
#define UPW_ARROW_BUILDER_H

#include "arrow/array.h"

typedef struct builder {
    const field *field;
    type_layout layout;
    uint32_t width;
    size_t length, null_count;
    bytes validity; /* Empty until the first null. */
    bytes offsets, values;
    struct builder *children;
} builder;

STATUS builder_init(builder *b, const field *f, upw_error *err);
void builder_free(builder *b);
/* Makes room for `rows` more rows in the buffers whose size follows from the type. */
STATUS builder_reserve(builder *b, size_t rows, upw_error *err);

STATUS builder_append_nulls(builder *b, size_t count, upw_error *err);
STATUS builder_append_bool(builder *b, bool value, upw_error *err);
/* One row, in the form that array_value gives. */
STATUS builder_append_value(builder *b, slice value, upw_error *err);
/* That many rows without nulls, of LAYOUT_VARIABLE, or of LAYOUT_FIXED and the type's width. */
STATUS builder_append_values(builder *b, const slice *values, size_t count, upw_error *err);
/* `count` rows without nulls, end to end, of LAYOUT_FIXED or a fixed list of such items. */
STATUS builder_append_dense(builder *b, const void *values, size_t count, upw_error *err);
/* Ends a non-null list, map or struct, whose contents were appended to the children. */
STATUS builder_close_row(builder *b, upw_error *err);
/* Rows of an array of the same type. */
STATUS builder_append_range(builder *b, const array *from, size_t start, size_t count,
                            upw_error *err);
STATUS builder_append_rows(builder *b, const array *from, const uint32_t *rows, size_t count,
                           upw_error *err);

/* Drops the rows from `length` on, and whatever the children hold of an unfinished row. */
void builder_truncate(builder *b, size_t length);
/* Hands over the rows without copying them, and leaves the builder empty and usable. */
STATUS builder_finish(builder *b, array **out, upw_error *err);
/* The end of a builder's life: finishes it if `rc` is UPW_OK, and frees it either way. */
STATUS builder_conclude(builder *b, upw_status rc, array **out, upw_error *err);

#endif
