/* WAL entries: one Arrow IPC stream each, as Lance writes them, and then our trailer.
 *
 *   schema message   the fresh schema + _tombstone, with the metadata below
 *   batches          one for each write of the group
 *   end marker
 *   u64 position, u64 checksum of all before it, "UPWELLWL"      Lance ignores these
 *
 * The position's top bit repeats upwell.synced, so that damage at either end of an entry cannot
 * make it pass for a torn one.
 *
 * The schema's metadata is the table's and writer_epoch: LanceDB cannot replay an entry with more.
 * Ours is therefore on _tombstone: upwell.base_version, the version whose field ids it uses; and
 * upwell.synced, present if this entry and all before it were synced. A fence sentinel has no
 * columns, so its schema holds all of these, and fence_sentinel = true. */
#ifndef UPW_LSM_WAL_H
#define UPW_LSM_WAL_H

#include "arrow/ipc_read.h"
#include "arrow/ipc_write.h"
#include "lance/shard_manifest.h"
#include "lsm/reconcile.h"

/* Numbers in metadata are decimal. An absent one reads as 0. */
STATUS metadata_set_number(metadata *m, const char *key, uint64_t number, upw_error *err);
uint64_t metadata_number(const metadata *m, const char *key);

/* A _tombstone column from a copy of `bits`, or all false if that is NULL. */
STATUS tombstones_of(const void *bits, size_t rows, array **out, upw_error *err);
/* The batch with `tombstones` as a last column; all false if that is NULL. */
STATUS batch_with_tombstones(const array *rows, const array *tombstones, array **out,
                             upw_error *err);

/* Encodes one writer's entries. Zeroed is ready. */
typedef struct wal_encoder {
    ipc_output output;
    schema *schema; /* With `message`, kept while the three values below stay the same. */
    buffer *message;
    uint64_t version, epoch;
    bool synced;
    uint8_t trailer[24];
} wal_encoder;

/* With `c` NULL the entry is a fence sentinel. */
STATUS wal_begin(wal_encoder *e, const catalog *c, uint64_t epoch, bool synced, upw_error *err);
/* `tombstones` is a bool array, or NULL if no row is one. */
STATUS wal_add(wal_encoder *e, const array *rows, const array *tombstones, upw_error *err);
/* The entry's bytes, valid until the next call. */
STATUS wal_finish(wal_encoder *e, uint64_t position, const slice **parts, size_t *count,
                  upw_error *err);
/* Whether `stored` is the entry that was just finished. */
bool wal_is_finished_entry(const wal_encoder *e, slice stored);
void wal_encoder_free(wal_encoder *e);

/* Zeroed is ready, and reading entry after entry into the same one saves parsing their schema. */
typedef struct wal_entry {
    ipc_reader *reader;
    const schema *schema; /* As stored. */
    VEC(array *) batches;
    uint64_t epoch;
    uint64_t base_version; /* 0 in another tool's entry. */
    bool sentinel;
    /* Also set after UPW_CORRUPT, as far as the bytes tell. */
    bool foreign, synced;
} wal_entry;

/* Reads and verifies an entry. UPW_NOT_FOUND if there is none; UPW_CORRUPT names it. */
STATUS wal_read(store *st, shard_address shard, uint64_t position, wal_entry *entry,
                upw_error *err);
/* The same for bytes at hand. A position of 0 accepts any. */
STATUS wal_decode(buffer *stored, uint64_t position, wal_entry *entry, upw_error *err);
void wal_entry_free(wal_entry *entry);

#endif
