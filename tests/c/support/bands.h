/* A workload in which a torn or stale read shows, for tests with real threads and processes.
 *
 * The table has a few bands of rows, and each band lies in one shard. A write gives every row of a
 * band the same version, and moves one of them to another key. So in any snapshot a band has
 * BAND_ROWS rows, all of one version.
 *
 * These return UPW_CORRUPT, with the cause in test_err, rather than fail the test, so any thread
 * may call them. */
#ifndef UPW_TESTS_BANDS_H
#define UPW_TESTS_BANDS_H

#include "support/check.h"

enum { BANDS = 4, BAND_ROWS = 9 };

/* With every band at version 0, small memtables, and an index of each type. */
void bands_create(const char *uri, bool sharded);
upw_status band_write(upw_table *t, int band, int64_t version, upw_durability durability);
/* Reads the whole table by a scan, lookups, a vector search or a text search, as `way` says. */
upw_status bands_read(upw_table *t, uint64_t way, int64_t versions[BANDS]);

#endif
