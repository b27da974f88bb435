#include "index/scalar/lookup.h"

#include "base/interrupt.h"

/* The rows of up to this many entries fit on the stack. */
enum { FEW_ENTRIES = 8192 };

/* Replaces each run with the gap after it. The first run starts at 0, so no gap precedes it. */
static void take_gaps(entry_run *runs, size_t count, uint32_t entries) {
    for (size_t i = 0; i < count; i++)
        runs[i] = (entry_run){runs[i].end, i + 1 < count ? runs[i + 1].start : entries};
}

upw_status scalar_lookup_find(const scalar_index *index, const clause *wanted, scratch *memory,
                              missing_ranges *missing, scalar_lookup *out, upw_error *err) {
    entry_run *runs;
    size_t count = wanted->ranges.count + 1;
    TRY(TAKE(memory, runs, count, err));
    TRY(scalar_index_find(index, &wanted->ranges, missing, runs, err));
    uint32_t hits = 0;
    for (size_t i = 0; i < count; i++) hits += runs[i].end - runs[i].start;
    *out = (scalar_lookup){index, runs, count, wanted->negated, hits};
    if (index->rule == ANY_NUMBER_OF_ENTRIES) {
        out->most = wanted->negated ? index->rows : MIN(hits, index->rows);
        return UPW_OK;
    }
    /* A row is in one entry at most, so the other entries are those of the rows that fail. They are
     * the less work if they are fewer, and the only way to keep null rows that have no entry. */
    ASSERT(!wanted->negated);
    out->excludes = index->entries < index->rows ? wanted->ranges.nulls : hits > index->rows / 2;
    if (out->excludes) {
        take_gaps(runs, count, index->entries);
        out->entries = index->entries - hits;
    }
    out->most = out->excludes ? index->rows - out->entries : hits;
    return UPW_OK;
}

void scalar_lookup_check_rows(const scalar_lookup *found, missing_ranges *missing) {
    const scalar_index *x = found->index;
    for (size_t i = 0; x->source && i < found->run_count; i++)
        missing_check(missing, x->source, scalar_index_rows_of(x, found->runs[i]));
}

/* What is done with the row of each entry. LIST_ROW appends it to `listed` if it is in the set. */
typedef enum { CLEAR_ROW, SET_ROW, LIST_ROW } entry_action;

/* Gives 1 if that changes the set. A list may have a row in several entries. */
static inline size_t set_row(uint64_t *words, uint32_t row) {
    uint64_t word = words[row / 64];
    words[row / 64] = word | UINT64_C(1) << row % 64;
    return ~word >> row % 64 & 1;
}

/* `*count` becomes how many rows were cleared, set or listed. Each caller gets its own loop. */
static inline __attribute__((always_inline)) upw_status
visit_entries(const scalar_lookup *found, entry_action action, uint64_t *words, uint32_t *listed,
              uint32_t *count, upw_error *err) {
    const uint8_t *sorted_rows = found->index->sorted_rows;
    uint32_t rows = found->index->rows;
    size_t work = 0, total = 0;
    for (const entry_run *run = found->runs; run < END_OF(found->runs, found->run_count); run++) {
        for (size_t i = run->start, end = run->end; i < end; i++) {
            uint32_t row = load_u32(sorted_rows + 4 * i);
            if (UNLIKELY(row >= rows))
                return FAIL(err, UPW_CORRUPT, "the scalar index has damaged row numbers");
            uint64_t word = words[row / 64];
            if (action == LIST_ROW) listed[total] = row;
            if (action == CLEAR_ROW) words[row / 64] = word & ~(UINT64_C(1) << row % 64);
            total += action == SET_ROW ? set_row(words, row) : word >> row % 64 & 1;
        }
        TRY(interrupt_pace(&work, 4 * (size_t)(run->end - run->start), err));
    }
    *count = (uint32_t)total;
    return UPW_OK;
}

/* Lists the entries' rows that are in the set, empties the set, and puts those back. That needs no
 * second set, and the only pass over all the rows is a memset. */
static upw_status keep_few(const scalar_lookup *found, uint64_t *words, uint32_t *count,
                           upw_error *err) {
    uint32_t listed[FEW_ENTRIES], listed_count;
    TRY(visit_entries(found, LIST_ROW, words, listed, &listed_count, err));
    memset(words, 0, bit_words(found->index->rows) * sizeof *words);
    size_t total = 0;
    for (size_t i = 0; i < listed_count; i++) total += set_row(words, listed[i]);
    *count = (uint32_t)total;
    return UPW_OK;
}

static upw_status set_rows(const scalar_lookup *found, uint64_t *words, uint32_t *count,
                           upw_error *err) {
    memset(words, 0, bit_words(found->index->rows) * sizeof *words);
    return visit_entries(found, SET_ROW, words, NULL, count, err);
}

static upw_status keep_many(const scalar_lookup *found, uint64_t *words, uint32_t *count,
                            upw_error *err) {
    size_t word_count = bit_words(found->index->rows);
    uint64_t *listed;
    TRY(ALLOC(listed, word_count, err));
    upw_status rc = set_rows(found, listed, count, err);
    for (size_t i = 0; i < word_count; i++) words[i] &= listed[i];
    *count = (uint32_t)bits_count(words, 0, found->index->rows);
    mem_free(listed);
    return rc;
}

upw_status scalar_lookup_apply(const scalar_lookup *found, uint64_t *words, uint32_t *count,
                               upw_error *err) {
    if (found->excludes) {
        uint32_t cleared;
        TRY(visit_entries(found, CLEAR_ROW, words, NULL, &cleared, err));
        *count -= cleared;
        return UPW_OK;
    }
    if (*count == found->index->rows) return set_rows(found, words, count, err);
    return (found->entries <= FEW_ENTRIES ? keep_few : keep_many)(found, words, count, err);
}
