/* A table of (id int64, v int64) on a simulated disk, as a cmocka fixture. Its handles start no
 * threads. */
#ifndef UPW_TESTS_PAIRS_H
#define UPW_TESTS_PAIRS_H

#include "support/actor.h"

typedef struct pairs {
    sim_disk *disk;
    actor writer;
    actor other; /* Closed until a test opens it. */
} pairs;

void pairs_init(pairs *p, const char *columns, uint64_t seed);
void pairs_free(pairs *p);
int pairs_set_up(void **state);
int pairs_tear_down(void **state);
#define WITH_PAIRS(test) cmocka_unit_test_setup_teardown(test, pairs_set_up, pairs_tear_down)

upw_table *pairs_open_other(pairs *p, upw_open_options options);
/* Kills the writer if it is open, and opens it again. */
upw_status pairs_restart(pairs *p);

typedef struct integers {
    int64_t at[4];
} integers;

/* One row of integers, for as many columns as the text has. */
upw_batch *one_row(const char *columns, integers values);
upw_status put_pair_with(upw_table *t, int64_t id, int64_t v, upw_write_options options,
                         upw_write_result *result);
upw_status put_pair_at(upw_table *t, int64_t id, int64_t v, upw_durability durability);
upw_status put_pair(upw_table *t, int64_t id, int64_t v);
upw_status delete_pair(upw_table *t, int64_t id);

/* The rows in order of id, as in "1=10 2=20"; further columns follow after commas. */
void expect_pairs_in(upw_table *t, upw_tiers tiers, const char *wanted);
void expect_pairs(upw_table *t, const char *wanted);

#endif
