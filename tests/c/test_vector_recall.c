/* Indexed vector search: its plans and its recall, on awkward data and as that data changes.
 * check_search also holds every result to V1, V2 and V3. */
#include "base/cpu.h"
#include "index/vector/index.h"
#include "support/old_graph.h"
#include "support/vectors.h"

enum { DIMENSION = 67, ROWS = 3000, QUERIES = 25, K = 10 };

static const vector_options for_l2 = {.metric = UPW_METRIC_L2};
static const vector_query by_l2 = {.metric = UPW_METRIC_L2, .dimension = DIMENSION};

static uint64_t seed;

#define assert_recall(recall) assert_in_range((uint64_t)(1000 * (recall)), 950, 1000)

static void fill(vector_set *s, size_t rows) {
    set_init(s, rows, DIMENSION);
    set_fill(s, &seed);
}

static void seal_and_index(vector_set *s, upw_metric metric) {
    set_seal(s, TYPE_FLOAT32, 0);
    set_index(s, (vector_options){metric}, s->rows, 1);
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
        set_index(&s, (vector_options){metric}, ROWS, 1);
        expect_recall(&s, (vector_query){.metric = metric}, NULL, VECTOR_LIST_SCAN);
        expect_recall(&s, (vector_query){.metric = metric % 3 + 1}, NULL, VECTOR_EXACT_SCAN);
        simd_level best = cpu_level();
        cpu_force_level(SIMD_SCALAR);
        expect_recall(&s, (vector_query){.metric = metric}, NULL, VECTOR_LIST_SCAN);
        cpu_force_level(best);
        set_free(&s);
    }
}

static void hamming(void **state) {
    (void)state;
    enum { BYTES = 29 };
    vector_set s;
    vector_segment plan;
    set_init(&s, 2 * ROWS, BYTES);
    for (size_t row = 0; row < s.rows; row++) {
        float signs[8 * BYTES];
        random_embedding(&seed, signs, COUNT_OF(signs));
        for (size_t i = 0; i < COUNT_OF(signs); i++)
            set_row(&s, row)[i / 8] += (float)((signs[i] > 0) << i % 8);
    }
    random_rows(s.dead, ROWS, 0.2, &seed);
    set_seal(&s, TYPE_UINT8, 0);
    set_index(&s, (vector_options){0}, s.rows, 1);
    assert_recall(own_recall(&s, UPW_METRIC_HAMMING, 200, &plan));
    assert_int_equal(plan.method, VECTOR_LIST_SCAN);
    set_free(&s);
}

static int make_large_set(void **state) {
    static vector_set large;
    fill(&large, 14000); /* Enough for its centroids to be in groups. */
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
    } cases[] = {{0.5, VECTOR_LIST_SCAN}, {0.01, VECTOR_CODE_SCAN}, {0.001, VECTOR_EXACT_SCAN}};
    s->filtered = true;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        random_rows(s->passing, s->rows, cases[i].share, &seed);
        bit_set(s->passing, 0);
        s->lazily = false;
        expect_recall(s, by_l2, NULL, cases[i].method);
        /* Only a wide filter stays pending. */
        vector_segment plan;
        s->lazily = true;
        assert_recall(mean_recall(by_l2, QUERIES / 2, NULL, s, 1, &plan));
        assert_true(plan.rows_tested > 0 && (i == 0 || !plan.filter_is_pending));
    }
    /* A filter that follows the data, and so rejects all that is near many queries. */
    vector_segment plan;
    memset(s->passing, 0, bit_bytes(s->rows));
    for (size_t row = 0; row < s->rows; row++)
        if (set_row(s, row)[0] > 0.3f) bit_set(s->passing, row);
    assert_recall(mean_recall(by_l2, QUERIES, NULL, s, 1, &plan));
    s->lazily = false;
    assert_recall(mean_recall(by_l2, QUERIES, NULL, s, 1, &plan));
    s->filtered = false;
}

static void check_dead_rows(vector_set *s) {
    random_rows(s->dead, s->rows, 0.67, &seed);
    expect_recall(s, by_l2, NULL, VECTOR_LIST_SCAN);
    random_rows(s->dead, s->rows, 0.99, &seed);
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
    assert_true(wide.signs_compared > 2 * narrow.signs_compared);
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

/* Each target is reached, and a lower one is cheaper. */
static void check_target_recalls(vector_set *s) {
    static const double targets[] = {0.8, 0.95, 0.99};
    double before = 0;
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        vector_query q = by_l2;
        vector_segment plan;
        q.recall = targets[i];
        double recall = mean_recall(q, 2 * QUERIES, NULL, s, 1, &plan);
        assert_true(recall >= targets[i] - 0.01 && recall > before);
        before = recall;
    }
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
    check_target_recalls(*state);
    check_ranges(*state);
}

static void segments_that_their_indexes_do_not_fit(void **state) {
    (void)state;
    vector_set sets[4];
    vector_segment plans[4];
    for (size_t i = 0; i < 4; i++) {
        fill(&sets[i], i ? 700 : 50);
        set_seal(&sets[i], TYPE_FLOAT32, i == 3 ? 64 : 0);
        if (i) set_index(&sets[i], for_l2, i == 1 ? 450 : 700, 1);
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
        fill(&s, 6000);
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
        assert_recall(own_recall(&s, metric, 267, &plan));
        s.filtered = s.lazily = true;
        random_rows(s.passing, s.rows, 0.5, &seed);
        assert_recall(own_recall(&s, metric, 267, &plan));
        q.has_lower = true;
        q.lower = 1;
        assert_recall(mean_recall(q, 5, NULL, &s, 1, &plan));
        set_free(&s);
    }
}

static void tiny_and_uniform_sets(void **state) {
    (void)state;
    static const size_t sizes[] = {0, 1, 2, 40, 600, 2100};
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
    expect_recall(&s, by_l2, NULL, VECTOR_LIST_SCAN);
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

static void clumps_of_near_copies(void **state) {
    (void)state;
    enum { CLUMPS = 200, COPIES = 25 };
    vector_set s;
    fill(&s, CLUMPS * COPIES);
    for (size_t i = CLUMPS * DIMENSION; i < s.rows * DIMENSION; i++)
        s.values[i] = s.values[i % (CLUMPS * DIMENSION)] + 0.05f * random_normal(&seed);
    set_seal(&s, TYPE_FLOAT32, 0);
    set_index(&s, (vector_options){0}, s.rows, 1);
    vector_segment plan;
    assert_recall(mean_recall(by_l2, 4 * QUERIES, NULL, &s, 1, &plan));
    set_free(&s);
}

/* Each row is a slight change of the one before, so the table's own rows are very easy queries. */
static void rows_that_arrive_with_their_relatives(void **state) {
    (void)state;
    enum { FAMILY = 12 };
    vector_set s;
    fill(&s, 12000);
    for (size_t i = 0; i < s.rows * DIMENSION; i++)
        if (i / DIMENSION % FAMILY)
            s.values[i] = s.values[i - DIMENSION] + 0.1f * random_normal(&seed);
    seal_and_index(&s, UPW_METRIC_L2);
    vector_segment plan;
    assert_recall(mean_recall(by_l2, 4 * QUERIES, NULL, &s, 1, &plan));
    set_free(&s);
}

/* The later rows lie far from the earlier, and have an index of their own or share one. */
static void a_range_that_drifts(void **state) {
    (void)state;
    vector_set s;
    vector_segment plan;
    float far[DIMENSION];
    for (size_t i = 0; i < DIMENSION; i++) far[i] = 2000 * random_normal(&seed);
    fill(&s, 2 * ROWS);
    for (size_t i = ROWS * DIMENSION; i < s.rows * DIMENSION; i++)
        s.values[i] += far[i % DIMENSION];
    random_rows(s.nulls, s.rows, 0.1, &seed);
    seal_and_index(&s, UPW_METRIC_L2);
    for (int split = 0; split < 2; split++) {
        if (split) set_index(&s, for_l2, ROWS, 1);
        if (split) set_index_rest(&s, for_l2);
        assert_recall(mean_recall(by_l2, QUERIES / 2, NULL, &s, 1, &plan));
        assert_recall(mean_recall(by_l2, QUERIES / 2, far, &s, 1, &plan));
    }
    assert_int_equal(plan.method, VECTOR_LIST_SCAN);
    assert_in_range(plan.rows_measured, K, 10 * K);
    set_free(&s);
}

/* Codes cannot order the rows within a group, so its lists have them at random. */
static void groups_that_lie_far_apart(void **state) {
    (void)state;
    enum { NARROW = 16 };
    vector_set s;
    vector_segment plan;
    float far[NARROW];
    set_init(&s, 40000, NARROW);
    set_fill(&s, &seed);
    for (size_t i = 0; i < NARROW; i++) far[i] = 200 * random_normal(&seed);
    for (size_t i = 0; i < s.rows * NARROW; i++)
        s.values[i] += i / NARROW % 2 ? far[i % NARROW] : 0;
    seal_and_index(&s, UPW_METRIC_L2);
    assert_recall(mean_recall(by_l2, QUERIES / 2, far, &s, 1, &plan));
    assert_int_equal(plan.method, VECTOR_EXACT_SCAN);
    set_free(&s);
}

/* Their nearest rows are the furthest out in some direction, and lie all over the lists. */
static void queries_unlike_the_rows(void **state) {
    (void)state;
    for (upw_metric metric = UPW_METRIC_COSINE; metric <= UPW_METRIC_DOT; metric++) {
        vector_set s;
        vector_segment plan;
        fill(&s, 10000);
        for (size_t i = 0; i < s.rows * DIMENSION; i++)
            s.values[i] = fmaxf(s.values[i] + 1, 0) / 1000;
        seal_and_index(&s, metric);
        double sum = 0;
        for (size_t i = 0; i < DIMENSION; i += 2) {
            float axis[DIMENSION] = {0};
            axis[i] = 1;
            sum += check_search((vector_query){axis, NULL, DIMENSION, metric}, K, &s, 1, &plan);
        }
        assert_recall(sum / (DIMENSION + 1) * 2);
        set_free(&s);
    }
}

static void zeros_of_either_sign_are_copies(void **state) {
    (void)state;
    vector_set s;
    fill(&s, ROWS);
    for (size_t i = 0; i < s.rows * DIMENSION; i++) s.values[i] *= (float)(i / DIMENSION % 2);
    seal_and_index(&s, UPW_METRIC_L2);
    assert_int_equal(s.index->header.duplicate_count, ROWS / 2 - 1);
    set_free(&s);
}

static void a_graph_of_the_first_release_is_walked(void **state) {
    (void)state;
    vector_set s;
    fill(&s, 4000);
    for (size_t row = 50; row < s.rows; row += 50)
        memcpy(set_row(&s, row), set_row(&s, row - 7), DIMENSION * sizeof(float));
    random_rows(s.nulls, s.rows, 0.02, &seed);
    random_rows(s.dead, s.rows, 0.05, &seed);
    seal_and_index(&s, UPW_METRIC_L2);
    buffer *old = as_old_graph(s.index);
    vector_index_unref(s.index);
    OK(vector_index_open(old, 0, &s.index, &test_err));
    OK(vector_index_check(s.index, s.column, 0, &test_err));
    assert_true(vector_index_is_outdated(s.index));
    expect_recall(&s, by_l2, NULL, VECTOR_GRAPH_WALK);
    s.filtered = s.lazily = true;
    random_rows(s.passing, s.rows, 0.1, &seed);
    expect_recall(&s, by_l2, NULL, VECTOR_CODE_SCAN);
    buffer_unref(old);
    set_free(&s);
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
        cmocka_unit_test(clumps_of_near_copies),
        cmocka_unit_test(rows_that_arrive_with_their_relatives),
        cmocka_unit_test(a_range_that_drifts),
        cmocka_unit_test(groups_that_lie_far_apart),
        cmocka_unit_test(queries_unlike_the_rows),
        cmocka_unit_test(zeros_of_either_sign_are_copies),
        cmocka_unit_test(a_graph_of_the_first_release_is_walked),
    };
    return RUN_TESTS(tests, argc, argv);
}
