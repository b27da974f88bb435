/* Turns a mini-block page's chunk table and row index into running totals. */
#include "lance/file/fixed_width.h"
#include "lance/file/mini_block.h"

static upw_status add_up_table(const mini_block *m, slice table, chunk_index *index,
                               upw_error *err) {
    uint64_t offset = 0, value = 0;
    for (size_t i = 0; i < index->count && value <= m->value_count; i++) {
        uint64_t word = load_unsigned(table.data + i * m->word_bytes, m->word_bytes);
        index->at[i] = (chunk_start){.offset = offset, .value = value, .row = value};
        offset += ((word >> 4) + 1) * CHUNK_ALIGNMENT;
        if (i + 1 == index->count) break;
        int shift = (int)(word & 15);
        index->shift = i == 0 || shift == index->shift ? shift : -1;
        value += UINT64_C(1) << shift;
    }
    if (value > m->value_count || m->value_count - value > MAX_CHUNK_VALUES ||
        offset > m->base.buffers[MINI_BLOCK_CHUNKS].size)
        return FAIL(err, UPW_CORRUPT, "a page's chunk table does not match its chunks");
    index->at[index->count] =
        (chunk_start){.offset = offset, .value = m->value_count, .row = m->value_count};
    return UPW_OK;
}

static upw_status add_up_rows(const mini_block *m, chunk_index *index, upw_error *err) {
    size_t stride = ((size_t)m->row_index_depth + 1) * 8;
    slice stored;
    TRY(page_bytes(&m->base, m->base.buffer_count - 1, 0, index->count * stride, &stored, err));
    uint64_t ended = 0;
    bool inside_row = false;
    for (size_t i = 0; i <= index->count; i++) {
        index->at[i].row = (uint32_t)(ended + inside_row);
        index->at[i].inside_row = inside_row;
        if (i == index->count) break;
        uint64_t ends = load_u64(stored.data + i * stride);
        bool leaves_row_open = load_u64(stored.data + i * stride + 8) != 0;
        if (ends > m->base.rows || ended + ends + leaves_row_open > m->base.rows ||
            ends + leaves_row_open < inside_row)
            return FAIL(err, UPW_CORRUPT, "a page's row index is damaged");
        ended += ends;
        inside_row = leaves_row_open;
    }
    index->shift = -1;
    return UPW_OK;
}

upw_status chunk_index_build(mini_block *m, const chunk_index **out, upw_error *err) {
    slice table;
    TRY(page_buffer(&m->base, MINI_BLOCK_TABLE, &table, err));
    size_t count = table.size / m->word_bytes;
    if (count == 0) return FAIL(err, UPW_CORRUPT, "a page has no chunks");
    chunk_index *index = mem_alloc(1, sizeof *index + (count + 1) * sizeof(chunk_start));
    if (!index) return FAIL_MEMORY(err);
    *index = (chunk_index){.count = count};
    upw_status rc;
    CHECK(add_up_table(m, table, index, err));
    if (m->layers.max_rep) CHECK(add_up_rows(m, index, err));
    if (index->at[count].row != m->base.rows * m->base.leaf->scale)
        CHECK(FAIL(err, UPW_CORRUPT, "a page's chunks do not add up to its rows"));
    chunk_index *earlier = NULL;
    if (atomic_compare_exchange_strong(&m->index, &earlier, index)) {
        *out = index;
        return UPW_OK;
    }
    *out = earlier;
done:
    mem_free(index);
    return rc;
}
