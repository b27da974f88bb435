/* Where a shard's write-ahead log (WAL) is stored: one file for each entry, numbered from 1, in
 * SHARD/wal/ (lance/shard_manifest.h).
 *
 * This folder owns the log. entry.h has an entry's bytes. writer.h appends, with the help of
 * receipt.h and overlap.h. fence.h changes the epoch, reader.h follows the log, and trim.h removes
 * what has been flushed. It needs no mutex, as the shard's queue (shard/shard.h) lets one thread at
 * a time use the writer. */
#ifndef UPW_WAL_FILES_H
#define UPW_WAL_FILES_H

#include "lance/shard_manifest.h"

store_path wal_directory(shard_address shard);
store_path wal_entry_path(shard_address shard, uint64_t position);

/* For a name from a listing. False for any other kind of name. */
bool wal_entry_parse(const char *name, uint64_t *position);

STATUS wal_has_entry(store *st, shard_address shard, uint64_t position, bool *out, upw_error *err);
/* The positions of the entries that exist, in rising order. Free `out->at`. */
STATUS wal_positions(store *st, shard_address shard, number_list *out, upw_error *err);

typedef struct wal_file {
    uint64_t position, size;
    int64_t modified_ns;
} wal_file;

typedef VEC(wal_file) wal_files;

/* The same with their sizes and times, which is slower. It replaces what `out` holds. */
STATUS wal_list(store *st, shard_address shard, wal_files *out, upw_error *err);
/* NULL if the list lacks it. */
const wal_file *wal_files_find(const wal_files *files, uint64_t position);

#endif
