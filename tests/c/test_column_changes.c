/* Column changes through the public API: known cases, computed columns and refusals. */
#include <string.h>

#include "support/placed_table.h"

#define NEAR_ORIGIN (&(upw_vector_search){sizeof(upw_vector_search), 0, (float[]){0, 0}, 2})
#define SEARCH(words) (&(upw_text_search){sizeof(upw_text_search), words})

static upw_status alter(upw_table *t, const char *path, const upw_column_change *wanted) {
    return upw_alter_column(t, path, wanted, &test_err);
}

static upw_status compute(upw_table *t, const char *name, const char *expression) {
    return upw_add_computed_columns(t, &(upw_setting){name, expression}, 1, &test_err);
}

/* The first column of the hits, best first. */
static void expect_hits(upw_table *t, upw_query query, const char *wanted) {
    json_t *rows = json_rows_of_query(t, query), *firsts = json_array();
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_array_append(firsts,
                          json_object_iter_value(json_object_iter(json_array_get(rows, i))));
    json_t *parsed = json_rows_parse(wanted);
    EXPECT_JSON(firsts, parsed);
    json_decref(parsed);
    json_decref(rows);
}

/* Runs a case with its rows in each place, and checks it again after each further move. */
static void in_every_place(const char *columns, const upw_write_spec *spec,
                           void (*arrange)(placed_table *p, row_location place),
                           void (*check)(upw_table *t)) {
    for (row_location place = 0; place < ROW_LOCATIONS; place++) {
        placed_table p = placed_create(columns, spec);
        arrange(&p, place);
        for (row_location next = 0; next < ROW_LOCATIONS; next++) {
            placed_move(&p, next);
            check(p.t);
        }
        placed_close(&p);
    }
}

static void drop_a_secret(placed_table *p, row_location place) {
    OK(add_columns_text(p->t, NULL, "secret int64"));
    PUT(p->t, "id int64, secret int64", "[1, 4242]");
    placed_move(p, place);
    OK(upw_drop_column(p->t, "secret", &test_err));
    OK(add_columns_text(p->t, NULL, "discount int64, secret int64, flag bool"));
}

static void expect_no_secret(upw_table *t) {
    EXPECT_ROWS(t, "[1, null, null, null]");
}

static void a_dropped_value_never_returns(void **state) {
    (void)state;
    in_every_place("id int64 primary key", NULL, drop_a_secret, expect_no_secret);
}

/* The next field id is the one that an SSTable may have given to _tombstone. */
static void add_after_tombstones(placed_table *p, row_location place) {
    PUT(p->t, "id int64, s struct<_tombstone bool>", "[1, [true]], [2, [false]]");
    DELETE_IDS(p->t, "[2]");
    placed_move(p, place);
    OK(add_columns_text(p->t, NULL, "flag bool"));
}

static void expect_no_tombstones(upw_table *t) {
    EXPECT_ROWS(t, "[1, {'_tombstone': true}, null]");
}

static void the_tombstone_column_is_never_mistaken(void **state) {
    (void)state;
    in_every_place("id int64 primary key, s struct<_tombstone bool>", NULL, add_after_tombstones,
                   expect_no_tombstones);
}

#define SEARCHED "id int64 primary key, title string, v vector(2), s struct<n int64>"

static void rename_everything(placed_table *p, row_location place) {
    create_index_on(p->t, UPW_INDEX_TEXT, "title");
    create_index_on(p->t, UPW_INDEX_VECTOR, "v");
    PUT(p->t, SEARCHED,
        "[1, 'red', [1, 0], [0]], [2, 'blue', [2, 0], [0]], [3, 'grey', [3, 0], [7]]");
    placed_move(p, place);
    static const char *const renames[][2] = {{"id", "k"}, {"title", "t"}, {"v", "e"}, {"s.n", "m"}};
    for (size_t i = 0; i < COUNT_OF(renames); i++)
        OK(alter(p->t, renames[i][0], COLUMN_CHANGE(renames[i][1])));
    PUT(p->t, "k int64, t string, e vector(2)", "[1, 'green', [9, 0]]");
}

static void expect_searches_to_carry_on(upw_table *t) {
    expect_hits(t, (upw_query){.where = "k = 1"}, "1");
    expect_hits(t, (upw_query){.near = NEAR_ORIGIN}, "2, 3, 1");
    expect_hits(t, (upw_query){.near = NEAR_ORIGIN, .where = "s.m = 7", .limit = 1}, "3");
    expect_hits(t, (upw_query){.text = SEARCH("blue red")}, "2");
    expect_hits(t, (upw_query){.text = SEARCH("green")}, "1");
}

static void keys_shards_and_indexes_follow_a_rename(void **state) {
    (void)state;
    in_every_place(SEARCHED, WRITE_SPEC(UPW_SHARD_BUCKET, "id", 4), rename_everything,
                   expect_searches_to_carry_on);
}

static void add_searched_columns(placed_table *p, row_location place) {
    PUT(p->t, "id int64", "[1]");
    placed_move(p, place);
    OK(add_columns_text(p->t, NULL, "title string, v vector(2)"));
    PUT(p->t, "id int64, title string, v vector(2)", "[2, 'red', [1, 1]]");
}

static void expect_only_the_newer_row(upw_table *t) {
    expect_hits(t, (upw_query){.near = NEAR_ORIGIN}, "2");
    expect_hits(t, (upw_query){.text = SEARCH("red")}, "2");
    expect_hits(t, (upw_query){.where = "title IS NULL"}, "1");
}

static void rows_that_predate_a_column_are_no_hits(void **state) {
    (void)state;
    in_every_place("id int64 primary key", NULL, add_searched_columns, expect_only_the_newer_row);
}

static void compute_columns(placed_table *p, row_location place) {
    PUT(p->t, "id int64, n int64", "[1, 0], [2, 3], [3, null]");
    placed_move(p, IN_BASE);
    PUT(p->t, "id int64, n int64", "[4, 2]");
    placed_move(p, place);
    FAILS(compute(p->t, "share", "6 / n"), UPW_INVALID, "zero");
    PUT(p->t, "id int64, n int64", "[1, 6]");
    OK(upw_add_computed_columns(p->t, (upw_setting[]){{"share", "6 / n"}, {"tag", "'new'"}}, 2,
                                &test_err));
    PUT(p->t, "id int64, n int64", "[5, 1]");
}

static void expect_computed(upw_table *t) {
    EXPECT_ROWS(t, "[1, 6, 1, 'new'], [2, 3, 2, 'new'], [3, null, null, 'new'], [4, 2, 3, 'new'], "
                   "[5, 1, null, null]");
}

static void computed_columns_cover_fresh_rows(void **state) {
    (void)state;
    in_every_place("id int64 primary key, n int64", WRITE_SPEC(UPW_SHARD_BUCKET, "id", 2),
                   compute_columns, expect_computed);
}

static void a_computed_column_spans_many_chunks(void **state) {
    (void)state;
    placed_table p = placed_create("n int64", NULL);
    OK(compute(p.t, "early", "n + 1"));
    json_t *rows = json_array();
    for (int n = 0; n < 20000; n++) json_array_append_new(rows, json_pack("[i]", n));
    upw_batch *batch = json_rows_to_batch(upw_batch_schema(json_batch("n int64", "")), rows);
    OK(upw_add(p.t, batch, NULL, NULL, &test_err));
    OK(upw_delete_where(p.t, "n % 1000 = 0", NULL, NULL, &test_err));
    OK(compute(p.t, "r", "n + 1 / (n % 1000)"));
    uint64_t count;
    upw_query right = {sizeof right, .where = "r = n + 1 / (n % 1000) AND early IS NULL"};
    OK(upw_count(p.other, &right, &count, &test_err));
    assert_int_equal(count, 19980);
    upw_batch_free(batch);
    json_decref(rows);
    placed_close(&p);
}

static void paths_take_backticks(void **state) {
    (void)state;
    placed_table p = placed_create("id int64, `my s` struct<`a.b` int64, `c``d` int64>", NULL);
    OK(upw_add(p.t, json_batch("id int64, `my s` struct<`a.b` int64, `c``d` int64>", "[1, [2, 3]]"),
               NULL, NULL, &test_err));
    OK(alter(p.t, "my s.`a.b`", COLUMN_CHANGE("first")));
    OK(alter(p.t, "`MY S`.`c``d`", COLUMN_CHANGE("second")));
    FAILS(upw_drop_column(p.t, "`my s", &test_err), UPW_INVALID, "backtick");
    FAILS(upw_drop_column(p.t, "`my s`x", &test_err), UPW_INVALID, "backtick");
    EXPECT_ROWS(p.t, "[1, {'first': 2, 'second': 3}]");
    placed_close(&p);
}

static void bad_changes_commit_nothing(void **state) {
    (void)state;
    placed_table p = placed_create(
        "id int64 primary key, zone string, n int32, s struct<only int8>, m map<string, int8>",
        WRITE_SPEC(UPW_SHARD_IDENTITY, "zone"));
    PUT(p.t, "id int64, zone string", "[1, 'eu']");
    static const char *const drops[][2] = {{"id", "primary key"},  {"zone", "unset the write spec"},
                                           {"s.only", "only one"}, {"m.key", "drop the map"},
                                           {"nn", "'n'"},          {"n.x", "no fields"},
                                           {"s.", "''"},           {"", "''"}};
    for (size_t i = 0; i < COUNT_OF(drops); i++)
        FAILS(upw_drop_column(p.t, drops[i][0], &test_err), UPW_INVALID, drops[i][1]);

    FAILS(add_columns_text(p.t, NULL, "a int8, n int8"), UPW_INVALID, "already");
    FAILS(add_columns_text(p.t, NULL, "a int8 not null"), UPW_INVALID, "nullable");
    FAILS(add_columns_text(p.t, NULL, "_score float32"), UPW_INVALID, "reserved");
    FAILS(add_columns_text(p.t, NULL, "a fixed_list<string, 2>"), UPW_UNSUPPORTED, "\"a\"");
    FAILS(add_columns_text(p.t, "n", "a int8"), UPW_INVALID, "no fields");
    FAILS(add_columns_text(p.t, "m", "a int8"), UPW_INVALID, "m.value");
    FAILS(upw_add_columns(p.t, NULL, NULL, &test_err), UPW_INVALID, "`columns`");
    FAILS(compute(p.t, "n", "1"), UPW_INVALID, "already");
    FAILS(compute(p.t, "a", "nn + 1"), UPW_INVALID, "nn");
    FAILS(compute(p.t, "_rowid", "1"), UPW_INVALID, "reserved");

    FAILS(alter(p.t, "n", COLUMN_CHANGE(.type = "int64")), UPW_UNSUPPORTED, "computed column");
    FAILS(alter(p.t, "n", COLUMN_CHANGE(.make_non_nullable = true)), UPW_UNSUPPORTED,
          "non-nullable");
    FAILS(alter(p.t, "id", COLUMN_CHANGE(.make_nullable = true)), UPW_INVALID, "key");
    FAILS(alter(p.t, "m.key", COLUMN_CHANGE(.make_nullable = true)), UPW_INVALID, "key");
    FAILS(alter(p.t, "m.value", COLUMN_CHANGE("v")), UPW_INVALID, "fixed");
    FAILS(alter(p.t, "n", COLUMN_CHANGE("zone")), UPW_INVALID, "already");
    FAILS(alter(p.t, "n", COLUMN_CHANGE("_tombstone")), UPW_INVALID, "reserved");
    FAILS(alter(p.t, "n", COLUMN_CHANGE("a.b")), UPW_INVALID, "'.'");
    FAILS(alter(p.t, "s.only", COLUMN_CHANGE("")), UPW_INVALID, "name");
    FAILS(alter(p.t, "n", COLUMN_CHANGE("\xff")), UPW_INVALID, "UTF-8");

    OK(alter(p.t, "n", COLUMN_CHANGE("n", true, .type = "int32")));
    OK(alter(p.t, "id", COLUMN_CHANGE(.make_non_nullable = true)));
    assert_int_equal(placed_version(&p), 1);
    placed_close(&p);
}

static void nesting_stops_at_its_limit(void **state) {
    (void)state;
    placed_table p = placed_create("id int64 primary key, s struct<n int8>", NULL);
    char path[128] = "s", *end = path + 1;
    upw_status rc;
    while ((rc = add_columns_text(p.t, path, "s struct<n int8>")) == UPW_OK)
        end = stpcpy(end, ".s");
    assert_int_equal(rc, UPW_LIMIT);
    assert_in_range(placed_version(&p), UPW_MAX_NESTING - 2, UPW_MAX_NESTING);
    PUT(p.t, "id int64", "[1]");
    placed_move(&p, IN_WAL);
    placed_move(&p, IN_BASE);
    EXPECT_ROWS(p.other, "[1, null]");
    placed_close(&p);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dropped_value_never_returns),
        cmocka_unit_test(the_tombstone_column_is_never_mistaken),
        cmocka_unit_test(keys_shards_and_indexes_follow_a_rename),
        cmocka_unit_test(rows_that_predate_a_column_are_no_hits),
        cmocka_unit_test(computed_columns_cover_fresh_rows),
        cmocka_unit_test(a_computed_column_spans_many_chunks),
        cmocka_unit_test(paths_take_backticks),
        cmocka_unit_test(bad_changes_commit_nothing),
        cmocka_unit_test(nesting_stops_at_its_limit),
    };
    return RUN_TESTS(tests, argc, argv);
}
