/* Opening a table whose files were damaged, or were left in an odd shape by another tool. */
#include <string.h>

#include "api/handles.h"
#include "lance/commit.h"
#include "support/data_files.h"
#include "support/pairs.h"
#include "table/table.h"
#include "wal/files.h"

/* Entry 1 is the first writer's sentinel. */
enum { FIRST_ROW_ENTRY = 2 };

static store_path entry_path(uint64_t position) {
    return wal_entry_path(ONLY_SHARD, position);
}

/* Leaves the writer dead, and gives an opening of the disk. */
static store *write_three_and_die(pairs *p, upw_durability second, upw_durability third) {
    OK(put_pair(p->writer.table, 1, 10));
    OK(put_pair_at(p->writer.table, 2, 20, second));
    OK(put_pair_at(p->writer.table, 3, 30, third));
    actor_kill(&p->writer);
    OK(sim_open(p->disk, &p->other.store, &test_err));
    return p->other.store;
}

static void truncate_object(store *st, const char *path, size_t lost) {
    buffer *stored;
    OK(store_get(st, path, &stored, &test_err));
    slice kept = slice_of(stored->data, stored->size - MIN(lost, stored->size));
    OK(store_put(st, path, &kept, 1, PUT_SYNC, &test_err));
    buffer_unref(stored);
}

static void flip_each_byte(pairs *p, uint64_t position) {
    store_path path = entry_path(position);
    buffer *stored;
    OK(store_get(p->other.store, path.text, &stored, &test_err));
    for (uint64_t byte = 0; byte < stored->size; byte++) {
        assert_true(sim_flip_bit(p->disk, path.text, byte * 8 + byte % 8));
        FAILS(pairs_restart(p), UPW_CORRUPT, path.text);
        assert_true(sim_flip_bit(p->disk, path.text, byte * 8 + byte % 8));
    }
    buffer_unref(stored);
    OK(pairs_restart(p));
    expect_pairs(p->writer.table, "1=10 2=20 3=30");
}

static void a_flipped_bit_before_a_synced_entry_is_named(void **state) {
    write_three_and_die(*state, UPW_DURABILITY_OS, UPW_DURABILITY_SYNC);
    flip_each_byte(*state, FIRST_ROW_ENTRY + 1);
}

static void a_flipped_bit_in_the_last_synced_entry_is_named(void **state) {
    write_three_and_die(*state, UPW_DURABILITY_SYNC, UPW_DURABILITY_SYNC);
    flip_each_byte(*state, FIRST_ROW_ENTRY + 2);
}

static void a_truncated_synced_entry_is_named(void **state) {
    store *st = write_three_and_die(*state, UPW_DURABILITY_SYNC, UPW_DURABILITY_SYNC);
    truncate_object(st, entry_path(FIRST_ROW_ENTRY + 2).text, 24);
    FAILS(pairs_restart(*state), UPW_CORRUPT, "WAL entry 4");
}

static void a_gap_before_a_synced_entry_is_named(void **state) {
    store *st = write_three_and_die(*state, UPW_DURABILITY_OS, UPW_DURABILITY_SYNC);
    OK(store_remove(st, entry_path(FIRST_ROW_ENTRY + 1).text, &test_err));
    FAILS(pairs_restart(*state), UPW_CORRUPT, "WAL entry 3");
}

static void count_warnings(void *context, upw_log_level level, const char *message) {
    *(int *)context += level == UPW_LOG_WARNING && strstr(message, "skipped");
}

static void a_torn_unsynced_tail_is_set_aside(void **state) {
    pairs *p = *state;
    store *st = write_three_and_die(p, UPW_DURABILITY_OS, UPW_DURABILITY_OS);
    truncate_object(st, entry_path(FIRST_ROW_ENTRY + 1).text, 40);
    int warnings = 0;
    upw_table *t =
        pairs_open_other(p, (upw_open_options){.log = count_warnings, .log_context = &warnings});
    expect_pairs(t, "1=10");
    OK(put_pair(t, 4, 40));
    OK(actor_close(&p->other));
    assert_int_equal(warnings, 1);
    assert_int_equal(sim_count(p->disk, "_upwell/set-aside/").objects, 2);
    sim_lose_power(p->disk);
    OK(pairs_restart(p));
    expect_pairs(p->writer.table, "1=10 4=40");
}

static void flush_before_first_row_is_read(void *context, sim_call call, const char *path) {
    pairs *p = context;
    if (call != SIM_GET || strcmp(path, entry_path(FIRST_ROW_ENTRY).text) != 0) return;
    sim_set_hook(p->other.store, NULL, NULL);
    OK(upw_flush(p->writer.table, &test_err));
}

static void entries_removed_by_a_flush_are_no_torn_tail(void **state) {
    pairs *p = *state;
    int warnings = 0;
    for (int id = 1; id <= 2; id++) OK(put_pair_at(p->writer.table, id, id, UPW_DURABILITY_OS));
    OK(sim_open(p->disk, &p->other.store, &test_err));
    sim_set_hook(p->other.store, flush_before_first_row_is_read, p);
    upw_open_options options = {sizeof options, .log = count_warnings, .log_context = &warnings};
    OK(table_open(p->other.store, sim_env(p->disk), &options, &p->other.table, &test_err));
    expect_pairs(p->other.table, "1=1 2=2");
    assert_int_equal(warnings, 0);
}

static void an_unsynced_entry_may_be_torn_anywhere(void **state) {
    pairs *p = *state;
    store *st = write_three_and_die(p, UPW_DURABILITY_OS, UPW_DURABILITY_OS);
    store_path last = entry_path(FIRST_ROW_ENTRY + 2);
    buffer *stored, *zeroed;
    OK(store_get(st, last.text, &stored, &test_err));
    OK(buffer_copy(buffer_slice(stored), &zeroed, &test_err));
    for (size_t kept = stored->size; kept--;) {
        zeroed->data[kept] = 0;
        slice torn[] = {slice_of(stored->data, kept), buffer_slice(zeroed)};
        for (size_t i = 0; i < COUNT_OF(torn); i++) {
            OK(store_put(st, last.text, &torn[i], 1, 0, &test_err));
            OK(pairs_restart(p));
            expect_pairs(p->writer.table, "1=10 2=20");
        }
    }
    buffer_unref(zeroed);
    buffer_unref(stored);
}

/* Power loss is a matter of chance, so these two try several seeds. */
static void a_tail_that_was_set_aside_never_returns(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 20; seed++) {
        pairs p;
        pairs_init(&p, NULL, seed);
        store *st = write_three_and_die(&p, UPW_DURABILITY_OS, UPW_DURABILITY_OS);
        OK(store_remove(st, entry_path(FIRST_ROW_ENTRY + 1).text, &test_err));
        sim_settle(p.disk);
        OK(pairs_restart(&p));
        OK(upw_flush(p.writer.table, &test_err));
        sim_lose_power(p.disk);
        OK(pairs_restart(&p));
        expect_pairs(p.writer.table, "1=10");
        pairs_free(&p);
    }
}

static void an_entry_whose_writer_died_syncing_it_leaves_no_hole(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 40; seed++) {
        pairs p;
        pairs_init(&p, NULL, seed);
        OK(put_pair(p.writer.table, 1, 10));
        sim_inject(p.writer.store, SIM_DIE, SIM_PUT, 1);
        assert_int_not_equal(put_pair(p.writer.table, 1, 11), UPW_OK);
        OK(pairs_restart(&p));
        OK(put_pair(p.writer.table, 1, 12));
        sim_lose_power(p.disk);
        OK(pairs_restart(&p));
        expect_pairs(p.writer.table, "1=12");
        pairs_free(&p);
    }
}

static void a_damaged_key_sidecar_changes_no_answer(void **state) {
    pairs *p = *state;
    for (int id = 1; id <= 3; id++) OK(put_pair(p->writer.table, id, id));
    OK(upw_checkpoint(p->writer.table, &test_err));
    OK(put_pair(p->writer.table, 2, 20));
    OK(delete_pair(p->writer.table, 3));
    store_listing sidecars;
    OK(store_list(p->writer.store, SIDECAR_DIRECTORY, LIST_DETAILS, &sidecars, &test_err));
    assert_int_equal(sidecars.count, 1);
    store_path path = store_join(SIDECAR_DIRECTORY, "%s", sidecars.at->name);
    for (uint64_t byte = 0; byte < sidecars.at->size; byte++) {
        assert_true(sim_flip_bit(p->disk, path.text, byte * 8 + byte % 8));
        OK(pairs_restart(p));
        expect_pairs(p->writer.table, "1=1 2=20");
    }
    store_listing_free(&sidecars);
}

/* Appends an entry as LanceDB would write it: no trailer, and no word of a base version. */
static void log_foreign_row(pairs *p, const char *columns, integers values) {
    store *st = write_three_and_die(p, UPW_DURABILITY_SYNC, UPW_DURABILITY_SYNC);
    upw_batch *row = one_row(columns, values);
    schema *s;
    OK(schema_copy(row->schema, &s, &test_err));
    OK(metadata_set(&s->root.meta, "writer_epoch", slice_of_text("1"), &test_err));
    ipc_output o = {0};
    const slice *parts;
    size_t count;
    OK(ipc_write_schema(&o, s, 0, &test_err));
    OK(ipc_write_batch(&o, s, row->rows, &test_err));
    OK(ipc_write_end(&o, &test_err));
    OK(ipc_output_slices(&o, &parts, &count, &test_err));
    OK(store_put(st, entry_path(FIRST_ROW_ENTRY + 3).text, parts, count, PUT_SYNC, &test_err));
    ipc_output_free(&o);
    schema_unref(s);
    upw_batch_free(row);
}

static void a_foreign_entry_is_matched_by_name(void **state) {
    pairs *p = *state;
    log_foreign_row(p, "v int64, id int64", (integers){{22, 2}});
    OK(pairs_restart(p));
    expect_pairs(p->writer.table, "1=10 2=22 3=30");
}

static void an_entry_without_the_key_is_refused(void **state) {
    log_foreign_row(*state, "v int64", (integers){{22}});
    FAILS(pairs_restart(*state), UPW_CORRUPT, "lacks the key column 'id'");
}

static void an_entry_with_another_type_is_refused(void **state) {
    log_foreign_row(*state, "id int64, v int32", (integers){{2, 22}});
    FAILS(pairs_restart(*state), UPW_CORRUPT, "column 'v' as int32");
}

/* Lists generation 1, whose columns are numbered from 0 whatever the table calls them. */
static void add_positional_sstable(pairs *p, const char *columns, integers values) {
    store *st = p->writer.store;
    env *e = sim_env(p->disk);
    sstable_info info = {1, generation_name_new(e, 1)};
    store_path root = sstable_root(ONLY_SHARD, &info.directory);
    upw_batch *row = one_row(columns, values);
    schema *s = schema_with_ids(columns);
    data_file_ref file;
    OK(write_data_file(st, store_join(root.text, "data/old.lance").text, s, FILE_V2_2, row->rows, 1,
                       &file, &test_err));
    fragment_info rows = {.physical_rows = 1, .files = &file, .file_count = 1};
    change create = {CHANGE_CREATE, s, FILE_V2_2, .added = &rows, .added_count = 1};
    OK(commit_change(st, e, root.text, NULL, &create, true, NULL, &test_err));
    shard_manifest m;
    OK(shard_manifest_load_latest(st, ONLY_SHARD, &m, &test_err));
    OK(VEC_PUSH(m.sstables, info, &test_err));
    m.next_generation = 2;
    OK(shard_manifest_publish(st, e, &m, true, &test_err));
    shard_manifest_free(&m);
    data_file_ref_free(&file);
    schema_unref(s);
    upw_batch_free(row);
}

static void an_sstable_numbered_by_position_keeps_its_values(void **state) {
    (void)state;
    pairs p;
    pairs_init(&p, "id int64, b int64, c int64, d int64", 1);
    OK(upw_drop_column(p.writer.table, "b", &test_err));
    add_positional_sstable(&p, "id int64, c int64, d int64", (integers){{1, 30, 40}});
    OK(pairs_restart(&p));
    expect_pairs(p.writer.table, "1=30,40");
    OK(upw_compact(p.writer.table, &test_err));
    expect_pairs_in(p.writer.table, UPW_TIERS_BASE, "1=30,40");
    pairs_free(&p);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        WITH_PAIRS(a_flipped_bit_before_a_synced_entry_is_named),
        WITH_PAIRS(a_flipped_bit_in_the_last_synced_entry_is_named),
        WITH_PAIRS(a_truncated_synced_entry_is_named),
        WITH_PAIRS(a_gap_before_a_synced_entry_is_named),
        WITH_PAIRS(a_torn_unsynced_tail_is_set_aside),
        WITH_PAIRS(entries_removed_by_a_flush_are_no_torn_tail),
        WITH_PAIRS(an_unsynced_entry_may_be_torn_anywhere),
        cmocka_unit_test(a_tail_that_was_set_aside_never_returns),
        cmocka_unit_test(an_entry_whose_writer_died_syncing_it_leaves_no_hole),
        WITH_PAIRS(a_damaged_key_sidecar_changes_no_answer),
        WITH_PAIRS(a_foreign_entry_is_matched_by_name),
        WITH_PAIRS(an_entry_without_the_key_is_refused),
        WITH_PAIRS(an_entry_with_another_type_is_refused),
        cmocka_unit_test(an_sstable_numbered_by_position_keeps_its_values),
    };
    return RUN_TESTS(tests, argc, argv);
}
