
#include "follow/follow_shard.h"

#include <inttypes.h>

#include "segment/sstable.h"
#include "snapshot/apply.h"
#include "snapshot/draft.h"

typedef struct shard_load {
    resources *res;
    snapshot *draft;
    uint32_t shard_index;
    follow_pass *result;
    wal_reader log;
    read_plan plan;
    const schema *planned; /* The entry schema that `plan` is for. */
    file_times times;
    segment *shared_memtable; /* Of a private draft: the one that it must not append to. */
} shard_load;

static shard_view *shard_of(const shard_load *load) {
    return &load->draft->shards.at[load->shard_index];
}

static upw_status apply_batch(shard_load *load, const array *stored, uint64_t stamp,
                              upw_error *err) {
    TRY(read_plan_check(&load->plan, stored, err));
    const array *tombstones =
        load->plan.tombstone_column < 0 ? NULL : stored->children[load->plan.tombstone_column];
    if (tombstones && !bits_count(tombstones->values, 0, tombstones->length)) tombstones = NULL;

    array *rows;
    TRY(read_plan_apply(&load->plan, stored, &rows, err));
    append a = {0};
    upw_status rc = append_plan(load->res, load->draft, NULL, load->shard_index,
                                (arriving_rows){&rows, 1, tombstones}, stamp, &a, err);
    if (rc == UPW_OK) rc = append_make(load->draft, &a, err);
    append_free(&a);
    array_unref(rows);
    return rc;
}

/* Our entries name the base version that they follow. Another tool's do not, so only the file's age
 * tells which commits came after it, or that a column of the same name and id is a later one. `out`
 * gets no time if the entry is known to be newer than the base table. */
static upw_status date_entry(shard_load *load, dated_run *out, upw_error *err) {
    const shard_view *sv = shard_of(load);
    const catalog *c = load->draft->catalog;
    const view *active = snapshot_active_memtable(load->draft, load->shard_index);
    *out = (dated_run){load->shard_index, active ? active->segment->number : sv->next_generation,
                       active ? active->rows : 0, load->log.entry.base_version,
                       .ours = load->log.entry.base_version != 0};
    if (load->log.entry.sentinel || (out->ours && !load->result->dates->timed)) return UPW_OK;
    int64_t written_ns;
    TRY(file_times_entry(&load->times, sv->log.next_position, &written_ns, err));
    if (load->result->dates->timed || sv->tail_version != c->version) out->written_ns = written_ns;
    if (out->ours || !c->manifest) return UPW_OK;
    TRY(file_times_version(&load->times, written_ns, &out->after, err));
    out->after = MAX(out->after, sv->tail_version);
    return UPW_OK;
}

static upw_status apply_entry(shard_load *load, dated_run date, upw_error *err) {
    const wal_entry *e = &load->log.entry;
    if (e->sentinel) return UPW_OK;
    view *active = snapshot_active_memtable(load->draft, load->shard_index);
    if (active && active->segment == load->shared_memtable)
        TRY(memtable_renew(load->res, load->draft->catalog, active, true, err));
    if (load->planned != e->schema) {
        read_plan_free(&load->plan);
        schema_unref(load->planned);
        load->planned = NULL;
        row_source source = {e->schema, e->base_version, date.written_ns};
        TRY(read_plan_make(&load->res->history, load->draft->catalog, &source, &load->plan, err));
        load->planned = schema_ref(e->schema);
    }
    if (!load->result->dates->timed) date.written_ns = 0;
    uint64_t stamp = MIN(load->plan.stamp, date.after);
    for (size_t i = 0; i < e->batches.count; i++) {
        if (!e->batches.at[i]->length) continue;
        TRY(row_dates_add(load->result->dates, date, err));
        TRY(apply_batch(load, e->batches.at[i], stamp, err));
    }
    active = snapshot_active_memtable(load->draft, load->shard_index);
    if (active) active->segment->log_bytes += e->stored_bytes;
    return UPW_OK;
}

/* Applies entries until one cannot be read, or needs a later base version. */
static upw_status replay(shard_load *load, upw_error *err) {
    const catalog *c = load->draft->catalog;
    for (;;) {
        wal_progress *at = &shard_of(load)->log;
        bool found;
        dated_run date;
        TRY(wal_reader_next(&load->log, at, &found, err));
        if (!found) return UPW_OK;
        TRY(date_entry(load, &date, err));
        if ((load->result->needs_base = c->manifest && date.after > c->version)) return UPW_OK;
        upw_status rc = apply_entry(load, date, err);
        if (rc != UPW_OK) {
            error_prefix(err, "WAL entry %" PRIu64 " (%s)", at->next_position,
                         wal_entry_path(load->log.address, at->next_position).text);
            return rc;
        }
        wal_reader_advance(&load->log, at);
    }
}

static upw_status add_sstable(shard_load *load, const shard_manifest *m, const sstable_info *info,
                              upw_error *err) {
    snapshot *d = load->draft;
    view v;
    TRY(sstable_open(load->res, d->catalog, load->log.address, info, NULL, &v, err));
    uint32_t at = shard_of(load)->views.end;
    uint64_t earliest = v.stamp, latest = 0;
    upw_status rc = UPW_OK;
    if (v.segment && d->catalog->manifest)
        CHECK(row_dates_add_sstable(load->result->dates, &load->times, m, load->shard_index, &v,
                                    &earliest, &latest, err));
    if ((load->result->needs_base = !v.segment || latest > d->catalog->version)) goto done;
    v.stamp = MIN(v.stamp, earliest);
    CHECK(draft_splice(d, load->shard_index, at, 0, &v, 1, err));
    rc = draft_resolve_view(d, load->shard_index, at, NULL, err);
done:
    view_free(&v);
    return rc;
}

/* Keeps the SSTables that are still listed, and the memtable unless the manifest has passed it. */
static upw_status adopt_manifest(shard_load *load, const shard_manifest *m, upw_error *err) {
    snapshot *d = load->draft;
    shard_view *sv = shard_of(load);
    uint64_t compacted = shard_compacted_generation(d->catalog->manifest, m);
    const follow_pass *how = load->result;
    if (how->stray)
        compacted =
            MAX(m->removed_through, generation_of(how->progress, how->progress_count, sv->id));
    size_t listed = 0;
    while (listed < m->sstables.count && m->sstables.at[listed].generation <= compacted) listed++;
    uint32_t at = sv->views.first;
    for (; at < sv->views.end && listed < m->sstables.count; at++, listed++)
        if (strcmp(d->views.at[at].segment->root.text,
                   sstable_root(load->log.address, &m->sstables.at[listed].directory).text) != 0)
            break;

    const view *active = snapshot_active_memtable(d, load->shard_index);
    bool restart = !sv->loaded || m->replay_after != sv->replay_after ||
                   listed < m->sstables.count || at + (active != NULL) != sv->views.end;
    if (restart) {
        draft_drop_views(d, load->shard_index, at, sv->views.end - at);
        *sv = (shard_view){.id = sv->id,
                           .views = sv->views,
                           .unrouted = sv->unrouted,
                           .dropped_through = sv->dropped_through,
                           .replay_after = m->replay_after,
                           .log = {.next_position = m->replay_after + 1,
                                   .synced_through = m->replay_after,
                                   .torn = sv->log.torn},
                           .next_generation = MAX(m->next_generation, compacted + 1)};
    }
    for (; listed < m->sstables.count && !load->result->needs_base; listed++)
        TRY(add_sstable(load, m, &m->sstables.at[listed], err));
    sv->loaded = !load->result->needs_base;
    sv->manifest_version = m->version;
    sv->manifest_epoch = m->writer_epoch;
    sv->dropped_through = MAX(sv->dropped_through, compacted);
    sv->removed_through = m->removed_through;
    sv->unknown = m->unknown;
    load->result->manifest_changed = true;
    return UPW_OK;
}

static upw_status read_manifest(shard_load *load, upw_error *err) {
    shard_manifest m;
    TRY(shard_manifest_load_latest(load->log.source, load->log.address, &m, err));
    upw_status rc = adopt_manifest(load, &m, err);
    shard_manifest_free(&m);
    TRY(rc);
    return wal_reader_list(&load->log, err);
}

static upw_status catch_up(shard_load *load, upw_error *err) {
    enum { MAX_ROUNDS = 1000 };
    shard_view *sv = shard_of(load);
    wal_end end = sv->loaded ? WAL_READ_AGAIN : WAL_MANIFEST_CHANGED;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        if (end == WAL_MANIFEST_CHANGED) TRY(read_manifest(load, err));
        if (!load->result->needs_base) TRY(replay(load, err));
        if (load->result->needs_base) return UPW_OK;
        sv->tail_version = load->draft->catalog->version;
        TRY(wal_reader_judge_end(&load->log, &sv->log, sv->manifest_version, &end, err));
        if (end == WAL_AT_TAIL) return UPW_OK;
    }
    return FAIL(err, UPW_CONFLICT, "shard %s keeps changing faster than it can be read",
                lance_uuid_text(sv->id).text);
}

upw_status draft_follow(resources *res, snapshot *d, uint32_t shard_index, store *source,
                        follow_pass *result, upw_error *err) {
    shard_address address = snapshot_address(d, &d->shards.at[shard_index]);
    shard_load load = {
        res, d, shard_index, result, {res, source, address}, .times = {res->store, address}};
    const view *active = snapshot_active_memtable(d, shard_index);
    if (active && d->is_private)
        load.shared_memtable = segment_ref(active->segment);
    else if (active && memtable_is_inconsistent(active))
        d->shards.at[shard_index].loaded = false;
    upw_status rc = catch_up(&load, err);
    segment_unref(load.shared_memtable);
    file_times_free(&load.times);
    wal_reader_free(&load.log);
    read_plan_free(&load.plan);
    schema_unref(load.planned);
    return rc;
}
