/* A selection starts as the rows that might pass, and each step only clears bits: the key or the
 * shard, then scalar indexes and zone maps, and last the filter itself. */
#include "query/scan.h"

#include <stdlib.h>

#include "base/interrupt.h"
#include "expr/ranges.h"
#include "indexing/zones.h"
#include "query/batch_size.h"
#include "query/narrow.h"

enum {
    BLOCK_ROWS = 4 * ZONE_ROWS,
    /* With fewer than one candidate in this many rows, they are gathered rather than scanned. */
    SPARSE_RATIO = 32,
    GATHER_ROWS = MAX_TESTED_ROWS,
    /* Of a key with several columns, each pinned to a list. */
    MAX_KEY_COMBINATIONS = 1 << 16,
};

struct scan {
    const snapshot *snapshot;
    const expr *filter;
    const uint32_t *positions; /* The columns that the filter reads. */
    size_t position_count;
    row_size size;   /* Of those. */
    array **columns; /* By position: the rows being evaluated. */
    size_t *bounded; /* Those whose values it narrows to ranges; NULL until that is asked. */
    size_t bounded_count;

    bool by_key, keys_decide;
    key_rows found;         /* In order of view. */
    uint64_t *pruned_views; /* NULL if no shard was ruled out. */
};

const char *scan_method_name(scan_method method) {
    static const char *const names[] = {"unfiltered", "pruned",    "key lookup", "scalar index",
                                        "zone map",   "evaluated", "candidates"};
    return names[method];
}

/* ---- What the filter says of keys and shards ---- */

/* Repeats the values of each column so that the rows are all their combinations. */
static upw_status combine(const catalog *c, array **values, size_t total, upw_error *err) {
    upw_status rc = UPW_OK;
    uint32_t *rows;
    TRY(ALLOC(rows, total, err));
    for (size_t k = 0, period = 1; k < c->key_count; k++) {
        array *repeated;
        for (size_t i = 0; i < total; i++) rows[i] = (uint32_t)(i / period % values[k]->length);
        CHECK(array_take(catalog_column(c, c->key[k]), values[k], rows, total, &repeated, err));
        period *= values[k]->length;
        array_unref(values[k]);
        values[k] = repeated;
    }
done:
    mem_free(rows);
    return rc;
}

static int compare_views(const void *a, const void *b) {
    uint32_t first = ((const key_row *)a)->view, second = ((const key_row *)b)->view;
    return (first > second) - (first < second);
}

static upw_status look_up_keys(scan *sc, upw_error *err) {
    const catalog *c = sc->snapshot->catalog;
    upw_status rc = UPW_OK;
    array *values[UPW_MAX_KEY_COLUMNS] = {0};
    keys k = {0};
    uint64_t total = 1;
    bool whole = false;
    for (size_t i = 0; i < c->key_count; i++) {
        CHECK(expr_pinned_values(sc->filter, c->key[i], &values[i], &whole, err));
        if (!values[i]) goto done;
        total *= values[i]->length;
        if (c->key_count > 1 && total > MAX_KEY_COMBINATIONS) goto done;
    }
    sc->by_key = true;
    sc->keys_decide = whole && c->key_count == 1;
    if (total == 0) goto done;
    if (c->key_count > 1) CHECK(combine(c, values, total, err));
    CHECK(keys_init(&k, (const array *const *)values, c->key_count, err));
    CHECK(snapshot_find_all(sc->snapshot, &k, &sc->found, err));
    if (sc->found.count > 1) qsort(sc->found.at, sc->found.count, sizeof(key_row), compare_views);
done:
    keys_free(&k);
    for (size_t i = 0; i < c->key_count; i++) array_unref(values[i]);
    return rc;
}

static upw_status prune_shards(scan *sc, upw_error *err) {
    const snapshot *s = sc->snapshot;
    upw_status rc;
    array *values = NULL;
    uint32_t *shards = NULL;
    bool whole;
    CHECK(expr_pinned_values(sc->filter, (size_t)s->catalog->shard_column, &values, &whole, err));
    if (!values) goto done;
    CHECK(ALLOC(shards, values->length, err));
    CHECK(snapshot_route(s, values, shards, err));
    CHECK(NEW(sc->pruned_views, bit_words(s->views.count), err));
    bits_fill(sc->pruned_views, s->base_count, s->views.count - s->base_count, true);
    for (size_t i = 0; i < values->length; i++) {
        if (shards[i] == NO_SHARD) continue;
        view_range views = s->shards.at[shards[i]].views;
        bits_fill(sc->pruned_views, views.first, views.end - views.first, false);
    }
done:
    mem_free(shards);
    array_unref(values);
    return rc;
}

upw_status scan_new(const snapshot *s, const expr *filter, scan **out, upw_error *err) {
    upw_status rc = UPW_OK;
    scan *sc;
    TRY(NEW(sc, 1, err));
    sc->snapshot = s;
    sc->filter = filter;
    if (filter) {
        sc->positions = expr_columns(filter, &sc->position_count);
        for (size_t i = 0; i < sc->position_count; i++)
            row_size_add(&sc->size, catalog_column(s->catalog, sc->positions[i]));
        CHECK(NEW(sc->columns, catalog_column_count(s->catalog), err));
        if (s->catalog->key_count) CHECK(look_up_keys(sc, err));
        if (!sc->by_key && s->shards.count > 1 && snapshot_can_route(s))
            CHECK(prune_shards(sc, err));
    }
    *out = sc;
    sc = NULL;
done:
    scan_free(sc);
    return rc;
}

void scan_free(scan *sc) {
    if (!sc) return;
    mem_free(sc->columns);
    mem_free(sc->bounded);
    mem_free(sc->found.at);
    mem_free(sc->pruned_views);
    mem_free(sc);
}

/* ---- Candidates ---- */

static upw_status select_found(const scan *sc, uint32_t view_index, selection *sel,
                               upw_error *err) {
    size_t at = 0;
    for (size_t end = sc->found.count; at < end;) {
        size_t middle = at + (end - at) / 2;
        if (sc->found.at[middle].view < view_index)
            at = middle + 1;
        else
            end = middle;
    }
    for (; at < sc->found.count && sc->found.at[at].view == view_index; at++) {
        if (!sel->words)
            TRY(NEW(sel->words, bit_words(sc->snapshot->views.at[view_index].rows), err));
        bit_set(sel->words, sc->found.at[at].row);
        sel->count++;
    }
    return UPW_OK;
}

static upw_status select_live(const view *v, selection *sel, upw_error *err) {
    size_t words = bit_words(v->rows), with_dead = v->dead ? MIN(words, v->dead->word_count) : 0;
    sel->count = view_live_rows(v);
    if (sel->count == 0) return UPW_OK;
    TRY(ALLOC(sel->words, words, err));
    for (size_t i = 0; i < with_dead; i++) sel->words[i] = ~v->dead->words[i];
    memset(sel->words + with_dead, 0xff, (words - with_dead) * sizeof(uint64_t));
    bits_fill(sel->words, v->rows, words * 64 - v->rows, false);
    return UPW_OK;
}

static upw_status find_bounded(scan *sc, upw_error *err) {
    upw_status rc = UPW_OK;
    scratch memory = {0};
    TRY(ALLOC(sc->bounded, sc->position_count, err));
    for (size_t i = 0; i < sc->position_count; i++) {
        size_t position = sc->positions[i];
        column_ranges ranges;
        if (!scalar_index_supports(catalog_column(sc->snapshot->catalog, position))) continue;
        CHECK(expr_ranges(sc->filter, position, &memory, &ranges, err));
        if (!ranges_admit_all(&ranges)) sc->bounded[sc->bounded_count++] = position;
    }
done:
    scratch_free(&memory);
    return rc;
}

/* The view was evaluated from end to end. */
static upw_status note_full_scan(scan *sc, const view *v, upw_error *err) {
    if (!zones_suit(v)) return UPW_OK;
    if (!sc->bounded) TRY(find_bounded(sc, err));
    for (size_t i = 0; i < sc->bounded_count; i++) TRY(zones_note_scan(v, sc->bounded[i], err));
    return UPW_OK;
}

/* ---- Evaluation ---- */

/* Filters `count` rows: those listed, or without a list those from `start`. */
static upw_status evaluate(scan *sc, const view *v, const uint32_t *rows, size_t start,
                           size_t count, uint64_t *passing, upw_error *err) {
    upw_status rc;
    TRY(interrupt_check(err));
    for (size_t i = 0; i < sc->position_count; i++) {
        array **into = &sc->columns[sc->positions[i]];
        column *c;
        CHECK(view_column(v, sc->positions[i], &c, err));
        CHECK(rows ? column_gather(c, rows, count, into, err)
                   : column_read_all(c, start, count, into, err));
    }
    rc = expr_filter(sc->filter, sc->columns, count, rows ? NULL : passing, passing, err);
done:
    for (size_t i = 0; i < sc->position_count; i++) {
        array_unref(sc->columns[sc->positions[i]]);
        sc->columns[sc->positions[i]] = NULL;
    }
    return rc;
}

/* Large rows, or large values within the filter, may not fit one array, so only the limit that a
 * single row meets is an error. */
static upw_status test_rows(scan *sc, const view *v, const uint32_t *rows, size_t count,
                            uint64_t *passing, upw_error *err) {
    size_t most = rows_per_batch(row_size_in(sc->size, v)), half = count / 2;
    upw_status rc = count > most ? UPW_LIMIT : evaluate(sc, v, rows, 0, count, passing, err);
    if (rc != UPW_LIMIT || !half) return rc;
    uint64_t later[GATHER_ROWS / 64];
    TRY(test_rows(sc, v, rows, half, passing, err));
    TRY(test_rows(sc, v, rows + half, count - half, later, err));
    bits_copy(passing, half, later, 0, count - half);
    return UPW_OK;
}

static upw_status filter_listed(scan *sc, const view *v, const uint32_t *rows, size_t count,
                                selection *sel, upw_error *err) {
    uint64_t passing[GATHER_ROWS / 64];
    TRY(test_rows(sc, v, rows, count, passing, err));
    for (size_t i = 0; i < count; i++) {
        if (bit_get(passing, i))
            sel->count++;
        else
            bit_clear(sel->words, rows[i]);
    }
    return UPW_OK;
}

/* Each of these two filters the words from `*word` up to some later one, and moves it there. */
static upw_status filter_sparse(scan *sc, const view *v, selection *sel, size_t *word,
                                upw_error *err) {
    uint32_t rows[GATHER_ROWS];
    size_t count = 0, at = *word;
    for (size_t end = bit_words(v->rows); at < end && count <= GATHER_ROWS - 64; at++)
        for (uint64_t bits = sel->words[at]; bits; bits &= bits - 1)
            rows[count++] = (uint32_t)(at * 64 + (size_t)__builtin_ctzll(bits));
    *word = at;
    return count ? filter_listed(sc, v, rows, count, sel, err) : UPW_OK;
}

/* UPW_LIMIT, with nothing changed, if the rows are too large to be taken a word at a time. */
static upw_status filter_dense(scan *sc, const view *v, selection *sel, size_t *word,
                               upw_error *err) {
    uint64_t passing[BLOCK_ROWS / 64];
    size_t most = MIN(BLOCK_ROWS, rows_per_batch(row_size_in(sc->size, v))) / 64;
    if (most == 0) return UPW_LIMIT;
    size_t first = *word, block_end = MIN(first + most, bit_words(v->rows)), end = block_end;
    while (first < end && !sel->words[first]) first++;
    while (first < end && !sel->words[end - 1]) end--;
    if (first < end) {
        size_t start = first * 64, count = MIN(end * 64, v->rows) - start;
        memcpy(passing, sel->words + first, (end - first) * sizeof *passing);
        TRY(evaluate(sc, v, NULL, start, count, passing, err));
        memcpy(sel->words + first, passing, (end - first) * sizeof *passing);
        sel->count += (uint32_t)bits_count(sel->words, start, count);
    }
    *word = block_end;
    return UPW_OK;
}

static upw_status filter_candidates(scan *sc, const view *v, uint64_t enough, selection *sel,
                                    upw_error *err) {
    bool sparse = sel->method != SCAN_ZONE_MAP && sel->count < v->rows / SPARSE_RATIO;
    size_t word = 0, words = bit_words(v->rows);
    sel->count = 0;
    while (word < words && sel->count < enough) {
        upw_status rc = (sparse ? filter_sparse : filter_dense)(sc, v, sel, &word, err);
        if (rc != UPW_LIMIT || sparse) TRY(rc);
        sparse |= rc == UPW_LIMIT;
    }
    memset(sel->words + word, 0, (words - word) * sizeof(uint64_t));
    return !sparse && word == words && sel->method == SCAN_EVALUATED ? note_full_scan(sc, v, err)
                                                                     : UPW_OK;
}

upw_status scan_view_first(scan *sc, uint32_t view_index, uint64_t enough, selection *out,
                           upw_error *err) {
    const view *v = &sc->snapshot->views.at[view_index];
    upw_status rc = UPW_OK;
    selection sel = {.method = sc->filter ? SCAN_EVALUATED : SCAN_UNFILTERED};
    bool decided = !sc->filter || sc->keys_decide;
    if (sc->by_key) {
        sel.method = SCAN_KEY_LOOKUP;
        CHECK(select_found(sc, view_index, &sel, err));
    } else if (sc->pruned_views && bit_get(sc->pruned_views, view_index)) {
        sel.method = SCAN_PRUNED;
    } else {
        CHECK(select_live(v, &sel, err));
        if (sel.count)
            CHECK(narrow_by_indexes(sc->snapshot->catalog, sc->filter, v, &sel, &decided, err));
    }
    if (sel.count && !decided) CHECK(filter_candidates(sc, v, enough, &sel, err));
    *out = sel;
    sel.words = NULL;
done:
    selection_free(&sel);
    return rc;
}

upw_status scan_view(scan *sc, uint32_t view_index, selection *out, upw_error *err) {
    return scan_view_first(sc, view_index, UINT64_MAX, out, err);
}

upw_status scan_view_most(scan *sc, uint32_t view_index, uint32_t *out, upw_error *err) {
    const view *v = &sc->snapshot->views.at[view_index];
    *out = 0;
    if (sc->by_key)
        *out = (uint32_t)MIN(sc->found.count, v->rows);
    else if (!sc->pruned_views || !bit_get(sc->pruned_views, view_index))
        TRY(narrow_count(sc->snapshot->catalog, sc->filter, v, out, err));
    return UPW_OK;
}

upw_status scan_test_rows(scan *sc, uint32_t view_index, const uint32_t *rows, size_t count,
                          uint64_t *passing, upw_error *err) {
    return test_rows(sc, &sc->snapshot->views.at[view_index], rows, count, passing, err);
}

void selection_free(selection *sel) {
    mem_free(sel->words);
    *sel = (selection){0};
}
