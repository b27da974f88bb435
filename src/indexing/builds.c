
#include "indexing/builds.h"

#include "base/interrupt.h"
#include "base/parallel.h"
#include "index/parts.h"
#include "indexing/extend.h"

/* Searches of a segment that show that an index which cannot be stored is worth building. */
enum { SEARCHES_BEFORE_BUILD = 16 };

/* Whether the table wants this index in that kind of segment. */
static bool is_kept(const view *v, const index_def *def) {
    if (!def->name) return false;
    if (v->segment->kind == SEGMENT_BASE) return !view_is_outside(v);
    return v->segment->kind == SEGMENT_SSTABLE ? def->maintained : index_is_for_memtables(def);
}

/* It has no slot if there is nothing to keep. */
static upw_status open_kept(const view *v, const index_def *def, indexed_column *out,
                            upw_error *err) {
    *out = (indexed_column){0};
    return is_kept(v, def) ? indexed_open(v, def, out, err) : UPW_OK;
}

static upw_status store_unless_busy(const indexed_column *x, upw_error *err) {
    if (!indexed_lacks_sidecar(x) || !checked_try(&x->slot->building)) return UPW_OK;
    upw_status rc = indexed_store(x, err);
    checked_unlock(&x->slot->building);
    return rc;
}

/* ---- For queries ---- */

typedef struct opening {
    const snapshot *snapshot;
    const index_def *def;
} opening;

static upw_status open_in_view(void *context, size_t at, unsigned worker, upw_error *err) {
    (void)worker;
    const opening *o = context;
    const view *v = &o->snapshot->views.at[at];
    indexed_column x = {0};
    if (view_live_rows(v)) TRY(open_kept(v, o->def, &x, err));
    return x.slot && !indexed_was_looked_for(&x) ? indexed_load(&x, false, err) : UPW_OK;
}

upw_status indexes_open_all(const snapshot *s, const index_def *def, upw_error *err) {
    unsigned unopened = 0, threads = 1;
    for (const view *v = s->views.at; v < END_OF(s->views.at, s->views.count); v++) {
        if (v->segment->kind == SEGMENT_MEMTABLE) continue;
        if ((threads = store_concurrency(v->segment->store)) == 1) return UPW_OK;
        unopened +=
            is_kept(v, def) && view_live_rows(v) && !index_set_has(v->segment->indexes, def);
    }
    if (!unopened) return UPW_OK;
    return parallel_for(threads, s->views.count, open_in_view, &(opening){s, def}, err);
}

index_retry indexes_begin_work(void) {
    return (index_retry){index_sets_losses()};
}

bool indexes_recover(index_retry *retry, const snapshot *s, upw_status rc) {
    if (rc != UPW_CORRUPT && rc != UPW_EXPIRED) return false;
    for (size_t i = 0; i < s->views.count; i++)
        index_set_drop_lost(s->views.at[i].segment->indexes);
    uint64_t before = retry->losses;
    retry->losses = index_sets_losses();
    return retry->losses != before && retry->tries++ <= s->views.count * s->catalog->indexes.count;
}

upw_status indexes_find(const view *v, const index_def *def, built_index **out, upw_error *err) {
    indexed_column x;
    *out = NULL;
    TRY(open_kept(v, def, &x, err));
    if (!x.slot) return UPW_OK;
    /* The second try is for a slot that was emptied just after it was seen to be full (X1). */
    for (int tries = 0; tries < 2 && !*out; tries++) {
        if (!tries || !x.slot->was_looked_for) TRY(indexed_load(&x, false, err));
        *out = index_slot_get(x.slot);
    }
    if (!indexed_is_covered(&x) && x.slot->unserved < SEARCHES_BEFORE_BUILD) x.slot->unserved++;
    return UPW_OK;
}

upw_status indexes_cover(const view *v, const index_def *def, unsigned threads, built_index **out,
                         upw_error *err) {
    indexed_column x;
    TRY(indexed_open(v, def, &x, err));
    *out = NULL;
    /* It goes round again only if the slot was emptied meanwhile (X1). */
    while (x.slot && !((*out = index_slot_get(x.slot)) && (*out)->rows >= v->rows)) {
        built_index_unref(*out);
        *out = NULL;
        if (def->name) TRY(indexed_load(&x, true, err));
        memory_budget *outer = budget_enter(v->segment->budget);
        upw_status rc = indexed_extend(&x, 2 * CROWDED_PARTS, &(build_control){threads}, err);
        TRY(budget_leave(outer, rc, err));
        /* The query does not need the sidecar, and indexes_step reports a store that fails. */
        if (is_kept(v, def) && store_unless_busy(&x, NULL) == UPW_NO_MEMORY)
            return FAIL_MEMORY(err);
    }
    return UPW_OK;
}

upw_status indexes_open_stored(const snapshot *s, upw_error *err) {
    const index_defs *defs = &s->catalog->indexes;
    for (const index_def *def = defs->at; def < END_OF(defs->at, defs->count); def++) {
        TRY(indexes_open_all(s, def, err));
        for (size_t i = 0; i < s->views.count; i++) {
            indexed_column x;
            TRY(open_kept(&s->views.at[i], def, &x, err));
            if (x.slot) TRY(indexed_load(&x, true, err));
        }
    }
    return UPW_OK;
}

uint32_t indexes_coverage(const view *v, const index_def *def) {
    indexed_column x;
    if (!is_kept(v, def) || indexed_open(v, def, &x, NULL) != UPW_OK) return 0;
    if (!x.slot) return v->rows;
    uint32_t rows = x.slot->rows;
    return MIN(rows, v->rows);
}

upw_status indexes_load(const catalog *c, const view *v, upw_error *err) {
    for (size_t i = 0; i < c->indexes.count; i++) {
        indexed_column x;
        TRY(open_kept(v, &c->indexes.at[i], &x, err));
        if (x.slot) TRY(indexed_load_whole(&x, err));
    }
    return UPW_OK;
}

/* ---- Building ---- */

/* A handle that cannot store a new index goes on with the old one. */
static bool is_outdated(const indexed_column *x, const built_index *index) {
    return index && index->is_outdated && x->view->segment->may_write;
}

/* Whether the rest of a stored index should be loaded, ahead of the searches. It must leave most of
 * a remote store's cache to other files. */
static bool is_hot(const indexed_column *x) {
    const store *st = x->view->segment->store;
    if (!x->kind->is_hot || indexed_is_memtable(x)) return false;
    built_index *index = index_slot_get(x->slot);
    const blob *b = index ? index->stored : NULL;
    bool hot = b && !b->is_whole && x->kind->is_hot(index) &&
               (!b->is_remote || b->bytes.size <= st->cache_bytes / 2);
    built_index_unref(index);
    return hot;
}

/* Gives a file's index its final form, in one go. */
static upw_status make_whole(const indexed_column *x, const build_control *control,
                             upw_error *err) {
    built_index *old = index_slot_get(x->slot), *whole = NULL;
    index_input in = indexed_input(x, control);
    upw_status rc = UPW_OK;
    if (!old)
        rc = x->kind->build(&in, &whole, err);
    else if (old->rows < in.rows || old->part_count > 1 || is_outdated(x, old))
        rc = parts_derive(&in, &(index_source){old, in.rows}, 1, &whole, err);
    if (whole && is_outdated(x, old)) x->slot->stored[x->view->segment->kind] = false;
    if (whole) index_slot_publish(x->slot, whole);
    built_index_unref(old);
    return rc;
}

/* Does all that the index lacks, and then releases `building`, which the caller has taken. */
static upw_status complete(const indexed_column *x, const build_control *control, upw_error *err) {
    upw_status rc;
    memory_budget *outer = budget_enter(x->view->segment->budget);
    CHECK(indexed_load(x, true, err));
    if (is_hot(x) || indexed_lacks_sidecar(x)) CHECK(indexed_load_whole(x, err));
    if (indexed_is_memtable(x) || x->kind->is_needed) {
        CHECK(indexed_extend(x, SIZE_MAX, control, err));
        CHECK(indexed_merge(x, control, err));
    }
    if (!indexed_is_memtable(x)) CHECK(make_whole(x, control, err));
    rc = indexed_store(x, err);
done:
    checked_unlock(&x->slot->building);
    return budget_leave(outer, rc, err);
}

/* A backlog is indexed in parts that are quick to build, so that queries gain from each at once. */
static upw_status extend_stepwise(indexed_column x, size_t most_parts, upw_error *err) {
    enum { STEP_ROWS = 2000 };
    view some = *x.view;
    uint32_t all = some.rows;
    x.view = &some;
    do {
        some.rows = (uint32_t)MIN((uint64_t)x.slot->rows + STEP_ROWS, all);
        TRY(indexed_extend(&x, some.rows == all ? most_parts : SIZE_MAX,
                           &(build_control){.threads = 1}, err));
    } while (some.rows < all);
    return UPW_OK;
}

upw_status indexes_extend_memtables(const snapshot *s, bool at_rest, upw_error *err) {
    const index_defs *defs = &s->catalog->indexes;
    for (size_t at = s->base_count; at < s->views.count; at++) {
        const view *v = &s->views.at[at];
        for (size_t i = 0; i < defs->count && v->segment->kind == SEGMENT_MEMTABLE; i++) {
            indexed_column x;
            TRY(open_kept(v, &defs->at[i], &x, err));
            if (!x.slot) continue;
            if (at_rest) x.slot->rested_rows = v->rows;
            memory_budget *outer = budget_enter(v->segment->budget);
            TRY(budget_leave(outer, extend_stepwise(x, CROWDED_PARTS, err), err));
        }
    }
    return UPW_OK;
}

/* The rows that queries would otherwise have to deal with, 1 for lesser work, or 0 for none. */
static uint32_t urgency(const indexed_column *x, bool thorough) {
    uint32_t covered = x->slot->rows;
    if (covered < x->view->rows && (thorough || !indexed_is_memtable(x)))
        return x->view->rows - covered;
    if (x->view->frozen && !thorough) return 0; /* Its flush will merge all its parts. */
    built_index *index = index_slot_get(x->slot);
    bool has_work =
        indexed_lacks_sidecar(x) || is_outdated(x, index) || indexed_merge_is_due(x) || is_hot(x);
    built_index_unref(index);
    return has_work;
}

/* A read-only handle on a table that only LanceDB has written finds no sidecars, and cannot store
 * any. A process that runs a query or two would spend far more on building every index in memory
 * than on the queries, so it builds one only for a segment that it keeps searching. */
static bool can_wait(const indexed_column *x) {
    return x->def->adopted && !indexed_is_memtable(x) && !x->view->segment->may_write &&
           x->slot->unserved < SEARCHES_BEFORE_BUILD;
}

static bool is_busy(const indexed_column *x) {
    if (!checked_try(&x->slot->building)) return true;
    checked_unlock(&x->slot->building);
    return false;
}

upw_status indexes_step(const snapshot *s, step_scope scope, const build_control *control,
                        bool *worked, upw_error *err) {
    bool thorough = scope == STEP_THOROUGH;
    const index_defs *defs = &s->catalog->indexes;
    indexed_column chosen = {0};
    uint32_t greatest = 0;
    *worked = false;
    for (size_t d = 0; d < defs->count; d++) {
        for (size_t i = 0; i < s->views.count; i++) {
            const view *v = &s->views.at[i];
            indexed_column x;
            if (scope == STEP_ON_DEMAND && v->segment->kind != SEGMENT_MEMTABLE &&
                !index_set_has(v->segment->indexes, &defs->at[d]))
                continue;
            TRY(open_kept(v, &defs->at[d], &x, err));
            uint32_t rows = x.slot ? urgency(&x, thorough) : 0;
            if (rows <= greatest || (!thorough && (can_wait(&x) || is_busy(&x)))) continue;
            greatest = rows;
            chosen = x;
        }
    }
    if (!chosen.slot) return UPW_OK;
    *worked = true;
    TRY(interrupt_check(err));
    TRY(checked_lock_interruptibly(&chosen.slot->building, err));
    return complete(&chosen, control, err);
}

/* Turns the rows that builds report, from any thread, into one report at a time. */
typedef struct progress_meter {
    mutex lock;
    upw_progress progress;
    uint64_t done, view_end, total;
    bool stopped;
} progress_meter;

static bool meter_advance(void *context, size_t rows) {
    progress_meter *m = context;
    mutex_lock(&m->lock);
    m->done = MIN(m->done + rows, m->view_end);
    if (!m->stopped && m->progress.report)
        m->stopped = !m->progress.report(m->progress.context, m->done, m->total);
    bool going = !m->stopped;
    mutex_unlock(&m->lock);
    return going;
}

upw_status indexes_build(const snapshot *s, const index_def *def, unsigned threads,
                         upw_progress progress, upw_error *err) {
    progress_meter meter = {.progress = progress};
    build_control control = {threads, meter_advance, &meter};
    mutex_init(&meter.lock);
    for (size_t i = 0; i < s->views.count; i++) meter.total += s->views.at[i].rows;
    for (size_t i = 0; i < s->views.count; i++) {
        const view *v = &s->views.at[i];
        indexed_column x;
        meter.view_end += v->rows;
        TRY(open_kept(v, def, &x, err));
        if (x.slot) {
            TRY(checked_lock_interruptibly(&x.slot->building, err));
            TRY(complete(&x, &control, err));
        }
        if (!meter_advance(&meter, v->rows))
            return FAIL(err, UPW_CANCELLED, "the index build was cancelled");
    }
    return UPW_OK;
}

/* ---- New segments ---- */

static upw_status derive_index(const indexed_column *x, const row_origin *origins, size_t count,
                               const build_control *control, upw_error *err) {
    upw_status rc = UPW_OK;
    index_source *sources;
    TRY(NEW(sources, count, err));
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        if (row_set_count(origins[i].dropped) == origins[i].from.rows) continue;
        indexed_column from;
        CHECK(open_kept(&origins[i].from, x->def, &from, err));
        if (from.slot) CHECK(indexed_load_whole(&from, err));
        built_index *index = from.slot ? index_slot_get(from.slot) : NULL;
        uint64_t *dropped;
        rc = row_set_flatten(origins[i].dropped, origins[i].from.rows, &dropped, err);
        sources[used++] = (index_source){index, origins[i].from.rows, dropped};
        CHECK(rc);
    }
    index_input in = indexed_input(x, control);
    built_index *derived;
    CHECK(parts_derive(&in, sources, used, &derived, err));
    index_slot_publish(x->slot, derived);
done:
    for (size_t i = 0; i < count; i++) built_index_unref(sources[i].index);
    for (size_t i = 0; i < used; i++) mem_free((void *)sources[i].dropped);
    mem_free(sources);
    return rc;
}

upw_status indexes_derive(const catalog *c, const view *made, const row_origin *origins,
                          size_t count, const build_control *control, upw_error *err) {
    for (size_t i = 0; i < c->indexes.count; i++) {
        indexed_column x;
        TRY(open_kept(made, &c->indexes.at[i], &x, err));
        if (!x.slot) continue;
        if (count && x.kind->join) TRY(derive_index(&x, origins, count, control, err));
        checked_lock(&x.slot->building);
        TRY(complete(&x, control, err));
    }
    return UPW_OK;
}

upw_status indexes_store(const catalog *c, const view *v, upw_error *err) {
    for (size_t i = 0; i < c->indexes.count; i++) {
        indexed_column x;
        TRY(open_kept(v, &c->indexes.at[i], &x, err));
        if (!x.slot || indexed_is_memtable(&x)) continue;
        /* An attempt that was never committed may have stored it beside other files. */
        x.slot->stored[v->segment->kind] = false;
        TRY(store_unless_busy(&x, err));
    }
    return UPW_OK;
}

upw_status indexes_flush(const catalog *c, const view *sstable, const build_control *control,
                         upw_error *err) {
    for (size_t i = 0; i < c->indexes.count; i++) {
        indexed_column x;
        TRY(open_kept(sstable, &c->indexes.at[i], &x, err));
        if (!x.slot) continue;
        /* An attempt that was never listed may have stored it beside other files. */
        x.slot->stored[SEGMENT_SSTABLE] = false;
        memory_budget *outer = budget_enter(sstable->segment->budget);
        upw_status rc = control ? indexed_if_it_matters(make_whole(&x, control, err)) : UPW_OK;
        TRY(budget_leave(outer, rc == UPW_OK ? indexed_store(&x, err) : rc, err));
    }
    return UPW_OK;
}

/* A memtable's index may have parts that are newer than the view. */
static upw_status check_parts(const indexed_column *x, const built_index *index, upw_error *err) {
    if (!indexed_is_memtable(x) && index->rows > x->view->rows)
        return FAIL(err, UPW_CORRUPT, "it covers more rows than its segment has");
    TRY(built_index_load(index, err));
    index_input in = indexed_input(x, NULL);
    for (size_t i = 0; i < index->part_count; i++, in.first_row += in.rows) {
        in.rows = index->parts[i]->rows;
        if (in.first_row + in.rows > x->view->rows) break;
        TRY(x->kind->check(index->parts[i], &in, err));
    }
    return UPW_OK;
}

upw_status indexes_check(const snapshot *s, upw_error *err) {
    const index_defs *defs = &s->catalog->indexes;
    for (const index_def *def = defs->at; def < END_OF(defs->at, defs->count); def++) {
        for (size_t at = 0; at < s->views.count; at++) {
            indexed_column x;
            TRY(open_kept(&s->views.at[at], def, &x, err));
            if (x.slot && x.slot->rows) TRY(indexed_load_whole(&x, err));
            built_index *index = x.slot ? index_slot_get(x.slot) : NULL;
            upw_status rc = index ? check_parts(&x, index, err) : UPW_OK;
            built_index_unref(index);
            if (rc != UPW_OK)
                error_prefix(err, "index '%s' of view %zu of the snapshot", def->name, at);
            TRY(rc);
        }
    }
    return UPW_OK;
}
