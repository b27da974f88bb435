/* Indexed vector search: its plans and its recall, on awkward data and as that data changes.
 * check_search also holds every result to V1, V2 and V3. */
#include "base/cpu.h"
#include "index/vector/index.h"
#include "support/vectors.h"

enum { DIMENSION = 67, ROWS = 1200, QUERIES = 25, K = 10 };

/* Cheaper to build than the default, and no easier to search. */
static const vector_options quick = {.metric = UPW_METRIC_L2, .ef_construction = 32};
static const vector_query by_l2 = {.metric = UPW_METRIC_L2, .dimension = DIMENSION};

static uint64_t seed;

#define assert_recall(recall) assert_in_range((uint64_t)(1000 * (recall)), 950, 1000)

static void fill(vector_set *s, size_t rows) {
    set_init(s, rows, DIMENSION);
    set_fill(s, &seed);
}

static void seal_and_index(vector_set *s, upw_metric metric) {
    vector_options options = quick;
    options.metric = metric;
    set_seal(s, TYPE_FLOAT32, 0);
    set_index(s, options, s->rows, NULL, 0, 1);
}

static void expect_recall(vector_set *s, vector_query q, const float *offset,
                          vector_method method) {
    vector_segment plan;
    assert_recall(mean_recall(q, QUERIES, offset, s, 1, &plan));
    assert_string_equal(vector_method_name(plan.method), vector_method_name(method));
}

/* Searches for every `step`th row, where the data is unlike mean_recall's queries. */
static double own_recall(vector_set *s, upw_metric metric, size_t step, vector_segment *plan) {
    double sum = 0, count = 0;
    for (size_t row = 0; row < s->rows; row += step) {
        vector_query q = {.values = set_row(s, row), .dimension = s->dimension, .metric = metric};
        sum += check_search(q, K, s, 1, plan);
        count++;
    }
    return sum / count;
}

static void every_metric_and_item_type(void **state) {
    (void)state;
    static const type_id items[] = {TYPE_FLOAT16, TYPE_FLOAT64, TYPE_FLOAT32};
    for (upw_metric metric = UPW_METRIC_L2; metric <= UPW_METRIC_DOT; metric++) {
        vector_set s;
        fill(&s, ROWS);
        for (size_t i = 0; i < ROWS * DIMENSION; i++)
            s.values[i] *= 1 + (float)(i / DIMENSION % 3) / 4;
        set_seal(&s, items[metric - 1], metric == UPW_METRIC_COSINE ? 100 : 0);
        set_index(&s, (vector_options){metric, 0, 32}, ROWS, NULL, 0, 1);
        expect_recall(&s, (vector_query){.metric = metric}, NULL, VECTOR_GRAPH_WALK);
        expect_recall(&s, (vector_query){.metric = metric % 3 + 1}, NULL, VECTOR_EXACT_SCAN);
        simd_level best = cpu_level();
        cpu_force_level(SIMD_SCALAR);
        expect_recall(&s, (vector_query){.metric = metric}, NULL, VECTOR_GRAPH_WALK);
        cpu_force_level(best);
        set_free(&s);
    }
}

static void hamming(void **state) {
    (void)state;
    enum { BYTES = 13 };
    vector_set s;
    vector_segment plan;
    set_init(&s, ROWS, BYTES);
    for (size_t row = 0; row < ROWS; row++) {
        float signs[8 * BYTES];
        random_embedding(&seed, signs, COUNT_OF(signs));
        for (size_t i = 0; i < COUNT_OF(signs); i++)
            set_row(&s, row)[i / 8] += (float)((signs[i] > 0) << i % 8);
    }
    random_rows(s.dead, ROWS, 0.2, &seed);
    set_seal(&s, TYPE_UINT8, 0);
    set_index(&s, (vector_options){.ef_construction = 32}, ROWS, NULL, 0, 1);
    assert_recall(own_recall(&s, UPW_METRIC_HAMMING, 40, &plan));
    assert_int_equal(plan.method, VECTOR_GRAPH_WALK);
    set_free(&s);
}

static int make_large_set(void **state) {
    static vector_set large;
    fill(&large, 7000);
    seal_and_index(&large, UPW_METRIC_L2);
    *state = &large;
    return 0;
}

static int free_large_set(void **state) {
    set_free(*state);
    return 0;
}

static void check_filters(vector_set *s) {
    static const struct {
        double share;
        vector_method method;
    } cases[] = {{0.5, VECTOR_GRAPH_WALK}, {0.05, VECTOR_CODE_SCAN}, {0.001, VECTOR_EXACT_SCAN}};
    s->filtered = true;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        random_rows(s->passing, s->rows, cases[i].share, &seed);
        bit_set(s->passing, 0);
        expect_recall(s, by_l2, NULL, cases[i].method);
    }
    /* A filter that follows the data, and so rejects all that is near many queries. */
    vector_segment plan;
    memset(s->passing, 0, bit_bytes(s->rows));
    for (size_t row = 0; row < s->rows; row++)
        if (set_row(s, row)[0] > 0.3f) bit_set(s->passing, row);
    assert_recall(mean_recall(by_l2, QUERIES, NULL, s, 1, &plan));
    s->filtered = false;
}

static void check_dead_rows(vector_set *s) {
    random_rows(s->dead, s->rows, 0.67, &seed);
    expect_recall(s, by_l2, NULL, VECTOR_GRAPH_WALK);
    random_rows(s->dead, s->rows, 0.97, &seed);
    expect_recall(s, by_l2, NULL, VECTOR_CODE_SCAN);
    random_rows(s->dead, s->rows, 0, &seed);

    vector_query q = by_l2;
    q.values = set_row(s, 7);
    vector_segment plan = set_segment(s);
    top_hits best = {.k = 100};
    OK(vector_search(&q, &plan, 1, &best, &test_err));
    for (size_t i = 0; i < best.hits.count; i++) bit_set(s->dead, best.hits.at[i].row);
    assert_true(check_search(q, K, s, 1, &plan) >= 0.9);
    random_rows(s->dead, s->rows, 0, &seed);
    mem_free(best.hits.at);
}

static void check_settings(vector_set *s) {
    vector_segment narrow, wide;
    vector_query q = by_l2;
    q.ef = 1;
    double low = mean_recall(q, QUERIES, NULL, s, 1, &narrow);
    q.ef = 150;
    assert_true(mean_recall(q, QUERIES, NULL, s, 1, &wide) > low);
    assert_true(wide.codes_compared > 2 * narrow.codes_compared);
    assert_in_range(wide.rows_measured, K, 4 * K);
    q.refine_factor = 7;
    assert_recall(mean_recall(q, 2, NULL, s, 1, &wide));
    assert_in_range(wide.rows_measured, 7 * K, 14 * K);
    q.ef = q.refine_factor = UINT32_MAX;
    assert_true(mean_recall(q, 1, NULL, s, 1, &wide) == 1);
    q = by_l2;
    q.values = set_row(s, 1);
    assert_recall(check_search(q, 150, s, 1, &wide));
    q.exact = true;
    assert_true(check_search(q, K, s, 1, &wide) == 1);
    assert_int_equal(wide.codes_compared, 0);
}

static void check_ranges(vector_set *s) {
    static const float ranges[][2] = {{0, 25}, {0, 40}, {45, 50}, {120, 1e9f}, {1e4f, 1e9f}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        vector_query q = by_l2;
        vector_segment plan;
        q.has_lower = q.has_upper = true;
        q.lower = ranges[i][0];
        q.upper = ranges[i][1];
        assert_recall(mean_recall(q, 10, NULL, s, 1, &plan));
    }
}

static void filters_dead_rows_settings_and_ranges(void **state) {
    check_filters(*state);
    check_dead_rows(*state);
    check_settings(*state);
    check_ranges(*state);
}

static void segments_that_their_indexes_do_not_fit(void **state) {
    (void)state;
    vector_set sets[4];
    vector_segment plans[4];
    for (size_t i = 0; i < 4; i++) {
        fill(&sets[i], i ? 700 : 50);
        set_seal(&sets[i], TYPE_FLOAT32, i == 3 ? 64 : 0);
        if (i) set_index(&sets[i], quick, i == 1 ? 450 : 700, NULL, 0, 1);
    }
    sets[2].rows = 501;
    assert_recall(mean_recall(by_l2, QUERIES, NULL, sets, 4, plans));
    assert_int_equal(plans[0].method, VECTOR_EXACT_SCAN);
    assert_in_range(plans[1].rows_measured, 250, 300);
    for (size_t i = 0; i < 4; i++) set_free(&sets[i]);
}

static void copies_zeros_and_nulls(void **state) {
    (void)state;
    for (upw_metric metric = UPW_METRIC_L2; metric <= UPW_METRIC_DOT; metric++) {
        vector_set s;
        vector_segment plan;
        fill(&s, 2000);
        for (size_t row = 10; row < s.rows; row++) {
            uint64_t kind = random_below(&seed, 8);
            float *values = set_row(&s, row);
            if (kind == 0) memset(values, 0, DIMENSION * sizeof *values);
            if (kind >= 1 && kind <= 3)
                memcpy(values, set_row(&s, row % 5), DIMENSION * sizeof *values);
            if (kind == 3) values[row % DIMENSION] += 0.001f * random_normal(&seed);
        }
        random_rows(s.nulls, s.rows, 0.1, &seed);
        random_rows(s.dead, s.rows, 0.3, &seed);
        seal_and_index(&s, metric);
        vector_query q = {.metric = metric};
        assert_recall(mean_recall(q, QUERIES, NULL, &s, 1, &plan));
        assert_recall(own_recall(&s, metric, 67, &plan));
        q.has_lower = true;
        q.lower = 1;
        assert_recall(mean_recall(q, 5, NULL, &s, 1, &plan));
        set_free(&s);
    }
}

static void tiny_and_uniform_sets(void **state) {
    (void)state;
    static const size_t sizes[] = {0, 1, 2, 40, 600};
    for (size_t i = 0; i < 3 * COUNT_OF(sizes); i++) {
        vector_set s;
        vector_segment plan;
        set_init(&s, sizes[i / 3], 1 + i);
        if (i % 3 == 1) random_rows(s.nulls, s.rows, 1, &seed);
        if (i % 3 == 2) set_fill(&s, &seed);
        seal_and_index(&s, UPW_METRIC_L2);
        assert_recall(mean_recall(by_l2, 10, NULL, &s, 1, &plan));
        set_free(&s);
    }
}

static void extreme_values_spoil_nothing(void **state) {
    (void)state;
    static const float extremes[] = {1e6f, 1e12f, -1e17f, INFINITY, NAN};
    vector_set s;
    vector_segment plan;
    fill(&s, ROWS);
    for (size_t row = 0; row < ROWS; row += 30) set_row(&s, row)[3] = extremes[row / 30 % 5];
    seal_and_index(&s, UPW_METRIC_L2);
    expect_recall(&s, by_l2, NULL, VECTOR_GRAPH_WALK);
    for (size_t row = 0; row < 90; row += 30) {
        vector_query q = by_l2;
        q.values = set_row(&s, row);
        assert_true(check_search(q, 5, &s, 1, &plan) == 1);
    }
    set_free(&s);
}

static void tight_clusters_get_finer_codes(void **state) {
    (void)state;
    vector_set s;
    vector_segment plan;
    set_init(&s, ROWS, DIMENSION);
    for (size_t i = 0; i < ROWS * DIMENSION; i++) {
        uint64_t centre = i % (8 * DIMENSION);
        s.values[i] = random_normal(&centre) + 0.05f * random_normal(&seed);
    }
    seal_and_index(&s, UPW_METRIC_L2);
    assert_int_equal(s.index->header.bits, BITS_FINE);
    assert_recall(own_recall(&s, UPW_METRIC_L2, 37, &plan));
    set_free(&s);
}

static void data_without_structure(void **state) {
    (void)state;
    enum { WIDE = 300 };
    vector_set s;
    vector_segment plan;
    set_init(&s, 3000, WIDE);
    for (size_t i = 0; i < s.rows * WIDE; i++) s.values[i] = random_normal(&seed);
    seal_and_index(&s, UPW_METRIC_L2);
    assert_recall(mean_recall(by_l2, QUERIES, NULL, &s, 1, &plan));
    set_free(&s);
}

static void clumps_larger_than_the_beam(void **state) {
    (void)state;
    enum { CLUMPS = 200, COPIES = 25 };
    vector_set s;
    fill(&s, CLUMPS * COPIES);
    for (size_t i = CLUMPS * DIMENSION; i < s.rows * DIMENSION; i++)
        s.values[i] = s.values[i % (CLUMPS * DIMENSION)] + 0.05f * random_normal(&seed);
    set_seal(&s, TYPE_FLOAT32, 0);
    set_index(&s, (vector_options){0}, s.rows, NULL, 0, 1);
    vector_segment plan;
    assert_recall(mean_recall(by_l2, 4 * QUERIES, NULL, &s, 1, &plan));
    set_free(&s);
}

static void extend(vector_set *s, size_t step) {
    for (size_t rows = step; rows <= s->rows; rows += step)
        set_index(s, quick, rows, &(vector_input){s->index, (uint32_t)rows, NULL}, 1, 1);
}

/* The kept rows of the sets, indexed by merging. */
static void merge(vector_set *sets, size_t count, vector_set *out) {
    vector_input inputs[4];
    size_t rows = 0;
    for (size_t i = 0; i < count; i++) {
        inputs[i] = (vector_input){sets[i].index, (uint32_t)sets[i].rows, sets[i].dead};
        rows += sets[i].rows - bits_count(sets[i].dead, 0, sets[i].rows);
    }
    set_init(out, rows, DIMENSION);
    for (size_t i = 0, to = 0; i < count; i++)
        for (size_t row = 0; row < sets[i].rows; row++)
            if (!bit_get(sets[i].dead, row))
                memcpy(set_row(out, to++), set_row(&sets[i], row), DIMENSION * sizeof(float));
    set_seal(out, TYPE_FLOAT32, 0);
    set_index(out, quick, rows, inputs, count, 1);
    for (size_t i = 0; i < count; i++) set_free(&sets[i]);
}

static void a_range_that_drifts(void **state) {
    (void)state;
    vector_set s, late;
    vector_segment plan;
    float far[DIMENSION];
    for (size_t i = 0; i < DIMENSION; i++) far[i] = 2000 * random_normal(&seed);
    fill(&s, ROWS);
    for (size_t i = ROWS / 3 * DIMENSION; i < ROWS * DIMENSION; i++)
        s.values[i] += far[i % DIMENSION];
    set_seal(&s, TYPE_FLOAT32, 0);
    extend(&s, ROWS / 3);
    assert_recall(mean_recall(by_l2, QUERIES, NULL, &s, 1, &plan));
    assert_recall(mean_recall(by_l2, QUERIES, far, &s, 1, &plan));

    bits_fill(s.dead, 0, ROWS / 3, true);
    merge(&s, 1, &late);
    expect_recall(&late, by_l2, far, VECTOR_GRAPH_WALK);
    set_free(&late);
}

static void extension_keeps_the_old_links(void **state) {
    (void)state;
    vector_set s;
    fill(&s, ROWS);
    set_seal(&s, TYPE_FLOAT32, 0);
    extend(&s, ROWS / 6);
    expect_recall(&s, by_l2, NULL, VECTOR_GRAPH_WALK);

    vector_index *before = vector_index_ref(s.index);
    set_index(&s, quick, ROWS, &(vector_input){before, ROWS, NULL}, 1, 1);
    assert_memory_equal(before->links, s.index->links, ROWS * index_width(before, 0) * 4);
    vector_index_unref(before);
    set_free(&s);
}

/* Each round replaces a third of the rows, in a new segment that comes before or after the old. */
static void merging_survives_churn(void **state) {
    (void)state;
    vector_set sets[2][2];
    fill(&sets[0][0], ROWS);
    seal_and_index(&sets[0][0], UPW_METRIC_L2);
    for (size_t round = 0; round < 6; round++) {
        vector_set *old = &sets[round % 2][round % 2], *fresh = &sets[round % 2][1 - round % 2];
        vector_set *merged = &sets[1 - round % 2][1 - round % 2];
        random_rows(old->dead, old->rows, 0.33, &seed);
        fill(fresh, ROWS / 3);
        set_seal(fresh, TYPE_FLOAT32, 0);
        if (round % 3 == 0) set_index(fresh, quick, 100, NULL, 0, 1);
        merge(sets[round % 2], 2, merged);
    }
    expect_recall(&sets[0][0], by_l2, NULL, VECTOR_GRAPH_WALK);
    set_free(&sets[0][0]);
}

int main(int argc, char **argv) {
    seed = test_setting("UPWELL_SEED", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_metric_and_item_type),
        cmocka_unit_test(hamming),
        cmocka_unit_test_setup_teardown(filters_dead_rows_settings_and_ranges, make_large_set,
                                        free_large_set),
        cmocka_unit_test(segments_that_their_indexes_do_not_fit),
        cmocka_unit_test(copies_zeros_and_nulls),
        cmocka_unit_test(tiny_and_uniform_sets),
        cmocka_unit_test(extreme_values_spoil_nothing),
        cmocka_unit_test(tight_clusters_get_finer_codes),
        cmocka_unit_test(data_without_structure),
        cmocka_unit_test(clumps_larger_than_the_beam),
        cmocka_unit_test(a_range_that_drifts),
        cmocka_unit_test(extension_keeps_the_old_links),
        cmocka_unit_test(merging_survives_churn),
    };
    return RUN_TESTS(tests, argc, argv);
}
