/* upw_set_interrupt: each call is stopped at every point where it asks, and must be truthful. */
#include "base/interrupt.h"
#include "base/parallel.h"
#include "base/sort.h"
#include "segment/advisory_locks.h"
#include "support/shop.h"
#include "table/table.h"

enum { ROWS = 300 };

typedef struct countdown {
    unsigned left;
    pthread_t thread;
} countdown;

static bool runs_out(void *context) {
    countdown *c = context;
    ASSERT(pthread_equal(c->thread, pthread_self()));
    if (c->left == 0) return true;
    c->left--;
    return false;
}

static void expect_model(const shop *s) {
    uint64_t live = 0;
    for (size_t id = 0; id < s->size; id++) live += s->products[id].live;
    upw_batch *all = shop_query(s, (upw_query){0});
    assert_int_equal(upw_batch_rows(all), live);
    shop_expect_products(s, all);
    upw_batch_free(all);
}

typedef upw_status action(const shop *s, const void *argument);

/* Stops the action ever later until it succeeds. Until then the rows must stay as they were. */
static void sweep(const shop *s, action *act, const void *argument, const char *words) {
    for (unsigned asks = 0;; asks += 1 + asks / 8) {
        countdown c = {asks, pthread_self()};
        upw_set_interrupt(&(upw_interrupt){runs_out, &c});
        upw_status rc = act(s, argument);
        upw_set_interrupt(NULL);
        if (rc == UPW_OK && asks) return;
        FAILS(rc, UPW_CANCELLED, words);
        expect_model(s);
    }
}

static upw_status run_query(const shop *s, const void *query) {
    upw_batch *rows = NULL;
    upw_status rc = shop_try(s, *(const upw_query *)query, &rows);
    if (rc == UPW_OK) assert_true(upw_batch_rows(rows) > 0);
    upw_batch_free(rows);
    return rc;
}

static upw_status count_matches(const shop *s, const void *where) {
    uint64_t count;
    return upw_count(s->table, &(upw_query){sizeof(upw_query), .where = where}, &count, &test_err);
}

static void reads_stop(void **state) {
    (void)state;
    shop s = shop_create(MIXED, ROWS, 0);
    shop_stock(&s);
    float origin[SHOP_DIMENSION] = {0};
    upw_vector_search near = {sizeof near, .vectors = origin, .dimension = SHOP_DIMENSION};
    upw_text_search text = {sizeof text, s.products[0].color};
    const upw_query queries[] = {{.order_by = &(upw_order){"title"}, .order_by_count = 1},
                                 {.near = &near, .where = "price > 0"},
                                 {.text = &text}};
    for (size_t i = 0; i < COUNT_OF(queries); i++) sweep(&s, run_query, &queries[i], "interrupted");
    sweep(&s, count_matches, "price > 0", "interrupted");
    shop_close(&s);
}

static upw_status set_prices(const shop *s, const void *options) {
    return upw_update(s->table, "id >= 0", &(upw_setting){"price", "7"}, 1, options, NULL,
                      &test_err);
}

static upw_status overwrite(const shop *s, const void *rows) {
    return upw_overwrite(s->table, rows, NULL, NULL, &test_err);
}

static void a_stopped_write_has_written_nothing(void **state) {
    (void)state;
    for (upw_lsm_use use = UPW_LSM_REQUIRED; use <= UPW_LSM_BYPASS; use++) {
        shop s = shop_create(MIXED, ROWS, 3);
        shop_stock(&s);
        sweep(&s, set_prices, &(upw_write_options){sizeof(upw_write_options), .use_lsm = use},
              "nothing was written");
        for (product *p = s.products; p < s.products + ROWS; p++) p->has_price = true, p->price = 7;
        upw_batch *few = shop_query(&s, (upw_query){.where = "id < 20"});
        sweep(&s, overwrite, few, "nothing was written");
        upw_batch_free(few);
        for (size_t id = 20; id < ROWS; id++) s.products[id].live = false;
        shop_reopen(&s);
        expect_model(&s);
        shop_close(&s);
    }
}

static upw_status optimize(const shop *s, const void *unused) {
    (void)unused;
    return upw_optimize(s->table, &test_err);
}

static void stopped_maintenance_loses_nothing(void **state) {
    (void)state;
    shop s = shop_create(MIXED, ROWS, 2);
    shop_index(&s, UPW_INDEX_VECTOR, "emb");
    shop_index(&s, UPW_INDEX_TEXT, "title");
    shop_index(&s, UPW_INDEX_SCALAR, "price");
    shop_stock(&s);
    sweep(&s, optimize, NULL, "interrupted");
    assert_int_equal(shop_count(&s, (upw_query){.tiers = UPW_TIERS_FRESH}), 0);
    expect_model(&s);
    shop_close(&s);
}

static void expect_wait_to_stop(const shop *s) {
    upw_batch *rows = shop_query(s, (upw_query){0});
    upw_table *rival;
    upw_open_options patient = {sizeof patient, .busy_timeout_ms = INT32_MAX};
    OK(upw_open(s->path, &patient, &rival, &test_err));
    countdown c = {6, pthread_self()};
    upw_set_interrupt(&(upw_interrupt){runs_out, &c});
    upw_status rc = upw_delete_keys(rival, rows, NULL, NULL, &test_err);
    upw_set_interrupt(NULL);
    FAILS(rc, UPW_CANCELLED, "nothing was written");
    OK(upw_close(rival, &test_err));
    upw_batch_free(rows);
    expect_model(s);
}

/* A repair or a drop has the writers' lock alone. */
static void a_wait_for_a_busy_table_stops(void **state) {
    (void)state;
    shop s = shop_create(IN_MEMTABLE, ROWS, 4);
    shop_stock(&s);
    OK(upw_close_writers(s.table, &test_err));
    bool acquired;
    OK(store_lock(table_store(s.table), WRITERS_LOCK_NAME, &acquired, &test_err));
    assert_true(acquired);
    expect_wait_to_stop(&s);
    store_unlock(table_store(s.table), WRITERS_LOCK_NAME);
    shop_close(&s);
}

/* With several shards the waiting is done on helper threads too. */
static void a_wait_for_a_turn_stops(void **state) {
    (void)state;
    shop s = shop_create(IN_MEMTABLE, ROWS, 4);
    shop_stock(&s);
    turn_set logs = {0};
    for (unsigned slot = 0; slot < BOARD_SHARDS; slot++) turn_set_add(&logs, TURN_LOG + slot);
    OK(turn_set_take(&s.table->shards.turns, &logs, &test_err));
    assert_true(logs.is_held);
    expect_wait_to_stop(&s);
    turn_set_release(&s.table->shards.turns, &logs);
    shop_close(&s);
}

static void a_cursor_goes_on_after_an_interrupt(void **state) {
    (void)state;
    shop s = shop_create(MIXED, ROWS, 2);
    shop_stock(&s);
    upw_query query = {sizeof query, .where = "price > 0", .batch_rows = 16};
    upw_batch *all = shop_query(&s, query), *rows;
    upw_cursor *cursor;
    size_t seen = 0, stops = 0;
    OK(upw_run(s.table, &query, &cursor, &test_err));
    for (unsigned asks = 0;; asks++) {
        upw_set_interrupt(&(upw_interrupt){runs_out, &(countdown){asks % 4, pthread_self()}});
        upw_status rc = upw_cursor_next(cursor, &rows, &test_err);
        upw_set_interrupt(NULL);
        stops += rc == UPW_CANCELLED;
        if (rc == UPW_CANCELLED) continue;
        OK(rc);
        if (!rows) break;
        for (size_t i = 0; i < upw_batch_rows(rows); i++)
            assert_int_equal(cell(rows, "id", i).as.integer, cell(all, "id", seen++).as.integer);
        upw_batch_free(rows);
    }
    assert_true(stops > 0 && seen == upw_batch_rows(all));
    upw_cursor_free(cursor);
    upw_batch_free(all);
    shop_close(&s);
}

static upw_status reopen(const shop *s, const void *unused) {
    (void)unused;
    upw_table *t;
    TRY(upw_open(s->path, NULL, &t, &test_err));
    return upw_close(t, &test_err);
}

static upw_status clean_up(const shop *s, const void *unused) {
    (void)unused;
    return upw_gc(s->table, &(upw_gc_options){sizeof(upw_gc_options), -1}, NULL, &test_err);
}

static void opening_and_clean_up_stop(void **state) {
    (void)state;
    shop s = shop_create(IN_MEMTABLE, ROWS, 0);
    shop_stock(&s);
    sweep(&s, reopen, NULL, "interrupted");
    OK(upw_optimize(s.table, &test_err));
    sweep(&s, clean_up, NULL, "interrupted");
    shop_reopen(&s);
    expect_model(&s);
    shop_close(&s);
}

typedef struct slow_write {
    const shop *shop;
    upw_batch *rows;
    atomic_bool holding, may_go;
    upw_status outcome;
} slow_write;

/* A write that reads rows asks at least once while it holds its locks. */
static bool stall(void *context) {
    slow_write *w = context;
    for (w->holding = true; !w->may_go;) sched_yield();
    return false;
}

static void *write_slowly(void *context) {
    slow_write *w = context;
    upw_write_options partial = {sizeof partial, .partial = true};
    upw_set_interrupt(&(upw_interrupt){stall, w});
    w->outcome = w->rows ? upw_upsert(w->shop->table, w->rows, &partial, NULL, NULL)
                         : upw_delete_where(w->shop->table, "price > 5000", NULL, NULL, NULL);
    return NULL;
}

static void a_wait_for_another_write_stops(void **state) {
    (void)state;
    shop s = shop_create(IN_MEMTABLE, ROWS, 0);
    shop_stock(&s);
    upw_batch *rows = shop_query(&s, (upw_query){.where = "id < 20"}), *some;
    OK(upw_batch_select(rows, (size_t[]){0, 1}, 2, &some, &test_err));
    for (int whole_table = 0; whole_table < 2; whole_table++) {
        slow_write w = {&s, whole_table ? NULL : some};
        pthread_t thread;
        OK(thread_start(&thread, write_slowly, &w, &test_err));
        while (!w.holding) sched_yield();
        countdown c = {3, pthread_self()};
        upw_set_interrupt(&(upw_interrupt){runs_out, &c});
        FAILS(upw_delete_keys(s.table, rows, NULL, NULL, &test_err), UPW_CANCELLED, "nothing was");
        c.left = 3;
        FAILS(set_prices(&s, NULL), UPW_CANCELLED, "nothing was written");
        c.left = 3;
        FAILS(upw_flush(s.table, &test_err), UPW_CANCELLED, "interrupted");
        upw_set_interrupt(NULL);
        w.may_go = true;
        thread_join(thread);
        OK(w.outcome);
        expect_model(&s);
    }
    upw_batch_free(some);
    upw_batch_free(rows);
    shop_close(&s);
}

static int compare_words(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static void a_long_sort_is_right_and_stops(void **state) {
    (void)state;
    enum { COUNT = 3 * UNINTERRUPTED_SORT_ITEMS + 5 };
    static uint32_t words[COUNT];
    for (uint32_t i = 0; i < COUNT; i++) words[i] = i * UINT64_C(7919) % COUNT;
    OK(sort_interruptibly(words, COUNT, sizeof *words, compare_words, &test_err));
    for (uint32_t i = 0; i < COUNT; i++) assert_int_equal(words[i], i);
    upw_set_interrupt(&(upw_interrupt){runs_out, &(countdown){2, pthread_self()}});
    FAILS(sort_interruptibly(words, COUNT, sizeof *words, compare_words, &test_err), UPW_CANCELLED,
          "");
    upw_set_interrupt(NULL);
}

typedef struct relay {
    pthread_t caller;
    atomic_bool helper_is_waiting;
} relay;

static upw_status wait_on_the_helper(void *context, size_t index, unsigned worker, upw_error *err) {
    (void)index, (void)worker;
    relay *r = context;
    if (pthread_equal(r->caller, pthread_self())) {
        while (!r->helper_is_waiting) sched_yield();
        return UPW_OK;
    }
    for (r->helper_is_waiting = true;; sched_yield()) TRY(interrupt_check(err));
}

static void helpers_stop_after_their_caller_has_run_out_of_tasks(void **state) {
    (void)state;
    relay r = {pthread_self()};
    countdown c = {0, pthread_self()};
    upw_set_interrupt(&(upw_interrupt){runs_out, &c});
    FAILS(parallel_for(2, 2, wait_on_the_helper, &r, &test_err), UPW_CANCELLED, "interrupted");
    upw_set_interrupt(NULL);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_stop),
        cmocka_unit_test(a_stopped_write_has_written_nothing),
        cmocka_unit_test(stopped_maintenance_loses_nothing),
        cmocka_unit_test(a_wait_for_a_busy_table_stops),
        cmocka_unit_test(a_wait_for_a_turn_stops),
        cmocka_unit_test(a_cursor_goes_on_after_an_interrupt),
        cmocka_unit_test(opening_and_clean_up_stop),
        cmocka_unit_test(a_wait_for_another_write_stops),
        cmocka_unit_test(a_long_sort_is_right_and_stops),
        cmocka_unit_test(helpers_stop_after_their_caller_has_run_out_of_tasks),
    };
    return RUN_TESTS(tests, argc, argv);
}
