/* The cast for rows that are being written. conform.h has array_cast, which changes no value and so
 * suits keys that are looked up. */
#ifndef UPW_ARROW_CAST_H
#define UPW_ARROW_CAST_H

#include "arrow/array.h"

/* As array_cast, except that it rounds as value_append_rounding does, and that NaN becomes null
 * where value_is_missing says so. Numbers and booleans also go into strings, and strings that spell
 * them into numbers and booleans, since a reader of CSV guesses each chunk's types anew. */
STATUS array_cast_rounding(const field *from, const array *a, const field *to, array **out,
                           upw_error *err);

#endif
