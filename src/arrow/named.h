/* Which values the rows of a batch name, and which they leave out.
 *
 * The rows {id: 1, a: null} and {id: 1} are the same in Arrow, but a merge-insert of the first
 * clears `a` and a merge-insert of the second keeps it. So a batch may come with a mask. That is a
 * tree of arrays with the shape of the batch's structs, in which a null says that the row left the
 * value out.
 *
 * A NULL mask, or a NULL or missing child, names everything beneath it. A mask of TYPE_NULL names
 * nothing. Masks do not go into lists and maps, which are always replaced whole. */
#ifndef UPW_ARROW_NAMED_H
#define UPW_ARROW_NAMED_H

#include "arrow/array.h"

static inline bool named_in_row(const array *mask, size_t row) {
    return !mask || !array_is_null(mask, row);
}

static inline bool named_in_no_row(const array *mask) {
    return mask && (mask->type == TYPE_NULL || (mask->length && array_is_all_null(mask)));
}

static inline const array *named_child(const array *mask, size_t index) {
    return mask && index < mask->child_count ? mask->children[index] : NULL;
}

/* A mask for `f` whose children are NULL. `omitted` has a bit set for each row that leaves it out,
 * and may end before the rows do. */
STATUS named_new(const field *f, size_t rows, slice omitted, array **out, upw_error *err);
STATUS named_slice(const array *mask, size_t start, size_t rows, array **out, upw_error *err);
/* The mask in the terms of `to`, whose children are matched by name. What `from` lacks is left out
 * of every row. A name that `to` lacks is passed over, for the cast to refuse. */
STATUS named_conform(const field *from, const array *mask, size_t rows, const field *to,
                     array **out, upw_error *err);
/* The mask of several batches of type `f` end to end, given each one's mask. */
STATUS named_concat(const field *f, array *const *batches, array *const *masks, size_t count,
                    array **out, upw_error *err);

#endif
