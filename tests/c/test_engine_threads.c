/* Writers, readers and maintenance at once. UPWELL_WRITES is how many writes each writer makes. */
#include <inttypes.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/thread.h"
#include "support/bands.h"
#include "support/pairs.h"

/* A thread and its outcome. Only the test's own thread may fail the test. */
typedef struct worker {
    upw_status (*run)(struct worker *self);
    void *shared;
    upw_table *table;
    int number;
    pthread_t thread;
    upw_status status;
    upw_error error;
} worker;

static void *run_worker(void *context) {
    worker *w = context;
    w->status = w->run(w);
    w->error = test_err;
    return NULL;
}

static void start_all(worker *workers, size_t count) {
    for (size_t i = 0; i < count; i++)
        OK(thread_start(&workers[i].thread, run_worker, &workers[i], &test_err));
}

static void join_all(worker *workers, size_t count) {
    for (size_t i = 0; i < count; i++) thread_join(workers[i].thread);
}

static void expect_success(const worker *workers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        test_err = workers[i].error;
        OK(workers[i].status);
    }
}

/* ---- Bands ---- */

typedef struct crowd {
    const char *uri;
    int64_t writes;
    atomic_int_fast64_t visible[BANDS], logged[BANDS];
    atomic_bool finished;
    atomic_int complaints;
} crowd;

static upw_status write_band(worker *w) {
    crowd *c = w->shared;
    uint64_t seed = test_setting("UPWELL_SEED", 1) + (uint64_t)w->number;
    for (int64_t version = 1; version <= c->writes; version++) {
        upw_durability durability = UPW_DURABILITY_ASYNC + (upw_durability)random_below(&seed, 3);
        TRY(band_write(w->table, w->number, version, durability));
        c->visible[w->number] = version;
        if (durability != UPW_DURABILITY_ASYNC) c->logged[w->number] = version;
        if (!random_below(&seed, 100)) TRY(upw_close_writers(w->table, &test_err));
    }
    return UPW_OK;
}

/* A read holds all that was acknowledged before it began, and all that an earlier read held. */
static upw_status read_once(upw_table *t, uint64_t way, atomic_int_fast64_t *acknowledged,
                            int64_t seen[BANDS]) {
    int64_t least[BANDS];
    for (int band = 0; band < BANDS; band++) {
        int64_t before = acknowledged[band];
        least[band] = MAX(before, seen[band]);
    }
    TRY(bands_read(t, way, seen));
    for (int band = 0; band < BANDS; band++)
        if (seen[band] < least[band])
            return FAIL(&test_err, UPW_CORRUPT, "band %d went back from %" PRId64 " to %" PRId64,
                        band, least[band], seen[band]);
    return UPW_OK;
}

/* Number 0 shares its handle with every writer. */
static upw_status read_bands(worker *w) {
    crowd *c = w->shared;
    int64_t seen[BANDS] = {0};
    for (uint64_t way = 0; !c->finished; way++) {
        TRY(read_once(w->table, way, w->number ? c->logged : c->visible, seen));
        usleep(500);
    }
    return UPW_OK;
}

static upw_status keep_opening(worker *w) {
    crowd *c = w->shared;
    int64_t seen[BANDS] = {0};
    for (uint64_t way = 0; !c->finished; way++) {
        upw_table *t;
        TRY(upw_open(c->uri, NULL, &t, &test_err));
        upw_status rc = read_once(t, way, c->logged, seen);
        if (rc == UPW_OK && way % 4 == 0) rc = upw_compact(t, &test_err);
        upw_close(t, NULL);
        TRY(rc);
        usleep(10000);
    }
    return UPW_OK;
}

static upw_status change_columns(upw_table *t, upw_error *err) {
    upw_schema *extra;
    TRY(upw_schema_parse("extra int64", &extra, err));
    upw_status rc = upw_add_columns(t, NULL, extra, err);
    upw_schema_free(extra);
    return rc == UPW_OK ? upw_drop_column(t, "extra", err) : rc;
}

static upw_status rebuild_index(upw_table *t, upw_error *err) {
    upw_index index = {sizeof index, UPW_INDEX_TEXT, "body", .replace = true};
    return upw_create_index(t, &index, err);
}

static upw_status collect_old_garbage(upw_table *t, upw_error *err) {
    return upw_gc(t, NULL, NULL, err);
}

static upw_status do_chores(worker *w) {
    static upw_status (*const chores[])(upw_table *, upw_error *) = {
        upw_flush,    collect_old_garbage, upw_optimize, change_columns,
        upw_maintain, rebuild_index,       upw_compact};
    crowd *c = w->shared;
    for (size_t i = 0; !c->finished; i++) {
        TRY(chores[i % COUNT_OF(chores)](w->table, &test_err));
        usleep(5000);
    }
    return UPW_OK;
}

static void note_complaint(void *context, upw_log_level level, const char *message) {
    if (level == UPW_LOG_INFO) return;
    print_error("logged: %s\n", message);
    ((crowd *)context)->complaints++;
}

static upw_table *open_in_crowd(crowd *c, bool read_only) {
    upw_table *t;
    upw_open_options options = {sizeof options, .read_only = read_only, .log = note_complaint,
                                .log_context = c};
    OK(upw_open(c->uri, &options, &t, &test_err));
    return t;
}

static void run_crowd(bool sharded, bool handle_each) {
    crowd c = {test_directory(), (int64_t)test_setting("UPWELL_WRITES", 100)};
    bands_create(c.uri, sharded);
    upw_table *t = open_in_crowd(&c, false), *follower = open_in_crowd(&c, true);
    worker writers[BANDS];
    for (int band = 0; band < BANDS; band++)
        writers[band] = (worker){write_band, &c, handle_each ? open_in_crowd(&c, false) : t, band};
    /* Chores claim shards, so they come last and are left out when each writer has its own. */
    worker others[] = {{read_bands, &c, t, handle_each},
                       {read_bands, &c, t, handle_each},
                       {read_bands, &c, follower, 1},
                       {read_bands, &c, follower, 1},
                       {keep_opening, &c},
                       {do_chores, &c, t}};
    size_t other_count = COUNT_OF(others) - handle_each;
    start_all(others, other_count);
    start_all(writers, BANDS);
    join_all(writers, BANDS);
    c.finished = true;
    join_all(others, other_count);
    expect_success(writers, BANDS);
    expect_success(others, other_count);

    for (int band = 0; handle_each && band < BANDS; band++)
        OK(upw_close(writers[band].table, &test_err));
    OK(upw_close(t, &test_err));
    OK(read_once(follower, 0, c.visible, (int64_t[BANDS]){0}));
    OK(upw_close(follower, &test_err));
    assert_int_equal(c.complaints, 0);
}

static void threads_share_one_shard(void **state) {
    (void)state;
    run_crowd(false, false);
}

static void threads_share_a_handle_with_several_shards(void **state) {
    (void)state;
    run_crowd(true, false);
}

static void each_shard_has_its_own_handle(void **state) {
    (void)state;
    run_crowd(true, true);
}

/* ---- Pairs ---- */

enum { THREADS = 8, INCREMENTS = 25 };

static upw_status delete_own_key(worker *w) {
    return delete_pair(w->table, w->number);
}

static void delete_meanwhile(void *context, sim_call call, const char *path) {
    (void)path;
    worker *deleters = context;
    pairs *p = deleters->shared;
    if (call != SIM_PUT) return;
    sim_set_hook(p->writer.store, NULL, NULL);
    start_all(deleters, THREADS);
    join_all(deleters, THREADS);
}

static void eight_threads_delete_during_a_compaction(void **state) {
    pairs *p = *state;
    worker deleters[THREADS];
    for (int i = 0; i <= THREADS; i++) OK(put_pair(p->writer.table, i, i));
    for (int i = 0; i < THREADS; i++) deleters[i] = (worker){delete_own_key, p, p->writer.table, i};
    OK(upw_flush(p->writer.table, &test_err));
    sim_set_hook(p->writer.store, delete_meanwhile, deleters);
    OK(upw_compact(p->writer.table, &test_err));
    expect_success(deleters, THREADS);
    expect_pairs(p->writer.table, "8=8");
    OK(pairs_restart(p));
    OK(upw_checkpoint(p->writer.table, &test_err));
    expect_pairs_in(p->writer.table, UPW_TIERS_BASE, "8=8");
}

static upw_status increment(worker *w) {
    for (int i = 0; i < INCREMENTS; i++) {
        upw_write_options options = {sizeof options, .no_wait = i % 2};
        if (i == w->number) options.use_lsm = UPW_LSM_BYPASS;
        TRY(upw_update(w->table, "id = 1", &(upw_setting){"v", "v + 1"}, 1, &options, NULL,
                       &test_err));
    }
    return UPW_OK;
}

static void no_update_is_lost(void **state) {
    pairs *p = *state;
    OK(actor_open(p->disk, (upw_open_options){.memtable_bytes = 1024}, &p->other));
    OK(put_pair(p->other.table, 1, 0));
    worker updaters[THREADS];
    for (int i = 0; i < THREADS; i++) updaters[i] = (worker){increment, p, p->other.table, i};
    start_all(updaters, THREADS);
    join_all(updaters, THREADS);
    expect_success(updaters, THREADS);
    OK(actor_close(&p->other));
    expect_pairs(p->writer.table, "1=200");
}

/* A slower machine only makes fewer calls. */
static void the_compactor_rests_during_a_load(void **state) {
    pairs *p = *state;
    OK(actor_open(p->disk, (upw_open_options){.memtable_bytes = 1 << 20}, &p->other));
    OK(put_pair(p->other.table, 1, 0));
    OK(upw_checkpoint(p->other.table, &test_err));
    uint64_t before = sim_calls(p->other.store, SIM_ANY);
    nanosleep(&(struct timespec){.tv_nsec = 200 * NS_PER_MS}, NULL);
    assert_in_range(sim_calls(p->other.store, SIM_ANY) - before, 0, 200);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_one_shard),
        cmocka_unit_test(threads_share_a_handle_with_several_shards),
        cmocka_unit_test(each_shard_has_its_own_handle),
        WITH_PAIRS(eight_threads_delete_during_a_compaction),
        WITH_PAIRS(no_update_is_lost),
        WITH_PAIRS(the_compactor_rests_during_a_load),
    };
    return RUN_TESTS(tests, argc, argv);
}
