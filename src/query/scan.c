/* A selection starts as the rows that might pass, and each step only clears bits: the key or the
 * shard, then scalar indexes and zone maps, and last the filter itself. */
#include "query/scan.h"

#include <stdlib.h>

#include "expr/ranges.h"
#include "indexing/zones.h"
#include "lance/file/verdicts.h"
#include "query/filter_blocks.h"
#include "query/narrow.h"

/* Of a key with several columns, each pinned to a list. */
enum { MAX_KEY_COMBINATIONS = 1 << 16 };

_Static_assert((int)MAX_TESTED_ROWS <= (int)MAX_LISTED_ROWS, "tested rows are listed at once");

struct scan {
    const snapshot *snapshot;
    const expr *filter;
    row_filter rows; /* Zeroed without a filter. */
    verdict_memo memo;
    unsigned threads;
    size_t *bounded; /* The columns that it narrows to ranges; NULL until that is asked. */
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
    sc->threads = 1;
    verdict_memo_init(&sc->memo);
    if (filter) {
        sc->rows = row_filter_of(s->catalog, filter, &sc->memo);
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
    verdict_memo_free(&sc->memo);
    mem_free(sc->bounded);
    mem_free(sc->found.at);
    mem_free(sc->pruned_views);
    mem_free(sc);
}

void scan_use_threads(scan *sc, unsigned most) {
    sc->threads = most;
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
    sel->count = view_live_rows(v);
    if (sel->count == 0) return UPW_OK;
    TRY(ALLOC(sel->words, bit_words(v->rows), err));
    row_set_write_absent(v->dead, v->rows, sel->words);
    return UPW_OK;
}

static upw_status find_bounded(scan *sc, upw_error *err) {
    upw_status rc = UPW_OK;
    scratch memory = {0};
    TRY(ALLOC(sc->bounded, sc->rows.position_count, err));
    for (size_t i = 0; i < sc->rows.position_count; i++) {
        size_t position = sc->rows.positions[i];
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

/* `*decided` says that they all pass. `sel` is the caller's to free whatever the outcome. */
static upw_status select_candidates(const scan *sc, uint32_t view_index, selection *sel,
                                    bool *decided, upw_error *err) {
    const view *v = &sc->snapshot->views.at[view_index];
    *sel = (selection){.method = sc->filter ? SCAN_EVALUATED : SCAN_UNFILTERED};
    *decided = !sc->filter || sc->keys_decide;
    if (sc->by_key) {
        sel->method = SCAN_KEY_LOOKUP;
        return select_found(sc, view_index, sel, err);
    }
    if (sc->pruned_views && bit_get(sc->pruned_views, view_index)) {
        sel->method = SCAN_PRUNED;
        return UPW_OK;
    }
    TRY(select_live(v, sel, err));
    if (sel->count == 0) return UPW_OK;
    return narrow_by_indexes(sc->snapshot, sc->filter, v, sel, decided, err);
}

/* ---- Selections ---- */

upw_status scan_views(scan *sc, uint32_t first, uint32_t *count, uint64_t enough, selection *out,
                      upw_error *err) {
    const view *views = &sc->snapshot->views.at[first];
    filter_blocks blocks = {&sc->rows, sc->threads, enough};
    selection *unfinished;
    upw_error failure;
    upw_status rc = UPW_OK;
    uint64_t read_whole = 0; /* A bit for each view. */
    uint32_t begun = 0, good = 0;
    /* A view that needs no filtering is the last, as its rows would not count towards `enough`. */
    for (bool ends = false; good < *count && !ends; good++) {
        selection *sel = &out[begun++];
        bool decided;
        if ((rc = select_candidates(sc, first + good, sel, &decided, &failure)) != UPW_OK) break;
        ends = decided && sel->count && enough != UINT64_MAX;
        if (decided || sel->count == 0) continue;
        if (sel->method == SCAN_EVALUATED && !selection_is_sparse(sel, &views[good]))
            read_whole |= UINT64_C(1) << good;
        if ((rc = filter_blocks_add(&blocks, &views[good], sel, &failure)) != UPW_OK) break;
    }
    if (rc != UPW_OK && (good == 0 || !error_can_wait(rc))) CHECK(error_copy(err, &failure));

    rc = filter_blocks_run(&blocks, &unfinished, &failure);
    if (rc != UPW_OK && (unfinished == out || !error_can_wait(rc)))
        CHECK(error_copy(err, &failure));
    if (unfinished) {
        good = (uint32_t)(unfinished - out) + (rc == UPW_OK);
        read_whole &= ~(UINT64_C(1) << (unfinished - out));
    }
    for (uint32_t i = 0; i < good; i++)
        if (read_whole >> i & 1) CHECK(note_full_scan(sc, &views[i], err));
    *count = good;
    rc = UPW_OK;
done:
    for (uint32_t i = rc == UPW_OK ? good : 0; i < begun; i++) selection_free(&out[i]);
    filter_blocks_free(&blocks);
    return rc;
}

upw_status scan_view(scan *sc, uint32_t view_index, selection *out, upw_error *err) {
    return scan_views(sc, view_index, &(uint32_t){1}, UINT64_MAX, out, err);
}

upw_status scan_view_most(scan *sc, uint32_t view_index, uint32_t *out, upw_error *err) {
    const view *v = &sc->snapshot->views.at[view_index];
    *out = 0;
    if (sc->by_key)
        *out = (uint32_t)MIN(sc->found.count, v->rows);
    else if (!sc->pruned_views || !bit_get(sc->pruned_views, view_index))
        TRY(narrow_count(sc->snapshot, sc->filter, v, out, err));
    return UPW_OK;
}

upw_status scan_test_rows(scan *sc, uint32_t view_index, const uint32_t *rows, size_t count,
                          uint64_t *passing, upw_error *err) {
    return row_filter_listed(&sc->rows, &sc->snapshot->views.at[view_index], rows, count, passing,
                             err);
}

void selection_free(selection *sel) {
    mem_free(sel->words);
    *sel = (selection){0};
}
