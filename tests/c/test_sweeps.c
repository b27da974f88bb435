/* One short life of a table, with its nth allocation or its nth call of the store failing, for
 * every n. UPWELL_STRIDE=1 tries each n; by default a sample is tried, from UPWELL_SEED on.
 * UPWELL_SHARDED=1 gives the table several shards. */
#include <inttypes.h>
#include <stdlib.h>

#include "support/actor.h"
#include "support/bands.h"

typedef struct life {
    sim_disk *disk;
    actor writer;
    /* Versions of each band. */
    int64_t attempted[BANDS], acknowledged[BANDS];
} life;

static const upw_open_options manual = {.manual_maintenance = true};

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
}

static upw_status write_next(life *l, int band, upw_durability durability) {
    TRY(band_write(l->writer.table, band, ++l->attempted[band], durability));
    if (durability == UPW_DURABILITY_SYNC) l->acknowledged[band] = l->attempted[band];
    return UPW_OK;
}

static upw_status read_back(life *l, uint64_t way) {
    int64_t versions[BANDS];
    TRY(bands_read(l->writer.table, way, versions));
    for (int band = 0; band < BANDS; band++)
        assert_in_range(versions[band], l->acknowledged[band], l->attempted[band]);
    return UPW_OK;
}

static upw_status live(life *l) {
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
    if (l->writer.table) actor_kill(&l->writer);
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
    while (run(reached, fault)) reached += stride;
    assert_true(reached > 20);
    reached = 0;
}

static bool fail_call(uint64_t n, sim_fault fault) {
    life l;
    life_begin(&l, n);
    OK(actor_open(l.disk, manual, &l.writer));
    sim_inject(l.writer.store, fault, fault == SIM_FAIL ? SIM_ANY : SIM_WRITES, n);
    upw_status rc = live(&l);
    bool fired = sim_fault_fired(l.writer.store);
    sim_inject(l.writer.store, SIM_NO_FAULT, 0, 0);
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

/* Not sweep_allocations, which gives no way to look at the table once the failure is over. Leaks
 * are for the sanitizer to find. */
static uint64_t until_failure;

static void *allocate_until(size_t size) {
    return until_failure && !--until_failure ? NULL : malloc(size);
}

static void *reallocate_until(void *memory, size_t size) {
    return until_failure && !--until_failure ? NULL : realloc(memory, size);
}

static bool fail_allocation(uint64_t n, sim_fault unused) {
    (void)unused;
    static const upw_allocator failing = {allocate_until, reallocate_until, free};
    life l;
    life_begin(&l, n);
    until_failure = n;
    upw_set_allocator(&failing);
    upw_status rc = actor_open(l.disk, manual, &l.writer);
    if (rc == UPW_OK) rc = live(&l);
    upw_set_allocator(NULL);
    bool fired = !until_failure;
    if (!fired || rc != UPW_NO_MEMORY) OK(rc);
    life_end(&l, n);
    return fired;
}

static void each_allocation_may_fail(void **state) {
    (void)state;
    sweep(fail_allocation, SIM_NO_FAULT, 37);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(each_call_may_fail, say_where),
        cmocka_unit_test_teardown(each_reply_or_request_may_be_lost, say_where),
        cmocka_unit_test_teardown(each_write_may_be_the_last, say_where),
        cmocka_unit_test_teardown(each_allocation_may_fail, say_where),
    };
    return RUN_TESTS(tests, argc, argv);
}
