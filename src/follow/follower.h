/* Keeping a handle's snapshot up to date with what other handles and other tools do.
 *
 * A call first *probes*: it asks, without a lock, whether the next file of each kind exists yet
 * (freshness.c). Usually none does. If one does, the call *refreshes*: it reads what is new into
 * the next snapshot (refresh.c).
 *
 * R1. A compaction moves rows from a shard to the base table. So a refresh reads the base table,
 *     then the shards, and then the base table again if any shard's manifest has changed. Each
 *     generation is then seen in one place or the other, and no stale fresh row hides a newer
 *     compacted one. Opening spares the second look if each shard begins where the base ends.
 * R2. Upwell's writers announce their changes, so that one probe tells that there are none: on the
 *     board (store/board.h), or on S3 in a notice (notice.h). Other tools announce nothing. So a
 *     shard that one of them has is always probed, and all the others every so often
 *     (shards_interval_ns). The base table is probed by every call, unless one has just done so.
 * R3. A retired shard (snapshot/snapshot.h) is followed only now and then.
 * R4. A read does not wait for a write or for background work. If one of those is making the next
 *     snapshot, and takes more than a moment, the read refreshes a private copy. Reads that need
 *     the same changes do share one refresh. */
#ifndef UPW_FOLLOW_FOLLOWER_H
#define UPW_FOLLOW_FOLLOWER_H

#include "follow/notice.h"
#include "snapshot/current.h"

typedef struct follower {
    resources *res;
    current_snapshot *current;
    bool rescuing; /* The handle was opened to bring stray rows back, so they are no error. */

    /* While these differ, the current snapshot is known to be behind, whatever the clocks say. The
     * first only grows, and a full refresh sets the second to what the first was when it began. */
    atomic_uint refreshes_owed, refreshes_repaid;
    /* By the steady clock, when each of these last began. */
    atomic_int_fast64_t followed_ns; /* A look at everything, announced or not. */
    atomic_int_fast64_t updated_ns;  /* A look at all that was announced. */
    atomic_int_fast64_t checked_ns;  /* A look at the base table. */
    atomic_int_fast64_t probed_ns;   /* A quick probe of the base table. */
    atomic_int_fast64_t listed_ns;   /* A listing of the base table's versions. */
    atomic_int_fast64_t retired_ns;  /* A look at the retired shards. */
    atomic_int_fast64_t private_ns;  /* When a private refresh last ended. */

    board_reader
        news; /* The current snapshot has all up to these, but for the handle's own puts. */
    notice_state notice;
    atomic_uint partial_looks; /* At only some shards, since the last at all of them. */
    atomic_bool has_peers;     /* Another process has logged rows while this one was a writer. */

    /* R4. Only reads take it, and it comes before change_lock. */
    checked_mutex read_lock;
    atomic_uint_fast64_t reads_begun; /* Refreshes under that lock. */
    uint64_t last_shared_read;        /* The last of them to have published all that there was. */

    mutex offer_lock; /* Innermost. Guards what follower_offer was given. */
    const view *offered;
    size_t offered_count;

    atomic_uint_fast64_t synced_version;  /* A base version known to survive power loss. */
    atomic_uint_fast64_t unmoved_through; /* How far repeated_keys.c has found no moved rows. */
    atomic_bool has_stray_rows;           /* See stray.h. */
    /* For baseline_store_if_due: the fresh rows when it last looked and when it last stored, and
     * what it then knew of other tools. */
    atomic_uint_fast64_t baseline_seen, baseline_stored, baseline_foreign_version;
} follower;

/* `f` is zeroed. */
void follower_init(follower *f, resources *res, current_snapshot *current, bool rescuing);

/* ---- Refreshing ---- */

/* Which shards a refresh follows. Any other value is one shard's index. With a board, all but
 * FOLLOW_NONE also follow those that it has news of. */
enum { FOLLOW_ALL = UINT32_MAX, FOLLOW_NONE = UINT32_MAX - 1, FOLLOW_NEWS = UINT32_MAX - 2 };

typedef struct first_reads first_reads; /* opening.h */

/* The first refresh, of a handle whose catalog is that of the opening's latest version. */
STATUS follower_open(follower *f, first_reads *o, upw_error *err);
/* Brings the current snapshot up to date with the base table, and with those shards. */
STATUS follower_refresh(follower *f, uint32_t which, upw_error *err);
/* The same for one shard. On a remote store it mostly makes its requests without change_lock. */
STATUS follower_refresh_shard(follower *f, uint32_t shard_index, upw_error *err);
/* For a writer: follows that shard, and the base table only if the log or the board calls for it.
 * Unless it `insists`, it does nothing if the board has no news of the shard. */
STATUS follower_follow_log(follower *f, uint32_t shard_index, bool insists, upw_error *err);
/* R4: as follower_refresh, for a read. It gives the snapshot, which may be private. */
STATUS follower_refresh_for_read(follower *f, uint32_t which, snapshot **out, upw_error *err);

/* For a commit that is about to be published: its new fragments, with their indexes built. A
 * refresh that finds them in a version uses these views. Withdraw them with a count of 0. */
void follower_offer(follower *f, const view *views, size_t count);

/* ---- Refreshing if something has changed ---- */

/* The shards that a call needs to be up to date. They need not exist. Zeroed is all of them. */
typedef struct shard_choice {
    const lance_uuid *ids;
    size_t count;
} shard_choice;

/* The snapshot for a read, as fresh as read_consistency_ms asks. */
STATUS follower_for_read(follower *f, shard_choice shards, snapshot **out, upw_error *err);
/* The same if that takes no probe, and otherwise NULL. */
snapshot *follower_if_fresh(follower *f);
/* For a write, which needs the current snapshot, up to date whatever the options say. */
STATUS follower_for_write(follower *f, shard_choice shards, snapshot **out, upw_error *err);
/* The same, having looked at everything just now, announced or not. */
STATUS follower_latest(follower *f, snapshot **out, upw_error *err);
/* The catalog for a write. It looks for a new base version, but follows no WAL. */
STATUS follower_catalog(follower *f, catalog **out, upw_error *err);
/* The same for a read, so it may be as old as read_consistency_ms allows. */
STATUS follower_read_catalog(follower *f, catalog **out, upw_error *err);

/* Whether the base table may have a later version than `known`, the current snapshot's. A probe
 * that fails counts as a change, and the refresh then reports why. The second asks one of its
 * MANIFEST_QUICK_PROBES questions. */
bool follower_probe_base(follower *f, const manifest *known);
bool base_probe_finds_change(const resources *res, const manifest *known, size_t question);
/* Refreshes if so. Unlike follower_catalog it always looks. */
STATUS follower_catch_up_with_base(follower *f, upw_error *err);

/* ---- What the snapshot rests on ---- */

/* Whether a shard could appear that the snapshot does not have. */
bool may_gain_shards(const resources *res, const snapshot *s);

/* A version can be seen before it is durable, and its maker may have died. So call this before
 * storing rows that are stamped with the catalog's version, which they could otherwise outlive. */
STATUS follower_sync_version(follower *f, const catalog *c, upw_error *err);

/* For freshness.c and refresh.c. How often the base table's versions are listed, which covers what
 * manifest_probe can miss. */
static inline int64_t listing_interval_ns(const resources *res) {
    return (store_is_remote(res->store) ? 60 : 5) * NS_PER_SECOND;
}

static inline bool owes_a_refresh(const follower *f) {
    return f->refreshes_owed != f->refreshes_repaid;
}

static inline bool interval_has_passed(const resources *res, atomic_int_fast64_t *last_ns,
                                       int64_t interval_ns) {
    return steady_now(res) - atomic_load_explicit(last_ns, memory_order_relaxed) >= interval_ns;
}

#endif
