/* A posting list: the rows that hold a term, in blocks of PACKED_BLOCK.
 *
 *     varint  postings
 *     u16     the least ratio of all (bm25.h)
 *     with more than one block:
 *         u32 last row[blocks]    u16 least ratio[blocks]    u32 offset from the first[blocks]
 *     each block:
 *         u8      width of the gaps, of the frequencies, of the positions
 *         varint  where its positions start in the part's positions
 *         packed  rows skipped before each posting
 *         packed  frequency - 1
 *
 * A block's positions are packed end to end, and are not differences, so any can be read alone. */
#ifndef UPW_INDEX_TEXT_POSTINGS_H
#define UPW_INDEX_TEXT_POSTINGS_H

#include "index/text/bm25.h"
#include "index/text/packing.h"

/* Decoded postings, with rising rows. Zeroed is empty. */
typedef struct postings {
    VEC(uint32_t) rows, frequencies, positions;
} postings;

/* Makes room for more, and for PACKED_SPILL beyond. */
static inline STATUS postings_reserve(postings *p, size_t rows, size_t positions, upw_error *err) {
    TRY(VEC_RESERVE(p->rows, rows + PACKED_SPILL, err));
    TRY(VEC_RESERVE(p->frequencies, rows + PACKED_SPILL, err));
    return VEC_RESERVE(p->positions, positions + PACKED_SPILL, err);
}

void postings_free(postings *p);

static inline void postings_clear(postings *p) {
    p->rows.count = p->frequencies.count = p->positions.count = 0;
}

static inline void postings_add(postings *p, uint32_t row, uint32_t frequency) {
    p->rows.at[p->rows.count++] = row;
    p->frequencies.at[p->frequencies.count++] = frequency;
}

/* Appends a list of one or more rows to `lists`, and its positions to `positions` unless NULL. */
STATUS postings_write(const postings *p, const row_lengths *lengths, float pivot, bytes *lists,
                      bytes *positions, upw_error *err);

enum { POSTING_TABLE_BYTES = 10 }; /* For each block. */

/* An encoded list. Zeroed is empty. */
typedef struct posting_list {
    const uint8_t *data; /* What follows the least ratio. */
    size_t size;         /* At least the table. PACKED_PADDING more bytes are readable. */
    uint32_t count;
    uint32_t counter; /* The number of its counter in live.h, from 1; else 0. */
    uint16_t ratio;
} posting_list;

static inline uint32_t posting_blocks(uint32_t count) {
    return (count + PACKED_BLOCK - 1) / PACKED_BLOCK;
}

/* `from` may lie a varint beyond `end`. False if the bytes are no list of a part of `rows` rows. */
static inline bool posting_list_open(const uint8_t *from, const uint8_t *end, uint32_t rows,
                                     posting_list *list) {
    uint64_t count;
    from = text_varint_read(from, &count);
    if (count == 0 || count > rows || end - from < 2) return false;
    *list = (posting_list){.data = from + 2,
                           .size = (size_t)(end - from) - 2,
                           .count = (uint32_t)count,
                           .ratio = load_u16(from)};
    return count <= PACKED_BLOCK ||
           (size_t)posting_blocks(list->count) * POSTING_TABLE_BYTES <= list->size;
}

/* A block of a list, still packed. */
typedef struct stored_block {
    const uint8_t *gaps, *frequencies;
    uint64_t positions_at;
    uint32_t count;
    uint8_t gap_width, frequency_width, position_width;
} stored_block;

/* False if the block does not lie within the list. Its positions are not checked. */
static inline bool stored_block_open(const posting_list *list, uint32_t block, stored_block *b) {
    const uint8_t *data = list->data;
    uint64_t at = 0, blocks = posting_blocks(list->count);
    if (blocks > 1)
        at = blocks * POSTING_TABLE_BYTES + load_u32(data + blocks * 6 + (size_t)block * 4);
    if (at >= list->size) return false;
    b->gap_width = data[at];
    b->frequency_width = data[at + 1];
    b->position_width = data[at + 2];
    b->count = MIN(list->count - block * PACKED_BLOCK, PACKED_BLOCK);
    b->gaps = text_varint_read(data + at + 3, &b->positions_at);
    uint64_t gap_bytes = packed_size(b->count, b->gap_width);
    if ((b->gap_width | b->frequency_width | b->position_width) > PACKED_MAX_WIDTH ||
        !range_fits((uint64_t)(b->gaps - data),
                    gap_bytes + packed_size(b->count, b->frequency_width), list->size))
        return false;
    b->frequencies = b->gaps + gap_bytes;
    return true;
}

/* Appends a list that postings_write made, for positions that now start `shift` bytes later. */
STATUS posting_list_copy(const posting_list *list, uint64_t shift, bytes *lists, upw_error *err);

#endif
