/* The process's threads, and reads beside a thread that is stuck in I/O. */
#include <unistd.h>

#include "base/parallel.h"
#include "base/pool.h"
#include "support/pairs.h"
#include "table/table.h"

#define AN_HOUR_NS (3600 * NS_PER_SECOND)

/* ---- Jobs ---- */

typedef struct counted_job {
    pool_job job;
    job_delay delay;
    atomic_uint runs, running;
    atomic_bool is_held, overlapped;
} counted_job;

static job_delay run_counted(pool_job *self) {
    counted_job *j = (counted_job *)self;
    if (j->running++) j->overlapped = true;
    while (j->is_held) usleep(1000);
    j->runs++;
    j->running--;
    return j->delay;
}

static int new_pool(void **state) {
    return pool_new((thread_pool **)state, &test_err);
}

static int free_pool(void **state) {
    pool_unref(*state);
    return 0;
}

static void a_job_that_is_woken_while_it_runs_runs_once_more(void **state) {
    counted_job j = {{run_counted}, {AN_HOUR_NS}, .is_held = true};
    pool_wake(*state, &j.job);
    EVENTUALLY(j.running);
    for (int i = 0; i < 5; i++) pool_wake(*state, &j.job);
    j.is_held = false;
    EVENTUALLY(j.runs == 2);
    pool_cancel(*state, &j.job);
    pool_wake(*state, &j.job);
    assert_int_equal(j.runs, 2);
    assert_false(j.overlapped);
}

static void a_job_that_backs_off_keeps_to_its_own_pace(void **state) {
    counted_job failing = {{run_counted}, {AN_HOUR_NS, true}}, ticking = {{run_counted}, {1}};
    pool_wake(*state, &failing.job);
    EVENTUALLY(failing.runs);
    pool_wake(*state, &failing.job);
    pool_wake(*state, &ticking.job);
    EVENTUALLY(ticking.runs >= 3);
    pool_cancel(*state, &ticking.job);
    pool_cancel(*state, &failing.job);
    assert_int_equal(failing.runs, 1);
}

static void stuck_jobs_do_not_hold_up_the_others(void **state) {
    for (int low_priority = 0; low_priority < 2; low_priority++) {
        counted_job stuck[3], quick = {{run_counted, 0, low_priority}, {AN_HOUR_NS}};
        for (size_t i = 0; i < COUNT_OF(stuck); i++) {
            stuck[i] = (counted_job){{run_counted, 0, low_priority}, {AN_HOUR_NS}, .is_held = true};
            pool_wake(*state, &stuck[i].job);
        }
        pool_wake(*state, &quick.job);
        EVENTUALLY(quick.runs);
        pool_cancel(*state, &quick.job);
        for (size_t i = 0; i < COUNT_OF(stuck); i++) {
            stuck[i].is_held = false;
            pool_cancel(*state, &stuck[i].job);
            assert_int_equal(stuck[i].runs, 1);
        }
    }
}

/* ---- Helpers ---- */

typedef struct meeting {
    atomic_uint arrived;
    atomic_int helper;
} meeting;

/* Neither task ends until both have begun, so it takes two threads. */
static upw_status meet(void *context, size_t index, unsigned worker, upw_error *err) {
    (void)index, (void)worker, (void)err;
    meeting *m = context;
    if (gettid() != getpid()) m->helper = gettid();
    for (m->arrived++; m->arrived < 2;) usleep(100);
    return UPW_OK;
}

static int helper_of_a_meeting(void) {
    meeting m = {0};
    OK(parallel_for(2, 2, meet, &m, &test_err));
    return m.helper;
}

static void parallel_calls_use_the_same_threads_again(void **state) {
    (void)state;
    thread_pool *pool;
    OK(pool_get(&pool, &test_err));
    int first = helper_of_a_meeting();
    for (int i = 0; i < 20; i++) assert_int_equal(helper_of_a_meeting(), first);
    pool_unref(pool);
}

/* Task 1 fails at once, and task 0 only after it. */
static upw_status fail_in_reverse(void *context, size_t index, unsigned worker, upw_error *err) {
    TRY(meet(context, index, worker, err));
    if (index == 0) usleep(5000);
    return FAIL(err, UPW_INVALID, "task %zu", index);
}

static void the_failure_of_the_earliest_task_is_reported(void **state) {
    (void)state;
    assert_int_equal(parallel_for(2, 2, fail_in_reverse, &(meeting){0}, &test_err), UPW_INVALID);
    assert_string_equal(test_err.message, "task 0");
}

static void *stay_busy(void *context) {
    atomic_int *stage = context;
    parallel_begin_query();
    for (*stage = 1; *stage == 1;) usleep(100);
    parallel_end_query();
    return NULL;
}

static void a_query_gets_the_cores_that_others_leave(void **state) {
    (void)state;
    unsigned cores = thread_cores();
    atomic_int stage = 0;
    pthread_t other;
    parallel_begin_query();
    assert_int_equal(parallel_free_threads(cores + 1), cores);
    assert_int_equal(parallel_free_threads(1), 1);
    OK(thread_start(&other, stay_busy, &stage, &test_err));
    EVENTUALLY(stage);
    assert_int_equal(parallel_free_threads(cores), MAX(cores - 1, 1));
    stage = 2;
    thread_join(other);
    parallel_end_query();
    assert_int_equal(parallel_free_threads(cores), cores);
}

/* ---- Reads ---- */

typedef struct stall {
    upw_table *table;
    atomic_bool is_stuck, is_over;
    upw_status outcome;
} stall;

static _Thread_local bool gets_stuck;

static void stick_in_a_refresh(void *context, sim_call call, const char *path) {
    (void)call, (void)path;
    stall *s = context;
    if (!gets_stuck || !holds(&s->table->current.change_lock)) return;
    for (s->is_stuck = true; !s->is_over;) usleep(1000);
}

static void *compact_and_get_stuck(void *context) {
    stall *s = context;
    gets_stuck = true;
    s->outcome = upw_compact(s->table, &test_err);
    return NULL;
}

static void a_read_does_not_wait_for_another_threads_refresh(void **state) {
    pairs *p = *state;
    upw_table *writer = p->writer.table;
    stall s = {pairs_open_other(p, (upw_open_options){0})};
    OK(put_pair(writer, 1, 10));
    OK(upw_checkpoint(writer, &test_err));
    OK(put_pair(writer, 2, 20));
    expect_pairs(s.table, "1=10 2=20");
    OK(put_pair(writer, 1, 11));

    pthread_t stuck;
    sim_set_hook(p->other.store, stick_in_a_refresh, &s);
    OK(thread_start(&stuck, compact_and_get_stuck, &s, &test_err));
    EVENTUALLY(s.is_stuck);
    expect_pairs(s.table, "1=11 2=20");
    OK(put_pair(writer, 2, 21));
    expect_pairs(s.table, "1=11 2=21");
    OK(upw_add_computed_columns(writer, &(upw_setting){"w", "v + 1"}, 1, &test_err));
    upw_schema *columns;
    OK(upw_table_schema(s.table, &columns, &test_err));
    assert_int_equal(upw_field_child_count(upw_schema_root(columns)), 3);
    upw_schema_free(columns);
    expect_pairs(s.table, "1=11,12 2=21,22");

    s.is_over = true;
    thread_join(stuck);
    OK(s.outcome);
    expect_pairs(s.table, "1=11,12 2=21,22");
    OK(table_check(s.table, &test_err));
}

#define WITH_POOL(test) cmocka_unit_test_setup_teardown(test, new_pool, free_pool)

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        WITH_POOL(a_job_that_is_woken_while_it_runs_runs_once_more),
        WITH_POOL(a_job_that_backs_off_keeps_to_its_own_pace),
        WITH_POOL(stuck_jobs_do_not_hold_up_the_others),
        cmocka_unit_test(parallel_calls_use_the_same_threads_again),
        cmocka_unit_test(the_failure_of_the_earliest_task_is_reported),
        cmocka_unit_test(a_query_gets_the_cores_that_others_leave),
        WITH_PAIRS(a_read_does_not_wait_for_another_threads_refresh),
    };
    return RUN_TESTS(tests, argc, argv);
}
