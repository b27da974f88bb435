/* No loop checks for overflow. Instead each array of integers has a bound on its magnitude, which
 * is measured when a column is loaded, and from which an operator knows whether it is safe. */
#include "expr/narrow_numbers.h"

#include <math.h>

#include "base/cpu.h"
#include "expr/scan.h"

/* A declined term is tried again for each of its parts, so large ones are not tried at all. */
enum { MAX_NARROW_WEIGHT = 64 };
enum { EXACT_DOUBLE_BITS = 53, PREFETCH_VALUES = 256 };

/* Defines name(...), which calls name##_loop as compiled for the widest instructions at hand. */
#define DEFINE_KERNEL(type, name, parameters, arguments)                                           \
    TARGET_AVX512 static type name##_avx512 parameters {                                           \
        return name##_loop arguments;                                                              \
    }                                                                                              \
    TARGET_AVX2 static type name##_avx2 parameters {                                               \
        return name##_loop arguments;                                                              \
    }                                                                                              \
    static type name parameters {                                                                  \
        if (cpu_level() == SIMD_AVX512) return name##_avx512 arguments;                            \
        return cpu_has_avx2() ? name##_avx2 arguments : name##_loop arguments;                     \
    }

#define FOR_EACH(i)                                                                                \
    for (size_t i = 0; (i) < count; (i)++) /* NOLINT(bugprone-macro-parentheses)                   \
                                            */

/* A value for each row of the chunk. */
typedef struct numbers {
    const void *at; /* NULL if the chunk is declined. */
    bool are_real;
    unsigned bits; /* Integers lie from -2^bits to 2^bits. */
    datum *room;   /* Borrowed, or NULL. */
} numbers;

static bool is_narrow_type(type_id type) {
    return type == TYPE_FLOAT64 || type == TYPE_FLOAT32 ||
           (type_is_integer(type) && type != TYPE_UINT64);
}

static bool is_operand(const term *t) {
    if (t->op == OP_ARITHMETIC) return t->is_narrow;
    return is_narrow_type(t->type->type) &&
           (t->stored || (t->op == OP_CONSTANT && !t->constant.is_null));
}

bool narrow_suits(const term *t) {
    return (t->type->type == TYPE_INT64 || t->type->type == TYPE_FLOAT64) &&
           t->weight <= MAX_NARROW_WEIGHT && t->arithmetic != '<' && t->arithmetic != '>' &&
           is_operand(t->args[0]) && is_operand(t->args[1]);
}

/* ---- Kernels ---- */

static unsigned bits_of(uint64_t magnitudes) {
    return magnitudes ? 64 - (unsigned)__builtin_clzll(magnitudes) : 0;
}

ALWAYS_INLINE uint64_t magnitude_of(int64_t value) {
    return (uint64_t)(value < 0 ? ~value : value);
}

ALWAYS_INLINE unsigned measure_loop(const int64_t *values, size_t count) {
    uint64_t all = 0;
    for (; count >= 64; count -= 64, values += 64) {
        for (size_t i = 0; i < 64; i += 8) __builtin_prefetch(values + PREFETCH_VALUES + i);
        for (size_t i = 0; i < 64; i++) all |= magnitude_of(values[i]);
    }
    FOR_EACH(i) all |= magnitude_of(values[i]);
    return bits_of(all);
}
DEFINE_KERNEL(unsigned, measure, (const int64_t *values, size_t count), (values, count))

/* Widens a column that is not int64 or float64. Gives `out`. */
ALWAYS_INLINE void *widen_loop(type_id type, const void *from, size_t count, void *restrict out) {
    int64_t *to = out;
    switch (type) {
    case TYPE_INT8: FOR_EACH(i) to[i] = (int64_t)((const int8_t *)from)[i]; break;
    case TYPE_INT16: FOR_EACH(i) to[i] = ((const int16_t *)from)[i]; break;
    case TYPE_INT32: FOR_EACH(i) to[i] = ((const int32_t *)from)[i]; break;
    case TYPE_UINT8: FOR_EACH(i) to[i] = ((const uint8_t *)from)[i]; break;
    case TYPE_UINT16: FOR_EACH(i) to[i] = ((const uint16_t *)from)[i]; break;
    case TYPE_UINT32: FOR_EACH(i) to[i] = ((const uint32_t *)from)[i]; break;
    default: FOR_EACH(i)((double *)out)[i] = ((const float *)from)[i];
    }
    return out;
}
DEFINE_KERNEL(void *, widen, (type_id type, const void *from, size_t count, void *out),
              (type, from, count, out))

ALWAYS_INLINE void *to_reals_loop(const int64_t *from, size_t count, double *restrict to) {
    FOR_EACH(i) to[i] = (double)from[i];
    return to;
}
DEFINE_KERNEL(void *, to_reals, (const int64_t *from, size_t count, double *to), (from, count, to))

ALWAYS_INLINE void *spread_loop(const void *value, size_t count, uint8_t *restrict to) {
    uint64_t word = load_u64(value);
    FOR_EACH(i) store_u64(to + 8 * i, word);
    return to;
}
DEFINE_KERNEL(void *, spread, (const void *value, size_t count, void *to), (value, count, to))

/* NULL if a row would divide by zero or overflow. Small integers are divided as doubles, whose
 * quotient is too precise to be rounded up to the next whole number. */
ALWAYS_INLINE void *divide(char op, const int64_t *a, const int64_t *b, bool are_small,
                           size_t count, int64_t *restrict to) {
    uint64_t unsafe = 0;
    FOR_EACH(i) unsafe |= (uint64_t)((b[i] == 0) | ((b[i] == -1) & (a[i] == INT64_MIN)));
    if (unsafe) return NULL;
    if (are_small)
        FOR_EACH(i) to[i] = (int32_t)((double)(int32_t)a[i] / (double)(int32_t)b[i]);
    else
        FOR_EACH(i) to[i] = a[i] / b[i];
    if (op == '%') FOR_EACH(i) to[i] = a[i] - to[i] * b[i];
    return to;
}

/* Gives `out`, or NULL to decline. */
ALWAYS_INLINE void *apply_loop(char op, const numbers *left, const numbers *right, size_t count,
                               void *restrict out) {
    if (left->are_real) {
        const double *a = left->at, *b = right->at;
        double *to = out;
        switch (op) {
        case '+': FOR_EACH(i) to[i] = a[i] + b[i]; break;
        case '-': FOR_EACH(i) to[i] = a[i] - b[i]; break;
        case '*': FOR_EACH(i) to[i] = a[i] * b[i]; break;
        case '/': FOR_EACH(i) to[i] = a[i] / b[i]; break;
        default: FOR_EACH(i) to[i] = fmod(a[i], b[i]);
        }
        return out;
    }
    const int64_t *a = left->at, *b = right->at;
    int64_t *to = out;
    switch (op) {
    case '+': FOR_EACH(i) to[i] = a[i] + b[i]; break;
    case '-': FOR_EACH(i) to[i] = a[i] - b[i]; break;
    case '*': FOR_EACH(i) to[i] = a[i] * b[i]; break;
    case '&': FOR_EACH(i) to[i] = a[i] & b[i]; break;
    case '|': FOR_EACH(i) to[i] = a[i] | b[i]; break;
    default: return divide(op, a, b, MAX(left->bits, right->bits) < 31, count, to);
    }
    return out;
}
DEFINE_KERNEL(void *, apply,
              (char op, const numbers *left, const numbers *right, size_t count, void *out),
              (op, left, right, count, out))

/* Of up to 64 rows from `start`: those where a < b, or with `equal` where a = b. NaN equals itself
 * and follows every number. */
ALWAYS_INLINE uint64_t compare_word(const numbers *left, const numbers *right, bool equal,
                                    size_t start, size_t count) {
    uint8_t flags[64];
    if (count < 64) memset(flags, 0, sizeof flags);
    if (left->are_real) {
        const double *a = (const double *)left->at + start, *b = (const double *)right->at + start;
        if (equal)
            FOR_EACH(i) flags[i] = (a[i] == b[i]) | ((a[i] != a[i]) & (b[i] != b[i]));
        else
            FOR_EACH(i) flags[i] = !(a[i] >= b[i]) & (a[i] == a[i]);
    } else {
        const int64_t *a = (const int64_t *)left->at + start,
                      *b = (const int64_t *)right->at + start;
        if (equal)
            FOR_EACH(i) flags[i] = a[i] == b[i];
        else
            FOR_EACH(i) flags[i] = a[i] < b[i];
    }
    return pack_flags(flags);
}

/* Gives the number of words that it has written. */
ALWAYS_INLINE size_t compare_loop(const numbers *a, const numbers *b, bool equal, size_t count,
                                  uint64_t *hits) {
    size_t word = 0;
    for (; word < count / 64; word++) hits[word] = compare_word(a, b, equal, word * 64, 64);
    if (count % 64) hits[word] = compare_word(a, b, equal, word * 64, count % 64);
    return bit_words(count);
}
DEFINE_KERNEL(size_t, compare,
              (const numbers *a, const numbers *b, bool equal, size_t count, uint64_t *hits),
              (a, b, equal, count, hits))

/* ---- Terms ---- */

static void release(evaluation *run, const numbers *n) {
    if (n->room) eval_give_back(run, n->room);
}

static upw_status make_real(evaluation *run, numbers *n) {
    if (n->are_real) return UPW_OK;
    datum *room;
    TRY(eval_borrow(run, &room));
    const void *reals = to_reals(n->at, run->count, (double *)room);
    release(run, n);
    *n = (numbers){reals, true, .room = room};
    return UPW_OK;
}

static upw_status load_column(evaluation *run, const term *t, chunk_rows *rows, numbers *out) {
    const array *a = eval_stored(run, t, rows);
    out->at = (const uint8_t *)a->values + run->start * a->width;
    if (a->width < 8) {
        TRY(eval_borrow(run, &out->room));
        out->at = widen(a->type, out->at, run->count, out->room);
    }
    if (!out->are_real) out->bits = measure(out->at, run->count);
    return UPW_OK;
}

static upw_status load_constant(evaluation *run, const term *t, numbers *out) {
    int64_t whole = out->are_real ? 0 : (int64_t)t->constant.value.exact;
    const void *value = out->are_real ? (const void *)&t->constant.value.real : &whole;
    TRY(eval_borrow(run, &out->room));
    out->at = spread(value, run->count, out->room);
    out->bits = bits_of(magnitude_of(whole));
    return UPW_OK;
}

/* A bound on the result of an operator on integers. False if it may not fit. */
static bool bound_result(char op, unsigned left, unsigned right, unsigned *out) {
    switch (op) {
    case '+':
    case '-': *out = MAX(left, right) + 1; return *out < 63;
    case '*': *out = left + right; return *out < 63;
    case '/': *out = left; return true;
    case '%': *out = MIN(left, right); return true;
    default: *out = MAX(left, right) + 1; return true;
    }
}

static upw_status compute(evaluation *run, const term *t, chunk_rows *rows, numbers *out) {
    *out = (numbers){.are_real = type_is_float(t->type->type)};
    if (t->stored) return load_column(run, t, rows, out);
    if (t->op == OP_CONSTANT) return load_constant(run, t, out);
    numbers left, right = {0};
    TRY(eval_spend(run, run->count));
    TRY(compute(run, t->args[0], rows, &left));
    if (left.at) TRY(compute(run, t->args[1], rows, &right));
    if (right.at && out->are_real) {
        TRY(make_real(run, &left));
        TRY(make_real(run, &right));
    }
    if (right.at &&
        (out->are_real || bound_result(t->arithmetic, left.bits, right.bits, &out->bits))) {
        TRY(eval_borrow(run, &out->room));
        out->at = apply(t->arithmetic, &left, &right, run->count, out->room);
    }
    release(run, &right);
    release(run, &left);
    return UPW_OK;
}

upw_status narrow_values(evaluation *run, const term *t, chunk_rows *rows, datum *values,
                         bool *done) {
    chunk_rows known = *rows;
    numbers result;
    size_t count = run->count;
    TRY(compute(run, t, &known, &result));
    *done = result.at != NULL;
    if (*done) {
        *rows = known;
        if (result.are_real)
            FOR_EACH(i) values[i].real = ((const double *)result.at)[i];
        else
            FOR_EACH(i) values[i].exact = ((const int64_t *)result.at)[i];
    }
    release(run, &result);
    return UPW_OK;
}

/* An integer is compared with a real exactly, so it may become one only if that rounds nothing. */
static bool are_comparable(const numbers *a, const numbers *b) {
    return a->are_real == b->are_real || (a->are_real ? b : a)->bits <= EXACT_DOUBLE_BITS;
}

upw_status narrow_compare(evaluation *run, const term *t, chunk_rows *rows, chunk_rows *hits,
                          bool *done) {
    *done = false;
    if (!is_operand(t->args[0]) || !is_operand(t->args[1])) return UPW_OK;
    chunk_rows known = *rows;
    numbers left, right = {0};
    TRY(compute(run, t->args[0], &known, &left));
    if (left.at) TRY(compute(run, t->args[1], &known, &right));
    if (right.at && are_comparable(&left, &right)) {
        if (left.are_real != right.are_real) TRY(make_real(run, left.are_real ? &right : &left));
        /* A test for two outcomes is the opposite of the test for the third. */
        bool flips = __builtin_popcount(t->compare.when) == 2;
        unsigned when =
            flips ? t->compare.when ^ (WHEN_LESS | WHEN_EQUAL | WHEN_GREATER) : t->compare.when;
        size_t words =
            compare(when == WHEN_GREATER ? &right : &left, when == WHEN_GREATER ? &left : &right,
                    when == WHEN_EQUAL, run->count, hits->words);
        for (size_t i = 0; flips && i < words; i++) hits->words[i] = ~hits->words[i];
        *rows = known;
        *done = true;
    }
    release(run, &right);
    release(run, &left);
    return UPW_OK;
}
