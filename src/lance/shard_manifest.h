/* A MemWAL shard's directory, and the manifests that say what is in it.
 *
 *   _mem_wal/SHARD/manifest/BITS.binpb         versions 1, 2, ...; old ones are pruned
 *   _mem_wal/SHARD/manifest/version_hint.json  a recent version
 *   _mem_wal/SHARD/upwell_pruned.json          we have pruned no version after this one
 *   _mem_wal/SHARD/wal/BITS.arrow              entries 1, 2, ...
 *   _mem_wal/SHARD/HEX8_gen_N/                 the SSTable of generation N
 *
 * `_mem_wal` stands for the mem_wal_directory. BITS is the number in 64 binary digits, lowest
 * first. Pruning leaves gaps among the versions; gc/gc_manifests.c has its rules. */
#ifndef UPW_LANCE_SHARD_MANIFEST_H
#define UPW_LANCE_SHARD_MANIFEST_H

#include "lance/manifest.h"

/* Two MemWALs of one table give their shards the same ids, so it takes both to name one. */
typedef struct shard_address {
    mem_wal_directory directory;
    lance_uuid id;
} shard_address;

typedef struct generation_name {
    char text[96];
} generation_name;

typedef struct sstable_info {
    uint64_t generation;
    generation_name directory;              /* Within the shard's. */
    uint64_t memory_bytes, rows, key_bytes; /* As the memtable counted them; 0 if unknown. */
} sstable_info;

/* Says that Upwell's writers share the manifest's epoch (wal/fence.h). LanceDB drops this, and
 * release 0.1.0 carries it into another epoch, where it counts for nothing. */
typedef struct shard_sharing {
    uint64_t epoch;          /* 0 if the epoch is not shared, and then so is all the rest. */
    uint64_t first_version;  /* The manifest that began the epoch. */
    uint64_t fence_position; /* Of the epoch's sentinel, once a flush has passed that. */
    uint64_t holder;         /* The handle that has the shard to itself, or 0 (shard/hold.h). */
    uint64_t holds;          /* How often `holder` has been set or cleared. */
} shard_sharing;

typedef struct last_entry {
    uint64_t author, position;
} last_entry;

/* Whose WAL entries a flush took in (wal/receipt.h). Zeroed is empty. */
typedef struct flush_receipt {
    uint64_t after;          /* It says nothing of the entries up to this one. */
    VEC(last_entry) entries; /* The last of each author, by rising position. */
} flush_receipt;

/* A plain value: copy it, edit the copy, and publish that. Zeroed is safe to free. */
typedef struct shard_manifest {
    shard_address shard;
    uint64_t version; /* 0 for a shard that has no manifest yet. */
    uint32_t spec_id;
    uint64_t writer_epoch;
    uint64_t replay_after;       /* WAL entries up to this one are in SSTables. */
    uint64_t last_seen_position; /* A hint at the WAL's tail. */
    uint64_t next_generation;
    VEC(sstable_info) sstables; /* By rising generation. */
    /* Clean-up has removed the generations up to this one; 0 if that is not recorded.
     *
     * A LanceDB handle stays at the base version that it opened, but reads the latest shard
     * manifest. Were the generations simply unlisted, it would lose their rows without a word. So
     * the last of them stays listed, under a directory that does not exist. Readers whose base
     * version holds that generation skip it, and the others fail. */
    uint64_t removed_through;
    bool dropping; /* The table is being dropped, so no writer may claim the shard. */
    bool ours;     /* Upwell wrote it, and its checksum holds. */
    bool durable;  /* This version is known to survive power loss. */
    bool unhinted; /* It was loaded as the latest, and the hint did not lead to it. */
    shard_sharing sharing;
    const flush_receipt *receipt; /* Only for publishing. Borrowed, and may be NULL. */
    unknown_field unknown;
    buffer *stored; /* Its bytes, so that the fields that we do not use are carried forward. */
} shard_manifest;

static inline shard_manifest shard_manifest_before_first(shard_address shard) {
    return (shard_manifest){.shard = shard, .spec_id = SHARDING_SPEC_ID, .next_generation = 1};
}

/* A shard without a manifest gives shard_manifest_before_first. */
STATUS shard_manifest_load_latest(store *st, shard_address shard, shard_manifest *out,
                                  upw_error *err);
STATUS shard_manifest_load(store *st, shard_address shard, uint64_t version, shard_manifest *out,
                           upw_error *err);
/* The nearest earlier version that has not been pruned. UPW_NOT_FOUND if there is none. */
STATUS shard_manifest_load_before(store *st, shard_address shard, uint64_t version,
                                  shard_manifest *out, upw_error *err);
/* For bytes at hand, of any shard and version. Takes its own reference. */
STATUS shard_manifest_decode(buffer *file, shard_manifest *out, upw_error *err);
/* Whether that version's flush took in the author's entry at that position. Clears `*known` if it
 * does not say. */
STATUS shard_manifest_read_receipt(const shard_manifest *m, last_entry entry, bool *known,
                                   bool *taken_in, upw_error *err);

/* Clean-up removes versions, but none that is younger than this, nor the last few. So a version
 * that was the latest less than SHARD_MANIFEST_TRUST_NS ago still has its successor, if it ever had
 * one. The rest of the time allows for clocks that differ. */
#define SHARD_MANIFEST_KEPT_NS (7200 * NS_PER_SECOND)
#define SHARD_MANIFEST_TRUST_NS (1800 * NS_PER_SECOND)
enum { SHARD_MANIFEST_KEPT_VERSIONS = 16 };

/* Whether a writer of LanceDB or of release 0.1.0 may try to publish this version, however late.
 * It learns that it is fenced only if the name is taken, so we never prune such a version. */
static inline bool shard_manifest_is_permanent(const shard_manifest *m) {
    return !m->sharing.epoch || m->version <= m->sharing.first_version;
}

/* Whether there is a version after `version`, in one request. */
STATUS shard_manifest_probe(store *st, shard_address shard, uint64_t version, bool *changed,
                            upw_error *err);
/* UPW_UNSUPPORTED if it has a field that we do not know, so that the shard must not be changed. */
STATUS shard_manifest_check_writable(const shard_manifest *m, upw_error *err);
/* Publishes `m` as version m->version + 1, and on success updates it to match. UPW_CONFLICT if
 * that version exists or once did, even with the same contents. UPW_OUTCOME_UNKNOWN only if reading
 * back could not settle it, or the call was held up for so long that the version may have been
 * pruned. Without `sync`, power loss can leave the shard with a torn version or a gap. */
STATUS shard_manifest_publish(store *st, env *e, shard_manifest *m, bool sync, upw_error *err);
/* For repair. The same, but later versions may exist, and the hint is left as it is. */
STATUS shard_manifest_put(store *st, env *e, shard_manifest *m, bool sync, upw_error *err);
/* Makes the hint name this version or a later one that exists, and makes both durable. */
STATUS shard_manifest_secure_hint(store *st, shard_manifest *m, upw_error *err);
/* Makes a loaded version survive power loss; its SSTables take manifest_sync. Call it before
 * removing anything that the version made obsolete. */
STATUS shard_manifest_sync(store *st, shard_manifest *m, upw_error *err);
/* The generations up to this one are in the base table, as far as it and the shard tell. `base` may
 * be NULL. */
uint64_t shard_compacted_generation(const manifest *base, const shard_manifest *m);
STATUS shard_manifest_copy(const shard_manifest *from, shard_manifest *to, upw_error *err);
void shard_manifest_free(shard_manifest *m);

/* Where the shard's changes are counted (store/board.h). Its id is a hash already. */
static inline unsigned shard_board_slot(lance_uuid id) {
    return id.bytes[sizeof id.bytes - 1] % BOARD_SHARDS;
}

typedef VEC(shard_address) shard_list;
typedef VEC(mem_wal_directory) mem_wal_directories;

/* False if the id cannot be part of a directory's name. "" gives MEM_WAL_DIRECTORY. */
bool mem_wal_directory_of_id(const char *dir_id, mem_wal_directory *out);
/* Whether a later write spec may use the directory again. LanceDB 0.40 then starts with no
 * compaction progress, so a `removed_through` that was left there would fail its reads. */
static inline bool mem_wal_is_reused(const mem_wal_directory *directory) {
    return mem_wal_directory_equal(directory, &MEM_WAL_DIRECTORY);
}

/* Those that exist, whichever write spec made them. Free `out->at`. */
STATUS mem_wals_list(store *st, mem_wal_directories *out, upw_error *err);
/* The shards that have a directory in one MemWAL, in order of id. Free `out->at`. */
STATUS list_shards(store *st, mem_wal_directory directory, shard_list *out, upw_error *err);
/* The same for every MemWAL. */
STATUS shards_list_all(store *st, shard_list *out, upw_error *err);
/* The versions of the shard's manifest that exist, in rising order. Free `out->at`. */
STATUS shard_manifest_versions(store *st, shard_address shard, number_list *out, upw_error *err);

store_path shard_directory(shard_address shard);
store_path shard_manifest_path(shard_address shard, uint64_t version);
store_path shard_hint_path(shard_address shard);
#define SHARD_PRUNED_NAME "upwell_pruned.json"
store_path shard_pruned_path(shard_address shard);
/* The `root` of an SSTable's dataset. */
store_path sstable_root(shard_address shard, const generation_name *directory);
/* A name that no other attempt at the same generation has. */
generation_name generation_name_new(env *e, uint64_t generation);
/* It takes a name from a listing, and is false for any other kind of name. */
bool generation_name_parse(const char *name, uint64_t *generation);

/* For wal/files.c, since entries are numbered as manifests are. `rest` and `directory` begin with a
 * slash. */
store_path shard_path(shard_address shard, const char *rest);
store_path shard_numbered_path(shard_address shard, const char *directory, uint64_t number,
                               const char *extension);
bool shard_parse_numbered(const char *name, const char *extension, uint64_t *number);
STATUS shard_list_numbered(store *st, const char *directory, const char *extension,
                           number_list *out, upw_error *err);

#endif
