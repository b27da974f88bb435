/* Keeping a handle up to date with what other processes do.
 *
 * R1. The base table is read before the shards, and looked at again if any shard's manifest
 *     changed. So a generation is always in the base or in its shard, and no stale fresh row
 *     outranks a newer compacted one.
 * R2. A shard that this handle writes is not followed. Its manifest and the base table are looked
 *     at every check_ns, which is how soon a takeover is noticed. On a local disk a call also
 *     probes for another tool's commit, unless one did so in the last PROBE_NS.
 * R3. A retired shard (snapshot.h) is followed at most once in list_ns. */
#include "base/interrupt.h"
#include "lsm/apply.h"
#include "lsm/foreign_writes.h"
#include "lsm/read_ahead.h"
#include "lsm/state.h"
#include "lsm/stray.h"

#define CHECK_NS (100 * NS_PER_MS)
#define PROBE_NS (NS_PER_MS / 10)   /* Less than a commit takes to return, once it is visible. */
#define LIST_NS (5 * NS_PER_SECOND) /* Covers what manifest_probe can miss. */
#define REMOTE_LIST_NS (60 * NS_PER_SECOND)
enum { MOST_ATTEMPTS = 8, MOST_PASSES = 1000 };

/* On a remote store a check costs a round trip for each batch of shards. */
static int64_t check_ns(const table *t) {
    if (!store_is_remote(t->store)) return CHECK_NS;
    return REMOTE_CHECK_NS * MAX((t->owned_shards + SHARDS_AHEAD - 1) / SHARDS_AHEAD, 1);
}

static int64_t list_ns(const table *t) {
    return store_is_remote(t->store) ? REMOTE_LIST_NS : LIST_NS;
}

static bool is_due(table *t, atomic_int_fast64_t *last, int64_t interval_ns) {
    return t->env->steady_ns(t->env) - atomic_load_explicit(last, memory_order_relaxed) >=
           interval_ns;
}

static upw_status refresh_base(table *t, snapshot *d, bool insist, bool *changed, upw_error *err) {
    const manifest *known = d->catalog->manifest;
    *changed = false;
    if (!known) return UPW_OK;
    bool look = insist || is_due(t, &t->listed_ns, list_ns(t));
    if (!look) TRY(manifest_probe(t->store, known, &look, err));
    if (!look) return UPW_OK;
    t->listed_ns = t->env->steady_ns(t->env);
    manifest *latest;
    TRY(manifest_refresh(t->store, known, &latest, err));
    *changed = latest != known;
    upw_status rc = *changed ? draft_set_base(t, d, latest, err) : UPW_OK;
    manifest_unref(latest);
    return rc;
}

/* Whether a shard could appear that the snapshot does not have. */
static bool may_gain_shards(const table *t, const snapshot *s) {
    const sharding *spec = &s->catalog->sharding;
    if (table_is_scoped(t)) return false;
    if (spec->kind == SHARDING_UNSHARDED) return !snapshot_routed_shards(s);
    return spec->kind != SHARDING_BUCKET || !snapshot_can_route(s) ||
           snapshot_routed_shards(s) < spec->buckets;
}

bool table_writes_alone(const table *t, const snapshot *s) {
    return s->all_written_here && !may_gain_shards(t, s);
}

static upw_status discover_shards(table *t, snapshot *d, upw_error *err) {
    if (table_is_scoped(t)) return scope_add_shards(t, d, err);
    shard_list found = {0};
    upw_status rc = shards_list(t->store, d->mem_wal, &found, err);
    if (rc == UPW_OK && d->catalog->sharding.kind == SHARDING_UNSHARDED)
        rc = VEC_PUSH(found, ((shard_address){d->mem_wal, t->unsharded_id}), err);
    if (rc == UPW_OK) rc = draft_add_shards(d, found.at, found.count, err);
    d->shards_listed = true;
    mem_free(found.at);
    return rc;
}

static upw_status check_own_shard(table *t, shard *sh, shard_view *sv, read_ahead *ahead,
                                  upw_error *err) {
    store *source;
    bool changed;
    TRY(read_ahead_source(ahead, sh->position, &source, err));
    TRY(shard_manifest_probe(source, sh->address, sv->manifest_version, &changed, err));
    if (!changed) return UPW_OK;
    shard_manifest m;
    upw_error problem;
    upw_status rc = shard_load_own_manifest(t, sh, &m, &problem);
    if (rc == UPW_FENCED) shard_fail(t, sh, &problem);
    if (rc != UPW_OK) return rc == UPW_FENCED ? UPW_OK : error_copy(err, &problem);
    sv->manifest_version = m.version;
    sv->removed_through = m.removed_through;
    shard_manifest_free(&m);
    return UPW_OK;
}

/* Rows that were shown and never logged have killed others, which must come back. */
static upw_status check_own_shards(table *t, snapshot *d, upw_error *err) {
    read_ahead ahead = {t->store, d, true, (uint32_t)d->shards.count};
    bool any_unloaded = false;
    upw_status rc = UPW_OK;
    for (uint32_t i = 0; i < d->shards.count; i++) {
        if (!d->shards.at[i].written_here) continue;
        shard *sh = table_shard(t, i);
        if (!sh->must_reload) CHECK(check_own_shard(t, sh, &d->shards.at[i], &ahead, err));
        if (!sh->must_reload) continue;
        draft_unload(d, i);
        any_unloaded = true;
    }
    if (any_unloaded) rc = draft_load_base(t, d, err);
done:
    read_ahead_free(&ahead);
    return rc;
}

static upw_status follow_shards(table *t, snapshot *d, uint32_t scope, follow_result *all,
                                upw_error *err) {
    if (scope == SCOPE_ALL && (may_gain_shards(t, d) || !d->shards_listed))
        TRY(discover_shards(t, d, err));
    read_ahead ahead = {t->store, d, false, scope == SCOPE_ALL ? (uint32_t)d->shards.count : 0};
    bool retired_too = scope != SCOPE_ALL || is_due(t, &t->retired_ns, list_ns(t));
    if (scope == SCOPE_ALL && retired_too) t->retired_ns = t->env->steady_ns(t->env);
    upw_status rc = UPW_OK;
    for (uint32_t i = 0; i < d->shards.count; i++) {
        if (d->shards.at[i].written_here || (scope != SCOPE_ALL && scope != i)) continue;
        if (shard_is_retired(&d->shards.at[i]) && !retired_too) continue;
        follow_result one = {all->dates};
        store *source;
        CHECK(read_ahead_source(&ahead, i, &source, err));
        CHECK(draft_follow(t, d, i, source, &one, err));
        all->manifest_changed |= one.manifest_changed;
        all->needs_base |= one.needs_base;
    }
done:
    read_ahead_free(&ahead);
    return rc;
}

static upw_status follow_until_settled(table *t, snapshot *d, uint32_t scope, row_dates *dates,
                                       upw_error *err) {
    for (int pass = 0; pass < MOST_PASSES; pass++) {
        follow_result result = {dates};
        bool changed;
        if (d->catalog->has_spec) TRY(follow_shards(t, d, scope, &result, err));
        if (!result.manifest_changed && !result.needs_base) return UPW_OK;
        TRY(refresh_base(t, d, result.needs_base, &changed, err));
        if (!changed && result.needs_base)
            return FAIL(err, UPW_CORRUPT,
                        "the fresh tier has rows of a later version than the base table's latest; "
                        "a file is missing from _versions");
        if (!changed) return UPW_OK;
    }
    return FAIL(err, UPW_CONFLICT, "the table keeps changing faster than it can be read");
}

static upw_status refresh_draft(table *t, snapshot *d, void *context, upw_error *err) {
    uint32_t scope = *(const uint32_t *)context;
    bool changed;
    TRY(store_confirm(t->store, err));
    if (!t->options.version) TRY(refresh_base(t, d, false, &changed, err));
    if (!d->base_count && d->catalog->manifest) TRY(draft_load_base(t, d, err));
    if (t->options.version) return UPW_OK;
    if (scope >= SCOPE_OWNED || t->unsettled_failures) TRY(check_own_shards(t, d, err));
    row_dates dates = {0};
    upw_status rc = follow_until_settled(t, d, scope, &dates, err);
    if (rc == UPW_OK) rc = draft_apply_foreign_writes(t, d, t->current, &dates, err);
    mem_free(dates.runs.at);
    TRY(rc);
    return catalogs_route_alike(t->current->catalog, d->catalog)
               ? UPW_OK
               : table_heed_stray_rows(t, d->catalog, err);
}

upw_status table_refresh(table *t, uint32_t scope, upw_error *err) {
    int64_t started = t->env->steady_ns(t->env);
    unsigned failures = t->unsettled_failures;
    upw_status rc = UPW_NOT_FOUND;
    /* A file may be cleaned up between the reading of its name and of its bytes. */
    for (int attempt = 0; attempt < MOST_ATTEMPTS && rc == UPW_NOT_FOUND; attempt++)
        rc = table_edit(t, refresh_draft, &scope, err);
    /* A narrower scope may have passed over the shard whose WAL has to be followed. */
    if (rc == UPW_OK && failures && scope == SCOPE_ALL)
        atomic_compare_exchange_strong(&t->unsettled_failures, &failures, 0);
    if (rc == UPW_OK && scope >= SCOPE_OWNED) t->checked_ns = started;
    if (rc == UPW_OK && scope == SCOPE_ALL) t->followed_ns = started;
    return rc;
}

static upw_status shard_has_news(table *t, shard_address where, const shard_view *sv, bool *news,
                                 upw_error *err) {
    *news = !sv->loaded;
    if (!*news && !sv->written_here)
        TRY(store_exists(t->store, wal_entry_path(where, sv->next_position).text, news, err));
    return *news ? UPW_OK : shard_manifest_probe(t->store, where, sv->manifest_version, news, err);
}

typedef enum { LOOK_AT_OTHERS = 1, LOOK_AT_OWN = 2 } looked_at;

typedef struct inquiry {
    table *table;
    const snapshot *snapshot;
    unsigned shards; /* Of looked_at. */
    atomic_bool news;
} inquiry;

static upw_status gained_shards(table *t, const snapshot *s, bool *news, upw_error *err) {
    shard_list found = {0};
    TRY(shards_list(t->store, s->mem_wal, &found, err));
    for (size_t i = 0; i < found.count; i++) *news |= snapshot_shard(s, found.at[i].id) == NO_SHARD;
    mem_free(found.at);
    return UPW_OK;
}

/* The questions are one for each shard, and then these. They may be asked in any order: what is
 * unchanged when it is asked about was unchanged when the first was. */
enum { ASK_FOR_SHARDS, ASK_BASE, ASK_STORE, LAST_QUESTIONS };

static upw_status ask(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    inquiry *q = context;
    table *t = q->table;
    const snapshot *s = q->snapshot;
    const catalog *c = s->catalog;
    bool news = false;
    if (q->news) return UPW_OK;
    if (index < s->shards.count) {
        const shard_view *sv = &s->shards.at[index];
        if (c->has_spec && q->shards & (sv->written_here ? LOOK_AT_OWN : LOOK_AT_OTHERS) &&
            !shard_is_retired(sv))
            TRY(shard_has_news(t, snapshot_address(s, sv), sv, &news, err));
    } else if (index == s->shards.count + ASK_FOR_SHARDS) {
        if (c->has_spec && q->shards & LOOK_AT_OTHERS && may_gain_shards(t, s))
            TRY(gained_shards(t, s, &news, err));
    } else if (index == s->shards.count + ASK_STORE) {
        TRY(store_confirm(t->store, err));
    } else if (c->manifest && !(news = is_due(t, &t->listed_ns, list_ns(t)))) {
        TRY(manifest_probe(t->store, c->manifest, &news, err));
    }
    if (news) q->news = true;
    return UPW_OK;
}

/* Looks at the store without a lock, since there is usually nothing new. */
static upw_status has_news(table *t, const snapshot *s, unsigned shards, bool *news,
                           upw_error *err) {
    inquiry q = {t, s, shards};
    TRY(parallel_for(store_concurrency(t->store), s->shards.count + LAST_QUESTIONS, ask, &q, err));
    *news = q.news;
    return UPW_OK;
}

static upw_status look(table *t, snapshot *s, bool own_too, snapshot **out, upw_error *err) {
    int64_t started = t->env->steady_ns(t->env);
    bool news = !s->whole || t->unsettled_failures;
    upw_status rc =
        news ? UPW_OK : has_news(t, s, LOOK_AT_OTHERS | (own_too ? LOOK_AT_OWN : 0), &news, err);
    if (rc == UPW_OK && !news) {
        t->followed_ns = started;
        if (own_too) t->checked_ns = started;
        *out = s;
        return UPW_OK;
    }
    snapshot_unref(s);
    TRY(rc);
    TRY(table_refresh(t, SCOPE_ALL, err));
    *out = table_current(t);
    return UPW_OK;
}

/* Another thread's change may leave a shard unloaded, and such a snapshot is not for reading. */
static upw_status look_until_whole(table *t, snapshot *s, bool own_too, snapshot **out,
                                   upw_error *err) {
    for (;;) {
        TRY(look(t, s, own_too, &s, err));
        if (s->whole) break;
    }
    *out = s;
    return UPW_OK;
}

/* See R2. A probe that fails counts as news, and the refresh then reports why. */
static bool base_has_moved(table *t) {
    int64_t interval = MAX(PROBE_NS, t->options.read_consistency_ms * NS_PER_MS);
    if (store_is_remote(t->store) || !is_due(t, &t->probed_ns, interval)) return false;
    int64_t started = t->env->steady_ns(t->env);
    bool changed;
    if (store_confirm(t->store, NULL) != UPW_OK) return true;
    if (table_probe_base(t, NULL, NULL, &changed, NULL) != UPW_OK || changed) return true;
    t->probed_ns = started;
    return false;
}

upw_status table_snapshot(table *t, snapshot **out, upw_error *err) {
    if (UNLIKELY(store_is_remote(t->store) && store_is_crowded(t->store)) &&
        table_edit(t, draft_reopen_base, NULL, NULL) != UPW_OK)
        table_log(t, UPW_LOG_INFO, "the cache stays over its size for now");
    snapshot *s = table_current(t);
    int64_t interval = t->options.read_consistency_ms * NS_PER_MS;
    bool alone = table_writes_alone(t, s);
    if (alone) interval = MAX(interval, check_ns(t));
    bool moved = alone && !t->options.version && base_has_moved(t);
    bool recent = interval && !moved && s->whole && !t->unsettled_failures &&
                  !is_due(t, &t->followed_ns, interval);
    if (t->options.version || recent) {
        *out = s;
        return UPW_OK;
    }
    return look_until_whole(t, s, moved || is_due(t, &t->checked_ns, check_ns(t)), out, err);
}

upw_status table_snapshot_latest(table *t, snapshot **out, upw_error *err) {
    if (t->options.version) return table_snapshot(t, out, err);
    return look_until_whole(t, table_current(t), true, out, err);
}

/* Writes wait for a refresh, so round trips are spent on one only if there is news. */
static upw_status check_remotely(table *t, bool *news, upw_error *err) {
    int64_t started = t->env->steady_ns(t->env);
    snapshot *s = table_current(t);
    upw_status rc = has_news(t, s, LOOK_AT_OWN, news, err);
    snapshot_unref(s);
    if (rc == UPW_OK && !*news) t->checked_ns = started;
    return rc;
}

static catalog *current_catalog(table *t) {
    mutex_lock(&t->state_lock);
    catalog *c = catalog_ref(t->current->catalog);
    mutex_unlock(&t->state_lock);
    return c;
}

typedef struct base_probe {
    table *table;
    const manifest *known;
    parallel_task *beside;
    void *context;
    upw_status outcome; /* Of `beside`. */
    upw_error problem;
    atomic_bool changed;
} base_probe;

/* A probe that fails counts as news, and the refresh then reports why. */
static upw_status probe_or_run(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)err;
    base_probe *p = context;
    bool changed = false;
    if (index == MANIFEST_QUICK_PROBES)
        p->outcome = p->beside(p->context, 0, thread, &p->problem);
    else if (manifest_quick_probe(p->table->store, p->known, index, &changed, NULL) != UPW_OK ||
             changed)
        p->changed = true;
    return UPW_OK;
}

upw_status table_probe_base(table *t, parallel_task *beside, void *context, bool *changed,
                            upw_error *err) {
    catalog *c = current_catalog(t);
    base_probe p = {t, c->manifest, beside, context, UPW_OK};
    size_t count = MANIFEST_QUICK_PROBES + (beside != NULL);
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0});
    upw_status rc = parallel_for(MIN(store_concurrency(t->store), (unsigned)count), count,
                                 probe_or_run, &p, err);
    interrupt_swap(suspended);
    catalog_unref(c);
    TRY(rc);
    *changed = p.changed;
    return p.outcome == UPW_OK ? UPW_OK : error_copy(err, &p.problem);
}

upw_status table_catch_up_with_base(table *t, upw_error *err) {
    bool changed;
    TRY(table_probe_base(t, NULL, NULL, &changed, err));
    return changed ? table_refresh(t, SCOPE_OWNED, err) : UPW_OK;
}

upw_status table_catalog(table *t, catalog **out, upw_error *err) {
    bool due = !t->options.version &&
               (!t->owned_shards || is_due(t, &t->checked_ns, check_ns(t)) || base_has_moved(t));
    if (due && store_is_remote(t->store) && !t->unsettled_failures)
        TRY(check_remotely(t, &due, err));
    if (due) TRY(table_refresh(t, SCOPE_OWNED, err));
    *out = current_catalog(t);
    return UPW_OK;
}

upw_status table_catalog_to_read(table *t, catalog **out, upw_error *err) {
    if (t->unsettled_failures ||
        is_due(t, &t->checked_ns, t->options.read_consistency_ms * NS_PER_MS))
        return table_catalog(t, out, err);
    *out = current_catalog(t);
    return UPW_OK;
}
