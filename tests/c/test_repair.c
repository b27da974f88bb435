/* What a repair saves and says it lost, for each kind of file. */
#include "lance/restore.h"
#include "lance/shard_manifest.h"
#include "support/wreck.h"
#include "wal/files.h"

static store_path entry_path(uint64_t position) {
    return wal_entry_path(ONLY_SHARD, position);
}

static store_path version_path(uint64_t version) {
    return store_join("_versions", "%020llu.manifest", (unsigned long long)(UINT64_MAX - version));
}

static void harm_version_and_spare(pairs *p, uint64_t version, harm how, int64_t offset) {
    harm_file(p->disk, version_path(version).text, how, offset);
    harm_file(p->disk, SPARE_MANIFEST_PATH, HARM_REMOVE, 0);
}

/* Repairs and reopens. The first entry must have the members of `wanted`, a JSON object with '
 * for ". */
static void repair_as(pairs *p, const char *wanted) {
    char *text = mem_strdup(wanted);
    for (char *c = text; (c = strchr(c, '\''));) *c = '"';
    json_t *members = json_loads(text, 0, NULL), *value;
    assert_non_null(members);
    if (p->writer.table) actor_kill(&p->writer);
    assert_int_not_equal(count_damage(p->disk), 0);
    json_t *report = expect_repair(p->disk);
    const json_t *first = json_array_get(json_object_get(report, "repairs"), 0);
    const char *name;
    json_object_foreach(members, name, value) {
        if (!json_equal(value, json_object_get(first, name)))
            fail_msg("%s differs in %s", name, json_dumps(report, JSON_INDENT(1)));
    }
    json_decref(report);
    json_decref(members);
    mem_free(text);
    OK(pairs_restart(p));
}

static void checkpoint_and_clean(pairs *p) {
    OK(upw_checkpoint(p->writer.table, &test_err));
    sim_advance(p->disk, NS_PER_SECOND);
    OK(collect_all_garbage(p->writer.table, &test_err));
}

static void a_sound_table_is_left_alone_even_beside_its_writer(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 10));
    json_t *report;
    OK(sim_open(p->disk, &p->other.store, &test_err));
    OK(try_repair(p->disk, p->other.store, (repair_request){0}, &report));
    assert_int_equal(json_array_size(json_object_get(report, "repairs")), 0);
    assert_true(json_is_null(json_object_get(report, "directory")));
    assert_int_equal(sim_calls(p->other.store, SIM_WRITES | SIM_LOCK), 0);
    json_decref(report);
}

/* ---- The WAL. Entry 1 is the first writer's sentinel. ---- */

static void a_damaged_entry_loses_only_what_nothing_replaced(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 10));
    put_range(p->writer.table, 1, 3, 20);
    OK(put_pair(p->writer.table, 3, 30));
    harm_file(p->disk, entry_path(3).text, HARM_SMEAR, -12);
    repair_as(p, "{'action': 'dropped', 'lossless': false, 'lost_rows': 2,"
                 " 'old_rows_may_return': true, 'lost_keys': ["
                 "{'key': {'id': 1}, 'older_row_returns': true},"
                 "{'key': {'id': 2}, 'older_row_returns': false}]}");
    expect_pairs(p->writer.table, "1=10 3=30");
}

static void entries_after_a_gap_are_kept(void **state) {
    pairs *p = *state;
    for (int id = 1; id <= 4; id++) OK(put_pair(p->writer.table, id, id));
    harm_file(p->disk, entry_path(3).text, HARM_REMOVE, 0);
    harm_file(p->disk, entry_path(4).text, HARM_REMOVE, 0);
    repair_as(p, "{'lossless': false, 'lost_rows': null, 'old_rows_may_return': true,"
                 " 'kept': null}");
    OK(put_pair(p->writer.table, 5, 5));
    checkpoint_and_clean(p);
    expect_pairs_in(p->writer.table, UPW_TIERS_BASE, "1=1 4=4 5=5");
}

static void a_stray_entry_far_ahead_fills_no_gap(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 10));
    OK(store_copy(p->writer.store, entry_path(2).text, entry_path(UINT64_C(1) << 40).text, 0,
                  &test_err));
    repair_as(p, "{'lossless': false}");
    assert_int_equal(sim_count(p->disk, wal_directory(ONLY_SHARD).text).objects, 2);
    expect_pairs(p->writer.table, "1=10");
}

static void a_flipped_bit_in_a_long_entry_is_put_right(void **state) {
    pairs *p = *state;
    put_range(p->writer.table, 0, 600, 7);
    harm_file(p->disk, entry_path(2).text, HARM_FLIP, 5003);
    repair_as(p, "{'action': 'restored', 'lossless': true}");
    contents after;
    read_contents(p->writer.table, &after);
    for (int id = 0; id < 600; id++) assert_int_equal(after.of[id], 7);
}

/* ---- SSTables ---- */

/* Generation 1 has 1=11 twice over, 3=30, and the deletion of 2. The base has 1=10 2=20. */
static void flush_over_a_base(pairs *p) {
    OK(put_pair(p->writer.table, 1, 10));
    OK(put_pair(p->writer.table, 2, 20));
    checkpoint_and_clean(p);
    OK(put_pair(p->writer.table, 1, 99));
    OK(put_pair(p->writer.table, 1, 11));
    OK(delete_pair(p->writer.table, 2));
    OK(put_pair(p->writer.table, 3, 30));
    OK(upw_flush(p->writer.table, &test_err));
}

static void an_sstable_needs_only_its_data_file(void **state) {
    (void)state;
    static const char *const parts[] = {"_versions", "_deletions", "page_data", "page_lookup"};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        pairs p;
        pairs_init(&p, NULL, 1);
        flush_over_a_base(&p);
        harm_file(p.disk, find_file(p.disk, "_gen_2/", parts[i], 0).text, HARM_REMOVE, 0);
        repair_as(&p, "{'action': 'salvaged', 'lossless': true, 'saved_rows': 3}");
        expect_pairs(p.writer.table, "1=11 3=30");
        pairs_free(&p);
    }
}

static void the_key_index_names_the_rows_of_a_lost_data_file(void **state) {
    pairs *p = *state;
    flush_over_a_base(p);
    harm_file(p->disk, find_file(p->disk, "_gen_2/", "data/upw", 0).text, HARM_TRUNCATE, 100);
    repair_as(p, "{'lossless': false, 'saved_rows': 0, 'lost_rows': 3, 'lost_keys': ["
                 "{'key': {'id': 1}, 'older_row_returns': true},"
                 "{'key': {'id': 2}, 'older_row_returns': true},"
                 "{'key': {'id': 3}, 'older_row_returns': false}]}");
    expect_pairs(p->writer.table, "1=10 2=20");
}

static void an_sstable_whose_entries_remain_is_replayed(void **state) {
    pairs *p = *state;
    put_range(p->writer.table, 1, 2, 10); /* The newest entry stays after a flush. */
    OK(upw_flush(p->writer.table, &test_err));
    OK(put_pair(p->writer.table, 2, 20));
    harm_file(p->disk, find_file(p->disk, "_gen_1/", "data/upw", 0).text, HARM_REMOVE, 0);
    repair_as(p, "{'action': 'dropped', 'lossless': true}");
    checkpoint_and_clean(p);
    expect_pairs_in(p->writer.table, UPW_TIERS_BASE, "1=10 2=20");
}

/* ---- Shard manifests ---- */

static void a_shard_is_worked_out_without_any_manifest(void **state) {
    pairs *p = *state;
    flush_over_a_base(p);
    OK(put_pair(p->writer.table, 4, 40));
    store_path manifests = store_join(shard_directory(ONLY_SHARD).text, "manifest");
    OK(store_remove_tree(p->writer.store, manifests.text, &test_err));
    repair_as(p, "{'action': 'rebuilt', 'lossless': true}");
    OK(put_pair(p->writer.table, 5, 50));
    checkpoint_and_clean(p);
    expect_pairs_in(p->writer.table, UPW_TIERS_BASE, "1=11 3=30 4=40 5=50");
}

/* ---- The base table ---- */

static void the_only_version_comes_back_from_its_spare(void **state) {
    pairs *p = *state;
    flush_over_a_base(p);
    assert_int_equal(sim_count(p->disk, "_versions/1844").objects, 1);
    harm_file(p->disk, version_path(2).text, HARM_REMOVE, 0);
    repair_as(p, "{'action': 'restored', 'lossless': true}");
    expect_pairs(p->writer.table, "1=11 3=30");
}

static void without_any_version_nothing_is_changed(void **state) {
    pairs *p = *state;
    flush_over_a_base(p);
    harm_version_and_spare(p, 2, HARM_TRUNCATE, 50);
    actor_kill(&p->writer);
    json_t *report;
    OK(sim_open(p->disk, &p->other.store, &test_err));
    FAILS(try_repair(p->disk, p->other.store, (repair_request){0}, &report), UPW_CORRUPT,
          "restore _versions from a backup");
    assert_int_equal(sim_calls(p->other.store, SIM_WRITES), 0);
}

static void a_compaction_is_undone_while_its_sstables_remain(void **state) {
    (void)state;
    for (int which = 0; which < 3; which++) {
        pairs p;
        pairs_init(&p, NULL, 1);
        put_range(p.writer.table, 1, 3, 10);
        checkpoint_and_clean(&p);
        store_path old = find_file(p.disk, "data/", "upw", 0);
        OK(put_pair(p.writer.table, 1, 11));
        OK(delete_pair(p.writer.table, 2));
        OK(upw_checkpoint(p.writer.table, &test_err));
        path_list data = {0};
        list_files(p.writer.store, "data", &data);
        store_path added = data.at[strcmp(data.at->text, old.text) == 0];
        mem_free(data.at);
        if (which == 0) harm_file(p.disk, added.text, HARM_TRUNCATE, 10);
        if (which == 1)
            harm_file(p.disk, find_file(p.disk, "_deletions", "", 0).text, HARM_REMOVE, 0);
        if (which == 2) harm_version_and_spare(&p, 3, HARM_SMEAR, -30);
        repair_as(&p, "{'action': 'rolled_back', 'lossless': true}");
        expect_pairs(p.writer.table, "1=11 3=10");
        checkpoint_and_clean(&p);
        expect_pairs_in(p.writer.table, UPW_TIERS_BASE, "1=11 3=10");
        pairs_free(&p);
    }
}

static void a_lost_commit_is_reported_and_later_rows_stay(void **state) {
    pairs *p = *state;
    OK(put_pair_with(p->writer.table, 1, 10, (upw_write_options){.use_lsm = UPW_LSM_BYPASS}, NULL));
    OK(put_pair(p->writer.table, 2, 20));
    harm_version_and_spare(p, 2, HARM_REMOVE, 0);
    harm_file(p->disk, "_versions/latest_version_hint.json", HARM_REMOVE, 0);
    repair_as(p, "{'action': 'rolled_back', 'lossless': false, 'lost_rows': null}");
    assert_int_equal(sim_count(p->disk, "_upwell/set-aside/repair-1/files/data/").objects, 1);
    expect_pairs(p->writer.table, "2=20");
}

static int64_t incompressible(int id) {
    return (int64_t)(hash_u64((uint64_t)id) >> 1);
}

static void a_damaged_block_loses_only_its_rows(void **state) {
    pairs *p = *state;
    for (int id = 0; id < 1536; id++) put_range(p->writer.table, id, 1, incompressible(id));
    checkpoint_and_clean(p);
    OK(upw_create_tag(p->writer.table, "before", 2, &test_err));
    put_range(p->writer.table, 510, 10, 8);
    /* The fifth block has the values of rows 512 to 1023. */
    harm_file(p->disk, find_file(p->disk, "data/", "upw", 0).text, HARM_SMEAR, 4 * 4096 + 100);
    repair_as(p, "{'action': 'salvaged', 'saved_rows': 1024, 'lost_rows': 504,"
                 " 'old_rows_may_return': false}");
    contents after;
    read_contents(p->writer.table, &after);
    for (int id = 0; id < 1536; id++)
        assert_int_equal(after.of[id], id >= 510 && id < 520 ? 8
                                       : id / 512 == 1       ? NO_VALUE
                                                             : incompressible(id));
    assert_int_equal(sim_count(p->disk, "_refs/").objects, 0);
}

static void deletions_are_inferred_as_far_as_keys_tell(void **state) {
    (void)state;
    for (int deletes = 0; deletes < 2; deletes++) {
        pairs p;
        pairs_init(&p, NULL, 1);
        put_range(p.writer.table, 1, 4, 10);
        checkpoint_and_clean(&p);
        OK(put_pair(p.writer.table, 1, 11));
        if (deletes) OK(delete_pair(p.writer.table, 2));
        checkpoint_and_clean(&p);
        harm_file(p.disk, find_file(p.disk, "_deletions", "", 0).text, HARM_TRUNCATE, 3);
        repair_as(&p, deletes ? "{'lossless': false, 'old_rows_may_return': true}"
                              : "{'action': 'rebuilt', 'lossless': true}");
        expect_pairs(p.writer.table, "1=11 2=10 3=10 4=10");
        pairs_free(&p);
    }
}

static void a_damaged_tag_no_longer_stops_clean_up(void **state) {
    pairs *p = *state;
    OK(upw_create_tag(p->writer.table, "first", 1, &test_err));
    harm_file(p->disk, "_refs/tags/first.json", HARM_TRUNCATE, 5);
    FAILS(collect_all_garbage(p->writer.table, &test_err), UPW_CORRUPT, "first.json");
    repair_as(p, "{'action': 'dropped', 'lossless': false}");
    OK(collect_all_garbage(p->writer.table, &test_err));
}

/* ---- Other processes ---- */

static void a_writer_is_waited_for_or_carries_on(void **state) {
    pairs *p = *state;
    flush_over_a_base(p);
    upw_table *reader = pairs_open_other(p, (upw_open_options){.read_only = true});
    expect_pairs(reader, "1=11 3=30");
    harm_file(p->disk, find_file(p->disk, "_gen_2/", "data/upw", 0).text, HARM_REMOVE, 0);
    store *st;
    json_t *report;
    OK(sim_open(p->disk, &st, &test_err));
    FAILS(try_repair(p->disk, st, (repair_request){0}, &report), UPW_BUSY, "a writer has");
    assert_int_equal(sim_calls(st, SIM_WRITES), 0);
    OK(put_pair(p->writer.table, 4, 40));

    OK(try_repair(p->disk, st, (repair_request){.takeover = true}, &report));
    json_decref(report);
    store_unref(st);
    OK(put_pair(p->writer.table, 5, 50));
    sim_advance(p->disk, NS_PER_SECOND);
    OK(put_pair(p->writer.table, 6, 60));
    expect_pairs(reader, "1=10 2=20 4=40 5=50 6=60");
    expect_pairs(p->writer.table, "1=10 2=20 4=40 5=50 6=60");
    checkpoint_and_clean(p);
    expect_pairs_in(reader, UPW_TIERS_BASE, "1=10 2=20 4=40 5=50 6=60");
    assert_int_equal(count_damage(p->disk), 0);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        WITH_PAIRS(a_sound_table_is_left_alone_even_beside_its_writer),
        WITH_PAIRS(a_damaged_entry_loses_only_what_nothing_replaced),
        WITH_PAIRS(entries_after_a_gap_are_kept),
        WITH_PAIRS(a_stray_entry_far_ahead_fills_no_gap),
        WITH_PAIRS(a_flipped_bit_in_a_long_entry_is_put_right),
        cmocka_unit_test(an_sstable_needs_only_its_data_file),
        WITH_PAIRS(the_key_index_names_the_rows_of_a_lost_data_file),
        WITH_PAIRS(an_sstable_whose_entries_remain_is_replayed),
        WITH_PAIRS(a_shard_is_worked_out_without_any_manifest),
        WITH_PAIRS(the_only_version_comes_back_from_its_spare),
        WITH_PAIRS(without_any_version_nothing_is_changed),
        cmocka_unit_test(a_compaction_is_undone_while_its_sstables_remain),
        WITH_PAIRS(a_lost_commit_is_reported_and_later_rows_stay),
        WITH_PAIRS(a_damaged_block_loses_only_its_rows),
        cmocka_unit_test(deletions_are_inferred_as_far_as_keys_tell),
        WITH_PAIRS(a_damaged_tag_no_longer_stops_clean_up),
        WITH_PAIRS(a_writer_is_waited_for_or_carries_on),
    };
    return RUN_TESTS(tests, argc, argv);
}
