/* Tests the rows of a compressed mini-block page without decoding them (value_test.h). */
#include "lance/file/fixed_width.h"
#include "lance/file/fsst_search.h"
#include "lance/file/mini_block.h"
#include "lance/file/number_select.h"

/* A dictionary with more entries than this for each wanted row costs more than the rows do. */
enum { ENTRIES_PER_ROW = 4, FEW_ENTRIES = 64 };

/* How one page's chunks are tested. */
typedef struct selector {
    number_test numbers;
    uint8_t *verdicts; /* Those of `numbers`, if it has any. */
    bool null_passes;
    const fsst_search *search; /* If not NULL, it is used instead. */
} selector;

/* ---- Dictionaries ---- */

/* False if there are too many. */
static bool ranges_of_bits(const uint64_t *bits, size_t count, number_ranges *out) {
    size_t edges = 0;
    uint64_t before = 0;
    for (size_t w = 0; w <= count / 64; w++) {
        uint64_t word = w < count / 64 ? bits[w] : count % 64 ? bits[w] & low_bits(count % 64) : 0;
        for (uint64_t changes = word ^ (word << 1 | before); changes; changes &= changes - 1) {
            uint64_t at = w * 64 + (size_t)__builtin_ctzll(changes);
            if (edges == 2 * (size_t)MAX_NUMBER_RANGES) return false;
            if (edges % 2)
                out->at[edges / 2].greatest = at - 1;
            else
                out->at[edges / 2].least = at;
            edges++;
        }
        before = word >> 63;
    }
    out->count = edges / 2;
    return true;
}

static upw_status judge_entries(mini_block *m, const value_test *t, selector *s, upw_error *err) {
    upw_status rc;
    array *entries;
    uint64_t *passing = NULL;
    TRY(mini_block_dictionary(m, &entries, err));
    size_t count = entries->length;
    CHECK(NEW(passing, bit_words(count), err));
    CHECK(t->evaluate(t->context, entries, passing, err));
    if (ranges_of_bits(passing, count, &s->numbers.ranges)) goto done;
    CHECK(NEW(s->verdicts, count + 1, err));
    for (size_t i = 0; i < count; i++) s->verdicts[i] = bit_get(passing, i);
    s->numbers = (number_test){.verdicts = s->verdicts, .last_verdict = count};
done:
    mem_free(passing);
    array_unref(entries);
    return rc;
}

static upw_status judge_null(const mini_block *m, const value_test *t, selector *s,
                             upw_error *err) {
    array *null;
    uint64_t passing = 0;
    TRY(array_nulls(leaf_field(m->base.leaf), 1, &null, err));
    upw_status rc = t->evaluate(t->context, null, &passing, err);
    array_unref(null);
    s->null_passes = passing & 1;
    return rc;
}

static upw_status judge_dictionary(mini_block *m, const value_test *t, selector *s,
                                   test_outcome *outcome, upw_error *err) {
    upw_error failure;
    upw_status rc = judge_entries(m, t, s, &failure);
    if (rc == UPW_OK && m->def.kind && !t->has_ranges) rc = judge_null(m, t, s, &failure);
    if (rc == UPW_OK) *outcome = ROWS_DECIDED;
    if (rc == UPW_OK || rc == UPW_INVALID || rc == UPW_LIMIT || rc == UPW_UNSUPPORTED)
        return UPW_OK;
    return error_copy(err, &failure);
}

/* ---- Chunks ---- */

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

upw_status mini_block_select(page *p, const value_test *t, row_bits rows, test_outcome *outcome,
                             upw_error *err) {
    mini_block *m = (mini_block *)p;
    selector s = {.numbers.ranges = t->ranges};
    fsst_search search;
    bool are_numbers =
        numbers_can_select(&m->values) && (!m->def.kind || numbers_can_select(&m->def));
    upw_status rc = UPW_OK;
    *outcome = ROWS_UNTESTED;
    if (!p->has_coded_cells) return UPW_OK;
    if (m->dictionary.kind) {
        size_t wanted = bits_count(rows.words, rows.first_bit, rows.count);
        if (are_numbers && m->dictionary_size <= FEW_ENTRIES + wanted * ENTRIES_PER_ROW)
            rc = judge_dictionary(m, t, &s, outcome, err);
    } else if (are_numbers && t->has_ranges) {
        *outcome = ROWS_DECIDED;
    } else if (m->values.symbols && t->substring.size) {
        fsst_search_init(&search, m->values.symbols, t->substring);
        s.search = &search;
        *outcome = ROWS_SCREENED;
    }
    if (*outcome != ROWS_UNTESTED) rc = test_chunks(m, &s, rows, err);
    mem_free(s.verdicts);
    return rc;
}
