/* Writes to a table of so many generations that the writer sums up their keys. */
#include "support/wreck.h"
#include "table/table.h"

enum { GENERATIONS = 100, NEW_KEYS = 20 };

static size_t covered_views(table *t) {
    size_t count = 0;
    for (size_t at = 0; at < t->current.snapshot->views.count; at++)
        count += table_bloom_covers(&t->current.bloom, &t->current.snapshot->views.at[at]);
    return count;
}

static void expect_contents(table *t, const contents *wanted) {
    contents got;
    read_contents(t, &got);
    assert_memory_equal(&got, wanted, sizeof got);
}

/* Each generation brings new keys, and overwrites or deletes some from anywhere before. */
static void write_generations(table *t, contents *wanted) {
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    for (size_t id = 0; id < MAX_IDS; id++) wanted->of[id] = NO_VALUE;
    for (int64_t v = 0; v < GENERATIONS; v++) {
        int64_t first = MAX(v * NEW_KEYS - 3, 0), end = (v + 1) * NEW_KEYS;
        put_range(t, first, end - first, v);
        for (int64_t id = first; id < end; id++) wanted->of[id] = v;
        for (int step = 0; step < 6; step++) {
            int64_t id = (int64_t)random_below(&seed, (uint64_t)end);
            OK(step % 3 ? put_pair(t, id, v) : delete_pair(t, id));
            wanted->of[id] = step % 3 ? v : NO_VALUE;
        }
        expect_contents(t, wanted);
        OK(upw_flush(t, &test_err));
        if (v == 10) OK(upw_compact(t, &test_err));
    }
}

static void old_rows_die_wherever_they_lie(void **state) {
    table *t = ((pairs *)*state)->writer.table;
    contents wanted;
    write_generations(t, &wanted);
    assert_true(t->current.bloom.edition > 1);
    assert_true(covered_views(t) > GENERATIONS / 2);
    OK(upw_optimize(t, &test_err));
    expect_contents(t, &wanted);
    OK(put_pair(t, 0, 0));
    assert_null(t->current.bloom.words);
}

static void a_summary_keeps_to_its_limit(void **state) {
    table *t = ((pairs *)*state)->writer.table;
    contents wanted;
    t->current.bloom.max_bytes = 1500;
    write_generations(t, &wanted);
    assert_true(t->current.bloom.edition > 0);
    assert_null(t->current.bloom.words);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        WITH_PAIRS(old_rows_die_wherever_they_lie),
        WITH_PAIRS(a_summary_keeps_to_its_limit),
    };
    return RUN_TESTS(tests, argc, argv);
}
