#include "indexing/builds.h"
#include "query/search.h"

struct nearest {
    search_filter *filter;
    pending_filter pending;
    VEC(const vector_index *) parts; /* Of all the segments, each with a reference. */
    const upw_vector_search *options;
    vector_query query;
    uint8_t *bits; /* Hamming: the query vector as bytes. */
    vector_segment segments[];
};

static upw_status find_default_column(const catalog *c, size_t dimension, size_t *position,
                                      upw_error *err) {
    const field *match = NULL;
    size_t vectors = 0;
    for (size_t i = 0; i < catalog_column_count(c); i++) {
        const field *f = catalog_column(c, i);
        if (!field_is_vector(f)) continue;
        vectors++;
        if (!match) *position = i;
        if ((size_t)f->size != dimension) continue;
        if (match)
            return FAIL(err, UPW_INVALID,
                        "columns '%s' and '%s' both hold vectors of dimension %zu; name the one "
                        "to search",
                        match->name, f->name, dimension);
        match = f;
    }
    /* With one vector column, the caller names it in a better message. */
    if (match || vectors == 1) return UPW_OK;
    if (vectors == 0) return FAIL(err, UPW_INVALID, "the table has no vector column to search");
    return FAIL(err, UPW_INVALID, "no column holds vectors of the query's dimension, %zu",
                dimension);
}

static upw_status check_options(const upw_vector_search *o, const field *f, upw_error *err) {
    if ((size_t)f->size != o->dimension)
        return FAIL(err, UPW_INVALID, "the query vector has dimension %zu, but column '%s' has %d",
                    o->dimension, f->name, f->size);
    if (!o->vectors) return FAIL(err, UPW_INVALID, "`vectors` is NULL");
    if (o->vector_count > INT32_MAX)
        return FAIL(err, UPW_LIMIT, "a search takes at most %d vectors", INT32_MAX);
    for (size_t i = 0; i < MAX(o->vector_count, 1) * o->dimension; i++)
        if (!isfinite(o->vectors[i]))
            return FAIL(err, UPW_INVALID, "item %zu of query vector %zu is not finite",
                        i % o->dimension, i / o->dimension);
    if ((o->has_lower_bound && isnan(o->lower_bound)) ||
        (o->has_upper_bound && isnan(o->upper_bound)))
        return FAIL(err, UPW_INVALID, "a bound of the distance range is NaN");
    if (!(o->target_recall >= 0 && o->target_recall <= 1))
        return FAIL(err, UPW_INVALID, "target_recall is %g, but must be above 0 and at most 1",
                    o->target_recall);
    return UPW_OK;
}

static upw_status take_parts(nearest *n, uint32_t view_index, const index_def *def,
                             upw_error *err) {
    const view *v = &n->filter->snapshot->views.at[view_index];
    built_index *index;
    TRY(indexes_find(v, def, &index, err));
    if (!index) return UPW_OK;
    upw_status rc = VEC_RESERVE(n->parts, index->part_count, err);
    for (size_t i = 0; rc == UPW_OK && i < index->part_count; i++)
        n->parts.at[n->parts.count++] = vector_index_ref(index->parts[i]->vector);
    n->segments[view_index].part_count = index->part_count;
    if (n->filter->traces) n->filter->traces[view_index].vector_indexed = MIN(index->rows, v->rows);
    built_index_unref(index);
    return rc;
}

/* `def` is NULL if no index is to be used. */
static upw_status open_segments(nearest *n, size_t position, const index_def *def, upw_error *err) {
    const snapshot *s = n->filter->snapshot;
    if (def) TRY(indexes_open_all(s, def, err));
    for (uint32_t i = 0; i < s->views.count; i++) {
        vector_segment *into = &n->segments[i];
        into->most_passing = view_live_rows(&s->views.at[i]);
        if (into->most_passing && n->filter->scan)
            TRY(scan_view_most(n->filter->scan, i, &into->most_passing, err));
        if (!into->most_passing) continue;
        const store *st = s->views.at[i].segment->store;
        n->query.is_remote |= st && store_is_remote(st);
        TRY(view_column(&s->views.at[i], position, &into->vectors, err));
        if (into->vectors->field->id == NO_FIELD_ID) into->vectors = NULL;
        if (def) TRY(take_parts(n, i, def, err));
    }
    for (size_t i = 0, at = 0; at < n->parts.count; at += n->segments[i++].part_count)
        n->segments[i].parts = n->parts.at + at;
    return UPW_OK;
}

static upw_status test_rows(void *filter, uint32_t view_index, const uint32_t *rows, size_t count,
                            uint64_t *passing, upw_error *err) {
    return search_filter_test(filter, view_index, rows, count, passing, err);
}

static upw_status resolve_filter(void *filter, uint32_t view_index, row_mask *out, upw_error *err) {
    return search_filter_mask(filter, view_index, out, err);
}

static upw_status prepare(nearest *n, unsigned threads, upw_error *err) {
    const upw_vector_search *o = n->options;
    const catalog *c = n->filter->snapshot->catalog;
    size_t position = 0;
    TRY(o->column ? resolve_column(c, o->column, &position, err)
                  : find_default_column(c, o->dimension, &position, err));
    const index_def *def = index_defs_find(&c->indexes, UPW_INDEX_VECTOR, position);
    if (!o->metric)
        TRY(adopted_indexes_check(&c->adopted, UPW_INDEX_VECTOR, catalog_column(c, position), err));
    n->query = (vector_query){.dimension = o->dimension,
                              .metric = def && !o->metric ? def->vector.metric : o->metric,
                              .has_lower = o->has_lower_bound,
                              .has_upper = o->has_upper_bound,
                              .lower = o->lower_bound,
                              .upper = o->upper_bound,
                              .exact = o->exact || o->target_recall == 1,
                              .recall = o->target_recall,
                              .threads = threads,
                              .filter = &n->pending,
                              .ef = o->ef,
                              .refine_factor = o->refine_factor};
    TRY(vector_metric_choose(catalog_column(c, position), &n->query.metric, err));
    TRY(check_options(o, catalog_column(c, position), err));
    if (n->query.metric == UPW_METRIC_HAMMING) TRY(ALLOC(n->bits, o->dimension, err));
    bool indexed = def && !n->query.exact && def->vector.metric == n->query.metric;
    return open_segments(n, position, indexed ? def : NULL, err);
}

upw_status nearest_new(search_filter *filter, const upw_vector_search *options, unsigned threads,
                       nearest **out, upw_error *err) {
    nearest *n = mem_zalloc(1, sizeof *n + filter->snapshot->views.count * sizeof(vector_segment));
    if (!n) return FAIL_MEMORY(err);
    n->filter = filter;
    n->pending = (pending_filter){test_rows, resolve_filter, filter};
    n->options = options;
    upw_status rc = prepare(n, threads, err);
    if (rc == UPW_OK)
        *out = n;
    else
        nearest_free(n);
    return rc;
}

void nearest_free(nearest *n) {
    if (!n) return;
    for (size_t i = 0; i < n->parts.count; i++) vector_index_unref(n->parts.at[i]);
    mem_free(n->parts.at);
    mem_free(n->bits);
    mem_free(n);
}

bool nearest_is_exact(const nearest *n) {
    return !n->parts.count;
}

static upw_status to_bytes(const float *values, size_t count, uint8_t *out, upw_error *err) {
    for (size_t i = 0; i < count; i++) {
        if (!(values[i] >= 0 && values[i] <= UINT8_MAX) || values[i] != floorf(values[i]))
            return FAIL(err, UPW_INVALID,
                        "item %zu of the query vector is not a whole number from 0 to 255, as the "
                        "Hamming distance needs",
                        i);
        out[i] = (uint8_t)values[i];
    }
    return UPW_OK;
}

upw_status nearest_find(nearest *n, size_t vector, top_hits *top, upw_error *err) {
    size_t count = n->filter->snapshot->views.count;
    const float *values = n->options->vectors + vector * n->query.dimension;
    if (n->bits) TRY(to_bytes(values, n->query.dimension, n->bits, err));
    n->query.values = n->bits ? NULL : values;
    n->query.bits = n->bits;
    /* Every search starts alike, so that a later page can retrace the first. */
    for (size_t i = 0; i < count; i++) {
        n->segments[i].mask = view_mask(&n->filter->snapshot->views.at[i]);
        n->segments[i].filter_is_pending = n->filter->scan != NULL;
    }
    TRY(vector_search(&n->query, n->segments, count, top, err));
    TRY(top_hits_sort_interruptibly(top, err));
    for (size_t i = 0; n->filter->traces && i < count; i++) {
        view_trace *trace = &n->filter->traces[i];
        trace->vector_method = MAX(trace->vector_method, n->segments[i].method);
        trace->signs_compared += n->segments[i].signs_compared;
        trace->codes_compared += n->segments[i].codes_compared;
        trace->rows_measured += n->segments[i].rows_measured;
    }
    return UPW_OK;
}
