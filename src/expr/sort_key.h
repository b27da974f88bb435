/* Sort keys: values in the form that is cheapest to get from an array while keeping SQL's order.
 * Constants are turned into keys once, so that scans and indexes never convert a column.
 *
 * A key is a datum. For strings and binaries it is the `text`. For the rest it is an ordinal in
 * `exact`: the stored integer, or a float's magnitude bits with its sign, which makes -0 equal 0.
 * Every NaN has the ordinal after infinity. */
#ifndef UPW_EXPR_SORT_KEY_H
#define UPW_EXPR_SORT_KEY_H

#include "expr/datum.h"

#define FLOAT16_INFINITY_BITS INT16_C(0x7c00)
#define FLOAT32_INFINITY_BITS INT32_C(0x7f800000)
#define FLOAT64_INFINITY_BITS INT64_C(0x7ff0000000000000)

/* float16_ordinal and so on. They take a float's bits, and vectorise. */
#define DEFINE_FLOAT_ORDINAL(size)                                                                 \
    static inline int##size##_t float##size##_ordinal(int##size##_t bits) {                        \
        int##size##_t magnitude = bits & INT##size##_MAX, sign = bits < 0 ? -1 : 0;                \
        int##size##_t ordinal = (magnitude ^ sign) - sign;                                         \
        return magnitude > FLOAT##size##_INFINITY_BITS ? FLOAT##size##_INFINITY_BITS + 1           \
                                                       : ordinal;                                  \
    }
DEFINE_FLOAT_ORDINAL(16)
DEFINE_FLOAT_ORDINAL(32)
DEFINE_FLOAT_ORDINAL(64)

/* Whether keys can be loaded from arrays of the type. */
static inline bool type_has_keys(type_id t) {
    return t >= TYPE_BOOL && t <= TYPE_LARGE_BINARY && t != TYPE_DECIMAL256;
}

static inline bool keys_are_bytes(type_id t) {
    return t >= TYPE_FIXED_BINARY && t <= TYPE_LARGE_BINARY;
}

static inline int sort_key_compare(bool by_bytes, const datum *a, const datum *b) {
    if (by_bytes) return slice_compare(a->text, b->text);
    return (a->exact > b->exact) - (a->exact < b->exact);
}

/* The key of a null row is arbitrary. */
void sort_keys_load(const array *a, size_t start, size_t count, datum *out);
datum sort_key_of(const field *f, const datum *value);
datum sort_key_value(const field *f, const datum *key);
/* The least and greatest ordinal of a type. */
void sort_key_bounds(const field *f, int128 *least, int128 *greatest);
/* The bits that a float type stores for the value. */
uint64_t real_bits(type_id type, double value);

/* A place between keys, such as just before 5 or just after it. So x >= 5 and x > 5 differ only in
 * their cut, and ranges need no flags for open and closed ends. Cuts at the two ends have no
 * key. */
typedef struct cut {
    datum key;
    enum { CUT_FIRST = -2, CUT_BEFORE = -1, CUT_AFTER = 1, CUT_LAST = 2 } side;
} cut;

/* The keys that lie between two cuts. */
typedef struct key_range {
    cut low, high;
} key_range;

int cut_compare(bool by_bytes, const cut *a, const cut *b);

static inline bool cut_precedes(bool by_bytes, const cut *c, const datum *key) {
    if (c->side == CUT_FIRST || c->side == CUT_LAST) return c->side == CUT_FIRST;
    return sort_key_compare(by_bytes, &c->key, key) < (c->side == CUT_BEFORE);
}

/* The range of f's keys whose values equal `value`, which has a type comparable with f. If there
 * are none, both cuts lie where the value would. */
key_range keys_equal_to(const field *f, const field *value_type, const datum *value);

#endif
