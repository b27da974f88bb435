#include "index/text/postings.h"

#include "base/interrupt.h"

void postings_free(postings *p) {
    mem_free(p->rows.at);
    mem_free(p->frequencies.at);
    mem_free(p->positions.at);
    *p = (postings){0};
}

typedef struct posting_block {
    uint32_t gaps[PACKED_BLOCK], extras[PACKED_BLOCK];
    size_t count, positions;
    uint16_t ratio;
} posting_block;

static void prepare_block(const postings *p, size_t start, const row_lengths *lengths, float pivot,
                          posting_block *b) {
    const uint32_t *rows = p->rows.at + start, *frequencies = p->frequencies.at + start;
    size_t count = MIN(p->rows.count - start, PACKED_BLOCK), positions = 0;
    uint32_t next = start ? rows[-1] + 1 : 0;
    float least = INFINITY;
    for (size_t i = 0; i < count; i++) {
        b->gaps[i] = rows[i] - next;
        b->extras[i] = frequencies[i] - 1;
        next = rows[i] + 1;
        positions += frequencies[i];
        float ratio = bm25_ratio(pivot, row_length(lengths, rows[i]), frequencies[i]);
        least = MIN(least, ratio);
    }
    b->count = count;
    b->positions = positions;
    b->ratio = ratio_encode(least);
}

/* Fills in the part of a block's header that describes its positions. */
static upw_status write_positions(const uint32_t *values, size_t count, bytes *positions,
                                  uint8_t **header, upw_error *err) {
    /* A width of at least 1 lets readers bound the count by the bytes. */
    unsigned width = positions ? packed_width(values, count) : 0;
    width = MAX(width, 1);
    **header = (uint8_t)width;
    *header = text_varint_write(*header + 1, positions ? positions->size : 0);
    if (!positions) return UPW_OK;
    TRY(bytes_reserve(positions, packed_size(count, width) + PACKED_PADDING, err));
    packed_write(positions->data + positions->size, width, values, count);
    positions->size += packed_size(count, width);
    return UPW_OK;
}

/* Most lists have one posting with one position. */
static upw_status write_single(const postings *p, const row_lengths *lengths, float pivot,
                               bytes *lists, bytes *positions, upw_error *err) {
    uint32_t row = p->rows.at[0], position = p->positions.at[0];
    unsigned gap_width = packed_width_of(row), position_width = packed_width_of(position | 1);
    TRY(bytes_reserve(positions, PACKED_PADDING, err));
    uint8_t *to = text_varint_write(lists->data + lists->size, 1);
    store_u16(to, ratio_encode(bm25_ratio(pivot, row_length(lengths, row), 1)));
    to += 2;
    *to++ = (uint8_t)gap_width;
    *to++ = 0;
    *to++ = (uint8_t)position_width;
    to = text_varint_write(to, positions->size);
    store_u32(to, row);
    lists->size = (size_t)(to - lists->data) + packed_size(1, gap_width);
    store_u32(positions->data + positions->size, position);
    positions->size += packed_size(1, position_width);
    return UPW_OK;
}

upw_status postings_write(const postings *p, const row_lengths *lengths, float pivot, bytes *lists,
                          bytes *positions, upw_error *err) {
    size_t count = p->rows.count, blocks = posting_blocks((uint32_t)count);
    size_t most = (blocks + 1) * (POSTING_TABLE_BYTES + 3 + TEXT_VARINT_BYTES) + count * 8;
    TRY(bytes_reserve(lists, most + PACKED_PADDING, err));
    if (positions && p->positions.count == 1)
        return write_single(p, lengths, pivot, lists, positions, err);
    uint8_t *least_at = text_varint_write(lists->data + lists->size, count), *table = least_at + 2;
    uint8_t *first = table + (blocks > 1 ? blocks * POSTING_TABLE_BYTES : 0), *to = first;
    uint16_t least = UINT16_MAX;
    for (size_t i = 0, position = 0; i < blocks; i++) {
        if (i % 1024 == 1023) TRY(interrupt_check(err));
        posting_block b;
        prepare_block(p, i * PACKED_BLOCK, lengths, pivot, &b);
        least = MIN(least, b.ratio);
        if (blocks > 1) {
            store_u32(table + i * 4, p->rows.at[i * PACKED_BLOCK + b.count - 1]);
            store_u16(table + blocks * 4 + i * 2, b.ratio);
            store_u32(table + blocks * 6 + i * 4, (uint32_t)(to - first));
        }
        unsigned gap_width = packed_width(b.gaps, b.count);
        unsigned extra_width = packed_width(b.extras, b.count);
        *to++ = (uint8_t)gap_width;
        *to++ = (uint8_t)extra_width;
        TRY(write_positions(p->positions.at + position, b.positions, positions, &to, err));
        if (positions) position += b.positions;
        to = packed_write(to, gap_width, b.gaps, b.count);
        to = packed_write(to, extra_width, b.extras, b.count);
    }
    store_u16(least_at, least);
    lists->size = (size_t)(to - lists->data);
    return UPW_OK;
}

upw_status posting_list_copy(const posting_list *list, uint64_t shift, bytes *lists,
                             upw_error *err) {
    size_t blocks = posting_blocks(list->count);
    size_t table_bytes = blocks > 1 ? blocks * POSTING_TABLE_BYTES : 0;
    TRY(bytes_reserve(lists, list->size + (blocks + 1) * TEXT_VARINT_BYTES + PACKED_PADDING, err));
    uint8_t *to = text_varint_write(lists->data + lists->size, list->count), *table = to + 2;
    store_u16(to, list->ratio);
    uint8_t *first = to = mempcpy(table, list->data, table_bytes);
    for (uint32_t i = 0; i < blocks; i++) {
        stored_block b;
        if (!stored_block_open(list, i, &b)) ASSERT(false);
        if (blocks > 1) store_u32(table + blocks * 6 + (size_t)i * 4, (uint32_t)(to - first));
        *to++ = b.gap_width;
        *to++ = b.frequency_width;
        *to++ = b.position_width;
        to = text_varint_write(to, b.positions_at + shift);
        to = mempcpy(to, b.gaps,
                     packed_size(b.count, b.gap_width) + packed_size(b.count, b.frequency_width));
    }
    lists->size = (size_t)(to - lists->data);
    return UPW_OK;
}
