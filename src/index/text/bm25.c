#include "index/text/bm25.h"

#include "base/cpu.h"

#define K1 1.2
#define B 0.75

bm25 bm25_for(text_totals totals) {
    double average = (double)MAX(totals.length, 1) / (double)MAX(totals.documents, 1);
    return (bm25){.pivot = (float)(average * (1 - B) / B), .damping = (float)(average / (K1 * B))};
}

double bm25_idf(text_totals totals, uint64_t documents_with_term) {
    uint64_t with = MIN(documents_with_term, totals.documents);
    return log1p(((double)(totals.documents - with) + 0.5) / ((double)with + 0.5));
}

float bm25_weight(bm25 curve, double boosted_idf) {
    return (float)(boosted_idf * (K1 + 1) * curve.damping);
}

static size_t keep_from(uint32_t *rows, float *scores, size_t start, size_t count, size_t kept,
                        float threshold) {
    for (size_t i = start; i < count; i++) {
        float score = scores[i];
        rows[kept] = rows[i];
        scores[kept] = score;
        kept += score >= threshold;
    }
    return kept;
}

#if defined(__x86_64__)
#include <immintrin.h>

/* Scores whole groups of eight, and returns how many rows that was. */
TARGET_AVX2 static size_t score_avx2(bm25 curve, float weight, row_lengths lengths, uint32_t first,
                                     const uint32_t *rows, const uint32_t *frequencies,
                                     size_t count, float *scores) {
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
#define LENGTH(lane) (int)load_u32(row_length_bytes(&lengths, rows[i + (lane)] - first).data)
        __m256i length = _mm256_setr_epi32(LENGTH(0), LENGTH(1), LENGTH(2), LENGTH(3), LENGTH(4),
                                           LENGTH(5), LENGTH(6), LENGTH(7));
#undef LENGTH
        __m256i own_rows = _mm256_sub_epi32(_mm256_loadu_si256((const __m256i *)(rows + i)),
                                            _mm256_set1_epi32((int)first));
        /* Only the low three bits of the product matter. */
        __m256i shifts =
            _mm256_and_si256(_mm256_mullo_epi16(own_rows, _mm256_set1_epi32((int)lengths.bits)),
                             _mm256_set1_epi32(7));
        length = _mm256_and_si256(_mm256_srlv_epi32(length, shifts),
                                  _mm256_set1_epi32((int)lengths.mask));
        __m256 ratio = _mm256_div_ps(
            _mm256_add_ps(_mm256_cvtepi32_ps(length), _mm256_set1_ps(curve.pivot)),
            _mm256_cvtepi32_ps(_mm256_loadu_si256((const __m256i *)(frequencies + i))));
        _mm256_storeu_ps(scores + i,
                         _mm256_div_ps(_mm256_set1_ps(weight),
                                       _mm256_add_ps(_mm256_set1_ps(curve.damping), ratio)));
    }
    return i;
}

TARGET_AVX2 static size_t keep_avx2(uint32_t *rows, float *scores, size_t count, float threshold) {
    size_t i = 0, kept = 0;
    for (; i + 32 <= count; i += 32) {
        uint32_t passed = 0;
        for (unsigned j = 0; j < 32; j += 8)
            passed |= (uint32_t)_mm256_movemask_ps(_mm256_cmp_ps(
                          _mm256_loadu_ps(scores + i + j), _mm256_set1_ps(threshold), _CMP_GE_OQ))
                      << j;
        for (; passed; passed &= passed - 1, kept++) {
            size_t at = i + (size_t)__builtin_ctz(passed);
            rows[kept] = rows[at];
            scores[kept] = scores[at];
        }
    }
    return keep_from(rows, scores, i, count, kept, threshold);
}
#endif

void bm25_score_rows(bm25 curve, float weight, row_lengths lengths, uint32_t first,
                     const uint32_t *rows, const uint32_t *frequencies, size_t count,
                     float *scores) {
    size_t i = 0;
#if defined(__x86_64__)
    if (count >= 8 && cpu_has_avx2())
        i = score_avx2(curve, weight, lengths, first, rows, frequencies, count, scores);
#endif
    for (; i < count; i++)
        scores[i] = bm25_score(
            curve, weight,
            bm25_ratio(curve.pivot, row_length(&lengths, rows[i] - first), frequencies[i]));
}

size_t bm25_keep_rows(uint32_t *rows, float *scores, size_t count, float threshold) {
#if defined(__x86_64__)
    if (count >= 32 && cpu_has_avx2()) return keep_avx2(rows, scores, count, threshold);
#endif
    return keep_from(rows, scores, 0, count, 0, threshold);
}
