/* The write operations through the public API: known cases, and bad input. */
#include "support/placed_table.h"
#include "table/table.h"

#define KEYED "id int64 primary key, a int64, b int64"
#define IAB "id int64, a int64, b int64"
#define PARTIAL WRITE_OPTIONS(.partial = true)
#define BYPASS WRITE_OPTIONS(.use_lsm = UPW_LSM_BYPASS)
#define UPSERT_ON(...) MERGE(NAMES(__VA_ARGS__), COUNT_OF(NAMES(__VA_ARGS__)), true, true)

static upw_write_result result = {sizeof result};

static upw_status upsert(upw_table *t, const char *columns, const char *rows,
                         const upw_write_options *options) {
    return upw_upsert(t, json_batch(columns, rows), options, &result, &test_err);
}

static upw_status add(upw_table *t, const char *columns, const char *rows) {
    return upw_add(t, json_batch(columns, rows), NULL, &result, &test_err);
}

static upw_status merge(upw_table *t, const char *columns, const char *rows, const upw_merge *how,
                        const upw_write_options *options) {
    return upw_merge_insert(t, json_batch(columns, rows), how, options, &result, &test_err);
}

static upw_status update(upw_table *t, const char *where, const char *name, const char *value,
                         const upw_write_options *options) {
    return upw_update(t, where, &(upw_setting){name, value}, 1, options, &result, &test_err);
}

#define EXPECT_COUNTS(inserts, updates, deletes)                                                   \
    (assert_int_equal(result.inserted, inserts), assert_int_equal(result.updated, updates),        \
     assert_int_equal(result.deleted, deletes))

static upw_key_state state_of(upw_table *t, int64_t id) {
    upw_value key = upw_int(id);
    upw_batch *row;
    upw_key_state found;
    OK(upw_get(t, &key, 1, NULL, &row, &found, &test_err));
    upw_batch_free(row);
    return found;
}

static void the_later_row_of_a_batch_wins(void **state) {
    (void)state;
    for (row_location place = 0; place < ROW_LOCATIONS; place++) {
        placed_table p = placed_create("id int64 primary key, s string", NULL);
        PUT(p.t, "id int64, s string", "[1, 'a'], [1, 'b']");
        placed_move(&p, place);
        EXPECT_ROWS(p.t, "[1, 'b']");
        placed_close(&p);
    }
}

static void a_partial_upsert_keeps_only_live_values(void **state) {
    (void)state;
    for (unsigned places = 0; places < ROW_LOCATIONS * ROW_LOCATIONS; places++) {
        placed_table p = placed_create(KEYED, NULL);
        PUT(p.t, IAB, "[1, null, 7], [2, 1, 7]");
        placed_move(&p, places / ROW_LOCATIONS);
        DELETE_IDS(p.t, "[2]");
        placed_move(&p, places % ROW_LOCATIONS);
        OK(upsert(p.t, "a int64, id int64", "[42, 1], [2, 2]", PARTIAL));
        EXPECT_COUNTS(1, 1, 0);
        EXPECT_ROWS(p.t, "[1, 42, 7], [2, 2, null]");
        OK(upsert(p.t, "a int64, id int64", "[43, 1]", NULL));
        EXPECT_ROWS(p.other, "[1, 43, null], [2, 2, null]");
        placed_close(&p);
    }
}

static void a_deletion_outlives_compaction_and_reopening(void **state) {
    (void)state;
    for (row_location place = 0; place < ROW_LOCATIONS; place++) {
        placed_table p = placed_create("id int64 primary key, s string not null", NULL);
        PUT(p.t, "id int64, s string", "[1, 'one']");
        placed_move(&p, place);
        PUT(p.t, "id int64, s string", "[2, 'two']");
        placed_move(&p, IN_SSTABLE);
        DELETE_IDS(p.t, "[1], [99]");
        assert_int_equal(state_of(p.t, 1), UPW_KEY_DELETED);
        OK(upw_compact(p.t, &test_err));
        placed_move(&p, IN_WAL);
        EXPECT_ROWS(p.t, "[2, 'two']");
        placed_move(&p, IN_BASE);
        assert_int_equal(state_of(p.t, 1), UPW_KEY_ABSENT);
        PUT(p.t, "id int64, s string", "[1, 'again']");
        EXPECT_ROWS(p.t, "[1, 'again'], [2, 'two']");
        placed_close(&p);
    }
}

static void compacted_rows_are_not_replayed(void **state) {
    (void)state;
    placed_table p = placed_create("id int64 primary key, s string", NULL);
    PUT(p.t, "id int64, s string", "[1, 'red']");
    placed_move(&p, IN_BASE);
    placed_move(&p, IN_WAL);
    placed_move(&p, IN_WAL);
    upw_query search = {.text = &(upw_text_search){sizeof(upw_text_search), "red"}};
    json_t *hits = json_rows_of_query(p.t, search);
    assert_int_equal(json_array_size(hits), 1);
    json_decref(hits);
    EXPECT_ROWS(p.t, "[1, 'red']");
    EXPECT_QUERY(p.t, (upw_query){.tiers = UPW_TIERS_FRESH}, "");
    placed_close(&p);
}

static void bad_rows_write_nothing(void **state) {
    (void)state;
    static const struct {
        const char *columns, *rows, *words;
    } cases[] = {
        {"id int64, n int8", "[1, 1], [2, 1], [null, 1]", "column 'id', row 2"},
        {"id int64, n int8", "[1, 1], [2, null]", "column 'n', row 1"},
        {"id int64, n int64", "[1, 1], [2, 300]", "column 'n', row 1"},
        {"id int64", "[1]", "'n' is missing"},
        {"n int8", "[1]", "'id' is missing"},
        {"id int64, n int8, nn int8", "[1, 1, 1]", "nn"},
        {"id int64, n int8, _tombstone bool", "[1, 1, true]", "_tombstone"},
        {"id int64, n int8, v list<float32>", "[1, 1, [1, 2, 3]]", "dimension 2"},
        {"id int64, n int8, v vector(2)", "[1, 1, [1, 'NaN']]", "NaN"},
        {"id int64, n bool", "[1, true]", "column 'n'"},
    };
    placed_table p = placed_create("id int64 primary key, n int8 not null, v vector(2)",
                                   WRITE_SPEC(UPW_SHARD_BUCKET, "id", 4));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *columns = cases[i].columns, *rows = cases[i].rows, *words = cases[i].words;
        FAILS(upsert(p.t, columns, rows, NULL), UPW_INVALID, words);
        FAILS(upsert(p.t, columns, rows, PARTIAL), UPW_INVALID, words);
        FAILS(upsert(p.t, columns, rows, BYPASS), UPW_INVALID, words);
        FAILS(upsert(p.t, columns, rows, WRITE_OPTIONS(.check_only = true)), UPW_INVALID, words);
        FAILS(add(p.t, columns, rows), UPW_INVALID, words);
        FAILS(merge(p.t, columns, rows, UPSERT_ON("id"), NULL), UPW_INVALID, words);
        FAILS(upw_apply(p.t, json_batch(columns, rows), (bool[3]){0}, NULL, NULL, &test_err),
              UPW_INVALID, words);
    }
    FAILS(upw_delete_keys(p.t, json_batch("id int64", "[1], [null]"), NULL, NULL, &test_err),
          UPW_INVALID, "column 'id', row 1");
    FAILS(upw_delete_keys(p.t, json_batch("n int8", "[1]"), NULL, NULL, &test_err), UPW_INVALID,
          "'id' is missing");
    OK(upsert(p.t, "id int64, n int8", "[1, 1]", WRITE_OPTIONS(.check_only = true)));
    OK(upsert(p.t, "id int64, n int8", "[1, 1]",
              WRITE_OPTIONS(.check_only = true, .partial = true)));
    EXPECT_ROWS(p.t, "");
    assert_int_equal(placed_version(&p), 1);
    placed_close(&p);
}

static void deletions_need_only_the_key(void **state) {
    (void)state;
    placed_table p =
        placed_create("k string primary key, id int64 primary key, n int8 not null", NULL);
    PUT(p.t, "k string, id int64, n int8", "['x', 1, 1], ['y', 1, 2], ['z', 2, 3]");
    OK(upw_delete_keys(p.t,
                       json_batch("id int8, other bool, n string, k string",
                                  "[1, true, '?', 'x'], [2, true, '?', 'y']"),
                       NULL, NULL, &test_err));
    OK(upw_apply(p.t, json_batch("k string, id int64, n int8", "['z', 2, null], ['w', 0, 4]"),
                 (bool[]){true, false}, NULL, NULL, &test_err));
    OK(upsert(p.t, "k string, id int64", "['y', 1]", PARTIAL));
    placed_move(&p, IN_BASE);
    EXPECT_ROWS(p.t, "['w', 0, 4], ['y', 1, 2]");
    placed_close(&p);
}

static void bad_calls_are_refused(void **state) {
    (void)state;
    placed_table p = placed_create("id int64 primary key, a int64 not null, b int64", NULL);
    PUT(p.t, IAB, "[1, 0, 0]");
    const char *row = "[1, 2, 3]";
    FAILS(upw_upsert(NULL, json_batch(IAB, row), NULL, NULL, &test_err), UPW_INVALID, "`table`");
    FAILS(upw_upsert(p.t, NULL, NULL, NULL, &test_err), UPW_INVALID, "`rows`");
    FAILS(upw_apply(p.t, json_batch(IAB, row), NULL, NULL, NULL, &test_err), UPW_INVALID,
          "deletes");
    FAILS(upw_upsert(p.t, json_batch(IAB, row), NULL, &(upw_write_result){0}, &test_err),
          UPW_INVALID, "struct_size");
    FAILS(upsert(p.t, IAB, row, &(upw_write_options){0}), UPW_INVALID, "struct_size");
    FAILS(upsert(p.t, IAB, row, WRITE_OPTIONS(.durability = 9)), UPW_INVALID, "durability");
    FAILS(upsert(p.t, IAB, row, WRITE_OPTIONS(.use_lsm = 9)), UPW_INVALID, "use_lsm");

    FAILS(merge(p.t, IAB, row, NULL, NULL), UPW_INVALID, "neither");
    FAILS(merge(p.t, IAB, row, UPSERT_ON("a"), NULL), UPW_INVALID, "must be the primary key");
    FAILS(merge(p.t, IAB, row, UPSERT_ON("id", "id"), NULL), UPW_INVALID, "twice");
    FAILS(merge(p.t, IAB, row, UPSERT_ON("ib"), NULL), UPW_INVALID, "ib");
    FAILS(merge(p.t, IAB, row, UPSERT_ON(NULL), NULL), UPW_INVALID, "`on`");
    FAILS(merge(p.t, IAB, row, MERGE(.insert_unmatched = true, .update_if = "true"), NULL),
          UPW_INVALID, "update_matched");
    FAILS(merge(p.t, IAB, row, MERGE(.insert_unmatched = true, .delete_if = "true"), NULL),
          UPW_INVALID, "delete_unmatched_by_source");
    FAILS(merge(p.t, "id int64, a int64", "[1, 2]",
                MERGE(.update_matched = true, .update_if = "source.b > 0"), NULL),
          UPW_INVALID, "source.b");

    FAILS(upw_update(p.t, NULL, NULL, 0, NULL, NULL, &test_err), UPW_INVALID, "a column to set");
    FAILS(update(p.t, NULL, "a", NULL, NULL), UPW_INVALID, "`assignments`");
    FAILS(update(p.t, NULL, "c", "1", NULL), UPW_INVALID, "'c'");
    FAILS(update(p.t, "a >", "a", "1", NULL), UPW_INVALID, "position");
    FAILS(update(p.t, NULL, "a", "NULL", NULL), UPW_INVALID, "not nullable");
    FAILS(update(p.t, NULL, "id", "NULL", NULL), UPW_INVALID, "'id'");
    FAILS(update(p.t, NULL, "a", "1 / b", NULL), UPW_INVALID, "zero");
    FAILS(upw_update(p.t, NULL, (upw_setting[]){{"a", "1"}, {"A", "2"}}, 2, NULL, NULL, &test_err),
          UPW_INVALID, "twice");

    upw_table *reader;
    OK(upw_open(p.uri, &(upw_open_options){sizeof(upw_open_options), .read_only = true}, &reader,
                &test_err));
    FAILS(upsert(reader, IAB, row, NULL), UPW_INVALID, "read");
    FAILS(upw_flush(reader, &test_err), UPW_INVALID, "read");
    FAILS(upw_drop_column(reader, "b", &test_err), UPW_INVALID, "read");
    EXPECT_ROWS(reader, "[1, 0, 0]");
    OK(upw_close(reader, &test_err));
    placed_close(&p);
}

static void expressions_share_the_parameters(void **state) {
    (void)state;
    placed_table p = placed_create(KEYED, NULL);
    PUT(p.t, IAB, "[1, 0, 0], [2, 0, 0], [3, 0, 1]");
    const upw_write_options *two =
        WRITE_OPTIONS(.parameters = (upw_value[]){upw_int(1), upw_int(50)}, .parameter_count = 2);
    OK(update(p.t, "id = ?", "a", "? + 1", two));
    OK(update(p.t, "a > $2", "b", "$1 + $2", two));
    FAILS(update(p.t, "id = ?", "a", "0", two), UPW_INVALID, "parameter 2 of 2 is never used");
    FAILS(update(p.t, "id = ?", "a", "? + ?", two), UPW_INVALID, "parameter 3");
    EXPECT_ROWS(p.t, "[1, 51, 51], [2, 0, 0], [3, 0, 1]");
    OK(merge(p.t, IAB, "[2, 1, 9]",
             MERGE(.update_matched = true, .delete_unmatched_by_source = true,
                   .update_if = "source.a = ?", .delete_if = "a > ?"),
             two));
    EXPECT_ROWS(p.t, "[2, 1, 9], [3, 0, 1]");
    placed_close(&p);
}

static void a_plain_table_commits_each_write(void **state) {
    (void)state;
    placed_table p = placed_create("n int64, k string, flag bool", NULL);
    const char *all = "n int64, k string, flag bool";
    OK(add(p.t, all, "[1, 'x', true], [2, 'x', true], [3, 'x', false], [4, null, true]"));
    assert_int_equal(result.version, 2);
    EXPECT_COUNTS(4, 0, 0);
    FAILS(upsert(p.t, all, "[1, 'x', true]", NULL), UPW_INVALID, "no primary key");
    FAILS(merge(p.t, all, "", MERGE(.insert_unmatched = true), NULL), UPW_INVALID, "`on`");
    FAILS(upw_delete_where(p.t, NULL, WRITE_OPTIONS(.use_lsm = UPW_LSM_REQUIRED), NULL, &test_err),
          UPW_INVALID, "no LSM write spec");

    /* Every row that matches is updated, and a null matches nothing. */
    OK(merge(p.t, "k string, flag bool", "['x', false], [null, false]", UPSERT_ON("k"), PARTIAL));
    EXPECT_COUNTS(1, 3, 0);
    EXPECT_ROWS(
        p.t,
        "[1, 'x', false], [2, 'x', false], [3, 'x', false], [4, null, true], [null, null, false]");
    OK(upw_delete_where(p.t, "n > 1 OR n IS NULL", NULL, &result, &test_err));
    EXPECT_COUNTS(0, 0, 4);
    OK(merge(p.t, all, "[5, 'x', true], [6, 'x', true]",
             MERGE(NAMES("flag", "k"), 2, true, true, true), NULL));
    EXPECT_COUNTS(1, 1, 1);
    EXPECT_ROWS(p.other, "[6, 'x', true]");

    /* A write that changes nothing makes no version. */
    OK(update(p.t, "n = 0", "n", "1", NULL));
    OK(add(p.t, all, ""));
    assert_int_equal(result.version, 5);
    assert_int_equal(placed_version(&p), 5);
    placed_close(&p);
}

static void a_spec_without_a_key_is_append_only(void **state) {
    (void)state;
    for (row_location place = 0; place < ROW_LOCATIONS; place++) {
        placed_table p = placed_create("n int64", WRITE_SPEC(UPW_SHARD_BUCKET, "n", 2));
        OK(add(p.t, "n int64", "[1], [1], [2]"));
        assert_int_equal(result.version, 0);
        placed_move(&p, place);
        OK(add(p.t, "n int64", "[1]"));
        FAILS(update(p.t, NULL, "n", "0", NULL), UPW_INVALID, "append-only");
        FAILS(upw_delete_where(p.t, "n = 1", NULL, NULL, &test_err), UPW_INVALID, "append-only");
        FAILS(merge(p.t, "n int64", "[1]", UPSERT_ON("n"), NULL), UPW_INVALID, "append-only");
        EXPECT_ROWS(p.t, "[1], [1], [1], [2]");
        OK(upw_delete_where(p.t, "n = 1", BYPASS, &result, &test_err));
        EXPECT_COUNTS(0, 0, 3);
        EXPECT_ROWS(p.other, "[2]");
        placed_close(&p);
    }
}

static void a_write_replaces_every_copy_of_a_key(void **state) {
    (void)state;
    for (int with_spec = 0; with_spec < 2; with_spec++) {
        placed_table p = placed_create(IAB, NULL);
        OK(add(p.t, IAB, "[1, 1, 1], [2, 1, 1], [3, 1, 1], [3, 1, 1]"));
        OK(add(p.t, IAB, "[1, 2, 2], [2, 2, 2], [null, 0, 0]"));
        uint64_t duplicates;
        FAILS(upw_set_key(p.t, NAMES("id"), 1, &duplicates, &test_err), UPW_INVALID, "null in 1");
        OK(upw_delete_where(p.t, "id IS NULL", NULL, NULL, &test_err));
        OK(upw_set_key(p.t, NAMES("id"), 1, &duplicates, &test_err));
        assert_int_equal(duplicates, 3);
        FAILS(upw_set_key(p.t, NAMES("a"), 1, NULL, &test_err), UPW_INVALID, "already");
        if (with_spec) OK(upw_set_write_spec(p.t, NULL, &test_err));
        OK(upsert(p.t, "id int64, a int64", "[1, 9]", PARTIAL));
        DELETE_IDS(p.t, "[2]");
        EXPECT_ROWS(p.t, "[1, 9, 2], [3, 1, 1], [3, 1, 1]");
        OK(upw_optimize(p.t, &test_err));
        EXPECT_ROWS(p.other, "[1, 9, 2], [3, 1, 1], [3, 1, 1]");
        placed_close(&p);
    }
}

static void a_key_can_be_declared_under_a_spec(void **state) {
    (void)state;
    placed_table p = placed_create(IAB, WRITE_SPEC(UPW_UNSHARDED));
    OK(add(p.t, IAB, "[1, 1, 1], [2, 1, 1], [2, 2, 2]"));
    uint64_t duplicates;
    FAILS(upw_set_key(p.t, NULL, 0, NULL, &test_err), UPW_INVALID, "needs a column");
    OK(upw_set_key(p.t, NAMES("id"), 1, &duplicates, &test_err));
    assert_int_equal(duplicates, 1);
    OK(add(p.t, IAB, "[2, 3, 3], [2, 4, 4]"));
    EXPECT_ROWS(p.t, "[1, 1, 1], [2, 4, 4]");
    EXPECT_ROWS(p.other, "[1, 1, 1], [2, 4, 4]");
    placed_close(&p);
}

static void sharding_outside_the_key_routes_every_write(void **state) {
    (void)state;
    for (row_location place = 0; place < ROW_LOCATIONS; place++) {
        placed_table p = placed_create(KEYED, WRITE_SPEC(UPW_SHARD_IDENTITY, "a"));
        PUT(p.t, IAB, "[1, 10, 0], [2, 20, 0], [3, 20, 0], [4, 30, 0]");
        placed_move(&p, place);
        DELETE_IDS(p.t, "[2], [77]");
        OK(upsert(p.t, "id int64, b int64", "[1, 1]", PARTIAL));
        OK(update(p.t, "a = 20", "b", "2", NULL));
        OK(upw_delete_where(p.t, "id = 4", NULL, NULL, &test_err));
        OK(update(p.t, "id = 1", "a", "20", NULL));
        EXPECT_ROWS(p.other, "[1, 20, 1], [3, 20, 2]");
        placed_close(&p);
    }
}

static void a_write_claims_only_its_shards(void **state) {
    (void)state;
    placed_table p = placed_create(KEYED, WRITE_SPEC(UPW_SHARD_IDENTITY, "id"));
    PUT(p.t, IAB, "[1, 0, 0]");
    PUT(p.other, IAB, "[2, 0, 0]");
    OK(upsert(p.t, "id int64, a int64", "[1, 1]", PARTIAL));
    OK(update(p.other, "id = 2", "b", "2", NULL));
    assert_int_equal(p.t->current.claimed_shards, 1);
    assert_int_equal(p.other->current.claimed_shards, 1);
    OK(update(p.t, "a = 0", "b", "b + 1", NULL));
    assert_int_equal(p.t->current.claimed_shards, 2);
    OK(upsert(p.t, IAB, "[3, 0, 0]", BYPASS));
    OK(update(p.other, "id = 2", "a", "4", NULL));
    EXPECT_ROWS(p.t, "[1, 1, 0], [2, 4, 3], [3, 0, 0]");
    placed_close(&p);
}

static void rows_are_visible_before_they_are_durable(void **state) {
    (void)state;
    for (upw_durability level = UPW_DURABILITY_ASYNC; level <= UPW_DURABILITY_SYNC; level++) {
        placed_table p = placed_create(KEYED, NULL);
        OK(upsert(p.t, IAB, "[1, 0, 0]", WRITE_OPTIONS(level, .no_wait = true)));
        OK(update(p.t, NULL, "a", "a + 1", WRITE_OPTIONS(level, .no_wait = true)));
        EXPECT_ROWS(p.t, "[1, 1, 0]");
        OK(upw_wait(p.t, result.ticket, &test_err));
        EXPECT_ROWS(p.other, "[1, 1, 0]");
        placed_close(&p);
    }
}

typedef struct swept_writes {
    upw_table *t;
    const upw_batch *whole, *partial;
} swept_writes;

static upw_status resolve_everything(void *context) {
    const swept_writes *batches = context;
    upw_table *t = batches->t;
    const upw_write_options *checking = WRITE_OPTIONS(.partial = true, .check_only = true);
    const upw_merge *on_key = MERGE(NULL, 0, true, true, true, "target.a < source.a", "b > 0");
    TRY(upw_merge_insert(t, batches->partial, on_key, checking, NULL, &test_err));
    TRY(upw_merge_insert(t, batches->whole, UPSERT_ON("b"),
                         WRITE_OPTIONS(.use_lsm = UPW_LSM_BYPASS, .check_only = true), NULL,
                         &test_err));
    TRY(upw_delete_keys(t, batches->whole, checking, NULL, &test_err));
    return update(t, "b > 0", "id", "id + a + 10", checking);
}

static void resolving_survives_failed_allocations(void **state) {
    (void)state;
    placed_table p = placed_create(KEYED, NULL);
    PUT(p.t, IAB, "[1, 1, 1], [2, 1, 2], [3, 3, 3]");
    swept_writes swept = {p.t, json_batch(IAB, "[1, 1, 1], [9, 9, 9]"),
                          json_batch("id int8, a int8", "[1, 5], [1, 6], [4, 4]")};
    OK(resolve_everything(
        &swept)); /* The table's own caches fill here, so that they are no leak. */
    sweep_allocations(resolve_everything, &swept);
    placed_close(&p);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_later_row_of_a_batch_wins),
        cmocka_unit_test(a_partial_upsert_keeps_only_live_values),
        cmocka_unit_test(a_deletion_outlives_compaction_and_reopening),
        cmocka_unit_test(compacted_rows_are_not_replayed),
        cmocka_unit_test(bad_rows_write_nothing),
        cmocka_unit_test(deletions_need_only_the_key),
        cmocka_unit_test(bad_calls_are_refused),
        cmocka_unit_test(expressions_share_the_parameters),
        cmocka_unit_test(a_plain_table_commits_each_write),
        cmocka_unit_test(a_spec_without_a_key_is_append_only),
        cmocka_unit_test(a_write_replaces_every_copy_of_a_key),
        cmocka_unit_test(a_key_can_be_declared_under_a_spec),
        cmocka_unit_test(sharding_outside_the_key_routes_every_write),
        cmocka_unit_test(a_write_claims_only_its_shards),
        cmocka_unit_test(rows_are_visible_before_they_are_durable),
        cmocka_unit_test(resolving_survives_failed_allocations),
    };
    return RUN_TESTS(tests, argc, argv);
}
