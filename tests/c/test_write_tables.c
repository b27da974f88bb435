/* Creating and dropping tables, and their write specs, through the public API. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "api/handles.h"
#include "lance/commit.h"
#include "support/actor.h"
#include "support/placed_table.h"
#include "support/sim_store.h"
#include "write/create.h"

#define CREATE(...) (&(upw_create_options){sizeof(upw_create_options), __VA_ARGS__})

static upw_status create(const char *uri, const char *columns, const upw_create_options *options,
                         upw_table **out) {
    upw_schema *s;
    OK(upw_schema_parse(columns, &s, &test_err));
    upw_status rc = upw_create(uri, s, options, MANUAL, out, &test_err);
    upw_schema_free(s);
    return rc;
}

static void every_status_has_a_name(void **state) {
    (void)state;
    for (upw_status a = UPW_OK; a <= UPW_CLOSED; a++)
        for (upw_status b = a + 1; b <= UPW_CLOSED + 1; b++)
            assert_string_not_equal(upw_status_name(a), upw_status_name(b));
    assert_string_equal(upw_status_name(UPW_NOT_FOUND), "not_found");
    assert_string_equal(upw_version(), UPW_VERSION);
}

static void bad_definitions_create_nothing(void **state) {
    (void)state;
    const struct {
        const char *columns;
        const upw_create_options *options;
        upw_status code;
        const char *words;
    } cases[] = {
        {"id int64, _tombstone bool", NULL, UPW_INVALID, "reserved"},
        {"_rowid int64", NULL, UPW_INVALID, "reserved"},
        {"_distance float32", NULL, UPW_INVALID, "reserved"},
        {"`a.b` int64", NULL, UPW_INVALID, "'.'"},
        {"f fixed_list<string, 2>", NULL, UPW_UNSUPPORTED, "\"f\""},
        {"id int64", CREATE(NAMES("ib"), 1), UPW_INVALID, "ib"},
        {"id int64", CREATE(NAMES("id", "id"), 2), UPW_INVALID, "twice"},
        {"id int64", CREATE(NULL, 1), UPW_INVALID, "`key`"},
        {"id float32", CREATE(NAMES("id"), 1), UPW_INVALID, "float32"},
        {"id int64 primary key, k string", CREATE(NAMES("k"), 1), UPW_INVALID, "differs"},
        {"id int64", CREATE(.spec = WRITE_SPEC(UPW_SHARD_BUCKET, "id", 0)), UPW_INVALID,
         "1 to 1024"},
        {"id int64", CREATE(.spec = WRITE_SPEC(UPW_SHARD_BUCKET, "id", 1025)), UPW_INVALID,
         "1 to 1024"},
        {"id int64", CREATE(.spec = WRITE_SPEC(UPW_SHARD_BUCKET, NULL, 4)), UPW_INVALID,
         "a column"},
        {"id int64", CREATE(.spec = WRITE_SPEC(UPW_SHARD_IDENTITY, "id", 4)), UPW_INVALID,
         "buckets"},
        {"id int64", CREATE(.spec = WRITE_SPEC(UPW_UNSHARDED, "id")), UPW_INVALID, "no column"},
        {"id int64", CREATE(.spec = WRITE_SPEC(7)), UPW_INVALID, "sharding"},
        {"x float32", CREATE(.spec = WRITE_SPEC(UPW_SHARD_IDENTITY, "x")), UPW_INVALID, "float32"},
        {"id int64", CREATE(.spec = WRITE_SPEC(0, NULL, 0, NAMES("nope"), 1)), UPW_INVALID, "nope"},
        {"id int64", CREATE(.spec = WRITE_SPEC(.defaults = &(upw_setting){"speed", "9"}, 1)),
         UPW_INVALID, "speed"},
        {"id int64", CREATE(.spec = WRITE_SPEC(.defaults = &(upw_setting){"durability", "?"}, 1)),
         UPW_INVALID, "durability"},
    };
    store_path path = store_join(test_directory(), "t.lance");
    upw_table *t;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        FAILS(create(path.text, cases[i].columns, cases[i].options, &t), cases[i].code,
              cases[i].words);
        assert_int_not_equal(access(path.text, F_OK), 0);
    }
    FAILS(upw_open(path.text, NULL, &t, &test_err), UPW_NOT_FOUND, "t.lance");
}

static void a_new_table_numbers_its_own_fields(void **state) {
    (void)state;
    placed_table p = placed_create("gone int8, k string, id int64", NULL);
    OK(upw_drop_column(p.t, "gone", &test_err));
    upw_schema *old, *fresh;
    upw_table *t;
    upw_write_spec *spec;
    OK(upw_get_write_spec(p.t, &spec, &test_err));
    assert_null(spec);
    OK(upw_table_schema(p.t, &old, &test_err));
    OK(upw_create("memory://copy", old, CREATE(NAMES("ID", "k"), 2), NULL, &t, &test_err));
    OK(upw_table_schema(t, &fresh, &test_err));
    for (int32_t i = 0; i < 2; i++) {
        const upw_field *f = upw_field_child(upw_schema_root(fresh), (size_t)i);
        assert_int_equal(upw_field_id(f), i);
        assert_int_equal(upw_field_key_position(f), 2 - i);
        assert_false(upw_field_nullable(f));
    }
    OK(upw_get_write_spec(t, &spec, &test_err));
    assert_int_equal(spec->sharding, UPW_UNSHARDED);
    upw_free(spec);
    upw_schema_free(old);
    upw_schema_free(fresh);
    OK(upw_close(t, &test_err));
    placed_close(&p);
}

static void a_dropped_table_leaves_nothing_behind(void **state) {
    (void)state;
    const char *directory = test_directory();
    store_path path = store_join(directory, "t.lance");
    upw_table *t, *second;
    OK(create(path.text, "id int64 primary key", NULL, &t));
    PUT(t, "id int64", "[1]");
    OK(upw_checkpoint(t, &test_err));
    PUT(t, "id int64", "[2]");
    FAILS(create(path.text, "id int64", NULL, &second), UPW_EXISTS, "already");
    FAILS(upw_drop_table(directory, NULL, &test_err), UPW_NOT_FOUND, "no table");
    FAILS(upw_drop_table(path.text, NULL, &test_err), UPW_BUSY, "writer");
    EXPECT_ROWS(t, "[1], [2]");
    OK(upw_close(t, &test_err));
    OK(upw_drop_table(path.text, NULL, &test_err));
    assert_int_not_equal(access(path.text, F_OK), 0);
    OK(create(path.text, "id int64 primary key", NULL, &t));
    EXPECT_ROWS(t, "");
    OK(upw_close(t, &test_err));
}

static void a_spec_reads_back_as_it_was_set(void **state) {
    (void)state;
    placed_table p = placed_create("id int64, title string, n int64", NULL);
    create_index_on(p.t, UPW_INDEX_TEXT, "title");
    create_index_on(p.t, UPW_INDEX_SCALAR, "n");
    FAILS(upw_unset_write_spec(p.t, &test_err), UPW_INVALID, "no LSM write spec");
    upw_setting limit = {"max_memtable_rows", "50"};
    OK(upw_set_write_spec(
        p.t, WRITE_SPEC(UPW_SHARD_BUCKET, "id", 8, NAMES("title_idx"), 1, &limit, 1), &test_err));
    FAILS(upw_set_write_spec(p.t, NULL, &test_err), UPW_INVALID, "already");
    OK(upw_alter_column(p.t, "id", COLUMN_CHANGE("number"), &test_err));

    upw_write_spec *spec;
    OK(upw_get_write_spec(p.other, &spec, &test_err));
    assert_int_equal(spec->sharding, UPW_SHARD_BUCKET);
    assert_string_equal(spec->column, "number");
    assert_int_equal(spec->buckets, 8);
    assert_int_equal(spec->maintained_index_count, 1);
    assert_string_equal(spec->maintained_indexes[0], "title_idx");
    assert_int_equal(spec->default_count, 1);
    assert_string_equal(spec->defaults[0].key, limit.key);
    assert_string_equal(spec->defaults[0].value, limit.value);
    upw_free(spec);

    /* The index goes with its column, and a later one of its name is not maintained. */
    OK(upw_drop_column(p.t, "title", &test_err));
    OK(add_columns_text(p.t, NULL, "title string"));
    create_index_on(p.t, UPW_INDEX_TEXT, "title");
    OK(upw_get_write_spec(p.t, &spec, &test_err));
    assert_non_null(spec->maintained_indexes);
    assert_int_equal(spec->maintained_index_count, 0);
    upw_free(spec);

    OK(upw_unset_write_spec(p.t, &test_err));
    OK(upw_set_write_spec(p.t, NULL, &test_err));
    OK(upw_get_write_spec(p.t, &spec, &test_err));
    assert_null(spec->maintained_indexes);
    upw_free(spec);
    placed_close(&p);
}

static void no_row_vanishes_or_returns_with_a_spec(void **state) {
    (void)state;
    for (row_location place = 0; place < ROW_LOCATIONS; place++) {
        placed_table p = placed_create("id int64 primary key, n int64", NULL);
        PUT(p.t, "id int64, n int64", "[1, 1], [2, 1], [3, 1]");
        placed_move(&p, place);
        OK(upw_unset_write_spec(p.t, &test_err));
        EXPECT_ROWS(p.other, "[1, 1], [2, 1], [3, 1]");
        DELETE_IDS(p.t, "[1]");
        PUT(p.other, "id int64, n int64", "[2, 2]");
        OK(upw_set_write_spec(p.other, NULL, &test_err));
        PUT(p.other, "id int64, n int64", "[4, 4]");
        EXPECT_ROWS(p.t, "[2, 2], [3, 1], [4, 4]");
        OK(upw_checkpoint(p.other, &test_err));
        EXPECT_ROWS(p.t, "[2, 2], [3, 1], [4, 4]");
        placed_close(&p);
    }
}

/* LanceDB unsets a spec without a checkpoint, and leaves the shards' SSTables listed. */
static void a_new_spec_disowns_old_sstables(void **state) {
    (void)state;
    placed_table p = placed_create("id int64 primary key, n int64", NULL);
    PUT(p.t, "id int64, n int64", "[1, 1], [2, 1]");
    placed_move(&p, IN_SSTABLE);
    placed_move(&p, IN_WAL);
    manifest *m;
    OK(manifest_load_latest(p.store, "", &m, &test_err));
    OK(commit_change(p.store, env_system(), "", m, &(change){CHANGE_UNSET_MEM_WAL}, true, NULL,
                     &test_err));
    manifest_unref(m);
    PUT(p.t, "id int64, n int64", "[1, 2]");
    OK(upw_set_write_spec(p.t, NULL, &test_err));
    PUT(p.t, "id int64, n int64", "[3, 3]");
    EXPECT_ROWS(p.t, "[1, 2], [3, 3]");
    placed_move(&p, IN_BASE);
    EXPECT_ROWS(p.other, "[1, 2], [3, 3]");
    placed_close(&p);
}

typedef struct footprint {
    uint64_t files, bytes, memory_bytes;
} footprint;

/* The most that the table takes while `ids` are written over and over, ten a second. */
static footprint overwrite_for_a_while(sim_disk *disk, upw_table *t, const upw_batch *ids,
                                       uint64_t writes) {
    store_path shard_manifests = store_join(shard_directory(ONLY_SHARD).text, "manifest");
    footprint most = {0};
    for (uint64_t i = 0; i < writes; i++) {
        upw_batch *row;
        OK(upw_batch_slice(ids, i % upw_batch_rows(ids), 1, &row, &test_err));
        OK(upw_upsert(t, row, NULL, NULL, &test_err));
        upw_batch_free(row);
        if (i % 100) continue;
        sim_env(disk)->sleep_ns(sim_env(disk), 10 * NS_PER_SECOND);
        OK(upw_maintain(t, &test_err));
        sim_usage all = sim_count(disk, ""), kept = sim_count(disk, shard_manifests.text);
        table_status status;
        table_get_status(t, &status);
        most = (footprint){MAX(most.files, all.objects - kept.objects),
                           MAX(most.bytes, all.bytes - kept.bytes),
                           MAX(most.memory_bytes, status.memory_bytes)};
    }
    return most;
}

static void a_table_of_few_keys_levels_off(void **state) {
    (void)state;
    json_t *rows = json_array();
    for (int id = 0; id < 100; id++) json_array_append_new(rows, json_pack("[i]", id));
    upw_batch *ids = json_rows_to_batch(upw_batch_schema(json_batch("id int64", "")), rows);
    sim_disk *disk = sim_disk_new(1);
    store *st;
    upw_table *t;
    OK(sim_open(disk, &st, &test_err));
    OK(table_create(st, sim_env(disk), ids->schema, CREATE(NAMES("id"), 1), &test_err));
    OK(table_open(st, sim_env(disk), MANUAL, &t, &test_err));
    footprint early = overwrite_for_a_while(disk, t, ids, 10000);
    footprint late = overwrite_for_a_while(disk, t, ids, test_setting("UPWELL_WRITES", 10000));
    assert_in_range(late.files, 1, early.files * 9 / 8);
    assert_in_range(late.bytes, 1, early.bytes * 9 / 8);
    assert_in_range(late.memory_bytes, 1, early.memory_bytes * 9 / 8);
    OK(upw_close(t, &test_err));
    store_unref(st);
    sim_disk_free(disk);
    upw_batch_free(ids);
    json_decref(rows);
}

static upw_status define_table(const upw_schema *columns, const upw_schema *more,
                               const upw_batch *rows, upw_table **t) {
    upw_write_spec *spec;
    uint64_t duplicates;
    TRY(upw_create("memory://swept", columns, NULL, MANUAL, t, &test_err));
    TRY(upw_add(*t, rows, NULL, NULL, &test_err));
    TRY(upw_set_key(*t, NAMES("id"), 1, &duplicates, &test_err));
    TRY(upw_add_computed_columns(*t, &(upw_setting){"twice", "id * 2"}, 1, &test_err));
    TRY(upw_set_write_spec(*t, WRITE_SPEC(0, NULL, 0, NAMES(""), 0), &test_err));
    TRY(upw_add_columns(*t, "s", more, &test_err));
    TRY(upw_alter_column(*t, "s.x", COLUMN_CHANGE("z", .type = "int8"), &test_err));
    TRY(upw_drop_column(*t, "twice", &test_err));
    TRY(upw_get_write_spec(*t, &spec, &test_err));
    upw_free(spec);
    return UPW_OK;
}

static upw_status define_and_close(void *context) {
    const upw_batch *const *batches = context;
    upw_table *t = NULL;
    upw_status rc =
        define_table(upw_batch_schema(batches[0]), upw_batch_schema(batches[1]), batches[0], &t);
    upw_close(t, NULL);
    /* A commit cannot confirm that it was published without memory. */
    return rc == UPW_OUTCOME_UNKNOWN ? UPW_NO_MEMORY : rc;
}

static void definitions_survive_failed_allocations(void **state) {
    (void)state;
    const upw_batch *batches[] = {json_batch("id int64, s struct<x int8>", "[1, [1]]"),
                                  json_batch("y string", "")};
    sweep_allocations(define_and_close, batches);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_status_has_a_name),
        cmocka_unit_test(bad_definitions_create_nothing),
        cmocka_unit_test(a_new_table_numbers_its_own_fields),
        cmocka_unit_test(a_dropped_table_leaves_nothing_behind),
        cmocka_unit_test(a_spec_reads_back_as_it_was_set),
        cmocka_unit_test(no_row_vanishes_or_returns_with_a_spec),
        cmocka_unit_test(a_new_spec_disowns_old_sstables),
        cmocka_unit_test(a_table_of_few_keys_levels_off),
        cmocka_unit_test(definitions_survive_failed_allocations),
    };
    return RUN_TESTS(tests, argc, argv);
}
