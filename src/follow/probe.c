#include "follow/probe.h"

#include "base/parallel.h"
#include "follow/follow_shard.h"
#include "snapshot/draft.h"
#include "wal/files.h"
#include "wal/receipt.h"

/* The questions are these, and then some for each shard. They may be asked in any order: what is
 * unchanged when it is asked about was unchanged when the first was. */
enum { ASK_STORE = MANIFEST_PROBES, ASK_NOTICE, ASK_FOR_SHARDS, TABLE_QUESTIONS };

/* A shard's two questions are the exception: were the manifest asked first, an entry could be
 * flushed and removed in between. For a few shards on a remote store they are asked at once all the
 * same, which is safe if both answers come within the grace (wal/receipt.h). */
enum { ASK_LOG = 1, ASK_MANIFEST = 2, FEW_SHARDS = 8 };

static size_t shard_count(const table_probe *p) {
    if (!p->asks_shards || !p->snapshot->catalog->has_spec) return 0;
    return p->shards.ids ? p->shards.count : p->snapshot->shards.count;
}

static bool asks_at_once(const table_probe *p) {
    return store_is_remote(p->follower->res->store) && shard_count(p) &&
           shard_count(p) <= FEW_SHARDS;
}

static bool has_news_of(const table_probe *p, unsigned counter) {
    return p->news && p->news->is_new[counter];
}

static void note_change(table_probe *p, bool changed, unsigned counter) {
    if (changed) *(has_news_of(p, counter) ? &p->announced_change : &p->other_change) = true;
}

static upw_status shard_has_changed(const table_probe *p, const shard_view *sv, unsigned questions,
                                    bool *changed, upw_error *err) {
    const resources *res = p->follower->res;
    shard_address where = snapshot_address(p->snapshot, sv);
    uint64_t position = sv->log.next_position;
    if (sv->writer && sv->writer->landed == position) position++;
    *changed = !sv->loaded;
    if (!*changed && questions & ASK_LOG)
        TRY(wal_has_entry(res->store, where, position, changed, err));
    if (*changed || !(questions & ASK_MANIFEST)) return UPW_OK;
    TRY(shard_manifest_probe(res->store, where, sv->manifest_version, changed, err));
    *changed |= !shard_manifest_is_recent(sv, res->env);
    return UPW_OK;
}

/* For a chosen shard that the snapshot lacks. */
static upw_status ask_if_made(table_probe *p, lance_uuid id, upw_error *err) {
    const resources *res = p->follower->res;
    if (is_scoped(res) || (p->trusts_announcements && !has_news_of(p, BOARD_NEW_SHARDS)))
        return UPW_OK;
    bool made;
    TRY(shard_manifest_probe(res->store, (shard_address){p->snapshot->mem_wal, id}, 0, &made, err));
    note_change(p, made, BOARD_NEW_SHARDS);
    return UPW_OK;
}

static upw_status ask_about_shard(table_probe *p, size_t n, unsigned questions, upw_error *err) {
    const snapshot *s = p->snapshot;
    size_t shard_index = p->shards.ids ? snapshot_shard(s, p->shards.ids[n]) : n;
    if (p->shards.ids && shard_index == NO_SHARD)
        return questions & ASK_MANIFEST ? ask_if_made(p, p->shards.ids[n], err) : UPW_OK;
    const shard_view *sv = &s->shards.at[shard_index];
    unsigned slot = shard_board_slot(sv->id);
    bool is_announced = has_news_of(p, slot), changed;
    if (shard_is_retired(sv) || (is_announced && p->announced_change) ||
        (p->trusts_announcements && !is_announced && !shard_has_outside_writer(sv)))
        return UPW_OK;
    TRY(shard_has_changed(p, sv, questions, &changed, err));
    note_change(p, changed, slot);
    return UPW_OK;
}

static upw_status ask_for_shards(table_probe *p, upw_error *err) {
    const snapshot *s = p->snapshot;
    const resources *res = p->follower->res;
    if (!p->asks_shards || p->shards.ids || !s->catalog->has_spec || !may_gain_shards(res, s) ||
        (p->trusts_announcements && !has_news_of(p, BOARD_NEW_SHARDS)))
        return UPW_OK;
    shard_list found = {0};
    upw_status rc = list_shards(res->store, s->mem_wal, &found, err);
    for (size_t i = 0; i < found.count; i++)
        note_change(p, snapshot_shard(s, found.at[i].id) == NO_SHARD, BOARD_NEW_SHARDS);
    mem_free(found.at);
    return rc;
}

static upw_status ask_about_base(table_probe *p, size_t question, upw_error *err) {
    follower *f = p->follower;
    const manifest *known = p->snapshot->catalog->manifest;
    bool is_quick = question < MANIFEST_QUICK_PROBES;
    if (!known || p->base_changed || p->base < (is_quick ? BASE_QUICKLY : BASE_THOROUGHLY))
        return UPW_OK;
    bool changed =
        !is_quick && interval_has_passed(f->res, &f->listed_ns, listing_interval_ns(f->res));
    if (!changed) TRY(manifest_probe_once(f->res->store, known, question, &changed, err));
    if (changed) p->base_changed = true;
    return UPW_OK;
}

static upw_status ask(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    table_probe *p = context;
    resources *res = p->follower->res;
    if (index < MANIFEST_PROBES) return ask_about_base(p, index, err);
    if (p->other_change) return UPW_OK;
    switch (index) {
    case ASK_STORE: return p->base ? store_confirm(res->store, err) : UPW_OK;
    case ASK_NOTICE: return p->reads_notice ? notice_read(res, &p->notice, err) : UPW_OK;
    case ASK_FOR_SHARDS: return ask_for_shards(p, err);
    default: index -= TABLE_QUESTIONS;
    }
    if (!asks_at_once(p)) return ask_about_shard(p, index, ASK_LOG | ASK_MANIFEST, err);
    return ask_about_shard(p, index / 2, index % 2 ? ASK_MANIFEST : ASK_LOG, err);
}

upw_status table_probe_run(table_probe *p, upw_error *err) {
    resources *res = p->follower->res;
    bool at_once = asks_at_once(p);
    clock_pair started = at_once ? clock_pair_now(res->env) : (clock_pair){0};
    TRY(parallel_for(store_concurrency(res->store),
                     TABLE_QUESTIONS + shard_count(p) * (at_once ? 2 : 1), ask, p, err));
    if (at_once && !clock_pair_is_within(started, clock_pair_now(res->env), WAL_GRACE_NS / 2))
        p->other_change = true;
    return UPW_OK;
}
