/* Decides which index of which segment to build, and when. */
#include "lsm/text_parts.h"

#include "base/interrupt.h"

enum {
    /* New rows of an active memtable that are worth a round of background work. */
    LEAST_TEXT_ROWS = 2048,
    LEAST_VECTOR_ROWS = 512,
    /* Extending a graph copies it, so the new rows must also be this fraction of the old. */
    VECTOR_GROWTH_DIVISOR = 16,
    /* Searches of a segment that show that an index which cannot be stored is worth building. */
    SEARCHES_BEFORE_BUILD = 16,
};

/* Whether the table wants this index in that kind of segment. */
static bool is_kept(const view *v, const index_def *def) {
    if (!def->name) return false;
    if (v->segment->kind == SEGMENT_BASE) return !view_is_outside(v);
    return def->maintained &&
           (v->segment->kind == SEGMENT_SSTABLE || def->type != UPW_INDEX_SCALAR);
}

/* The site has no slot if there is nothing to keep. */
static upw_status open_kept(const view *v, const index_def *def, index_site *out, upw_error *err) {
    *out = (index_site){0};
    return is_kept(v, def) ? site_open(v, def, out, err) : UPW_OK;
}

static upw_status store_unless_busy(const index_site *site, upw_error *err) {
    if (!site_lacks_sidecar(site) || !mutex_try(&site->slot->working)) return UPW_OK;
    upw_status rc = site_store(site, err);
    mutex_unlock(&site->slot->working);
    return rc;
}

/* ---- For queries ---- */

upw_status indexes_find(const view *v, const index_def *def, built_index **out, upw_error *err) {
    index_site site;
    TRY(open_kept(v, def, &site, err));
    if (site.slot) TRY(site_load(&site, false, err));
    if (site.slot && !site_is_covered(&site) && site.slot->unserved < SEARCHES_BEFORE_BUILD)
        site.slot->unserved++;
    *out = site.slot ? site_index(&site) : NULL;
    return UPW_OK;
}

upw_status indexes_text(const view *v, const index_def *def, unsigned threads, built_index **out,
                        upw_error *err) {
    index_site site;
    TRY(site_open(v, def, &site, err));
    if (site.slot && !site_is_covered(&site)) {
        if (def->name) TRY(site_load(&site, true, err));
        memory_budget *outer = budget_enter(v->segment->budget);
        TRY(budget_leave(outer, text_parts_extend(&site, &(build_control){.threads = threads}, err),
                         err));
        /* The query does not need the sidecar, and indexes_step reports a store that fails. */
        if (is_kept(v, def) && store_unless_busy(&site, NULL) == UPW_NO_MEMORY)
            return FAIL_MEMORY(err);
    }
    *out = site.slot ? site_index(&site) : NULL;
    return UPW_OK;
}

uint32_t indexes_coverage(const view *v, const index_def *def) {
    index_site site;
    if (!is_kept(v, def) || site_open(v, def, &site, NULL) != UPW_OK) return 0;
    if (!site.slot) return v->rows;
    if (site_load(&site, true, NULL) != UPW_OK) return 0;
    uint32_t rows = site.slot->rows;
    return MIN(rows, v->rows);
}

upw_status indexes_load(const catalog *c, const view *v, upw_error *err) {
    for (size_t i = 0; i < c->indexes.count; i++) {
        index_site site;
        TRY(open_kept(v, &c->indexes.at[i], &site, err));
        if (site.slot) TRY(site_load(&site, true, err));
    }
    return UPW_OK;
}

/* ---- Building ---- */

/* Takes over `stored`. */
static upw_status publish_bytes(const index_site *site, buffer *stored, upw_error *err) {
    built_index *index;
    upw_status rc = built_index_open(site, stored, 0, &index, err);
    if (rc == UPW_OK) site_publish(site, index);
    buffer_unref(stored);
    return rc;
}

static upw_status build_vectors(const index_site *site, const vector_input *inputs, size_t count,
                                const build_control *control, upw_error *err) {
    buffer *stored;
    TRY(vector_index_build(&site->def->vector, site->values, inputs, count, control, &stored, err));
    return publish_bytes(site, stored, err);
}

static upw_status extend_vectors(const index_site *site, const build_control *control,
                                 upw_error *err) {
    built_index *old = site_index(site);
    vector_input input = {.index = old ? old->vector : NULL, .rows = site->view->rows};
    /* A query may have loaded the sidecar since the caller looked. */
    bool covered = old && old->rows >= input.rows;
    upw_status rc = covered ? UPW_OK : build_vectors(site, &input, 1, control, err);
    built_index_unref(old);
    return rc;
}

static upw_status build_scalars(const index_site *site, const build_control *control,
                                upw_error *err) {
    buffer *stored;
    TRY(scalar_payload_build(site->values, control, &stored, err));
    return publish_bytes(site, stored, err);
}

/* Does all that the site lacks, and then releases `working`, which the caller has taken. */
static upw_status complete(const index_site *site, const build_control *control, upw_error *err) {
    upw_status rc;
    memory_budget *outer = budget_enter(site->view->segment->budget);
    CHECK(site_load(site, true, err));
    if (site->def->type == UPW_INDEX_TEXT) {
        CHECK(text_parts_extend(site, control, err));
        CHECK(text_parts_merge(site, control, err));
    } else if (site->def->type == UPW_INDEX_VECTOR) {
        CHECK(extend_vectors(site, control, err));
    } else if (!site_is_covered(site)) {
        CHECK(build_scalars(site, control, err));
    }
    rc = site_store(site, err);
done:
    mutex_unlock(&site->slot->working);
    return budget_leave(outer, rc, err);
}

/* The rows that queries would otherwise have to deal with, 1 for lesser work, or 0 for none. */
static uint32_t urgency(const index_site *site, bool thorough) {
    const view *v = site->view;
    bool is_text = site->def->type == UPW_INDEX_TEXT;
    uint32_t covered = site->slot->rows, least = 1;
    if (site_is_memtable(site) && !v->frozen && !thorough)
        least = is_text ? LEAST_TEXT_ROWS : MAX(LEAST_VECTOR_ROWS, covered / VECTOR_GROWTH_DIVISOR);
    if (covered < v->rows && v->rows - covered >= least) return v->rows - covered;
    return site_lacks_sidecar(site) || (is_text && text_parts_merge_is_due(site));
}

/* A read-only handle on a table that only LanceDB has written finds no sidecars, and cannot store
 * any. A process that runs a query or two would spend far more on building every index in memory
 * than on the queries, so it builds one only for a segment that it keeps searching. */
static bool can_wait(const index_site *site) {
    return site->def->adopted && !site_is_memtable(site) && !site->view->segment->may_write &&
           site->slot->unserved < SEARCHES_BEFORE_BUILD;
}

static bool is_busy(const index_site *site) {
    if (!mutex_try(&site->slot->working)) return true;
    mutex_unlock(&site->slot->working);
    return false;
}

upw_status indexes_step(const snapshot *s, bool thorough, const build_control *control,
                        bool *worked, upw_error *err) {
    const index_defs *defs = &s->catalog->indexes;
    index_site chosen = {0};
    uint32_t greatest = 0;
    *worked = false;
    for (size_t d = 0; d < defs->count; d++) {
        for (size_t i = 0; i < s->views.count; i++) {
            index_site site;
            TRY(open_kept(&s->views.at[i], &defs->at[d], &site, err));
            uint32_t rows = site.slot ? urgency(&site, thorough) : 0;
            if (rows <= greatest || (!thorough && (can_wait(&site) || is_busy(&site)))) continue;
            greatest = rows;
            chosen = site;
        }
    }
    if (!chosen.slot) return UPW_OK;
    *worked = true;
    TRY(mutex_lock_interruptibly(&chosen.slot->working, err));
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
        index_site site;
        meter.view_end += v->rows;
        TRY(open_kept(v, def, &site, err));
        if (site.slot) {
            TRY(mutex_lock_interruptibly(&site.slot->working, err));
            TRY(complete(&site, &control, err));
        }
        if (!meter_advance(&meter, v->rows))
            return FAIL(err, UPW_CANCELLED, "the index build was cancelled");
    }
    return UPW_OK;
}

/* ---- New segments ---- */

static upw_status derive_vectors(const index_site *site, const index_origin *origins, size_t count,
                                 const build_control *control, upw_error *err) {
    upw_status rc = UPW_OK;
    vector_input *inputs;
    TRY(NEW(inputs, count, err));
    for (size_t i = 0; i < count; i++) {
        built_index *index;
        CHECK(indexes_find(origins[i].from, site->def, &index, err));
        inputs[i] =
            (vector_input){.index = index ? vector_index_ref(index->vector) : NULL,
                           .rows = origins[i].from->rows,
                           .dropped = origins[i].dropped ? origins[i].dropped->words : NULL};
        built_index_unref(index);
    }
    rc = build_vectors(site, inputs, count, control, err);
done:
    for (size_t i = 0; i < count; i++) vector_index_unref(inputs[i].index);
    mem_free(inputs);
    return rc;
}

upw_status indexes_derive(const catalog *c, const view *made, const index_origin *origins,
                          size_t count, const build_control *control, upw_error *err) {
    for (size_t i = 0; i < count; i++) TRY(indexes_load(c, origins[i].from, err));
    for (size_t i = 0; i < c->indexes.count; i++) {
        index_site site;
        TRY(open_kept(made, &c->indexes.at[i], &site, err));
        if (!site.slot) continue;
        if (count && site.def->type == UPW_INDEX_TEXT)
            TRY(text_parts_derive(&site, origins, count, control, err));
        if (count && site.def->type == UPW_INDEX_VECTOR)
            TRY(derive_vectors(&site, origins, count, control, err));
        mutex_lock(&site.slot->working);
        TRY(complete(&site, control, err));
    }
    return UPW_OK;
}

upw_status indexes_store(const catalog *c, const view *v, upw_error *err) {
    for (size_t i = 0; i < c->indexes.count; i++) {
        index_site site;
        TRY(open_kept(v, &c->indexes.at[i], &site, err));
        if (!site.slot || site_is_memtable(&site)) continue;
        /* An attempt that was never committed may have stored it beside other files. */
        site.slot->stored[v->segment->kind] = false;
        TRY(store_unless_busy(&site, err));
    }
    return UPW_OK;
}
