/* Scalar indexes on lists, on the fields of structs and on paths in JSON: particular cases. */
#include <stdio.h>

#include "index/scalar/lookup.h"
#include "support/inner_indexes.h"

/* Of the first segment. */
static void expect_method(upw_table *t, const char *where, const char *method, json_int_t rows) {
    char *text;
    OK(upw_explain(t, &(upw_query){sizeof(upw_query), .where = where}, &text, &test_err));
    json_t *plan = json_loads(text, 0, NULL);
    json_t *first = json_array_get(json_object_get(plan, "segments"), 0);
    const char *got = json_string_value(json_object_get(first, "method"));
    if (strcmp(got, method) != 0) fail_msg("%s used the method '%s'", where, got);
    assert_int_equal(json_integer_value(json_object_get(plan, "rows")), rows);
    json_decref(plan);
    upw_free(text);
}

static void expect_listed(upw_table *t, const char *wanted) {
    char *text;
    OK(upw_list_indexes(t, &text, &test_err));
    json_t *expected = json_rows_parse(wanted);
    EXPECT_JSON(json_loads(text, 0, NULL), expected);
    json_decref(expected);
    upw_free(text);
}

#define SMALL "id int64, tags list<string>, meta struct<x: int8, `the tenant`: string>, body json"

static upw_table *small_table(void) {
    upw_table *t = new_table(test_directory(), SMALL);
    const upw_batch *rows = json_batch(SMALL, "[1, ['a', 'b', 'a'], [1, 'acme'], '[7, true]'],"
                                              "[2, ['b', null], [2, 'zeta'], '[2.5]'],"
                                              "[3, [], null, '[]'], [4, null, [4, null], null]");
    OK(upw_upsert(t, rows, NULL, NULL, &test_err));
    OK(upw_checkpoint(t, &test_err));
    return t;
}

static upw_status index_small_table(upw_table *t) {
    TRY(try_index(t, "tags", NULL));
    TRY(try_index(t, "meta.`the tenant`", NULL));
    TRY(try_index(t, "body", "$[0]"));
    return try_index(t, "body", "$[1]");
}

static void each_kind_of_test_uses_its_index(void **state) {
    (void)state;
    static const struct {
        const char *where;
        json_int_t rows;
    } cases[] = {{"array_has(tags, 'a')", 1},
                 {"NOT array_has(tags, 'a')", 2},
                 {"array_has_any(tags, ['a', 'b'])", 2},
                 {"arrays_overlap(['a', 'z'], tags)", 1},
                 {"array_has_all(tags, ['a', 'b'])", 1},
                 {"array_has_all(tags, [])", 3},
                 {"array_has(tags, 'a') OR tags IS NULL", 2},
                 {"meta.`the tenant` LIKE 'ac%'", 1},
                 {"meta.`the tenant` IS NULL", 2},
                 {"json_get_int(body, 0) BETWEEN 3 AND 7", 2},
                 {"json_get_float(body, 0) IN (2.5, 3)", 1},
                 {"json_get_string(body, 0) LIKE '2.%'", 1},
                 {"json_get_bool(body, 1)", 1},
                 {"json_extract(body, '$[1]') IS NULL", 3}};
    upw_table *t = small_table();
    OK(index_small_table(t));
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_method(t, cases[i].where, "scalar index", cases[i].rows);
    expect_method(t, "meta.x = 1", "evaluated", 1);
    expect_method(t, "json_get_int(body, 2) = 1", "evaluated", 0);
    OK(upw_close(t, &test_err));
}

static void indexes_follow_changes_of_columns(void **state) {
    (void)state;
    upw_table *t = small_table();
    OK(index_small_table(t));
    FAILS(try_index(t, "body", "$[ 1 ]"), UPW_EXISTS, "body[1]_idx");
    OK(upw_drop_index(t, "body[1]_idx", &test_err));
    upw_column_change rename = {sizeof rename, "tenant"};
    OK(upw_alter_column(t, "meta.`the tenant`", &rename, &test_err));
    rename.rename = "m 2";
    OK(upw_alter_column(t, "meta", &rename, &test_err));
    OK(upw_drop_column(t, "`m 2`.x", &test_err));
    expect_listed(t, "{'name': 'body[0]_idx', 'type': 'scalar', 'column': 'body', 'path': '$[0]'},"
                     "{'name': 'meta.`the tenant`_idx', 'type': 'scalar', 'column': '`m 2`.tenant',"
                     " 'nested': true},"
                     "{'name': 'tags_idx', 'type': 'scalar', 'column': 'tags', 'items': true}");
    OK(upw_gc(t, &(upw_gc_options){sizeof(upw_gc_options)}, NULL, &test_err));
    check_indexes(t);
    expect_method(t, "`m 2`.tenant = 'acme'", "scalar index", 1);
    OK(upw_drop_columns(t, (const char *[]){"`m 2`", "tags"}, 2, &test_err));
    expect_method(t, "json_get_int(body, 0) = 7", "scalar index", 1);
    FAILS(upw_drop_index(t, "meta.`the tenant`_idx", &test_err), UPW_NOT_FOUND,
          "has 'body[0]_idx'");
    OK(upw_close(t, &test_err));
}

static void add_rank(upw_table *t) {
    upw_schema *added;
    OK(upw_schema_parse("rank int8", &added, &test_err));
    OK(upw_add_columns(t, "meta", added, &test_err));
    upw_schema_free(added);
    OK(try_index(t, "meta.rank", NULL));
}

static void expect_ranks(upw_table *t, const char *ranked, uint64_t unranked) {
    uint64_t count;
    upw_query query = {sizeof query, .where = "meta.rank IS NULL"};
    check_indexes(t);
    OK(upw_count(t, &query, &count, &test_err));
    assert_int_equal(count, unranked);
    query =
        (upw_query){.where = "meta.rank = 9", .select = (const char *[]){"id"}, .select_count = 1};
    EXPECT_QUERY(t, query, ranked);
}

/* A fragment and an SSTable are older than the field, which is then dropped and added again. */
static void a_new_field_is_null_in_older_segments(void **state) {
    (void)state;
    upw_table *t = small_table();
    OK(upw_upsert(t, json_batch(SMALL, "[5, [], [9, 'a'], '1']"), NULL, NULL, &test_err));
    OK(upw_flush(t, &test_err));
    add_rank(t);
    OK(upw_upsert(t, json_batch("id int64, meta struct<rank: int8>", "[6, [9]]"), NULL, NULL,
                  &test_err));
    OK(upw_flush(t, &test_err));
    expect_ranks(t, "[6]", 5);
    OK(upw_optimize(t, &test_err));
    expect_ranks(t, "[6]", 5);
    expect_method(t, "meta.rank = 9", "scalar index", 1);
    OK(upw_drop_column(t, "meta.rank", &test_err));
    expect_listed(t, "");
    add_rank(t);
    expect_ranks(t, "", 6);
    OK(upw_drop_columns(t, (const char *[]){"meta.rank", "meta"}, 2, &test_err));
    FAILS(upw_drop_index(t, "meta.rank_idx", &test_err), UPW_NOT_FOUND, "no index named");
    OK(upw_close(t, &test_err));
}

/* That release passes over a type that it does not know. */
static void the_first_release_sees_no_plain_index(void **state) {
    (void)state;
    upw_table *t = small_table();
    snapshot *s;
    OK(index_small_table(t));
    OK(try_index(t, "id", NULL));
    OK(table_snapshot(t, &s, &test_err));
    for (size_t i = 0; i < s->catalog->indexes.count; i++) {
        const index_def *def = &s->catalog->indexes.at[i];
        char key[64];
        snprintf(key, sizeof key, INDEX_CONFIG_PREFIX "%s", def->name);
        json_t *stored = json_loads(manifest_config(s->catalog->manifest, key), 0, NULL);
        assert_string_equal(json_string_value(json_object_get(stored, "type")),
                            def->column ? "scalar_within" : "scalar");
        json_decref(stored);
    }
    snapshot_unref(s);
    OK(upw_close(t, &test_err));
}

static void what_cannot_be_indexed_is_refused(void **state) {
    (void)state;
    upw_table *t =
        new_table(test_directory(), COLUMNS ", points list<struct<x: int8>>, "
                                            "m map<string, int8>, emb vector(2), js list<json>");
    static const char *const unsuited[] = {"meta", "points", "m", "emb", "js", "meta.`a.b`"};
    for (size_t i = 0; i < COUNT_OF(unsuited); i++)
        FAILS(try_index(t, unsuited[i], NULL), UPW_INVALID, "a scalar index needs");
    static const char *const vague[] = {"$", "", "$.*", "$.a[last]", "$.a[0, 1]", "$.a > 1"};
    for (size_t i = 0; i < COUNT_OF(vague); i++)
        FAILS(try_index(t, "body", vague[i]), UPW_INVALID, "must name one member or item");
    char long_name[300] = {0};
    memset(long_name, 'a', sizeof long_name - 1);
    FAILS(try_index(t, "body", long_name), UPW_LIMIT, "255 bytes");
    FAILS(try_index(t, "body", "$.a["), UPW_INVALID, "JSON path");
    FAILS(try_index(t, "body", "$.\xff"), UPW_INVALID, "UTF-8");
    FAILS(try_index(t, "n", "$.a"), UPW_INVALID, "needs json");
    FAILS(try_index(t, "meta.`a.b`.j", NULL), UPW_INVALID, "needs a path");
    FAILS(try_index(t, "points.x", NULL), UPW_UNSUPPORTED, "in a list");
    FAILS(try_index(t, "meta.tenat", NULL), UPW_INVALID, "tenant");
    FAILS(try_index(t, "meta.`a.b", NULL), UPW_INVALID, "backtick");
    upw_index text = {sizeof text, UPW_INDEX_TEXT, "meta.tenant"};
    FAILS(upw_create_index(t, &text, &test_err), UPW_UNSUPPORTED, "no text index");
    text.path = "a";
    FAILS(upw_create_index(t, &text, &test_err), UPW_INVALID, "path belongs to a scalar index");
    expect_listed(t, "");
    OK(upw_close(t, &test_err));
}

/* ---- The index of one array ---- */

typedef struct loose_index {
    const schema *columns;
    array *values;
    index_def def;
    const char *where;
} loose_index;

/* Opens the bytes, and applies every clause of the filter that any part can answer. */
static upw_status open_and_search(const loose_index *x, const index_input *in, buffer *stored) {
    upw_status rc;
    built_index *index = NULL;
    expr *filter = NULL;
    scratch memory = {0};
    blob *source;
    TRY(blob_from_buffer(stored, &source, &test_err));
    rc = scalar_index_kind.open(in, source, 0, &index, &test_err);
    blob_unref(source);
    CHECK(rc);
    CHECK(expr_compile_filter(&(expr_input){x->where, .schema = x->columns}, &filter, &test_err));
    for (json_reading reading = 0; reading < JSON_READINGS; reading++) {
        clause_list clauses;
        uint64_t rows = (UINT64_C(1) << in->rows) - 2;
        uint32_t count = in->rows - 1;
        if (!index->scalar[reading].rows) continue;
        filter_operand tested = {x->def.column, &x->def.path, reading};
        CHECK(expr_clauses(filter, &tested, &memory, &clauses, &test_err));
        for (const clause *each = clauses.first; each; each = each->next) {
            scalar_lookup found;
            CHECK(scalar_lookup_find(&index->scalar[reading], each, &memory, &(missing_ranges){0},
                                     &found, &test_err));
            CHECK(scalar_lookup_apply(&found, &rows, &count, &test_err));
            assert_int_equal(count, __builtin_popcountll(rows));
        }
    }
done:
    scratch_free(&memory);
    expr_free(filter);
    built_index_unref(index);
    return rc;
}

static void damage_each_byte(const loose_index *x, const index_input *in, buffer *stored) {
    for (size_t at = 0; at < stored->size; at++)
        for (unsigned bit = 1; bit < 256; bit <<= 7) {
            stored->data[at] ^= bit;
            upw_status rc = open_and_search(x, in, stored);
            assert_true(rc == UPW_OK || rc == UPW_CORRUPT);
            stored->data[at] ^= bit;
        }
}

static upw_status build_loose(const loose_index *x, bool damage) {
    upw_status rc;
    built_index *index = NULL;
    index_input in = {&x->def, .rows = (uint32_t)x->values->length};
    TRY(column_of_array(&x->columns->root.children[x->def.column], x->values, &in.values,
                        &test_err));
    CHECK(scalar_index_kind.build(&in, &index, &test_err));
    CHECK(open_and_search(x, &in, index->scalar_owner));
    if (damage) damage_each_byte(x, &in, index->scalar_owner);
done:
    built_index_unref(index);
    column_free(in.values);
    return rc;
}

static upw_status build_undamaged(void *context) {
    return build_loose(context, false);
}

static void failed_allocations_and_damage_do_no_harm(void **state) {
    (void)state;
    upw_table *t = small_table();
    snapshot *s;
    OK(index_small_table(t));
    OK(table_snapshot(t, &s, &test_err));
    for (size_t i = 0; i < s->catalog->indexes.count; i++) {
        loose_index x = {s->catalog->schema, .def = s->catalog->indexes.at[i],
                         .where = "array_has_all(tags, ['a', 'b']) AND NOT array_has(tags, 'c') "
                                  "AND meta.`the tenant` > 'b' AND json_get_int(body, 0) != 3 "
                                  "AND json_get_string(body, 1) IS NULL"};
        column *stored;
        OK(view_column(&s->views.at[0], x.def.column, &stored, &test_err));
        OK(column_read_all(stored, 0, stored->rows, &x.values, &test_err));
        OK(build_loose(&x, true));
        sweep_allocations(build_undamaged, &x);
        array_unref(x.values);
    }
    snapshot_unref(s);
    OK(upw_close(t, &test_err));
}

/* The filter is then evaluated, and fails as it does without an index. */
static void unreadable_json_leaves_a_segment_without_the_index(void **state) {
    (void)state;
    static const uint8_t cut_short[] = {0x80, 0, 0, 1, 0x20, 0, 0, 1, 0xff};
    upw_table *t = small_table();
    snapshot *s;
    OK(try_index(t, "body", "$[0]"));
    OK(table_snapshot(t, &s, &test_err));
    index_input in = {s->catalog->indexes.at, .rows = 1};
    const field *f = catalog_column(s->catalog, in.def->column);
    builder b;
    array *values;
    built_index *index;
    OK(builder_init(&b, f, &test_err));
    OK(builder_conclude(&b,
                        builder_append_value(&b, slice_of(cut_short, sizeof cut_short), &test_err),
                        &values, &test_err));
    OK(column_of_array(f, values, &in.values, &test_err));
    OK(scalar_index_kind.build(&in, &index, &test_err));
    assert_int_equal(index->rows, 1);
    assert_int_equal(index->scalar[READ_BY_GET_INT].rows, 0);
    built_index_unref(index);
    column_free(in.values);
    array_unref(values);
    snapshot_unref(s);
    OK(upw_close(t, &test_err));
}

/* More entries than fit on the stack, in several pages, beside dead rows. */
static void long_runs_leave_dead_rows_out(void **state) {
    (void)state;
    enum { ROWS = 15000 };
    const char *text = "id int64, tags list<int8>";
    upw_table *t = new_table(test_directory(), text);
    upw_schema *columns;
    json_t *rows = json_array();
    for (int i = 0; i < ROWS; i++)
        json_array_append_new(rows, json_pack("[i[ii]]", i, i % 5, 10 + i % 3));
    OK(upw_schema_parse(text, &columns, &test_err));
    upw_batch *batch = json_rows_to_batch(columns, rows);
    OK(upw_upsert(t, batch, NULL, NULL, &test_err));
    OK(upw_checkpoint(t, &test_err));
    OK(try_index(t, "tags", NULL));
    OK(upw_delete_where(t, "id < 15", NULL, NULL, &test_err));
    expect_method(t, "array_has_any(tags, [0, 1, 10, 11])", "scalar index", (ROWS - 15) * 12 / 15);
    expect_method(t, "array_has_all(tags, [0, 10])", "scalar index", (ROWS - 15) / 15);
    upw_batch_free(batch);
    upw_schema_free(columns);
    json_decref(rows);
    OK(upw_close(t, &test_err));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_test_uses_its_index),
        cmocka_unit_test(indexes_follow_changes_of_columns),
        cmocka_unit_test(a_new_field_is_null_in_older_segments),
        cmocka_unit_test(the_first_release_sees_no_plain_index),
        cmocka_unit_test(what_cannot_be_indexed_is_refused),
        cmocka_unit_test(failed_allocations_and_damage_do_no_harm),
        cmocka_unit_test(unreadable_json_leaves_a_segment_without_the_index),
        cmocka_unit_test(long_runs_leave_dead_rows_out),
    };
    return RUN_TESTS(tests, argc, argv);
}
