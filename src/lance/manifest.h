/* One version of a Lance dataset: a table, or an SSTable.
 *
 * A dataset lies in the directory `root` of a store: "" for the table itself, or an SSTable's
 * directory, with no '/' at its end. A manifest is immutable, and owns all that it points to. */
#ifndef UPW_LANCE_MANIFEST_H
#define UPW_LANCE_MANIFEST_H

#include "lance/data_file_ref.h"
#include "lance/sharding.h"
#include "lance/unknown_fields.h"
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

static inline bool deletion_refs_equal(const deletion_ref *a, const deletion_ref *b) {
    return a->kind == b->kind &&
           (a->kind == DELETIONS_NONE || (a->id == b->id && a->read_version == b->read_version));
}

/* Whether those are its files, with the same fields in each. */
bool fragment_has_files(const fragment_info *f, const data_file_ref *files, size_t count);

/* One segment of one of Lance's own indexes. Segments of an index share its name. */
typedef struct index_info {
    const char *name;
    lance_uuid id; /* Its files are in _indices/ID. */
    const int32_t *field_ids;
    size_t field_count;
    const char *type_url; /* Such as "/lance.table.BTreeIndexDetails"; "" if it is not recorded. */
    slice details;        /* The message of that type. */
    bool is_vector;
    uint64_t built_from; /* The version whose rows it was built from. */
    slice coverage;      /* For index_covers. */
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

/* Where a MemWAL's shards lie. Lance 15 gives each write spec a directory of its own, named by a
 * random dir_id. Upwell and earlier releases of Lance use MEM_WAL_DIRECTORY for every spec. */
typedef struct mem_wal_directory {
    char name[48];
} mem_wal_directory;

#define MEM_WAL_DIRECTORY ((mem_wal_directory){"_mem_wal"})

static inline bool mem_wal_directory_equal(const mem_wal_directory *a, const mem_wal_directory *b) {
    return strcmp(a->name, b->name) == 0;
}

/* The details of the MemWAL index, whose presence is what gives a table an LSM write spec. */
typedef struct mem_wal_info {
    sharding sharding;
    const char *dir_id; /* Once loaded, "" if it has none. We never write one. */
    mem_wal_directory directory;
    uint64_t version; /* The one that last changed these details. */
    /* Lance's indexes that LanceDB's searches may use (maintained.h). Lance 13 knows only the list,
     * whose names may since have been dropped. */
    enum { MAINTAINS_UNSTATED, MAINTAINS_LISTED, MAINTAINS_ALL } maintained_choice;
    const char *const *maintained;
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
    bool ours;          /* Upwell wrote it, and its checksum holds. */
    bool synced;        /* It is ours, and its files were durable before it was published. */
    const char *writer; /* Such as "lance 15.0.0". */
    /* The major release of the Lance that last wrote to the table; 0 if none has. */
    uint64_t lance_release;
    unknown_field unknown;
    /* Release 0.1.0 copied Lance's position of the transaction, so Lance 14 and later cannot open
     * it. */
    bool misplaced_transaction;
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
    /* Above every id in the schema or a data file, and every id that one of our commits dropped. */
    int32_t next_field_id;
    /* The latest version, up to this one, that another tool made; 0 if none. No field id has been
     * reused since. */
    uint64_t foreign_version;
    /* The latest version, up to this one, in which we overwrote or restored the table; 0 if none.
     */
    uint64_t replaced_version;
    /* *Upkeep* is what Upwell commits unasked, such as a compaction. This is the latest version, up
     * to this one, that is not known to be upkeep's. If that is an earlier one, `upkeep_since_ns`
     * is when upkeep superseded it. */
    uint64_t user_version;
    int64_t upkeep_since_ns;
} manifest;

static inline bool manifest_is_upkeep(const manifest *m) {
    return m->user_version < m->version;
}

/* Loading refuses by name (UPW_UNSUPPORTED) a version that we could not read correctly: an unknown
 * reader flag, stable row ids, legacy files, blobs. UPW_NOT_FOUND if there is no such version, or
 * no table. */
STATUS manifest_load(store *st, const char *root, uint64_t version, manifest **out, upw_error *err);
/* Lists the versions, unless a long history can be proved to end where its hint says. */
STATUS manifest_load_latest(store *st, const char *root, manifest **out, upw_error *err);
/* The same, but `*out` is another reference to `known` if that is still the latest. Any other
 * result whose version is not higher belongs to a new table of the same name. */
STATUS manifest_refresh(store *st, const manifest *known, manifest **out, upw_error *err);
/* Whether manifest_refresh is worth calling, in three small requests and no listing. It notices a
 * later version also when clean-up has removed those between, and a dropped table. It can miss a
 * table re-created with exactly as many versions in a store that is not a local disk, and a gap
 * after a tagged version left by a writer that keeps no version hint; so refresh now and then. */
STATUS manifest_probe(store *st, const manifest *known, bool *changed, upw_error *err);

/* One of its requests, which can be made at once. The quick ones miss only that gap. */
enum { MANIFEST_QUICK_PROBES = 2, MANIFEST_PROBES = 3 };
STATUS manifest_probe_once(store *st, const manifest *known, size_t which, bool *changed,
                           upw_error *err);
/* Both accept NULL. */
manifest *manifest_ref(const manifest *m);
void manifest_unref(const manifest *m);

/* UPW_UNSUPPORTED, naming the feature or field, if we must not write rows to the table or commit to
 * it. */
STATUS manifest_check_writable(const manifest *m, upw_error *err);

/* These give NULL if there is none. */
const char *settings_get(const setting *settings, size_t count, const char *key);
const char *manifest_config(const manifest *m, const char *key);
const fragment_info *manifest_fragment(const manifest *m, uint64_t id);
/* Whether an id that was reserved can still be used. Another tool's restore may have given it out
 * again. */
bool manifest_fragment_id_is_free(const manifest *m, uint64_t id);
/* Whether its writer defaults turn the memtable off. */
bool mem_wal_is_log_only(const mem_wal_info *w);
/* The first segment of that index. */
const index_info *manifest_index(const manifest *m, const char *name);

/* True also when the index does not say what it covers. */
bool index_covers(const index_info *index, uint64_t fragment_id);

/* 0 if the list lacks the shard. */
uint64_t generation_of(const shard_generation *list, size_t count, lance_uuid shard);
/* The base table holds the rows of the shard's generations up to this one; 0 if of none. */
uint64_t manifest_compacted_generation(const manifest *m, lance_uuid shard);
/* MEM_WAL_DIRECTORY if `m` is NULL or has no MemWAL. */
mem_wal_directory manifest_mem_wal_directory(const manifest *m);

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
/* A numbered file, and when the store says that it was written. */
typedef struct dated_number {
    uint64_t number;
    int64_t modified_ns;
} dated_number;
typedef VEC(dated_number) dated_numbers;

void dated_numbers_sort(dated_numbers *list);
/* The table's versions with the times of their files; likewise. */
STATUS manifest_dated_versions(store *st, dated_numbers *out, upw_error *err);
/* The highest version that exists, or 0. */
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
/* Clean-up removes versions oldest first. So if version 5 exists and 6 does not, a reader concludes
 * that 5 is the latest. Before clean-up removes 6 and keeps 5, it therefore durably puts a marker
 * here, named 5. The marker is removed after version 5 is. */
#define GAPS_DIRECTORY "_upwell/gaps"
store_path manifest_gap_path(uint64_t version);
/* Whether no clean-up can have removed the version after `m`. Ask after looking for that one. */
STATUS manifest_precedes_no_gap(store *st, const manifest *m, bool *out, upw_error *err);
/* Remove versions before their files. */
store_path manifest_path(const manifest *m);
/* For naming a version that does not load. */
store_path manifest_find_path(store *st, const char *root, uint64_t version);

#endif
