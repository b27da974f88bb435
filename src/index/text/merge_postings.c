#include "index/text/merge_postings.h"

#include "base/interrupt.h"

enum { POSTING_COST = 32 }; /* For interrupt_pace. */

/* Checks a block's count of positions, and makes room for the block. */
static inline upw_status admit_block(merged_postings *m, const text_part *part,
                                     const stored_block *b, uint64_t positions, upw_error *err) {
    if (positions > MIN(m->positions_left, PART_MAX_COUNT) || b->position_width == 0 ||
        !range_fits(b->positions_at, packed_size(positions, b->position_width),
                    part->header.position_bytes))
        return FAIL_DAMAGED(err, "a count of positions");
    m->positions_left -= positions;
    TRY(interrupt_pace(&m->work, positions * POSTING_COST, err));
    return VEC_RESERVE(m->postings.positions, positions + PACKED_SPILL, err);
}

/* Most lists have one posting. */
static upw_status append_single(merged_postings *m, const merge_source *s, const stored_block *b,
                                upw_error *err) {
    postings *p = &m->postings;
    uint32_t row = packed_get(b->gaps, b->gap_width, 0);
    uint32_t frequency = packed_get(b->frequencies, b->frequency_width, 0) + 1;
    if (row >= s->part->header.rows) return FAIL_DAMAGED(err, "a posting list");
    TRY(admit_block(m, s->part, b, frequency, err));
    row = s->new_rows ? s->new_rows[row] : s->first + row;
    if (row == NO_ROW) return UPW_OK;
    postings_add(p, row, frequency);
    packed_read(s->part->positions + b->positions_at, b->position_width, frequency, 0,
                p->positions.at + p->positions.count);
    p->positions.count += frequency;
    return UPW_OK;
}

/* Takes in those of the `count` postings after the end of `p` that are not dropped. */
static void keep_postings(const uint32_t *new_rows, uint32_t count, postings *p) {
    uint32_t *rows = p->rows.at, *frequencies = p->frequencies.at;
    uint32_t *from = p->positions.at + p->positions.count, *to = from;
    size_t kept = p->rows.count;
    for (size_t i = kept, end = kept + count; i < end; i++) {
        uint32_t row = new_rows[rows[i]], frequency = frequencies[i];
        rows[kept] = row;
        frequencies[kept] = frequency;
        for (uint32_t j = 0; j < frequency; j++) to[j] = from[j];
        from += frequency;
        kept += row != NO_ROW;
        to += frequency & -(uint32_t)(row != NO_ROW);
    }
    p->rows.count = p->frequencies.count = kept;
    p->positions.count = (size_t)(to - p->positions.at);
}

/* `*next` is the least row of the part that the block may have, and moves past it. */
static upw_status append_block(merged_postings *m, const merge_source *s, const stored_block *b,
                               uint32_t *next, upw_error *err) {
    postings *p = &m->postings;
    uint32_t first = s->new_rows ? 0 : s->first;
    uint32_t *frequencies = p->frequencies.at + p->frequencies.count;
    uint64_t last = packed_read_sums(b->gaps, b->gap_width, b->count, first + *next,
                                     p->rows.at + p->rows.count);
    if (last - first >= s->part->header.rows) return FAIL_DAMAGED(err, "a posting list");
    *next = (uint32_t)(last - first) + 1;
    packed_read(b->frequencies, b->frequency_width, b->count, 1, frequencies);
    uint64_t positions = b->count;
    for (uint32_t i = 0; b->frequency_width && i < b->count; i++) positions += frequencies[i] - 1;
    TRY(admit_block(m, s->part, b, positions, err));
    packed_read(s->part->positions + b->positions_at, b->position_width, positions, 0,
                p->positions.at + p->positions.count);
    if (s->new_rows) {
        keep_postings(s->new_rows, b->count, p);
        return UPW_OK;
    }
    p->frequencies.count = p->rows.count += b->count;
    p->positions.count += positions;
    return UPW_OK;
}

upw_status merged_postings_append(merged_postings *m, const merge_source *s, slice term,
                                  upw_error *err) {
    posting_list list;
    TRY(part_list_of(s->part, term, &list, err));
    TRY(postings_reserve(&m->postings, list.count, 0, err));
    for (uint32_t block = 0, next = 0; block < posting_blocks(list.count); block++) {
        stored_block b;
        if (!stored_block_open(&list, block, &b)) return FAIL_DAMAGED(err, "a posting list");
        if (list.count == 1) return append_single(m, s, &b, err);
        TRY(append_block(m, s, &b, &next, err));
    }
    return UPW_OK;
}
