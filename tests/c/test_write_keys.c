/* One row for each key: whatever shard its values point to, and whatever write sets it. */
#include <string.h>

#include "support/actor.h"
#include "support/id_batches.h"
#include "support/placed_table.h"
#include "table/table.h"

#define KEYED "id int64 primary key, region int64, n int64"
#define ALL "id int64, region int64, n int64"
#define BY_REGION WRITE_SPEC(UPW_SHARD_IDENTITY, "region")
#define PARTIAL WRITE_OPTIONS(.partial = true)
#define BYPASS WRITE_OPTIONS(.use_lsm = UPW_LSM_BYPASS)
#define COLLIDES(call, key) FAILS(call, UPW_INVALID, "two rows would have the key " key)

static upw_write_result result = {sizeof result};

static upw_status update(upw_table *t, const char *where, const char *name, const char *value,
                         const upw_write_options *options) {
    return upw_update(t, where, &(upw_setting){name, value}, 1, options, &result, &test_err);
}

/* ---- Updates and merges that set keys ---- */

static void an_update_never_gives_two_rows_one_key(void **state) {
    (void)state;
    const upw_write_spec *specs[] = {NULL, WRITE_SPEC(UPW_SHARD_BUCKET, "id", 4), BY_REGION};
    const upw_write_options *paths[] = {NULL, BYPASS, WRITE_OPTIONS(.check_only = true)};
    for (size_t i = 0; i < COUNT_OF(specs) * ROW_LOCATIONS; i++) {
        placed_table p = placed_create(KEYED, specs[i / ROW_LOCATIONS]);
        PUT(p.t, ALL, "[1, 1, 1], [2, 2, 2], [3, 1, 3], [9, 2, 9]");
        DELETE_IDS(p.t, "[9]");
        placed_move(&p, i % ROW_LOCATIONS);
        for (size_t k = COUNT_OF(paths); k-- > 0;) {
            const upw_write_options *path = paths[(k + i) % COUNT_OF(paths)];
            COLLIDES(update(p.t, NULL, "id", "1", path), "id = 1");
            COLLIDES(update(p.t, "id > 1", "id", "7", path), "id = 7");
            COLLIDES(update(p.t, "id = 3", "id", "2", path), "id = 2");
            COLLIDES(update(p.t, "id < 3", "id", "id + 1", path), "id = 3");
        }
        EXPECT_ROWS(p.other, "[1, 1, 1], [2, 2, 2], [3, 1, 3]");
        OK(update(p.t, NULL, "id", "id + 1", NULL));
        OK(update(p.t, "id < 4", "id", "5 - id", NULL));
        OK(update(p.t, "id = 4", "id", "9", NULL));
        OK(update(p.t, "id = 9", "id", "id", NULL));
        EXPECT_ROWS(p.other, "[2, 2, 2], [3, 1, 1], [9, 1, 3]");
        placed_close(&p);
    }
}

static void a_collision_in_part_of_a_key_is_none(void **state) {
    (void)state;
    placed_table p = placed_create("a string primary key, b int64 primary key, n int64", NULL);
    PUT(p.t, "a string, b int64, n int64", "['x', 1, 1], ['y', 2, 2], ['z', 2, 3]");
    COLLIDES(update(p.t, NULL, "a", "'x'", NULL), "a = x, b = 2");
    OK(update(p.t, "n < 3", "a", "'x'", NULL));
    assert_int_equal(count_where(p.other, "a = 'x'"), 2);
    placed_close(&p);
}

static upw_status merge_on_n(upw_table *t, const char *rows, bool deletes_unmatched) {
    return upw_merge_insert(t, json_batch(ALL, rows),
                            MERGE(NAMES("n"), 1, true, true, deletes_unmatched), BYPASS, &result,
                            &test_err);
}

static void a_merge_on_other_columns_keeps_keys_apart(void **state) {
    (void)state;
    placed_table p = placed_create(KEYED, NULL);
    PUT(p.t, ALL, "[1, 0, 10], [2, 0, 20], [3, 0, 30], [4, 0, 30]");
    COLLIDES(merge_on_n(p.t, "[2, 1, 10]", false), "id = 2");
    COLLIDES(merge_on_n(p.t, "[1, 1, 99]", false), "id = 1");
    COLLIDES(merge_on_n(p.t, "[7, 1, 30]", false), "id = 7");
    COLLIDES(merge_on_n(p.t, "[8, 1, 98], [8, 1, 99]", false), "id = 8");
    OK(merge_on_n(p.t, "[2, 1, 10], [1, 1, 20]", false));
    EXPECT_ROWS(p.other, "[1, 1, 20], [2, 1, 10], [3, 0, 30], [4, 0, 30]");
    OK(merge_on_n(p.t, "[3, 2, 99]", true));
    EXPECT_ROWS(p.other, "[3, 2, 99]");
    placed_close(&p);
}

static void the_base_table_keeps_one_row_for_each_key(void **state) {
    (void)state;
    for (int with_spec = 0; with_spec < 2; with_spec++) {
        placed_table p = placed_create(KEYED, NULL);
        if (!with_spec) OK(upw_unset_write_spec(p.t, &test_err));
        OK(upw_add(p.t, json_batch(ALL, "[1, 0, 1], [2, 0, 1]"), BYPASS, NULL, &test_err));
        OK(upw_add(p.t, json_batch(ALL, "[2, 0, 2], [3, 0, 2], [3, 0, 3]"), BYPASS, NULL,
                   &test_err));
        EXPECT_ROWS(p.other, "[1, 0, 1], [2, 0, 2], [3, 0, 3]");
        OK(upw_overwrite(p.t, json_batch(ALL, "[5, 0, 1], [1, 0, 2], [5, 0, 3]"), BYPASS, NULL,
                         &test_err));
        EXPECT_ROWS(p.other, "[1, 0, 2], [5, 0, 3]");
        placed_close(&p);
    }
}

static void a_filter_tells_apart_rows_that_repeated_a_key_before_it_was_one(void **state) {
    (void)state;
    placed_table p = placed_create(ALL, NULL);
    OK(upw_add(p.t, json_batch(ALL, "[1, 0, 1], [1, 0, 2], [2, 0, 3], [2, 0, 4], [3, 0, 5]"), NULL,
               NULL, &test_err));
    OK(upw_set_key(p.t, NAMES("id"), 1, NULL, &test_err));
    OK(upw_set_write_spec(p.t, NULL, &test_err));
    OK(upw_delete_where(p.t, "n = 1", NULL, NULL, &test_err));
    OK(update(p.t, "id = 2", "region", "7", NULL));
    assert_int_equal(count_where(p.other, "id = 2 AND region = 7"), 2);
    OK(update(p.t, "n = 3", "id", "4", NULL));
    EXPECT_ROWS(p.other, "[1, 0, 2], [2, 7, 4], [3, 0, 5], [4, 7, 3]");
    placed_close(&p);
}

/* ---- Deletions in a change stream ---- */

static void a_deletion_carries_only_its_key(void **state) {
    (void)state;
    const char *stored = "id int64 primary key, a string not null, b int8 not null, v vector(2)";
    for (size_t i = 0; i < 2 * ROW_LOCATIONS; i++) {
        placed_table p = placed_create(stored, NULL);
        upw_write_options options = {sizeof options, .partial = true,
                                     .use_lsm = i % 2 ? UPW_LSM_BYPASS : UPW_LSM_AUTO};
        PUT(p.t, "id int64, a string, b int8",
            "[1, 'a', 1], [2, 'b', 2], [3, 'c', 3], [4, 'd', 4]");
        placed_move(&p, i / 2);
        const bool second[] = {false, true};
        OK(upw_apply(p.t, json_batch("id int64, a string", "[1, 'X'], [2, null]"), second, &options,
                     NULL, &test_err));
        OK(upw_apply(p.t, json_batch("id int64", "[77]"), &second[1], &options, NULL, &test_err));
        /* Values that could not be stored are not looked at. */
        options.partial = false;
        OK(upw_apply(p.t,
                     json_batch("id int64, a string, b int64, v list<float>",
                                "[4, 'D', 4, [1, 2]], [3, null, 1000, [1, 2, 3]]"),
                     second, &options, NULL, &test_err));
        EXPECT_ROWS(p.other, "[1, 'X', 1, null], [4, 'D', 4, [1.0, 2.0]]");
        placed_close(&p);
    }
}

/* ---- A sharding column outside the key ---- */

static void a_row_moves_with_its_region(void **state) {
    (void)state;
    const upw_write_spec *specs[] = {BY_REGION, WRITE_SPEC(UPW_SHARD_BUCKET, "region", 16)};
    for (size_t i = 0; i < COUNT_OF(specs) * ROW_LOCATIONS; i++) {
        placed_table p = placed_create(KEYED, specs[i / ROW_LOCATIONS]);
        PUT(p.t, ALL, "[1, 1, 0], [2, 1, 0], [3, 1, 0], [4, 1, 0], [5, 1, 0]");
        DELETE_IDS(p.t, "[5]");
        placed_move(&p, i % ROW_LOCATIONS);
        PUT(p.t, ALL, "[1, 2, 1], [5, 2, 1], [6, 1, 1], [6, 3, 2], [6, 2, 3]");
        OK(upw_upsert(p.t, json_batch("id int64, region int64", "[2, 3]"), PARTIAL, NULL,
                      &test_err));
        OK(update(p.t, "id = 3", "region", "2", NULL));
        OK(upw_apply(p.t, json_batch(ALL, "[4, null, null], [4, 3, 4], [1, 3, 5], [1, null, null]"),
                     (bool[]){true, false, false, true}, NULL, NULL, &test_err));
        const char *rows = "[2, 3, 0], [3, 2, 0], [4, 3, 4], [5, 2, 1], [6, 2, 3]";
        EXPECT_ROWS(p.other, rows);
        EXPECT_QUERY(p.other, (upw_query){.where = "region = 1"}, "");
        placed_move(&p, IN_WAL);
        EXPECT_ROWS(p.t, rows);
        placed_move(&p, IN_BASE);
        EXPECT_ROWS(p.t, rows);
        placed_close(&p);
    }
}

static void a_row_moves_out_of_a_shard_that_another_handle_writes(void **state) {
    (void)state;
    placed_table p = placed_create(KEYED, BY_REGION);
    PUT(p.t, ALL, "[1, 1, 0]");
    PUT(p.other, ALL, "[1, 2, 1]");
    EXPECT_ROWS(p.t, "[1, 2, 1]");
    PUT(p.t, ALL, "[2, 1, 0]");
    OK(upw_flush(p.t, &test_err));
    PUT(p.other, ALL, "[2, 2, 1]");
    PUT(p.t, ALL, "[3, 1, 0]");
    EXPECT_ROWS(p.t, "[1, 2, 1], [2, 2, 1], [3, 1, 0]");
    EXPECT_ROWS(p.other, "[1, 2, 1], [2, 2, 1], [3, 1, 0]");
    placed_close(&p);
}

typedef struct race {
    sim_disk *disk;
    actor first, rival;
    uint64_t calls_left;
    upw_status outcome; /* The rival's. */
} race;

static race race_begin(const upw_write_spec *spec, bool rival_takes_over) {
    race r = {sim_disk_new(1)};
    upw_schema *s;
    upw_open_options rival = *MANUAL;
    rival.takeover = rival_takes_over;
    OK(upw_schema_parse(KEYED, &s, &test_err));
    OK(sim_create_table(r.disk, s,
                        &(upw_create_options){sizeof(upw_create_options), .spec = spec}));
    upw_schema_free(s);
    OK(actor_open(r.disk, *MANUAL, &r.first));
    OK(actor_open(r.disk, rival, &r.rival));
    return r;
}

static void race_end(race *r) {
    OK(actor_close(&r->first));
    OK(actor_close(&r->rival));
    sim_disk_free(r->disk);
}

static void put_in_another_region(void *context, sim_call call, const char *path) {
    (void)call, (void)path;
    race *r = context;
    if (!r->calls_left || --r->calls_left) return;
    r->outcome = upw_upsert(r->rival.table, json_batch(ALL, "[1, 2, 2]"), NULL, NULL, &test_err);
    OK(upw_close_writers(r->rival.table, &test_err));
}

/* The rival's write comes before each call to the store that the first one makes, in turn. */
static void two_processes_put_one_key_in_two_regions(void **state) {
    (void)state;
    for (int kind = 0; kind < 4; kind++) {
        unsigned both_made = 0;
        for (uint64_t n = 1, over = false; !over; n++) {
            race r = race_begin(BY_REGION, kind / 2);
            PUT(r.first.table, ALL, "[7, 1, 0]");
            r.calls_left = n;
            sim_set_hook(r.first.store, put_in_another_region, &r);
            const upw_batch *row = json_batch(ALL, "[1, 1, 1]");
            OK(kind % 2 ? upw_merge_insert(r.first.table, row, MERGE(NULL, 0, true, true), NULL,
                                           NULL, &test_err)
                        : upw_upsert(r.first.table, row, WRITE_OPTIONS(UPW_DURABILITY_ASYNC), NULL,
                                     &test_err));
            sim_set_hook(r.first.store, NULL, NULL);
            over = r.calls_left;
            if (r.outcome != UPW_BUSY) OK(r.outcome);
            both_made += !over && r.outcome == UPW_OK;
            assert_int_equal(count_where(r.rival.table, "id + 0 = 1"), 1);
            OK(upw_close_writers(r.first.table, &test_err));
            DELETE_IDS(r.rival.table, "[1]");
            OK(upw_checkpoint(r.rival.table, &test_err));
            EXPECT_ROWS(r.first.table, "[7, 1, 0]");
            race_end(&r);
        }
        assert_true(both_made > 0);
    }
}

/* ---- Keys that are live twice all the same ---- */

static void copy_tree(store *from, store *to, const char *directory) {
    store_listing entries;
    OK(store_list(from, directory, 0, &entries, &test_err));
    for (size_t i = 0; i < entries.count; i++) {
        store_path path = store_join(directory, "%s", entries.at[i].name);
        buffer *file;
        if (entries.at[i].is_directory) {
            copy_tree(from, to, path.text);
            continue;
        }
        OK(store_get(from, path.text, &file, &test_err));
        OK(store_put(to, path.text, &(slice){file->data, file->size}, 1, 0, &test_err));
        buffer_unref(file);
    }
    store_listing_free(&entries);
}

/* As writers leave it that do not look at each other's shards. */
static placed_table table_with_fresh_twins(void) {
    placed_table p = placed_create(KEYED, BY_REGION), apart = placed_create(KEYED, BY_REGION);
    PUT(p.t, ALL, "[1, 1, 1], [2, 1, 1]");
    PUT(apart.t, ALL, "[1, 2, 2]");
    OK(upw_close_writers(p.t, &test_err));
    copy_tree(apart.store, p.store, "_mem_wal");
    placed_close(&apart);
    /* Nothing announces the copy, so a read would notice it only after a while. */
    OK(upw_refresh(p.t, &test_err));
    OK(upw_refresh(p.other, &test_err));
    return p;
}

static placed_table table_with_compacted_twins(void) {
    placed_table p = placed_create(ALL, NULL);
    OK(upw_add(p.t, json_batch(ALL, "[1, 1, 1], [2, 1, 1], [1, 2, 2]"), NULL, NULL, &test_err));
    OK(upw_set_key(p.t, NAMES("id"), 1, NULL, &test_err));
    OK(upw_set_write_spec(p.t, BY_REGION, &test_err));
    return p;
}

static bool verify_finds_twins(const placed_table *p) {
    char *report;
    OK(upw_verify(p->uri, NULL, NULL, &report, &test_err));
    json_t *parsed = json_loads(report, 0, NULL);
    size_t damaged = json_array_size(json_object_get(parsed, "damage"));
    assert_int_equal(damaged, strstr(report, "the key id = 1 is live twice") != NULL);
    json_decref(parsed);
    upw_free(report);
    return damaged;
}

static void repair_twins(const placed_table *p, bool dry_run) {
    char *report;
    OK(upw_repair(p->uri, NULL, &(upw_repair_options){sizeof(upw_repair_options), dry_run}, &report,
                  &test_err));
    json_t *parsed = json_loads(report, 0, NULL);
    json_t *entry = json_array_get(json_object_get(parsed, "repairs"), 0);
    assert_true(json_is_false(json_object_get(parsed, "lossless")));
    assert_int_equal(json_integer_value(json_object_get(entry, "lost_rows")), 1);
    json_t *wanted = json_rows_parse("{'key': {'id': 1}, 'older_row_returns': false}");
    EXPECT_JSON(json_incref(json_object_get(entry, "lost_keys")), wanted);
    bool kept = false;
    if (!dry_run)
        OK(store_exists(p->store, json_string_value(json_object_get(entry, "lost_rows_file")),
                        &kept, &test_err));
    assert_int_equal(kept, !dry_run);
    json_decref(wanted);
    json_decref(parsed);
    upw_free(report);
}

static void twins_are_found_and_mended(void **state) {
    (void)state;
    enum { REPAIR, UPSERT, DELETE, CHECKPOINT, REMEDIES };
    for (int i = 0; i < 2 * REMEDIES - 1; i++) {
        placed_table p = i < REMEDIES ? table_with_fresh_twins() : table_with_compacted_twins();
        assert_int_equal(count_where(p.t, NULL), 3);
        repair_twins(&p, true);
        assert_true(verify_finds_twins(&p));
        int remedy = i % REMEDIES;
        if (remedy == REPAIR) repair_twins(&p, false);
        if (remedy == UPSERT) PUT(p.t, ALL, "[1, 1, 3]");
        if (remedy == DELETE) DELETE_IDS(p.t, "[1]");
        if (remedy == CHECKPOINT) OK(upw_checkpoint(p.t, &test_err));
        for (int pass = 0; pass < 2; pass++) {
            assert_false(verify_finds_twins(&p));
            assert_int_equal(count_where(p.other, NULL), remedy == DELETE ? 1 : 2);
            assert_int_equal(count_where(p.other, "n = 3"), remedy == UPSERT);
            OK(upw_optimize(p.t, &test_err));
        }
        placed_close(&p);
    }
}

/* ---- The shards of an earlier write spec ---- */

static void put_many(upw_table *t) {
    upw_batch *rows = id_batch(ALL, 0, 100, NULL);
    OK(upw_upsert(t, rows, NULL, NULL, &test_err));
    upw_batch_free(rows);
}

static uint64_t calls_for_lookups(const actor *a) {
    enum { LOOKUPS = 20 };
    uint64_t before = 0;
    for (int64_t id = 0; id <= LOOKUPS; id++) {
        upw_batch *row;
        upw_key_state found;
        OK(upw_get(a->table, &(upw_value){UPW_INT, .as.integer = id}, 1, NULL, &row, &found,
                   &test_err));
        assert_int_equal(found, UPW_KEY_LIVE);
        upw_batch_free(row);
        if (!id) before = sim_calls(a->store, SIM_ANY);
    }
    snapshot *s;
    OK(table_snapshot(a->table, &s, &test_err));
    assert_int_equal(snapshot_can_route(s), s->catalog->shard_column >= 0);
    snapshot_unref(s);
    return (sim_calls(a->store, SIM_ANY) - before) / LOOKUPS;
}

static void a_lookup_pays_nothing_for_an_earlier_spec(void **state) {
    (void)state;
    const upw_write_spec *few = WRITE_SPEC(UPW_SHARD_BUCKET, "id", 4);
    const upw_write_spec *many = WRITE_SPEC(UPW_SHARD_BUCKET, "id", 16);
    const upw_write_spec *by_id = WRITE_SPEC(UPW_SHARD_IDENTITY, "id");
    const upw_write_spec *changes[][2] = {
        {NULL, few}, {many, few}, {few, NULL}, {by_id, few}, {few, by_id}};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        race made = race_begin(changes[i][1], false), changed = race_begin(changes[i][0], false);
        put_many(changed.first.table);
        assert_int_equal(count_where(changed.rival.table, NULL), 100);
        OK(upw_unset_write_spec(changed.first.table, &test_err));
        OK(upw_set_write_spec(changed.first.table, changes[i][1], &test_err));
        for (int reopened = 0; reopened < 2; reopened++) {
            put_many(made.first.table);
            put_many(changed.first.table);
            assert_int_equal(calls_for_lookups(&changed.first), calls_for_lookups(&made.first));
            assert_int_equal(calls_for_lookups(&changed.rival), calls_for_lookups(&made.rival));
            OK(actor_close(&changed.first));
            OK(actor_open(changed.disk, *MANUAL, &changed.first));
        }
        OK(update(changed.first.table, NULL, "n", "-1", BYPASS));
        assert_int_equal(count_where(changed.rival.table, "n = -1"), 100);
        race_end(&made);
        race_end(&changed);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_update_never_gives_two_rows_one_key),
        cmocka_unit_test(a_collision_in_part_of_a_key_is_none),
        cmocka_unit_test(a_merge_on_other_columns_keeps_keys_apart),
        cmocka_unit_test(the_base_table_keeps_one_row_for_each_key),
        cmocka_unit_test(a_filter_tells_apart_rows_that_repeated_a_key_before_it_was_one),
        cmocka_unit_test(a_deletion_carries_only_its_key),
        cmocka_unit_test(a_row_moves_with_its_region),
        cmocka_unit_test(a_row_moves_out_of_a_shard_that_another_handle_writes),
        cmocka_unit_test(two_processes_put_one_key_in_two_regions),
        cmocka_unit_test(twins_are_found_and_mended),
        cmocka_unit_test(a_lookup_pays_nothing_for_an_earlier_spec),
    };
    return RUN_TESTS(tests, argc, argv);
}
