#include "index/text/cursor.h"

#include "base/cpu.h"

enum { NO_BLOCK = -1 };

void posting_cursor_open(posting_cursor *c, const text_part *part, uint32_t first,
                         const posting_list *list) {
    c->part = part;
    c->list = *list;
    c->first = first;
    c->last = part ? first + part->header.rows - 1 : first;
    c->blocks = posting_blocks(list->count);
    c->block = 0;
    c->loaded = (uint32_t)NO_BLOCK;
}

/* No row of the block is later. */
static inline uint32_t block_last(const posting_cursor *c, uint32_t block) {
    if (c->blocks == 1) return c->last;
    uint32_t stored = load_u32(c->list.data + (size_t)block * 4);
    return c->first + MIN(stored, c->last - c->first);
}

static inline uint16_t block_ratio(const posting_cursor *c, uint32_t block) {
    if (c->blocks == 1) return c->list.ratio;
    return load_u16(c->list.data + (size_t)c->blocks * 4 + (size_t)block * 2);
}

/* Moves to the first block that may hold `row` or a later one; false if there is none. */
static inline bool skip_to(posting_cursor *c, uint32_t row) {
    enum { STRIDE = 8 };
    uint32_t block = c->block;
    if (block < c->blocks && block_last(c, block) >= row) return true;
    for (uint32_t stride = STRIDE * STRIDE; stride > 1; stride /= STRIDE)
        while (block + stride < c->blocks && block_last(c, block + stride) < row) block += stride;
    while (block < c->blocks && block_last(c, block) < row) block++;
    c->block = block;
    return block < c->blocks;
}

static bool give_up(posting_cursor *c) {
    c->damaged = true;
    c->block = c->blocks;
    c->loaded = (uint32_t)NO_BLOCK;
    return false;
}

static bool decode_block(posting_cursor *c) {
    stored_block b;
    if (!stored_block_open(&c->list, c->block, &b)) return give_up(c);
    uint32_t base = c->block ? block_last(c, c->block - 1) + 1 : c->first;
    if (packed_read_sums(b.gaps, b.gap_width, b.count, base, c->rows) > block_last(c, c->block))
        return give_up(c);
    c->count = b.count;
    c->rows[b.count] = NO_ROW;
    c->frequency_width = b.frequency_width;
    c->position_width = b.position_width;
    c->packed_frequencies = b.frequencies;
    c->positions_at = b.positions_at;
    c->has_frequencies = c->has_ends = false;
    c->loaded = c->block;
    return true;
}

static inline bool load(posting_cursor *c) {
    return c->loaded == c->block || decode_block(c);
}

bool posting_cursor_load(posting_cursor *c) {
    return c->block < c->blocks && load(c);
}

const uint32_t *posting_cursor_frequencies(posting_cursor *c) {
    if (!c->has_frequencies)
        packed_read(c->packed_frequencies, c->frequency_width, c->count, 1, c->frequencies);
    c->has_frequencies = true;
    return c->frequencies;
}

static bool decode_ends(posting_cursor *c) {
    uint64_t total =
        packed_read_sums(c->packed_frequencies, c->frequency_width, c->count, 1, c->ends);
    if (total > UINT32_MAX || c->position_width == 0 ||
        !range_fits(c->positions_at, packed_size(total, c->position_width),
                    c->part->header.position_bytes))
        return give_up(c);
    c->has_ends = true;
    return true;
}

bool posting_cursor_block_positions(posting_cursor *c, position_run *run) {
    if (!c->has_ends && !decode_ends(c)) return false;
    *run = (position_run){c->part->positions + c->positions_at, c->position_width, 0,
                          c->ends[c->count - 1]};
    return true;
}

/* Of `groups` groups of `size` rows, how many lie wholly before `row`. */
static inline uint32_t groups_before(const uint32_t *rows, uint32_t groups, uint32_t size,
                                     uint32_t row) {
    uint32_t before = 0;
#pragma GCC unroll 8
    for (uint32_t i = 1; i <= groups; i++) before += rows[i * size - 1] < row;
    return before;
}

/* How many of the decoded rows lie before `row`. It has no branch that depends on them. */
static inline uint32_t rank_of(const posting_cursor *c, uint32_t row) {
    size_t rank = 0;
    if (c->count == PACKED_BLOCK) {
        rank = 16 * groups_before(c->rows, 7, 16, row);
        rank += 4 * groups_before(c->rows + rank, 3, 4, row);
        return (uint32_t)rank + groups_before(c->rows + rank, 4, 1, row);
    }
    for (size_t left = c->count; left > 1; left -= left / 2)
        rank += left / 2 & -(size_t)(c->rows[rank + left / 2 - 1] < row);
    return (uint32_t)rank + (c->rows[rank] < row);
}

uint32_t posting_cursor_reach(posting_cursor *c, uint32_t from, uint32_t count) {
    if (!skip_to(c, from) || c->loaded != c->block) return from;
    uint32_t end = rank_of(c, from) + count;
    return end < c->count ? c->rows[end] : block_last(c, c->block) + 1;
}

uint32_t posting_cursor_end_of_blocks(posting_cursor *c, uint32_t from, uint32_t blocks) {
    if (!skip_to(c, from) || c->blocks - c->block <= blocks) return NO_ROW;
    uint32_t last = block_last(c, c->block + blocks - 1);
    if (last >= from) return last + 1;
    give_up(c); /* Only a damaged table falls. */
    return NO_ROW;
}

uint32_t posting_cursor_next(posting_cursor *c, uint32_t from, uint32_t worthwhile) {
    if (!skip_to(c, from)) return NO_ROW;
    if (block_last(c, c->block) - from < worthwhile) return from;
    return load(c) ? c->rows[rank_of(c, from)] : NO_ROW;
}

float posting_cursor_least_ratio(posting_cursor *c, uint32_t from, uint32_t to) {
    if (!skip_to(c, from)) return INFINITY;
    uint32_t block = c->block;
    uint16_t least = block_ratio(c, block);
    while (block_last(c, block) < to - 1 && ++block < c->blocks)
        least = MIN(least, block_ratio(c, block));
    return ratio_decode(least);
}

size_t posting_cursor_read(posting_cursor *c, uint32_t from, uint32_t to, float worst_ratio,
                           size_t room, uint32_t *rows, uint32_t *frequencies) {
    size_t count = 0;
    while (from < to && skip_to(c, from)) {
        uint32_t last = block_last(c, c->block);
        if (ratio_decode(block_ratio(c, c->block)) <= worst_ratio && load(c)) {
            uint32_t start = c->rows[0] >= from ? 0 : rank_of(c, from);
            uint32_t taken = (last < to ? c->count : rank_of(c, to)) - start;
            if (taken > room - count) {
                give_up(c);
                break;
            }
            memcpy(rows + count, c->rows + start, taken * sizeof *rows);
            memcpy(frequencies + count, posting_cursor_frequencies(c) + start,
                   taken * sizeof *rows);
            count += taken;
        }
        from = last + 1;
    }
    return count;
}

/* A search for rising rows, of which `next` is the first that is not yet looked for. */
typedef struct matches {
    const uint32_t *rows;
    size_t count, next, found;
    uint32_t *which, *ranks;
} matches;

static inline void note_rank(matches *m, const posting_cursor *c, uint32_t rank) {
    m->which[m->found] = (uint32_t)m->next;
    m->ranks[m->found] = rank;
    m->found += c->rows[rank] == m->rows[m->next];
}

#if defined(__x86_64__)
#include <immintrin.h>

/* A bit for each lane that is at least `row`. */
TARGET_AVX2 static inline unsigned not_before(__m256i rows, __m256i row) {
    return (unsigned)_mm256_movemask_ps(
        _mm256_castsi256_ps(_mm256_cmpeq_epi32(_mm256_max_epu32(rows, row), rows)));
}

/* For a full block: finds the run of 16, and then the place in it. */
TARGET_AVX2 static void match_block_avx2(const posting_cursor *c, uint32_t last, matches *out) {
    const int *at = (const int *)c->rows;
    __m256i run_ends =
        _mm256_setr_epi32(at[15], at[31], at[47], at[63], at[79], at[95], at[111], -1);
    matches m = *out;
    for (; m.next < m.count && m.rows[m.next] <= last; m.next++) {
        __m256i row = _mm256_set1_epi32((int)m.rows[m.next]);
        uint32_t start = 16 * _tzcnt_u32(not_before(run_ends, row));
        const __m256i *run = (const __m256i *)(c->rows + start);
        unsigned later = not_before(_mm256_loadu_si256(run), row) |
                         not_before(_mm256_loadu_si256(run + 1), row) << 8;
        note_rank(&m, c, start + _tzcnt_u32(later | 1u << 16));
    }
    out->next = m.next;
    out->found = m.found;
}
#endif

static inline void match_block(const posting_cursor *c, matches *m) {
    uint32_t last = block_last(c, c->block);
#if defined(__x86_64__)
    if (c->count == PACKED_BLOCK && cpu_has_avx2()) {
        match_block_avx2(c, last, m);
        return;
    }
#endif
    for (; m->next < m->count && m->rows[m->next] <= last; m->next++)
        note_rank(m, c, rank_of(c, m->rows[m->next]));
}

size_t posting_cursor_match(posting_cursor *c, const uint32_t *rows, size_t count, uint32_t *which,
                            uint32_t *frequencies) {
    matches m = {rows, count, .which = which, .ranks = frequencies};
    while (m.next < count && skip_to(c, rows[m.next]) && load(c)) {
        size_t earlier = m.found;
        match_block(c, &m);
        for (size_t j = earlier; j < m.found; j++)
            frequencies[j] =
                packed_get(c->packed_frequencies, c->frequency_width, frequencies[j]) + 1;
    }
    return m.found;
}

bool posting_cursor_positions(posting_cursor *c, uint32_t row, position_run *run) {
    if (!skip_to(c, row) || !load(c)) return false;
    uint32_t rank = rank_of(c, row);
    if (c->rows[rank] != row || !posting_cursor_block_positions(c, run)) return false;
    run->at = rank ? c->ends[rank - 1] : 0;
    run->end = c->ends[rank];
    return true;
}
