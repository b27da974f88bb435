/* Which bytes of a remote mini-block page a row needs (prefetch.h). */
#include "lance/file/fixed_width.h"
#include "lance/file/mini_block.h"
#include "lance/file/wanted_bytes.h"

/* Strings in place are not worth their whole chunk if that is larger than this. */
enum { WHOLE_CHUNK_BYTES = 32 << 10 };

static upw_status add_to_chunks(wanted_bytes *to, const mini_block *m, uint64_t offset,
                                uint64_t size, upw_error *err) {
    return wanted_bytes_add(to, &m->base, MINI_BLOCK_CHUNKS, (extent){offset, size}, err);
}

/* `row` counts from the start of the chunk, which has `rows`. */
static upw_status list_plain_cell(const mini_block *m, extent chunk, size_t row, size_t rows,
                                  wanted_bytes *to, upw_error *err) {
    const page *p = &m->base;
    uint64_t at = chunk.offset + CHUNK_ALIGNMENT, bits = p->leaf->shape.bits;
    if (m->def.kind) {
        TRY(add_to_chunks(to, m, at + row * 2, 2, err));
        at += round_up(rows * 2, CHUNK_ALIGNMENT);
    }
    if (bits) return add_to_chunks(to, m, at + row * bits / 8, bit_bytes(bits) + 1, err);
    size_t width = m->values.bits / 8;
    extent offsets = {at + row * width, 2 * width};
    if (!to->margin && page_has(p, MINI_BLOCK_CHUNKS, offsets)) {
        slice s;
        TRY(page_bytes(p, MINI_BLOCK_CHUNKS, offsets.offset, offsets.size, &s, err));
        uint64_t start = load_unsigned(s.data, width);
        return add_to_chunks(to, m, at + start, load_unsigned(s.data + width, width) - start, err);
    }
    TRY(add_to_chunks(to, m, offsets.offset, offsets.size, err));
    uint64_t text_at = at + (rows + 1) * width, end = chunk.offset + chunk.size;
    extent text = {text_at, end - MIN(end, text_at)};
    to->has_more = true;
    to->margin += likely_error(text.size, rows);
    return wanted_bytes_add(to, p, MINI_BLOCK_CHUNKS, share_of(text, row, rows), err);
}

static upw_status list_chunk(const mini_block *m, extent chunk, size_t row, size_t rows,
                             wanted_bytes *to, upw_error *err) {
    const leaf *l = m->base.leaf;
    bool is_small = l->shape.layout == LAYOUT_VARIABLE && chunk.size <= WHOLE_CHUNK_BYTES;
    bool is_peeked = l->depth == 1 && l->shape.list_depth <= (l->shape.layout == LAYOUT_FIXED);
    if (m->is_plain && !is_small && (is_peeked || (m->base.sealed && l->scale == 1)))
        return list_plain_cell(m, chunk, row, rows, to, err);
    return wanted_bytes_add(to, &m->base, MINI_BLOCK_CHUNKS, chunk, err);
}

/* As if all chunks but the last had the same power of two of rows, and all rows the same size. */
static upw_status guess_chunk(const mini_block *m, size_t row, wanted_bytes *to, upw_error *err) {
    const page *p = &m->base;
    size_t chunks = MAX(p->buffers[MINI_BLOCK_TABLE].size / m->word_bytes, 1), each = 1;
    while (each * chunks < p->rows) each *= 2;
    size_t first = row - row % each, rows = MIN(each, p->rows - first);
    uint64_t size = p->buffers[MINI_BLOCK_CHUNKS].size;
    double row_bytes = (double)size / (double)p->rows;
    extent chunk = {(uint64_t)((double)first * row_bytes), (uint64_t)((double)rows * row_bytes)};
    bool is_even = m->is_plain && p->leaf->shape.bits;
    to->margin = is_even ? BLOB_BLOCK_BYTES : likely_error(size, p->rows);
    return list_chunk(m, chunk, row - first, rows, to, err);
}

upw_status mini_block_list_wanted(page *p, size_t row, wanted_bytes *to, upw_error *err) {
    mini_block *m = (mini_block *)p;
    for (unsigned i = 0; i < p->buffer_count; i++) {
        extent whole = {0, p->buffers[i].size};
        if (i == MINI_BLOCK_CHUNKS || page_has(p, i, whole)) continue;
        TRY(wanted_bytes_add(to, p, i, whole, err));
        to->has_more |= i != MINI_BLOCK_DICTIONARY || !m->dictionary.kind;
    }
    if (to->has_more) return guess_chunk(m, row, to, err);
    const chunk_index *index;
    TRY(chunk_index_get(m, &index, err));
    size_t start = row * p->leaf->scale;
    const chunk_start *from = &index->at[chunk_of_row(index, start)];
    const chunk_start *end = chunks_end(index, from, start + p->leaf->scale);
    return list_chunk(m, (extent){from->offset, end->offset - from->offset}, start - from->row,
                      end->row - from->row, to, err);
}
