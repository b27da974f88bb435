#include "index/vector/encode.h"

#include "base/hash.h"
#include "base/interrupt.h"
#include "base/parallel.h"
#include "base/thread.h"

enum { SEPARATION_QUERIES = 15, NEAR_RANK = 10, FAR_RANK = 40, PREFETCHED_SLOTS = 16 };

/* A sample row this many times the median distance from the centre is left out of it. */
#define OUTLIER_DISTANCE 3

static float *sample_row(const vector_encoder *e, size_t i) {
    return e->sample + i * e->space->dimension;
}

static upw_status take_sample(vector_encoder *e, const uint32_t *row_map, size_t total,
                              upw_error *err) {
    size_t count = MIN(total, SAMPLE_ROWS);
    TRY(ALLOC(e->sample, count * e->space->dimension, err));
    /* One from each stretch of ids. It is picked at random, since data that repeats every so many
     * rows would otherwise give a sample of one kind. */
    uint32_t rows[SAMPLE_ROWS];
    for (size_t i = 0; i < count; i++) {
        uint32_t id = (uint32_t)(i * total / count + hash_u64(i) % (total / count));
        rows[i] = e->first_row + (row_map ? row_map[id] : id);
    }
    const uint8_t *values[SAMPLE_ROWS];
    array *copies;
    TRY(space_fetch(e->space, e->vectors, rows, count, values, &copies, err));
    for (size_t i = 0; i < count; i++)
        if (values[i] && quantiser_load(e->quantisers, values[i]))
            memcpy(sample_row(e, e->sample_count++), e->quantisers->values,
                   e->space->dimension * sizeof(float));
    array_unref(copies);
    return UPW_OK;
}

upw_status encoder_init(vector_encoder *e, const vector_space *space, column *vectors,
                        uint32_t first_row, const uint32_t *row_map, uint32_t count,
                        const build_control *control, upw_error *err) {
    unsigned threads = control->threads;
    *e = (vector_encoder){space, vectors, first_row, control};
    TRY(NEW(e->quantisers, threads, err));
    e->threads = threads;
    for (unsigned i = 0; i < threads; i++) TRY(quantiser_init(&e->quantisers[i], space, err));
    TRY(ALLOC(e->hashes, count, err));
    return space->metric == UPW_METRIC_HAMMING ? UPW_OK : take_sample(e, row_map, count, err);
}

void encoder_free(vector_encoder *e) {
    for (unsigned i = 0; i < e->threads; i++) quantiser_free(&e->quantisers[i]);
    mem_free(e->quantisers);
    mem_free(e->hashes);
    mem_free(e->sample);
    *e = (vector_encoder){0};
}

/* Of between 1 and SAMPLE_ROWS values. */
static float median(const float *values, size_t count) {
    float sorted[SAMPLE_ROWS] = {0};
    for (size_t i = 0; i < count; i++) {
        size_t at = i;
        for (; at && sorted[at - 1] > values[i]; at--) sorted[at] = sorted[at - 1];
        sorted[at] = values[i];
    }
    return sorted[count / 2];
}

/* The mean of the sample rows whose entry in `squares` is at most `limit`. */
static void average(const vector_encoder *e, const float *squares, float limit, float *out) {
    size_t dimension = e->space->dimension, count = 0;
    memset(out, 0, dimension * sizeof *out);
    for (size_t i = 0; i < e->sample_count; i++) {
        if (squares[i] > limit) continue;
        const float *row = sample_row(e, i);
        float share = 1 / (float)++count;
        for (size_t j = 0; j < dimension; j++) out[j] += (row[j] - out[j]) * share;
    }
}

/* A trimmed mean, since one wild row would drag a plain one away from all the others. */
static void find_centre(const vector_encoder *e, vector_index *x) {
    if (!e->sample_count) return;
    const uint8_t *rows[SAMPLE_ROWS];
    for (size_t i = 0; i < e->sample_count; i++) rows[i] = (const uint8_t *)sample_row(e, i);
    float squares[SAMPLE_ROWS] = {0}, typical = 0;
    for (int round = 0; round < 3; round++) {
        average(e, squares, OUTLIER_DISTANCE * OUTLIER_DISTANCE * typical, x->table.centre);
        e->space->kernels->l2(x->table.centre, rows, e->sample_count,
                              e->space->dimension * sizeof(float), squares);
        typical = median(squares, e->sample_count);
    }
    x->header.spread = sqrtf(typical);
}

/* Equal for vectors that have equal distances from everything, so -0 counts as 0. */
static uint64_t hash_vector(const vector_space *s, const uint8_t *value, float *scratch) {
    if (s->item == TYPE_UINT8) return hash_bytes(value, s->row_bytes, 0);
    space_widen(s, value, scratch);
    for (size_t i = 0; i < s->dimension; i++) scratch[i] += 0.0f;
    return hash_bytes(scratch, s->dimension * sizeof *scratch, 0);
}

static void encode_vector(const vector_encoder *e, quantiser *p, uint32_t id,
                          const uint8_t *value) {
    const vector_index *x = e->index;
    if (value && quantiser_encode(p, &x->table, id, value)) {
        e->hashes[id] = hash_vector(e->space, value, p->values);
        return;
    }
    e->hashes[id] = 0;
    x->table.factors[id] = (code_factors){NAN, 0};
    if (value) bit_set(x->uncoded, id);
}

static upw_status encode_task(void *context, size_t task, unsigned worker, upw_error *err) {
    const vector_encoder *e = context;
    const vector_index *x = e->index;
    uint32_t id = (uint32_t)task * ENCODE_TASK_ROWS;
    uint32_t end = MIN(id + ENCODE_TASK_ROWS, x->header.count);
    while (id < end) {
        array *run;
        size_t first = index_row(x, id), rows = index_row(x, end - 1) + 1 - first;
        TRY(interrupt_check(err));
        TRY(column_read(e->vectors, e->first_row + first, MIN(rows, ENCODE_TASK_ROWS), &run, err));
        for (size_t at; id < end && (at = index_row(x, id) - first) < run->length; id++) {
            const uint8_t *value = space_row(e->space, run, at);
            if (value && at + 2 < run->length)
                prefetch_row(value + 2 * e->space->row_bytes, e->space->row_bytes);
            encode_vector(e, &e->quantisers[worker], id, value);
        }
        array_unref(run);
    }
    return build_advance(e->control, 0, err);
}

upw_status encoder_run(vector_encoder *e, vector_index *x, upw_error *err) {
    e->index = x;
    rotation_init(&x->table);
    find_centre(e, x);
    size_t tasks = (x->header.count + ENCODE_TASK_ROWS - 1) / ENCODE_TASK_ROWS;
    TRY(parallel_for(e->threads, tasks, encode_task, e, err));
    x->header.uncoded_count = (uint32_t)bits_count(x->uncoded, 0, x->header.count);
    return UPW_OK;
}

/* ---- Separation ---- */

static upw_status offer_entries(const quantiser *p, const uint32_t *entries, size_t count,
                                top_hits *top, upw_error *err) {
    uint32_t ids[FETCH_ROWS];
    float costs[FETCH_ROWS];
    for (size_t i = 0; i < count; i++) ids[i] = entries[i] & ~HAS_COPIES;
    quantiser_estimate(p, ids, count, costs);
    for (size_t i = 0; i < count; i++) TRY(top_hits_offer(top, (hit){costs[i], 0, ids[i]}, err));
    return UPW_OK;
}

static upw_status query_separation(vector_encoder *e, const uint32_t *entries, size_t count,
                                   const float *query, float *out, upw_error *err) {
    quantiser *p = e->quantisers;
    *out = INFINITY;
    if (!quantiser_set_query(p, &e->index->table, query)) return UPW_OK;
    upw_status rc = UPW_OK;
    top_hits top = {.k = FAR_RANK};
    for (size_t at = 0; at < count; at += FETCH_ROWS)
        CHECK(offer_entries(p, entries + at, MIN(FETCH_ROWS, count - at), &top, err));
    if (top.hits.count == FAR_RANK) {
        top_hits_sort(&top);
        hit near = top.hits.at[NEAR_RANK], far = top.hits.at[FAR_RANK - 1];
        float noise = quantiser_noise(p, near.row, near.cost);
        if (noise > 0) *out = (far.cost - near.cost) / noise;
    }
done:
    mem_free(top.hits.at);
    return rc;
}

upw_status encoder_separation(vector_encoder *e, const uint32_t *entries, size_t count, float *out,
                              upw_error *err) {
    float separations[SEPARATION_QUERIES];
    size_t queries = MIN(e->sample_count, SEPARATION_QUERIES);
    for (size_t i = 0; i < queries; i++) {
        TRY(build_advance(e->control, 0, err));
        TRY(query_separation(e, entries, count, sample_row(e, i * e->sample_count / queries),
                             &separations[i], err));
    }
    *out = queries ? median(separations, queries) : INFINITY;
    return UPW_OK;
}

/* ---- Duplicates ---- */

/* Vectors are taken for duplicates by their hashes alone. If two different ones collided, a search
 * would find the second only through the first, which costs recall but gives no wrong distance. */
upw_status encoder_find_distinct(vector_encoder *e, uint32_t *entries, size_t *count,
                                 upw_error *err) {
    vector_index *x = e->index;
    size_t slots = 2 * (size_t)x->header.count + 1;
    uint32_t *last; /* An open-addressed table of each chain's last id so far. */
    TRY(ALLOC(last, slots, err));
    memset(last, 0xff, slots * sizeof *last);
    *count = 0;
    for (uint32_t id = 0; id < x->header.count; id++) {
        uint32_t ahead = MIN(id + PREFETCHED_SLOTS, x->header.count - 1);
        __builtin_prefetch(&last[e->hashes[ahead] % slots]);
        x->duplicates[id] = NO_ID;
        if (!has_code(&x->table, id)) continue;
        size_t at = e->hashes[id] % slots;
        while (last[at] != NO_ID && e->hashes[last[at]] != e->hashes[id]) at = (at + 1) % slots;
        if (last[at] == NO_ID) {
            entries[(*count)++] = id;
        } else {
            x->duplicates[last[at]] = id;
            x->header.duplicate_count++;
        }
        last[at] = id;
    }
    for (size_t i = 0; i < *count; i++)
        if (x->duplicates[entries[i]] != NO_ID) entries[i] |= HAS_COPIES;
    mem_free(last);
    return UPW_OK;
}
