/* The vector index as stored bytes, and its build when things go wrong. */
#include <stdlib.h>

#include "index/vector/index.h"
#include "support/old_graph.h"
#include "support/vectors.h"

enum { ROWS = 2600, DIMENSION = 70 };

static const vector_options small = {.metric = UPW_METRIC_L2, .m = 4, .ef_construction = 12};
static const build_control alone = {.threads = 1};

/* With nulls, duplicates, a row that has no code, and dead rows. */
static int make_set(void **state) {
    static vector_set s;
    uint64_t seed = 5;
    set_init(&s, ROWS, DIMENSION);
    set_fill(&s, &seed);
    for (size_t row = 9; row < ROWS; row += 9)
        memcpy(set_row(&s, row), set_row(&s, row % 4), DIMENSION * sizeof(float));
    set_row(&s, 11)[0] = INFINITY;
    random_rows(s.nulls, ROWS, 0.05, &seed);
    random_rows(s.dead, ROWS, 0.1, &seed);
    set_seal(&s, TYPE_FLOAT32, 128);
    set_index(&s, small, ROWS, 1);
    *state = &s;
    return 0;
}

static int make_graph(void **state) {
    make_set(state);
    vector_set *s = *state;
    buffer *old = as_old_graph(s->index);
    vector_index_unref(s->index);
    OK(vector_index_open(old, 0, &s->index, &test_err));
    buffer_unref(old);
    return 0;
}

/* The least that has its centroids in groups. */
static int make_grouped_set(void **state) {
    static vector_set s;
    uint64_t seed = 5;
    set_init(&s, 13000, 4);
    set_fill(&s, &seed);
    set_seal(&s, TYPE_FLOAT32, 0);
    set_index(&s, small, s.rows, 1);
    assert_true(s.index->groups.count > 1);
    *state = &s;
    return 0;
}

static int free_set(void **state) {
    set_free(*state);
    return 0;
}

static void options_are_checked(void **state) {
    const vector_set *s = *state;
    vector_options defaults = {0}, spelled = {UPW_METRIC_L2, 16, 0};
    OK(vector_options_check(&defaults, &s->field, &test_err));
    OK(vector_options_check(&spelled, &s->field, &test_err));
    assert_int_equal(vector_options_fingerprint(&defaults), vector_options_fingerprint(&spelled));
    assert_int_not_equal(vector_options_fingerprint(&defaults), vector_options_fingerprint(&small));
    FAILS(vector_options_check(&(vector_options){.m = 1}, &s->field, &test_err), UPW_INVALID,
          "m is 1");
    FAILS(vector_options_check(&(vector_options){.ef_construction = 1 << 20}, &s->field, &test_err),
          UPW_INVALID, "ef_construction");
    FAILS(vector_options_check(&(vector_options){.metric = 9}, &s->field, &test_err), UPW_INVALID,
          "metric 9");
    FAILS(vector_options_check(&defaults, s->field.children, &test_err), UPW_INVALID,
          "not a vector");
}

/* A segment of deletions is like this. */
static void null_rows_at_the_end_take_no_room(void **state) {
    const vector_set *whole = *state;
    vector_set s;
    uint64_t seed = 6;
    set_init(&s, ROWS, DIMENSION);
    set_fill(&s, &seed);
    for (size_t row = 20; row < ROWS; row++) bit_set(s.nulls, row);
    set_seal(&s, TYPE_FLOAT32, 128);
    set_index(&s, small, ROWS, 1);
    assert_int_equal(vector_index_rows(s.index), ROWS);
    assert_true(vector_index_bytes(s.index).size < vector_index_bytes(whole->index).size / 8);
    set_free(&s);
}

enum { SPREAD = 20 };

/* `sparse` gets the vectors of `dense`, each after SPREAD - 1 nulls. */
static void make_dense_and_sparse(vector_set *dense, vector_set *sparse, size_t count) {
    uint64_t seed = 7;
    set_init(dense, count, 16);
    set_fill(dense, &seed);
    memcpy(set_row(dense, 40), set_row(dense, 3), 16 * sizeof(float));
    set_row(dense, 11)[0] = 1e12f;
    set_init(sparse, count * SPREAD, 16);
    bits_fill(sparse->nulls, 0, sparse->rows, true);
    for (size_t i = 0; i < count; i++) {
        memcpy(set_row(sparse, i * SPREAD + SPREAD - 1), set_row(dense, i), 16 * sizeof(float));
        bit_clear(sparse->nulls, i * SPREAD + SPREAD - 1);
    }
    set_seal(dense, TYPE_FLOAT32, 0);
    set_seal(sparse, TYPE_FLOAT32, 700);
}

static void null_rows_among_vectors_take_no_room(void **state) {
    (void)state;
    enum { COUNT = 2560 };
    vector_set dense, sparse;
    make_dense_and_sparse(&dense, &sparse, COUNT);
    set_index(&dense, small, dense.rows, 1);
    set_index(&sparse, small, sparse.rows, 1);
    slice plain = vector_index_bytes(dense.index), mapped = vector_index_bytes(sparse.index);
    assert_int_equal(vector_index_rows(sparse.index), sparse.rows);
    assert_int_equal(mapped.size, plain.size + COUNT * sizeof(uint32_t));

    vector_segment plan;
    uint64_t seed = 8;
    random_rows(sparse.dead, sparse.rows, 0.1, &seed);
    assert_true(mean_recall((vector_query){.ef = 40}, 5, NULL, &sparse, 1, &plan) >= 0.9);
    assert_int_equal(plan.method, VECTOR_LIST_SCAN);
    /* A duplicate is found through its first copy, and a vector without a code at all. */
    for (size_t id = 3; id <= 11; id += 8) {
        vector_query q = {.values = set_row(&dense, id), .dimension = 16, .ef = 40};
        bit_clear(sparse.dead, 40 * SPREAD + SPREAD - 1);
        bit_set(sparse.dead, 3 * SPREAD + SPREAD - 1);
        assert_true(check_search(q, 1, &sparse, 1, &plan) == 1);
    }

    /* A filter, in a snapshot that lacks the index's last rows. */
    sparse.rows -= 10 * SPREAD + 3;
    sparse.filtered = true;
    random_rows(sparse.passing, sparse.rows, 0.05, &seed);
    assert_true(mean_recall((vector_query){0}, 5, NULL, &sparse, 1, &plan) >= 0.95);
    assert_int_equal(plan.method, VECTOR_CODE_SCAN);
    size_t passing = 0;
    for (size_t row = 0; row < sparse.rows; row++)
        passing += bit_get(sparse.passing, row) && !bit_get(sparse.nulls, row);
    assert_int_equal(plan.codes_compared, passing);
    set_free(&dense);
    set_free(&sparse);
}

static void a_column_of_nulls_has_an_empty_index(void **state) {
    (void)state;
    vector_set s;
    vector_segment plan;
    set_init(&s, ROWS, DIMENSION);
    bits_fill(s.nulls, 0, ROWS, true);
    set_seal(&s, TYPE_FLOAT32, 128);
    set_index(&s, small, ROWS, 1);
    assert_int_equal(s.index->header.count, 0);
    assert_true(mean_recall((vector_query){0}, 1, NULL, &s, 1, &plan) == 1);
    assert_int_equal(plan.rows_measured + plan.codes_compared, 0);
    set_free(&s);
}

static void opens_at_any_offset(void **state) {
    vector_set s = *(vector_set *)*state;
    slice stored = vector_index_bytes(s.index);
    vector_segment plan;
    double recall = mean_recall((vector_query){0}, 3, NULL, &s, 1, &plan);
    for (size_t offset = 1; offset <= 64; offset *= 4) {
        buffer *file;
        OK(buffer_new(offset + stored.size, &file, &test_err));
        memcpy(file->data + offset, stored.data, stored.size);
        FAILS(vector_index_open(file, file->size + 1, &s.index, &test_err), UPW_CORRUPT, "header");
        OK(vector_index_open(file, offset, &s.index, &test_err));
        assert_int_equal(vector_index_bytes(s.index).data == file->data + offset, offset % 8 == 0);
        buffer_unref(file);
        assert_int_equal(vector_index_rows(s.index), ROWS);
        assert_true(mean_recall((vector_query){0}, 3, NULL, &s, 1, &plan) == recall);
        vector_index_unref(s.index);
    }
}

static upw_status search(vector_set *s, const vector_index *index, vector_query q) {
    vector_segment segment = set_segment(s);
    segment.parts = &index;
    q.values = set_row(s, 1);
    q.dimension = s->dimension;
    top_hits top = {.k = 5};
    upw_status rc = vector_search(&q, &segment, 1, &top, &test_err);
    for (size_t i = 0; i < top.hits.count; i++)
        assert_true(mask_admits(&segment.mask, top.hits.at[i].row));
    mem_free(top.hits.at);
    return rc;
}

static upw_status search_every_way(vector_set *s, const vector_index *index) {
    TRY(search(s, index, (vector_query){0}));
    TRY(search(s, index, (vector_query){.ef = 20}));
    return search(s, index,
                  (vector_query){.has_lower = true, .lower = 1, .has_upper = true, .upper = 9});
}

static upw_status build_and_search(void *context) {
    vector_set *s = context;
    buffer *built;
    vector_index *rebuilt = NULL;
    TRY(vector_index_build(&small, s->column, 0, s->rows, &alone, &built, &test_err));
    upw_status rc = vector_index_open(built, 0, &rebuilt, &test_err);
    buffer_unref(built);
    if (rc == UPW_OK) rc = search_every_way(s, rebuilt);
    vector_index_unref(rebuilt);
    return rc;
}

static void damage(buffer *b, uint64_t *seed) {
    static const uint32_t words[] = {0,          1,          ROWS - 1,   ROWS,
                                     0x7f800000, 0x7fc00000, 0xff7fffff, UINT32_MAX};
    if (random_below(seed, 10) == 0) {
        b->size = random_below(seed, b->size);
    } else if (random_below(seed, 4) == 0) {
        b->data[random_below(seed, 64)] ^= (uint8_t)(1 << random_below(seed, 8));
    } else {
        /* Most of the time, spare the centre, whose loss keeps a search from the rest. */
        size_t first = random_below(seed, 8) ? 256 : 16, count = b->size / 4 - first;
        for (size_t n = (size_t)1 << random_below(seed, 13); n; n--) {
            uint64_t choice = random_below(seed, 2 * COUNT_OF(words));
            store_u32(b->data + 4 * (first + random_below(seed, count)),
                      choice < COUNT_OF(words) ? words[choice]
                                               : (uint32_t)random_below(seed, ROWS));
        }
    }
}

static void damaged_bytes_are_safe(void **state) {
    vector_set *s = *state;
    uint64_t seed = test_setting("UPWELL_SEED", 1), opened = 0,
             rounds = test_setting("UPWELL_ROUNDS", 300);
    for (uint64_t round = 0; round < rounds; round++) {
        buffer *copy;
        vector_index *index;
        OK(buffer_copy(vector_index_bytes(s->index), &copy, &test_err));
        damage(copy, &seed);
        upw_status rc = vector_index_open(copy, 0, &index, &test_err);
        buffer_unref(copy);
        if (rc == UPW_CORRUPT) continue;
        OK(rc);
        OK(search_every_way(s, index));
        rc = vector_index_check(index, NULL, 0, NULL);
        assert_true(rc == UPW_OK || rc == UPW_CORRUPT);
        opened++;
        vector_index_unref(index);
    }
    assert_in_range(opened, rounds / 2, rounds - 1);
}

static void unusable_lists_give_way_to_the_codes(void **state) {
    vector_set *s = *state;
    vector_segment plan;
    s->index->lists.centroids.centre[0] = NAN;
    assert_true(mean_recall((vector_query){0}, 3, NULL, s, 1, &plan) >= 0.95);
    assert_int_equal(plan.method, VECTOR_CODE_SCAN);
}

static void expect_caught(const vector_set *s, void *place, uint32_t value, const char *words) {
    uint32_t before = load_u32(place);
    store_u32(place, value);
    FAILS(vector_index_check(s->index, s->column, 0, &test_err), UPW_CORRUPT, words);
    store_u32(place, before);
    OK(vector_index_check(s->index, s->column, 0, &test_err));
}

static void the_check_names_each_fault_of_lists(void **state) {
    const vector_set *s = *state;
    const list_set *lists = &s->index->lists;
    list_view v = list_at(lists, 3);
    ASSERT(v.entries);
    expect_caught(s, &lists->heads[3].first_block, 0, "out of place");
    expect_caught(s, v.entries + 1, s->index->header.count, "stray entry");
    expect_caught(s, v.entries + 1, v.entries[0], "unsorted");
    expect_caught(s, v.entries, v.entries[0] ^ HAS_COPIES, "about its copies");
    expect_caught(s, &s->index->lists.count, 1, "no list has it");
}

static void the_check_names_each_broken_invariant(void **state) {
    const vector_set *s = *state;
    vector_index *x = s->index;
    index_header *h = &x->header;
    uint32_t first = 0, low = 0, *links = index_links(x, h->entry, 0);
    while (x->duplicates[first] == NO_ID) first++;
    while (index_level(x, low) || *index_links(x, low, 0) == NO_ID) low++;
    uint32_t copy = x->duplicates[first];
    expect_caught(s, &x->rows[3], x->rows[2], "out of order");
    expect_caught(s, &x->rows[h->count - 1], ROWS, "row is out of range");
    expect_caught(s, &x->table.factors[low].scale, 0x7f800000, "factors");
    expect_caught(s, x->uncoded, UINT32_MAX, "marked as uncoded");
    expect_caught(s, &h->uncoded_count, 9, "count of uncoded");
    expect_caught(s, &x->duplicates[first], first, "chain");
    expect_caught(s, x->table.codes + copy * x->table.code_bytes, 0, "different codes");
    expect_caught(s, &h->duplicate_count, 0, "count of duplicates");
    expect_caught(s, &x->upper_starts[h->count], 0, "add up");
    expect_caught(s, &x->upper_starts[1], UINT32_MAX, "level is out of range");
    expect_caught(s, &h->entry, copy, "entry is no node");
    expect_caught(s, &h->entry, low, "above the entry");
    expect_caught(s, links, h->count, "leads to no node");
    expect_caught(s, links, copy, "leads to no node");
    expect_caught(s, index_links(x, h->entry, 1), low, "leads to no node");
    expect_caught(s, links, links[1], "repeated");
    expect_caught(s, links, NO_ID, "follows the end");
    expect_caught(s, index_links(x, copy, 0), low, "no node has links");
    uint32_t gap = 0;
    while (x->rows[gap] + 1 == x->rows[gap + 1]) gap++;
    expect_caught(s, &x->rows[gap], x->rows[gap] + 1, "is null");
}

static upw_status search_scenario(void *context) {
    vector_set *s = context;
    return search_every_way(s, s->index);
}

static void any_allocation_of_a_search_may_fail(void **state) {
    sweep_allocations(search_scenario, *state);
}

/* A build allocates for each query of its calibration, so that would take long to sweep. */
static size_t allocations_left;

static void *rationed_allocate(size_t size) {
    return allocations_left-- ? malloc(size) : NULL;
}

static void *rationed_reallocate(void *memory, size_t size) {
    return allocations_left-- ? realloc(memory, size) : NULL;
}

static void allocations_of_a_build_may_fail(void **state) {
    upw_status rc = UPW_NO_MEMORY;
    for (size_t allowed = 0; rc == UPW_NO_MEMORY; allowed += 1 + allowed / 90 * allowed) {
        allocations_left = allowed;
        mem_set_allocator(&(upw_allocator){rationed_allocate, rationed_reallocate, free});
        rc = build_and_search(*state);
        mem_set_allocator(NULL);
    }
    OK(rc);
}

static bool count_down(void *context, size_t rows) {
    (void)rows;
    return --*(int *)context != 0;
}

static void builds_stop_when_told(void **state) {
    const vector_set *s = *state;
    for (int calls = 1;; calls += 1 + calls / 8) {
        int left = calls;
        buffer *built = NULL;
        upw_status rc = vector_index_build(
            &small, s->column, 0, ROWS, &(build_control){1, count_down, &left}, &built, &test_err);
        buffer_unref(built);
        assert_int_equal(rc, left ? UPW_OK : UPW_CANCELLED);
        assert_true(left >= 0);
        if (left) break;
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(options_are_checked, make_set, free_set),
        cmocka_unit_test_setup_teardown(null_rows_at_the_end_take_no_room, make_set, free_set),
        cmocka_unit_test(null_rows_among_vectors_take_no_room),
        cmocka_unit_test(a_column_of_nulls_has_an_empty_index),
        cmocka_unit_test_setup_teardown(opens_at_any_offset, make_set, free_set),
        cmocka_unit_test_setup_teardown(damaged_bytes_are_safe, make_set, free_set),
        cmocka_unit_test_setup_teardown(damaged_bytes_are_safe, make_graph, free_set),
        cmocka_unit_test_setup_teardown(damaged_bytes_are_safe, make_grouped_set, free_set),
        cmocka_unit_test_setup_teardown(unusable_lists_give_way_to_the_codes, make_set, free_set),
        cmocka_unit_test_setup_teardown(the_check_names_each_fault_of_lists, make_set, free_set),
        cmocka_unit_test_setup_teardown(the_check_names_each_broken_invariant, make_graph,
                                        free_set),
        cmocka_unit_test_setup_teardown(any_allocation_of_a_search_may_fail, make_graph, free_set),
        cmocka_unit_test_setup_teardown(any_allocation_of_a_search_may_fail, make_grouped_set,
                                        free_set),
        cmocka_unit_test_setup_teardown(allocations_of_a_build_may_fail, make_set, free_set),
        cmocka_unit_test_setup_teardown(builds_stop_when_told, make_set, free_set),
    };
    return RUN_TESTS(tests, argc, argv);
}
