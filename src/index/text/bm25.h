/* BM25, arranged so that one number bounds a block of postings:
 *
 *     ratio = (length + pivot) / frequency       pivot   = average length * (1 - b) / b
 *     score = weight / (damping + ratio)         damping = average length / (k1 * b)
 *                                                weight  = boost * idf * (k1 + 1) * damping
 *
 * A compiler may fuse a product and a sum into one instruction, which rounds differently. The score
 * has no such pair, so every kernel gives the same bits.
 *
 * The best row of a block is the one with the least ratio, and a part stores that ratio, under the
 * pivot of its own rows. But a search uses the pivot of the whole table, which moves with each
 * write. If that is larger, no ratio is smaller than the stored one. If it is half as large, no
 * ratio has fallen by more than half. So the stored ratio times bm25_bound_scale is always a
 * bound. */
#ifndef UPW_INDEX_TEXT_BM25_H
#define UPW_INDEX_TEXT_BM25_H

#include <math.h>

#include "base/buffer.h"

typedef struct bm25 {
    float pivot, damping;
} bm25;

/* The rows that are not null, and the terms in them. */
typedef struct text_totals {
    uint64_t documents, length;
} text_totals;

/* The length of each row of a part, packed in `bits` each. */
typedef struct row_lengths {
    const uint8_t *data;
    uint32_t bits, mask;
} row_lengths;

/* The bits to store a length of so many in. One load of four bytes must hold all of it. */
static inline uint32_t row_length_bits(uint32_t needed) {
    return needed > 25 ? 32 : MAX(needed, 1);
}

static inline row_lengths row_lengths_at(const uint8_t *data, uint32_t bits) {
    return (row_lengths){data, bits, (UINT32_C(1) << MIN(bits, 31)) - 1};
}

/* What reading the row's length touches. */
static inline slice row_length_bytes(const row_lengths *lengths, uint32_t row) {
    return slice_of(lengths->data + (size_t)row * lengths->bits / 8, sizeof(uint32_t));
}

static inline uint32_t row_length(const row_lengths *lengths, uint32_t row) {
    return load_u32(row_length_bytes(lengths, row).data) >> row * lengths->bits % 8 & lengths->mask;
}

bm25 bm25_for(text_totals totals);
double bm25_idf(text_totals totals, uint64_t documents_with_term);
float bm25_weight(bm25 curve, double boosted_idf);

static inline float bm25_ratio(float pivot, uint32_t length, uint32_t frequency) {
    return ((float)(int32_t)length + pivot) / (float)(int32_t)frequency;
}

static inline float bm25_score(bm25 curve, float weight, float ratio) {
    return weight / (curve.damping + ratio);
}

static inline float bm25_bound_scale(bm25 curve, float part_pivot) {
    return MIN(1.0f, curve.pivot / part_pivot);
}

/* A ratio in 16 bits, rounded down. Codes sort as their ratios do. */
static inline uint16_t ratio_encode(float ratio) {
    return (uint16_t)(load_u32(&ratio) >> 15);
}

static inline float ratio_decode(uint16_t code) {
    float ratio;
    store_u32(&ratio, (uint32_t)code << 15);
    return ratio;
}

/* Scores rows of a segment, in which the part with these lengths starts at `first`. */
void bm25_score_rows(bm25 curve, float weight, row_lengths lengths, uint32_t first,
                     const uint32_t *rows, const uint32_t *frequencies, size_t count,
                     float *scores);
/* Keeps the rows that score at least `threshold`, in order, and returns how many. */
size_t bm25_keep_rows(uint32_t *rows, float *scores, size_t count, float threshold);

#endif
