/* One non-null value while an expression runs. Many types share a form, so an operator is written
 * once for each kind rather than for each type:
 *
 *   kind                      member   holds
 *   bool                      exact    0 or 1
 *   exact                     exact    an integer, or a decimal's unscaled digits
 *   instant, time, duration   exact    nanoseconds, whatever the type's unit
 *   real                      real     a value of the type, widened
 *   text, bytes               text     borrowed bytes
 *   list, map, struct         nested   a row of a borrowed array
 *
 * D1. A datum is always a value of its type: in range, and a whole number of the type's units. */
#ifndef UPW_EXPR_DATUM_H
#define UPW_EXPR_DATUM_H

#include "arrow/time_zone.h"
#include "arrow/value.h"

typedef __int128 int128;
typedef unsigned __int128 uint128;

typedef union datum {
    int128 exact;
    double real;
    slice text;
    struct {
        const array *array;
        size_t row;
    } nested;
} datum;

typedef enum {
    KIND_NULL,
    KIND_BOOL,
    KIND_EXACT,
    KIND_REAL,
    KIND_INSTANT, /* Dates and timestamps. */
    KIND_TIME,
    KIND_DURATION,
    KIND_TEXT,
    KIND_BYTES,
    KIND_LIST,
    KIND_MAP,
    KIND_STRUCT,
} datum_kind;

datum_kind kind_of(const field *f);

static inline bool kind_is_number(datum_kind k) {
    return k == KIND_EXACT || k == KIND_REAL;
}

static inline bool kind_is_bytes(datum_kind k) {
    return k == KIND_TEXT || k == KIND_BYTES;
}

static inline bool kind_is_nested(datum_kind k) {
    return k >= KIND_LIST;
}

static inline int32_t scale_of(const field *f) {
    return type_is_decimal(f->type) ? f->scale : 0;
}

static inline bool fits_int64(int128 value) {
    return value == (int64_t)value;
}

static inline double exact_to_real(int128 value, int32_t scale) {
    if (scale == 0 && fits_int64(value)) return (double)(int64_t)value;
    int128 stored = value;
    return decimal_to_double(decimal_load(&stored, sizeof stored), scale);
}

/* A date, or a timestamp without a zone: it takes the zone of a timestamp that it meets. */
static inline bool is_wall_time(const field *f) {
    return kind_of(f) == KIND_INSTANT && !f->zone;
}

/* The unit of a timestamp or a duration that holds the values of a temporal type. */
static inline time_unit unit_of(const field *f) {
    return f->type == TYPE_DATE32 ? UNIT_SECOND : f->type == TYPE_DATE64 ? UNIT_MILLI : f->unit;
}

/* Nanoseconds for each count that a temporal type stores; 1 for other types. */
int64_t tick_of(const field *f);
/* 10^digits, for 0 to 38 digits. */
int128 exact_power(int32_t digits);
/* Multiplies by 10^digits, which is not negative. False on overflow. */
bool exact_shift(int128 *value, int32_t digits);
/* The least and greatest datum of a type that uses `exact`. */
void exact_bounds(const field *f, int128 *least, int128 *greatest);
/* Rounds to the precision of a float type. */
double real_round(type_id type, double value);

/* How values of two types are compared. */
typedef struct ordering {
    enum { BY_EXACT, BY_SCALED, BY_REAL, BY_EXACT_REAL, BY_REAL_EXACT, BY_BYTES, BY_ITEMS } method;
    int32_t left_scale, right_scale;
} ordering;

/* False if the types cannot be compared. */
bool ordering_between(const field *left, const field *right, ordering *out);
/* -1, 0 or 1. NaN equals itself and follows every number; -0 equals 0. Lists, maps and structs go
 * item by item, and inside them NULL equals itself and follows every value. */
int datum_compare(const ordering *o, const datum *left, const datum *right);

/* Rows of any type but decimal256. The datum of a null row is arbitrary. */
void datums_load(const field *f, const array *a, size_t start, size_t count, datum *out);
/* A non-null row of any type. A decimal256 that does not fit is UPW_UNSUPPORTED. */
STATUS datum_load(const field *f, const array *a, size_t row, datum *out, upw_error *err);
STATUS datum_append(builder *b, const datum *value, upw_error *err);
/* A bool, number, temporal value or UUID as text. */
slice datum_format(const field *f, const datum *value, value_text *room);

/* The items of a list, or the entries of a map. */
typedef struct item_span {
    const array *items;
    size_t start, end;
} item_span;

item_span datum_items(const datum *list);

static inline size_t span_size(item_span span) {
    return span.end - span.start;
}

/* About how many bytes a builder holds. */
size_t builder_bytes(const builder *b);

#endif
