/* Every ordinal test is `ordinal - least <= span` in unsigned arithmetic of the column's width.
 * The loops write a byte for each of 64 rows, which compilers vectorise, and then pack the bytes.
 * The same source is compiled for the baseline CPU and for AVX2. */
#include "expr/scan.h"

#include "base/cpu.h"

/* Far enough ahead to cover memory's latency, which hardware prefetch does not across pages. */
enum { PREFETCH_BYTES = 2048, CACHE_LINE_BYTES = 64 };

ALWAYS_INLINE void prefetch_ahead(const void *block, size_t size) {
#pragma GCC unroll 8
    for (size_t i = 0; i < size; i += CACHE_LINE_BYTES)
        __builtin_prefetch((const uint8_t *)block + PREFETCH_BYTES + i);
}

#define DEFINE_SCAN(name, size, ordinal)                                                           \
    ALWAYS_INLINE void name(const void *from, size_t count, uint##size##_t least,                  \
                            uint##size##_t span, uint64_t *hits) {                                 \
        const int##size##_t *values = from;                                                        \
        for (; count >= 64; count -= 64, values += 64) {                                           \
            uint8_t flags[64];                                                                     \
            prefetch_ahead(values, 64 * sizeof *values);                                           \
            for (size_t i = 0; i < 64; i++)                                                        \
                flags[i] = (uint##size##_t)((uint##size##_t)ordinal(values[i]) - least) <= span;   \
            *hits++ |= pack_flags(flags);                                                          \
        }                                                                                          \
        uint64_t last = 0;                                                                         \
        for (size_t i = 0; i < count; i++)                                                         \
            last |=                                                                                \
                (uint64_t)((uint##size##_t)((uint##size##_t)ordinal(values[i]) - least) <= span)   \
                << i;                                                                              \
        if (count) *hits |= last;                                                                  \
    }
#define AS_STORED(value) (value)
DEFINE_SCAN(scan_int8, 8, AS_STORED)
DEFINE_SCAN(scan_int16, 16, AS_STORED)
DEFINE_SCAN(scan_int32, 32, AS_STORED)
DEFINE_SCAN(scan_int64, 64, AS_STORED)
DEFINE_SCAN(scan_float16, 16, float16_ordinal)
DEFINE_SCAN(scan_float32, 32, float32_ordinal)
DEFINE_SCAN(scan_float64, 64, float64_ordinal)

ALWAYS_INLINE void scan_narrow(const array *a, const void *values, size_t count, uint64_t least,
                               uint64_t span, uint64_t *hits) {
    if (a->type == TYPE_FLOAT16)
        scan_float16(values, count, (uint16_t)least, (uint16_t)span, hits);
    else if (a->type == TYPE_FLOAT32)
        scan_float32(values, count, (uint32_t)least, (uint32_t)span, hits);
    else if (a->type == TYPE_FLOAT64)
        scan_float64(values, count, least, span, hits);
    else if (a->width == 1)
        scan_int8(values, count, (uint8_t)least, (uint8_t)span, hits);
    else if (a->width == 2)
        scan_int16(values, count, (uint16_t)least, (uint16_t)span, hits);
    else if (a->width == 4)
        scan_int32(values, count, (uint32_t)least, (uint32_t)span, hits);
    else
        scan_int64(values, count, least, span, hits);
}

TARGET_AVX2 static void scan_narrow_avx2(const array *a, const void *values, size_t count,
                                         uint64_t least, uint64_t span, uint64_t *hits) {
    scan_narrow(a, values, count, least, span, hits);
}

static void scan_decimals(const uint8_t *values, size_t count, uint128 least, uint128 span,
                          uint64_t *hits) {
    for (size_t i = 0; i < count; i++) {
        uint128 value;
        memcpy(&value, values + i * sizeof value, sizeof value);
        hits[i / 64] |= (uint64_t)(value - least <= span) << i % 64;
    }
}

static void scan_bools(const uint8_t *bits, size_t count, bool when_false, bool when_true,
                       uint8_t *hits) {
    uint8_t falses = when_false ? 0xff : 0, trues = when_true ? 0xff : 0;
    for (size_t i = 0; i < bit_bytes(count); i++)
        hits[i] |= (uint8_t)((bits[i] & trues) | (~bits[i] & falses));
}

void scan_range(const field *f, const array *a, size_t start, size_t count, const key_range *range,
                uint64_t *hits) {
    int128 least, greatest;
    sort_key_bounds(f, &least, &greatest);
    const cut *low = &range->low, *high = &range->high;
    if (low->side != CUT_FIRST) least = MAX(least, low->key.exact + (low->side == CUT_AFTER));
    if (high->side != CUT_LAST)
        greatest = MIN(greatest, high->key.exact - (high->side == CUT_BEFORE));
    if (least > greatest) return;

    const uint8_t *values = (const uint8_t *)a->values + start * a->width;
    uint128 span = (uint128)greatest - (uint128)least;
    if (a->type == TYPE_BOOL)
        scan_bools(values + start / 8, count, least == 0, greatest == 1, (uint8_t *)hits);
    else if (a->type == TYPE_DECIMAL128)
        scan_decimals(values, count, (uint128)least, span, hits);
    else if (cpu_has_avx2())
        scan_narrow_avx2(a, values, count, (uint64_t)least, (uint64_t)span, hits);
    else
        scan_narrow(a, values, count, (uint64_t)least, (uint64_t)span, hits);
}

/* The first 8 bytes, padded with zeros, as a number. Heads that differ order their values.
 * Bytes may be read up to `end`. */
ALWAYS_INLINE uint64_t head_of(slice value, const uint8_t *end) {
    uint64_t head = 0;
    if (LIKELY(end - value.data >= 8))
        head =
            load_u64(value.data) & (value.size < 8 ? ~(UINT64_MAX << 8 * value.size) : UINT64_MAX);
    else
        memcpy(&head, value.data, value.size);
    return __builtin_bswap64(head);
}

static uint64_t head_of_cut(const cut *c) {
    if (c->side == CUT_FIRST || c->side == CUT_LAST) return c->side == CUT_FIRST ? 0 : UINT64_MAX;
    return head_of(c->key.text, c->key.text.data + c->key.text.size);
}

void scan_byte_range(const array *a, size_t start, size_t count, const key_range *range,
                     const uint64_t *wanted, uint64_t *hits) {
    uint64_t low = head_of_cut(&range->low), high = head_of_cut(&range->high);
    slice last = array_value(a, start + count - 1);
    for (size_t word = 0; word < bit_words(count); word++) {
        uint64_t passing = 0;
        for (uint64_t bits = wanted[word]; bits; bits &= bits - 1) {
            int bit = __builtin_ctzll(bits);
            datum key = {.text = array_value(a, start + word * 64 + (size_t)bit)};
            uint64_t head = head_of(key.text, last.data + last.size);
            bool inside = (head > low) & (head < high);
            if (UNLIKELY(head == low || head == high))
                inside = cut_precedes(true, &range->low, &key) &&
                         !cut_precedes(true, &range->high, &key);
            passing |= (uint64_t)inside << bit;
        }
        hits[word] |= passing;
    }
}

/* The rows, of at most 64, whose values have that size. */
static uint64_t rows_of_size(const int32_t *offsets, size_t count, uint32_t size) {
    uint8_t flags[64] = {0};
    for (size_t i = 0; i < count; i++) flags[i] = (uint32_t)(offsets[i + 1] - offsets[i]) == size;
    return pack_flags(flags);
}

/* Equality of 1 to 16 bytes, without a call or a branch on the data. */
ALWAYS_INLINE bool short_equal(const uint8_t *a, const uint8_t *b, size_t size) {
    if (size >= 8)
        return !((load_u64(a) ^ load_u64(b)) | (load_u64(a + size - 8) ^ load_u64(b + size - 8)));
    if (size >= 4)
        return !((load_u32(a) ^ load_u32(b)) | (load_u32(a + size - 4) ^ load_u32(b + size - 4)));
    return !((a[0] ^ b[0]) | (a[size / 2] ^ b[size / 2]) | (a[size - 1] ^ b[size - 1]));
}

void scan_equal_bytes(const array *a, size_t start, size_t count, slice value, uint64_t *hits) {
    const uint8_t *values = a->values;
    for (size_t done = 0; done < count; done += 64) {
        const int32_t *offsets = (const int32_t *)a->offsets + start + done;
        uint64_t sized = rows_of_size(offsets, MIN(count - done, 64), (uint32_t)value.size);
        uint64_t equal = value.size ? 0 : sized;
        for (; value.size && sized; sized &= sized - 1) {
            int row = __builtin_ctzll(sized);
            const uint8_t *text = values + offsets[row];
            bool same = value.size <= 16 ? short_equal(text, value.data, value.size)
                                         : memcmp(text, value.data, value.size) == 0;
            equal |= (uint64_t)same << row;
        }
        hits[done / 64] |= equal;
    }
}
