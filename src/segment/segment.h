/* Segments and views.
 *
 * A segment is a run of rows with fixed numbers: a base fragment, an SSTable or a memtable. It
 * holds what outlasts snapshots: its files and indexes. A view is a segment as one snapshot sees
 * it: how many rows it has, which are dead, and its columns in that snapshot's schema. */
#ifndef UPW_SEGMENT_SEGMENT_H
#define UPW_SEGMENT_SEGMENT_H

#include "lance/file/fragment.h"
#include "lance/shard_manifest.h"
#include "segment/resources.h"
#include "segment/row_set.h"
#include "segment/sidecar.h"

typedef enum { SEGMENT_BASE, SEGMENT_SSTABLE, SEGMENT_MEMTABLE } segment_kind;

typedef struct index_set index_set;         /* index_set.h */
typedef struct key_index key_index;         /* key_index.h */
typedef struct memtable_keys memtable_keys; /* memtable_keys.h */
typedef struct chunks chunks;               /* chunks.h */

typedef struct segment {
    refcount refs;
    segment_kind kind;
    uint64_t number; /* A fragment's id, or the generation. */
    store *store;
    memory_budget *budget; /* For building its indexes. */
    bool may_write;        /* Whether sidecars that had to be built may be stored. */

    /* Vector, text and scalar indexes. A segment that takes over another's rows under the same
     * numbers (a flush, or an SSTable that becomes a fragment) shares its set. */
    index_set *indexes;

    /* Fragments and SSTables. */
    store_path root; /* Of the dataset: "" for the base table. */
    data_file_ref *files;
    size_t file_count;
    uint32_t rows;
    uint64_t file_bytes, plain_bytes; /* As stored, and uncompressed. */
    fragment *data;
    mutex key_lock; /* Held while the key index is loaded or built. */
    _Atomic(key_index *) key_index;
    uint64_t bloom_edition; /* Of the table_bloom that has its keys, or 0. */

    /* SSTables. */
    manifest *dataset;
    blob *kill_list; /* Its sidecar (kill_list.h) or NULL, until a snapshot has the segment. */

    /* Memtables. */
    memtable_keys *keys;
    atomic_uint_fast64_t log_bytes;  /* Of the WAL entries that hold its rows. */
    flush_receipt receipt;           /* Of those entries. It grows under change_lock. */
    atomic_uint_fast64_t flushed_as; /* Once frozen: a hash of the root that it is written to. */
} segment;

/* A segment's columns in one schema, opened as they are asked for. */
typedef struct binding binding;

typedef struct view {
    segment *segment;
    uint32_t rows;
    binding *binding;
    row_set *dead; /* Every row that no query may see, whatever the reason. */
    /* The next four are subsets of `dead`. `deleted` has those that the segment's own deletion file
     * names, or will name. In a memtable or an SSTable that is a row which a later row of the same
     * segment replaced, or which another tool's write overruled (follow/foreign_writes.h). A search
     * for a key passes over these as if they had never been written. */
    row_set *deleted;
    row_set *tombstones;        /* Rows that record a deletion. Fresh tiers only. */
    row_set *outside;           /* Rows outside the handle's scope. Base only. */
    row_set *repeated;          /* Their key is in a later base row (follow/repeated_keys.h). */
    deletion_ref deletion_file; /* Base fragments: where `deleted` came from. */
    uint64_t stamp;             /* Fresh tiers: the oldest base version that its rows refer to. */

    /* Memtables. */
    bool frozen;
    uint32_t batches;
    uint64_t last_position; /* Frozen: the last WAL entry that it covers. */
    int64_t started_ns;     /* By the steady clock. */
} view;

/* Opens the files. Copies `files`, and makes an empty index set unless it is given one to share. */
STATUS segment_of_files(const resources *res, segment_kind kind, uint64_t number, const char *root,
                        const fragment_info *files, index_set *indexes, segment **out,
                        upw_error *err);
/* `res` may be NULL, for rows that belong to no open table. */
STATUS segment_of_memtable(const resources *res, uint64_t generation, segment **out,
                           upw_error *err);
segment *segment_ref(segment *s);
void segment_unref(segment *s);

/* Where a sidecar over that field belongs. `kind` is a short word, and `fingerprint` covers all
 * else that its bytes depend on. False for a memtable, and if no file stores the field. */
bool segment_sidecar(const segment *s, const char *kind, const field *stored, uint64_t fingerprint,
                     sidecar_name *out);

/* The file that stores the field, or failing that a part of it. NULL if it reads as all nulls. */
const data_file_ref *segment_file_of(const segment *s, const field *f);

/* A name for a new data file of the dataset at `root`. */
store_path data_file_path(env *e, const char *root);

/* A view of the files, with its `deleted` but no binding. It reads the deletion file beside the
 * others. Leaves `out` zeroed after a failure. */
STATUS view_open_files(const resources *res, segment_kind kind, uint64_t number, const char *root,
                       const fragment_info *files, index_set *indexes, view *out, upw_error *err);
/* A base fragment in the catalog's columns, with no row dead yet. `indexes` may be NULL. */
STATUS base_view_open(const resources *res, const catalog *c, const fragment_info *f,
                      index_set *indexes, view *out, upw_error *err);
/* `*out` is NULL if the fragment has no deletion file. */
STATUS read_deletions(store *st, const char *root, const fragment_info *f, row_set **out,
                      upw_error *err);
/* Writes and syncs a deletion file with these rows, which are not NULL, and names it in `f`. */
STATUS write_deletions(store *st, env *e, const char *root, uint64_t read_version,
                       const row_set *deleted, fragment_info *f, upw_error *err);

/* Sets `v->binding`. `read` has the table's columns, with the ids that the files know them by. */
STATUS view_bind_files(view *v, const schema *read, upw_error *err);
/* The same for a memtable, whose `rows` it sets too. Takes its own reference. */
STATUS view_bind_chunks(view *v, chunks *rows, upw_error *err);
chunks *view_chunks(const view *v);
/* What it was bound to. */
const schema *view_schema(const view *v);

/* The column at that position of the snapshot's schema, valid while the view lives. Its `field`
 * has the id that the segment stores it under: NO_FIELD_ID, and all nulls, if it has none. Dead
 * rows may be null in any column. Thread-safe, and after the first call just a load. */
STATUS view_column(const view *v, size_t position, column **out, upw_error *err);
/* Every column at once, as batches. */
STATUS view_batches(const view *v, column **out, upw_error *err);
STATUS view_key_columns(const view *v, const catalog *c, column **out, upw_error *err);

/* Without a filter. */
row_mask view_mask(const view *v);
/* What its rows take uncompressed; for a memtable, with their key index. */
uint64_t view_bytes(const view *v);
/* About what a copy of one row takes, and at least 1. A null that is stored for nothing has its
 * full width there. */
uint64_t view_row_bytes(const view *v);

static inline uint32_t view_live_rows(const view *v) {
    return v->rows - row_set_count(v->dead);
}

/* Whether none of its rows is in the handle's scope, so that its indexes are of no use. */
static inline bool view_is_outside(const view *v) {
    return v->outside && v->outside->count == v->rows;
}

/* The rows of a base view that are in the handle's scope and not deleted. */
uint32_t view_own_rows(const view *v);

/* Leaves dead only the rows that are so by the segment's own account, and none that a later segment
 * killed. */
STATUS view_forget_kills(view *v, upw_error *err);

/* A copy with references of its own. */
view view_copy(const view *v);
/* Leaves it zeroed, which is safe to free again. */
void view_free(view *v);

#endif
