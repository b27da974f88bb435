/* Writes that read old rows are atomic against one another, with background work, column changes
 * and changes of the write spec going on beside them. */
#include <pthread.h>
#include <stdatomic.h>

#include "support/id_batches.h"
#include "support/pairs.h"
#include "support/placed_table.h"

enum { THREADS = 4, ROUNDS = 60 };

typedef struct contest {
    upw_table *t;
    const upw_batch *claim;
    atomic_int running, claims_won;
} contest;

static void *count_up(void *context) {
    contest *c = context;
    upw_write_result result = {sizeof result};
    OK(upw_merge_insert(c->t, c->claim, MERGE(.insert_unmatched = true), NULL, &result, &test_err));
    c->claims_won += (int)result.inserted;
    for (int i = 0; i < ROUNDS; i++) {
        /* The first claims one shard, and the second all. */
        const char *where = i % 2 ? "id = 1" : "id < 3";
        OK(upw_update(c->t, where, &(upw_setting){"n", "n + 1"}, 1, NULL, &result, &test_err));
        assert_int_equal(result.updated, i % 2 ? 1 : 2);
    }
    c->running--;
    return NULL;
}

static void change_columns(upw_table *t) {
    OK(add_columns_text(t, NULL, "extra string"));
    OK(upw_alter_column(t, "extra", COLUMN_CHANGE("other"), &test_err));
    OK(upw_drop_column(t, "other", &test_err));
}

static void change_spec(upw_table *t) {
    OK(upw_unset_write_spec(t, &test_err));
    OK(upw_set_write_spec(t, WRITE_SPEC(UPW_SHARD_BUCKET, "id", 2), &test_err));
}

static void checkpoint(upw_table *t) {
    OK(upw_optimize(t, &test_err));
}

static void run_contest(void (*meanwhile)(upw_table *t)) {
    upw_setting small = {"max_memtable_batches", "16"};
    placed_table p = placed_create("id int64 primary key, n int64",
                                   WRITE_SPEC(UPW_SHARD_BUCKET, "id", 3, .defaults = &small, 1));
    contest c = {.claim = json_batch("id int64, n int64", "[1, 0], [2, 0]"), .running = THREADS};
    OK(upw_open(p.uri, NULL, &c.t, &test_err));
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) assert_false(pthread_create(&threads[i], NULL, count_up, &c));
    for (int i = 0; i < 20 && c.running; i++) meanwhile(c.t);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    assert_int_equal(c.claims_won, 2);
    EXPECT_ROWS(c.t, "[1, 240], [2, 120]");
    OK(upw_close(c.t, &test_err));
    EXPECT_ROWS(p.t, "[1, 240], [2, 120]");
    placed_close(&p);
}

static void no_update_is_lost_to_maintenance(void **state) {
    (void)state;
    run_contest(checkpoint);
}

static void no_update_is_lost_to_a_column_change(void **state) {
    (void)state;
    run_contest(change_columns);
}

static void no_update_is_lost_to_a_new_spec(void **state) {
    (void)state;
    run_contest(change_spec);
}

typedef struct deleter {
    pthread_t thread;
    upw_table *t;
    upw_batch *key;
} deleter;

static void *delete_key(void *context) {
    deleter *d = context;
    OK(upw_delete_keys(d->t, d->key, NULL, NULL, &test_err));
    return NULL;
}

static void deletions_during_a_compaction_all_succeed(void **state) {
    (void)state;
    for (int round = 0; round < 10; round++) {
        placed_table p = placed_create("id int64 primary key", NULL);
        const upw_batch *ids =
            json_batch("id int64", "[0], [1], [2], [3], [4], [5], [6], [7], [8]");
        OK(upw_upsert(p.t, ids, NULL, NULL, &test_err));
        placed_move(&p, IN_SSTABLE);
        deleter deleters[8];
        for (size_t i = 0; i < COUNT_OF(deleters); i++) {
            deleters[i].t = p.t;
            OK(upw_batch_slice(ids, i, 1, &deleters[i].key, &test_err));
            assert_false(pthread_create(&deleters[i].thread, NULL, delete_key, &deleters[i]));
        }
        OK(upw_compact(round % 2 ? p.t : p.other, &test_err));
        for (size_t i = 0; i < COUNT_OF(deleters); i++) {
            pthread_join(deleters[i].thread, NULL);
            upw_batch_free(deleters[i].key);
        }
        EXPECT_ROWS(p.t, "[8]");
        placed_move(&p, IN_BASE);
        EXPECT_ROWS(p.other, "[8]");
        placed_close(&p);
    }
}

enum { CONTESTED_KEYS = 40 };

typedef struct region_writer {
    upw_table *t;
    upw_batch *rows[CONTESTED_KEYS];
    pthread_barrier_t *start;
} region_writer;

static void *put_in_own_region(void *context) {
    const region_writer *w = context;
    for (int id = 0; id < CONTESTED_KEYS; id++) {
        pthread_barrier_wait(w->start);
        OK(upw_upsert(w->t, w->rows[id], NULL, NULL, &test_err));
    }
    return NULL;
}

static void threads_put_each_key_in_different_regions_at_once(void **state) {
    (void)state;
    placed_table p = placed_create("id int64 primary key, region int64",
                                   WRITE_SPEC(UPW_SHARD_IDENTITY, "region"));
    region_writer writers[THREADS];
    pthread_t threads[THREADS];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        writers[i] = (region_writer){p.t, .start = &start};
        for (int id = 0; id < CONTESTED_KEYS; id++)
            writers[i].rows[id] = one_row("id int64, region int64", (integers){{id, i}});
        assert_false(pthread_create(&threads[i], NULL, put_in_own_region, &writers[i]));
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    assert_int_equal(count_where(p.other, NULL), CONTESTED_KEYS);
    for (int id = 0; id < CONTESTED_KEYS; id++) {
        OK(delete_pair(p.t, id));
        for (int i = 0; i < THREADS; i++) upw_batch_free(writers[i].rows[id]);
    }
    OK(upw_checkpoint(p.t, &test_err));
    EXPECT_ROWS(p.other, "");
    pthread_barrier_destroy(&start);
    placed_close(&p);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_update_is_lost_to_maintenance),
        cmocka_unit_test(no_update_is_lost_to_a_column_change),
        cmocka_unit_test(no_update_is_lost_to_a_new_spec),
        cmocka_unit_test(deletions_during_a_compaction_all_succeed),
        cmocka_unit_test(threads_put_each_key_in_different_regions_at_once),
    };
    return RUN_TESTS(tests, argc, argv);
}
