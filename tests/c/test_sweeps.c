/* One short life of a table, with its nth allocation or its nth call of the store failing, for
 * every n, or with a rival at work before that call. UPWELL_STRIDE=1 tries each n; by default a
 * sample is tried, from UPWELL_SEED on. UPWELL_SHARDED=1 gives the table several shards. */
#include <inttypes.h>
#include <stdlib.h>

#include "support/actor.h"
#include "support/bands.h"
#include "table/table.h"

typedef struct life {
    sim_disk *disk;
    actor writer;
    uint64_t calls_left; /* Until a hook acts. */
    /* Versions of each band. */
    int64_t attempted[BANDS], acknowledged[BANDS];
} life;

static const upw_open_options manual = {sizeof manual, .manual_maintenance = true, .threads = 1};

static void life_begin(life *l, uint64_t seed) {
    *l = (life){sim_disk_new(seed)};
    upw_schema *columns;
    OK(upw_schema_parse(BAND_COLUMNS, &columns, &test_err));
    OK(sim_create_table(l->disk, columns, bands_options(test_setting("UPWELL_SHARDED", 0))));
    upw_schema_free(columns);
    OK(actor_open(l->disk, manual, &l->writer));
    bands_fill(l->writer.table);
    OK(actor_close(&l->writer));
    sim_settle(l->disk);
    OK(sim_open(l->disk, &l->writer.store, &test_err));
}

static upw_status write_next(life *l, int band, upw_durability durability) {
    TRY(band_write(l->writer.table, band, ++l->attempted[band], durability));
    if (durability == UPW_DURABILITY_SYNC) l->acknowledged[band] = l->attempted[band];
    return UPW_OK;
}

static upw_status read_back(life *l, uint64_t way) {
    int64_t versions[BANDS], least[BANDS];
    memcpy(least, l->acknowledged, sizeof least);
    TRY(bands_read(l->writer.table, way, versions));
    for (int band = 0; band < BANDS; band++)
        assert_in_range(versions[band], least[band], l->attempted[band]);
    return UPW_OK;
}

/* The writer's store is open already, so that opening the table meets the faults too. */
static upw_status live(life *l) {
    TRY(table_open(l->writer.store, sim_env(l->disk), &manual, &l->writer.table, &test_err));
    upw_table *t = l->writer.table;
    TRY(write_next(l, 0, UPW_DURABILITY_SYNC));
    TRY(upw_checkpoint(t, &test_err));
    TRY(write_next(l, 1, UPW_DURABILITY_OS));
    TRY(write_next(l, 1, UPW_DURABILITY_SYNC));
    TRY(upw_flush(t, &test_err));
    TRY(write_next(l, 0, UPW_DURABILITY_ASYNC));
    for (uint64_t way = 0; way < BAND_READS; way++) TRY(read_back(l, way));
    TRY(upw_optimize(t, &test_err));
    TRY(collect_all_garbage(t, &test_err));
    return write_next(l, 0, UPW_DURABILITY_SYNC);
}

/* Whatever happened, the handle reads rightly if its process lives, and so does the next one, and
 * the table takes writes again. */
static void life_end(life *l, uint64_t way) {
    if (l->writer.table && !sim_is_dead(l->writer.store)) {
        OK(read_back(l, way));
        if (upw_close_writers(l->writer.table, NULL) == UPW_OK)
            OK(write_next(l, 1, UPW_DURABILITY_SYNC));
    }
    if (way % 2) sim_lose_power(l->disk);
    actor_kill(&l->writer);
    OK(actor_open(l->disk, manual, &l->writer));
    OK(read_back(l, way + 1));
    OK(write_next(l, 0, UPW_DURABILITY_SYNC));
    OK(upw_checkpoint(l->writer.table, &test_err));
    OK(read_back(l, way + 2));
    OK(actor_close(&l->writer));
    sim_disk_free(l->disk);
}

static uint64_t reached;

static int say_where(void **state) {
    (void)state;
    upw_set_allocator(NULL);
    if (reached) print_error("with number %" PRIu64 " failing\n", reached);
    reached = 0;
    return 0;
}

/* `run` says whether its fault struck. */
static void sweep(bool (*run)(uint64_t n, sim_fault fault), sim_fault fault, uint64_t stride) {
    stride = test_setting("UPWELL_STRIDE", stride);
    reached = test_setting("UPWELL_SEED", 1);
    uint64_t tried = 0;
    for (; run(reached, fault); tried++) reached += stride;
    assert_true(reached > 20);
    print_message("%" PRIu64 " points tried\n", tried);
    reached = 0;
}

static bool fail_call(uint64_t n, sim_fault fault) {
    life l;
    life_begin(&l, n);
    sim_inject(l.writer.store, fault, fault == SIM_FAIL ? SIM_ANY : SIM_WRITES, n);
    upw_status rc = live(&l);
    bool fired = sim_withdraw_fault(l.writer.store);
    if (!fired || (rc != UPW_IO && rc != UPW_OUTCOME_UNKNOWN)) OK(rc);
    life_end(&l, n);
    return fired;
}

static void each_call_may_fail(void **state) {
    (void)state;
    sweep(fail_call, SIM_FAIL, 3);
}

static void each_reply_or_request_may_be_lost(void **state) {
    (void)state;
    sweep(fail_call, SIM_LOSE_REPLY, 1);
    sweep(fail_call, SIM_LOSE_REQUEST, 1);
}

static void each_write_may_be_the_last(void **state) {
    (void)state;
    sweep(fail_call, SIM_DIE, 1);
    sweep(fail_call, SIM_POWER_LOSS, 1);
}

static upw_status live_with_hook(life *l, uint64_t n, sim_hook *hook) {
    life_begin(l, n);
    l->calls_left = n;
    sim_set_hook(l->writer.store, hook, l);
    upw_status rc = live(l);
    sim_set_hook(l->writer.store, NULL, NULL);
    return rc;
}

static bool is_due(life *l) {
    return l->calls_left && !--l->calls_left;
}

static void fill_disk(void *context, sim_call call, const char *path) {
    (void)path;
    life *l = context;
    if ((call & SIM_PUT) && is_due(l)) sim_set_capacity(l->disk, 0);
}

static bool fail_for_good(uint64_t n, sim_fault unused) {
    (void)unused;
    life l;
    upw_status rc = live_with_hook(&l, n, fill_disk);
    if (l.calls_left || rc != UPW_IO) OK(rc);
    OK(read_back(&l, n));
    sim_set_capacity(l.disk, UINT64_MAX);
    life_end(&l, n);
    return !l.calls_left;
}

static void the_disk_may_fill_at_each_put(void **state) {
    (void)state;
    sweep(fail_for_good, SIM_NO_FAULT, 3);
}

/* The rival is busy if the writer has stopped while it holds up claims. */
static void take_over(void *context, sim_call call, const char *path) {
    (void)call, (void)path;
    enum { THEIR_BAND = 2 };
    life *l = context;
    if (!is_due(l)) return;
    actor rival;
    OK(actor_open(l->disk, (upw_open_options){.manual_maintenance = true, .takeover = true},
                  &rival));
    upw_status rc = UPW_OK;
    for (int round = 0; round < 2 && rc == UPW_OK; round++) {
        rc = band_write(rival.table, THEIR_BAND, ++l->attempted[THEIR_BAND], UPW_DURABILITY_SYNC);
        if (rc == UPW_OK) l->acknowledged[THEIR_BAND] = l->attempted[THEIR_BAND];
        if (rc == UPW_OK) rc = upw_optimize(rival.table, &test_err);
    }
    if (rc != UPW_BUSY) OK(rc);
    OK(collect_all_garbage(rival.table, &test_err));
    OK(actor_close(&rival));
    sim_advance(l->disk, NS_PER_SECOND);
}

static bool wake_late(uint64_t n, sim_fault unused) {
    (void)unused;
    life l;
    upw_status rc = live_with_hook(&l, n, take_over);
    if (l.calls_left || (rc != UPW_FENCED && rc != UPW_OUTCOME_UNKNOWN && rc != UPW_EXPIRED))
        OK(rc);
    life_end(&l, n);
    return !l.calls_left;
}

static void the_writer_may_wake_late_at_each_call(void **state) {
    (void)state;
    sweep(wake_late, SIM_NO_FAULT, 7);
}

/* Not sweep_allocations, which gives no way to look at the table once the failure is over. */
static struct {
    uint64_t until_failure;
    bool fired, failing, stays_short;
    int64_t outstanding;
} memory;

static bool is_refused(void) {
    bool due = memory.until_failure && !--memory.until_failure;
    memory.fired |= due;
    memory.failing |= due && memory.stays_short;
    return due || memory.failing;
}

static void *allocate_until(size_t size) {
    if (is_refused()) return NULL;
    memory.outstanding++;
    return malloc(size);
}

static void *reallocate_until(void *block, size_t size) {
    return is_refused() ? NULL : realloc(block, size);
}

static void release_counted(void *block) {
    memory.outstanding--;
    free(block);
}

static bool fail_allocation(uint64_t n, sim_fault unused) {
    (void)unused;
    static const upw_allocator failing = {allocate_until, reallocate_until, release_counted};
    memory.until_failure = memory.outstanding = 0;
    memory.fired = memory.failing = false;
    upw_set_allocator(&failing);
    life l;
    life_begin(&l, n);
    memory.until_failure = n;
    upw_status rc = live(&l);
    memory.until_failure = 0;
    memory.failing = false;
    if (!memory.fired || rc != UPW_NO_MEMORY) OK(rc);
    life_end(&l, n);
    upw_set_allocator(NULL);
    assert_int_equal(memory.outstanding, 0);
    return memory.fired;
}

static void each_allocation_may_fail(void **state) {
    (void)state;
    memory.stays_short = false;
    sweep(fail_allocation, SIM_NO_FAULT, 41);
}

static void memory_may_run_out_at_each_allocation(void **state) {
    (void)state;
    memory.stays_short = true;
    sweep(fail_allocation, SIM_NO_FAULT, 211);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(each_call_may_fail, say_where),
        cmocka_unit_test_teardown(each_reply_or_request_may_be_lost, say_where),
        cmocka_unit_test_teardown(each_write_may_be_the_last, say_where),
        cmocka_unit_test_teardown(the_disk_may_fill_at_each_put, say_where),
        cmocka_unit_test_teardown(the_writer_may_wake_late_at_each_call, say_where),
        cmocka_unit_test_teardown(each_allocation_may_fail, say_where),
        cmocka_unit_test_teardown(memory_may_run_out_at_each_allocation, say_where),
    };
    return RUN_TESTS(tests, argc, argv);
}
