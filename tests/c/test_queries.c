/* Lookups and scans through the public API, with the rows in each tier, against a model. */
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "support/shop.h"

#define NAMES(...) ((const char *[]){__VA_ARGS__})

static void each_place(size_t size, void (*check)(shop *s)) {
    for (unsigned where = 0; where <= PLACES; where++) {
        shop s = where < PLACES ? shop_create(where, size, 0) : shop_create(MIXED, size, 3);
        shop_stock(&s);
        check(&s);
        shop_close(&s);
    }
}

static int64_t id_at(const upw_batch *batch, size_t row) {
    return cell(batch, "id", row).as.integer;
}

static const upw_field *field_at(const upw_batch *batch, size_t position) {
    return upw_field_child(upw_schema_root(upw_batch_schema(batch)), position);
}

/* ---- Lookups ---- */

static upw_batch *make_rows(const char *columns, const upw_value *values, size_t count) {
    upw_schema *type;
    upw_builder *b;
    upw_batch *rows;
    OK(upw_schema_parse(columns, &type, &test_err));
    OK(upw_builder_new(type, &b, &test_err));
    size_t width = upw_field_child_count(upw_schema_root(type));
    for (size_t i = 0; i < count; i++) {
        OK(upw_builder_append(upw_builder_child(b, i % width), values[i], &test_err));
        if (i % width == width - 1) OK(upw_builder_end(b, &test_err));
    }
    OK(upw_builder_finish(b, &rows, &test_err));
    upw_builder_free(b);
    upw_schema_free(type);
    return rows;
}

static void check_lookups(shop *s) {
    upw_value ids[200];
    upw_key_state states[COUNT_OF(ids)], state;
    upw_batch *row, *rows;
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        ids[i] = upw_int((int64_t)random_below(&s->random, s->size + 20));
    upw_batch *asked = make_rows("id int16", ids, COUNT_OF(ids));
    OK(upw_get_many(s->table, asked, NULL, &rows, states, &test_err));
    shop_expect_products(s, rows);
    size_t found = 0;
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        size_t id = (size_t)ids[i].as.integer;
        bool live = id < s->size && s->products[id].live;
        OK(upw_get(s->table, &ids[i], 1, NULL, &row, &state, &test_err));
        assert_int_equal(state, states[i]);
        assert_int_equal(state == UPW_KEY_LIVE, live);
        assert_int_equal(row != NULL, live);
        if (id < s->size && !live && s->where != IN_BASE) assert_int_equal(state, UPW_KEY_DELETED);
        if (!live) continue;
        shop_expect_products(s, row);
        assert_int_equal(id_at(row, 0), id);
        assert_int_equal(id_at(rows, found++), id);
        assert_false(upw_field_nullable(field_at(row, 2)));
        upw_batch_free(row);
    }
    assert_int_equal(upw_batch_rows(rows), found);
    upw_batch_free(rows);
    upw_batch_free(asked);

    upw_get_options options = {sizeof options, .select = NAMES("COLOR"), .select_count = 1};
    upw_value as_text = upw_text("0");
    OK(upw_get(s->table, &as_text, 1, &options, &row, NULL, &test_err));
    assert_string_equal(upw_field_name(field_at(row, 0)), "color");
    assert_null(field_at(row, 1));
    upw_batch_free(row);
}

static void lookups_match_the_model(void **state) {
    (void)state;
    each_place(300, check_lookups);
}

/* More columns than a lookup peeks at together, of which some are null. */
static void a_wide_row_is_whole_and_outlives_its_table(void **state) {
    (void)state;
    enum { WIDTH = 70 };
    static const char *const types[] = {"int64", "string", "bool", "large_string"};
    char columns[WIDTH * 24] = "", texts[WIDTH][8];
    upw_value values[WIDTH];
    for (int i = 0; i < WIDTH; i++) {
        size_t used = strlen(columns);
        snprintf(columns + used, sizeof columns - used, "%sc%d %s", i ? ", " : "", i, types[i % 4]);
        snprintf(texts[i], sizeof texts[i], "t%d", i);
        values[i] = i % 2   ? upw_text(texts[i])
                    : i % 4 ? (upw_value){UPW_BOOL, .as.boolean = true}
                            : upw_int(i);
        if (i % 9 == 8) values[i] = (upw_value){UPW_NULL};
    }
    upw_batch *rows = make_rows(columns, values, WIDTH), *found[3];
    upw_create_options create = {sizeof create, NAMES("c0"), 1};
    upw_table *table;
    OK(upw_create("memory://wide", upw_batch_schema(rows), &create, NULL, &table, &test_err));
    OK(upw_upsert(table, rows, NULL, NULL, &test_err));
    for (size_t tier = 0; tier < COUNT_OF(found); tier++) {
        if (tier == 1) OK(upw_flush(table, &test_err));
        if (tier == 2) OK(upw_compact(table, &test_err));
        OK(upw_get(table, values, 1, NULL, &found[tier], NULL, &test_err));
    }
    OK(upw_close(table, &test_err));
    for (size_t tier = 0; tier < COUNT_OF(found); tier++) {
        for (int i = 0; i < WIDTH; i++) {
            upw_value got = cell(found[tier], upw_field_name(field_at(rows, (size_t)i)), 0);
            assert_int_equal(got.kind, values[i].kind);
            if (got.kind == UPW_INT) assert_int_equal(got.as.integer, i);
        }
        struct ArrowSchema type;
        struct ArrowArray exported;
        OK(upw_batch_export(found[tier], &type, &exported, &test_err));
        upw_batch_free(found[tier]);
        assert_memory_equal(exported.children[65]->buffers[2], "t65", 3);
        assert_int_equal(((const int64_t *)exported.children[67]->buffers[1])[1], 3);
        exported.release(&exported);
        type.release(&type);
    }
    upw_batch_free(rows);
}

static void keys_of_several_columns_are_looked_up(void **state) {
    (void)state;
    const char *columns = "a string, b int32, PartyName string";
    upw_value values[] = {upw_text("x"), upw_int(1), upw_text("O'Brien"),
                          upw_text("x"), upw_int(2), upw_text("Li"),
                          upw_text("y"), upw_int(1), upw_text("Li")};
    upw_batch *rows = make_rows(columns, values, COUNT_OF(values)), *row;
    upw_create_options create = {sizeof create, NAMES("a", "b"), 2};
    shop s = {0};
    OK(upw_create("memory://pairs", upw_batch_schema(rows), &create, NULL, &s.table, &test_err));
    OK(upw_upsert(s.table, rows, NULL, NULL, &test_err));
    OK(upw_get(s.table, values + 3, 2, NULL, &row, NULL, &test_err));
    assert_int_equal(cell(row, "b", 0).as.integer, 2);
    upw_batch_free(row);
    FAILS(upw_get(s.table, values, 1, NULL, &row, NULL, &test_err), UPW_INVALID, "2 columns");
    assert_int_equal(shop_count(&s, (upw_query){.where = "a IN ('x', 'y') AND b IN (1, 2)"}), 3);
    assert_int_equal(shop_count(&s, (upw_query){.where = "a = 'x' AND b = 1 AND PartyName = ''"}),
                     0);
    const char *const *spellings =
        NAMES("PartyName = 'O''Brien'", "`PartyName` = 'O''Brien'", "\"PartyName\" = 'O''Brien'");
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(shop_count(&s, (upw_query){.where = spellings[i]}), 1);
    upw_query bound = {.where = "partyname = ?", .parameters = values + 2, .parameter_count = 1};
    assert_int_equal(shop_count(&s, bound), 1);
    FAILS(shop_try(&s, (upw_query){.where = "PartyNam = 'Li'"}, &row), UPW_INVALID, "PartyName");
    upw_batch_free(rows);
    shop_close(&s);
}

/* ---- Filters ---- */

static const char *const filters[] = {
    NULL,
    "color = 'red'",
    "price != 1",
    "price IN (1, 7, NULL)",
    "price BETWEEN 10 AND 14 AND color <> 'blue'",
    "price IS NULL",
    "id IN (0, 700, 701, 702, 1999, 999999)",
    "id IN (0, 1, 2, 3, 4, 1300, 1301) AND price > 300",
    "id = 5 AND id = 6",
    "id >= 1200",
    "false",
};

static bool passes(size_t filter, size_t id, const product *p) {
    bool listed = id == 0 || (id >= 700 && id <= 702) || id == 1999;
    bool low = id <= 4 || id == 1300 || id == 1301;
    const bool answers[COUNT_OF(filters)] = {
        true,
        p->live && strcmp(p->color, "red") == 0,
        p->has_price && p->price != 1,
        p->has_price && (p->price == 1 || p->price == 7),
        p->has_price && p->price >= 10 && p->price <= 14 && strcmp(p->color, "blue") != 0,
        !p->has_price,
        listed,
        low && p->has_price && p->price > 300,
        false,
        id >= 1200,
        false,
    };
    return p->live && answers[filter];
}

static void expect_page(const shop *s, upw_query query, const upw_batch *all) {
    upw_batch *page = shop_query(s, query);
    size_t left = upw_batch_rows(all) - MIN(query.offset, upw_batch_rows(all));
    assert_int_equal(upw_batch_rows(page), MIN(left, query.limit));
    for (size_t i = 0; i < upw_batch_rows(page); i++)
        assert_int_equal(id_at(page, i), id_at(all, query.offset + i));
    upw_batch_free(page);
}

static void expect_filters(shop *s) {
    for (size_t f = 0; f < COUNT_OF(filters); f++) {
        upw_batch *all = shop_query(s, (upw_query){.where = filters[f]});
        bool *seen = calloc(s->size, sizeof *seen);
        assert_non_null(seen);
        for (size_t i = 0; i < upw_batch_rows(all); i++) {
            assert_false(seen[id_at(all, i)]);
            seen[id_at(all, i)] = true;
        }
        for (size_t id = 0; id < s->size; id++)
            assert_int_equal(seen[id], passes(f, id, &s->products[id]));
        if (f < 2) shop_expect_products(s, all);
        for (size_t round = 0; round < 4; round++)
            expect_page(s,
                        (upw_query){.where = filters[f],
                                    .offset = random_below(&s->random, upw_batch_rows(all) + 3),
                                    .limit = random_below(&s->random, 1 + round * 100),
                                    .has_limit = true,
                                    .batch_rows = 1 + (uint32_t)random_below(&s->random, 90)},
                        all);
        free(seen);
        upw_batch_free(all);
    }
}

static void check_filters(shop *s) {
    expect_filters(s);
    shop_index(s, UPW_INDEX_SCALAR, "price");
    shop_index(s, UPW_INDEX_SCALAR, "color");
    shop_index(s, UPW_INDEX_SCALAR, "id");
    expect_filters(s);
}

static void filters_match_the_model_with_and_without_indexes(void **state) {
    (void)state;
    each_place(2500, check_filters);
}

static void expect_method(const shop *s, const char *where, const char *method, size_t rows) {
    json_t *plan = shop_explain(s, (upw_query){.where = where});
    json_t *first = json_array_get(json_object_get(plan, "segments"), 0);
    assert_string_equal(json_string_value(json_object_get(first, "tier")), "base");
    assert_string_equal(json_string_value(json_object_get(first, "method")), method);
    assert_int_equal(json_integer_value(json_object_get(plan, "rows")), rows);
    json_decref(plan);
}

static void large_scans_use_the_best_method(void **state) {
    (void)state;
    shop s = shop_create(IN_BASE, 40000, 0);
    shop_invent(&s, 0, s.size);
    shop_write(&s, 0, s.size);
    shop_settle(&s);
    expect_method(&s, NULL, "unfiltered", 40000);
    expect_method(&s, "id = 7", "key lookup", 1);
    for (int scans = 0; scans < 3; scans++) expect_method(&s, "id < 9", "evaluated", 9);
    expect_method(&s, "id BETWEEN 4000 AND 4199", "zone map", 200);
    expect_method(&s, "id % 2 = 0", "evaluated", 20000);
    shop_index(&s, UPW_INDEX_SCALAR, "id");
    expect_method(&s, "id < 9", "scalar index", 9);
    expect_method(&s, "id < 900 AND id % 2 = 0", "scalar index", 450);
    expect_method(&s, "id >= 20000", "zone map", 20000);
    upw_batch *page =
        shop_query(&s, (upw_query){.where = "id % 2 = 1", .offset = 9000, .limit = 2});
    assert_int_equal(id_at(page, 1), 18003);
    upw_batch_free(page);
    shop_close(&s);
}

static void huge_filters_are_answered_or_refused(void **state) {
    (void)state;
    shop s = shop_create(MIXED, 100, 0);
    shop_stock(&s);
    uint64_t live = shop_count(&s, (upw_query){0});
    bytes ors = {0}, list = {0}, nested = {0};
    for (int i = 0; i < 100000; i++) {
        if (i < 10000) OK(bytes_format(&ors, &test_err, "%sid = %d", i ? " OR " : "", i));
        OK(bytes_format(&list, &test_err, "%s%d", i ? "," : "id IN (", i));
        OK(bytes_format(&nested, &test_err, "("));
    }
    OK(bytes_format(&list, &test_err, ")"));
    assert_int_equal(shop_count(&s, (upw_query){.where = (char *)ors.data}), live);
    assert_int_equal(shop_count(&s, (upw_query){.where = (char *)list.data}), live);
    upw_batch *rows;
    FAILS(shop_try(&s, (upw_query){.where = (char *)nested.data}, &rows), UPW_LIMIT, "200");
    bytes_free(&ors);
    bytes_free(&list);
    bytes_free(&nested);
    shop_close(&s);
}

/* ---- Order and columns ---- */

static void check_order(shop *s) {
    upw_order order[] = {{"color", true}, {"price", false, true}};
    upw_query query = {.order_by = order, .order_by_count = 2};
    upw_batch *all = shop_query(s, query);
    assert_int_equal(upw_batch_rows(all), shop_count(s, (upw_query){0}));
    for (size_t i = 1; i < upw_batch_rows(all); i++) {
        const product *a = &s->products[id_at(all, i - 1)], *b = &s->products[id_at(all, i)];
        assert_true(strcmp(a->color, b->color) >= 0);
        if (a->color == b->color && a->has_price) assert_true(b->has_price && a->price <= b->price);
    }
    for (query.offset = 0; query.offset < 3000; query.offset = query.offset * 9 + 4) {
        query.limit = 7;
        expect_page(s, query, all);
    }
    upw_batch_free(all);

    int32_t highest = INT32_MIN;
    for (size_t id = 0; id < s->size; id++)
        if (s->products[id].live && s->products[id].has_price)
            highest = MAX(highest, s->products[id].price);
    query = (upw_query){.computed = &(upw_setting){"loss", "price * -0.5"},
                        .computed_count = 1,
                        .order_by = &(upw_order){"loss"},
                        .order_by_count = 1,
                        .limit = 1};
    upw_batch *top = shop_query(s, query);
    assert_true(cell(top, "loss", 0).as.real == highest * -0.5);
    assert_null(field_at(top, 1));
    upw_batch_free(top);
}

static void pages_of_an_order_agree_with_the_whole(void **state) {
    (void)state;
    each_place(2000, check_order);
}

static void small_writes_stream_in_large_batches(void **state) {
    (void)state;
    shop s = shop_create(IN_MEMTABLE, 300, 0);
    shop_invent(&s, 0, s.size);
    for (size_t id = 0; id < s.size; id++) shop_write(&s, id, id + 1);
    upw_cursor *cursor;
    OK(upw_run(s.table, NULL, &cursor, &test_err));
    shop_reopen(&s);
    struct ArrowArrayStream stream;
    struct ArrowSchema type;
    struct ArrowArray rows;
    size_t total = 0, batches = 0;
    upw_cursor_export(cursor, &stream);
    assert_int_equal(stream.get_schema(&stream, &type), 0);
    for (; stream.get_next(&stream, &rows) == 0 && rows.release; batches++) {
        upw_batch *batch;
        OK(upw_batch_import(&type, &rows, &batch, &test_err));
        shop_expect_products(&s, batch);
        total += upw_batch_rows(batch);
        upw_batch_free(batch);
    }
    assert_null(stream.get_last_error(&stream));
    assert_int_equal(total, s.size);
    assert_in_range(batches, 1, 5);
    type.release(&type);
    stream.release(&stream);
    shop_close(&s);
}

/* ---- Tiers ---- */

static void tiers_and_row_ids(void **state) {
    (void)state;
    shop s = shop_create(MIXED, 200, 0);
    shop_invent(&s, 0, 200);
    shop_write(&s, 0, 150);
    shop_settle(&s);
    for (size_t id = 10; id < 80; id++) s.products[id].live = false;
    shop_write(&s, 10, 80);
    OK(upw_checkpoint(s.table, &test_err));
    shop_write(&s, 140, 200);
    assert_int_equal(shop_count(&s, (upw_query){.tiers = UPW_TIERS_LSM}), 130);
    assert_int_equal(shop_count(&s, (upw_query){.tiers = UPW_TIERS_FRESH}), 60);
    upw_batch *base = shop_query(&s, (upw_query){.tiers = UPW_TIERS_BASE, .with_row_id = true});
    assert_int_equal(upw_batch_rows(base), 80);

    upw_batch *by_offset, *by_id;
    upw_get_options options = {sizeof options, UPW_TIERS_BASE};
    uint64_t offsets[] = {79, 0, 80, 10, 79}, ids[] = {0, 0, UINT64_MAX, 0, 0};
    for (size_t i = 0; i < 5; i++)
        if (i != 2) ids[i] = cell(base, "_rowid", offsets[i]).as.uinteger;
    OK(upw_take_offsets(s.table, offsets, 5, &options, &by_offset, &test_err));
    OK(upw_take_row_ids(s.table, ids, 5, &options, &by_id, &test_err));
    assert_int_equal(upw_batch_rows(by_offset), 4);
    assert_int_equal(upw_batch_rows(by_id), 4);
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(id_at(by_offset, i), id_at(base, offsets[i + (i > 1)]));
        assert_int_equal(id_at(by_id, i), id_at(by_offset, i));
    }
    upw_batch_free(by_offset);
    upw_batch_free(by_id);
    upw_batch_free(base);
    FAILS(upw_take_offsets(s.table, offsets, 1, NULL, &base, &test_err), UPW_UNSUPPORTED,
          "take_offsets");
    FAILS(upw_take_row_ids(s.table, ids, 1, NULL, &base, &test_err), UPW_UNSUPPORTED,
          "use_rte(false)");
    FAILS(shop_try(&s, (upw_query){.with_row_id = true}, &base), UPW_UNSUPPORTED, "with_row_id");

    shop fresh = {0};
    upw_open_options open = {sizeof open, .fresh_only = true};
    OK(upw_open(s.path, &open, &fresh.table, &test_err));
    assert_int_equal(shop_count(&fresh, (upw_query){0}), 60);
    FAILS(shop_try(&fresh, (upw_query){.tiers = UPW_TIERS_BASE}, &base), UPW_INVALID, "fresh_only");
    shop_close(&fresh);

    OK(upw_unset_write_spec(s.table, &test_err));
    assert_int_equal(shop_count(&s, (upw_query){.with_row_id = true}), 130);
    FAILS(shop_try(&s, (upw_query){.tiers = UPW_TIERS_LSM}, &base), UPW_INVALID, "write spec");
    shop_close(&s);
}

/* ---- Failures ---- */

static void bad_reads_are_named(void **state) {
    (void)state;
    shop s = shop_create(IN_MEMTABLE, 50, 0);
    shop_stock(&s);
    const struct {
        upw_query query;
        const char *words;
    } cases[] = {
        {{.tiers = (upw_tiers)9}, "tiers"},
        {{.select = NAMES("colour"), .select_count = 1}, "color"},
        {{.select = NAMES("id", "id"), .select_count = 2}, "two columns"},
        {{.select = NAMES(NULL), .select_count = 1}, "NULL"},
        {{.select = NAMES("_distance"), .select_count = 1}, "_distance"},
        {{.select_count = 1}, "select"},
        {{.where = "price >"}, "position"},
        {{.parameters = &(upw_value){0}, .parameter_count = 1}, "no filter"},
        {{.computed = &(upw_setting){"x", "cost + 1"}, .computed_count = 1}, "computed column 'x'"},
        {{.computed = &(upw_setting){"x"}, .computed_count = 1}, "expression"},
        {{.order_by = &(upw_order){"prize"}, .order_by_count = 1}, "price"},
        {{.where = "CAST(color AS INT) = 1"}, "filter"},
    };
    upw_batch *rows;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        FAILS(shop_try(&s, cases[i].query, &rows), UPW_INVALID, cases[i].words);
    upw_value key = upw_text("seven");
    FAILS(upw_get(s.table, &key, 1, NULL, &rows, NULL, &test_err), UPW_INVALID, "column 'id'");
    FAILS(upw_get(NULL, &key, 1, NULL, &rows, NULL, &test_err), UPW_INVALID, "NULL");
    upw_batch *wrong = make_rows("name string", &key, 1);
    FAILS(upw_get_many(s.table, wrong, NULL, &rows, NULL, &test_err), UPW_INVALID, "'id'");
    upw_batch_free(wrong);
    shop_close(&s);
}

static upw_status read_in_every_way(void *context) {
    const shop *s = context;
    upw_vector_search near = {sizeof near, .vectors = s->products[0].vector, SHOP_DIMENSION};
    upw_text_search text = {sizeof text, "wool hat"};
    const upw_query queries[] = {
        {.where = "price > 3 AND color = 'red'", .offset = 2},
        {.where = "id IN (1, 50, 99)", .select = NAMES("title"), .select_count = 1},
        {.order_by = &(upw_order){"title"}, .order_by_count = 1, .limit = 3},
        {.near = &near, .text = &text, .where = "price > 3"},
        {.near = &near,
         .where = "_distance > 0",
         .postfilter = true,
         .computed = &(upw_setting){"twice", "_distance * 2"},
         .computed_count = 1},
    };
    upw_batch *rows;
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        TRY(shop_try(s, queries[i], &rows));
        upw_batch_free(rows);
    }
    upw_value key = upw_text("1");
    upw_get_options options = {sizeof options, UPW_TIERS_BASE, NAMES("emb", "title"), 2};
    TRY(upw_get(s->table, &key, 1, &options, &rows, NULL, &test_err));
    upw_batch_free(rows);
    TRY(upw_take_offsets(s->table, (uint64_t[]){3, 1}, 2, &options, &rows, &test_err));
    upw_batch_free(rows);
    char *json;
    TRY(upw_explain(s->table, NULL, &json, &test_err));
    upw_free(json);
    return UPW_OK;
}

static void running_out_of_memory_is_an_error(void **state) {
    (void)state;
    shop s = shop_create(MIXED, 100, 0);
    shop_stock(&s);
    shop_index(&s, UPW_INDEX_SCALAR, "price");
    shop_index(&s, UPW_INDEX_VECTOR, "emb");
    OK(read_in_every_way(&s));
    sweep_allocations(read_in_every_way, &s);
    shop_close(&s);
}

static size_t segments_with_filter(const shop *s, const char *where, const char *method) {
    json_t *plan = shop_explain(s, (upw_query){.where = where}), *each;
    size_t i, count = 0;
    json_array_foreach(json_object_get(plan, "segments"), i, each) {
        const char *used = json_string_value(json_object_get(each, "filter"));
        count += used && strcmp(used, method) == 0;
    }
    json_decref(plan);
    return count;
}

static void shards_that_cannot_match_are_skipped(void **state) {
    (void)state;
    shop s = shop_create(IN_MEMTABLE, 200, 0);
    OK(upw_unset_write_spec(s.table, &test_err));
    upw_write_spec by_color = {sizeof by_color, UPW_SHARD_IDENTITY, "color"};
    OK(upw_set_write_spec(s.table, &by_color, &test_err));
    shop_invent(&s, 0, 200);
    for (size_t id = 0; id < 200; id++)
        s.products[id].color = id % 3 == 0 ? "red" : id % 3 == 1 ? "blue" : "green";
    shop_write(&s, 0, 200);
    assert_int_equal(segments_with_filter(&s, "color = 'red'", "pruned"), 2);
    assert_int_equal(segments_with_filter(&s, "color > 'a'", "pruned"), 0);
    assert_int_equal(shop_count(&s, (upw_query){.where = "color = 'red'"}), 67);
    shop_close(&s);
}

static void time_travel_under_a_spec_reads_the_base_table(void **state) {
    (void)state;
    shop s = shop_create(IN_BASE, 20, 0), past = s;
    shop_invent(&s, 0, 20);
    shop_write(&s, 0, 20);
    shop_settle(&s);
    OK(upw_open(s.path, &(upw_open_options){sizeof(upw_open_options), .version = 1}, &past.table,
                &test_err));
    assert_int_equal(shop_count(&past, (upw_query){0}), 0);
    assert_int_equal(shop_count(&past, (upw_query){.tiers = UPW_TIERS_BASE}), 0);
    assert_int_equal(shop_count(&s, (upw_query){.tiers = UPW_TIERS_BASE}), 20);
    OK(upw_close(past.table, &test_err));
    shop_close(&s);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lookups_match_the_model),
        cmocka_unit_test(a_wide_row_is_whole_and_outlives_its_table),
        cmocka_unit_test(keys_of_several_columns_are_looked_up),
        cmocka_unit_test(filters_match_the_model_with_and_without_indexes),
        cmocka_unit_test(large_scans_use_the_best_method),
        cmocka_unit_test(huge_filters_are_answered_or_refused),
        cmocka_unit_test(pages_of_an_order_agree_with_the_whole),
        cmocka_unit_test(small_writes_stream_in_large_batches),
        cmocka_unit_test(shards_that_cannot_match_are_skipped),
        cmocka_unit_test(tiers_and_row_ids),
        cmocka_unit_test(time_travel_under_a_spec_reads_the_base_table),
        cmocka_unit_test(bad_reads_are_named),
        cmocka_unit_test(running_out_of_memory_is_an_error),
    };
    return RUN_TESTS(tests, argc, argv);
}
