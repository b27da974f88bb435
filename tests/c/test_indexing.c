/* Who builds which index, and when: writers, flushes, the job and merges. */
#include <unistd.h>

#include "indexing/builds.h"
#include "indexing/extend.h"
#include "segment/chunks.h"
#include "support/old_graph.h"
#include "support/shop.h"
#include "table/table.h"

static const float centre[SHOP_DIMENSION] = {.5f, .5f, .5f, .5f, .5f, .5f, .5f, .5f};
static const upw_vector_search near_centre = {sizeof near_centre, .vectors = centre,
                                              SHOP_DIMENSION};

static void reopen(shop *s, upw_open_options options) {
    options.struct_size = sizeof options;
    options.durability = UPW_DURABILITY_OS;
    OK(upw_close(s->table, &test_err));
    OK(upw_open(s->path, &options, &s->table, &test_err));
}

/* At default settings, except that its indexing job never runs. */
static shop shop_without_job(size_t size) {
    shop s = shop_create(IN_MEMTABLE, size, 0);
    shop_invent(&s, 0, size);
    shop_index(&s, UPW_INDEX_VECTOR, "emb");
    shop_index(&s, UPW_INDEX_TEXT, "title");
    reopen(&s, (upw_open_options){0});
    pool_cancel(s.table->res.pool, s.table->res.jobs[JOB_INDEX]);
    return s;
}

typedef struct backlog {
    uint32_t rows;
    size_t parts;
} backlog;

/* The worst of any index of any view. */
static backlog backlog_of(const shop *s) {
    backlog worst = {0};
    snapshot *now = current_get(&s->table->current);
    OK(indexes_open_stored(now, &test_err));
    OK(indexes_check(now, &test_err));
    for (size_t d = 0; d < now->catalog->indexes.count; d++)
        for (size_t i = 0; i < now->views.count; i++) {
            indexed_column x;
            OK(indexed_open(&now->views.at[i], &now->catalog->indexes.at[d], &x, &test_err));
            if (!x.slot) continue;
            worst.rows = MAX(worst.rows, x.view->rows - indexes_coverage(x.view, x.def));
            worst.parts = MAX(worst.parts, x.slot->part_count);
        }
    snapshot_unref(now);
    return worst;
}

/* Without looking for new ones. */
static uint32_t rows_in_snapshot(const shop *s) {
    snapshot *now = current_get(&s->table->current);
    uint32_t rows = 0;
    for (size_t i = 0; i < now->views.count; i++) rows += now->views.at[i].rows;
    snapshot_unref(now);
    return rows;
}

static void expect_nearest_found(const shop *s) {
    upw_batch *hits = shop_query(s, (upw_query){.near = &near_centre, .limit = 1});
    float found = product_distance(&s->products[cell(hits, "id", 0).as.integer], centre);
    for (const product *p = s->products; p < s->products + s->size; p++)
        assert_false(p->live && p->has_vector && product_distance(p, centre) < found);
    upw_batch_free(hits);
}

static void a_large_write_comes_with_its_indexes(void **state) {
    (void)state;
    enum { STEP = 300, ROWS = 50 * STEP };
    shop s = shop_without_job(ROWS);
    for (size_t first = 0; first < ROWS; first += STEP) {
        if (first % (4 * STEP) == 0) shop_write(&s, first, first + 3);
        shop_write(&s, first, first + STEP);
        if (first % (7 * STEP)) continue;
        assert_int_equal(backlog_of(&s).rows, 0);
        assert_in_range(backlog_of(&s).parts, 1, CROWDED_PARTS + 2);
    }
    expect_nearest_found(&s);
    shop_close(&s);
}

static void small_writes_leave_a_bounded_backlog(void **state) {
    (void)state;
    enum { STEP = 50, ROWS = 4000 };
    shop s = shop_without_job(ROWS);
    uint32_t most = 0;
    for (size_t first = 0; first < ROWS; first += STEP) {
        shop_write(&s, first, first + STEP);
        most = MAX(most, backlog_of(&s).rows);
    }
    assert_in_range(most, 500, 1024 + STEP);
    expect_nearest_found(&s);

    OK(upw_flush(s.table, &test_err));
    reopen(&s, (upw_open_options){.read_only = true, .manual_maintenance = true});
    assert_int_equal(backlog_of(&s).rows, 0);
    assert_int_equal(backlog_of(&s).parts, 1);
    shop_close(&s);
}

static void the_job_indexes_even_the_last_row(void **state) {
    (void)state;
    shop s = shop_without_job(5);
    reopen(&s, (upw_open_options){0});
    shop_write(&s, 0, 5);
    EVENTUALLY(backlog_of(&s).rows == 0);
    shop_close(&s);
}

static void a_searched_reader_indexes_new_rows_ahead_of_its_next_search(void **state) {
    (void)state;
    shop s = shop_without_job(1000), reader = s;
    upw_open_options options = {sizeof options, .read_only = true};
    shop_write(&s, 0, 10);
    OK(upw_open(s.path, &options, &reader.table, &test_err));
    upw_batch_free(shop_query(&reader, (upw_query){.near = &near_centre}));
    shop_write(&s, 10, 1000);
    EVENTUALLY(rows_in_snapshot(&reader) == 1000 && backlog_of(&reader).rows == 0);
    OK(upw_close(reader.table, &test_err));
    shop_close(&s);
}

/* A merge that is due only for parts which came after the snapshot is not its concern. */
static void finishing_an_old_snapshot_ends(void **state) {
    (void)state;
    shop s = shop_without_job(3000);
    shop_write(&s, 0, 600);
    snapshot *old = current_get(&s.table->current);
    shop_write(&s, 600, 3000);
    bool worked;
    OK(indexes_step(old, STEP_THOROUGH, &(build_control){1}, &worked, &test_err));
    assert_false(worked);
    snapshot_unref(old);
    shop_close(&s);
}

static bool has_method(const shop *s, upw_query q, const char *key, const char *wanted) {
    json_t *plan = shop_explain(s, q);
    json_t *first = json_array_get(json_object_get(plan, "segments"), 0);
    bool has = strcmp(json_string_value(json_object_get(first, key)), wanted) == 0;
    json_decref(plan);
    return has;
}

static shop one_indexed_fragment(size_t rows) {
    shop s = shop_create(IN_BASE, rows, 0);
    shop_invent(&s, 0, rows);
    shop_write(&s, 0, rows);
    shop_settle(&s);
    shop_index(&s, UPW_INDEX_VECTOR, "emb");
    return s;
}

static void store_as_old_graph(const shop *s) {
    snapshot *now = current_get(&s->table->current);
    indexed_column x;
    sidecar_name name;
    OK(indexed_open(now->views.at, now->catalog->indexes.at, &x, &test_err));
    built_index *index = index_slot_get(x.slot);
    buffer *old = as_old_graph(index->vector);
    assert_true(
        segment_sidecar(x.view->segment, "vector", x.values->field, x.def->fingerprint, &name));
    OK(sidecar_write(x.view->segment->store, &name, buffer_slice(old), 0, &test_err));
    buffer_unref(old);
    built_index_unref(index);
    snapshot_unref(now);
}

static void a_graph_of_the_first_release_serves_until_it_is_replaced(void **state) {
    (void)state;
    shop s = one_indexed_fragment(4000);
    upw_vector_search near_corner = near_centre;
    near_corner.vectors = (float[SHOP_DIMENSION]){0.9f};
    upw_query q = {.near = &near_corner};
    store_as_old_graph(&s);
    reopen(&s, (upw_open_options){.read_only = true});
    assert_true(has_method(&s, q, "method", "graph walk"));
    expect_nearest_found(&s);

    reopen(&s, (upw_open_options){0});
    EVENTUALLY(has_method(&s, q, "method", "list scan"));
    OK(upw_maintain(s.table, &test_err));
    reopen(&s, (upw_open_options){.read_only = true, .manual_maintenance = true});
    assert_true(has_method(&s, q, "method", "list scan"));
    shop_close(&s);
}

/* The first rows of a search that has no filter and no limit to speak of, as far as they pass. */
static void expect_filtered_text(const shop *s, const char *where, int32_t least_price) {
    upw_text_search text = {sizeof text, "wool hat"};
    upw_batch *all = shop_query(s, (upw_query){.text = &text, .limit = s->size});
    upw_batch *some = shop_query(s, (upw_query){.text = &text, .where = where, .limit = 5});
    size_t found = 0;
    for (size_t i = 0; i < upw_batch_rows(all) && found < 5; i++) {
        int64_t id = cell(all, "id", i).as.integer;
        if (s->products[id].has_price && s->products[id].price >= least_price)
            assert_int_equal(cell(some, "id", found++).as.integer, id);
    }
    assert_int_equal(upw_batch_rows(some), found);
    upw_batch_free(all);
    upw_batch_free(some);
}

static void a_wide_filter_tests_only_candidates(void **state) {
    (void)state;
    enum { ROWS = 40000 };
    shop s = shop_create(IN_BASE, ROWS, 0);
    shop_invent(&s, 0, ROWS);
    for (size_t id = 0; id < ROWS; id++) {
        product *p = &s.products[id];
        p->has_price = true;
        p->price = strstr(p->title, "wool") || strstr(p->title, "hat") ? (id % 2 ? 1 : 0) : 2;
    }
    shop_write(&s, 0, ROWS);
    shop_settle(&s);
    shop_index(&s, UPW_INDEX_VECTOR, "emb");
    upw_text_search text = {sizeof text, "wool hat"};
    upw_query by_vector = {.near = &near_centre, .where = "price >= 1", .limit = 5};
    upw_query by_text = {.text = &text, .where = "price >= 1", .limit = 5};
    assert_true(has_method(&s, by_vector, "filter", "candidates"));
    assert_true(has_method(&s, by_text, "filter", "candidates"));
    expect_filtered_text(&s, by_text.where, 1);

    /* Many rows pass, but none that has the words. */
    by_text.where = "price >= 2";
    assert_false(has_method(&s, by_text, "filter", "candidates"));
    expect_filtered_text(&s, by_text.where, 2);
    by_vector.where = "id % 4000 = 1";
    assert_true(has_method(&s, by_vector, "filter", "evaluated"));
    shop_close(&s);
}

static upw_status write_large(void *context) {
    shop *s = context;
    upw_table *t;
    upw_open_options options = {sizeof options, UPW_DURABILITY_OS, .read_only = true,
                                .manual_maintenance = true, .threads = 1};
    TRY(upw_open(s->path, &options, &t, &test_err));
    snapshot *now = current_get(&t->current);
    const catalog *c = now->catalog;
    indexer x = {&(resources){.options.threads = 1}, &t->current};
    batch_indexes *prepared = NULL;
    upw_status rc =
        indexer_prepare(&x, c, view_chunks(now->views.at)->at->rows, &prepared, &test_err);
    assert_true(rc != UPW_OK || prepared);
    batch_indexes_free(prepared);
    snapshot_unref(now);
    upw_status closed = upw_close(t, &test_err);
    return rc == UPW_OK ? closed : rc;
}

static void any_allocation_of_a_writers_indexing_may_fail(void **state) {
    (void)state;
    shop s = shop_create(IN_MEMTABLE, 260, 0);
    shop_invent(&s, 0, s.size);
    shop_index(&s, UPW_INDEX_VECTOR, "emb");
    shop_index(&s, UPW_INDEX_TEXT, "title");
    shop_write(&s, 0, s.size);
    sweep_allocations(write_large, &s);
    shop_close(&s);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_write_comes_with_its_indexes),
        cmocka_unit_test(small_writes_leave_a_bounded_backlog),
        cmocka_unit_test(the_job_indexes_even_the_last_row),
        cmocka_unit_test(finishing_an_old_snapshot_ends),
        cmocka_unit_test(a_searched_reader_indexes_new_rows_ahead_of_its_next_search),
        cmocka_unit_test(a_graph_of_the_first_release_serves_until_it_is_replaced),
        cmocka_unit_test(a_wide_filter_tests_only_candidates),
        cmocka_unit_test(any_allocation_of_a_writers_indexing_may_fail),
    };
    return RUN_TESTS(tests, argc, argv);
}
