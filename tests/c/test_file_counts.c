/* The count of all of a table's files levels off over simulated weeks, with only the upkeep that
 * happens unasked. */
#include "support/pairs.h"

#define STEP_NS (NS_PER_SECOND * 6 * 3600)
enum { STEPS = 4 * 7 * 6, BUCKETS = 4, KEYS = 8 };

typedef void workload(pairs *p, int step);

static void make_table(pairs *p, uint32_t buckets, bool remote) {
    *p = (pairs){sim_disk_new(test_setting("UPWELL_SEED", 1))};
    if (remote) sim_act_as_object_store(p->disk);
    upw_schema *columns;
    OK(upw_schema_parse("id int64, v int64", &columns, &test_err));
    upw_write_spec spec = {sizeof spec, UPW_SHARD_BUCKET, "id", buckets};
    upw_create_options options = {sizeof options, (const char *[]){"id"}, 1,
                                  buckets ? &spec : NULL};
    OK(sim_create_table(p->disk, columns, &options));
    upw_schema_free(columns);
    OK(pairs_restart(p));
}

/* The count goes up and down as batches of files go. So the peak of the last two weeks is held
 * against that of the two before. One file left by each step would add 56. */
static void expect_level(pairs *p, workload *work) {
    uint64_t peaks[3] = {0};
    for (int step = 0; step < STEPS; step++) {
        work(p, step);
        sim_advance(p->disk, STEP_NS);
        OK(upw_maintain(p->writer.table, &test_err));
        uint64_t *peak = &peaks[step * COUNT_OF(peaks) / STEPS];
        *peak = MAX(*peak, sim_count(p->disk, "").objects);
    }
    assert_in_range(peaks[2], 1, peaks[1] + 12);
    expect_pairs(p->writer.table, "0=160 1=161 2=162 3=163 4=164 5=165 6=166 7=167");
    pairs_free(p);
}

static void flush_every_bucket(pairs *p, int step) {
    for (int key = 0; key < KEYS; key++)
        OK(put_pair(p->writer.table, key, step - step % KEYS + key));
    OK(upw_flush(p->writer.table, &test_err));
}

static void flushes_of_a_bucketed_table(void **state) {
    (void)state;
    for (int remote = 0; remote < 2; remote++) {
        pairs p;
        make_table(&p, BUCKETS, remote);
        expect_level(&p, flush_every_bucket);
    }
}

static void open_write_and_close(pairs *p, int step) {
    OK(put_pair(pairs_open_other(p, (upw_open_options){0}), step % KEYS, step));
    OK(actor_close(&p->other));
}

static void serve_a_request(pairs *p, int step) {
    open_write_and_close(p, step);
    if (step % 2) OK(upw_flush(p->writer.table, &test_err));
}

static void a_handle_for_each_request(void **state) {
    (void)state;
    for (int remote = 0; remote < 2; remote++) {
        pairs p;
        make_table(&p, 0, remote);
        expect_level(&p, serve_a_request);
    }
}

static void a_request_leaves_only_its_log_entry(void **state) {
    pairs *p = *state;
    open_write_and_close(p, 0);
    uint64_t before = sim_count(p->disk, "").objects;
    for (int step = 1; step <= 20; step++) open_write_and_close(p, step);
    assert_int_equal(sim_count(p->disk, "").objects, before + 20);
}

static void take_turns_at_the_base_table(pairs *p, int step) {
    if (!p->other.table) pairs_open_other(p, (upw_open_options){0});
    OK(put_pair_with(step % 2 ? p->other.table : p->writer.table, step % KEYS, step,
                     (upw_write_options){.use_lsm = UPW_LSM_BYPASS}, NULL));
}

static void two_handles_that_bypass_the_log(void **state) {
    (void)state;
    for (int remote = 0; remote < 2; remote++) {
        pairs p;
        make_table(&p, 0, remote);
        OK(put_pair(p.writer.table, 0, 0));
        expect_level(&p, take_turns_at_the_base_table);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flushes_of_a_bucketed_table),
        cmocka_unit_test(a_handle_for_each_request),
        WITH_PAIRS(a_request_leaves_only_its_log_entry),
        cmocka_unit_test(two_handles_that_bypass_the_log),
    };
    return RUN_TESTS(tests, argc, argv);
}
