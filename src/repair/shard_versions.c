#include "repair/shard_versions.h"

#include "base/sort.h"
#include "lance/publish.h"
#include "wal/files.h"

uint64_t shard_versions_skip_pruned(const shard_versions *all, uint64_t version) {
    size_t after = sorted_position(all->listed.at, all->listed.count, version);
    if (after == all->listed.count) return version;
    uint64_t next = all->listed.at[after];
    bool may_be_ours =
        version <= all->pruned && all->last - next >= SHARD_MANIFEST_KEPT_VERSIONS - 1;
    return version == 1 || may_be_ours ? next : version;
}

static uint64_t end_of_pruned_gaps(const shard_versions *all) {
    for (size_t i = all->listed.count; i-- > 0;) {
        uint64_t expected = i ? all->listed.at[i - 1] + 1 : 1;
        if (shard_versions_skip_pruned(all, expected) > expected) return all->listed.at[i];
    }
    return 0;
}

/* The hint is written after its version, and a log after the first, so those are read before the
 * listing. Pruning writes its record and the hint before it removes anything, so those are read
 * after it. */
upw_status shard_versions_survey(store *st, shard_address shard, shard_versions *out,
                                 upw_error *err) {
    *out = (shard_versions){0};
    uint64_t hinted;
    number_list positions;
    TRY(hint_read(st, shard_hint_path(shard).text, &hinted, err));
    TRY(wal_positions(st, shard, &positions, err));
    hinted = MAX(hinted, positions.count > 0);
    mem_free(positions.at);
    TRY(shard_manifest_versions(st, shard, &out->listed, err));
    out->last = last_number(&out->listed);
    out->last += hinted > out->last;
    upw_status rc = hint_read(st, shard_pruned_path(shard).text, &out->pruned, err);
    uint64_t lowest_hint = end_of_pruned_gaps(out);
    if (rc == UPW_OK && lowest_hint) rc = hint_read(st, shard_hint_path(shard).text, &hinted, err);
    out->hint_misleads = hinted < lowest_hint;
    if (rc != UPW_OK) mem_free(out->listed.at);
    return rc;
}
