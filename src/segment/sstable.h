/* An SSTable: one generation of a shard, as a Lance dataset of one version and one fragment.
 *
 * It has the memtable's rows under the same numbers, so dead rows and indexes carry over as they
 * are. Its deletion file hides the rows that a later row of the same memtable replaced or another
 * tool overruled; tombstones stay visible. Without tombstones it has no _tombstone column, and its
 * data file can later join the base table as it is. */
#ifndef UPW_SEGMENT_SSTABLE_H
#define UPW_SEGMENT_SSTABLE_H

#include "lance/shard_manifest.h"
#include "segment/segment.h"

/* In an SSTable's config: the last WAL entry that it covers, should its shard manifest be lost. */
#define LAST_POSITION_KEY "upwell.last_wal_position"

/* Writes a frozen memtable, durably, and describes it in `info`. */
STATUS sstable_write(store *st, env *e, const catalog *c, shard_address where, const view *memtable,
                     sstable_info *info, upw_error *err);
/* Leaves `out` zeroed if the SSTable refers to a later base version than the catalog's. */
STATUS sstable_open(resources *res, const catalog *c, shard_address where, const sstable_info *info,
                    index_set *indexes, view *out, upw_error *err);
/* The same for one whose rows are only to be read. Its `dataset` may then lack the indexes that
 * were added for LanceDB, which spares a remote store a listing. There its `kill_list` is read too.
 */
STATUS sstable_open_for_reading(resources *res, const catalog *c, shard_address where,
                                const sstable_info *info, view *out, upw_error *err);
/* Binds it to a later catalog. */
STATUS sstable_bind(resources *res, const catalog *c, view *v, upw_error *err);

/* Whether an SSTable, or the one that a memtable would become, is large and live enough to be a
 * base fragment as it is. Such a one is compressed when it is flushed, so that its rows are written
 * only once, unless it is mostly long strings, which would hold the flush up. Any other is flushed
 * uncompressed, and compaction copies its rows. */
bool sstable_is_worth_linking(const view *v);

#endif
