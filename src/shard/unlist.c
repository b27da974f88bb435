#include "shard/unlist.h"

#include "wal/files.h"

enum { MAX_ATTEMPTS = 100 };

upw_status shard_unlist_generations(resources *res, shard_address where, uint64_t through,
                                    bool leave_mark, upw_error *err) {
    upw_status rc = UPW_CONFLICT;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && rc == UPW_CONFLICT; attempt++) {
        shard_manifest m;
        TRY(shard_manifest_load_latest(res->store, where, &m, err));
        size_t unlisted = 0;
        while (unlisted < m.sstables.count && m.sstables.at[unlisted].generation <= through)
            unlisted++;
        uint64_t mark = !leave_mark ? 0
                        : unlisted  ? m.sstables.at[unlisted - 1].generation
                                    : m.removed_through;
        bool changed = unlisted || mark != m.removed_through;
        m.removed_through = mark;
        m.sstables.count -= unlisted;
        if (unlisted)
            memmove(m.sstables.at, m.sstables.at + unlisted,
                    m.sstables.count * sizeof *m.sstables.at);
        rc = changed ? shard_manifest_publish(res->store, res->env, &m, true, err)
                     : shard_manifest_sync(res->store, &m, err);
        shard_manifest_free(&m);
    }
    return rc;
}

upw_status shard_find_end(store *st, shard_address where, shard_end *out, upw_error *err) {
    shard_manifest m;
    number_list positions;
    TRY(shard_manifest_load_latest(st, where, &m, err));
    *out = (shard_end){where, m.replay_after, m.next_generation - 1};
    shard_manifest_free(&m);
    TRY(wal_positions(st, where, &positions, err));
    out->position = MAX(out->position, last_number(&positions));
    mem_free(positions.at);
    return UPW_OK;
}

upw_status shard_give_up(resources *res, shard_end end, bool leave_mark, upw_error *err) {
    upw_status rc = UPW_CONFLICT;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && rc == UPW_CONFLICT; attempt++) {
        shard_manifest m;
        TRY(shard_manifest_load_latest(res->store, end.shard, &m, err));
        rc = UPW_OK;
        if (m.replay_after < end.position) {
            m.replay_after = m.last_seen_position = end.position;
            m.writer_epoch++;
            rc = shard_manifest_publish(res->store, res->env, &m, true, err);
        }
        shard_manifest_free(&m);
    }
    TRY(rc);
    return shard_unlist_generations(res, end.shard, end.generation, leave_mark, err);
}
