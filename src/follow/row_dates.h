/* When fresh rows were written, counted in versions of the base table.
 *
 * Our WAL entries and SSTables name the version that was the latest when they were logged.
 * LanceDB's name none, so its entries are placed by the times of their files. Its SSTables may hold
 * rows that it replayed from our entries long after we wrote them, so those are dated entry by
 * entry. */
#ifndef UPW_FOLLOW_ROW_DATES_H
#define UPW_FOLLOW_ROW_DATES_H

#include "segment/segment.h"
#include "wal/files.h"

/* A run of one generation's rows, which ends where the next run begins. */
typedef struct dated_run {
    uint32_t shard; /* Its index in the snapshot. */
    uint64_t generation;
    uint32_t first_row;
    uint64_t after;     /* The rows were written after this version, and before the next. */
    int64_t written_ns; /* By the store's clock. Known only with `timed`. */
    bool ours;
} dated_run;

/* The rows that one refresh has read from the store. Zeroed is empty. */
typedef struct row_dates {
    bool timed; /* Set by the caller, to have `written_ns`. */
    VEC(dated_run) runs;
} row_dates;

/* Rows must be added in order. A generation that starts again at row 0 forgets its runs. */
STATUS row_dates_add(row_dates *dates, dated_run run, upw_error *err);
/* Call it once all are added, before row_dates_find. */
void row_dates_sort(row_dates *dates);
/* NULL if the row was not read by this refresh. */
const dated_run *row_dates_find(const row_dates *dates, uint32_t shard, uint64_t generation,
                                uint32_t row);

/* The times of one shard's WAL entries and of the base table's versions, listed when first needed.
 * Zero all but the first two members. */
typedef struct file_times {
    store *store;
    shard_address shard;
    wal_files entries;
    dated_numbers versions;
} file_times;

/* 0 if there is no such entry. */
STATUS file_times_entry(file_times *times, uint64_t shard_index, int64_t *out, upw_error *err);
/* The latest version that is not provably later than a file of that time. */
STATUS file_times_version(file_times *times, int64_t written_ns, uint64_t *out, upw_error *err);
void file_times_free(file_times *times);

/* Adds the runs of an SSTable that `latest` lists. Gives the lowest and the highest `after`. */
STATUS row_dates_add_sstable(row_dates *dates, file_times *times, const shard_manifest *latest,
                             uint32_t shard, const view *sstable, uint64_t *lowest,
                             uint64_t *highest, upw_error *err);

/* Stores the dates of another tool's SSTable beside it, durably. Call it before removing the
 * entries that it came from. */
STATUS row_dates_keep(store *st, const shard_manifest *latest, uint64_t generation,
                      const manifest *sstable, upw_error *err);

#endif
