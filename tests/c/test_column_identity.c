/* Fresh rows that another tool wrote, without field ids that can be trusted. */
#include "api/handles.h"
#include "lance/commit.h"
#include "lance/fields.h"
#include "lance/file/writer.h"
#include "lance/shard_manifest.h"
#include "support/placed_table.h"
#include "wal/files.h"

static bool collect(void *to, const void *from, size_t size) {
    return bytes_append(to, from, size, NULL) == UPW_OK;
}

/* Appends a plain Arrow stream to the log of an unsharded table. */
static void log_foreign_entry(const placed_table *p, const upw_batch *rows) {
    shard_manifest m;
    OK(shard_manifest_load_latest(p->store, ONLY_SHARD, &m, &test_err));
    schema *stamped;
    OK(schema_copy(rows->schema, &stamped, &test_err));
    OK(metadata_set(&stamped->root.meta, "writer_epoch", slice_of_text("1"), &test_err));
    bytes entry = {0};
    upw_ipc_writer *w;
    OK(upw_ipc_writer_open(collect, &entry, schema_outside(stamped), &w, &test_err));
    OK(upw_ipc_writer_write(w, rows, &test_err));
    OK(upw_ipc_writer_finish(w, &test_err));
    number_list logged;
    OK(wal_positions(p->store, m.shard, &logged, &test_err));
    slice whole = bytes_slice(&entry);
    OK(store_put(p->store, wal_entry_path(m.shard, logged.at[logged.count - 1] + 1).text, &whole, 1,
                 0, &test_err));
    mem_free(logged.at);
    upw_ipc_writer_free(w);
    bytes_free(&entry);
    schema_unref(stamped);
    shard_manifest_free(&m);
}

static void expect_verify_and_repair_agree(const placed_table *p, const char *blamed) {
    char *report;
    OK(upw_verify(p->uri, MANUAL, NULL, &report, &test_err));
    assert_non_null(strstr(report, blamed));
    upw_free(report);
    OK(upw_close_writers(p->t, &test_err));
    OK(upw_repair(p->uri, MANUAL, NULL, &report, &test_err));
    upw_free(report);
    EXPECT_ROWS(p->other, "[1, 1]");
}

static void an_entry_that_does_not_fit_is_an_error(void **state) {
    (void)state;
    static const struct {
        const char *columns, *rows, *blamed;
    } cases[] = {
        {"n int64, id int64", "[5, 2]", NULL},
        {"n int64", "[5]", "'id'"},
        {"id int64, n int32", "[2, 5]", "'n'"},
        {"id string, n int64", "['2', 5]", "'id'"},
        {"id int64, n int64", "[2, 5], [null, 6]", "'id' has nulls"},
        {"_tombstone bool, id int64", "[false, 2], [true, null]", "'id' has nulls"},
        {"id int64, _tombstone bool", "[2, null]", "_tombstone column has nulls"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        placed_table p = placed_create("id int64 primary key, n int64", NULL);
        PUT(p.t, "id int64, n int64", "[1, 1]");
        OK(upw_close_writers(p.t, &test_err));
        log_foreign_entry(&p, json_batch(cases[i].columns, cases[i].rows));
        uint64_t count;
        if (cases[i].blamed) {
            FAILS(upw_count(p.other, NULL, &count, &test_err), UPW_CORRUPT, cases[i].blamed);
            FAILS(upw_upsert(p.t, json_batch("id int64", "[3]"), NULL, NULL, &test_err),
                  UPW_CORRUPT, cases[i].blamed);
            expect_verify_and_repair_agree(&p, cases[i].blamed);
        } else {
            EXPECT_ROWS(p.other, "[1, 1], [2, 5]");
        }
        placed_close(&p);
    }
}

static void a_null_that_the_base_table_forbids_stops_compaction(void **state) {
    (void)state;
    static const char *const entries[][2] = {{"id int64", "[2], [3]"},
                                             {"id int64, n int64", "[2, null], [3, null]"}};
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        placed_table p = placed_create("id int64 primary key, n int64 not null", NULL);
        PUT(p.t, "id int64, n int64", "[1, 1]");
        OK(upw_close_writers(p.t, &test_err));
        log_foreign_entry(&p, json_batch(entries[i][0], entries[i][1]));
        PUT(p.t, "id int64, n int64", "[2, 2]");
        FAILS(upw_checkpoint(p.t, &test_err), UPW_INVALID, "'n' is not nullable");
        EXPECT_ROWS(p.other, "[1, 1], [2, 2], [3, null]");
        upw_column_change nullable = {sizeof nullable, .make_nullable = true};
        if (i == 0)
            OK(upw_alter_column(p.t, "n", &nullable, &test_err));
        else
            PUT(p.t, "id int64, n int64", "[3, 3]");
        OK(upw_flush(p.t, &test_err));
        OK(upw_compact(p.t, &test_err));
        EXPECT_ROWS(p.other, i == 0 ? "[1, 1], [2, 2], [3, null]" : "[1, 1], [2, 2], [3, 3]");
        placed_close(&p);
    }
}

/* Lists an SSTable whose fields are numbered by position, as older Lance releases wrote them. */
static void flush_by_position(const placed_table *p, const upw_batch *rows) {
    shard_manifest m;
    OK(shard_manifest_load_latest(p->store, ONLY_SHARD, &m, &test_err));
    sstable_info listed = {m.next_generation, generation_name_new(env_system(), m.next_generation)};
    store_path root = sstable_root(m.shard, &listed.directory);
    schema *numbered;
    int32_t next_id = 0;
    OK(schema_copy(rows->schema, &numbered, &test_err));
    fields_assign_ids(&numbered->root, &next_id);
    file_writer *w;
    data_file_ref file;
    OK(file_writer_begin(p->store, store_join(root.text, "data/rows.lance").text, numbered,
                         FILE_V2_2, &w, &test_err));
    OK(file_writer_append(w, rows->rows, &test_err));
    OK(file_writer_finish(w, 0, &file, &test_err));
    change create = {CHANGE_CREATE, numbered, FILE_V2_2,
                     &(fragment_info){0, rows->rows->length, &file, 1}, 1};
    OK(commit_change(p->store, env_system(), root.text, NULL, &create, true, NULL, &test_err));
    OK(VEC_PUSH(m.sstables, listed, &test_err));
    m.next_generation++;
    OK(shard_manifest_publish(p->store, env_system(), &m, true, &test_err));
    data_file_ref_free(&file);
    schema_unref(numbered);
    shard_manifest_free(&m);
}

static void columns_numbered_by_position_keep_their_values(void **state) {
    (void)state;
    placed_table p = placed_create("a int64 primary key, b int64, c int64, d int64", NULL);
    OK(upw_drop_column(p.t, "b", &test_err));
    flush_by_position(&p, json_batch("a int64 not null, c int64, d int64, _tombstone bool not null",
                                     "[1, 30, 40, false], [2, null, null, true]"));
    OK(add_columns_text(p.t, NULL, "e bool"));
    for (row_location place = 0; place < ROW_LOCATIONS; place++) {
        placed_move(&p, place);
        EXPECT_ROWS(p.t, "[1, 30, 40, null]");
    }
    placed_close(&p);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_entry_that_does_not_fit_is_an_error),
        cmocka_unit_test(a_null_that_the_base_table_forbids_stops_compaction),
        cmocka_unit_test(columns_numbered_by_position_keep_their_values),
    };
    return RUN_TESTS(tests, argc, argv);
}
