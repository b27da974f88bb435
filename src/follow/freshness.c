/* Deciding what a call must probe for, and refreshing if it has changed. follower.h has the rules.
 */
#include "base/interrupt.h"
#include "follow/base_views.h"
#include "follow/probe.h"
#include "follow/read_ahead.h"
#include "snapshot/draft.h"

#define PROBE_NS (NS_PER_MS / 4) /* Less than another tool's commit takes, once it is visible. */
#define CATALOG_PROBE_NS NS_PER_MS
#define CHECK_NS (100 * NS_PER_MS)

/* R2: for how long announcements are trusted. It grows with the shards, so that looking at them all
 * takes about the same small share of the time however many there are. */
static int64_t shards_interval_ns(const follower *f, const snapshot *s) {
    int64_t count = (int64_t)MAX(s->shards.count, 1);
    if (store_is_remote(f->res->store)) return REMOTE_CHECK_NS * (count / SHARDS_AHEAD + 1);
    return MIN(count * NS_PER_MS, NS_PER_SECOND);
}

static int64_t allowed_staleness_ns(const follower *f) {
    return f->res->options.read_consistency_ms * NS_PER_MS;
}

/* Say that a read has just seen a private snapshot, which is newer than the current one. A look
 * that began before that cannot vouch for the current one, or the next read would go back in time.
 */
static bool is_recent(const follower *f, int64_t last_ns, int64_t now_ns, int64_t interval_ns) {
    return now_ns - last_ns < interval_ns && last_ns > f->private_ns;
}

/* ---- The base table alone ---- */

bool base_probe_finds_change(const resources *res, const manifest *known, size_t question) {
    bool changed = false;
    return manifest_probe_once(res->store, known, question, &changed, NULL) != UPW_OK || changed;
}

bool follower_probe_base(follower *f, const manifest *known) {
    int64_t started_ns = steady_now(f->res);
    for (size_t question = 0; question < MANIFEST_QUICK_PROBES; question++)
        if (base_probe_finds_change(f->res, known, question)) return true;
    f->probed_ns = started_ns;
    return false;
}

static void note_base_probe(follower *f, base_probe base, int64_t started_ns) {
    if (base >= BASE_QUICKLY) f->probed_ns = started_ns;
    if (base == BASE_THOROUGHLY) f->checked_ns = started_ns;
}

static upw_status probe_base_alone(follower *f, base_probe how, bool *changed, upw_error *err) {
    int64_t started_ns = steady_now(f->res);
    snapshot *s = current_get(f->current);
    table_probe p = {f, s, how};
    upw_status rc = table_probe_run(&p, err);
    snapshot_unref(s);
    TRY(rc);
    if (!(*changed = p.base_changed)) note_base_probe(f, how, started_ns);
    return UPW_OK;
}

upw_status follower_catch_up_with_base(follower *f, upw_error *err) {
    bool changed;
    TRY(probe_base_alone(f, BASE_QUICKLY, &changed, err));
    return changed ? follower_refresh(f, FOLLOW_NONE, err) : UPW_OK;
}

/* ---- The shards too ---- */

upw_status follower_refresh_shard(follower *f, uint32_t shard_index, upw_error *err) {
    bool needs_all = !store_is_remote(f->res->store);
    if (!needs_all) TRY(probe_base_alone(f, BASE_THOROUGHLY, &needs_all, err));
    return needs_all ? follower_refresh(f, shard_index, err)
                     : follower_follow_log(f, shard_index, true, err);
}

typedef enum { FOR_A_READ, FOR_A_WRITE, FOR_A_COMMIT } purpose;

static upw_status refresh_for(follower *f, purpose why, uint32_t which, snapshot **out,
                              upw_error *err) {
    if (why == FOR_A_READ) return follower_refresh_for_read(f, which, out, err);
    /* One shard is followed alone only once a probe has found the base table unchanged. */
    TRY(which < FOLLOW_NEWS ? follower_follow_log(f, which, true, err)
                            : follower_refresh(f, which, err));
    *out = current_get(f->current);
    return UPW_OK;
}

/* What a probe that found no change shows, for later calls. */
static void note_no_change(const table_probe *p, board_news *news, int64_t started_ns) {
    follower *f = p->follower;
    note_base_probe(f, p->base, started_ns);
    if (p->shards.ids) return;
    if (news) board_accept_news(&f->news, news, true);
    f->updated_ns = started_ns;
    if (p->trusts_announcements) return;
    f->followed_ns = started_ns;
    if (p->reads_notice) notice_note_no_change(&f->notice, f->res, p->notice, started_ns);
}

/* A stream of lookups would go on probing for each one. So once they have cost as much as a look at
 * every shard, one of them takes that look, and spares the next ones. */
static shard_choice widen_if_due(follower *f, const snapshot *s, shard_choice shards) {
    if (shards.ids && atomic_fetch_add(&f->partial_looks, (unsigned)shards.count) + shards.count <
                          s->shards.count)
        return shards;
    f->partial_looks = 0;
    return (shard_choice){0};
}

static uint32_t what_to_follow(const table_probe *p) {
    bool is_explained =
        p->news && !p->other_change && (!p->base_changed || p->news->is_new[BOARD_BASE_TABLE]);
    if (is_explained) return FOLLOW_NEWS;
    uint32_t only = p->shards.count == 1 ? snapshot_shard(p->snapshot, p->shards.ids[0]) : NO_SHARD;
    return only == NO_SHARD || p->base_changed ? FOLLOW_ALL : only;
}

/* Gives the current snapshot if it is up to date. Otherwise `*out` is NULL, and `*which` says what
 * to follow. */
static upw_status probe(follower *f, purpose why, shard_choice shards, snapshot **out,
                        uint32_t *which, upw_error *err) {
    /* All that vouches for the snapshot is read before it is taken. */
    int64_t now_ns = steady_now(f->res), followed_ns = f->followed_ns, probed_ns = f->probed_ns;
    bool owes = owes_a_refresh(f);
    uint64_t quiet = f->notice.quiet;
    const board *b = store_board_for_reading(f->res->store);
    board_news taken, *news = b ? &taken : NULL;
    if (b) board_take_news(b, &f->news, news);
    snapshot *s = current_get(f->current);

    if (b) shards = widen_if_due(f, s, shards);
    bool notices = !shards.ids && table_uses_notices(f->res, s->catalog);
    bool trusts = why != FOR_A_COMMIT && (b || (notices && quiet == f->notice.seen && quiet)) &&
                  is_recent(f, followed_ns, now_ns, shards_interval_ns(f, s));
    base_probe base =
        !b || (!trusts && !shards.ids) || !is_recent(f, f->checked_ns, now_ns, CHECK_NS)
            ? BASE_THOROUGHLY
        : why != FOR_A_READ || news->is_new[BOARD_BASE_TABLE] ||
                !is_recent(f, probed_ns, now_ns, PROBE_NS)
            ? BASE_QUICKLY
            : BASE_UNASKED;
    table_probe p = {f, s, base, true, shards, trusts, news, notices};
    p.other_change = owes || !s->fully_loaded;
    upw_status rc = table_probe_run(&p, err);
    if (rc == UPW_OK && notices && trusts && p.notice != quiet) {
        p.trusts_announcements = false;
        rc = table_probe_run(&p, err);
    }

    *which = owes || !s->fully_loaded ? FOLLOW_ALL : what_to_follow(&p);
    /* All else was unchanged, and the news stays on the board until it has been followed. */
    if (rc == UPW_OK && *which == FOLLOW_NEWS && !trusts && !shards.ids) f->followed_ns = now_ns;
    *out = rc == UPW_OK && !table_probe_found_change(&p) ? s : NULL;
    if (*out)
        note_no_change(&p, news, now_ns);
    else
        snapshot_unref(s);
    return rc;
}

static upw_status look(follower *f, purpose why, shard_choice shards, snapshot **out,
                       upw_error *err) {
    if (f->res->options.version) {
        *out = current_get(f->current);
        return UPW_OK;
    }
    uint32_t which;
    TRY(probe(f, why, shards, out, &which, err));
    if (why == FOR_A_COMMIT) which = FOLLOW_ALL;
    /* Another thread's change may unload a shard again, and such a snapshot is not for reading. */
    for (; !*out; which = FOLLOW_ALL) {
        snapshot *s;
        TRY(refresh_for(f, why, which, &s, err));
        if (s->fully_loaded)
            *out = s;
        else
            snapshot_unref(s);
    }
    return UPW_OK;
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

snapshot *follower_if_fresh(follower *f) {
    resources *res = f->res;
    if (UNLIKELY(store_is_remote(res->store) && store_is_crowded(res->store))) relieve_cache(f);
    const board *b = res->store->board;
    int64_t now_ns = steady_now(res), followed_ns = f->followed_ns;
    bool may_lag = is_recent(f, f->updated_ns, now_ns, allowed_staleness_ns(f));
    bool is_quiet =
        b && !board_has_news(b, &f->news) && is_recent(f, f->probed_ns, now_ns, PROBE_NS);
    if ((!may_lag && !is_quiet) || owes_a_refresh(f)) return NULL;
    snapshot *s = current_get(f->current);
    if (s->fully_loaded &&
        (may_lag ||
         (!s->has_outside_writers && is_recent(f, followed_ns, now_ns, shards_interval_ns(f, s)))))
        return s;
    snapshot_unref(s);
    return NULL;
}

upw_status follower_for_read(follower *f, shard_choice shards, snapshot **out, upw_error *err) {
    if (LIKELY(*out = follower_if_fresh(f))) return UPW_OK;
    /* Only a look at every shard starts the next interval. */
    return look(f, FOR_A_READ, allowed_staleness_ns(f) ? (shard_choice){0} : shards, out, err);
}

upw_status follower_for_write(follower *f, shard_choice shards, snapshot **out, upw_error *err) {
    return look(f, FOR_A_WRITE, shards, out, err);
}

upw_status follower_latest(follower *f, snapshot **out, upw_error *err) {
    return look(f, FOR_A_COMMIT, (shard_choice){0}, out, err);
}

/* ---- Catalogs ---- */

/* A writer probes the base table beside each put in any case (shard/append.c). The packages ask for
 * the schema before each write, which on a remote store must not cost a round trip. */
static base_probe probe_for_catalog(follower *f, purpose why) {
    resources *res = f->res;
    bool remote = store_is_remote(res->store);
    int64_t now_ns = steady_now(res);
    if (!f->current->claimed_shards ||
        !is_recent(f, f->checked_ns, now_ns, remote ? REMOTE_CHECK_NS : CHECK_NS))
        return BASE_THOROUGHLY;
    int64_t interval_ns = why == FOR_A_READ ? PROBE_NS : CATALOG_PROBE_NS;
    return remote || is_recent(f, f->probed_ns, now_ns, interval_ns) ? BASE_UNASKED : BASE_QUICKLY;
}

static upw_status fresh_catalog(follower *f, purpose why, catalog **out, upw_error *err) {
    bool changed = false;
    if (!f->res->options.version) {
        const board *b = f->res->store->board;
        base_probe how = probe_for_catalog(f, why);
        changed =
            (how && owes_a_refresh(f)) || (b && board_has_news_of(b, &f->news, BOARD_BASE_TABLE));
        if (how && !changed) TRY(probe_base_alone(f, how, &changed, err));
    }
    if (!changed) {
        *out = current_catalog(f->current);
        return UPW_OK;
    }
    snapshot *s;
    TRY(refresh_for(f, why, FOLLOW_NONE, &s, err));
    *out = catalog_ref(s->catalog);
    snapshot_unref(s);
    return UPW_OK;
}

upw_status follower_catalog(follower *f, catalog **out, upw_error *err) {
    return fresh_catalog(f, FOR_A_WRITE, out, err);
}

upw_status follower_read_catalog(follower *f, catalog **out, upw_error *err) {
    if (owes_a_refresh(f) ||
        !is_recent(f, f->checked_ns, steady_now(f->res), allowed_staleness_ns(f)))
        return fresh_catalog(f, FOR_A_READ, out, err);
    *out = current_catalog(f->current);
    return UPW_OK;
}
