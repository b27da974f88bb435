#include "table/placed_write.h"

#include "base/interrupt.h"
#include "commit/compact.h"
#include "shard/placement.h"
#include "snapshot/tally.h"

enum { MAX_PLACEMENTS = 16 };

upw_status take_key_turns(table *t, uint64_t classes, turn_set *out, upw_error *err) {
    for (; classes; classes &= classes - 1)
        turn_set_add(out, TURN_KEYS + (unsigned)__builtin_ctzll(classes));
    return turn_set_take(&t->shards.turns, out, err);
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
    size_t marked = 0;
    while (counts->marked && marked < deletions->count && counts->marked[deletions->rows[marked]])
        marked++;
    tally t = {s};
    upw_status rc = tally_add(&t, &p->keys, deletions->count, marked, counts, err);
    tally_free(&t);
    return rc;
}

/* Splits the write, unless some shard is in the way. Then it checkpoints those instead. */
static upw_status split_or_clear_the_way(table *t, split_write *w, placement *p, const snapshot *s,
                                         row_changes changes, upw_error *err) {
    TRY(catalog_require_same_spec(changes.catalog, s->catalog, err));
    if (changes.catalog->version < s->schema_since)
        return FAIL(err, UPW_CONFLICT, "the table's columns changed during the write");
    TRY(split_write_require_unchanged(w, s, err));
    changes.catalog = s->catalog; /* K3 */
    TRY(placement_plan(p, &t->shards, s, &changes, err));
    if (p->is_blocked) return checkpoint_shards(&t->committer, s, p->in_the_way, err);
    if (w->counts && changes.deletions.count) {
        TRY(count_from_snapshot(p, s, &changes.deletions, w->counts, err));
        w->counts = NULL;
    }
    return split_write_init(w, &changes, p->shards, err);
}

static upw_status log_placement(table *t, split_write *w, placement *p, const turn_set *key_turns,
                                const row_changes *changes, upw_error *err) {
    catalog *seen = NULL; /* The write borrows it. */
    upw_status rc;
    w->no_wait = false; /* Other processes see only what is logged. */
    int attempts = 0;
    do {
        if (attempts++ == MAX_PLACEMENTS)
            CHECK(FAIL(err, UPW_CONFLICT, "other writers keep moving these keys between shards"));
        snapshot *s;
        CHECK(follower_for_write(&t->follower, (shard_choice){0}, &s, err));
        catalog_unref(seen);
        seen = catalog_ref(s->catalog);
        rc = split_or_clear_the_way(t, w, p, s, *changes, err);
        snapshot_unref(s); /* So that the write need not copy it. */
        CHECK(rc);
    } while (p->is_blocked);
    CHECK(split_write_log(w, err));
    if (w->sub_batch_count && !turn_set_is_intact(&t->shards.turns, key_turns))
        yield_to_rivals(t, p);
done:
    catalog_unref(seen);
    return rc;
}

upw_status place_and_log(table *t, split_write *w, const turn_set *key_turns,
                         const row_changes *changes, upw_error *err) {
    placement p = {0};
    upw_status rc = placement_init(&p, changes, err);
    if (rc == UPW_OK) rc = log_placement(t, w, &p, key_turns, changes, err);
    placement_free(&p);
    return rc;
}

upw_status placed_write(table *t, const row_changes *changes, log_options options, uint64_t *ticket,
                        upw_error *err) {
    placement p = {0};
    turn_set key_turns = {0};
    split_write w = split_write_of(&t->shards, changes->catalog, options);
    uint64_t classes = 0;
    upw_status rc;
    CHECK(placement_init(&p, changes, err));
    classes = key_classes_of(&p.keys);
    CHECK(keys_lock_in_handle(&t->shards.key_locks, &classes, err));
    CHECK(take_key_turns(t, classes, &key_turns, err));
    CHECK(log_placement(t, &w, &p, &key_turns, changes, err));
    if (ticket) *ticket = w.ticket;
done:
    split_write_free(&w);
    turn_set_release(&t->shards.turns, &key_turns);
    keys_unlock_in_handle(&t->shards.key_locks, classes);
    placement_free(&p);
    return rc;
}
