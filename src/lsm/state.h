/* The inside of an open table, shared by the files of this folder.
 *
 * Locks, outermost first. A thread may skip any, but never takes an earlier one while it holds a
 * later one.
 *
 *   gc_lock        one clean-up at a time, or none while history is being relied on (gc_lock.h)
 *   exclusion_lock held with write_gate by long exclusive work, so that a wait for it can end
 *   write_gate     shared by writes; exclusive for work that must see no write
 *   key_locks      one write at a time decides where a key goes (placement.h)
 *   shard.gated    one writer at a time prepares a write, or freezes the memtable
 *   commit_lock    one base commit at a time
 *   flush_lock     one flush at a time
 *   change_lock    one maker of the next snapshot at a time
 *   shard.lock     the shard's queue
 *   state_lock     `current` and `shards`; never held across I/O, so readers never wait for any */
#ifndef UPW_LSM_STATE_H
#define UPW_LSM_STATE_H

#include "lsm/bucket_scope.h"
#include "lsm/draft.h"
#include "lsm/key_locks.h"
#include "lsm/key_summary.h"
#include "lsm/reconcile.h"
#include "lsm/row_dates.h"
#include "lsm/table.h"
#include "lsm/wal.h"

/* One write to one shard. */
typedef struct request {
    struct request *next;
    catalog *catalog;
    array *deletions, *upserts; /* In that order. Either may be NULL. */
    size_t rows;
    size_t bytes; /* With their nulls at full width, as a group may have to encode them. */
    uint64_t ticket;
    bool sync;
    bool lent;       /* `upserts` is the caller's, who waits. The memtable must get a copy. */
    bool no_wait;    /* Applied before it is logged, and freed by whoever logs it. */
    uint64_t number; /* Among the shard's requests, from 1. */

    struct write_tally *tally; /* The caller's, or NULL. Valid until the request is applied. */
    size_t marked_deletions;   /* How many of its first deletions the tally marks. */

    upw_status status;
    upw_error error;
} request;

/* The writer's side of a shard. Its position in `shards` is that in every snapshot. */
typedef struct shard {
    lance_uuid id;
    uint32_t position;

    mutex lock;
    condition gate_opened, progressed;
    bool gated;
    request *first, *last;
    size_t queued_bytes;
    uint64_t submitted, finished; /* Counts of requests. */
    uint64_t last_waiting;        /* The count at the latest request that is applied once logged. */
    bool logging;                 /* A thread is writing an entry, and owns the next group. */
    upw_error failure;            /* Sticks until the writers are closed. */
    atomic_bool lost_writes;      /* The failure took writes that had been reported as made. */

    /* Changed only with the gate held and nothing queued, or by the thread that is logging. */
    atomic_uint_fast64_t epoch; /* 0 unless this handle has claimed the shard. */
    shard_address address;      /* Of the claim. */
    bool wal_only;
    wal_encoder encoder;
    atomic_uint_fast64_t next_position;
    uint64_t synced_through;
    uint64_t entry_bytes; /* Of the last entry. */
    bool borrowed;        /* The claim ends with the call that made it (lending.h). */

    uint32_t unlogged_rows; /* Guarded by change_lock: the last rows of the memtable, which did not
                               wait. */

    atomic_bool applying;    /* The snapshot has it as written_here. */
    atomic_bool locked;      /* Holds the advisory lock. */
    atomic_bool full;        /* The memtable should be frozen. */
    atomic_bool must_reload; /* The snapshot may show rows that the WAL lacks, or the reverse. */
    atomic_uint_fast64_t removable_from; /* The first of our own WAL entries that still exists. */
} shard;

typedef enum { JOB_LOG, JOB_FLUSH, JOB_INDEX, JOB_COMPACT, JOB_COLLECT, JOB_COUNT } job;

typedef struct worker {
    table *table;
    pthread_t thread;
    condition woken;
    bool started, wanted;
    upw_error failure;
} worker;

typedef struct ticket_range {
    uint64_t first, end;
    upw_error why;
} ticket_range;

struct upw_table {
    store *store;
    env *env;
    upw_open_options options;
    unsigned forks; /* How many forks lay behind the process that opened it. */
    page_cache *cache;
    memory_budget *budget;
    history history;
    lance_uuid unsharded_id;
    bucket_set scope; /* Unused without the options' `buckets`. */

    mutex gc_lock, exclusion_lock;
    /* Guarded by write_gate, held exclusively (lending.h). */
    bool borrowing, has_asked_for_shards;
    atomic_bool excluding; /* Someone holds exclusion_lock for its work. */
    shared_lock write_gate;
    key_locks key_locks;
    mutex commit_lock, flush_lock, change_lock, state_lock;
    snapshot *current;
    VEC(shard *) shards;

    /* Guarded by change_lock: the fragments of a commit under way, with their indexes built. */
    const view *prepared;
    size_t prepared_count;
    key_summary summary; /* Guarded by change_lock. */

    atomic_uint unsettled_failures;  /* Of shards, which `current` may not reflect yet. */
    atomic_int_fast64_t followed_ns; /* When a read last looked. */
    atomic_int_fast64_t checked_ns;  /* When the base and our own shards were last looked at. */
    atomic_int_fast64_t probed_ns;   /* When a quick probe last found the base as we know it. */
    atomic_uint_fast64_t
        unmoved_through;            /* No version up to this one has rewritten unchecked rows. */
    atomic_int_fast64_t listed_ns;  /* When the base's versions were last listed. */
    atomic_int_fast64_t retired_ns; /* When the retired shards were last followed. */

    atomic_uint_fast64_t active_bytes, frozen_bytes; /* Of the memtables that it writes. */
    atomic_uint_fast64_t last_ticket;
    atomic_uint_fast64_t unindexed_rows; /* Since the indexer was last woken. */
    atomic_uint owned_shards, indexer_holds;
    atomic_bool compacting, closing;
    atomic_bool tended; /* Clean-up has had a turn, so the handle is no short-lived one. */
    atomic_int_fast64_t collected_ns;    /* When clean-up last ran. */
    atomic_int_fast64_t frozen_ns;       /* When a memtable was last frozen. */
    atomic_uint_fast64_t synced_version; /* A base version known to survive power loss. */
    atomic_uint_fast64_t merged_version; /* The last base version found to need no merging. */
    atomic_uint_fast64_t spared_version; /* The same, under MERGE_SPARING. */

    /* A base version whose MemWAL details need no upkeep (lance_upkeep.c). */
    atomic_uint_fast64_t upkept_version;
    /* For table_store_baseline: the fresh rows when it last looked and when it last stored, and
     * what it knew of other tools then. */
    atomic_uint_fast64_t baseline_seen, baseline_stored, baseline_foreign_version;
    atomic_bool
        has_stray_rows; /* Without a spec: reads go on, but a write could be undone by a rescue. */
    /* The last version that a caller was told of while there were fresh rows, and when. */
    atomic_uint_fast64_t reported_version;
    atomic_int_fast64_t reported_ns;
    bool rescuing; /* It was opened to bring stray rows back (stray.h), so they are no error. */

    mutex worker_lock; /* Innermost. Guards these. */
    worker workers[JOB_COUNT];
    ticket_range lost; /* Ends when the writers are closed. */
};

/* Whatever a remote store has taken is durable, and its WAL entries say so. */
static inline bool table_syncs(const table *t, upw_durability durability) {
    return durability == UPW_DURABILITY_SYNC || store_is_remote(t->store);
}

/* ---- table.c ---- */

/* The snapshot as it is, without a look at the store. */
snapshot *table_current(table *t);
/* NULL beyond the last. */
shard *table_shard(table *t, size_t position);
/* With change_lock held. Takes over the draft, whatever the outcome. */
STATUS table_publish(table *t, snapshot *draft, upw_error *err);
/* Takes change_lock, lets `edit` change a draft, and publishes that. */
typedef upw_status draft_editor(table *t, snapshot *draft, void *context, upw_error *err);
STATUS table_edit(table *t, draft_editor *edit, void *context, upw_error *err);

/* ---- memory.c ---- */

/* Makes the cache and the budget. */
STATUS table_divide_memory(table *t, upw_error *err);
/* After active_bytes or frozen_bytes changed. */
void table_note_memtables(table *t);
/* The size at which a memtable is frozen. */
uint64_t memtable_limit(const table *t, const catalog *c);
/* What all the memtables may hold just now. */
uint64_t memtable_allowance(const table *t, const catalog *c);
/* For the copy of a write's rows: NULL, unless they are so many that waiting between writes cannot
 * bound them. */
memory_budget *budget_of_write(const table *t, size_t rows, size_t size);

/* ---- refresh.c ---- */

/* Other scopes are a shard's position. */
enum { SCOPE_ALL = UINT32_MAX, SCOPE_OWNED = UINT32_MAX - 1 };
/* Brings the base table, and the shards in scope, up to date with the store. */
STATUS table_refresh(table *t, uint32_t scope, upw_error *err);

/* Whether the handle writes every shard that the table can have. */
bool table_writes_alone(const table *t, const snapshot *s);

/* Whether the base table has a later version than the handle knows. The requests go out together
 * with `beside`, if that is not NULL, and its failure is the call's. */
STATUS table_probe_base(table *t, parallel_task *beside, void *context, bool *changed,
                        upw_error *err);
/* Refreshes if so. Unlike table_catalog it always looks. */
STATUS table_catch_up_with_base(table *t, upw_error *err);

/* ---- base_views.c ---- */

/* Gives the draft its version's fragments, and works out their dead rows afresh. */
STATUS draft_load_base(table *t, snapshot *d, upw_error *err);
/* Opens the draft's fragments anew, so that a remote store can drop what was read from them. */
STATUS draft_reopen_base(table *t, snapshot *d, void *unused, upw_error *err);
/* Whether both have the same key and write spec, and no overwrite or restore lies between them. */
bool catalogs_route_alike(const catalog *a, const catalog *b);
/* `*out` is NULL if the fragment has no deletion file. */
STATUS read_deletions(store *st, const char *root, const fragment_info *f, row_set **out,
                      upw_error *err);
/* Moves the draft to a later version of the base table. */
STATUS draft_set_base(table *t, snapshot *d, const manifest *m, upw_error *err);
STATUS base_view_open(table *t, const catalog *c, const fragment_info *f, index_set *indexes,
                      view *out, upw_error *err);

/* ---- follow.c ---- */

typedef struct follow_result {
    row_dates *dates; /* Set by the caller; the rows that are read are added to it. */
    /* Likewise, for a MemWAL whose compaction progress is not the one that the base table records.
     */
    bool stray;
    const shard_generation *progress;
    size_t progress_count;

    bool manifest_changed;
    bool needs_base; /* It stopped at rows of a later base version. */
} follow_result;

/* Brings one shard of the draft up to date. UPW_NOT_FOUND if a file went away meanwhile.
 * `source` is from read_ahead_source. */
STATUS draft_follow(table *t, snapshot *d, uint32_t position, store *source, follow_result *result,
                    upw_error *err);
/* Forgets the shard's rows, to read them again. */
void draft_unload(snapshot *d, uint32_t position);

/* ---- sstable.c ---- */

/* In an SSTable's config: the last WAL entry that it covers, should its shard manifest be lost. */
#define LAST_POSITION_KEY "upwell.last_wal_position"

/* Writes a frozen memtable, durably, and describes it in `info`. */
STATUS sstable_write(store *st, env *e, const catalog *c, shard_address where, const view *memtable,
                     sstable_info *info, upw_error *err);
/* Leaves `out` zeroed if the SSTable refers to a later base version than the catalog's. */
STATUS sstable_open(table *t, const catalog *c, shard_address where, const sstable_info *info,
                    index_set *indexes, view *out, upw_error *err);
/* Binds it to a later catalog. */
STATUS sstable_bind(table *t, const catalog *c, view *v, upw_error *err);

/* ---- claim.c ---- */

/* With the gate held. Does nothing if the shard is claimed already. */
STATUS shard_claim(table *t, shard *sh, const catalog *c, upw_durability durability,
                   upw_error *err);
/* With the gate held and nothing queued. Catches up with a claimed shard's WAL, and from then on
 * applies its writes directly. */
STATUS shard_start_applying(table *t, shard *sh, upw_error *err);
/* The reverse: the shard is followed again. */
STATUS shard_stop_applying(table *t, shard *sh, upw_error *err);
/* Why the shard failed, or UPW_OK. */
STATUS shard_failure(shard *sh, upw_error *err);
void shard_unlock(table *t, shard *sh);
/* Advisory locks. A shard's and a key class's have hashes for names. */
enum { CLAIMS_LOCK_NAME = 0, BORROWER_LOCK_NAME = 1 << 20, FIRST_GC_LOCK_NAME };
/* Tries for an advisory lock until the time is up. */
STATUS table_wait_for_lock(table *t, uint64_t name, int64_t timeout_ms, bool *acquired,
                           upw_error *err);
/* Holds up other handles' claims. This handle's are kept out by write_gate. */
STATUS table_bar_claims(table *t, upw_error *err);
void table_allow_claims(table *t);
/* With the gate held. Gives up the claim, and reports writes that were lost. */
STATUS shard_release(table *t, shard *sh, upw_error *err);
/* Loads the latest manifest; UPW_FENCED unless it has our epoch. */
STATUS shard_load_own_manifest(table *t, shard *sh, shard_manifest *out, upw_error *err);
STATUS shard_fenced(const shard *sh, upw_error *err);

/* ---- group_commit.c ---- */

void shard_enter(shard *sh);
STATUS shard_enter_interruptibly(shard *sh, upw_error *err);
void shard_leave(shard *sh);
/* With the gate held and the shard claimed. Takes over a no-wait request, whatever the outcome. */
STATUS shard_submit(table *t, shard *sh, request *r, upw_error *err);
/* Waits for a submitted request that is not no-wait. */
STATUS shard_await(table *t, shard *sh, request *r, upw_error *err);
/* Returns once all that is queued now has been logged, or has failed. */
void shard_drain(table *t, shard *sh);
/* Fails if a write that was reported as made has been lost since the writers were last closed. */
STATUS table_report_losses(table *t, upw_error *err);
/* With the gate held. Returns once every write so far is applied, and the queue is not too long. */
void shard_settle(table *t, shard *sh);
/* Ends the shard's writing until the writers are closed, and has it loaded anew. */
void shard_fail(table *t, shard *sh, const upw_error *why);
/* Publishes the encoder's entry at next_position. UPW_EXISTS if another's entry is there. */
STATUS shard_put_entry(table *t, shard *sh, bool sync, idle_work work, upw_error *err);
void request_free(request *r);

/* ---- flush.c ---- */

/* With the gate held and the shard claimed. Does nothing to an empty memtable. */
STATUS shard_freeze(table *t, shard *sh, upw_error *err);
STATUS table_flush_frozen(table *t, upw_error *err);
/* With write_gate held, either way. */
STATUS table_flush_all(table *t, upw_error *err);
/* Likewise. Moves into the base table what the shards that are flagged in `which` hold in `s`. It
 * claims only those with rows to flush. */
STATUS table_checkpoint_shards(table *t, const snapshot *s, const bool *which, upw_error *err);
/* Makes durable the flushes that others have published, which can be seen before they are. */
STATUS table_sync_flushes(table *t, const snapshot *s, upw_error *err);
/* Freezes the memtables that are full or old. With `parting`, also those slow to replay. */
STATUS table_freeze_due(table *t, bool parting, upw_error *err);
/* Holds a writer back until the memtables fit their share of the memory. */
STATUS table_make_room(table *t, const catalog *c, upw_error *err);
bool memtable_is_full(const table *t, const catalog *c, const view *v);
/* Gives a shard's active memtable, which earlier writers filled, the age that it may have. */
void draft_backdate_memtable(table *t, snapshot *d, uint32_t position);

/* ---- write.c ---- */

/* UPW_CONFLICT unless both have the same write spec and key. */
STATUS require_same_spec(const catalog *a, const catalog *b, upw_error *err);
/* Takes write_gate exclusively, for work that may be long. It and the writes that wait for it
 * notice an interrupt. */
STATUS table_exclude_writes(table *t, upw_error *err);
void table_admit_writes(table *t);
/* Logs all that is queued. */
void table_drain(table *t);
/* With write_gate held exclusively. Claims every shard, and lets what is queued finish. */
STATUS table_claim_all(table *t, upw_durability durability, upw_error *err);

/* ---- base_commit.c ---- */

/* Call it before storing rows that are stamped with the catalog's version, which they could
 * otherwise outlive: its maker may not have synced it yet, or ever. */
STATUS table_sync_version(table *t, const catalog *c, upw_error *err);

/* ---- compact.c ---- */

bool compaction_is_due(table *t, const snapshot *s);
/* Adds the live rows of the fresh views as fragments. `d` must last until the commit is over. */
STATUS base_edit_add_fresh_rows(base_edit *edit, const snapshot *d, upw_error *err);

/* ---- lance_upkeep.c ---- */

/* Commits whatever the MemWAL's details lack for LanceDB's sake (lance/maintained.h), if anything.
 */
STATUS table_tend_mem_wal(table *t, upw_error *err);

/* ---- fragment_merge.c ---- */

typedef enum {
    MERGE_SPARING, /* Flushes need the disk, so large fragments wait longer. */
    MERGE_USUAL,
    MERGE_RESTING, /* The writes have stopped, so fewer dead rows are worth a rewrite. */
    MERGE_EAGER,
} merge_mood;

STATUS table_merge_once(table *t, merge_mood mood, bool *merged, upw_error *err);

/* ---- background.c ---- */

/* Starts the job's thread if need be. Does nothing under manual_maintenance. */
void table_wake(table *t, job which);
/* The jobs that any writer has: compaction and clean-up. */
void table_wake_upkeep(table *t);
/* Before closing. A writer that has not lived long enough for the background to do anything does
 * what is due, within a bounded time. */
void table_do_share(table *t);
void table_stop_workers(table *t);
/* For long work: it stops when the table closes. */
build_control table_build_control(table *t);

#endif
