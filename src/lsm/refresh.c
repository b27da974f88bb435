/* Keeping a handle up to date with what other processes do.
 *
 * R1. The base table is read before the shards, and looked at again if any shard's manifest
 *     changed. So a generation is always in the base or in its shard, and no stale fresh row
 *     outranks a newer compacted one.
 * R2. A shard that this handle writes is not followed. Its manifest and the base table are looked
 *     at every CHECK_NS, which is how soon a takeover or a foreign commit is noticed. */
#include "lsm/apply.h"
#include "lsm/state.h"

#define CHECK_NS (100 * NS_PER_MS)
#define LIST_NS (5 * NS_PER_SECOND) /* Covers what manifest_probe can miss. */
enum { MOST_ATTEMPTS = 8, MOST_PASSES = 1000 };

static bool is_due(table *t, atomic_int_fast64_t *last, int64_t interval_ns) {
    return t->env->steady_ns(t->env) - atomic_load_explicit(last, memory_order_relaxed) >=
           interval_ns;
}

static upw_status refresh_base(table *t, snapshot *d, bool insist, bool *changed, upw_error *err) {
    const manifest *known = d->catalog->manifest;
    *changed = false;
    if (!known) return UPW_OK;
    bool look = insist || is_due(t, &t->listed_ns, LIST_NS);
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
    if (spec->kind == SHARDING_UNSHARDED) return !s->shards.count;
    return spec->kind != SHARDING_BUCKET || !snapshot_can_route(s) ||
           s->shards.count < spec->buckets;
}

static upw_status discover_shards(table *t, snapshot *d, upw_error *err) {
    if (table_is_scoped(t)) return scope_add_shards(t, d, err);
    shard_list found = {0};
    upw_status rc = shards_list(t->store, &found, err);
    if (rc == UPW_OK && d->catalog->sharding.kind == SHARDING_UNSHARDED)
        rc = VEC_PUSH(found, shard_id_unsharded(), err);
    if (rc == UPW_OK) rc = draft_add_shards(d, found.at, found.count, err);
    d->shards_listed = true;
    mem_free(found.at);
    return rc;
}

static upw_status check_own_shard(table *t, shard *sh, shard_view *sv, upw_error *err) {
    bool changed;
    TRY(shard_manifest_probe(t->store, sv->id, sv->manifest_version, &changed, err));
    if (!changed) return UPW_OK;
    shard_manifest m;
    upw_error problem;
    upw_status rc = shard_load_own_manifest(t, sh, &m, &problem);
    if (rc == UPW_FENCED) shard_fail(t, sh, &problem);
    if (rc != UPW_OK) return rc == UPW_FENCED ? UPW_OK : error_copy(err, &problem);
    sv->manifest_version = m.version;
    shard_manifest_free(&m);
    return UPW_OK;
}

/* Rows that were shown and never logged have killed others, which must come back. */
static upw_status check_own_shards(table *t, snapshot *d, upw_error *err) {
    bool any_unloaded = false;
    for (uint32_t i = 0; i < d->shards.count; i++) {
        if (!d->shards.at[i].written_here) continue;
        shard *sh = table_shard(t, i);
        if (!sh->must_reload) TRY(check_own_shard(t, sh, &d->shards.at[i], err));
        if (!sh->must_reload) continue;
        draft_unload(d, i);
        any_unloaded = true;
    }
    return any_unloaded ? draft_load_base(t, d, err) : UPW_OK;
}

static upw_status follow_shards(table *t, snapshot *d, uint32_t scope, follow_result *all,
                                upw_error *err) {
    if (scope == SCOPE_ALL && (may_gain_shards(t, d) || !d->shards_listed))
        TRY(discover_shards(t, d, err));
    for (uint32_t i = 0; i < d->shards.count; i++) {
        if (d->shards.at[i].written_here || (scope != SCOPE_ALL && scope != i)) continue;
        follow_result one = {0};
        TRY(draft_follow(t, d, i, &one, err));
        all->manifest_changed |= one.manifest_changed;
        all->needs_base |= one.needs_base;
    }
    return UPW_OK;
}

static upw_status refresh_draft(table *t, snapshot *d, void *context, upw_error *err) {
    uint32_t scope = *(const uint32_t *)context;
    bool changed;
    if (!t->options.version) TRY(refresh_base(t, d, false, &changed, err));
    if (!d->base_count && d->catalog->manifest) TRY(draft_load_base(t, d, err));
    if (t->options.version) return UPW_OK;
    if (scope >= SCOPE_OWNED || t->unsettled_failures) TRY(check_own_shards(t, d, err));
    for (int pass = 0; pass < MOST_PASSES; pass++) {
        follow_result result = {0};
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

static upw_status shard_has_news(table *t, const shard_view *sv, bool *news, upw_error *err) {
    *news = !sv->loaded;
    if (!*news && !sv->written_here)
        TRY(store_exists(t->store, wal_entry_path(sv->id, sv->next_position).text, news, err));
    return *news ? UPW_OK : shard_manifest_probe(t->store, sv->id, sv->manifest_version, news, err);
}

/* Looks at the store without a lock, since there is usually nothing new. */
static upw_status has_news(table *t, const snapshot *s, bool own_too, bool *news, upw_error *err) {
    *news = false;
    for (size_t i = 0; s->catalog->has_spec && i < s->shards.count && !*news; i++)
        if (own_too || !s->shards.at[i].written_here)
            TRY(shard_has_news(t, &s->shards.at[i], news, err));
    if (!*news && s->catalog->has_spec && may_gain_shards(t, s)) {
        shard_list found = {0};
        TRY(shards_list(t->store, &found, err));
        for (size_t i = 0; i < found.count; i++)
            *news |= snapshot_shard(s, found.at[i]) == NO_SHARD;
        mem_free(found.at);
    }
    if (*news || !s->catalog->manifest) return UPW_OK;
    *news = is_due(t, &t->listed_ns, LIST_NS);
    return *news ? UPW_OK : manifest_probe(t->store, s->catalog->manifest, news, err);
}

static upw_status look(table *t, snapshot *s, bool own_too, snapshot **out, upw_error *err) {
    int64_t started = t->env->steady_ns(t->env);
    bool news = !s->whole || t->unsettled_failures;
    upw_status rc = news ? UPW_OK : has_news(t, s, own_too, &news, err);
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

upw_status table_snapshot(table *t, snapshot **out, upw_error *err) {
    snapshot *s = table_current(t);
    int64_t interval = t->options.read_consistency_ms * NS_PER_MS;
    if (s->all_written_here && !may_gain_shards(t, s)) interval = MAX(interval, CHECK_NS);
    if (t->options.version ||
        (interval && s->whole && !t->unsettled_failures && !is_due(t, &t->followed_ns, interval))) {
        *out = s;
        return UPW_OK;
    }
    return look_until_whole(t, s, is_due(t, &t->checked_ns, CHECK_NS), out, err);
}

upw_status table_snapshot_latest(table *t, snapshot **out, upw_error *err) {
    if (t->options.version) return table_snapshot(t, out, err);
    return look_until_whole(t, table_current(t), true, out, err);
}

upw_status table_catalog(table *t, catalog **out, upw_error *err) {
    if (!t->options.version && (!t->owned_shards || is_due(t, &t->checked_ns, CHECK_NS)))
        TRY(table_refresh(t, SCOPE_OWNED, err));
    mutex_lock(&t->state_lock);
    *out = catalog_ref(t->current->catalog);
    mutex_unlock(&t->state_lock);
    return UPW_OK;
}
