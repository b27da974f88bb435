#include "lance/file/number_select.h"

#include "base/cpu.h"
#include "base/flags.h"
#include "lance/file/fixed_width.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define SPECIALISED static inline __attribute__((always_inline))

typedef struct number_range number_range;

bool numbers_can_select(const codec *c) {
    bool is_word = c->bits == 8 || c->bits == 16 || c->bits == 32 || c->bits == 64;
    return is_word && !c->scheme && !c->list_depth &&
           (c->kind == CODEC_FLAT || c->kind == CODEC_INLINE_PACKED ||
            c->kind == CODEC_BIT_PACKED || c->kind == CODEC_RUNS);
}

/* Far enough ahead to cover memory's latency, which hardware prefetch does not across pages. */
SPECIALISED void prefetch_ahead(const void *from, size_t size) {
    enum { AHEAD_BYTES = 2048, LINE_BYTES = 64 };
    for (size_t at = 0; at < size; at += LINE_BYTES)
        __builtin_prefetch((const uint8_t *)from + AHEAD_BYTES + at);
}

/* ---- Plain numbers ---- */

SPECIALISED bool is_within(uint64_t number, number_range r, size_t width) {
    uint64_t offset = number - r.least, span = r.greatest - r.least;
    if (width == 1) return (uint8_t)offset <= (uint8_t)span;
    if (width == 2) return (uint16_t)offset <= (uint16_t)span;
    return width == 4 ? (uint32_t)offset <= (uint32_t)span : offset <= span;
}

SPECIALISED uint64_t look_up_64(const uint8_t *from, size_t width, const uint8_t *verdicts,
                                size_t last) {
    uint64_t word = 0;
    prefetch_ahead(from, 64 * width);
#pragma GCC unroll 4
    for (size_t first = 0; first < 64; first += 16) {
        uint64_t some = 0; /* A chain of its own, which need not wait for the others. */
#pragma GCC unroll 16
        for (size_t i = first + 16; i-- > first;)
            some = some * 2 + verdicts[MIN(load_unsigned(from + i * width, width), last)];
        word |= some << first;
    }
    return word;
}

/* Loops that write a byte for each of 64 numbers vectorise. */
SPECIALISED uint64_t test_64(const uint8_t *from, size_t width, const number_test *t) {
    if (t->verdicts)
        return t->last_verdict >= low_bits(width * 8)
                   ? look_up_64(from, width, t->verdicts, SIZE_MAX)
                   : look_up_64(from, width, t->verdicts, t->last_verdict);
    uint8_t flags[64] = {0};
    for (size_t k = 0; k < t->ranges.count; k++) {
        number_range r = t->ranges.at[k];
        if (r.least > low_bits(width * 8)) continue;
        r.greatest = MIN(r.greatest, low_bits(width * 8));
        for (size_t i = 0; i < 64; i++)
            flags[i] |= is_within(load_unsigned(from + i * width, width), r, width);
    }
    return pack_flags(flags);
}

SPECIALISED void test_of_width(const uint8_t *from, size_t count, size_t width,
                               const number_test *t, uint64_t *hits) {
    for (; count >= 64; count -= 64, from += 64 * width) *hits++ = test_64(from, width, t);
    if (!count) return;
    uint8_t padded[64 * 8] = {0};
    *hits = test_64(memcpy(padded, from, count * width), width, t);
}

SPECIALISED void test_any_width(const uint8_t *from, size_t count, size_t width,
                                const number_test *t, uint64_t *hits) {
    switch (width) {
    case 1: test_of_width(from, count, 1, t, hits); break;
    case 2: test_of_width(from, count, 2, t, hits); break;
    case 4: test_of_width(from, count, 4, t, hits); break;
    default: test_of_width(from, count, 8, t, hits);
    }
}

TARGET_AVX2 static void test_plain_avx2(const uint8_t *from, size_t count, size_t width,
                                        const number_test *t, uint64_t *hits) {
    test_any_width(from, count, width, t, hits);
}

static void test_plain(const uint8_t *from, size_t count, size_t width, const number_test *t,
                       uint64_t *hits) {
    if (cpu_has_avx2())
        test_plain_avx2(from, count, width, t, hits);
    else
        test_any_width(from, count, width, t, hits);
}

/* ---- Bit-packed blocks ---- */

#if defined(__x86_64__)

typedef uint64_t words __attribute__((vector_size(32), aligned(1), may_alias));

/* Adds the top bit of each of a row's lanes to `hits`. */
TARGET_AVX2 SPECIALISED void add_top_bits(const words row[4], unsigned bits, uint8_t *hits) {
    uint64_t found[2] = {0};
#pragma GCC unroll 4
    for (unsigned i = 0; i < 4; i++) {
        if (bits == 64) {
            found[0] |= (uint64_t)_mm256_movemask_pd((__m256d)row[i]) << 4 * i;
        } else if (bits == 32) {
            found[0] |= (uint64_t)_mm256_movemask_ps((__m256)row[i]) << 8 * i;
        } else if (bits == 8) {
            found[i / 2] |= (uint64_t)(uint32_t)_mm256_movemask_epi8((__m256i)row[i]) << i % 2 * 32;
        } else if (i % 2 == 0) {
            __m256i both = _mm256_packs_epi16((__m256i)row[i], (__m256i)row[i + 1]);
            both = _mm256_permute4x64_epi64(both, 0xd8);
            found[0] |= (uint64_t)(uint32_t)_mm256_movemask_epi8(both) << 16 * i;
        }
    }
    if (bits == 64) store_u16(hits, load_u16(hits) | (uint16_t)found[0]);
    if (bits == 32) store_u32(hits, load_u32(hits) | (uint32_t)found[0]);
    if (bits <= 16) store_u64(hits, load_u64(hits) | found[0]);
    if (bits == 8) store_u64(hits + 8, load_u64(hits + 8) | found[1]);
}

/* As unpack_block, but a row's values are compared while they are in registers. They are narrower
 * than their lanes, so adding top - least to one sets its lane's top bit just if it is at least
 * `least`, and carries no further. */
TARGET_AVX2 SPECIALISED void compare_rows(const uint8_t *packed, unsigned bits, unsigned width,
                                          number_range r, uint8_t *hits) {
    uint64_t each_lane = UINT64_MAX / low_bits(bits), top = UINT64_C(1) << (bits - 1);
    uint64_t mask = each_lane * low_bits(width);
    uint64_t to_least = each_lane * (top - r.least), past = each_lane * (top - 1 - r.greatest);
    const words *from = (const words *)packed;
    for (unsigned position = 0, shift = 0; position < bits; position++) {
        words row[4], by = {shift, shift, shift, shift};
        unsigned left = bits - shift;
        if (width <= left) {
#pragma GCC unroll 4
            for (size_t i = 0; i < 4; i++) row[i] = from[i] >> by & mask;
        } else {
            uint64_t low = bits == 64 ? UINT64_MAX : each_lane * low_bits(left);
            uint64_t high = bits == 64 ? mask : mask & ~low;
#pragma GCC unroll 4
            for (size_t i = 0; i < 4; i++)
                row[i] = (from[i] >> by & low) | (from[i + 4] << left & high);
        }
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++) row[i] = (row[i] + to_least) & ~(row[i] + past);
        add_top_bits(row, bits, hits + packed_row_start(position) / 8);
        shift += width;
        if (shift >= bits) {
            shift -= bits;
            from += 4;
            prefetch_ahead(from, PACKED_ROW_BYTES);
        }
    }
}

TARGET_AVX2 static void compare_packed(packed_block b, unsigned bits, const number_ranges *ranges,
                                       uint64_t *hits) {
    memset(hits, 0, PACKED_BLOCK_VALUES / 8);
    for (size_t k = 0; k < ranges->count; k++) {
        number_range r = {ranges->at[k].least, MIN(ranges->at[k].greatest, low_bits(b.width))};
        if (r.least > r.greatest) continue;
        switch (bits) {
        case 8: compare_rows(b.data, 8, b.width, r, (uint8_t *)hits); break;
        case 16: compare_rows(b.data, 16, b.width, r, (uint8_t *)hits); break;
        case 32: compare_rows(b.data, 32, b.width, r, (uint8_t *)hits); break;
        default: compare_rows(b.data, 64, b.width, r, (uint8_t *)hits);
        }
    }
}

#endif

static void test_block(packed_block b, unsigned bits, const number_test *t, uint64_t *hits) {
#if defined(__x86_64__)
    if (!t->verdicts && b.width && b.width < bits && cpu_has_avx2()) {
        compare_packed(b, bits, &t->ranges, hits);
        return;
    }
#endif
    uint8_t values[PACKED_BLOCK_VALUES * 8];
    unpack_block(b.data, bits, b.width, values);
    test_plain(values, PACKED_BLOCK_VALUES, bits / 8, t, hits);
}

static upw_status test_blocks(const codec *c, slice from, size_t count, const number_test *t,
                              uint64_t *hits, upw_error *err) {
    for (size_t done = 0; done < count; done += PACKED_BLOCK_VALUES) {
        packed_block b;
        if (!next_packed_block(c, &from, count - done, &b)) return fixed_width_too_short(err);
        if (b.is_flat)
            test_plain(b.data, count - done, c->bits / 8, t, hits + done / 64);
        else
            test_block(b, c->bits, t, hits + done / 64);
    }
    return UPW_OK;
}

/* ---- Runs ---- */

/* Flips the bits of `hits` from each one that is set up to the next. */
static void fill_between_marks(uint64_t *hits, size_t words_in) {
    uint64_t carried = 0;
    for (size_t i = 0; i < words_in; i++) {
        uint64_t word = hits[i];
#pragma GCC unroll 6
        for (unsigned step = 1; step < 64; step *= 2) word ^= word << step;
        hits[i] = word ^ carried;
        carried = -(hits[i] >> 63);
    }
}

/* The runs' values are tested together. Then just the places where the answer changes are marked,
 * which takes no branch that depends on a run's length. */
static upw_status test_runs(const codec *c, slice values, slice lengths, size_t count,
                            const number_test *t, uint64_t *hits, upw_error *err) {
    size_t width = c->bits / 8, length_bytes = c->inner_bits / 8, at = 0;
    size_t runs = MIN(values.size / width, lengths.size / length_bytes);
    uint64_t passing[PACKED_BLOCK_VALUES / 64], before = 0;
    memset(hits, 0, bit_words(count) * sizeof *hits);
    for (size_t first = 0; first < runs && at < count; first += 64) {
        if (first % PACKED_BLOCK_VALUES == 0)
            test_plain(values.data + first * width, MIN(runs - first, PACKED_BLOCK_VALUES), width,
                       t, passing);
        uint64_t word = passing[first % PACKED_BLOCK_VALUES / 64];
        uint64_t changes = word ^ (word << 1 | before);
        before = word >> 63;
        for (size_t i = first; i < MIN(first + 64, runs) && at < count; i++, changes >>= 1) {
            if (changes & 1) hits[at / 64] ^= UINT64_C(1) << at % 64;
            at += length_bytes == 1
                      ? lengths.data[i]
                      : MIN(load_unsigned(lengths.data + i * length_bytes, length_bytes), count);
        }
    }
    fill_between_marks(hits, bit_words(count));
    return at < count ? fixed_width_too_short(err) : UPW_OK;
}

upw_status numbers_select(const codec *c, const slice *buffers, size_t count, const number_test *t,
                          uint64_t *hits, upw_error *err) {
    if (c->kind == CODEC_RUNS) return test_runs(c, buffers[0], buffers[1], count, t, hits, err);
    if (c->kind != CODEC_FLAT) return test_blocks(c, buffers[0], count, t, hits, err);
    if (buffers[0].size < count * (c->bits / 8)) return fixed_width_too_short(err);
    test_plain(buffers[0].data, count, c->bits / 8, t, hits);
    return UPW_OK;
}
