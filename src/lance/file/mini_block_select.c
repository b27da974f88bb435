/* Tests the rows of a compressed mini-block page without decoding them (value_test.h). */
#include "lance/file/fixed_width.h"
#include "lance/file/fsst_search.h"
#include "lance/file/mini_block.h"
#include "lance/file/verdicts.h"

/* A dictionary with more entries than this for each wanted row costs more than the rows do. */
enum { ENTRIES_PER_ROW = 4, FEW_ENTRIES = 64 };

/* How one page's chunks are tested. */
typedef struct selector {
    number_test numbers;
    bool null_passes;
    const fsst_search *search; /* If not NULL, it is used instead. */
} selector;

/* The strings' codes lie end to end, and are searched as one. */
static upw_status search_strings(const mini_block *m, const fsst_search *search, slice stored,
                                 size_t count, uint64_t *hits, upw_error *err) {
    size_t width = m->values.bits / 8;
    if (stored.size / width <= count) return mini_block_malformed(err);
    uint64_t at = load_unsigned(stored.data, width);
    uint64_t end = load_unsigned(stored.data + count * width, width);
    if (at > end || end > stored.size) return mini_block_malformed(err);
    memset(hits, 0, bit_words(count) * sizeof *hits);
    for (size_t row = 0; at < end && row < count; row++) {
        uint64_t found = at + fsst_search_run(search, slice_of(stored.data + at, end - at));
        if (found == end) break;
        while (row < count && (at = load_unsigned(stored.data + (row + 1) * width, width)) <= found)
            row++;
        if (row < count) bit_set(hits, row);
    }
    return UPW_OK;
}

static upw_status test_chunk(const mini_block *m, const selector *s, slice chunk, size_t count,
                             uint64_t *hits, upw_error *err) {
    static const number_test present = {.ranges = {1, {{0, 0}}}};
    chunk_buffers b;
    TRY(chunk_split(m, chunk, &b, err));
    if (s->search) return search_strings(m, s->search, b.values[0], count, hits, err);
    TRY(numbers_select(&m->values, b.values, count, &s->numbers, hits, err));
    if (!m->def.kind) return UPW_OK;
    slice def[2];
    uint64_t valid[MAX_CHUNK_VALUES / 64], of_null = -(uint64_t)s->null_passes;
    if (!block_buffers(&m->def, b.def, def)) return mini_block_malformed(err);
    TRY(numbers_select(&m->def, def, count, &present, valid, err));
    for (size_t i = 0; i < bit_words(count); i++)
        hits[i] = (hits[i] & valid[i]) | (of_null & ~valid[i]);
    return UPW_OK;
}

/* Clears those of `count` bits of `to` that are clear in `from`. */
static void keep_bits(uint64_t *to, size_t to_start, const uint64_t *from, size_t from_start,
                      size_t count) {
    if (to_start % 64 == 0 && from_start % 64 == 0)
        for (; count >= 64; count -= 64, to_start += 64, from_start += 64)
            to[to_start / 64] &= from[from_start / 64];
    for (size_t now; count; count -= now, to_start += now, from_start += now) {
        now = MIN(count, 64 - MAX(to_start % 64, from_start % 64));
        uint64_t failing = ~from[from_start / 64] >> from_start % 64 & low_bits(now);
        to[to_start / 64] &= ~(failing << to_start % 64);
    }
}

static upw_status test_chunks(mini_block *m, const selector *s, row_bits rows, upw_error *err) {
    const chunk_index *index;
    TRY(chunk_index_get(m, &index, err));
    size_t end = rows.start + rows.count;
    const chunk_start *from = &index->at[chunk_of_row(index, rows.start)];
    const chunk_start *to = chunks_end(index, from, end);
    slice all;
    TRY(page_bytes(&m->base, MINI_BLOCK_CHUNKS, from->offset, to->offset - from->offset, &all,
                   err));
    for (const chunk_start *at = from; at < to; at++) {
        uint64_t hits[MAX_CHUNK_VALUES / 64];
        slice chunk = slice_of(all.data + (at->offset - from->offset), at[1].offset - at->offset);
        TRY(test_chunk(m, s, chunk, at[1].row - at->row, hits, err));
        size_t first = MAX(at->row, rows.start), count = MIN(at[1].row, end) - first;
        keep_bits(rows.words, rows.first_bit + first - rows.start, hits, first - at->row, count);
    }
    return UPW_OK;
}

/* `*out` is NULL if they are not worth working out for so few rows. */
static upw_status find_verdicts(mini_block *m, const value_test *t, row_bits rows, verdicts **out,
                                upw_error *err) {
    if ((*out = verdict_memo_find(t->memo, m, t))) return UPW_OK;
    size_t wanted = bits_count(rows.words, rows.first_bit, rows.count);
    if (m->dictionary_size > FEW_ENTRIES + wanted * ENTRIES_PER_ROW) return UPW_OK;
    array *entries;
    TRY(mini_block_dictionary(m, &entries, err));
    upw_status rc = verdicts_new(m, entries, leaf_field(m->base.leaf), m->def.kind, t, out, err);
    array_unref(entries);
    if (rc == UPW_OK) verdict_memo_keep(t->memo, *out);
    return rc;
}

static upw_status test_indices(mini_block *m, const value_test *t, row_bits rows,
                               test_outcome *outcome, upw_error *err) {
    verdicts *v;
    upw_status rc = UPW_OK;
    TRY(find_verdicts(m, t, rows, &v, err));
    if (v && v->is_known) {
        *outcome = ROWS_DECIDED;
        rc = test_chunks(m, &(selector){v->indices, v->null_passes}, rows, err);
    }
    verdicts_unref(v);
    return rc;
}

upw_status mini_block_select(page *p, const value_test *t, row_bits rows, test_outcome *outcome,
                             upw_error *err) {
    mini_block *m = (mini_block *)p;
    *outcome = ROWS_UNTESTED;
    if (!p->has_coded_cells) return UPW_OK;
    if (m->values.symbols && t->substring.size) {
        fsst_search search;
        fsst_search_init(&search, m->values.symbols, t->substring);
        *outcome = ROWS_SCREENED;
        return test_chunks(m, &(selector){.search = &search}, rows, err);
    }
    if (!numbers_can_select(&m->values) || (m->def.kind && !numbers_can_select(&m->def)))
        return UPW_OK;
    if (m->dictionary.kind) return test_indices(m, t, rows, outcome, err);
    if (!t->has_ranges) return UPW_OK;
    *outcome = ROWS_DECIDED;
    return test_chunks(m, &(selector){.numbers.ranges = t->ranges}, rows, err);
}
