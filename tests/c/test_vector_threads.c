/* Building a vector index on several threads, and searching with several. */
#include "base/parallel.h"
#include "support/vectors.h"

enum { ROWS = 14000, DIMENSION = 24, THREADS = 4 };

static upw_status find_own_row(void *context, size_t row, unsigned worker, upw_error *err) {
    (void)worker;
    vector_set *s = context;
    const vector_index *index = s->index;
    vector_segment segment = {.mask.rows = ROWS, .vectors = s->column, &index, 1};
    top_hits top = {.k = 1};
    vector_query q = {.values = set_row(s, row), .dimension = DIMENSION};
    upw_status rc = vector_search(&q, &segment, 1, &top, err);
    if (rc == UPW_OK && (segment.method != VECTOR_LIST_SCAN || top.hits.at[0].row != row))
        rc = FAIL(err, UPW_NOT_FOUND, "no list gave row %zu", row);
    mem_free(top.hits.at);
    return rc;
}

static void threads_build_the_same_index_and_share_it(void **state) {
    (void)state;
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    vector_set s;
    set_init(&s, ROWS, DIMENSION);
    set_fill(&s, &seed);
    set_seal(&s, TYPE_FLOAT32, 300);
    set_index(&s, (vector_options){0}, ROWS, 1);
    vector_index *alone = vector_index_ref(s.index);
    set_index(&s, (vector_options){0}, ROWS, THREADS);
    assert_true(slice_equal(vector_index_bytes(alone), vector_index_bytes(s.index)));
    OK(parallel_for(THREADS, 100, find_own_row, &s, &test_err));
    vector_index_unref(alone);
    set_free(&s);
}

static void an_exact_scan_is_shared_out(void **state) {
    (void)state;
    enum { WIDE = 512, EACH = 2000 };
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    vector_set sets[2];
    vector_segment plans[2];
    for (size_t i = 0; i < 2; i++) {
        set_init(&sets[i], EACH, WIDE);
        set_fill(&sets[i], &seed);
        random_rows(sets[i].dead, EACH, 0.1, &seed);
        set_seal(&sets[i], TYPE_FLOAT32, i ? 300 : 0);
    }
    assert_true(mean_recall((vector_query){.threads = THREADS}, 3, NULL, sets, 2, plans) == 1);
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(plans[i].rows_measured, mask_admitted(&plans[i].mask));
        set_free(&sets[i]);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_build_the_same_index_and_share_it),
                                       cmocka_unit_test(an_exact_scan_is_shared_out)};
    return RUN_TESTS(tests, argc, argv);
}
