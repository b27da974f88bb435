/* Binders make the term for each construct: they check types, convert constants to suit what they
 * meet, and compute at once whatever reads no column. Arrays of terms that they are given lie in
 * the expression's memory, and become theirs. `out` may point to one of the arguments. */
#ifndef UPW_EXPR_BIND_H
#define UPW_EXPR_BIND_H

#include "expr/term.h"

typedef struct binder {
    const expr_input *input;
    scratch *memory;
    uint32_t position; /* Of the construct being bound, for its terms and for any error. */
    size_t most_weight;
    uint32_t *columns; /* Those read so far, rising. */
    size_t column_count, column_capacity;
    term *now;
    upw_error *err;
} binder;

#define REFUSE(b, ...) FAIL((b)->err, UPW_INVALID, __VA_ARGS__)

/* A growable array of terms in the expression's memory. Zeroed is empty. */
typedef struct term_list {
    term **at;
    size_t count, capacity;
} term_list;

STATUS term_list_push(binder *b, term_list *list, term *t);

static inline bool term_is_null(const term *t) {
    return t->op == OP_CONSTANT && t->constant.is_null;
}

static inline datum_kind term_kind(const term *t) {
    return kind_of(t->type);
}

/* types.c */

/* Null, bool, int64, uint64, float64, date32, string or binary. */
const field *plain_type(type_id type);
/* JSONB. */
const field *json_type(void);
/* Timestamps without a zone, durations and times. */
const field *temporal_type(datum_kind kind, time_unit unit);
/* A zeroed field that is freed with the expression, and will own about that many bytes. */
STATUS owned_type(binder *b, size_t size, field **out);
STATUS decimal_type(binder *b, int32_t scale, const field **out);
STATUS list_type(binder *b, const field *item, const field **out);
/* A shallow copy, without what belongs to a column rather than to its type. */
field type_alone(const field *f, char *name);
/* A type that holds the values of both. */
STATUS wider_type(binder *b, const field *x, const field *y, const field **out);

/* bind.c */

/* A term with a copy of the arguments. Fill in the rest, then fold it. */
STATUS term_new(binder *b, term_op op, const field *type, term *const *args, size_t count,
                term **out);
/* If its arguments are constant, replaces a term with its value. A term that fails on them is
 * kept, and fails when a row needs it. */
STATUS term_fold(binder *b, term **t);
/* The same, except that the failure is reported now. */
STATUS term_compute(binder *b, term **t);
/* Refuses an interval of months, which has no value of its own. */
STATUS term_check_usable(binder *b, const term *t);
STATUS bind_constant(binder *b, const field *type, datum value, term **out);
STATUS bind_null(binder *b, const field *type, term **out);
STATUS bind_call(binder *b, row_function *function, int64_t option, const field *type,
                 term *const *args, size_t count, term **out);
/* `side` is 0 for the target, 1 for the source, or -1 if the name is unqualified. */
STATUS bind_column(binder *b, int side, const char *name, term **out);
STATUS bind_field(binder *b, term *parent, const char *name, term **out);
/* Casts the terms to one type. */
STATUS bind_common_type(binder *b, term **terms, size_t count, const field **type);
/* Condition, value, ..., and last the ELSE value. */
STATUS bind_case(binder *b, term **parts, size_t count, term **out);
/* OP_COALESCE, or OP_EXTREME with the outcome that wins. */
STATUS bind_choice(binder *b, term_op op, unsigned when, term **args, size_t count, term **out);

/* literals.c */

STATUS bind_number(binder *b, slice spelling, bool negative, term **out);
STATUS bind_text(binder *b, slice text, term **out);
STATUS bind_parameter(binder *b, const upw_value *value, term **out);
/* Text as a date, a timestamp, a time or an interval, in a unit that holds it. */
STATUS bind_temporal(binder *b, datum_kind kind, slice text, term **out);
/* Reads a constant as a value like those of `other`: text as a date, 0.1 as a decimal. Any other
 * term is left alone. */
STATUS bind_adapt(binder *b, term **t, const field *other);

/* conditions.c */

/* Checks that the term is a boolean. */
STATUS bind_condition(binder *b, term **t);
STATUS bind_not(binder *b, term *t, term **out);
/* OP_IS_NULL or OP_IS_TRUE. */
STATUS bind_is(binder *b, term_op op, term *t, term **out);
STATUS bind_junction(binder *b, term_op op, term *const *args, size_t count, term **out);
STATUS bind_compare(binder *b, unsigned when, term *left, term *right, term **out);
STATUS bind_not_distinct(binder *b, term *left, term *right, term **out);
STATUS bind_in(binder *b, term *operand, term *const *items, size_t count, term **out);
/* Whether text starts with a prefix. */
STATUS bind_prefix(binder *b, term *text, term *prefix, term **out);

/* arithmetic.c */

STATUS bind_arithmetic(binder *b, char op, term *left, term *right, term **out);
STATUS bind_negate(binder *b, term *t, term **out);

/* cast.c */

/* With `or_null`, a value that does not convert gives NULL. */
STATUS bind_cast(binder *b, term *t, const field *type, bool or_null, term **out);
/* A cast that the user asked for. A constant that does not convert is reported at once, and one
 * that does keeps its new type whatever it meets. */
STATUS bind_written_cast(binder *b, term *t, const field *type, bool or_null, term **out);
/* Casts JSON or a UUID to its text, and leaves any other term alone. */
STATUS bind_as_text(binder *b, term **t);

/* json_functions.c */

/* These convert a value in place. */
STATUS cast_to_json(call *c, const field *from, datum *value);
STATUS cast_json_to_text(call *c, datum *value);

/* like.c */

/* `escape` may be NULL. */
STATUS bind_like(binder *b, term *text, term *pattern, term *escape, bool any_case, term **out);

/* functions.c */

/* `name` is in lower case. */
STATUS bind_function(binder *b, const char *name, term **args, size_t count, term **out);

/* list_functions.c */

STATUS bind_list(binder *b, term **items, size_t count, term **out);
/* container[key] */
STATUS bind_subscript(binder *b, term *container, term *key, term **out);

/* time_functions.c */

STATUS bind_add_months(binder *b, term *instant, int32_t months, term **out);

#endif
