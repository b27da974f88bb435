/* Pruning a shard's manifests (gc/gc_manifests.c): what stays, and who must cope with the gaps. */
#include "lance/publish.h"
#include "lance/shard_manifest.h"
#include "support/objects.h"
#include "support/wreck.h"

#define MINUTE_NS (60 * NS_PER_SECOND)
enum { KEPT = SHARD_MANIFEST_KEPT_VERSIONS };

static size_t count_versions(pairs *p, uint64_t *latest) {
    number_list versions;
    OK(shard_manifest_versions(p->writer.store, ONLY_SHARD, &versions, &test_err));
    if (latest) *latest = versions.at[versions.count - 1];
    mem_free(versions.at);
    return versions.count;
}

static bool has_version(pairs *p, uint64_t version) {
    return object_exists(p->writer.store, shard_manifest_path(ONLY_SHARD, version).text);
}

/* Lance 13 counts upwards from the hint, or else from 1. */
static void expect_lance_to_find_the_latest(pairs *p) {
    uint64_t found, latest;
    OK(hint_read(p->writer.store, shard_hint_path(ONLY_SHARD).text, &found, &test_err));
    if (!has_version(p, found)) found = 0;
    while (has_version(p, found + 1)) found++;
    count_versions(p, &latest);
    assert_int_equal(found, latest);
}

/* Leaves the row 1=count. */
static void flush_often(upw_table *t, int count) {
    for (int i = 1; i <= count; i++) {
        OK(put_pair(t, 1, i));
        OK(upw_flush(t, &test_err));
    }
}

/* Versions that change nothing, which are cheaper than flushes. */
static void publish_often(pairs *p, int count, bool as_another_tool) {
    shard_manifest m;
    OK(shard_manifest_load_latest(p->writer.store, ONLY_SHARD, &m, &test_err));
    m.writer_epoch += as_another_tool;
    while (count--)
        OK(shard_manifest_publish(p->writer.store, sim_env(p->disk), &m, true, &test_err));
    shard_manifest_free(&m);
}

static void prune_later(pairs *p, upw_table *t) {
    sim_advance(p->disk, SHARD_MANIFEST_KEPT_NS + MINUTE_NS);
    OK(collect_all_garbage(t, &test_err));
}

/* Leaves the row 1=1, and versions 1 and 25 to 40 once they are pruned. */
static void make_forty_versions(pairs *p) {
    flush_often(p->writer.table, 1);
    publish_often(p, 40 - (int)count_versions(p, NULL), false);
}

static void young_versions_stay_whatever_the_retention(void **state) {
    pairs *p = *state;
    make_forty_versions(p);
    sim_advance(p->disk, SHARD_MANIFEST_KEPT_NS - MINUTE_NS);
    publish_often(p, 30, false);
    OK(collect_all_garbage(p->writer.table, &test_err));
    assert_int_equal(count_versions(p, NULL), 70);
    sim_advance(p->disk, 2 * MINUTE_NS);
    OK(collect_all_garbage(p->writer.table, &test_err));
    assert_int_equal(count_versions(p, NULL), 1 + 30);
    prune_later(p, p->writer.table);
    assert_int_equal(count_versions(p, NULL), 1 + KEPT);
    assert_true(has_version(p, 1));
    assert_int_equal(count_damage(p->disk), 0);
}

static void other_tools_versions_stay_and_so_do_those_that_fence_them(void **state) {
    pairs *p = *state;
    make_forty_versions(p);
    publish_often(p, 3, true);
    OK(pairs_restart(p));
    OK(put_pair(p->writer.table, 2, 20));
    publish_often(p, 30, false);
    prune_later(p, p->writer.table);
    for (uint64_t version = 1; version <= 74; version++)
        assert_int_equal(has_version(p, version),
                         version == 1 || (version > 40 && version <= 44) || version > 74 - KEPT);
    assert_int_equal(count_damage(p->disk), 0);
    expect_pairs(p->writer.table, "1=1 2=20");
}

static void a_file_dated_in_the_future_does_not_stop_pruning(void **state) {
    pairs *p = *state;
    make_forty_versions(p);
    sim_shift_wall_clock(p->disk, 1000 * SHARD_MANIFEST_KEPT_NS);
    publish_often(p, 1, false);
    sim_shift_wall_clock(p->disk, 0);
    publish_often(p, 30, false);
    prune_later(p, p->writer.table);
    assert_int_equal(count_versions(p, NULL), 1 + KEPT);
}

static void a_dry_run_reports_what_would_go(void **state) {
    pairs *p = *state;
    make_forty_versions(p);
    sim_advance(p->disk, SHARD_MANIFEST_KEPT_NS + MINUTE_NS);
    for (int dry_run = 1; dry_run >= 0; dry_run--) {
        uint64_t writes = sim_calls(p->writer.store, SIM_WRITES), reported = 0;
        char *report;
        OK(upw_gc(p->writer.table, &(upw_gc_options){sizeof(upw_gc_options), .dry_run = dry_run},
                  &report, &test_err));
        for (const char *at = report; (at = strstr(at, "\"kind\":\"shard_manifest\"")); at++)
            reported++;
        upw_free(report);
        assert_int_equal(reported, 40 - 1 - KEPT);
        assert_int_equal(sim_calls(p->writer.store, SIM_WRITES) == writes, dry_run);
    }
}

typedef struct traffic {
    uint64_t listings, reads;
} traffic;

static void count_traffic(void *context, sim_call call, const char *path) {
    traffic *t = context;
    t->listings += call == SIM_LIST && strstr(path, "/manifest");
    t->reads += call == SIM_GET && strstr(path, ".binpb");
}

static void passes_in_the_background_seldom_list_and_read_history_once(void **state) {
    pairs *p = *state;
    make_forty_versions(p);
    publish_often(p, 500, true);
    OK(pairs_restart(p));
    OK(put_pair(p->writer.table, 2, 20));
    prune_later(p, p->writer.table);
    publish_often(p, 100, false);
    traffic t = {0};
    sim_set_hook(p->writer.store, count_traffic, &t);
    for (int minute = 0; minute < 600; minute += 5) {
        sim_advance(p->disk, 5 * MINUTE_NS);
        OK(upw_maintain(p->writer.table, &test_err));
    }
    sim_set_hook(p->writer.store, NULL, NULL);
    assert_in_range(t.listings, 1, 5);
    assert_in_range(t.reads, 1, 120 * 3 + 5 * 80); /* The latest each time, and a look back. */
    assert_in_range(count_versions(p, NULL), 502, 502 + 2 * KEPT);
}

static void no_fault_in_pruning_misleads_lance(void **state) {
    (void)state;
    const sim_fault faults[] = {SIM_FAIL, SIM_POWER_LOSS};
    for (size_t f = 0; f < COUNT_OF(faults); f++) {
        bool fired = true;
        for (uint64_t n = 1; fired; n++) {
            pairs table, *p = &table;
            pairs_init(p, NULL, test_setting("UPWELL_SEED", 1) + n);
            make_forty_versions(p);
            OK(put_text(p->writer.store, shard_hint_path(ONLY_SHARD).text, n % 2 ? "2" : "39", 0));
            sim_settle(p->disk);
            sim_advance(p->disk, SHARD_MANIFEST_KEPT_NS + MINUTE_NS);
            sim_inject(p->writer.store, faults[f], SIM_WRITES, n);
            upw_status rc = collect_all_garbage(p->writer.table, &test_err);
            fired = sim_withdraw_fault(p->writer.store);
            assert_true(rc == UPW_OK || fired);
            if (!fired) publish_often(p, 1, false);
            sim_lose_power(p->disk);
            OK(pairs_restart(p));
            expect_lance_to_find_the_latest(p);
            expect_pairs(p->writer.table, "1=1");
            assert_int_equal(count_damage(p->disk), 0);
            prune_later(p, p->writer.table);
            assert_int_equal(count_versions(p, NULL), 1 + KEPT);
            pairs_free(p);
        }
    }
}

static void power_loss_does_not_tear_the_hint_of_a_pruned_shard(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 30; seed++) {
        pairs table, *p = &table;
        pairs_init(p, NULL, seed);
        make_forty_versions(p);
        prune_later(p, p->writer.table);
        publish_often(p, 2, false);
        sim_lose_power(p->disk);
        OK(pairs_restart(p));
        expect_lance_to_find_the_latest(p);
        pairs_free(p);
    }
}

static void a_wrong_hint_is_found_and_mended(void **state) {
    pairs *p = *state;
    make_forty_versions(p);
    prune_later(p, p->writer.table);
    const char *const hints[] = {"", "{\"version\":1}", "{\"version\":7}"};
    for (size_t i = 0; i < 2 * COUNT_OF(hints); i++) {
        OK(put_text(p->writer.store, shard_hint_path(ONLY_SHARD).text, hints[i / 2], 0));
        assert_int_equal(count_damage(p->disk), 1);
        expect_pairs(pairs_open_other(p, (upw_open_options){.read_only = true}), "1=1");
        if (i % 2) {
            OK(actor_close(&p->writer));
            json_decref(expect_repair(p->disk));
            OK(pairs_restart(p));
        } else {
            sim_advance(p->disk, MINUTE_NS);
            OK(upw_maintain(p->writer.table, &test_err));
        }
        expect_lance_to_find_the_latest(p);
        assert_int_equal(count_damage(p->disk), 0);
    }
}

static void damage_beside_a_gap_is_repaired_without_filling_it(void **state) {
    (void)state;
    const struct {
        uint64_t version;
        harm how;
    } cases[] = {{1, HARM_TRUNCATE}, {25, HARM_TRUNCATE}, {26, HARM_REMOVE},
                 {30, HARM_REMOVE},  {40, HARM_TRUNCATE}, {40, HARM_REMOVE}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        pairs table, *p = &table;
        pairs_init(p, NULL, i);
        make_forty_versions(p);
        prune_later(p, p->writer.table);
        store_path path = shard_manifest_path(ONLY_SHARD, cases[i].version);
        OK(actor_close(&p->writer));
        harm_file(p->disk, path.text, cases[i].how, 20);
        assert_int_equal(count_damage(p->disk), 1);
        json_decref(expect_repair(p->disk));
        OK(pairs_restart(p));
        assert_int_equal(count_versions(p, NULL), 1 + KEPT);
        expect_lance_to_find_the_latest(p);
        expect_pairs(p->writer.table, "1=1");
        pairs_free(p);
    }
}

static void lances_pruning_is_no_damage_but_another_gap_is(void **state) {
    pairs *p = *state;
    make_forty_versions(p);
    harm_file(p->disk, shard_manifest_path(ONLY_SHARD, 5).text, HARM_REMOVE, 0);
    assert_int_equal(count_damage(p->disk), 1);
    for (uint64_t version = 1; version < 40; version++)
        OK(store_remove(p->writer.store, shard_manifest_path(ONLY_SHARD, version).text, &test_err));
    assert_int_equal(count_damage(p->disk), 0);
    OK(put_pair(p->writer.table, 2, 20));
    OK(upw_checkpoint(p->writer.table, &test_err));
    expect_pairs(p->writer.table, "1=1 2=20");
}

static void a_damaged_sstable_is_repaired_after_its_manifests_have_gone(void **state) {
    pairs *p = *state;
    flush_often(p->writer.table, 3);
    publish_often(p, 30, false);
    prune_later(p, p->writer.table);
    OK(actor_close(&p->writer));
    harm_file(p->disk, find_file(p->disk, "_gen_2/", "_versions", 0).text, HARM_TRUNCATE, 20);
    json_decref(expect_repair(p->disk));
    OK(pairs_restart(p));
    expect_pairs(p->writer.table, "1=3");
}

/* The sleeper's next position and next version are both free again when it wakes. Nothing is
 * compacted, so the base table tells it nothing. */
static void sleep_through_pruning(bool remote, bool writes) {
    pairs table, *p = &table;
    pairs_init(p, NULL, 1);
    if (remote) sim_act_as_object_store(p->disk);
    OK(pairs_restart(p));
    flush_often(p->writer.table, 2);
    upw_table *sleeper = pairs_open_other(p, (upw_open_options){.read_only = !writes});
    OK(put_pair(writes ? sleeper : p->writer.table, 2, 20));
    expect_pairs(sleeper, "1=2 2=20");
    uint64_t known;
    count_versions(p, &known);
    flush_often(p->writer.table, 5);
    publish_often(p, 30, false);
    prune_later(p, p->writer.table);
    assert_false(has_version(p, known + 1));
    if (writes) OK(put_pair(sleeper, 2, 21));
    const char *rows = writes ? "1=5 2=21" : "1=5 2=20";
    expect_pairs(sleeper, rows);
    if (writes) OK(upw_flush(sleeper, &test_err));
    OK(pairs_restart(p));
    expect_pairs(p->writer.table, rows);
    assert_int_equal(count_damage(p->disk), 0);
    pairs_free(p);
}

static void a_reader_may_sleep_through_pruning(void **state) {
    (void)state;
    for (int remote = 0; remote < 2; remote++) sleep_through_pruning(remote, false);
}

static void a_writer_may_sleep_through_pruning(void **state) {
    (void)state;
    for (int remote = 0; remote < 2; remote++) sleep_through_pruning(remote, true);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        WITH_PAIRS(young_versions_stay_whatever_the_retention),
        WITH_PAIRS(other_tools_versions_stay_and_so_do_those_that_fence_them),
        WITH_PAIRS(a_file_dated_in_the_future_does_not_stop_pruning),
        WITH_PAIRS(a_dry_run_reports_what_would_go),
        WITH_PAIRS(passes_in_the_background_seldom_list_and_read_history_once),
        cmocka_unit_test(no_fault_in_pruning_misleads_lance),
        cmocka_unit_test(power_loss_does_not_tear_the_hint_of_a_pruned_shard),
        WITH_PAIRS(a_wrong_hint_is_found_and_mended),
        cmocka_unit_test(damage_beside_a_gap_is_repaired_without_filling_it),
        WITH_PAIRS(lances_pruning_is_no_damage_but_another_gap_is),
        WITH_PAIRS(a_damaged_sstable_is_repaired_after_its_manifests_have_gone),
        cmocka_unit_test(a_reader_may_sleep_through_pruning),
        cmocka_unit_test(a_writer_may_sleep_through_pruning),
    };
    return RUN_TESTS(tests, argc, argv);
}
