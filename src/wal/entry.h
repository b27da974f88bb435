/* WAL entries: one Arrow IPC stream each, as Lance writes them, and then our trailer.
 *
 *   schema message   columns of the fresh schema + _tombstone, with the metadata below
 *   batches          for each write of the group, one of its deletions and one of its upserts
 *   end marker
 *   a kill list (segment/kill_list.h), u64 its size, "UPWELL.K"  Only on a remote store.
 *   u64 synced_through, u64 author, "UPWELL.S" or "UPWELL.U"     Lance ignores these,
 *   u64 position, u64 checksum of all before it, "UPWELLWL"      and these
 *
 * Release 0.1.0 wrote only the last line, and ignores those before. The position's top bit
 * repeats upwell.synced, and the "S" repeats upwell.bytes_synced, so that damage at either end of
 * an entry cannot make it pass for a torn one.
 *
 * An entry need not have every column: Lance matches them by field id, and reads the others as
 * null. So deletions alone are logged as just their keys. Where a group has a column that some of
 * its rows leave null, the room that those nulls take is compressed away (ipc_write_sparse_batch).
 *
 * The schema's metadata is just writer_epoch: LanceDB cannot replay an entry with keys that the
 * table lacks. Ours is therefore on _tombstone: upwell.base_version, the version whose field ids it
 * uses; and upwell.synced or upwell.bytes_synced, as wal_sync says. A sentinel has no columns, so
 * its schema holds all of these, and fence_sentinel = true. One that need not be kept also has
 * upwell.removable. */
#ifndef UPW_WAL_ENTRY_H
#define UPW_WAL_ENTRY_H

#include "arrow/ipc_read.h"
#include "arrow/ipc_write.h"
#include "catalog/catalog.h"
#include "lance/shard_manifest.h"

/* Fences pile up, so clean-up takes any entry of up to this size for one, without reading it. */
enum { WAL_SURELY_FENCE_BYTES = 512 };

/* Numbers in metadata are decimal. An absent one reads as 0. */
uint64_t metadata_number(const metadata *m, const char *key);

typedef enum {
    WAL_UNSYNCED,
    WAL_BYTES_SYNCED, /* A power loss may take the entry, but cannot tear it. */
    WAL_SYNCED,       /* Nor can it take any entry before this one. */
} wal_sync;

/* What an entry says about itself. */
typedef struct wal_label {
    uint64_t position, epoch;
    uint64_t author;         /* The id of its writer's claim. 0 in 0.1.0's and in LanceDB's. */
    uint64_t synced_through; /* An earlier entry that is known to survive power loss. */
    wal_sync sync;
    bool removable;
} wal_label;

/* A schema message, kept for later entries that can do with the same columns. */
typedef struct wal_header {
    schema *schema;
    buffer *message; /* NULL if it is unused. */
    bool *has_column;
    uint64_t version, epoch;
    wal_sync sync;
    bool removable;
} wal_header;

typedef struct wal_batch {
    const array *rows;
    bool deletions;
} wal_batch;

/* Encodes one writer's entries. Zeroed is ready. */
typedef struct wal_encoder {
    ipc_output output;
    wal_header headers[4];
    size_t headers_made;
    /* The entry in hand. */
    const catalog *catalog;
    wal_label label;
    VEC(wal_batch) batches;
    bytes kill_list; /* The caller may fill it, after wal_begin. */
    uint8_t footer[48];
} wal_encoder;

/* With `c` NULL the entry is a fence sentinel. It is borrowed until wal_finish, as the rows are. */
void wal_begin(wal_encoder *e, const catalog *c);
/* `rows` has the catalog's columns, and is all deletions or all upserts. */
STATUS wal_add(wal_encoder *e, const array *rows, bool deletions, upw_error *err);
/* The entry's bytes, valid until the next call. */
STATUS wal_finish(wal_encoder *e, wal_label label, const slice **parts, size_t *count,
                  upw_error *err);
/* Whether `stored` is the entry that was just finished. */
bool wal_is_finished_entry(const wal_encoder *e, slice stored);
void wal_encoder_free(wal_encoder *e);

/* Zeroed is ready, and reading entry after entry into the same one saves parsing their schema. */
typedef struct wal_entry {
    ipc_reader *reader;
    const schema *schema; /* As stored. */
    VEC(array *) batches;
    slice kill_list; /* Empty if it has none. */
    uint64_t stored_bytes;
    uint64_t epoch;
    uint64_t base_version; /* 0 in another tool's entry. */
    uint64_t author, synced_through;
    bool sentinel, removable;
    /* Also set after UPW_CORRUPT, as far as the bytes tell. */
    bool foreign, synced, bytes_synced;
} wal_entry;

/* Reads and verifies an entry. UPW_NOT_FOUND if there is none; UPW_CORRUPT names it. */
STATUS wal_read(store *st, shard_address shard, uint64_t position, wal_entry *entry,
                upw_error *err);
/* The same for bytes at hand. A position of 0 accepts any. */
STATUS wal_decode(buffer *stored, uint64_t position, wal_entry *entry, upw_error *err);
void wal_entry_free(wal_entry *entry);

#endif
