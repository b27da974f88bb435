/* Binders make the term for each construct: they check types, convert constants to suit what they
 * meet, and compute at once whatever reads no column. Arrays of terms that they are given lie in
 * the expression's memory, and become theirs. `out` may point to one of the arguments. */
#ifndef UPW_EXPR_BIND_H
#define UPW_EXPR_BIND_H

#include "expr/term.h"

/* What each byte of the text, and each item of a list parameter, adds to `max_weight`. */
enum { WEIGHT_PER_BYTE = 32 };

typedef struct binder {
    const expr_input *input;
    scratch *memory;
    uint32_t position; /* Of the construct being bound, for its terms and for any error. */
    size_t max_weight;
    size_t terms_made;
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
const field *uuid_type(void);
/* The duration of INTERVAL '2 days' and its multiples, which in a time zone move the date and keep
 * the clock. Only its address tells it from other durations. */
const field *calendar_days_type(void);

/* The zone of a timestamp that is shown without one, but is known to count from UTC because it came
 * from an instant: to_timestamp(0), or a literal with an offset. Beside a column with a zone it
 * keeps its value, where a wall time would be read in that zone. */
#define UNNAMED_UTC ""

/* `zone` lasts as long as the expression. */
STATUS timestamp_type(binder *b, time_unit unit, const char *zone, const field **out);
/* A type as a column's is written (arrow/type_text.h). */
STATUS type_from_text(binder *b, const char *text, const field **out);
/* A zeroed field that is freed with the expression, and will own about that many bytes. */
STATUS owned_type(binder *b, size_t size, field **out);
STATUS decimal_type(binder *b, int32_t scale, const field **out);
STATUS list_type(binder *b, const field *item, const field **out);
STATUS map_type(binder *b, const field *key, const field *value, const field **out);
/* The children are from member_type. */
STATUS struct_type(binder *b, field *children, size_t count, const field **out);
/* A shallow copy, without what belongs to a column rather than to its type. */
field type_alone(const field *f, char *name);
/* The same, for the child of another type. */
field member_type(const field *f, char *name);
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
/* The same, with a `state` that lasts as long as the expression. */
STATUS bind_call_with(binder *b, row_function *function, int64_t option, const void *state,
                      const field *type, term *const *args, size_t count, term **out);
/* A list or struct of `args`. If it is constant, it remembers them as they were `written`. */
STATUS bind_container(binder *b, const field *type, term *const *args, term *const *written,
                      size_t count, term **out);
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
/* For a function's argument. Constant text becomes a timestamp, whose zone is its offset. */
STATUS bind_calendar_time(binder *b, term **t);
/* The text of a constant, followed by a NUL. Any other term is refused, as `what`. */
STATUS constant_name(binder *b, const term *t, const char *what, char **out);
/* Appends the items of a constant list that is not NULL, as they were written if it is a literal.
 */
STATUS constant_items(binder *b, const term *list, term_list *out);
/* Reads a constant as a value like those of `other`: text as a date, 0.1 as a decimal. Any other
 * term is left alone. */
STATUS bind_adapt(binder *b, term **t, const field *other);

/* comparable.c */

/* Changes each type to the one that its values must be cast to for a comparison with the other's.
 */
STATUS comparable_types(binder *b, const field **x, const field **y);
/* Refuses a term whose size or bytes keep it from equalling any value of the type. */
STATUS check_can_equal(binder *b, const field *type, const term *t);
/* Adapts and casts the terms so that `order` compares them, or refuses. */
STATUS bind_comparable(binder *b, term **left, term **right, bool for_equality, ordering *order);
/* The second form in which a column may hold a constant UUID: upper case in a string, or its 16
 * bytes in binary. Otherwise NULL. */
STATUS bind_other_spelling(binder *b, term *t, const field *column, term **out);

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

/* struct_functions.c */

STATUS bind_struct(binder *b, char *const *names, term **values, size_t count, term **out);

/* time_functions.c */

/* Moves the date by months and then by a duration of whole days, in the instant's zone. */
STATUS bind_move_date(binder *b, term *instant, int32_t months, term *days, term **out);

/* time_conversions.c */

STATUS bind_at_time_zone(binder *b, term *t, const term *zone, term **out);

#endif
