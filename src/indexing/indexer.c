#include "indexing/indexer.h"

#include "indexing/builds.h"
#include "indexing/extend.h"

enum {
    OWN_BATCH_ROWS = 256, /* A smaller part would cost more for each row. */
    ROWS_TO_WAKE_JOB = 256,
    BACKLOG_ROWS = 1024,
};

#define REST_NS (200 * NS_PER_MS)
#define DEMAND_NS (10 * NS_PER_SECOND)

struct batch_indexes {
    catalog *catalog;
    built_index *parts[]; /* For each index of the catalog. NULL if memtables lack it. */
};

static upw_status index_memtables(indexer *x, bool at_rest, upw_error *err) {
    x->new_rows = 0;
    snapshot *s = current_get(x->current);
    upw_status rc = indexes_extend_memtables(s, at_rest, err);
    snapshot_unref(s);
    return rc;
}

/* ---- For writers ---- */

static upw_status index_batch(const index_def *def, const catalog *c, const array *batch,
                              unsigned threads, built_index **out, upw_error *err) {
    index_input in = {def, .rows = (uint32_t)batch->length, .control = &(build_control){threads}};
    TRY(column_of_array(catalog_column(c, def->column), batch->children[def->column], &in.values,
                        err));
    upw_status rc = index_kind_of(def->type)->build(&in, out, err);
    column_free(in.values);
    return rc;
}

static bool indexes_memtables(const catalog *c) {
    for (size_t i = 0; i < c->indexes.count; i++)
        if (index_is_for_memtables(&c->indexes.at[i])) return !c->settings.wal_only;
    return false;
}

upw_status indexer_prepare(indexer *x, const catalog *c, const array *batch, batch_indexes **out,
                           upw_error *err) {
    *out = NULL;
    if (LIKELY(!indexes_memtables(c)) || x->res->options.manual_maintenance || x->holds)
        return UPW_OK;
    bool is_large = batch && batch->length >= OWN_BATCH_ROWS;
    if (is_large || x->new_rows >= BACKLOG_ROWS)
        TRY(indexed_if_it_matters(index_memtables(x, false, err)));
    if (!is_large) return UPW_OK;

    batch_indexes *b = mem_zalloc(1, sizeof *b + c->indexes.count * sizeof(built_index *));
    if (!b) return FAIL_MEMORY(err);
    b->catalog = catalog_ref(c);
    upw_status rc = UPW_OK;
    memory_budget *outer = budget_enter(x->res->memory.budget);
    for (size_t i = 0; i < c->indexes.count && rc == UPW_OK; i++)
        if (index_is_for_memtables(&c->indexes.at[i]))
            rc = index_batch(&c->indexes.at[i], c, batch, x->res->options.threads, &b->parts[i],
                             err);
    if (budget_leave(outer, rc, err) == UPW_OK)
        *out = b;
    else
        batch_indexes_free(b);
    return indexed_if_it_matters(rc);
}

void batch_indexes_offer(const batch_indexes *b, const catalog *now, const view *memtable) {
    const index_defs *defs = &b->catalog->indexes;
    for (size_t i = 0; i < defs->count; i++) {
        const index_def *def =
            b->parts[i] ? index_defs_named(&now->indexes, defs->at[i].name) : NULL;
        indexed_column x;
        if (def && def->type == defs->at[i].type && def->field_id == defs->at[i].field_id &&
            def->fingerprint == defs->at[i].fingerprint &&
            indexed_open(memtable, def, &x, NULL) == UPW_OK && x.slot)
            indexed_offer(&x, b->parts[i]);
    }
}

void batch_indexes_free(batch_indexes *b) {
    if (!b) return;
    for (size_t i = 0; i < b->catalog->indexes.count; i++) built_index_unref(b->parts[i]);
    catalog_unref(b->catalog);
    mem_free(b);
}

void indexer_note_rows(indexer *x, const catalog *c, size_t rows) {
    if (c->indexes.count && atomic_fetch_add(&x->new_rows, rows) + rows >= ROWS_TO_WAKE_JOB)
        wake_job(x->res, JOB_INDEX);
}

/* ---- The job ---- */

bool indexer_is_in_demand(indexer *x) {
    if (atomic_exchange(&x->was_searched, false)) x->searched_ns = steady_now(x->res);
    return x->searched_ns && steady_now(x->res) - x->searched_ns < DEMAND_NS;
}

bool indexer_is_following(indexer *x) {
    return indexer_is_in_demand(x) && !x->res->has_written &&
           steady_now(x->res) - x->fresh_rows_ns < REST_NS;
}

/* It goes by the snapshot, as other processes' rows count too. */
static bool is_at_rest(indexer *x) {
    snapshot *s = current_get(x->current);
    uint64_t rows = 0;
    for (size_t at = s->base_count; at < s->views.count; at++) rows += s->views.at[at].rows;
    snapshot_unref(s);
    if (!rows) return false;
    int64_t now_ns = steady_now(x->res);
    if (atomic_exchange(&x->fresh_rows, rows) != rows) x->fresh_rows_ns = now_ns;
    return now_ns - x->fresh_rows_ns >= REST_NS;
}

/* Requests are paid for, so a remote table's reader opens no index that it is not asked for. */
static step_scope scope_of_job(const indexer *x, bool thorough) {
    if (thorough) return STEP_THOROUGH;
    return store_is_remote(x->res->store) && !x->res->has_written ? STEP_ON_DEMAND : STEP_USUAL;
}

upw_status indexer_run(indexer *x, bool thorough, upw_error *err) {
    build_control control = {x->res->options.threads};
    upw_status rc =
        thorough || !x->holds ? index_memtables(x, thorough || is_at_rest(x), err) : UPW_OK;
    for (bool worked = true; worked && rc == UPW_OK && !x->res->closing;) {
        snapshot *s = current_get(x->current);
        worked = thorough || !x->holds;
        if (worked) rc = indexes_step(s, scope_of_job(x, thorough), &control, &worked, err);
        snapshot_unref(s);
        if (rc == UPW_OK && worked && x->new_rows >= ROWS_TO_WAKE_JOB)
            rc = index_memtables(x, false, err);
    }
    return rc;
}

upw_status indexer_finish(indexer *x, const snapshot *s, upw_error *err) {
    build_control control = {x->res->options.threads};
    for (bool worked = true; worked;) TRY(indexes_step(s, STEP_THOROUGH, &control, &worked, err));
    return UPW_OK;
}

void indexer_hold(indexer *x, bool hold) {
    if (hold)
        x->holds++;
    else
        x->holds--;
}
