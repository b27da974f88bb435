/* A workload that shows whether writes which read rows are serialisable.
 *
 * Each row has a *trail*: a string to which every update appends its own number. So one read gives
 * the whole order in which the updates of that row took effect. A lost update is missing from it,
 * one that was made twice is there twice, and two readers that disagree have trails that fork.
 *
 * It takes no lock, so its callers run under the scheduler. */
#ifndef UPW_TESTS_TRAILS_H
#define UPW_TESTS_TRAILS_H

#include "support/actor.h"

enum { TRAIL_ROWS = 4, ALL_TRAILS = (1 << TRAIL_ROWS) - 1 };

typedef struct trail_update {
    unsigned rows; /* A bit for each. */
    int64_t began_ns, returned_ns;
    bool acknowledged, synced, refused;
    uint64_t power_losses;
} trail_update;

typedef VEC(uint32_t) trail;

typedef struct trails {
    sim_disk *disk;
    VEC(trail_update) updates;
    trail longest[TRAIL_ROWS]; /* That any read has given since the power was last lost. */
    uint64_t power_losses;
} trails;

/* Makes the table, with no sharding if `buckets` is 0. */
void trails_init(trails *all, sim_disk *disk, uint32_t buckets);
void trails_free(trails *all);

/* `power_losses` is the disk's count from before the actor was opened. Errors are in test_err. */
upw_status trails_update(trails *all, const actor *a, unsigned rows, upw_write_options options,
                         uint64_t power_losses);
/* Reads one row by its key, or with TRAIL_ROWS all by a scan, and fails the test if that is wrong.
 */
upw_status trails_read(trails *all, const actor *a, unsigned row, uint64_t power_losses);

#endif
