#include "table/placed_write.h"

#include "base/interrupt.h"
#include "commit/compact.h"
#include "shard/placement.h"
#include "shard/split_write.h"

enum { MAX_PLACEMENTS = 16 };

upw_status guard_keys(table *t, key_guard *g, snapshot **out, upw_error *err) {
    snapshot *known = current_get(&t->current);
    g->has_rivals = !writes_alone(&t->res, known);
    snapshot_unref(known);
    g->locked = 0;
    g->since_ns = steady_now(&t->res);
    if (g->has_rivals) TRY(keys_lock_in_store(&t->res, g->classes, &g->locked, err));
    return g->has_rivals && t->res.options.read_consistency_ms
               ? follower_latest(&t->follower, out, err)
               : follower_for_write(&t->follower, out, err);
}

/* Whether another handle may have written the keys after all: some had no lock, or this one has
 * held them for so long that a handle which takes over may have gone on without. */
static bool guard_is_doubtful(const table *t, const key_guard *g) {
    int64_t held_ms = (steady_now(&t->res) - g->since_ns) / NS_PER_MS;
    return g->has_rivals && (g->locked != g->classes || held_ms >= KEY_LOCK_PATIENCE_MS / 2);
}

void unguard_keys(table *t, key_guard *g) {
    keys_unlock_in_store(&t->res, g->locked);
    g->locked = 0;
}

/* K4. The write stands whatever happens here, and a later compaction leaves one row too. */
static void yield_to_rivals(table *t, placement *p) {
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0});
    snapshot *s = NULL;
    upw_error problem;
    upw_status rc = follower_latest(&t->follower, &s, &problem);
    if (rc == UPW_OK) rc = placement_find_rivals(p, s, &problem);
    if (rc == UPW_OK && p->is_blocked)
        rc = checkpoint_shards(&t->committer, s, p->in_the_way, &problem);
    if (rc != UPW_OK)
        log_message(&t->res, UPW_LOG_WARNING,
                    "if another writer has just put one of these keys in another shard, both rows "
                    "show until the next checkpoint: %s",
                    problem.message);
    snapshot_unref(s);
    interrupt_swap(suspended);
}

/* A placement logs only the last row of each key, so the shards would miss a deletion that an
 * upsert follows. The keys are locked, though, and the snapshot tells what each row does. */
static upw_status count_from_snapshot(const placement *p, const snapshot *s,
                                      const row_list *deletions, write_counts *counts,
                                      upw_error *err) {
    seen_keys seen = {0};
    uint32_t *earlier = NULL;
    found_row *found = NULL;
    upw_status rc;
    *counts = (write_counts){counts->marked};
    CHECK(ALLOC(earlier, p->keys.count, err));
    CHECK(ALLOC(found, p->keys.count, err));
    CHECK(seen_keys_add(&seen, s->catalog, &p->keys, earlier, err));
    CHECK(snapshot_find(s, &p->keys, NULL, found, err));
    for (size_t i = 0; i < p->keys.count; i++) {
        bool live = earlier[i] == NOT_SEEN ? found[i].state == UPW_KEY_LIVE
                                           : earlier[i] >= deletions->count;
        if (i >= deletions->count)
            counts->inserted += !live;
        else if (counts->marked && counts->marked[deletions->rows[i]])
            counts->marked_live += live;
        else
            counts->deleted += live;
    }
done:
    seen_keys_free(&seen);
    mem_free(earlier);
    mem_free(found);
    return rc;
}

/* Commits if every shard of the write is claimed and no other is in the way. Otherwise it sees to
 * that, and clears `*made`. Either way it lets go of the guard, and of the snapshot. */
static upw_status place_and_commit(table *t, split_write *w, placement *p, key_guard *g,
                                   const snapshot *s, row_changes changes, bool *made,
                                   upw_error *err) {

    bool looks_again = false;
    catalog *seen = catalog_ref(s->catalog);
    upw_status rc;
    *made = false;
    CHECK(catalog_require_same_spec(changes.catalog, seen, err));
    if (changes.catalog->version < s->schema_since)
        CHECK(FAIL(err, UPW_CONFLICT, "the table's columns changed during the write"));
    changes.catalog = seen;       /* K3 */
    w->no_wait &= !g->has_rivals; /* Rivals see only what is logged. */
    CHECK(placement_plan(p, &t->shards, s, &changes, err));
    if (w->counts && changes.deletions.count) {
        CHECK(count_from_snapshot(p, s, &changes.deletions, w->counts, err));
        w->counts = NULL;
    }
    CHECK(split_write_init(w, &changes, p->shards, err));
    if (p->is_blocked || !split_write_has_claims(w)) {
        unguard_keys(t, g); /* The writer of a shard that this waits for may need them. */
        CHECK(split_write_claim(w, err));
        if (p->is_blocked) rc = checkpoint_shards(&t->committer, s, p->in_the_way, err);
        goto done;
    }
    snapshot_unref(s); /* So that the write need not copy it. */
    s = NULL;
    CHECK(split_write_commit(w, err));
    *made = true;
    looks_again = w->part_count && guard_is_doubtful(t, g);
done:
    unguard_keys(t, g);
    snapshot_unref(s);
    if (looks_again) yield_to_rivals(t, p);
    split_write_free(w);
    catalog_unref(seen);
    return rc;
}

upw_status placed_write(table *t, const row_changes *changes, log_options options, uint64_t *ticket,
                        upw_error *err) {
    placement p = {0};
    upw_status rc = placement_init(&p, changes, err);
    key_guard guard = {rc == UPW_OK ? key_classes_of(&p.keys) : 0};
    if (rc == UPW_OK) rc = keys_lock_in_handle(&t->shards.key_locks, &guard.classes, err);
    bool made = false;
    for (int attempt = 0; rc == UPW_OK && !made; attempt++) {
        if (attempt == MAX_PLACEMENTS)
            CHECK(FAIL(err, UPW_CONFLICT, "other writers keep moving these keys between shards"));
        snapshot *s;
        split_write w = split_write_of(&t->shards, changes->catalog, options);
        CHECK(guard_keys(t, &guard, &s, err));
        CHECK(place_and_commit(t, &w, &p, &guard, s, *changes, &made, err));
        if (made && ticket) *ticket = w.ticket;
    }
done:
    unguard_keys(t, &guard);
    keys_unlock_in_handle(&t->shards.key_locks, guard.classes);
    placement_free(&p);
    return rc;
}

upw_status placed_write_modified(table *t, key_guard *g, const snapshot *s,
                                 const row_changes *changes, log_options options, uint64_t *ticket,
                                 upw_error *err) {
    placement p = {0};
    split_write w = split_write_of(&t->shards, s->catalog, options);
    w.read_old_rows = true;
    bool made = false;
    upw_status rc = placement_init(&p, changes, err);
    if (rc == UPW_OK) {
        rc = place_and_commit(t, &w, &p, g, s, *changes, &made, err);
    } else {
        unguard_keys(t, g);
        snapshot_unref(s);
    }
    placement_free(&p);
    TRY(rc);
    if (!made) return FAIL(err, UPW_CONFLICT, "the write reached a shard that it had not read");
    if (ticket) *ticket = w.ticket;
    return UPW_OK;
}
