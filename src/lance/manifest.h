/* One version of a Lance dataset: a table, or an SSTable.
 *
 * A dataset lies in the directory `root` of a store: "" for the table itself, or an SSTable's
 * directory, with no '/' at its end. A manifest is immutable, and owns all that it points to. */
#ifndef UPW_LANCE_MANIFEST_H
#define UPW_LANCE_MANIFEST_H

#include "lance/data_file_ref.h"
#include "lance/sharding.h"
#include "store/store.h"

typedef enum { DELETIONS_NONE, DELETIONS_ARROW, DELETIONS_BITMAP } deletion_kind;

typedef struct deletion_ref {
    deletion_kind kind;
    uint64_t read_version, id; /* With the fragment's id, these name the file. */
    uint64_t rows;
} deletion_ref;

typedef struct fragment_info {
    uint64_t id;
    uint64_t physical_rows; /* Deleted ones included. Below 2^32. */
    const data_file_ref *files;
    size_t file_count;
    deletion_ref deletions;
} fragment_info;

/* One segment of one of Lance's own indexes. Segments of an index share its name. */
typedef struct index_info {
    const char *name;
    lance_uuid id; /* Its files are in _indices/ID. */
    const int32_t *field_ids;
    size_t field_count;
    const char *type_url; /* Such as "/lance.table.BTreeIndexDetails"; "" if it is not recorded. */
    slice details;        /* The message of that type. */
    bool is_vector;
    slice coverage; /* For index_covers. */
} index_info;

typedef struct setting {
    const char *key, *value;
} setting;

typedef struct shard_generation {
    lance_uuid shard;
    uint64_t generation;
} shard_generation;

/* The generations whose rows a maintained index is known to hold. */
typedef struct index_catchup {
    const char *index;
    const shard_generation *shards;
    size_t shard_count;
} index_catchup;

/* The details of the MemWAL index, whose presence is what gives a table an LSM write spec. */
typedef struct mem_wal_info {
    sharding sharding;
    const char *const
        *maintained; /* Names of Lance's indexes, which may since have been dropped. */
    size_t maintained_count;
    const setting *writer_defaults;
    size_t writer_default_count;
    const shard_generation *compacted;
    size_t compacted_count;
    const index_catchup *catchup;
    size_t catchup_count;
} mem_wal_info;

typedef struct manifest {
    refcount refs;
    const char *root;
    uint64_t version;
    int64_t timestamp_ns;
    bool ours;   /* Upwell wrote it, and its checksum holds. */
    bool synced; /* It is ours, and its files were durable before it was published. */
    const schema *schema;
    file_version file_version; /* For new data files. */
    uint64_t reader_flags, writer_flags;
    const setting *config;
    size_t config_count;
    const fragment_info *fragments; /* In the order of a scan. */
    size_t fragment_count;
    const index_info *indexes; /* Without the MemWAL index. */
    size_t index_count;
    const mem_wal_info *mem_wal; /* NULL without one. */
    /* A commit numbers the fragments that it adds from here, in order. */
    uint64_t next_fragment_id;
    /* Above every id in the schema or a data file, and every id that one of our commits retired. */
    int32_t next_field_id;
    /* The latest version, up to this one, that another tool made; 0 if none. No field id has been
     * reused since. */
    uint64_t foreign_version;
} manifest;

/* Loading refuses by name (UPW_UNSUPPORTED) a version that we could not read correctly: an unknown
 * reader flag, stable row ids, legacy files, blobs. UPW_NOT_FOUND if there is no such version, or
 * no table. */
STATUS manifest_load(store *st, const char *root, uint64_t version, manifest **out, upw_error *err);
/* Lists the versions, so it is always right. */
STATUS manifest_load_latest(store *st, const char *root, manifest **out, upw_error *err);
/* The same, but `*out` is another reference to `known` if that is still the latest. Any other
 * result whose version is not higher belongs to a new table of the same name. */
STATUS manifest_refresh(store *st, const manifest *known, manifest **out, upw_error *err);
/* Whether manifest_refresh is worth calling, in three small requests and no listing. It notices a
 * later version also when clean-up has removed those between, and a dropped table. It can miss a
 * table re-created with exactly as many versions in a store that is not a local disk, and a gap
 * after a tagged version left by a writer that keeps no version hint; so refresh now and then. */
STATUS manifest_probe(store *st, const manifest *known, bool *changed, upw_error *err);

/* Both accept NULL. */
manifest *manifest_ref(const manifest *m);
void manifest_unref(const manifest *m);

/* UPW_UNSUPPORTED, naming the feature, if we must not write rows to the table or commit to it. */
STATUS manifest_check_writable(const manifest *m, upw_error *err);

/* These give NULL if there is none. */
const char *settings_get(const setting *settings, size_t count, const char *key);
const char *manifest_config(const manifest *m, const char *key);
const fragment_info *manifest_fragment(const manifest *m, uint64_t id);
/* The first segment of that index. */
const index_info *manifest_index(const manifest *m, const char *name);

/* True also when the index does not say what it covers. */
bool index_covers(const index_info *index, uint64_t fragment_id);

/* The base table holds the rows of the shard's generations up to this one; 0 if of none. */
uint64_t manifest_compacted_generation(const manifest *m, lance_uuid shard);
/* Generations up to this one may be removed: they are compacted, and every maintained index that
 * still exists has caught up with them. */
uint64_t manifest_removable_generation(const manifest *m, lance_uuid shard);
/* Whether a maintained vector index covers the fragment. LanceDB's LSM search would miss its rows
 * if it were rewritten. */
bool manifest_fragment_is_pinned(const manifest *m, uint64_t fragment_id);

static inline store_path data_path_of(const char *root, const data_file_ref *file) {
    return store_join(root, "data/%s", file->path);
}

/* ---- History, for time travel and clean-up ---- */

typedef VEC(uint64_t) number_list;

/* 0 if it is empty. */
static inline uint64_t last_number(const number_list *list) {
    return list->count ? list->at[list->count - 1] : 0;
}

/* The versions that exist, in rising order. Free `out->at`. */
STATUS manifest_versions(store *st, const char *root, number_list *out, upw_error *err);
/* The highest of those, or 0. */
STATUS manifest_latest_version(store *st, const char *root, uint64_t *out, upw_error *err);
/* The versions that a tag names or a branch starts from, which clean-up must keep; likewise. */
STATUS manifest_pinned_versions(store *st, const char *root, number_list *out, upw_error *err);
STATUS manifest_tagged_version(store *st, const char *root, const char *tag, uint64_t *version,
                               upw_error *err);

typedef enum {
    REFERENCE_MANIFEST,
    REFERENCE_TRANSACTION,
    REFERENCE_DATA,
    REFERENCE_DELETIONS,
    REFERENCE_INDEX_DIRECTORY,
} reference_kind;
typedef upw_status reference_visitor(void *context, reference_kind kind, const char *path,
                                     upw_error *err);
/* Visits the path, within the store, of all that the version needs. */
STATUS manifest_references(const manifest *m, reference_visitor *visit, void *context,
                           upw_error *err);
/* Makes the version survive power loss, whoever wrote it and however far they got. Call it before
 * removing anything that the version made obsolete. */
STATUS manifest_sync(store *st, const manifest *m, upw_error *err);
/* Remove versions oldest first and before their files: probes and commits rely on that order. */
store_path manifest_path(const manifest *m);
/* For naming a version that does not load. */
store_path manifest_find_path(store *st, const char *root, uint64_t version);

#endif
