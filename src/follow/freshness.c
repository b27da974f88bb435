/* Deciding whether a call needs a refresh, by probes that take no lock. follower.h has the rules.
 */
#include "base/interrupt.h"
#include "base/parallel.h"
#include "follow/base_views.h"
#include "follow/read_ahead.h"
#include "snapshot/draft.h"
#include "wal/files.h"

#define CHECK_NS (100 * NS_PER_MS)
#define PROBE_NS (NS_PER_MS / 10) /* Less than a commit takes to return, once it is visible. */

/* R2. On a remote store a check costs a round trip for each batch of shards. */
static int64_t check_interval_ns(const follower *f) {
    if (!store_is_remote(f->res->store)) return CHECK_NS;
    return REMOTE_CHECK_NS * MAX((f->current->claimed_shards + SHARDS_AHEAD - 1) / SHARDS_AHEAD, 1);
}

static int64_t allowed_staleness_ns(const follower *f) {
    return f->res->options.read_consistency_ms * NS_PER_MS;
}

/* Say that a read has just seen a private snapshot, which is newer than the current one. A look
 * that began before that cannot vouch for the current one, or the next read would go back in time.
 */
static bool is_due(follower *f, atomic_int_fast64_t *last_ns, int64_t interval_ns) {
    return interval_has_passed(f->res, last_ns, interval_ns) || *last_ns <= f->private_ns;
}

/* ---- The base table alone ---- */

bool base_probe_finds_change(const resources *res, const manifest *known, size_t question) {
    bool changed = false;
    return manifest_quick_probe(res->store, known, question, &changed, NULL) != UPW_OK || changed;
}

typedef struct base_probe {
    const resources *res;
    const manifest *known;
    atomic_bool changed;
} base_probe;

static upw_status probe_base_once(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread, (void)err;
    base_probe *p = context;
    if (base_probe_finds_change(p->res, p->known, index)) p->changed = true;
    return UPW_OK;
}

static bool base_has_changed(const resources *res, const manifest *known) {
    base_probe p = {res, known};
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0});
    upw_status rc = parallel_for(store_concurrency(res->store), MANIFEST_QUICK_PROBES,
                                 probe_base_once, &p, NULL);
    interrupt_swap(suspended);
    return rc != UPW_OK || p.changed;
}

bool follower_probe_base(follower *f, const manifest *known) {
    int64_t started_ns = steady_now(f->res);
    if (base_has_changed(f->res, known)) return true;
    f->probed_ns = started_ns;
    return false;
}

static bool current_base_has_changed(follower *f) {
    catalog *c = current_catalog(f->current);
    bool changed = follower_probe_base(f, c->manifest);
    catalog_unref(c);
    return changed;
}

upw_status follower_catch_up_with_base(follower *f, upw_error *err) {
    return current_base_has_changed(f) ? follower_refresh(f, FOLLOW_NONE, err) : UPW_OK;
}

/* R2's probe on a local disk. */
static bool base_has_moved(follower *f) {
    resources *res = f->res;
    if (store_is_remote(res->store) ||
        !is_due(f, &f->probed_ns, MAX(PROBE_NS, allowed_staleness_ns(f))))
        return false;
    return store_confirm(res->store, NULL) != UPW_OK || current_base_has_changed(f);
}

/* ---- The shards too ---- */

enum { PROBE_OTHERS = 1, PROBE_OWN = 2 };

typedef struct table_probe {
    follower *follower;
    const snapshot *snapshot;
    unsigned shards; /* Those flags. */
    atomic_bool changed;
} table_probe;

static upw_status probe_shard(store *st, shard_address where, const shard_view *sv, bool *changed,
                              upw_error *err) {
    *changed = !sv->loaded;
    if (!*changed && !sv->writer)
        TRY(wal_has_entry(st, where, sv->log.next_position, changed, err));
    return *changed ? UPW_OK : shard_manifest_probe(st, where, sv->manifest_version, changed, err);
}

static upw_status gained_shards(store *st, const snapshot *s, bool *changed, upw_error *err) {
    shard_list found = {0};
    TRY(list_shards(st, s->mem_wal, &found, err));
    for (size_t i = 0; i < found.count; i++)
        *changed |= snapshot_shard(s, found.at[i].id) == NO_SHARD;
    mem_free(found.at);
    return UPW_OK;
}

/* The questions are one for each shard, and then these. They may be asked in any order: what is
 * unchanged when it is asked about was unchanged when the first was. */
enum { PROBE_FOR_SHARDS, PROBE_BASE, PROBE_STORE, TABLE_PROBES };

static upw_status ask(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    table_probe *q = context;
    follower *f = q->follower;
    resources *res = f->res;
    const snapshot *s = q->snapshot;
    const catalog *c = s->catalog;
    bool changed = false;
    if (q->changed) return UPW_OK;
    if (index < s->shards.count) {
        const shard_view *sv = &s->shards.at[index];
        if (c->has_spec && q->shards & (sv->writer ? PROBE_OWN : PROBE_OTHERS) &&
            !shard_is_retired(sv))
            TRY(probe_shard(res->store, snapshot_address(s, sv), sv, &changed, err));
    } else if (index == s->shards.count + PROBE_FOR_SHARDS) {
        if (c->has_spec && q->shards & PROBE_OTHERS && may_gain_shards(res, s))
            TRY(gained_shards(res->store, s, &changed, err));
    } else if (index == s->shards.count + PROBE_STORE) {
        TRY(store_confirm(res->store, err));
    } else if (c->manifest &&
               !(changed = interval_has_passed(res, &f->listed_ns, listing_interval_ns(res)))) {
        TRY(manifest_probe(res->store, c->manifest, &changed, err));
    }
    if (changed) q->changed = true;
    return UPW_OK;
}

static upw_status probe_table(follower *f, const snapshot *s, unsigned shards, bool *changed,
                              upw_error *err) {
    int64_t started_ns = steady_now(f->res);
    table_probe q = {f, s, shards};
    TRY(parallel_for(store_concurrency(f->res->store), s->shards.count + TABLE_PROBES, ask, &q,
                     err));
    *changed = q.changed;
    if (!*changed && shards & PROBE_OTHERS) f->followed_ns = started_ns;
    if (!*changed && shards & PROBE_OWN) f->checked_ns = started_ns;
    return UPW_OK;
}

/* ---- Snapshots ---- */

typedef enum { FOR_A_READ, FOR_A_WRITE } purpose;

static upw_status refresh_for(follower *f, purpose why, uint32_t which, snapshot **out,
                              upw_error *err) {
    if (why == FOR_A_READ) return follower_refresh_for_read(f, which, out, err);
    TRY(follower_refresh(f, which, err));
    *out = current_get(f->current);
    return UPW_OK;
}

/* Takes ownership of `s`, and gives it back unless something has changed. */
static upw_status look(follower *f, purpose why, snapshot *s, bool own_too, snapshot **out,
                       upw_error *err) {
    bool changed = !s->fully_loaded || owes_a_refresh(f);
    upw_status rc =
        changed ? UPW_OK
                : probe_table(f, s, PROBE_OTHERS | (own_too ? PROBE_OWN : 0), &changed, err);
    /* Another thread's change may unload a shard again, and such a snapshot is not for reading. */
    while (rc == UPW_OK && changed) {
        snapshot_unref(s);
        s = NULL;
        rc = refresh_for(f, why, FOLLOW_ALL, &s, err);
        changed = rc == UPW_OK && !s->fully_loaded;
    }
    if (rc == UPW_OK)
        *out = s;
    else
        snapshot_unref(s);
    return rc;
}

/* A remote store's cache cannot drop what an open fragment has read, so they are opened anew. */
static void relieve_cache(follower *f) {
    snapshot_edit edit;
    upw_status rc = checked_try(&f->current->change_lock)
                        ? edit_begin_locked(f->current, &edit, NULL)
                        : UPW_BUSY;
    if (rc == UPW_OK) rc = edit_finish(&edit, draft_reopen_base(f->res, edit.draft, NULL), NULL);
    if (rc != UPW_OK) log_message(f->res, UPW_LOG_INFO, "the cache stays over its size for now");
}

static upw_status fresh_enough(follower *f, purpose why, snapshot **out, upw_error *err) {
    resources *res = f->res;
    if (UNLIKELY(store_is_remote(res->store) && store_is_crowded(res->store))) relieve_cache(f);
    snapshot *s = current_get(f->current);
    bool alone = writes_alone(res, s);
    int64_t interval_ns = MAX(allowed_staleness_ns(f), alone ? check_interval_ns(f) : 0);
    bool moved = alone && !res->options.version && base_has_moved(f);
    bool recent = interval_ns && !moved && s->fully_loaded && !owes_a_refresh(f) &&
                  !is_due(f, &f->followed_ns, interval_ns);
    if (res->options.version || recent) {
        *out = s;
        return UPW_OK;
    }
    return look(f, why, s, alone || is_due(f, &f->checked_ns, check_interval_ns(f)), out, err);
}

upw_status follower_for_read(follower *f, snapshot **out, upw_error *err) {
    return fresh_enough(f, FOR_A_READ, out, err);
}

upw_status follower_for_write(follower *f, snapshot **out, upw_error *err) {
    return fresh_enough(f, FOR_A_WRITE, out, err);
}

upw_status follower_latest(follower *f, snapshot **out, upw_error *err) {
    if (f->res->options.version) return follower_for_write(f, out, err);
    return look(f, FOR_A_WRITE, current_get(f->current), true, out, err);
}

/* ---- Catalogs ---- */

static upw_status fresh_catalog(follower *f, purpose why, catalog **out, upw_error *err) {
    bool due = !f->res->options.version &&
               (!f->current->claimed_shards || is_due(f, &f->checked_ns, check_interval_ns(f)) ||
                base_has_moved(f));
    snapshot *s;
    if (due && !owes_a_refresh(f)) {
        s = current_get(f->current);
        upw_status rc = probe_table(f, s, PROBE_OWN, &due, err);
        snapshot_unref(s);
        TRY(rc);
    }
    if (!due) {
        *out = current_catalog(f->current);
        return UPW_OK;
    }
    TRY(refresh_for(f, why, FOLLOW_NONE, &s, err));
    *out = catalog_ref(s->catalog);
    snapshot_unref(s);
    return UPW_OK;
}

upw_status follower_catalog(follower *f, catalog **out, upw_error *err) {
    return fresh_catalog(f, FOR_A_WRITE, out, err);
}

upw_status follower_read_catalog(follower *f, catalog **out, upw_error *err) {
    if (owes_a_refresh(f) || is_due(f, &f->checked_ns, allowed_staleness_ns(f)))
        return fresh_catalog(f, FOR_A_READ, out, err);
    *out = current_catalog(f->current);
    return UPW_OK;
}
