/* Searches of stored vector indexes, which may read only the blocks that they have asked for.
 * check_search also holds every result to V1, V2 and V3. */
#include "index/vector/reads.h"
#include "support/old_graph.h"
#include "support/poisoned_blob.h"
#include "support/vectors.h"

enum { DIMENSION = 67, ROWS = 14000, QUERIES = 20, OFFSET = 64 };

static uint64_t seed = 3;
static blob_traffic traffic;

/* It has nulls, dead rows, copies of one vector and a vector without a code. */
static vector_set *shared_set(void) {
    static vector_set s;
    if (s.index) return &s;
    set_init(&s, ROWS, DIMENSION);
    set_fill(&s, &seed);
    for (size_t row = 100; row < ROWS; row += 7)
        memcpy(set_row(&s, row), set_row(&s, row % 100), DIMENSION * sizeof(float));
    set_row(&s, 11)[0] = INFINITY;
    random_rows(s.nulls, ROWS, 0.05, &seed);
    random_rows(s.dead, ROWS, 0.2, &seed);
    set_seal(&s, TYPE_FLOAT32, 0);
    set_index(&s, (vector_options){UPW_METRIC_L2}, ROWS, 1);
    return &s;
}

static int use_set(void **state) {
    *state = shared_set();
    return 0;
}

/* The same set, with an index of which nothing has been read. */
static vector_set cold_copy(const vector_set *s, slice stored, bool is_remote) {
    vector_set copy = *s;
    traffic = (blob_traffic){0};
    blob *b = poisoned_blob_new(stored, OFFSET, &traffic);
    b->is_remote = is_remote;
    OK(vector_index_open_lazily(b, OFFSET, &copy.index, &test_err));
    blob_unref(b);
    return copy;
}

/* The mean recall of first searches, and the most round trips that one took. */
static double cold_recall(vector_set *s, vector_query q, bool is_remote, vector_segment *plan,
                          size_t *round_trips) {
    double sum = 0;
    float values[DIMENSION];
    q.values = values;
    q.dimension = DIMENSION;
    *round_trips = 0;
    for (size_t i = 0; i < QUERIES; i++) {
        random_embedding(&seed, values, DIMENSION);
        vector_set cold = cold_copy(s, vector_index_bytes(s->index), is_remote);
        sum += check_search(q, 10, &cold, 1, plan);
        *round_trips = MAX(*round_trips, traffic.round_trips);
        vector_index_unref(cold.index);
    }
    return sum / QUERIES;
}

static void opening_reads_only_the_head(void **state) {
    vector_set *s = *state, cold = cold_copy(s, vector_index_bytes(s->index), true);
    size_t head = vector_index_head_bytes(s->index);
    assert_true(head < vector_index_bytes(s->index).size / 10);
    assert_in_range(traffic.bytes, head, head + (size_t)2 * BLOB_BLOCK_BYTES);
    assert_in_range(
        vector_index_expected_head_bytes(&(vector_options){UPW_METRIC_L2}, &s->field, ROWS), head,
        head + head / 4);
    vector_index_unref(cold.index);
}

static void a_remote_search_reads_lists_in_few_rounds_and_no_codes(void **state) {
    vector_segment plan;
    size_t round_trips;
    assert_true(cold_recall(*state, (vector_query){0}, true, &plan, &round_trips) >= 0.95);
    assert_int_equal(plan.method, VECTOR_LIST_SCAN);
    assert_int_equal(plan.codes_compared, 0);
    assert_in_range(plan.rows_measured, 10, ROWS / 20);
    assert_in_range(round_trips, 3, 7); /* With the header, the head, duplicates and `uncoded`. */
}

static void filters_and_ranges_keep_their_recall(void **state) {
    static const double shares[] = {0.5, 0.1, 0.02};
    vector_set *s = *state;
    vector_segment plan;
    size_t round_trips;
    s->filtered = true;
    for (size_t i = 0; i < 4 * COUNT_OF(shares); i++) {
        random_rows(s->passing, ROWS, shares[i / 4], &seed);
        s->lazily = i & 1;
        assert_true(cold_recall(s, (vector_query){0}, i & 2, &plan, &round_trips) >= 0.95);
        assert_in_range(round_trips, 0, 8);
    }
    s->filtered = s->lazily = false;
    vector_query range = {.has_lower = true, .lower = 20, .has_upper = true, .upper = 1000};
    assert_true(cold_recall(s, range, true, &plan, &round_trips) >= 0.95);
}

static void a_local_search_is_that_of_a_loaded_index(void **state) {
    vector_set *s = *state, cold = cold_copy(s, vector_index_bytes(s->index), false);
    vector_query q = {.values = set_row(s, 5), .dimension = DIMENSION};
    vector_segment lazy, loaded;
    assert_true(check_search(q, 10, &cold, 1, &lazy) == check_search(q, 10, s, 1, &loaded));
    assert_int_equal(lazy.codes_compared, loaded.codes_compared);
    assert_int_equal(lazy.signs_compared, loaded.signs_compared);
    assert_true(traffic.bytes < vector_index_bytes(s->index).size);
    vector_index_unref(cold.index);
}

static void searches_make_an_index_hot(void **state) {
    vector_set *s = *state, cold = cold_copy(s, vector_index_bytes(s->index), true);
    vector_segment plan;
    assert_false(vector_index_is_hot(cold.index));
    mean_recall((vector_query){0}, 3, NULL, &cold, 1, &plan);
    assert_true(vector_index_is_hot(cold.index));
    OK(blob_need_all(cold.index->source, &test_err));
    mean_recall((vector_query){0}, 1, NULL, &cold, 1, &plan);
    assert_int_not_equal(plan.codes_compared, 0);
    vector_index_unref(cold.index);
}

static void a_failed_fetch_fails_the_search(void **state) {
    vector_set *s = *state, cold = cold_copy(s, vector_index_bytes(s->index), true);
    vector_segment segment = set_segment(&cold);
    vector_query q = {.values = set_row(s, 5), .dimension = DIMENSION};
    top_hits top = {.k = 10};
    traffic.failure = UPW_IO;
    FAILS(vector_search(&q, &segment, 1, &top, &test_err), UPW_IO, "the fetch failed");
    mem_free(top.hits.at);
    vector_index_unref(cold.index);
}

static void a_graph_of_the_first_release_is_read_whole(void **state) {
    (void)state;
    vector_set s;
    vector_segment plan;
    set_init(&s, 2500, 16);
    set_fill(&s, &seed);
    set_seal(&s, TYPE_FLOAT32, 0);
    set_index(&s, (vector_options){UPW_METRIC_L2}, s.rows, 1);
    buffer *old = as_old_graph(s.index);
    vector_set cold = cold_copy(&s, buffer_slice(old), true);
    assert_int_equal(traffic.bytes, OFFSET + old->size);
    assert_true(mean_recall((vector_query){0}, 5, NULL, &cold, 1, &plan) >= 0.9);
    vector_index_unref(cold.index);
    buffer_unref(old);
    set_free(&s);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(opening_reads_only_the_head, use_set),
        cmocka_unit_test_setup(a_remote_search_reads_lists_in_few_rounds_and_no_codes, use_set),
        cmocka_unit_test_setup(filters_and_ranges_keep_their_recall, use_set),
        cmocka_unit_test_setup(a_local_search_is_that_of_a_loaded_index, use_set),
        cmocka_unit_test_setup(searches_make_an_index_hot, use_set),
        cmocka_unit_test_setup(a_failed_fetch_fails_the_search, use_set),
        cmocka_unit_test(a_graph_of_the_first_release_is_read_whole),
    };
    return RUN_TESTS(tests, argc, argv);
}
