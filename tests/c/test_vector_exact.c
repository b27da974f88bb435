/* Exact vector search, against the double-precision model. */
#include "base/cpu.h"
#include "support/vectors.h"

enum { SETS = 3, MAX_DIMENSIONS = 150 };

static void random_values(float *out, size_t count, type_id item, uint64_t *seed) {
    for (size_t i = 0; i < count; i++)
        out[i] = item == TYPE_UINT8 ? (float)random_below(seed, 256) : random_normal(seed);
}

static void random_set(vector_set *s, size_t dimension, type_id item, uint64_t *seed) {
    static const double shares[] = {0, 0.02, 0.5, 1};
    set_init(s, random_below(seed, 600), dimension);
    random_values(s->values, s->rows * dimension, item, seed);
    if (s->rows) memset(set_row(s, random_below(seed, s->rows)), 0, dimension * sizeof(float));
    random_rows(s->nulls, s->rows, shares[random_below(seed, 3)], seed);
    random_rows(s->dead, s->rows, shares[random_below(seed, 4)], seed);
    random_rows(s->passing, s->rows, shares[random_below(seed, 4)], seed);
    s->filtered = random_below(seed, 2);
    set_seal(s, item, random_below(seed, 2) ? 0 : 1 + random_below(seed, 200));
}

static void agrees_with_the_model(void **state) {
    (void)state;
    static const type_id items[] = {TYPE_FLOAT32, TYPE_FLOAT16, TYPE_FLOAT64, TYPE_UINT8};
    static const size_t ks[] = {0, 1, 10, 100, SIZE_MAX};
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    simd_level best = cpu_level();
    for (size_t round = 0; round < test_setting("UPWELL_ROUNDS", 120); round++) {
        cpu_force_level(round % 3 ? best : SIMD_SCALAR);
        type_id item = items[round % 4];
        size_t dimension = 1 + random_below(&seed, MAX_DIMENSIONS);
        vector_set sets[SETS];
        vector_segment plans[SETS];
        for (size_t i = 0; i < SETS; i++) random_set(&sets[i], dimension, item, &seed);
        float values[MAX_DIMENSIONS];
        random_values(values, dimension, item, &seed);
        vector_query q = {.values = values, .dimension = dimension};
        q.metric = (upw_metric)(1 + random_below(&seed, item == TYPE_UINT8 ? 4 : 3));
        assert_true(check_search(q, ks[round % 5], sets, SETS, plans) == 1);
        for (size_t i = 0; i < SETS; i++) set_free(&sets[i]);
    }
    cpu_force_level(best);
}

static void make_set(vector_set *s, const float (*rows)[2], size_t count) {
    set_init(s, count, 2);
    memcpy(s->values, rows, count * sizeof *rows);
    set_seal(s, TYPE_FLOAT32, 0);
}

static void ranges_include_their_lower_end_only(void **state) {
    (void)state;
    static const float rows[][2] = {{0, 0}, {1, 0}, {2, 0}, {3, 0}, {INFINITY, 0}};
    static const float ends[] = {-INFINITY, 0, 1, 2, 4, 9, INFINITY};
    vector_set s;
    vector_segment plan;
    make_set(&s, rows, COUNT_OF(rows));
    vector_query q = {.values = rows[0], .dimension = 2, .metric = UPW_METRIC_L2};
    for (size_t lower = 0; lower <= COUNT_OF(ends); lower++)
        for (size_t upper = 0; upper <= COUNT_OF(ends); upper++) {
            if ((q.has_lower = lower < COUNT_OF(ends))) q.lower = ends[lower];
            if ((q.has_upper = upper < COUNT_OF(ends))) q.upper = ends[upper];
            assert_true(check_search(q, 10, &s, 1, &plan) == 1);
        }
    set_free(&s);
}

static void cosine_copes_with_any_length(void **state) {
    (void)state;
    static const float rows[][2] = {{0, 0},  {1e-40f, 0},     {3e38f, 3e38f}, {-1e-25f, 2e-25f},
                                    {-2, 0}, {1e20f, -2e20f}, {NAN, 0},       {INFINITY, 1}};
    vector_set s;
    vector_segment plan;
    make_set(&s, rows, COUNT_OF(rows));
    for (size_t i = 0; i < 6; i++) {
        vector_query q = {.values = rows[i], .dimension = 2, .metric = UPW_METRIC_COSINE};
        assert_true(check_search(q, 10, &s, 1, &plan) == 1);
    }
    set_free(&s);
}

static void bad_queries_are_refused(void **state) {
    (void)state;
    static const float rows[][2] = {{1, 0}, {0, NAN}};
    vector_set set;
    make_set(&set, rows, 2);
    vector_segment s[2] = {{.mask.rows = 5}, set_segment(&set)};
    top_hits top = {.k = 2};
    vector_query q = {.values = rows[0], .dimension = 1};
    FAILS(vector_search(&q, s, 2, &top, &test_err), UPW_INVALID, "column 'v' has 2");
    q = (vector_query){.values = rows[1], .dimension = 2};
    FAILS(vector_search(&q, s, 2, &top, &test_err), UPW_INVALID, "value 1");
    q = (vector_query){.values = rows[0], .dimension = 2, .metric = UPW_METRIC_HAMMING};
    FAILS(vector_search(&q, s, 2, &top, &test_err), UPW_INVALID, "needs uint8");
    q = (vector_query){.values = rows[0], .dimension = 2, .has_upper = true, .upper = NAN};
    FAILS(vector_search(&q, s, 2, &top, &test_err), UPW_INVALID, "NaN");

    q.has_upper = false;
    OK(vector_search(&q, s, 2, &top, &test_err));
    assert_int_equal(top.hits.count, 1);
    assert_int_equal(top.hits.at[0].segment, 1);
    assert_int_equal(s[0].method, VECTOR_SKIPPED);
    assert_int_equal(s[1].method, VECTOR_EXACT_SCAN);
    mem_free(top.hits.at);
    set_free(&set);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_the_model),
        cmocka_unit_test(ranges_include_their_lower_end_only),
        cmocka_unit_test(cosine_copes_with_any_length),
        cmocka_unit_test(bad_queries_are_refused),
    };
    return RUN_TESTS(tests, argc, argv);
}
