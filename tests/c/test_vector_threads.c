/* Building a vector index on several threads, and searching one from several. */
#include "base/parallel.h"
#include "base/thread.h"
#include "support/vectors.h"

enum { ROWS = 2500, DIMENSION = 24, THREADS = 4 };

static const vector_options options = {.m = 8, .ef_construction = 32};

static upw_status find_own_row(void *context, size_t row, unsigned worker, upw_error *err) {
    (void)worker;
    vector_set *s = context;
    vector_segment segment = {.mask.rows = ROWS, .vectors = s->column};
    segment.index = vector_index_ref(s->index);
    top_hits top = {.k = 1};
    vector_query q = {.values = set_row(s, row), .dimension = DIMENSION, .ef = 40};
    upw_status rc = vector_search(&q, &segment, 1, &top, err);
    if (rc == UPW_OK && (segment.method != VECTOR_GRAPH_WALK || top.hits.at[0].row != row))
        rc = FAIL(err, UPW_NOT_FOUND, "no walk found row %zu", row);
    vector_index_unref(segment.index);
    mem_free(top.hits.at);
    return rc;
}

static void expect_good_index(vector_set *s) {
    vector_segment plan;
    assert_true(mean_recall((vector_query){0}, 30, NULL, s, 1, &plan) >= 0.95);
    OK(parallel_for(THREADS, 100, find_own_row, s, &test_err));
}

static void builds_and_merges(void **state) {
    (void)state;
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    vector_set old, merged;
    set_init(&old, ROWS, DIMENSION);
    set_fill(&old, &seed);
    set_seal(&old, TYPE_FLOAT32, 300);
    set_index(&old, options, ROWS, NULL, 0, THREADS);
    expect_good_index(&old);

    random_rows(old.dead, ROWS, 0.4, &seed);
    set_init(&merged, ROWS, DIMENSION);
    set_fill(&merged, &seed);
    uint32_t kept = 0;
    for (size_t row = 0; row < ROWS; row++)
        if (!bit_get(old.dead, row))
            memcpy(set_row(&merged, kept++), set_row(&old, row), DIMENSION * sizeof(float));
    set_seal(&merged, TYPE_FLOAT32, 0);
    vector_input inputs[] = {{old.index, ROWS, old.dead}, {.rows = ROWS - kept}};
    set_index(&merged, options, ROWS, inputs, 2, THREADS);
    expect_good_index(&merged);
    set_free(&old);
    set_free(&merged);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(builds_and_merges)};
    return RUN_TESTS(tests, argc, argv);
}
