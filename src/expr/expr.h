/* SQL expressions (docs/filters.md), compiled against a schema and evaluated a column at a time.
 * A compiled expression is immutable, and any number of threads may use it at once. It keeps
 * nothing of its text or parameters, and holds references to its schemas. */
#ifndef UPW_EXPR_EXPR_H
#define UPW_EXPR_EXPR_H

#include "arrow/array.h"
#include "base/env.h"

typedef struct expr expr;

/* Lets several expressions draw on one list of parameters: `?` counts on from one to the next, and
 * each parameter need only be used by some expression. It starts zeroed. */
typedef struct expr_series {
    size_t unnumbered;
    uint8_t *used;
} expr_series;

typedef struct expr_input {
    const char *text;
    const upw_value *params; /* For `?` or `$1`. Each must be used. */
    size_t param_count;
    const schema *schema;
    /* Optional. With it, `target.x` is a column of `schema`, and `source.x` a column of this one,
     * numbered after all of the target's. A name that only one of them has needs no qualifier. */
    const schema *source;
    env *clock;          /* For now(), random() and uuid(). NULL for the system's. */
    expr_series *series; /* Optional. */
} expr_input;

/* Frees the input's series. If `rc` is UPW_OK it refuses a parameter that no expression used. */
STATUS expr_series_conclude(const expr_input *input, upw_status rc, upw_error *err);

/* Errors in the text are UPW_INVALID, UPW_UNSUPPORTED or UPW_LIMIT, and give the position. */
STATUS expr_compile_filter(const expr_input *input, expr **out, upw_error *err);
/* With `as`, which may be NULL, the result is cast to that field's type, for an assignment. */
STATUS expr_compile_value(const expr_input *input, const field *as, expr **out, upw_error *err);
void expr_free(expr *e);

/* The positions of the top-level columns that it reads, rising. There may be none. */
const uint32_t *expr_columns(const expr *e, size_t *count);
/* The result's type: a nullable field with an empty name and no id, valid while `e` lives. */
const field *expr_field(const expr *e);

/* In both of these, `columns` is indexed by position, and those that the expression reads have at
 * least `rows` rows; the others may be NULL. Only the rows in `wanted` (all, if it is NULL) can
 * raise an error. Both bit sets have bit_words(rows) words, and `wanted` may hold anything past
 * `rows`. */

/* Sets the wanted rows for which the filter is TRUE, and clears every other bit. `passing` may be
 * the same memory as `wanted`. */
STATUS expr_filter(const expr *e, array *const *columns, size_t rows, const uint64_t *wanted,
                   uint64_t *passing, upw_error *err);
/* Gives `rows` values; those of unwanted rows are arbitrary. */
STATUS expr_evaluate(const expr *e, array *const *columns, size_t rows, const uint64_t *wanted,
                     array **out, upw_error *err);

/* If the filter passes only rows whose `column` is one of a list of values, gives those values in
 * the column's type: distinct, rising, not null, and perhaps none. Otherwise `*values` is NULL.
 * `*whole` says that every row with one of the values passes. */
STATUS expr_pinned_values(const expr *filter, size_t column, array **values, bool *whole,
                          upw_error *err);

#endif
