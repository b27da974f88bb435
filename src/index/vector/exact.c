#include "index/vector/exact.h"

#include <float.h>

#include "base/interrupt.h"
#include "base/parallel.h"
#include "lance/file/prefetch.h"

enum {
    SPARSE_SHARE = 16,    /* With fewer than one row in this many, rows are fetched singly. */
    TASK_BYTES = 2 << 20, /* Of admitted rows. */
};

static bool all_finite(const float *values, size_t count) {
    int faults = 0;
    for (size_t i = 0; i < count; i++) faults |= !(fabsf(values[i]) <= FLT_MAX);
    return !faults;
}

static upw_status check_query(const vector_query *q, const vector_space *s, const field *f,
                              upw_error *err) {
    bool binary = s->metric == UPW_METRIC_HAMMING;
    if (q->dimension != s->dimension)
        return FAIL(err, UPW_INVALID, "the query has %zu dimensions, but column '%s' has %zu",
                    q->dimension, f->name, s->dimension);
    if (binary ? !q->bits : !q->values)
        return FAIL(err, UPW_INVALID, "the %s metric needs a query of %s",
                    vector_metric_name(s->metric), binary ? "bytes" : "floats");
    if ((q->has_lower && isnan(q->lower)) || (q->has_upper && isnan(q->upper)))
        return FAIL(err, UPW_INVALID, "a bound of the distance range is NaN");
    if (binary || all_finite(q->values, q->dimension)) return UPW_OK;
    size_t at = 0;
    while (isfinite(q->values[at])) at++;
    return FAIL(err, UPW_INVALID, "value %zu of the query vector is not finite", at);
}

upw_status ranker_init(exact_ranker *m, const vector_query *query, const field *f, top_hits *top,
                       upw_error *err) {
    *m = (exact_ranker){.top = top, .least = -INFINITY, .greatest = INFINITY};
    TRY(space_init(&m->space, f, query->metric, err));
    TRY(check_query(query, &m->space, f, err));
    if (query->has_lower) m->least = query->lower;
    if (query->has_upper) m->greatest = nextafterf(query->upper, -INFINITY);
    if (query->has_upper && query->upper == -INFINITY) m->least = INFINITY;
    if (m->space.metric == UPW_METRIC_HAMMING) {
        m->query = query->bits;
        return UPW_OK;
    }
    /* One widened row, then the query on a cache line of its own. */
    size_t count = m->space.dimension;
    TRY(ALLOC(m->scratch, 2 * count + CACHE_LINE / sizeof(float), err));
    float *values = m->scratch + count;
    values += (-(uintptr_t)values & (CACHE_LINE - 1)) / sizeof *values;
    m->query = memcpy(values, query->values, count * sizeof *values);
    if (m->space.metric == UPW_METRIC_COSINE)
        m->directionless = !space_normalise(&m->space, values);
    return UPW_OK;
}

void ranker_free(exact_ranker *m) {
    mem_free(m->scratch);
    m->scratch = NULL;
}

/* For the rows that cosine_of declines: zero, tiny, huge or not finite. */
static float careful_cosine(const exact_ranker *m, const uint8_t *row) {
    float *values = m->scratch;
    space_widen(&m->space, row, values);
    if (space_normalise(&m->space, values))
        return cosine_of(space_dot(&m->space, m->query, values), 1);
    return all_finite(values, m->space.dimension) ? 1 : NAN;
}

static void run_kernel(const exact_ranker *m, row_kernel *kernel, const uint8_t *const *rows,
                       size_t count, float *out) {
    const vector_space *s = &m->space;
    if (s->item == TYPE_FLOAT32 || s->metric == UPW_METRIC_HAMMING) {
        kernel(m->query, rows, count, s->row_bytes, out);
        return;
    }
    const uint8_t *widened = (const uint8_t *)m->scratch;
    size_t ahead = PREFETCH_BYTES / s->row_bytes + 1;
    for (size_t i = 0; i < count; i++) {
        if (i + ahead < count) prefetch_row(rows[i + ahead], s->row_bytes);
        space_widen(s, rows[i], m->scratch);
        kernel(m->query, &widened, 1, s->dimension * sizeof(float), &out[i]);
    }
}

static void find_distances(const exact_ranker *m, const uint8_t *const *rows, size_t count,
                           float *out) {
    const kernels *k = m->space.kernels;
    switch (m->space.metric) {
    case UPW_METRIC_HAMMING: run_kernel(m, k->hamming, rows, count, out); break;
    case UPW_METRIC_DOT:
        run_kernel(m, k->dot, rows, count, out);
        for (size_t i = 0; i < count; i++) out[i] = 1 - out[i];
        break;
    case UPW_METRIC_COSINE:
        run_kernel(m, k->cosine, rows, count, out);
        for (size_t i = 0; i < count; i++)
            if (UNLIKELY(isnan(out[i]))) out[i] = careful_cosine(m, rows[i]);
        break;
    default: run_kernel(m, k->l2, rows, count, out);
    }
}

/* `values` holds NULL for the null rows, and is overwritten. */
static upw_status offer_rows(exact_ranker *m, uint32_t position, const uint32_t *rows,
                             const uint8_t **values, size_t count, upw_error *err) {
    uint32_t present[FETCH_ROWS];
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        present[kept] = rows[i];
        values[kept] = values[i];
        kept += values[i] != NULL;
    }
    float distances[FETCH_ROWS];
    find_distances(m, values, kept, distances);
    float bound = ranker_bound(m);
    for (size_t i = 0; i < kept; i++) {
        if (!(distances[i] <= bound && distances[i] >= m->least)) continue;
        TRY(top_hits_insert(m->top, (hit){distances[i], position, present[i]}, err));
        bound = ranker_bound(m);
    }
    return UPW_OK;
}

upw_status fetch_vectors(const vector_segment *s, const uint32_t *rows, size_t count,
                         upw_error *err) {
    row_prefetch ahead = {0};
    upw_status rc = row_prefetch_add(&ahead, s->vectors, rows, count, err);
    if (rc == UPW_OK) rc = row_prefetch_run(&ahead, err);
    row_prefetch_free(&ahead);
    return rc;
}

upw_status ranker_measure(exact_ranker *m, vector_segment *s, uint32_t position,
                          const uint32_t *rows, size_t count, upw_error *err) {
    const uint8_t *values[FETCH_ROWS];
    array *copies;
    TRY(space_fetch(&m->space, s->vectors, rows, count, values, &copies, err));
    upw_status rc = offer_rows(m, position, rows, values, count, err);
    array_unref(copies);
    s->rows_measured += count;
    return rc;
}

upw_status ranker_distances(exact_ranker *m, vector_segment *s, const uint32_t *rows, size_t count,
                            float *out, upw_error *err) {
    const uint8_t *values[FETCH_ROWS];
    array *copies;
    TRY(space_fetch(&m->space, s->vectors, rows, count, values, &copies, err));
    for (size_t i = 0; i < count; i++) {
        out[i] = NAN;
        if (values[i]) find_distances(m, &values[i], 1, &out[i]);
    }
    array_unref(copies);
    s->rows_measured += count;
    return UPW_OK;
}

/* Measures the admitted rows of `run`, which starts at row `start`. */
static upw_status scan_run(exact_ranker *m, vector_segment *s, uint32_t position, const array *run,
                           uint32_t start, upw_error *err) {
    uint32_t rows[FETCH_ROWS], next = start, end = start + (uint32_t)run->length;
    const uint8_t *values[FETCH_ROWS];
    for (size_t count; (count = mask_next_rows(&s->mask, &next, end, rows));) {
        for (size_t i = 0; i < count; i++) values[i] = space_row(&m->space, run, rows[i] - start);
        TRY(offer_rows(m, position, rows, values, count, err));
        s->rows_measured += count;
    }
    return UPW_OK;
}

static upw_status scan_range(exact_ranker *m, row_range range, upw_error *err) {
    vector_segment *s = range.segment;
    uint32_t position = range.position, start = range.start, end = range.end;
    if (mask_admitted(&s->mask) < s->mask.rows / SPARSE_SHARE) {
        uint32_t rows[FETCH_ROWS];
        for (size_t count; (count = mask_next_rows(&s->mask, &start, end, rows));) {
            TRY(interrupt_check(err));
            TRY(fetch_vectors(s, rows, count, err));
            TRY(ranker_measure(m, s, position, rows, count, err));
        }
        return UPW_OK;
    }
    while (start < end) {
        array *run;
        TRY(interrupt_check(err));
        size_t most = MIN(end - start, space_run_rows(&m->space));
        TRY(column_read(s->vectors, start, most, &run, err));
        upw_status rc = scan_run(m, s, position, run, start, err);
        start += (uint32_t)run->length;
        array_unref(run);
        TRY(rc);
    }
    return UPW_OK;
}

/* ---- On several threads, each with hits of its own ---- */

typedef struct scan_worker {
    exact_ranker ranker;
    top_hits top;
} scan_worker;

typedef struct scan_task {
    row_range range;
    uint64_t rows_measured;
} scan_task;

typedef struct shared_scan {
    VEC(scan_task) tasks;
    scan_worker *workers;
} shared_scan;

static uint64_t admitted_bytes(const exact_ranker *m, row_range r) {
    const row_mask *mask = &r.segment->mask;
    return (uint64_t)(r.end - r.start) * mask_admitted(mask) / mask->rows * m->space.row_bytes;
}

static upw_status add_tasks(shared_scan *all, const exact_ranker *m, row_range r, upw_error *err) {
    uint64_t pieces = admitted_bytes(m, r) / TASK_BYTES + 1, rows = r.end - r.start;
    for (uint64_t i = 0; i < pieces; i++) {
        row_range piece = {r.segment, r.position, r.start + (uint32_t)(rows * i / pieces),
                           r.start + (uint32_t)(rows * (i + 1) / pieces)};
        TRY(VEC_PUSH(all->tasks, (scan_task){piece}, err));
    }
    return UPW_OK;
}

static upw_status run_task(void *context, size_t index, unsigned worker, upw_error *err) {
    const shared_scan *all = context;
    scan_task *task = &all->tasks.at[index];
    row_range range = task->range;
    vector_segment own = {.mask = range.segment->mask, .vectors = range.segment->vectors};
    range.segment = &own;
    TRY(scan_range(&all->workers[worker].ranker, range, err));
    task->rows_measured = own.rows_measured;
    return UPW_OK;
}

static upw_status scan_together(exact_ranker *m, const row_range *ranges, size_t count,
                                unsigned threads, upw_error *err) {
    upw_status rc = UPW_OK;
    shared_scan all = {0};
    TRY(NEW(all.workers, threads, err));
    for (scan_worker *w = all.workers; w < all.workers + threads; w++) {
        *w = (scan_worker){*m, {.k = m->top->k}};
        w->ranker.top = &w->top;
        CHECK(ALLOC(w->ranker.scratch, m->space.dimension, err));
    }
    for (size_t i = 0; i < count; i++) CHECK(add_tasks(&all, m, ranges[i], err));
    CHECK(parallel_compute(threads, all.tasks.count, run_task, &all, err));
    for (size_t i = 0; i < all.tasks.count; i++)
        all.tasks.at[i].range.segment->rows_measured += all.tasks.at[i].rows_measured;
    size_t work = 0;
    for (const scan_worker *w = all.workers; w < all.workers + threads; w++)
        for (size_t i = 0; i < w->top.hits.count; i++) {
            CHECK(interrupt_pace(&work, CACHE_LINE, err));
            CHECK(top_hits_offer(m->top, w->top.hits.at[i], err));
        }
done:
    for (scan_worker *w = all.workers; w < all.workers + threads; w++) {
        ranker_free(&w->ranker);
        mem_free(w->top.hits.at);
    }
    mem_free(all.workers);
    mem_free(all.tasks.at);
    return rc;
}

upw_status ranker_scan(exact_ranker *m, const row_range *ranges, size_t count, unsigned threads,
                       upw_error *err) {
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++) size += admitted_bytes(m, ranges[i]);
    threads = (unsigned)MIN(threads, size / TASK_BYTES);
    if (threads > 1) threads = parallel_free_threads(threads);
    if (threads > 1) return scan_together(m, ranges, count, threads, err);
    for (size_t i = 0; i < count; i++) TRY(scan_range(m, ranges[i], err));
    return UPW_OK;
}
