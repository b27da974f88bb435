/* Races between writers that once lost a write, or that the protocol exists to prevent. */
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

#include "lance/commit.h"
#include "lance/manifest_file.h"
#include "support/model.h"
#include "support/objects.h"
#include "support/placed_table.h"
#include "support/stage.h"
#include "table/table.h"

static bool has_row(upw_table *t, const char *where) {
    uint64_t count;
    OK(upw_count(t, &(upw_query){sizeof(upw_query), .where = where}, &count, &test_err));
    return count;
}

/* ---- Sharding outside the key ---- */

#define REGIONAL "id int64, v int64, region int64"

static void begin_with_regions(stage *s, void **state) {
    stage_begin_with(s, state, REGIONAL, WRITE_SPEC(UPW_SHARD_IDENTITY, "region"), 1);
}

static void put_in_region(upw_table *t, int64_t id, int64_t v, int64_t region) {
    upw_batch *row = one_row(REGIONAL, (integers){{id, v, region}});
    OK(upw_upsert(t, row, NULL, NULL, &test_err));
    upw_batch_free(row);
}

static void move_the_key(stage *s) {
    put_in_region(s->rival, 1, 20, 2);
}

static void an_update_does_not_undo_a_move_to_another_shard(void **state) {
    for (int is_in_base = 0; is_in_base < 2; is_in_base++) {
        for (uint64_t n = 1, stopped = true; stopped; n++) {
            stage s;
            begin_with_regions(&s, state);
            put_in_region(s.first, 1, 10, 1);
            if (is_in_base) OK(upw_checkpoint(s.first, &test_err));
            stop_at_call(&s, n, move_the_key);
            assert_int_equal(add_one(s.first, "id = 1"), 1);
            stopped = was_stopped(&s);
            stage_end(&s, !stopped ? "1=11,1" : has_row(s.rival, "v = 21") ? "1=21,2" : "1=20,2");
        }
    }
}

/* Upserts the first row, and deletes the second. */
static void put_and_delete(upw_table *t, const char *rows) {
    OK(upw_apply(t, json_batch(REGIONAL, rows), (bool[]){false, true}, NULL, NULL, &test_err));
}

static void put_two_and_delete_one(stage *s) {
    put_and_delete(s->rival, "[2, 20, 1], [1, 0, 1]");
}

static void a_batch_that_deletes_an_absent_key_has_one_place_in_the_order(void **state) {
    for (uint64_t n = 1, stopped = true; stopped; n++) {
        stage s;
        begin_with_regions(&s, state);
        put_in_region(s.first, 3, 30, 1);
        stop_at_call(&s, n, put_two_and_delete_one);
        put_and_delete(s.first, "[1, 10, 1], [2, 0, 1]");
        stopped = was_stopped(&s);
        stage_end(&s, stopped && has_row(s.rival, "id = 2") ? "2=20,1 3=30,1" : "1=10,1 3=30,1");
    }
}

/* ---- A writer that dies ---- */

static void die_in_this_call(stage *s) {
    sim_inject(s->pairs.writer.store, SIM_DIE, SIM_ANY, 1);
}

/* Chance decides whether the manifest lands, and whether the power loss takes it. */
static void a_synced_write_outlives_a_dead_writers_unsynced_manifest(void **state) {
    unsigned left_unsynced = 0;
    for (uint64_t seed = 1; seed <= 64; seed++) {
        stage s;
        stage_begin_with(&s, state, NULL, NULL, seed);
        pairs *p = &s.pairs;
        s.watched = ".binpb";
        stop_before_put(&s, die_in_this_call);
        assert_int_not_equal(put_pair(s.first, 1, 10), UPW_OK);
        assert_true(was_stopped(&s));
        left_unsynced += sim_count(p->disk, s.entry.text).unsynced;

        OK(put_pair(s.rival, 2, 20));
        sim_lose_power(p->disk);
        OK(pairs_restart(p));
        expect_pairs(p->writer.table, "2=20");
        OK(put_pair(p->writer.table, 3, 30));
        s.first = p->writer.table;
        actor_kill(&p->other);
        s.rival = pairs_open_other(p, (upw_open_options){0});
        stage_end(&s, "2=20 3=30");
    }
    assert_true(left_unsynced > 0);
}

static const upw_write_options unsynced = {.durability = UPW_DURABILITY_OS};

/* The power loss may take the manifest and a flushed entry, and leave a later one. */
static void an_entry_does_not_vouch_for_a_dead_writers_unsynced_flush(void **state) {
    for (uint64_t seed = 1; seed <= 256; seed++) {
        stage s;
        stage_begin_with(&s, state, NULL, NULL, seed);
        pairs *p = &s.pairs;
        OK(put_pair(s.rival, 1, 10));
        for (int i = 0; i < 4; i++) OK(put_pair_with(s.first, 1, 10, unsynced, NULL));
        s.watched = ".binpb";
        stop_before_put(&s, die_in_this_call);
        assert_int_not_equal(upw_flush(s.first, &test_err), UPW_OK);
        assert_true(was_stopped(&s));

        OK(put_pair_with(s.rival, 1, 10, unsynced, NULL));
        sim_lose_power(p->disk);
        OK(pairs_restart(p));
        OK(put_pair(p->writer.table, 3, 30));
        s.first = p->writer.table;
        actor_kill(&p->other);
        s.rival = pairs_open_other(p, (upw_open_options){0});
        stage_end(&s, "1=10 3=30");
    }
}

static void expect_no_backlog_synced(stage *s) {
    assert_true(sim_count(s->pairs.disk, "").unsynced >= 40);
}

/* Others wait for the turn until the entry is put, so the earlier entries are synced afterwards. */
static void a_synced_write_syncs_a_backlog_after_its_turn(void **state) {
    stage s;
    stage_begin(&s, state, 0);
    for (int64_t v = 1; v <= 40; v++) OK(put_pair_with(s.rival, 1, v, unsynced, NULL));
    stop_after_put(&s, expect_no_backlog_synced);
    OK(put_pair(s.first, 2, 20));
    assert_true(was_stopped(&s));
    stage_end(&s, "1=40 2=20");
}

static void commit_often_and_clean_up(stage *s) {
    for (int64_t v = 20; v < 23; v++) {
        OK(put_pair(s->rival, 2, v));
        OK(upw_checkpoint(s->rival, &test_err));
    }
    OK(put_pair_with(s->rival, 3, 30, (upw_write_options){.use_lsm = UPW_LSM_BYPASS}, NULL));
    OK(collect_all_garbage(s->rival, &test_err));
    assert_false(object_exists(s->pairs.other.store, s->entry.text));
    stop_after_put(s, die_in_this_call);
}

/* It is the last version before a user's, which would otherwise stay for days as history. */
static void a_late_version_that_was_never_withdrawn_is_cleaned_up(void **state) {
    stage s;
    stage_begin(&s, state, 0);
    OK(put_pair(s.first, 1, 10));
    OK(upw_flush(s.first, &test_err)); /* An SSTable has versions too. */
    s.watched = "_versions/";
    stop_before_put(&s, commit_often_and_clean_up);
    assert_int_not_equal(upw_compact(s.first, &test_err), UPW_OK);
    assert_true(was_stopped(&s));
    assert_true(object_exists(s.pairs.other.store, s.entry.text));

    sim_advance(s.pairs.disk, 3600 * NS_PER_SECOND);
    OK(upw_gc(s.rival, NULL, NULL, &test_err));
    assert_false(object_exists(s.pairs.other.store, s.entry.text));
    OK(pairs_restart(&s.pairs));
    s.first = s.pairs.writer.table;
    stage_end(&s, "1=10 2=22 3=30");
}

/* ---- A put that lands in the midst of another's call ---- */

/* The rival's upsert of 5=51. It has a thread, so that it can stop before its put and again after
 * it. Only one of the two threads runs at a time. */
static struct {
    pthread_t thread;
    sem_t has_stopped, may_go_on;
    enum { BEFORE_PUT, AFTER_PUT, UNHINDERED, FINISHED } phase;
    upw_status outcome;
    bool came_first; /* A reader saw its row, and nothing yet of the other call. */
} late;

static void stop_around_put(void *context, sim_call call, const char *path) {
    (void)context;
    bool is_put = call == SIM_PUT && strstr(path, "/wal/");
    if (late.phase != AFTER_PUT && !(late.phase == BEFORE_PUT && is_put)) return;
    sem_post(&late.has_stopped);
    sem_wait(&late.may_go_on);
}

static void *run_late_write(void *rival) {
    late.outcome = put_pair(rival, 5, 51);
    late.phase = FINISHED;
    sem_post(&late.has_stopped);
    return NULL;
}

static void begin_late_write(stage *s) {
    OK(put_pair(s->rival, 5, 50));
    late.phase = BEFORE_PUT;
    late.came_first = false;
    sem_init(&late.has_stopped, 0, 0);
    sem_init(&late.may_go_on, 0, 0);
    sim_set_hook(s->pairs.other.store, stop_around_put, NULL);
    assert_int_equal(pthread_create(&late.thread, NULL, run_late_write, s->rival), 0);
    sem_wait(&late.has_stopped);
    assert_int_equal(late.phase, BEFORE_PUT);
}

static void resume_late_write(bool to_its_end) {
    if (late.phase == FINISHED) return;
    late.phase = to_its_end ? UNHINDERED : AFTER_PUT;
    sem_post(&late.may_go_on);
    sem_wait(&late.has_stopped);
}

/* In each test, the first's call makes keys above 5. */
static void note_what_a_reader_sees(stage *s) {
    actor reader;
    OK(actor_open(s->pairs.disk, (upw_open_options){.read_only = true, .manual_maintenance = true},
                  &reader));
    late.came_first = has_row(reader.table, "v = 51") && !has_row(reader.table, "id > 5");
    OK(actor_close(&reader));
}

static void make_the_late_put(stage *s) {
    resume_late_write(false);
    note_what_a_reader_sees(s);
}

static void finish_the_late_write(stage *s) {
    resume_late_write(true);
    note_what_a_reader_sees(s);
}

static void end_late_write(void) {
    resume_late_write(true);
    pthread_join(late.thread, NULL);
    sem_destroy(&late.has_stopped);
    sem_destroy(&late.may_go_on);
    OK(late.outcome);
}

static void a_late_put_does_not_part_an_update_that_changes_keys(void **state) {
    for (uint64_t n = 1, stopped = true; stopped; n++) {
        stage s;
        stage_begin(&s, state, 2);
        for (int64_t id = 1; id <= 4; id++) OK(put_pair(s.first, id, id));
        assert_int_equal(s.first->current.claimed_shards, 2);
        begin_late_write(&s);
        stop_at_call(&s, n, make_the_late_put);
        upw_status rc = upw_update(s.first, "id < 5", &(upw_setting){"id", "id + 10"}, 1, NULL,
                                   NULL, &test_err);
        stopped = was_stopped(&s);
        end_late_write();
        OK(rc);
        stage_end(&s, "5=51 11=1 12=2 13=3 14=4");
    }
}

static stage_action *const late_actions[] = {make_the_late_put, finish_the_late_write};

static bool had_row(stage *s, uint64_t version, const char *where) {
    actor past;
    OK(actor_open(s->pairs.disk, (upw_open_options){.version = version, .manual_maintenance = true},
                  &past));
    bool had = has_row(past.table, where);
    OK(actor_close(&past));
    return had;
}

/* The late row is in the version that the overwrite replaced, or else it follows the overwrite. */
static void a_late_put_does_not_land_unseen_under_an_overwrite(void **state) {
    upw_batch *row = one_row("id int64, v int64", (integers){{9, 90}});
    for (size_t i = 0; i < COUNT_OF(late_actions); i++) {
        for (uint64_t n = 1, stopped = true; stopped; n++) {
            stage s;
            stage_begin(&s, state, 0);
            begin_late_write(&s);
            stop_at_call(&s, n, late_actions[i]);
            upw_write_result result = {sizeof result};
            upw_status rc = upw_overwrite(s.first, row, NULL, &result, &test_err);
            stopped = was_stopped(&s);
            end_late_write();
            OK(rc);
            assert_int_equal(had_row(&s, result.version - 1, "v = 51"), late.came_first);
            stage_end(&s, late.came_first ? "9=90" : "5=51 9=90");
        }
    }
    upw_batch_free(row);
}

/* The update gives the row another key, so the result shows which of its values the update saw. */
static void a_late_put_does_not_land_unseen_under_a_bypass_update(void **state) {
    for (size_t i = 0; i < COUNT_OF(late_actions); i++) {
        for (uint64_t n = 1, stopped = true; stopped; n++) {
            stage s;
            stage_begin(&s, state, 0);
            begin_late_write(&s);
            stop_at_call(&s, n, late_actions[i]);
            upw_status rc = upw_update(s.first, "id = 5", &(upw_setting){"id", "6"}, 1,
                                       WRITE_OPTIONS(.use_lsm = UPW_LSM_BYPASS), NULL, &test_err);
            stopped = was_stopped(&s);
            end_late_write();
            OK(rc);
            stage_end(&s, late.came_first ? "6=51" : "5=51 6=50");
        }
    }
}

/* ---- Another tool's commit ---- */

static void add_one_to_the_row(stage *s) {
    assert_int_equal(add_one(s->rival, "id = 1"), 1);
}

static uint64_t calls_until_update;

static void commit_as_another_tool(stage *s) {
    store *st = s->pairs.other.store;
    manifest *m;
    char next[24];
    OK(manifest_load_latest(st, "", &m, &test_err));
    snprintf(next, sizeof next, "%llu", (unsigned long long)m->version + 1);
    change c = {CHANGE_CONFIG, .config = &(setting){FOREIGN_VERSION_KEY, next}, .config_count = 1};
    OK(commit_change(st, sim_env(s->pairs.disk), "", m, &c, true, NULL, &test_err));
    manifest_unref(m);
    stop_at_call(s, calls_until_update, add_one_to_the_row);
}

/* The update always follows the upsert's first entry. If it also comes before the second, the
 * upsert cannot tell whether it or the other tool's commit counts as the later. */
static void a_write_that_is_logged_again_keeps_an_update_in_between(void **state) {
    unsigned doubts = 0;
    for (uint64_t n = 1, stopped = true; stopped; n++) {
        stage s;
        stage_begin(&s, state, 0);
        OK(put_pair(s.first, 1, 10));
        calls_until_update = n;
        stop_before_put(&s, commit_as_another_tool);
        upw_status rc = put_pair(s.first, 1, 20);
        if (rc != UPW_OK) FAILS(rc, UPW_OUTCOME_UNKNOWN, "the write is logged");
        doubts += rc != UPW_OK;
        stopped = was_stopped(&s);
        if (!stopped) assert_int_equal(s.puts, 2);
        stage_end(&s, stopped ? "1=21" : "1=20");
    }
    assert_true(doubts > 0);
}

/* ---- Turn files and the board ---- */

static bool is_served_at_once(upw_table *t, turn_file *file) {
    bool served;
    OK(turn_file_take(&t->shards.turns.files, file, false, &served, &test_err));
    return served;
}

static void a_turn_file_from_the_future_does_not_block_its_queue(void **state) {
    stage s;
    stage_begin(&s, state, 0);
    turn_file misdated = {7}, firsts = {7}, rivals = {7};
    sim_shift_wall_clock(s.pairs.disk, 3600 * NS_PER_SECOND);
    assert_true(is_served_at_once(s.rival, &misdated));
    sim_shift_wall_clock(s.pairs.disk, 0);
    sim_advance(s.pairs.disk, 10 * NS_PER_SECOND);

    assert_true(is_served_at_once(s.first, &firsts));
    turn_file_remove(&s.rival->shards.turns.files, &misdated);
    assert_false(is_served_at_once(s.rival, &rivals));
    turn_file_remove(&s.first->shards.turns.files, &firsts);
    pairs_free(&s.pairs);
}

static void replace_by_a_copy(const char *path) {
    static char content[sizeof(board)];
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    assert_int_equal(fread(content, sizeof content, 1, file), 1);
    fclose(file);
    assert_int_equal(unlink(path), 0);
    assert_non_null(file = fopen(path, "wb"));
    assert_int_equal(fwrite(content, sizeof content, 1, file), 1);
    assert_int_equal(fclose(file), 0);
}

/* The third handle never had the old board, so the other two must leave it. */
static void handles_share_one_board_again_after_it_is_removed_or_replaced(void **state) {
    (void)state;
    for (int is_replaced = 0; is_replaced < 2; is_replaced++) {
        store_path uri = store_join(test_directory(), "pairs.lance");
        store_path path = store_join(uri.text, BOARD_PATH);
        upw_table *t[3];
        upw_schema *columns;
        upw_create_options create = {sizeof create, NAMES("id"), 1};
        OK(upw_schema_parse("id int64, v int64", &columns, &test_err));
        OK(upw_create(uri.text, columns, &create, MANUAL, &t[0], &test_err));
        upw_schema_free(columns);
        OK(upw_open(uri.text, MANUAL, &t[1], &test_err));
        for (int i = 0; i < 2; i++) OK(put_pair(t[i], i, 10));
        if (!table_store(t[0])->board) { /* Some file systems can have none. */
            for (int i = 0; i < 2; i++) OK(upw_close(t[i], &test_err));
            skip();
        }

        if (is_replaced)
            replace_by_a_copy(path.text);
        else
            assert_int_equal(unlink(path.text), 0);
        OK(upw_open(uri.text, MANUAL, &t[2], &test_err));
        usleep(110 * 1000); /* A handle looks at the file every 100 ms at most. */
        for (int i = 0; i < 3; i++) OK(put_pair(t[i], i, 20));

        for (int writer = 0; writer < 3; writer++) {
            unsigned before[3];
            for (int i = 0; i < 3; i++) before[i] = table_store(t[i])->board->total;
            OK(put_pair(t[writer], writer, 30));
            for (int i = 0; i < 3; i++) {
                assert_int_not_equal(table_store(t[i])->board->total, before[i]);
                expect_pairs(t[i],
                             NAMES("0=30 1=20 2=20", "0=30 1=30 2=20", "0=30 1=30 2=30")[writer]);
            }
        }
        for (int i = 0; i < 3; i++) OK(upw_close(t[i], &test_err));
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_STORES(an_update_does_not_undo_a_move_to_another_shard),
        ON_BOTH_STORES(a_batch_that_deletes_an_absent_key_has_one_place_in_the_order),
        cmocka_unit_test(a_synced_write_outlives_a_dead_writers_unsynced_manifest),
        cmocka_unit_test(an_entry_does_not_vouch_for_a_dead_writers_unsynced_flush),
        cmocka_unit_test(a_synced_write_syncs_a_backlog_after_its_turn),
        ON_BOTH_STORES(a_late_version_that_was_never_withdrawn_is_cleaned_up),
        ON_BOTH_STORES(a_late_put_does_not_part_an_update_that_changes_keys),
        ON_BOTH_STORES(a_late_put_does_not_land_unseen_under_an_overwrite),
        ON_BOTH_STORES(a_late_put_does_not_land_unseen_under_a_bypass_update),
        REMOTELY(a_write_that_is_logged_again_keeps_an_update_in_between),
        REMOTELY(a_turn_file_from_the_future_does_not_block_its_queue),
        cmocka_unit_test(handles_share_one_board_again_after_it_is_removed_or_replaced),
    };
    return RUN_TESTS(tests, argc, argv);
}
