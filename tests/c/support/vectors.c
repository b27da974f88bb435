#include "support/vectors.h"

enum { LATENT = 12 };

void set_init(vector_set *s, size_t rows, size_t dimension) {
    *s = (vector_set){.rows = rows, .dimension = dimension};
    OK(NEW(s->values, rows * dimension, &test_err));
    OK(NEW(s->nulls, bit_words(rows), &test_err));
    OK(NEW(s->dead, bit_words(rows), &test_err));
    OK(NEW(s->passing, bit_words(rows), &test_err));
}

void set_free(vector_set *s) {
    vector_index_unref(s->index);
    vector_index_unref(s->later);
    column_free(s->column);
    field_free(&s->field);
    mem_free(s->values);
    mem_free(s->nulls);
    mem_free(s->dead);
    mem_free(s->passing);
}

float random_normal(uint64_t *seed) {
    uint64_t bits = random_next(seed), sum = 0;
    for (int i = 0; i < 4; i++) sum += bits >> 16 * i & 0xffff;
    return ((float)sum - 2 * 65535) / 37837;
}

void random_embedding(uint64_t *seed, float *out, size_t dimension) {
    float latent[LATENT];
    for (size_t j = 0; j < LATENT; j++) latent[j] = random_normal(seed);
    for (size_t i = 0; i < dimension; i++) {
        uint64_t choice = hash_u64(i + 1);
        out[i] = latent[i % LATENT] - 0.7f * latent[choice % LATENT] + 0.1f * random_normal(seed);
    }
}

void set_fill(vector_set *s, uint64_t *seed) {
    for (size_t row = 0; row < s->rows; row++)
        random_embedding(seed, set_row(s, row), s->dimension);
}

void random_rows(uint64_t *bits, size_t rows, double share, uint64_t *seed) {
    memset(bits, 0xff, bit_words(rows) * sizeof *bits);
    for (size_t row = 0; row < rows; row++)
        if ((double)random_below(seed, 1000000) >= share * 1000000) bit_clear(bits, row);
}

/* ---- Columns ---- */

typedef struct {
    column base;
    column *whole;
    size_t page_rows;
} paged_column;

static upw_status paged_read(column *c, size_t start, size_t most, array **out, upw_error *err) {
    paged_column *p = (paged_column *)c;
    return column_read(p->whole, start, MIN(most, p->page_rows - start % p->page_rows), out, err);
}

static upw_status paged_take(column *c, const uint32_t *rows, size_t count, builder *to,
                             upw_error *err) {
    return column_take(((paged_column *)c)->whole, rows, count, to, err);
}

static upw_status paged_peek(column *c, uint32_t row, slice *out, upw_error *err) {
    (void)err;
    assert_true(row < c->rows);
    *out = slice_of(NULL, 0);
    return UPW_OK;
}

static void paged_destroy(column *c) {
    column_free(((paged_column *)c)->whole);
    mem_free(c);
}

/* Truncates to a normal float16 or zero. */
static uint16_t store_half(float *value) {
    uint32_t bits = load_u32(value) & ~UINT32_C(0x1fff);
    if (fabsf(*value) < 0x1p-14f) bits = 0;
    store_u32(value, bits);
    return bits ? (uint16_t)((bits >> 31 << 15) | ((bits & 0x7fffffff) - (112u << 23)) >> 13) : 0;
}

static void store_item(type_id item, float *value, uint8_t *out) {
    if (item == TYPE_FLOAT16) store_u16(out, store_half(value));
    if (item == TYPE_FLOAT32) memcpy(out, value, sizeof *value);
    if (item == TYPE_FLOAT64) memcpy(out, &(double){*value}, sizeof(double));
    if (item == TYPE_UINT8) *value = *out = (uint8_t)fminf(fmaxf(*value, 0), 255);
}

void set_seal(vector_set *s, type_id item, size_t page_rows) {
    field child;
    OK(field_init(&s->field, "v", TYPE_FIXED_LIST, true, &test_err));
    s->field.size = (int32_t)s->dimension;
    OK(field_init(&child, "item", item, true, &test_err));
    size_t width = field_width(&child);
    OK(field_add_child(&s->field, &child, &test_err));

    builder b;
    uint8_t *items;
    OK(builder_init(&b, &s->field, &test_err));
    OK(ALLOC(items, s->dimension * width, &test_err));
    for (size_t row = 0; row < s->rows; row++) {
        for (size_t i = 0; i < s->dimension; i++)
            store_item(item, set_row(s, row) + i, items + i * width);
        OK(bit_get(s->nulls, row) ? builder_append_nulls(&b, 1, &test_err)
                                  : builder_append_dense(&b, items, 1, &test_err));
    }
    array *all;
    OK(builder_finish(&b, &all, &test_err));
    OK(column_of_array(&s->field, all, &s->column, &test_err));
    array_unref(all);
    builder_free(&b);
    mem_free(items);
    if (!page_rows) return;

    static const column_ops ops = {paged_read, paged_take, paged_peek, paged_destroy};
    paged_column *paged;
    OK(ALLOC(paged, 1, &test_err));
    *paged = (paged_column){{&ops, &s->field, s->rows}, s->column, page_rows};
    s->column = &paged->base;
}

static bool count_rows(void *context, size_t rows) {
    atomic_fetch_add((atomic_size_t *)context, rows);
    return true;
}

static vector_index *index_rows(vector_set *s, vector_options options, size_t first, size_t rows,
                                unsigned threads) {
    atomic_size_t told = 0;
    buffer *built;
    vector_index *index;
    OK(vector_index_build(&options, s->column, first, rows,
                          &(build_control){threads, count_rows, &told}, &built, &test_err));
    assert_int_equal(told, rows);
    OK(vector_index_open(built, 0, &index, &test_err));
    OK(vector_index_check(index, s->column, first, &test_err));
    buffer_unref(built);
    return index;
}

void set_index(vector_set *s, vector_options options, size_t rows, unsigned threads) {
    vector_index_unref(s->index);
    s->index = index_rows(s, options, 0, rows, threads);
}

void set_index_rest(vector_set *s, vector_options options) {
    size_t first = vector_index_rows(s->index);
    s->later = index_rows(s, options, first, s->rows - first, 1);
}

vector_segment set_segment(vector_set *s) {
    row_mask mask = {.rows = (uint32_t)s->rows};
    mask.dead_count = (uint32_t)bits_count(s->dead, 0, s->rows);
    if (mask.dead_count) mask.dead = page_table_over(&s->dead_pages, s->dead, s->rows);
    if (s->filtered) {
        for (size_t i = 0; mask.dead && i < bit_words(s->rows); i++) s->passing[i] &= ~s->dead[i];
        mask.passing = s->passing;
        mask.passing_count = (uint32_t)bits_count(s->passing, 0, s->rows);
    }
    s->parts[0] = s->index;
    s->parts[1] = s->later;
    return (vector_segment){mask, s->column, s->parts, (s->index != NULL) + (s->later != NULL)};
}

static upw_status test_rows(void *sets, uint32_t segment, const uint32_t *rows, size_t count,
                            uint64_t *passing, upw_error *err) {
    (void)err;
    const vector_set *s = (vector_set *)sets + segment;
    for (size_t i = 0; i < count; i++) {
        assert_true(rows[i] < s->rows && !bit_get(s->dead, rows[i]));
        bits_fill(passing, i, 1, bit_get(s->passing, rows[i]));
    }
    return UPW_OK;
}

static upw_status resolve_filter(void *sets, uint32_t segment, row_mask *out, upw_error *err) {
    (void)err;
    *out = set_segment((vector_set *)sets + segment).mask;
    return UPW_OK;
}

static void search_sets(vector_query query, vector_set *sets, size_t count,
                        vector_segment *segments, top_hits *top) {
    query.filter = &(pending_filter){test_rows, resolve_filter, sets};
    for (size_t i = 0; i < count; i++) {
        segments[i].filter_is_pending = sets[i].filtered && sets[i].lazily;
        segments[i].most_passing = (uint32_t)sets[i].rows;
        if (segments[i].filter_is_pending) segments[i].mask.passing = NULL;
    }
    OK(vector_search(&query, segments, count, top, &test_err));
    for (size_t i = 0; i < count; i++) segments[i].mask = set_segment(&sets[i]).mask;
}

/* ---- The model ---- */

/* `rounding` receives how far float32 arithmetic may stray. The sanitizers would only slow it. */
__attribute__((no_sanitize("address", "undefined", "thread"))) static double
model_distance(const vector_query *q, const float *row, double *rounding) {
    double l2 = 0, dot = 0, query_squares = 0, row_squares = 0, bits = 0;
    for (size_t i = 0; i < q->dimension; i++) {
        double x = q->values[i], y = row[i];
        if (q->metric == UPW_METRIC_HAMMING) bits += __builtin_popcount((uint8_t)x ^ (uint8_t)y);
        l2 += (x - y) * (x - y);
        dot += x * y;
        query_squares += x * x;
        row_squares += y * y;
    }
    double lengths = sqrt(query_squares) * sqrt(row_squares);
    switch (q->metric) {
    case UPW_METRIC_HAMMING: *rounding = 0; return bits;
    case UPW_METRIC_DOT: *rounding = 2e-6 * (1 + lengths); return 1 - dot;
    case UPW_METRIC_COSINE: *rounding = 2e-6; return lengths == 0 ? 1 : 1 - dot / lengths;
    default: *rounding = 2e-6 * l2; return l2;
    }
}

static bool in_range(const vector_query *q, double distance) {
    return !isnan(distance) && !(q->has_lower && distance < q->lower) &&
           !(q->has_upper && distance >= q->upper);
}

static top_hits model_search(const vector_query *q, size_t k, const vector_set *sets,
                             const vector_segment *segments, size_t count) {
    top_hits top = {.k = k};
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t row = 0; row < sets[i].rows; row++) {
            if (!mask_admits(&segments[i].mask, row) || bit_get(sets[i].nulls, row)) continue;
            double rounding, distance = model_distance(q, set_row(&sets[i], row), &rounding);
            if (in_range(q, distance))
                OK(top_hits_offer(&top, (hit){(float)distance, i, row}, &test_err));
        }
    return top;
}

/* The cost that an exact search gives when the hit's row is the only one admitted. */
static float cost_alone(vector_query q, vector_segment s, hit h) {
    uint64_t *only;
    OK(NEW(only, bit_words(s.mask.rows), &test_err));
    bit_set(only, h.row);
    s.mask.passing = only;
    s.mask.passing_count = 1;
    s.filter_is_pending = false;
    q.exact = true;
    top_hits top = {.k = 1};
    OK(vector_search(&q, &s, 1, &top, &test_err));
    assert_int_equal(top.hits.count, 1);
    float cost = top.hits.at[0].cost;
    mem_free(top.hits.at);
    mem_free(only);
    return cost;
}

double check_search(vector_query query, size_t k, vector_set *sets, size_t count,
                    vector_segment *segments) {
    uint8_t *bits;
    OK(NEW(bits, query.dimension, &test_err));
    for (size_t i = 0; query.metric == UPW_METRIC_HAMMING && i < query.dimension; i++)
        bits[i] = (uint8_t)query.values[i];
    query.bits = bits;
    for (size_t i = 0; i < count; i++) segments[i] = set_segment(&sets[i]);

    top_hits got = {.k = k}, wanted = model_search(&query, k, sets, segments, count);
    search_sets(query, sets, count, segments, &got);
    assert_int_equal(got.hits.count, wanted.hits.count);
    top_hits_sort(&got);
    size_t right = 0;
    float kth = top_hits_bound(&wanted);
    for (size_t i = 0; i < got.hits.count; i++) {
        hit h = got.hits.at[i];
        const vector_set *s = &sets[h.segment];
        assert_true(mask_admits(&segments[h.segment].mask, h.row) && !bit_get(s->nulls, h.row));
        if (i)
            assert_true(h.row != got.hits.at[i - 1].row || h.segment != got.hits.at[i - 1].segment);
        double rounding, distance = model_distance(&query, set_row(s, h.row), &rounding);
        assert_true(h.cost == (float)distance || fabs(h.cost - distance) <= rounding);
        assert_true(in_range(&query, h.cost));
        assert_true(h.cost == cost_alone(query, segments[h.segment], h));
        right += !(distance - 2 * rounding > kth);
    }
    mem_free(got.hits.at);
    mem_free(wanted.hits.at);
    mem_free(bits);
    return got.hits.count ? (double)right / (double)got.hits.count : 1;
}

double mean_recall(vector_query query, size_t queries, const float *offset, vector_set *sets,
                   size_t count, vector_segment *segments) {
    uint64_t seed = test_setting("UPWELL_SEED", 1) + 1000;
    float *values;
    OK(ALLOC(values, sets->dimension, &test_err));
    query.values = values;
    query.dimension = sets->dimension;
    double sum = 0;
    for (size_t i = 0; i < queries; i++) {
        random_embedding(&seed, values, query.dimension);
        for (size_t j = 0; offset && j < query.dimension; j++) values[j] += offset[j];
        sum += check_search(query, 10, sets, count, segments);
    }
    mem_free(values);
    return sum / (double)queries;
}
