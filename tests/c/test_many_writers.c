/* Two processes that write one shard, with one of them stopped at an awkward moment. */
#include "follow/notice.h"
#include "support/stage.h"
#include "table/table.h"
#include "wal/files.h"

static bool has_entry(const stage *s) {
    return sim_count(s->pairs.disk, s->entry.text).objects > 0;
}

/* An object store keeps flushed entries for a moment. */
static void flush_and_trim(stage *s) {
    OK(upw_checkpoint(s->rival, &test_err));
    for (int pass = 0; pass < 2; pass++) {
        sim_advance(s->pairs.disk, 2 * NS_PER_SECOND);
        OK(collect_all_garbage(s->rival, &test_err));
    }
}

/* ---- A flush that passes a writer ---- */

static void log_two_rows_and_trim(stage *s) {
    OK(put_pair(s->rival, 1, 20));
    OK(put_pair(s->rival, 2, 20));
    flush_and_trim(s);
    assert_false(has_entry(s));
}

static void a_ghost_entry_is_not_acknowledged(void **state) {
    stage s;
    stage_begin(&s, state, 0);
    OK(put_pair(s.first, 1, 10));
    stop_before_put(&s, log_two_rows_and_trim);
    OK(put_pair(s.first, 1, 11));
    assert_true(was_stopped(&s));
    assert_int_equal(s.puts, 2);
    assert_false(has_entry(&s));
    stage_end(&s, "1=11 2=20");
}

static void see_the_row_and_replace_it(stage *s) {
    expect_pairs(s->rival, "1=11");
    log_two_rows_and_trim(s);
}

/* Were it logged again, it would undo the rival's later write. */
static void an_entry_that_a_flush_took_in_is_acknowledged_once(void **state) {
    stage s;
    stage_begin(&s, state, 0);
    OK(put_pair(s.first, 1, 10));
    sim_advance(s.pairs.disk, NS_PER_SECOND); /* So that it looks at the manifest on any store. */
    stop_after_put(&s, see_the_row_and_replace_it);
    OK(put_pair(s.first, 1, 11));
    assert_true(was_stopped(&s));
    assert_int_equal(s.puts, 1);
    stage_end(&s, "1=20 2=20");
}

static void add_one_and_trim(stage *s) {
    assert_int_equal(add_one(s->rival, "id = 1"), 1);
    OK(put_pair(s->rival, 2, 20));
    flush_and_trim(s);
}

static void an_update_counts_once_wherever_a_flush_passes_it(void **state) {
    for (uint64_t n = 1, stopped = true; stopped; n++) {
        stage s;
        stage_begin(&s, state, 0);
        OK(put_pair(s.first, 1, 10));
        stop_at_call(&s, n, add_one_and_trim);
        assert_int_equal(add_one(s.first, "id = 1"), 1);
        stopped = was_stopped(&s);
        stage_end(&s, stopped ? "1=12 2=20" : "1=11");
    }
}

/* ---- Lost replies ---- */

static void add_one_and_lose_the_firsts_reply(stage *s) {
    assert_int_equal(add_one(s->rival, "id = 1"), 1);
    assert_true(has_entry(s));
    sim_inject(s->pairs.writer.store, SIM_LOSE_REPLY, SIM_PUT, 1);
}

/* Both work out 1=11, for the same position. */
static void identical_rows_of_another_writer_are_not_taken_for_ones_own(void **state) {
    stage s;
    stage_begin(&s, state, 0);
    OK(put_pair(s.first, 1, 10));
    stop_before_put(&s, add_one_and_lose_the_firsts_reply);
    assert_int_equal(add_one(s.first, "id = 1"), 1);
    assert_true(was_stopped(&s));
    assert_true(sim_fault_fired(s.pairs.writer.store));
    stage_end(&s, "1=12");
}

/* The entry cannot be read back, so only the flush's receipt tells that it landed. */
static void a_lost_reply_is_settled_after_the_entry_is_trimmed(void **state) {
    stage s;
    stage_begin(&s, state, 0);
    OK(put_pair(s.first, 1, 10));
    sim_inject(s.pairs.writer.store, SIM_LOSE_REPLY, SIM_PUT, 1);
    stop_after_put(&s, add_one_and_trim);
    assert_int_equal(add_one(s.first, "id = 1"), 1);
    assert_true(was_stopped(&s));
    assert_true(sim_fault_fired(s.pairs.writer.store));
    assert_false(has_entry(&s));
    stage_end(&s, "1=12 2=20");
}

/* ---- The order of writes, and their counts ---- */

static void a_queued_write_that_is_overtaken_takes_its_place_in_the_log(void **state) {
    for (int reads_meanwhile = 0; reads_meanwhile < 2; reads_meanwhile++) {
        stage s;
        stage_begin(&s, state, 0);
        OK(put_pair(s.first, 1, 10));
        upw_write_result queued = {sizeof queued};
        OK(put_pair_with(s.first, 1, 11, (upw_write_options){.no_wait = true}, &queued));
        expect_pairs(s.first, "1=11");
        expect_pairs(s.rival, "1=10");
        OK(put_pair(s.rival, 1, 20));
        OK(put_pair(s.rival, 2, 20));
        if (reads_meanwhile) expect_pairs(s.first, "1=11 2=20");
        OK(upw_wait(s.first, queued.ticket, &test_err));
        expect_pairs(s.rival, "1=11 2=20");

        /* The shard is shared now, so this one is logged before it returns. */
        OK(put_pair_with(s.first, 2, 21, (upw_write_options){.no_wait = true}, NULL));
        stage_end(&s, "1=11 2=21");
    }
}

static void insert_the_second_key(stage *s) {
    upw_write_result result = {sizeof result};
    OK(put_pair_with(s->rival, 2, 20, (upw_write_options){0}, &result));
    assert_int_equal(result.inserted + result.updated, 1);
    s->rival_came_later = result.updated;
}

static void of_two_upserts_of_a_new_key_the_later_counts_as_an_update(void **state) {
    unsigned losses = 0;
    for (uint64_t n = 1, stopped = true; stopped; n++) {
        stage s;
        stage_begin(&s, state, 0);
        OK(put_pair(s.first, 1, 10));
        stop_at_call(&s, n, insert_the_second_key);
        upw_write_result result = {sizeof result};
        OK(put_pair_with(s.first, 2, 21, (upw_write_options){0}, &result));
        stopped = was_stopped(&s);
        bool lost = stopped && !s.rival_came_later;
        losses += lost;
        assert_int_equal(result.updated, lost);
        assert_int_equal(result.inserted, !lost);
        stage_end(&s, s.rival_came_later ? "1=10 2=20" : "1=10 2=21");
    }
    assert_true(losses > 0);
}

static void delete_the_first_key(stage *s) {
    OK(delete_pair(s->rival, 1));
}

static void an_upsert_of_a_key_that_was_just_deleted_counts_as_an_insert(void **state) {
    stage s;
    stage_begin(&s, state, 0);
    OK(put_pair(s.first, 1, 10));
    stop_before_put(&s, delete_the_first_key);
    upw_write_result result = {sizeof result};
    OK(put_pair_with(s.first, 1, 11, (upw_write_options){0}, &result));
    assert_true(was_stopped(&s));
    assert_int_equal(result.inserted, 1);
    assert_int_equal(result.updated, 0);
    stage_end(&s, "1=11");
}

static void add_one_to_the_third_row(stage *s) {
    assert_int_equal(add_one(s->rival, "id = 3"), 1);
}

static void an_update_that_loses_one_of_its_shards_changes_each_row_once(void **state) {
    unsigned most_puts = 0, puts = 0;
    for (uint64_t n = 1, stopped = true; stopped; n++) {
        stage s;
        stage_begin(&s, state, 4);
        for (int64_t id = 1; id <= 6; id++) OK(put_pair(s.first, id, 10));
        stop_at_call(&s, n, add_one_to_the_third_row);
        assert_int_equal(add_one(s.first, "id IN (1, 2, 3, 4, 5, 6)"), 6);
        stopped = was_stopped(&s);
        puts = s.puts;
        most_puts = MAX(most_puts, puts);
        stage_end(&s, stopped ? "1=11 2=11 3=12 4=11 5=11 6=11" : "1=11 2=11 3=11 4=11 5=11 6=11");
    }
    /* The last run had no rival, and so made one put for each shard. */
    assert_true(puts > 1);
    assert_int_equal(most_puts, puts + 1);
}

/* ---- Holding the shards ---- */

static void write_beside_the_overwrite(stage *s) {
    OK(put_pair(s->rival, 2, 20));
    uint64_t count;
    OK(upw_count(s->rival, &(upw_query){sizeof(upw_query), .where = "id = 9"}, &count, &test_err));
    s->rival_came_later = count;
}

/* The rival's row follows the overwrite, or else is in the version that the overwrite replaced. */
static void others_go_on_while_an_overwrite_is_stopped(void **state) {
    upw_batch *row = one_row("id int64, v int64", (integers){{9, 90}});
    for (uint64_t n = 1, stopped = true; stopped; n++) {
        stage s;
        stage_begin(&s, state, 0);
        OK(put_pair(s.rival, 1, 10));
        stop_at_call(&s, n, write_beside_the_overwrite);
        upw_write_result result = {sizeof result};
        OK(upw_overwrite(s.first, row, NULL, &result, &test_err));
        stopped = was_stopped(&s);

        actor past;
        upw_open_options before = {.version = result.version - 1, .manual_maintenance = true};
        OK(actor_open(s.pairs.disk, before, &past));
        expect_pairs(past.table, stopped && !s.rival_came_later ? "1=10 2=20" : "1=10");
        OK(actor_close(&past));
        OK(put_pair(s.rival, 3, 30));
        stage_end(&s, s.rival_came_later ? "2=20 3=30 9=90" : "3=30 9=90");
    }
    upw_batch_free(row);
}

/* ---- What freshness costs ---- */

enum { BUCKETS = 64, KEYS = 400 };

/* The shards' directories that a handle's calls have named. */
typedef struct shard_calls {
    bool has_board; /* Then shards that share a counter there count as one. */
    unsigned calls;
    bool has_several_shards;
    char shard[36];
} shard_calls;

static pthread_mutex_t seen_lock = PTHREAD_MUTEX_INITIALIZER;

static void note_shard_call(void *context, sim_call call, const char *path) {
    (void)call;
    shard_calls *seen = context;
    const size_t prefix = strlen("_mem_wal/");
    if (strncmp(path, "_mem_wal/", prefix) != 0 || strlen(path) < prefix + sizeof seen->shard)
        return;
    pthread_mutex_lock(&seen_lock);
    if (!seen->calls++) memcpy(seen->shard, path + prefix, sizeof seen->shard);
    size_t from = seen->has_board ? sizeof seen->shard - 2 : 0; /* The id's last byte picks it. */
    seen->has_several_shards |=
        memcmp(seen->shard + from, path + prefix + from, sizeof seen->shard - from) != 0;
    pthread_mutex_unlock(&seen_lock);
}

static uint64_t count_rows(upw_table *t) {
    uint64_t count;
    OK(upw_count(t, &(upw_query){sizeof(upw_query)}, &count, &test_err));
    return count;
}

static int64_t look_up(upw_table *t, int64_t id) {
    upw_batch *row;
    upw_value key = upw_int(id);
    upw_key_state state;
    OK(upw_get(t, &key, 1, NULL, &row, &state, &test_err));
    assert_int_equal(upw_batch_rows(row), 1);
    int64_t v = upw_array_value(upw_batch_column(row, 1), 0).as.integer;
    upw_batch_free(row);
    return v;
}

/* Every bucket has rows, and the reader has seen the writer's last notice run out. */
static upw_table *open_settled_reader(stage *s, void **state) {
    stage_begin(s, state, BUCKETS);
    for (int64_t id = 0; id < KEYS; id++) OK(put_pair(s->first, id, 10));
    assert_int_equal(s->first->current.claimed_shards, BUCKETS);
    upw_table *reader = pairs_open_other(&s->pairs, (upw_open_options){.read_only = true});
    for (int look = 0; look < 3; look++) {
        sim_advance(s->pairs.disk, 2 * NOTICE_NS);
        assert_int_equal(count_rows(reader), KEYS);
    }
    return reader;
}

static void a_reader_asks_no_shard_while_nothing_changes(void **state) {
    stage s;
    upw_table *reader = open_settled_reader(&s, state);
    shard_calls seen = {0};
    sim_set_hook(s.pairs.other.store, note_shard_call, &seen);
    for (int read = 0; read < 10; read++) {
        sim_advance(s.pairs.disk, NS_PER_MS);
        uint64_t before = sim_calls(s.pairs.other.store, SIM_ANY);
        assert_int_equal(count_rows(reader), KEYS);
        assert_in_range(sim_calls(s.pairs.other.store, SIM_ANY) - before, 0, 5);
    }
    assert_int_equal(seen.calls, 0);

    /* The second row is logged under the same notice as the first. */
    for (int64_t id = KEYS; id < KEYS + 2; id++) {
        OK(put_pair(s.first, id, 10));
        assert_int_equal(count_rows(reader), id + 1);
    }
    assert_true(seen.calls > 0);
    pairs_free(&s.pairs);
}

static void a_lookup_touches_only_its_shard(void **state) {
    stage s;
    upw_table *reader = open_settled_reader(&s, state);
    shard_calls seen;
    sim_set_hook(s.pairs.other.store, note_shard_call, &seen);
    for (int64_t id = 0; id < 8; id++) {
        seen = (shard_calls){.has_board = !*state};
        assert_int_equal(look_up(reader, id), 10);
        OK(put_pair(s.first, id, 11));
        assert_int_equal(look_up(reader, id), 11);
        assert_true(seen.calls > 0);
        assert_false(seen.has_several_shards);
    }
    pairs_free(&s.pairs);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_STORES(a_ghost_entry_is_not_acknowledged),
        ON_BOTH_STORES(an_entry_that_a_flush_took_in_is_acknowledged_once),
        ON_BOTH_STORES(an_update_counts_once_wherever_a_flush_passes_it),
        ON_BOTH_STORES(identical_rows_of_another_writer_are_not_taken_for_ones_own),
        ON_BOTH_STORES(a_lost_reply_is_settled_after_the_entry_is_trimmed),
        ON_BOTH_STORES(a_queued_write_that_is_overtaken_takes_its_place_in_the_log),
        ON_BOTH_STORES(of_two_upserts_of_a_new_key_the_later_counts_as_an_update),
        ON_BOTH_STORES(an_upsert_of_a_key_that_was_just_deleted_counts_as_an_insert),
        ON_BOTH_STORES(an_update_that_loses_one_of_its_shards_changes_each_row_once),
        ON_BOTH_STORES(others_go_on_while_an_overwrite_is_stopped),
        ON_BOTH_STORES(a_reader_asks_no_shard_while_nothing_changes),
        ON_BOTH_STORES(a_lookup_touches_only_its_shard),
    };
    return RUN_TESTS(tests, argc, argv);
}
