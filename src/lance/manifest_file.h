/* The bytes of a manifest, for the files that load and commit one.
 *
 *   u32 size, IndexSection     optional
 *   u32 size, Transaction      optional
 *   u32 size, Manifest         it gives the positions of the other two; ours starts with a seal
 *   u64 position of the Manifest's size, u16 0, u16 2, "LANC" */
#ifndef UPW_LANCE_MANIFEST_FILE_H
#define UPW_LANCE_MANIFEST_FILE_H

#include "lance/manifest.h"
#include "lance/protobuf.h"
#include "transaction.pb-c.h"

#define MEM_WAL_INDEX_NAME "__lance_mem_wal"
#define MAX_FIELD_ID_KEY "upwell.max_field_id"
#define FOREIGN_VERSION_KEY "upwell.foreign_version"
/* A random number that each of our commits draws, and that of its base. Other tools inherit both.
 */
#define LINEAGE_KEY "upwell.lineage"
#define PARENT_LINEAGE_KEY "upwell.parent_lineage"
#define REPLACED_KEY "upwell.replaced_version"
/* In a version that upkeep made: its own number, which tells it from one that inherited these keys,
 * and the manifest's `user_version` and `upkeep_since_ns`. */
#define UPKEEP_KEY "upwell.upkeep_version"
#define USER_VERSION_KEY "upwell.user_version"
#define UPKEEP_SINCE_KEY "upwell.upkeep_since_ns"
/* The version of the latest repair. A handle that sees it change loads all anew. */
#define REPAIRED_KEY "upwell.repaired"
#define LANCE_RELEASE_KEY "upwell.lance_release"
/* Our latest version that is recorded as Lance's Merge, an overwrite or a restore, and the tag of
 * one that is only a CHANGE_BARRIER. */
#define BARRIER_KEY "upwell.barrier_version"
#define BARRIER_TAG "upwell.barrier"
/* The fragments with lower ids have been checked for repeated keys. */
#define DISTINCT_BELOW_KEY "upwell.distinct_below_fragment"
/* The dir_id that the compaction progress refers to. Release 0.1.0 set no such key, and recorded
 * the progress of `_mem_wal` whatever the dir_id was. */
#define PROGRESS_DIR_KEY "upwell.progress_dir_id"
#define VERSION_HINT_PATH "_versions/latest_version_hint.json"

enum {
    FLAG_DELETIONS = 1 << 0,
    FLAG_V2_FILES = 1 << 2, /* No longer set, and says nothing that the data format does not. */
    FLAG_CONFIG = 1 << 3,
    FLAG_NO_TRANSACTION_FILES = 1 << 5,
    FLAG_COVERING_INDEXES = 1 << 7,
    FLAG_MIXED_VERSIONS = 1 << 8,
};

typedef struct manifest_messages {
    Pb__Manifest *manifest;
    Pb__IndexSection *section; /* Never NULL. */
    unsigned seal;             /* SEAL_ marks. */
} manifest_messages;

/* What a `manifest` really is. */
typedef struct loaded_manifest {
    manifest base;
    buffer *file;
    bool plain_naming; /* It is 1.manifest, not 18446744073709551614.manifest. */
    pb_pool pool;      /* All that `base` points to, but for the schema. */
    manifest_messages messages;
    const fragment_info **by_id;
} loaded_manifest;

static inline const loaded_manifest *loaded(const manifest *m) {
    return (const loaded_manifest *)m;
}

STATUS manifest_unpack(pb_pool *pool, slice file, manifest_messages *out, upw_error *err);
/* Sets the positions in the Manifest, and seals it. */
STATUS manifest_pack(manifest_messages *m, const Pb__Transaction *transaction, env *e, bool synced,
                     buffer **out, upw_error *err);
/* Takes its own reference to `file`. */
STATUS manifest_decode(buffer *file, const char *root, bool plain_naming, manifest **out,
                       upw_error *err);
/* False if the file does not hold its transaction. */
bool manifest_inline_transaction(const manifest *m, slice *out);
/* From the manifest or from its own file. NULL if there is none that can be read. */
STATUS manifest_read_transaction(store *st, const manifest *m, pb_pool *pool, Pb__Transaction **out,
                                 upw_error *err);
/* The same version without its misplaced_transaction. */
STATUS manifest_repack(const manifest *m, env *e, buffer **out, upw_error *err);

/* The highest field id that the schema, a data file or our config mentions, or -1. */
int32_t manifest_max_field_id(const Pb__Manifest *m);
/* UPW_UNSUPPORTED, naming the first of `flags` that is not among `known`. */
STATUS flags_check(uint64_t flags, uint64_t known, const char *verb, upw_error *err);

STATUS uuid_from_message(const Pb__Uuid *message, lance_uuid *out, upw_error *err);
STATUS uuid_to_message(pb_pool *pool, lance_uuid id, Pb__Uuid **out, upw_error *err);
STATUS settings_from_message(pb_pool *pool, Pb__TextEntry *const *entries, size_t count,
                             const setting **out, upw_error *err);
/* Sets the key, or removes it if the value is NULL. The strings are borrowed. */
STATUS entries_set(pb_pool *pool, Pb__TextEntry ***entries, size_t *count, setting s,
                   upw_error *err);

#endif
