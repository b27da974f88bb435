#include "shard/hold.h"

/* Holders that follow each other with no rows between would leave one sentinel each, and no flush
 * would ever pass those. So a hold does, where the log has nothing else. */
static upw_status pass_sentinels(store *st, const snapshot *s, const shard_view *sv,
                                 shard_manifest *m, upw_error *err) {
    static const flush_receipt no_rows = {0};
    uint64_t last = sv->log.next_position - 1;
    bool has_rows = sv->views.end > sv->views.first &&
                    s->views.at[sv->views.end - 1].segment->kind == SEGMENT_MEMTABLE;
    if (has_rows || m->version != sv->manifest_version ||
        last <= MAX(m->replay_after, sv->log.fence_position))
        return UPW_OK;
    m->replay_after = m->last_seen_position = last;
    m->sharing.fence_position = sv->log.fence_position;
    m->receipt = &no_rows;
    return wal_prepare_trim(st, m->shard, last, err);
}

upw_status shard_set_holder(shard_writer *sh, const snapshot *s, bool is_holder, uint64_t *holds,
                            upw_error *err) {
    const resources *res = sh->set->res;
    const shard_view *sv = &s->shards.at[sh->index];
    shard_manifest m;
    TRY(shard_manifest_load_latest(res->store, snapshot_address(s, sv), &m, err));
    upw_status rc = UPW_OK;
    if (m.sharing.epoch != sv->sharing.epoch || m.sharing.holds != sv->sharing.holds) goto done;
    m.sharing.holder = is_holder ? sh->set->turns.id : 0;
    m.sharing.holds++;
    if (is_holder) CHECK(pass_sentinels(res->store, s, sv, &m, err));
    CHECK(shard_manifest_publish(res->store, res->env, &m, true, err));
    *holds = m.sharing.holds;
done:
    shard_manifest_free(&m);
    return rc == UPW_CONFLICT ? UPW_OK : rc;
}
