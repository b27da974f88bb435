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

enum { BANDS = 4, BAND_ROWS = 9, BAND_READS = 5 };

#define BAND_COLUMNS "id int64, band int64, version int64, body string, emb vector(2)"

/* With small memtables. */
const upw_create_options *bands_options(bool sharded);
/* Sharded too, but with the band in the key, so that writes need not wait to be logged. */
const upw_create_options *bands_options_keyed_by_band(void);
/* Makes an index of each type, and writes every band at version 0. */
void bands_fill(upw_table *t);
/* Both, at a path. */
void bands_create(const char *uri, bool sharded);
upw_status band_write(upw_table *t, int band, int64_t version, upw_durability durability);
upw_status band_write_with(upw_table *t, int band, int64_t version, upw_write_options options,
                           upw_write_result *result);
/* Reads the whole table in one of BAND_READS ways: by lookups, searches or scans. */
upw_status bands_read(upw_table *t, uint64_t way, int64_t versions[BANDS]);

#endif
