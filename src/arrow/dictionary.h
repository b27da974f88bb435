/* Makes a dictionary from plain values, on their way out. Values are numbered as they first appear,
 * so a dictionary is never marked as ordered. */
#ifndef UPW_ARROW_DICTIONARY_H
#define UPW_ARROW_DICTIONARY_H

#include "arrow/array.h"

/* Gives each row's index, of type f->dictionary_index, and the distinct values. UPW_LIMIT if the
 * indices run out. */
STATUS dictionary_encode(const field *f, const array *a, array **indices, array **values,
                         upw_error *err);

/* Lowers `*end` until no dictionary, at any depth, runs out of indices in the rows from `start` to
 * there. It reaches `start` if that one row is too much. */
STATUS dictionary_fit(const field *f, const array *a, size_t start, size_t *end, upw_error *err);

/* How many of the field and its descendants are dictionaries. */
size_t field_dictionary_count(const field *f);

#endif
