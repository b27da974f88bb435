/* Searches and indexes through the public API, with the rows in each tier. */
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/shop.h"

static const float centre[2 * SHOP_DIMENSION] = {.5f, .5f, .5f, .5f, .5f, .5f, .5f, .5f, 1, 1};
static const upw_vector_search near_centre = {sizeof near_centre, .vectors = centre,
                                              SHOP_DIMENSION};
static const upw_text_search wool_hat = {sizeof wool_hat, "wool hat"};

static void index_both(shop *s) {
    shop_index(s, UPW_INDEX_VECTOR, "emb");
    shop_index(s, UPW_INDEX_TEXT, "title");
}

/* Runs the check with the rows in each place, both with indexes and without. */
static void each_place(size_t size, void (*check)(shop *s)) {
    for (unsigned run = 0; run < 2 * PLACES; run++) {
        shop s = shop_create(run / 2, size, 0);
        shop_stock(&s);
        if (run % 2) index_both(&s);
        check(&s);
        shop_close(&s);
    }
}

static size_t id_at(const upw_batch *batch, size_t row) {
    return (size_t)cell(batch, "id", row).as.integer;
}

static double real_at(const upw_batch *batch, const char *column, size_t row) {
    return cell(batch, column, row).as.real;
}

/* ---- Vectors ---- */

/* Checks that the rows from `first` are, in order, the nearest of the model after `skipped`. */
static void expect_nearest(const shop *s, const upw_batch *hits, size_t first, size_t count,
                           const float *vector, size_t skipped) {
    for (size_t i = 0; i < count; i++) {
        float distance = product_distance(&s->products[id_at(hits, first + i)], vector);
        size_t nearer = 0;
        for (const product *p = s->products; p < s->products + s->size; p++)
            nearer += p->live && p->has_vector && product_distance(p, vector) < distance;
        assert_int_equal(nearer, skipped + i);
        assert_float_equal(real_at(hits, "_distance", first + i), distance, 1e-5);
    }
    shop_expect_products(s, hits);
}

static void check_nearest(shop *s) {
    upw_vector_search near = near_centre;
    near.ef = 400;
    upw_batch *best = shop_query(s, (upw_query){.near = &near, .limit = 100});
    for (size_t i = 0; i < 100; i++) {
        product *p = &s->products[id_at(best, i)];
        p->live = i % 2;
        p->vector[0] = 50;
    }
    upw_batch_free(best);
    shop_write(s, 0, s->size / 2);
    shop_settle(s);
    shop_write(s, s->size / 2, s->size);

    near.vector_count = 2;
    upw_batch *hits = shop_query(s, (upw_query){.near = &near, .limit = 3, .offset = 3});
    assert_int_equal(upw_batch_rows(hits), 6);
    expect_nearest(s, hits, 0, 3, centre, 3);
    expect_nearest(s, hits, 3, 3, centre + SHOP_DIMENSION, 3);
    assert_int_equal(cell(hits, "query_index", 3).as.integer, 1);

    near.vector_count = 1;
    near.has_lower_bound = near.has_upper_bound = true;
    near.lower_bound = (float)real_at(hits, "_distance", 0);
    near.upper_bound = (float)real_at(hits, "_distance", 2);
    upw_batch_free(hits);
    hits = shop_query(s, (upw_query){.near = &near});
    assert_int_equal(upw_batch_rows(hits), 2);
    expect_nearest(s, hits, 0, 2, centre, 3);
    upw_batch_free(hits);

    assert_int_equal(shop_count(s, (upw_query){.near = &near_centre}), 10);
    assert_int_equal(shop_count(s, (upw_query){.near = &near_centre, .has_limit = true}), 0);
    assert_int_equal(shop_count(s, (upw_query){.near = &near_centre, .limit = UINT64_MAX}),
                     shop_count(s, (upw_query){.where = "emb IS NOT NULL"}));
}

static void vector_hits_are_the_nearest_live_rows(void **state) {
    (void)state;
    each_place(1000, check_nearest);
}

static void check_postfilter_and_order(shop *s) {
    upw_query query = {.near = &near_centre, .limit = 30};
    upw_batch *plain = shop_query(s, query);
    size_t red = 0;
    for (size_t i = 0; i < 30; i++) red += strcmp(s->products[id_at(plain, i)].color, "red") == 0;
    query.where = "color = 'red'";
    assert_int_equal(shop_count(s, query), 30);
    query.postfilter = true;
    assert_int_equal(shop_count(s, query), red);
    query.where = "NULL";
    assert_int_equal(shop_count(s, query), 0);
    query.where = NULL;
    query.order_by = &(upw_order){"_distance", true};
    query.order_by_count = 1;
    upw_batch *reversed = shop_query(s, query);
    for (size_t i = 0; i < 30; i++) assert_int_equal(id_at(reversed, i), id_at(plain, 29 - i));
    upw_batch_free(reversed);
    upw_batch_free(plain);
}

static void a_postfilter_and_an_order_apply_to_the_top_hits(void **state) {
    (void)state;
    each_place(400, check_postfilter_and_order);
}

static void a_rare_filter_still_gives_full_results(void **state) {
    (void)state;
    shop s = shop_create(MIXED, test_setting("UPWELL_SEARCH_ROWS", 6000), 0);
    shop_stock(&s);
    for (size_t id = 0; id < 12; id++) {
        s.products[id] = (product){.live = true, .has_vector = true, .color = "pink", "wool"};
        s.products[id].vector[0] = (float)id;
    }
    shop_write(&s, 0, 12);
    index_both(&s);
    for (unsigned halves = 1; halves <= 3; halves++) {
        upw_query query = {.where = "color = 'pink'",
                           .near = halves & 1 ? &near_centre : NULL,
                           .text = halves & 2 ? &wool_hat : NULL};
        assert_int_equal(shop_count(&s, query), 10);
        query.limit = 50;
        assert_int_equal(shop_count(&s, query), 12);
    }
    shop_close(&s);
}

/* ---- Text ---- */

/* The score of each id, or 0. */
static double *scores_of(const shop *s, upw_query query, const char *column) {
    double *scores = calloc(s->size, sizeof *scores);
    assert_non_null(scores);
    query.limit = query.limit ? query.limit : s->size;
    upw_batch *hits = shop_query(s, query);
    for (size_t i = 0; i < upw_batch_rows(hits); i++) {
        scores[id_at(hits, i)] = real_at(hits, column, i);
        if (i) assert_true(real_at(hits, column, i - 1) >= real_at(hits, column, i));
    }
    upw_batch_free(hits);
    return scores;
}

/* Compares with a table that was given just the live rows, in one write. */
static void expect_scores_of_a_plain_table(const shop *s) {
    upw_text_search text = {sizeof text, "wool hat", (const char *[]){"title"}, 1};
    shop plain = shop_create(IN_MEMTABLE, s->size, 0);
    memcpy(plain.products, s->products, s->size * sizeof *s->products);
    shop_write(&plain, 0, s->size);
    double *wanted = scores_of(&plain, (upw_query){.text = &text}, "_score");
    double *got = scores_of(s, (upw_query){.text = &text}, "_score");
    double *even = scores_of(s, (upw_query){.text = &text, .where = "id % 2 = 0"}, "_score");
    for (size_t id = 0; id < s->size; id++) {
        const product *p = &s->products[id];
        assert_int_equal(got[id] > 0,
                         p->live && (strstr(p->title, "wool") || strstr(p->title, "hat")));
        assert_true(got[id] == wanted[id]);
        assert_true(even[id] == (id % 2 ? 0 : wanted[id]));
    }
    free(wanted);
    free(got);
    free(even);
    shop_close(&plain);
}

static void check_text(shop *s) {
    expect_scores_of_a_plain_table(s);
    upw_batch *best = shop_query(s, (upw_query){.text = &wool_hat, .limit = 100});
    for (size_t i = 0; i < 100; i++) {
        size_t id = id_at(best, i);
        s->products[id].live = i % 2;
        snprintf(s->products[id].title, sizeof s->products[id].title, "%s",
                 i == 1 ? "我喜欢机器学习" : "plain");
        shop_write(s, id, id + 1);
        if (i % 3 == 0) assert_int_equal(shop_count(s, (upw_query){.text = &wool_hat}), 10);
    }
    upw_batch_free(best);
    expect_scores_of_a_plain_table(s);
    shop_settle(s);
    upw_text_search chinese = {sizeof chinese, "机器学习"};
    assert_int_equal(shop_count(s, (upw_query){.text = &chinese}), 1);
}

static void text_scores_do_not_depend_on_tiers(void **state) {
    (void)state;
    each_place(500, check_text);
}

static void check_hybrid(shop *s) {
    upw_vector_search near = near_centre;
    near.exact = true;
    upw_query query = {.near = &near, .limit = s->size};
    upw_batch *nearest = shop_query(s, query);
    double *text = scores_of(s, (upw_query){.text = &wool_hat}, "_score");
    query.text = &wool_hat;
    double *fused = scores_of(s, query, "_relevance_score");
    for (size_t i = 0; i < upw_batch_rows(nearest); i++) {
        size_t id = id_at(nearest, i), rank = 1;
        for (size_t other = 0; other < s->size; other++) rank += text[other] > text[id];
        assert_float_equal(fused[id], 1.0 / (61 + i) + (text[id] ? 1.0 / (60 + rank) : 0), 1e-7);
    }
    free(fused);
    query.vector_weight = 2;
    fused = scores_of(s, query, "_relevance_score");
    assert_true(fused[id_at(nearest, 0)] == 2);
    free(fused);
    free(text);
    upw_batch_free(nearest);

    for (unsigned halves = 1; halves <= 3; halves++) {
        query =
            (upw_query){.near = halves & 1 ? &near : NULL, .text = halves & 2 ? &wool_hat : NULL};
        upw_batch *whole = shop_query(s, query);
        for (query.limit = 3; query.offset <= 3; query.offset += 3) {
            upw_batch *page = shop_query(s, query);
            for (size_t i = 0; i < 3; i++)
                assert_int_equal(id_at(page, i), id_at(whole, query.offset + i));
            upw_batch_free(page);
        }
        upw_batch_free(whole);
    }
}

static void hybrid_search_fuses_ranks_and_pages(void **state) {
    (void)state;
    each_place(200, check_hybrid);
}

static void a_new_column_adds_no_hits_from_older_rows(void **state) {
    (void)state;
    shop s = shop_create(MIXED, 100, 0);
    shop_stock(&s);
    upw_schema *added;
    OK(upw_schema_parse("note string, bits vector(2, uint8)", &added, &test_err));
    OK(upw_add_columns(s.table, NULL, added, &test_err));
    upw_schema_free(added);
    upw_text_search text = {sizeof text, "wool", (const char *[]){"note"}, 1};
    upw_vector_search near = {sizeof near, .vectors = (float[]){3, 255}, 2};
    for (int indexed = 0; indexed < 2; indexed++) {
        if (indexed) shop_index(&s, UPW_INDEX_TEXT, "note");
        if (indexed) shop_index(&s, UPW_INDEX_VECTOR, "bits");
        assert_int_equal(shop_count(&s, (upw_query){.text = &text, .near = &near}), 0);
    }
    OK(upw_update(s.table, "id = 0", &(upw_setting){"note", "'wool'"}, 1, NULL, NULL, &test_err));
    assert_int_equal(shop_count(&s, (upw_query){.text = &text}), 1);
    OK(upw_optimize(s.table, &test_err));
    assert_int_equal(shop_count(&s, (upw_query){.text = &text}), 1);
    upw_batch *rows;
    near.vectors = (float[]){3, 0.5f};
    FAILS(shop_try(&s, (upw_query){.near = &near}, &rows), UPW_INVALID, "0 to 255");
    shop_close(&s);
}

static void bad_searches_are_named(void **state) {
    (void)state;
    shop s = shop_create(IN_MEMTABLE, 10, 0);
    const uint32_t v = sizeof(upw_vector_search), t = sizeof(upw_text_search);
    const float not_a_number[SHOP_DIMENSION] = {NAN};
    const struct {
        upw_query query;
        const char *words;
    } cases[] = {
        {{.near = &(upw_vector_search){v, .vectors = centre, 3}}, "column 'emb' has 8"},
        {{.near = &(upw_vector_search){v, .dimension = 8}}, "NULL"},
        {{.near = &(upw_vector_search){v, .vectors = not_a_number, 8}}, "finite"},
        {{.near = &(upw_vector_search){v, UPW_METRIC_HAMMING, centre, 8}}, "uint8"},
        {{.near = &(upw_vector_search){v, .vectors = centre, 8, .column = "title"}}, "title"},
        {{.near = &(upw_vector_search){0}}, "struct_size"},
        {{.text = &(upw_text_search){t}}, "words"},
        {{.text = &(upw_text_search){t, "a", (const char *[]){"price"}, 1}}, "price"},
        {{.text = &(upw_text_search){t, "a", .fuzziness = 3}}, "fuzziness"},
        {{.near = &near_centre, .text = &wool_hat, .text_weight = -1}, "text_weight"},
    };
    for (int stocked = 0; stocked < 2; stocked++) {
        upw_batch *rows;
        for (size_t i = 0; i < COUNT_OF(cases); i++)
            FAILS(shop_try(&s, cases[i].query, &rows), UPW_INVALID, cases[i].words);
        shop_stock(&s);
    }
    shop_close(&s);
}

/* ---- Indexes ---- */

static void expect_listed(const shop *s, const char *wanted) {
    char *json;
    OK(upw_list_indexes(s->table, &json, &test_err));
    assert_string_equal(json, wanted);
    upw_free(json);
}

static void indexes_are_declared_replaced_and_dropped(void **state) {
    (void)state;
    shop s = shop_create(MIXED, 100, 0);
    shop_stock(&s);
    upw_index index = {sizeof index, UPW_INDEX_VECTOR, "title"};
    FAILS(upw_create_index(s.table, &index, &test_err), UPW_INVALID, "title");
    index.column = "emb";
    index.language = "french";
    FAILS(upw_create_index(s.table, &index, &test_err), UPW_INVALID, "text index");
    expect_listed(&s, "[]");
    shop_index(&s, UPW_INDEX_VECTOR, "emb");
    index = (upw_index){sizeof index, UPW_INDEX_VECTOR, "emb", "angles", .metric = UPW_METRIC_DOT};
    FAILS(upw_create_index(s.table, &index, &test_err), UPW_EXISTS, "emb_idx");
    index.replace = true;
    index.m = 12;
    index.ef_construction = 90;
    OK(upw_create_index(s.table, &index, &test_err));
    upw_column_change rename = {sizeof rename, "vec"};
    OK(upw_alter_column(s.table, "emb", &rename, &test_err));
    shop_reopen(&s);
    expect_listed(&s, "[{\"name\": \"angles\", \"type\": \"vector\", \"column\": \"vec\", "
                      "\"metric\": \"dot\", \"m\": 12, \"ef_construction\": 90}]");
    upw_batch *hits = shop_query(&s, (upw_query){.near = &near_centre});
    assert_true(real_at(hits, "_distance", 0) < 0);
    upw_batch_free(hits);
    FAILS(upw_drop_index(s.table, "emb_idx", &test_err), UPW_NOT_FOUND, "angles");
    OK(upw_drop_index(s.table, "angles", &test_err));

    upw_text_search plural = {sizeof plural, "hats"};
    assert_int_equal(shop_count(&s, (upw_query){.text = &plural}), 10);
    index = (upw_index){sizeof index, UPW_INDEX_TEXT, "title", .language = "none"};
    OK(upw_create_index(s.table, &index, &test_err));
    assert_int_equal(shop_count(&s, (upw_query){.text = &plural}), 0);
    shop_index(&s, UPW_INDEX_SCALAR, "title");
    OK(upw_drop_index(s.table, "title_idx", &test_err));
    expect_listed(
        &s, "[{\"name\": \"title_scalar_idx\", \"type\": \"scalar\", \"column\": \"title\"}]");
    shop_close(&s);
}

typedef struct reports {
    uint64_t done, total, stop_at;
} reports;

static bool record(void *context, uint64_t done, uint64_t total) {
    reports *r = context;
    bool rising = done >= r->done;
    r->done = done;
    r->total = total;
    return rising && done < r->stop_at;
}

static void expect_all_vectors_indexed(const shop *s) {
    json_t *plan = shop_explain(s, (upw_query){.near = &near_centre}), *each;
    size_t i;
    json_array_foreach(json_object_get(plan, "segments"), i, each) {
        if (json_integer_value(json_object_get(each, "live_rows")) == 0) continue;
        assert_true(
            json_equal(json_object_get(each, "indexed_rows"), json_object_get(each, "rows")));
    }
    json_decref(plan);
}

static void waiting_for_indexes_covers_every_tier(void **state) {
    (void)state;
    shop s = shop_create(MIXED, 600, 0);
    shop_index(&s, UPW_INDEX_VECTOR, "emb");
    shop_stock(&s);
    OK(upw_wait_for_indexes(s.table, &test_err));
    expect_all_vectors_indexed(&s);
    shop_close(&s);
}

static void a_build_reports_progress_and_can_be_stopped(void **state) {
    (void)state;
    shop s = shop_create(MIXED, 600, 0);
    shop_stock(&s);
    reports r = {.stop_at = 1};
    upw_index index = {sizeof index, UPW_INDEX_VECTOR, "emb", .replace = true,
                       .progress = {record, &r}};
    FAILS(upw_create_index(s.table, &index, &test_err), UPW_CANCELLED, "is declared");
    r = (reports){.stop_at = UINT64_MAX};
    OK(upw_create_index(s.table, &index, &test_err));
    assert_true(r.total >= s.size && r.done == r.total);
    expect_all_vectors_indexed(&s);
    shop_close(&s);
}

static void expect_right_answers(shop *s) {
    upw_vector_search near = near_centre;
    near.ef = 400;
    upw_batch *hits = shop_query(s, (upw_query){.near = &near});
    expect_nearest(s, hits, 0, 10, centre, 0);
    upw_batch_free(hits);
    expect_scores_of_a_plain_table(s);
    size_t cheap = 0;
    for (const product *p = s->products; p < s->products + s->size; p++)
        cheap += p->live && p->has_price && p->price < -90;
    assert_int_equal(shop_count(s, (upw_query){.where = "price < -90"}), cheap);
}

static void indexes_follow_the_rows(void **state) {
    (void)state;
    shop s = shop_create(IN_MEMTABLE, 600, 0);
    index_both(&s);
    shop_index(&s, UPW_INDEX_SCALAR, "price");
    upw_status (*const steps[])(upw_table *, upw_error *) = {
        upw_flush, upw_maintain, upw_compact, upw_flush, upw_checkpoint, upw_optimize};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        shop_stock(&s);
        if (i % 2) expect_right_answers(&s);
        OK(steps[i](s.table, &test_err));
        expect_right_answers(&s);
        OK(upw_maintain(s.table, &test_err));
        expect_all_vectors_indexed(&s);
        if (i % 2) shop_reopen(&s);
    }
    expect_all_vectors_indexed(&s);
    shop_close(&s);
}

/* Flips a byte in each index sidecar of the base table, cuts it short, or removes it. */
static size_t harm_sidecars(const shop *s, int how) {
    char pattern[512];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/_upwell/sidecars/*.{vector,text,scalar}-*", s->path);
    assert_int_equal(glob(pattern, GLOB_BRACE, NULL, &found), 0);
    size_t count = found.gl_pathc;
    for (size_t i = 0; i < count; i++) {
        FILE *file = fopen(found.gl_pathv[i], how == 0 ? "r+" : "w");
        assert_non_null(file);
        assert_int_equal(fseek(file, 200, SEEK_SET), 0);
        assert_true(fputs("damage", file) >= 0);
        assert_int_equal(fclose(file), 0);
        if (how == 2) assert_int_equal(remove(found.gl_pathv[i]), 0);
    }
    globfree(&found);
    return count;
}

static void damaged_sidecars_are_rebuilt(void **state) {
    (void)state;
    shop s = shop_create(IN_BASE, 600, 0);
    shop_stock(&s);
    index_both(&s);
    shop_index(&s, UPW_INDEX_SCALAR, "price");
    for (int how = 0; how < 3; how++) {
        shop_reopen(&s);
        assert_true(harm_sidecars(&s, how) >= 3);
        shop_reopen(&s);
        expect_right_answers(&s);
        OK(upw_maintain(s.table, &test_err));
        shop_reopen(&s);
        expect_all_vectors_indexed(&s);
        expect_right_answers(&s);
    }
    shop_close(&s);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vector_hits_are_the_nearest_live_rows),
        cmocka_unit_test(a_postfilter_and_an_order_apply_to_the_top_hits),
        cmocka_unit_test(a_rare_filter_still_gives_full_results),
        cmocka_unit_test(text_scores_do_not_depend_on_tiers),
        cmocka_unit_test(hybrid_search_fuses_ranks_and_pages),
        cmocka_unit_test(a_new_column_adds_no_hits_from_older_rows),
        cmocka_unit_test(bad_searches_are_named),
        cmocka_unit_test(indexes_are_declared_replaced_and_dropped),
        cmocka_unit_test(waiting_for_indexes_covers_every_tier),
        cmocka_unit_test(a_build_reports_progress_and_can_be_stopped),
        cmocka_unit_test(indexes_follow_the_rows),
        cmocka_unit_test(damaged_sidecars_are_rebuilt),
    };
    return RUN_TESTS(tests, argc, argv);
}
