#include "index/text/candidates.h"

void candidates_keep_live(candidates *c, const row_mask *mask) {
    if (mask->dead_count == 0) return;
    size_t kept = 0;
    for (size_t i = 0; i < c->count; i++) {
        uint32_t row = c->rows[i];
        c->rows[kept] = row;
        c->scores[kept] = c->scores[i];
        kept += mask_is_live(mask, row);
    }
    c->count = kept;
}

void candidates_list_set(candidates *c, const uint64_t *set, uint32_t *from, uint32_t end,
                         size_t enough) {
    size_t count = 0;
    uint64_t start = *from & ~63u, wanted = UINT64_MAX << *from % 64;
    for (; start < end && count < enough; start += 64, wanted = UINT64_MAX) {
        if (end - start < 64) wanted &= (UINT64_C(1) << (end - start)) - 1;
        for (uint64_t word = set[start / 64] & wanted; word; word &= word - 1)
            c->rows[count++] = (uint32_t)start + (uint32_t)__builtin_ctzll(word);
    }
    memset(c->scores, 0, count * sizeof *c->scores);
    c->count = count;
    *from = (uint32_t)MIN(start, end);
}

/* Merges the rising runs [start, middle) and [middle, end), without a branch on their rows. */
static void merge_runs(const candidates *from, size_t start, size_t middle, size_t end,
                       candidates *to) {
    const uint32_t *rows = from->rows;
    size_t left = start, right = middle, at = start;
    for (; left < middle && right < end; at++) {
        size_t takes_right = rows[right] < rows[left];
        size_t taken = left + ((right - left) & -takes_right);
        to->rows[at] = rows[taken];
        to->scores[at] = from->scores[taken];
        left += 1 - takes_right;
        right += takes_right;
    }
    for (size_t rest = left < middle ? left : right; at < end; at++, rest++) {
        to->rows[at] = rows[rest];
        to->scores[at] = from->scores[rest];
    }
}

void candidates_unite(candidates *runs, size_t *ends, size_t count, float *sums, uint32_t from,
                      float least_score, candidates *out) {
    uint32_t *rows = runs->rows;
    float *scores = runs->scores;
    for (size_t i = 0, end = runs->count; i < end; i++) sums[rows[i] - from] += scores[i];

    /* The first run that has a row takes its sum, and leaves the later ones 0. */
    least_score = MAX(least_score, FLT_MIN);
    size_t kept = 0, left = 0;
    for (size_t run = 0, start = 0; run < count; run++) {
        size_t end = ends[run], earlier = kept;
        for (size_t i = start; i < end; i++) {
            uint32_t row = rows[i];
            float sum = sums[row - from];
            sums[row - from] = 0;
            rows[kept] = row;
            scores[kept] = sum;
            kept += sum >= least_score;
        }
        start = end;
        ends[left] = kept;
        left += kept > earlier;
    }

    for (; left > 1; left = (left + 1) / 2) {
        for (size_t run = 0, start = 0; run < left; run += 2) {
            size_t end = ends[MIN(run + 1, left - 1)];
            merge_runs(runs, start, ends[run], end, out);
            ends[run / 2] = start = end;
        }
        candidates_swap(runs, out);
    }
    candidates_swap(runs, out);
    out->count = kept;
}

/* Positive floats sort as their bits do. So this counts the scores in equal ranges of bits, and
 * takes the start of the range in which the kth lies. */
float candidates_kth_score(const candidates *c, size_t k, float known) {
    enum { RANGE_BITS = 7, RANGES = 1 << RANGE_BITS };
    if (c->count / 2 < k) return 0;
    const float *scores = c->scores;
    int32_t highest = 0, lowest = INT32_MAX, known_bits = (int32_t)(load_u32(&known) & INT32_MAX);
    uint32_t better = 0;
    for (size_t i = 0; i < c->count; i++) {
        int32_t bits = (int32_t)load_u32(scores + i);
        highest = MAX(highest, bits);
        lowest = MIN(lowest, bits);
        better += bits > known_bits;
    }
    if (better < k) return 0;
    lowest = MAX(lowest, known_bits);
    unsigned shift = 32 - RANGE_BITS - (unsigned)__builtin_clz((highest - lowest) | (RANGES - 1));
    uint32_t counts[RANGES] = {0};
    for (size_t i = 0; i < c->count; i++) {
        int32_t bits = (int32_t)load_u32(scores + i);
        if (bits > lowest) counts[(bits - lowest) >> shift]++;
    }
    uint32_t range = RANGES - 1;
    for (size_t seen = counts[range]; seen < k && range > 0;) seen += counts[--range];
    float kth;
    store_u32(&kth, (uint32_t)lowest + (range << shift));
    return kth;
}

size_t rows_keep_in_set(const uint64_t *set, uint32_t *rows, uint32_t *values, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t row = rows[i];
        rows[kept] = row;
        values[kept] = values[i];
        kept += set[row / 64] >> row % 64 & 1;
    }
    return kept;
}
