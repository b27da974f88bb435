/* Publishing the next version of a dataset.
 *
 * A change is applied to exactly the version that it was worked out against. If that is no longer
 * the latest, the caller has to work it out again: nothing here rebases. Whatever a change does not
 * mention is carried forward, such as other tools' indexes, config and metadata. */
#ifndef UPW_LANCE_COMMIT_H
#define UPW_LANCE_COMMIT_H

#include "lance/maintained.h"
#include "lance/manifest.h"

/* Each kind, with the members of `change` that it reads. The kind is recorded in the transaction. A
 * Lance writer that loses a race with us reads it to decide whether its own work still holds, so it
 * has to be the truth. */
typedef enum {
    /* No base. schema, file_version, added, and optionally mem_wal and indexes. */
    CHANGE_CREATE,
    /* schema, file_version, added, and optionally mem_wal. Drops every index, the MemWAL's and our
     * own included. */
    CHANGE_OVERWRITE,
    CHANGE_APPEND, /* added */
    CHANGE_DELETE, /* updated (their `deletions`), removed */
    /* updated (their `deletions`), removed, added, compacted, details_update, forgets_progress.
     * With any of the last three, each maintained index gets the catch-up records that maintained.h
     * allows it.
     */
    CHANGE_UPDATE,
    /* removed, added: the same live rows in other fragments, which go to the end of the scan order
     * and which Lance's indexes treat as not yet indexed. */
    CHANGE_REWRITE,
    /* Adds fields. schema, and optionally updated (their `files`, which join the files that the
     * fragments have, and take over any field that both hold). */
    CHANGE_ADD_COLUMNS,
    /* Drops or renames fields. schema. Indexes on a dropped field go too. */
    CHANGE_PROJECT,
    /* key_field_ids, in key order. The table must not have a key yet. Lance has no nullable keys,
       so those columns become non-nullable: the caller has checked that the base holds no null in
       them. */
    CHANGE_SET_KEY,
    CHANGE_CONFIG,
    /* mem_wal. The table must not have one. */
    CHANGE_SET_MEM_WAL,
    CHANGE_UNSET_MEM_WAL,
    /* restored, and compacted, which replaces the progress of its MemWAL. A repair cannot read the
     * latest version, so it gives latest_version and an earlier base instead (commit_restore). */
    CHANGE_RESTORE,
    /* indexes, over the fragments that the base has. */
    CHANGE_ADD_INDEXES,
    /* Changes nothing, but is recorded as Lance's Merge of every fragment. Say that a Lance writer
     * worked from version 5, and clean-up removes version 6, which conflicts with its work. Lance
     * checks only the versions that exist, and would commit. A barrier among those makes it start
     * again, unless it only appends. */
    CHANGE_BARRIER,
    /* Sets the base's next fragment id aside, for a later change's `reserved_id`. */
    CHANGE_RESERVE_ID,
} change_kind;

/* An index whose files are already in _indices/ID. It covers every fragment added with it. */
typedef struct new_index {
    const char *name;
    lance_uuid id;
    int32_t field_id;
    const char *type_url;
    int32_t format_version;
} new_index;

#define VECTOR_INDEX_TYPE_URL "/lance.index.pb.VectorIndexDetails"

/* Everything is borrowed for the call. */
typedef struct change {
    change_kind kind;
    const schema *schema; /* With its field ids (fields.h) and key positions. */
    file_version file_version;

    /* Their `id` is ignored: they are numbered from base->next_fragment_id, or 0 without a base.
     * A deletion file of theirs must have been written under that number. */
    const fragment_info *added;
    size_t added_count;
    /* Unless it is 0, the one added fragment has this id, and with it an earlier place in the
     * order. */
    uint64_t reserved_id;
    const fragment_info *updated; /* Found by `id`. */
    size_t updated_count;
    const uint64_t *removed;
    size_t removed_count;
    /* Each must be above the generation that the base records for the shard. */
    const shard_generation *compacted;
    size_t compacted_count;
    const mem_wal_update *details_update;
    bool forgets_progress; /* `compacted` replaces all that the base records. */

    const int32_t *key_field_ids;
    size_t key_field_count;
    /* Its `compacted` entries are kept, so a new spec can disown old SSTables; `catchup` is not. */
    const mem_wal_info *mem_wal;
    const new_index *indexes;
    size_t index_count;

    /* A NULL value removes the key. Every kind may set keys that start with "upwell."; others need
     * CHANGE_CONFIG. Those that manifest_file.h names are maintained here. */
    const setting *config;
    size_t config_count;

    const manifest *restored;
    uint64_t latest_version;
    /* Any kind: no user asked for a new version, and the table's rows and columns stay the same. */
    bool is_upkeep;
    /* Any kind: afterwards no fragment of another tool repeats a key (follow/repeated_keys.h). */
    bool keys_distinct;
} change;

/* Publishes version base->version + 1, or version 1, and returns it if `out` is not NULL.
 *
 * With `sync` the version survives power loss, and so do the files that it inherits, whoever wrote
 * them; the caller has put those that it adds with PUT_SYNC. Without it, power loss can leave the
 * table with a torn latest version.
 *
 * UPW_CONFLICT: `base` is no longer the latest, so reload and redo the work.
 * UPW_EXISTS: there is already a dataset to be created.
 * UPW_OUTCOME_UNKNOWN: it may have been published, so keep the files that it adds.
 * After any other failure it was not. */
STATUS commit_change(store *st, env *e, const char *root, const manifest *base, const change *c,
                     bool sync, manifest **out, upw_error *err);

#endif
