/* It first lists the ranges of files that are wanted, so that it knows their size, and then loads
 * them in large steps, whose requests run together. */
#include "query/prewarm.h"

#include <unistd.h>

#include "base/interrupt.h"
#include "base/parallel.h"
#include "indexing/builds.h"
#include "query/lookup.h"
#include "segment/key_index.h"

enum { STEP_BYTES = 64 << 20 };

typedef struct warming {
    const snapshot *snapshot;
    const store *store;
    const upw_prewarm_options *options;
    bool *columns, *indexes; /* Which are wanted, by their positions in the catalog. */
    bool keys;               /* The key indexes are. */
    blob_ranges *ranges;     /* A list for each view. Each range has a reference to its blob. */
    uint64_t size, loaded;
} warming;

/* ---- What is wanted ---- */

static upw_status choose_columns(warming *w, bool all, upw_error *err) {
    const catalog *c = w->snapshot->catalog;
    size_t count = w->options->column_count;
    column_choice choice;
    upw_status rc;
    CHECK(column_choice_init(&choice, c, w->options->columns, count, err));
    CHECK(NEW(w->columns, catalog_column_count(c), err));
    for (size_t i = 0; i < catalog_column_count(c); i++) w->columns[i] = all;
    for (size_t i = 0; i < count; i++) w->columns[choice.positions[i]] = true;
    /* A lookup reads the key index, and then compares the row's own key. */
    w->keys = c->key_count && (all || count);
    for (size_t i = 0; w->keys && i < c->key_count; i++) w->columns[c->key[i]] = true;
done:
    column_choice_free(&choice);
    return rc;
}

static upw_status choose_indexes(warming *w, bool all, upw_error *err) {
    const index_defs *defs = &w->snapshot->catalog->indexes;
    TRY(NEW(w->indexes, defs->count, err));
    for (size_t i = 0; i < defs->count; i++) w->indexes[i] = all;
    for (size_t i = 0; i < w->options->index_count; i++) {
        const index_def *def = index_defs_named(defs, w->options->indexes[i]);
        if (!def) return index_defs_refuse_name(defs, w->options->indexes[i], err);
        w->indexes[def - defs->at] = true;
    }
    return UPW_OK;
}

/* ---- Where it lies ---- */

static upw_status list_whole(blob *b, blob_ranges *list, upw_error *err) {
    return b ? VEC_PUSH(*list, ((blob_range){b, 0, b->bytes.size}), err) : UPW_OK;
}

static upw_status list_data(const warming *w, const view *v, blob_ranges *list, upw_error *err) {
    const field *root = &view_schema(v)->root;
    for (size_t i = 0; i < root->child_count; i++)
        if (w->columns[i])
            TRY(fragment_list_pages(v->segment->data, &root->children[i], list, err));
    if (!w->keys) return UPW_OK;
    const key_index *k;
    TRY(key_index_of(v, w->snapshot->catalog, NULL, &k, err));
    if (k->stored->fault != UPW_OK) TRY(key_index_of(v, w->snapshot->catalog, k, &k, err));
    return list_whole(k->stored, list, err);
}

static void take_references(const blob_ranges *list, size_t first) {
    for (size_t i = first; i < list->count; i++) blob_ref(list->at[i].blob);
}

static upw_status list_index(const view *v, const index_def *def, blob_ranges *list,
                             upw_error *err) {
    built_index *index;
    TRY(indexes_find(v, def, &index, err));
    upw_status rc = UPW_OK;
    size_t first = list->count;
    for (size_t i = 0; rc == UPW_OK && index && i < index->part_count; i++)
        rc = list_whole(index->parts[i]->stored, list, err);
    take_references(list, first);
    built_index_unref(index);
    return rc;
}

static upw_status list_view(void *context, size_t at, unsigned worker, upw_error *err) {
    (void)worker;
    const warming *w = context;
    const view *v = &w->snapshot->views.at[at];
    const index_defs *defs = &w->snapshot->catalog->indexes;
    if (v->segment->kind == SEGMENT_MEMTABLE || v->rows == 0 || view_is_outside(v)) return UPW_OK;
    upw_status rc = list_data(w, v, &w->ranges[at], err);
    take_references(&w->ranges[at], 0);
    for (size_t i = 0; rc == UPW_OK && i < defs->count; i++)
        if (w->indexes[i]) rc = list_index(v, &defs->at[i], &w->ranges[at], err);
    return rc;
}

static void forget_ranges(warming *w) {
    for (size_t at = 0; at < w->snapshot->views.count; at++) {
        for (size_t i = 0; i < w->ranges[at].count; i++) blob_unref(w->ranges[at].at[i].blob);
        mem_free(w->ranges[at].at);
        w->ranges[at] = (blob_ranges){0};
    }
}

/* ---- Loading ---- */

/* A tenth of the room is left for the checksums, and for what queries have read. */
static upw_status check_room(const warming *w, upw_error *err) {
    const double mib = 1 << 20;
    bool is_remote = store_is_remote(w->store);
    uint64_t room = is_remote ? w->store->cache_bytes
                              : (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
    if (w->size <= room - room / 10) return UPW_OK;
    return FAIL(err, UPW_LIMIT,
                "cannot prewarm %.1f MiB, which is over nine tenths of %s of %.1f MiB; name fewer "
                "columns or indexes%s",
                (double)w->size / mib, is_remote ? "the cache" : "this machine's memory",
                (double)room / mib, is_remote ? ", or raise cache_size" : "");
}

/* Verifying does that too, but not for Lance's files, nor for blocks that were verified before. */
static void page_in(blob_range r) {
    const volatile uint8_t *data = r.blob->bytes.data;
    for (uint64_t at = r.offset; at < r.offset + r.size; at = (at | (BLOB_BLOCK_BYTES - 1)) + 1)
        (void)data[at];
}

static upw_status load_step(warming *w, blob_ranges *step, upw_error *err) {
    upw_progress progress = w->options->progress;
    TRY(interrupt_check(err));
    TRY(blobs_need(step->at, step->count, err));
    for (size_t i = 0; i < step->count; i++) {
        page_in(step->at[i]);
        w->loaded += step->at[i].size;
    }
    step->count = 0;
    if (progress.report && !progress.report(progress.context, w->loaded, w->size))
        return FAIL(err, UPW_CANCELLED, "the prewarming was cancelled");
    return UPW_OK;
}

static upw_status load_ranges(warming *w, upw_error *err) {
    upw_status rc;
    blob_ranges step = {0};
    uint64_t room = STEP_BYTES;
    for (size_t at = 0; at < w->snapshot->views.count; at++) {
        for (size_t i = 0; i < w->ranges[at].count; i++) {
            for (blob_range left = w->ranges[at].at[i]; left.size;) {
                uint64_t size = MIN(left.size, room);
                CHECK(VEC_PUSH(step, ((blob_range){left.blob, left.offset, size}), err));
                left.offset += size;
                left.size -= size;
                if ((room -= size) > 0) continue;
                CHECK(load_step(w, &step, err));
                room = STEP_BYTES;
            }
        }
    }
    rc = load_step(w, &step, err);
done:
    mem_free(step.at);
    return rc;
}

static upw_status list_and_load(warming *w, upw_error *err) {
    size_t views = w->snapshot->views.count;
    upw_status rc;
    w->size = w->loaded = 0;
    CHECK(parallel_for(store_concurrency(w->store), views, list_view, w, err));
    for (size_t at = 0; at < views; at++)
        for (size_t i = 0; i < w->ranges[at].count; i++) w->size += w->ranges[at].at[i].size;
    CHECK(check_room(w, err));
    CHECK(load_ranges(w, err));
done:
    forget_ranges(w);
    return rc;
}

/* Whether one has just failed a checksum, or was replaced. list_data then builds it anew. */
static bool has_lost_key_index(const warming *w, upw_status rc) {
    for (size_t at = 0; w->keys && sidecar_is_lost(rc) && at < w->snapshot->views.count; at++) {
        const key_index *k = key_index_loaded(&w->snapshot->views.at[at]);
        if (k && k->stored->fault != UPW_OK) return true;
    }
    return false;
}

upw_status prewarm(const snapshot *s, const store *st, const upw_prewarm_options *options,
                   unsigned threads, uint64_t *size, upw_error *err) {
    const index_defs *defs = &s->catalog->indexes;
    bool all = !options->all_columns && !options->column_count && !options->index_count;
    warming w = {s, st, options};
    upw_status rc;
    CHECK(choose_columns(&w, all || options->all_columns, err));
    CHECK(choose_indexes(&w, all, err));
    CHECK(NEW(w.ranges, s->views.count, err));
    index_retry retry = indexes_begin_work();
    size_t rebuilds = 0;
    do rc = list_and_load(&w, err);
    while (indexes_recover(&retry, s, rc) ||
           (has_lost_key_index(&w, rc) && rebuilds++ < s->views.count));
    for (size_t i = 0; rc == UPW_OK && i < defs->count; i++)
        if (w.indexes[i]) rc = indexes_build(s, &defs->at[i], threads, (upw_progress){0}, err);
    *size = w.size;
done:
    mem_free(w.ranges);
    mem_free(w.indexes);
    mem_free(w.columns);
    return rc;
}
