/* Keeping LanceDB's searches working on a table with a MemWAL.
 *
 * LanceDB searches such a table only through an index of its own that the write spec calls
 * *maintained*. For each shard, such an index has a *catch-up record*: the last generation whose
 * rows a search of the base table will find. Say that generations 1 to 9 are compacted, and the
 * record says 6. LanceDB then searches the base table, and also the SSTables of 7, 8 and 9.
 *
 * Most searches also find the base rows that the index does not cover yet. For those indexes we
 * record the catch-up ourselves as we compact, so LanceDB never reads a compacted SSTable.
 *
 * The vector search of Lance 13 and 14 is the exception: it skips every row outside an index. We
 * call a vector index "strict" where such a release may be using it, and then:
 *
 *   - each SSTable gets a flat index of the same name (segment/sstable_lance.h);
 *   - a compacted SSTable stays until LanceDB's optimize has indexed its rows;
 *   - the fragments that the index covers are not rewritten.
 *
 * That costs disk for as long as nobody runs LanceDB's optimize. So beyond a bound we release the
 * indexes that we listed ourselves: they stop being strict until they are next optimised, and
 * meanwhile those releases refuse to search.
 *
 * Lance 13 knows only the list of names, and refuses to search without its index there. A vector
 * index joins that list only once no row would be skipped, so that release fails rather than errs.
 */
#ifndef UPW_LANCE_MAINTAINED_H
#define UPW_LANCE_MAINTAINED_H

#include "lance/shard_manifest.h"

/* In the config of a spec that maintains all indexes, since Lance 13 drops the MemWAL's own field.
 */
#define MAINTAINS_ALL_KEY "upwell.maintains_all"
/* In the config: the last version at which we raised a vector index's catch-up record. An index
 * built from that version or a later one has a record that Lance proved. */
#define CATCHUP_RAISED_KEY "upwell.credited_version"

/* In the config: the version at which the strict indexes were last released. */
#define RELEASED_KEY "upwell.released_version"

/* Whether the spec is one that maintains every index, whatever its details say just now. */
bool manifest_maintains_all(const manifest *m);
bool index_is_maintained(const manifest *m, const index_info *index);
/* Whether the Lance that last wrote to the table is one whose vector search needs a strict index.
 */
bool lance_skips_unindexed_rows(const manifest *m);
bool index_is_strict(const manifest *m, const index_info *index);
/* Whether Lance 13's writer accepts the index in its list, and a search needs it there. */
bool index_can_be_listed(const manifest *m, const index_info *index);
/* Whether the segments of that name cover every fragment between them. */
bool index_covers_table(const manifest *m, const char *name);
uint64_t index_caught_up_generation(const manifest *m, const char *name, lance_uuid shard);

/* Generations up to this one may be removed: they are compacted, and no strict index lacks them. */
uint64_t manifest_removable_generation(const manifest *m, lance_uuid shard);
typedef struct retained_sstables {
    uint64_t count, rows, bytes; /* The bytes are those of the rows in memory. */
} retained_sstables;

/* The shard's SSTables that are compacted, and stay only for a strict index. */
retained_sstables shard_retained_sstables(const manifest *m, const shard_manifest *shard);
/* Whether a strict index covers the fragment. */
bool manifest_fragment_is_pinned(const manifest *m, uint64_t fragment_id);

/* What a MemWAL's details should say after other tools' commits. Zeroed is safe to free. */
typedef struct mem_wal_update {
    /* Set by the caller: each shard's `removed_through` (shard_manifest.h). Neither its compaction
     * progress nor a catch-up record may be below that, or LanceDB's newest handles would fail. */
    const shard_generation *removed;
    size_t removed_count;
    bool maintains_all;       /* For the field that Lance reads. */
    VEC(const char *) listed; /* The names are borrowed from the manifest. */
    size_t joining;           /* How many of those, at the end, are not listed yet. */
    bool needed;              /* The details say something else now, whether or not those join. */
} mem_wal_update;

STATUS mem_wal_plan_update(const manifest *m, mem_wal_update *plan, upw_error *err);
/* The catch-up record that a maintained index should have at least, given a shard's progress. */
uint64_t index_required_catchup(const manifest *m, const index_info *index, uint64_t compacted,
                                uint64_t removed);

#endif
