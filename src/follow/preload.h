/* Fetching a whole shard from a remote store, in four rounds of requests that run together:
 *
 *   names      the manifest's hint, and a listing of the log
 *   manifest   the hinted one, and whether it is the latest
 *   rows       the listed entries and the SSTables' manifests; then the SSTables' other files
 *
 * The listing began before the manifest was seen to be the latest, and an entry stays for
 * WAL_GRACE_NS after its flush (wal/receipt.h). So if the entries all arrive well within that time,
 * none is a ghost, and the last was the log's tail. Nothing need then be asked to confirm that.
 *
 * A file that is damaged or gone is left out. follow_shard.c then reads it, and judges it. */
#ifndef UPW_FOLLOW_PRELOAD_H
#define UPW_FOLLOW_PRELOAD_H

#include "segment/sstable.h"
#include "wal/files.h"

/* Set the address, and zero the rest. Each call takes the steps that have yet to be taken. */
typedef struct shard_preload {
    shard_address address;
    enum { PRELOADED_NOTHING, PRELOADED_NAMES, PRELOADED_MANIFEST, PRELOAD_FAILED } progress;

    uint64_t hint;
    wal_files log;
    bool has_no_directory; /* The caller may set it, if a listing says so. */

    buffer **early_entries; /* NULL, or for each listed one its bytes or NULL. */

    clock_pair manifest_read;
    shard_manifest manifest;

    view *sstables; /* One for each that the manifest lists, zeroed unless it was opened. */
    bool has_tail;  /* The log was fetched to its listed end, in time. */
} shard_preload;

STATUS preload_names(const resources *res, shard_preload *p, upw_error *err);
STATUS preload_manifest(const resources *res, shard_preload *p, upw_error *err);
/* Once the names are known: whether the log is worth fetching before the manifest has said how much
 * of it is flushed. preload_long_log does so, and may run beside the calls before and after it. */
bool preload_has_long_log(const shard_preload *p);
STATUS preload_long_log(const resources *res, shard_preload *p, upw_error *err);
STATUS preload_sstables(resources *res, const catalog *c, shard_preload *p, size_t shards,
                        upw_error *err);
/* The entries are recorded on the prefetcher (store/prefetcher.h). `shards` is how many are being
 * preloaded at once, which share the threads and the memory for it. */
STATUS preload_rows(resources *res, const catalog *c, shard_preload *p, store *prefetcher,
                    size_t shards, upw_error *err);
/* Leaves it zeroed. */
void preload_free(shard_preload *p);

/* For a read that is made ahead of time: only a failure that is not about the file's bytes counts.
 */
static inline upw_status unless_files_fault(upw_status rc) {
    return rc == UPW_IO || rc == UPW_NO_MEMORY || rc == UPW_CANCELLED ? rc : UPW_OK;
}

#endif
