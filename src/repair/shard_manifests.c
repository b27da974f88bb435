/* A shard's manifests. They must have no gaps but those of pruning (shard_versions.h). Only the
 * latest matters otherwise, and the shard's directory tells what it said. */
#include <inttypes.h>

#include "base/sort.h"
#include "lance/publish.h"
#include "repair/run.h"
#include "repair/shard_versions.h"
#include "repair/verify.h"
#include "segment/sstable.h"
#include "wal/files.h"

/* A flush that finished its SSTable, whether or not it went on to list it. */
typedef struct flushed {
    sstable_info info;
    uint64_t last_position; /* 0 if another tool wrote it, or its own manifest is damaged. */
    int64_t timestamp_ns;
} flushed;

/* The newest attempt at the lowest generation from `from` on. Its generation is 0 if there is none.
 */
static upw_status next_flushed(store *st, shard_address where, const store_listing *entries,
                               uint64_t from, flushed *out, upw_error *err) {
    *out = (flushed){0};
    for (size_t i = 0; i < entries->count; i++) {
        flushed f = {0};
        const char *name = entries->at[i].name;
        if (!generation_name_parse(name, &f.info.generation) || f.info.generation < from ||
            f.info.generation >= INT64_MAX || strlen(name) >= sizeof f.info.directory.text)
            continue;
        memcpy(f.info.directory.text, name, strlen(name));
        manifest *m = NULL;
        upw_status rc =
            manifest_load_latest(st, sstable_root(where, &f.info.directory).text, &m, err);
        if (rc == UPW_NOT_FOUND) continue;
        if (rc != UPW_OK && !is_damage(rc)) return rc;
        if (m && !is_decimal(manifest_config(m, LAST_POSITION_KEY), &f.last_position))
            f.last_position = 0;
        if (m) f.timestamp_ns = m->timestamp_ns;
        manifest_unref(m);
        if (!out->info.generation || f.info.generation < out->info.generation ||
            (f.info.generation == out->info.generation && f.timestamp_ns > out->timestamp_ns))
            *out = f;
    }
    return UPW_OK;
}

/* The position before the run of entries that ends the WAL. */
static uint64_t end_of_last_gap(const number_list *positions) {
    size_t first = positions->count;
    while (first &&
           (first == positions->count || positions->at[first - 1] + 1 == positions->at[first]))
        first--;
    return positions->count ? positions->at[first] - 1 : 0;
}

/* An SSTable that is not compacted is listed only if the WAL has lost its rows, since it may be
 * left from a flush that never counted. `*exact` is false if compacted rows may be replayed. */
static upw_status list_sstables(store *st, const number_list *positions, uint64_t compacted,
                                shard_manifest *m, bool *exact, upw_error *err) {
    store_listing entries;
    TRY(store_list(st, shard_directory(m->shard).text, 0, &entries, err));
    uint64_t gap = end_of_last_gap(positions), placed = m->next_generation - 1;
    upw_status rc;
    for (;;) {
        flushed f;
        bool whole = gap <= m->replay_after;
        CHECK(next_flushed(st, m->shard, &entries, m->next_generation, &f, err));
        if (f.last_position)
            CHECK(log_is_whole(st, m->shard, m->replay_after, f.last_position, &whole, err));
        if (!f.info.generation || (f.info.generation > compacted && whole)) break;
        CHECK(VEC_PUSH(m->sstables, f.info, err));
        m->next_generation = f.info.generation + 1;
        m->replay_after = MAX(m->replay_after, f.last_position);
        if (f.last_position) placed = f.info.generation;
    }
    m->next_generation = MAX(m->next_generation, compacted + 1);
    *exact = placed + 1 == m->next_generation;
    if (!*exact) m->replay_after = MAX(m->replay_after, gap);
    m->last_seen_position = MAX(m->last_seen_position, m->replay_after);
done:
    store_listing_free(&entries);
    return rc;
}

/* A lost version may have unlisted these. */
static upw_status unlist_removed(store *st, uint64_t compacted, shard_manifest *m, upw_error *err) {
    size_t kept = 0;
    for (size_t i = 0; i < m->sstables.count; i++) {
        const sstable_info *s = &m->sstables.at[i];
        number_list versions;
        TRY(manifest_versions(st, sstable_root(m->shard, &s->directory).text, &versions, err));
        mem_free(versions.at);
        if (versions.count || s->generation > compacted) m->sstables.at[kept++] = *s;
    }
    m->sstables.count = kept;
    return UPW_OK;
}

/* Each claim leaves a sentinel, so the WAL has the epoch of every writer that wrote anything. */
static upw_status raise_epoch(store *st, const number_list *positions, shard_manifest *m,
                              upw_error *err) {
    wal_entry entry = {0};
    upw_status rc = UPW_OK;
    m->writer_epoch++;
    for (size_t i = 0; rc == UPW_OK && i < positions->count; i++) {
        if (positions->at[i] < m->replay_after) continue;
        rc = wal_read(st, m->shard, positions->at[i], &entry, err);
        if (rc == UPW_OK) m->writer_epoch = MAX(m->writer_epoch, entry.epoch);
        if (is_damage(rc)) rc = UPW_OK;
    }
    wal_entry_free(&entry);
    return rc;
}

/* Publishes `m`, whatever it was, as that version. */
static upw_status put_as(repair_run *r, shard_manifest *m, uint64_t version, upw_error *err) {
    store_path path = shard_manifest_path(m->shard, version);
    bool exists;
    TRY(store_exists(r->store, path.text, &exists, err));
    if (exists) TRY(store_remove(r->store, path.text, err));
    m->version = version - 1;
    return shard_manifest_put(r->store, r->env, m, true, err);
}

/* `m` is the last intact version, and `f` the finding of the next. */
static upw_status rebuild_latest(repair_run *r, shard_manifest *m, const manifest *base, finding *f,
                                 upw_error *err) {
    uint64_t compacted = shard_compacted_generation(base, m);
    number_list positions;
    bool exact;
    TRY(wal_positions(r->store, m->shard, &positions, err));
    upw_status rc;
    CHECK(unlist_removed(r->store, compacted, m, err));
    CHECK(raise_epoch(r->store, &positions, m, err));
    CHECK(list_sstables(r->store, &positions, compacted, m, &exact, err));
    CHECK(put_as(r, m, m->version + 1, err));
    f->lossy = f->old_rows_may_return = !exact;
    rc = finding_close(r, f, "rebuilt", err, "It was worked out from the SSTables and the WAL.%s",
                       exact ? ""
                             : " Nothing tells where the last flush ended, so the entries that are "
                               "left will be replayed.");
done:
    mem_free(positions.at);
    return rc;
}

/* Replaces `*m` by that version if it is intact or can be mended, and else gives its finding. */
static upw_status load_or_find(repair_run *r, uint64_t version, shard_manifest *m, finding **out,
                               upw_error *err) {
    shard_manifest next;
    upw_error problem;
    upw_status outcome = shard_manifest_load(r->store, m->shard, version, &next, &problem);
    *out = NULL;
    if (is_damage(outcome)) {
        TRY(finding_add(r, shard_manifest_path(m->shard, version).text, problem.message, out, err));
        TRY(mend_bits(r, *out, err));
        if (!(*out)->action) return UPW_OK;
        *out = NULL;
        outcome = shard_manifest_load(r->store, m->shard, version, &next, &problem);
    }
    if (outcome != UPW_OK) return error_copy(err, &problem);
    shard_manifest_free(m);
    *m = next;
    return UPW_OK;
}

/* `before` is the intact version before the gap, and `f` the finding of the gap's first. */
static upw_status fill_gap(repair_run *r, shard_manifest *before, uint64_t end, finding *f,
                           upw_error *err) {
    before->sharing = (shard_sharing){0}; /* The lost versions may have been permanent. */
    while (before->version + 1 < end) TRY(put_as(r, before, before->version + 1, err));
    return finding_close(r, f, "rebuilt", err,
                         "Later versions are sound, so a copy of an earlier one fills the gap.");
}

static upw_status mend_hint(repair_run *r, shard_manifest *latest, bool misleads, upw_error *err) {
    if (misleads) {
        finding *f;
        TRY(finding_add(r, shard_hint_path(latest->shard).text, MISLEADING_HINT, &f, err));
        TRY(finding_close(r, f, "rebuilt", err, "It now names the latest version."));
    }
    return shard_manifest_secure_hint(r->store, latest, err);
}

upw_status repair_shard_manifests(repair_run *r, shard_address where, const manifest *base,
                                  upw_error *err) {
    shard_versions versions;
    TRY(shard_versions_survey(r->store, where, &versions, err));
    const number_list listed = versions.listed;
    shard_manifest m = {.shard = where, .spec_id = SHARDING_SPEC_ID, .next_generation = 1};
    shard_manifest before = {0};
    finding *first_bad = NULL, *bad;
    size_t findings = r->findings.count;
    upw_status rc = UPW_OK;
    for (uint64_t version = 1; version && version <= versions.last;) {
        uint64_t kept = shard_versions_skip_pruned(&versions, version);
        if (kept > version) {
            if (first_bad) CHECK(fill_gap(r, &before, version, first_bad, err));
            first_bad = NULL;
            m.version = kept - 1;
            version = kept;
        }
        CHECK(load_or_find(r, version, &m, &bad, err));
        if (bad && !first_bad) {
            first_bad = bad;
            shard_manifest_free(&before);
            CHECK(shard_manifest_copy(&m, &before, err));
        } else if (bad) {
            CHECK(finding_close(r, bad, "rebuilt", err, "It follows another damaged version."));
            if (bad->kept) CHECK(store_remove(r->store, bad->path.text, err));
        } else if (first_bad) {
            CHECK(fill_gap(r, &before, version, first_bad, err));
            first_bad = NULL;
        }
        size_t after = sorted_position(listed.at, listed.count, ++version);
        if (bad && after < listed.count &&
            shard_versions_skip_pruned(&versions, version) == version)
            version = listed.at[after];
    }
    if (first_bad) CHECK(rebuild_latest(r, &m, base, first_bad, err));
    if (r->findings.count > findings || versions.hint_misleads)
        rc = mend_hint(r, &m, versions.hint_misleads, err);
done:
    shard_manifest_free(&before);
    shard_manifest_free(&m);
    mem_free(listed.at);
    return rc;
}
