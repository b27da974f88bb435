
#include "follow/follow_shard.h"

#include <inttypes.h>

#include "base/hash.h"
#include "segment/kill_list.h"
#include "segment/sstable.h"
#include "snapshot/apply.h"
#include "snapshot/draft.h"
#include "snapshot/stored_kills.h"
#include "wal/receipt.h"

/* For how long a writer that has met another's entry goes on expecting more. */
#define SHARED_NS (10 * NS_PER_SECOND)

typedef struct shard_load {
    resources *res;
    snapshot *draft;
    uint32_t shard_index;
    follow_pass *result;
    wal_reader log;
    read_plan plan;
    const schema *planned; /* The entry schema that `plan` is for. */
    file_times times;
    segment *shared_memtable;  /* Of a private draft: the one that it must not append to. */
    uint64_t unconfirmed_from; /* F4: the first entry that was read since the manifest, or 0. */
    bool is_at_own_entry;      /* The log ends with the one that this handle is putting. */
    shard_preload *preload;    /* Until its manifest has been applied. May be NULL. */
    bool trusts_listing;       /* The log ends where it was listed to (preload.h). */
    /* During a replay on a remote store: flags the views that some entry's kill list does not name.
     */
    bool *unnamed;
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
    upw_status rc =
        append_plan(load->res, load->draft, NULL, load->shard_index,
                    (arriving_rows){&rows, 1, tombstones, .spares_files = load->unnamed != NULL},
                    stamp, &a, err);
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
    if (!active) return UPW_OK;
    if (load->unnamed)
        TRY(draft_apply_kill_list(load->draft, load->shard_index, UINT32_MAX, e->kill_list,
                                  load->unnamed, err));
    active->segment->log_bytes += e->stored_bytes;
    return receipt_add(&active->segment->receipt,
                       (last_entry){e->author, shard_of(load)->log.next_position}, err);
}

static void note_other_writer(const shard_load *load) {
    writer_status *w = shard_of(load)->writer;
    if (w) w->shared_until_ns = steady_now(load->res) + SHARED_NS;
}

static bool is_at_listed_tail(const shard_load *load) {
    return load->trusts_listing &&
           shard_of(load)->log.next_position > last_number(&load->log.listed);
}

/* The thread that logs an entry applies it for less than a replay costs, and only once it is
 * durable. So that one is left out, unless other processes' entries lie beyond it. */
static upw_status read_next_entry(shard_load *load, bool *found, upw_error *err) {
    const shard_view *sv = shard_of(load);
    const writer_status *w = sv->writer;
    uint64_t position = sv->log.next_position;
    bool has_landed = w && w->landed == position;
    if (!has_landed) {
        TRY(wal_reader_next(&load->log, &sv->log, found, err));
        if (!*found || !w || w->putting != position || w->author != load->log.entry.author)
            return UPW_OK;
    }
    TRY(wal_has_entry(load->log.source, load->log.address, position + 1, found, err));
    load->is_at_own_entry = !*found;
    return *found && has_landed ? wal_reader_next(&load->log, &sv->log, found, err) : UPW_OK;
}

/* Applies entries until one cannot be read, or needs a later base version. It unloads the shard if
 * they belong before rows that this handle has yet to log. */
static upw_status apply_entries(shard_load *load, upw_error *err) {
    const catalog *c = load->draft->catalog;
    load->is_at_own_entry = false;
    for (;;) {
        shard_view *sv = shard_of(load);
        wal_progress *at = &sv->log;
        bool found;
        dated_run date;
        if (is_at_listed_tail(load)) return UPW_OK;
        TRY(read_next_entry(load, &found, err));
        if (!found) return UPW_OK;
        if (!sv->writer || sv->writer->author != load->log.entry.author) {
            note_other_writer(load);
            load->result->found_rows |= !load->log.entry.sentinel;
        }
        if (sv->unlogged_rows) {
            draft_unload(load->draft, load->shard_index);
            return UPW_OK;
        }
        if (!load->unconfirmed_from) load->unconfirmed_from = at->next_position;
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

/* On a remote store each search for keys may take round trips. So the entries' kill lists are used,
 * and the views that those do not name are searched at the end, for all the new keys at once. */
static upw_status replay(shard_load *load, upw_error *err) {
    snapshot *d = load->draft;
    if (!store_is_remote(load->res->store)) return apply_entries(load, err);
    const view *active = snapshot_active_memtable(d, load->shard_index);
    uint32_t first_row = active ? active->rows : 0;
    TRY(NEW(load->unnamed, d->views.count, err));
    upw_status rc = apply_entries(load, err);
    active = snapshot_active_memtable(d, load->shard_index);
    if (rc == UPW_OK && active && active->rows > first_row)
        rc = draft_kill_in_views(d, load->shard_index, shard_of(load)->views.end - 1, first_row,
                                 load->unnamed, err);
    mem_free(load->unnamed);
    load->unnamed = NULL;
    return rc;
}

/* Lets the SSTable at that view kill older rows: by its list, and else by its keys. */
static upw_status kill_by_sstable(shard_load *load, uint32_t at, upw_error *err) {
    snapshot *d = load->draft;
    segment *s = d->views.at[at].segment;
    bool *unnamed;
    TRY(NEW(unnamed, at, err));
    upw_status rc = draft_apply_kill_list(d, load->shard_index, at,
                                          kill_list_of_sidecar(s->kill_list), unnamed, err);
    if (rc == UPW_OK) rc = draft_kill_in_views(d, load->shard_index, at, 0, unnamed, err);
    blob_unref(s->kill_list);
    s->kill_list = NULL;
    mem_free(unnamed);
    return rc;
}

static upw_status add_sstable(shard_load *load, const shard_manifest *m, const sstable_info *info,
                              upw_error *err) {
    snapshot *d = load->draft;
    view v = {0};
    if (load->preload && load->preload->sstables) {
        view *preloaded = &load->preload->sstables[info - m->sstables.at];
        v = *preloaded;
        *preloaded = (view){0};
    }
    if (!v.segment)
        TRY(sstable_open_for_reading(load->res, d->catalog, load->log.address, info, &v, err));
    uint32_t at = shard_of(load)->views.end;
    uint64_t earliest = v.stamp, latest = 0;
    upw_status rc = UPW_OK;
    if (v.segment && d->catalog->manifest)
        CHECK(row_dates_add_sstable(load->result->dates, &load->times, m, load->shard_index, &v,
                                    &earliest, &latest, err));
    if ((load->result->needs_base = !v.segment || latest > d->catalog->version)) goto done;
    v.stamp = MIN(v.stamp, earliest);
    CHECK(draft_splice(d, load->shard_index, at, 0, &v, 1, err));
    rc = kill_by_sstable(load, at, err);
done:
    view_free(&v);
    return rc;
}

/* A frozen memtable counts as the SSTable that this handle is making of it. */
static bool is_listed_as(const shard_load *load, const view *v, const sstable_info *info) {
    store_path root = sstable_root(load->log.address, &info->directory);
    if (v->frozen) return v->segment->flushed_as == hash_bytes(root.text, strlen(root.text), 0);
    return strcmp(v->segment->root.text, root.text) == 0;
}

/* Drops the views from `at` on, so that the log is read again from where the manifest says. */
static void start_again(shard_load *load, const shard_manifest *m, uint32_t at,
                        uint64_t compacted) {
    snapshot *d = load->draft;
    shard_view *sv = shard_of(load);
    if (sv->unlogged_rows) note_other_writer(load);
    d->has_stale_kills |= sv->unlogged_rows > 0;
    draft_drop_views(d, load->shard_index, at, sv->views.end - at);
    *sv = (shard_view){.id = sv->id,
                       .views = sv->views,
                       .unrouted = sv->unrouted,
                       .writer = sv->writer,
                       .hidden_rows = sv->hidden_rows + sv->unlogged_rows,
                       .dropped_through = sv->dropped_through,
                       .log = {.next_position = m->replay_after + 1,
                               .epoch = m->sharing.fence_position ? m->writer_epoch : 0,
                               .fence_position = m->sharing.fence_position,
                               .synced_through = m->replay_after,
                               .flushed_through = m->replay_after,
                               .torn = sv->log.torn},
                       .next_generation = MAX(m->next_generation, compacted + 1)};
}

/* Whether the shard goes on with the very next generation after those that the base holds. */
static bool continues_base(const manifest *base, const shard_manifest *m) {
    uint64_t compacted = base ? manifest_compacted_generation(base, m->shard.id) : 0;
    size_t at = 0;
    while (at < m->sstables.count && m->sstables.at[at].generation <= compacted) at++;
    uint64_t first = at < m->sstables.count ? m->sstables.at[at].generation : m->next_generation;
    return first == compacted + 1;
}

/* Keeps the SSTables that are still listed, and the memtables unless another has flushed them. */
static upw_status apply_manifest(shard_load *load, const shard_manifest *m, upw_error *err) {
    snapshot *d = load->draft;
    shard_view *sv = shard_of(load);
    uint64_t compacted = shard_compacted_generation(d->catalog->manifest, m);
    const follow_pass *how = load->result;
    if (how->stray)
        compacted =
            MAX(m->removed_through, generation_of(how->progress, how->progress_count, sv->id));
    size_t listed = 0;
    while (listed < m->sstables.count && m->sstables.at[listed].generation <= compacted) listed++;
    /* F4. A ghost may have killed rows that no real entry replaces. */
    if (load->unconfirmed_from && m->replay_after >= load->unconfirmed_from) {
        draft_unload(d, load->shard_index);
        d->has_stale_kills = true;
    }
    load->unconfirmed_from = 0;

    uint64_t replay_after = sv->replay_after;
    uint32_t at = sv->views.first, sstables_end = at;
    size_t first_listed = listed;
    for (; at < sv->views.end && listed < m->sstables.count; at++, listed++) {
        const view *v = &d->views.at[at];
        if (!is_listed_as(load, v, &m->sstables.at[listed])) break;
        if (v->frozen)
            replay_after = v->last_position;
        else
            sstables_end++;
    }
    if (!sv->loaded || m->replay_after != replay_after || listed < m->sstables.count ||
        (at < sv->views.end && d->views.at[at].segment->kind == SEGMENT_SSTABLE)) {
        listed = first_listed + sstables_end - sv->views.first;
        start_again(load, m, sstables_end, compacted);
    }
    for (; listed < m->sstables.count && !load->result->needs_base; listed++)
        TRY(add_sstable(load, m, &m->sstables.at[listed], err));
    sv->loaded = !load->result->needs_base;
    sv->manifest_is_durable &= sv->manifest_version == m->version;
    sv->manifest_version = m->version;
    sv->replay_after = m->replay_after;
    sv->sharing = m->sharing;
    sv->manifest_epoch = m->writer_epoch;
    sv->dropped_through = MAX(sv->dropped_through, compacted);
    sv->removed_through = m->removed_through;
    sv->unknown = m->unknown;
    load->result->manifest_changed = true;
    load->result->skips_generations |= !continues_base(d->catalog->manifest, m);
    return UPW_OK;
}

static upw_status apply_preload(shard_load *load, upw_error *err) {
    shard_preload *p = load->preload;
    upw_status rc;
    CHECK(apply_manifest(load, &p->manifest, err));
    shard_of(load)->manifest_read = p->manifest_read;
    /* A writer's own entry may have landed since. */
    load->trusts_listing = p->has_tail && !shard_of(load)->writer;
    rc = wal_reader_take_listing(&load->log, &p->log, err);
done:
    preload_free(p);
    load->preload = NULL;
    return rc;
}

static upw_status read_manifest(shard_load *load, upw_error *err) {
    if (load->preload) return apply_preload(load, err);
    load->trusts_listing = false;
    clock_pair started = clock_pair_now(load->res->env);
    shard_manifest m;
    TRY(shard_manifest_load_latest(load->log.source, load->log.address, &m, err));
    upw_status rc = apply_manifest(load, &m, err);
    shard_of(load)->manifest_read = started;
    shard_manifest_free(&m);
    TRY(rc);
    return wal_reader_list(&load->log, err);
}

/* Why the replay has stopped. */
static upw_status judge_end(shard_load *load, wal_end *out, upw_error *err) {
    shard_view *sv = shard_of(load);
    if (is_at_listed_tail(load)) { /* The listing may be older than the base version. */
        sv->log.torn = false;
        *out = WAL_AT_TAIL;
        return UPW_OK;
    }
    if (!load->result->needs_base) sv->tail_version = load->draft->catalog->version;
    if (load->result->needs_base || load->is_at_own_entry) {
        bool changed;
        TRY(shard_manifest_probe(load->log.source, load->log.address, sv->manifest_version,
                                 &changed, err));
        *out = changed ? WAL_MANIFEST_CHANGED : WAL_AT_TAIL;
    } else {
        TRY(wal_reader_judge_end(&load->log, &sv->log, sv->manifest_version, out, err));
    }
    if (!shard_manifest_is_recent(sv, load->res->env)) *out = WAL_MANIFEST_CHANGED;
    return UPW_OK;
}

static upw_status catch_up(shard_load *load, upw_error *err) {
    enum { MAX_ROUNDS = 1000 };
    shard_view *sv = shard_of(load);
    wal_end end = WAL_READ_AGAIN;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        if (!sv->loaded || end == WAL_MANIFEST_CHANGED) TRY(read_manifest(load, err));
        if (load->result->needs_base) return UPW_OK;
        TRY(replay(load, err));
        if (!sv->loaded) continue;
        TRY(judge_end(load, &end, err));
        if (end == WAL_AT_TAIL) return UPW_OK;
        load->trusts_listing = false;
    }
    return FAIL(err, UPW_CONFLICT, "shard %s keeps changing faster than it can be read",
                lance_uuid_text(sv->id).text);
}

upw_status draft_follow(resources *res, snapshot *d, uint32_t shard_index, shard_source source,
                        follow_pass *result, upw_error *err) {
    shard_address address = snapshot_address(d, &d->shards.at[shard_index]);
    shard_load load = {
        res, d, shard_index, result, {res, source.store, address}, .times = {res->store, address}};
    if (source.preload && source.preload->progress == PRELOADED_MANIFEST)
        load.preload = source.preload;
    const view *active = snapshot_active_memtable(d, shard_index);
    if (active && d->is_private)
        load.shared_memtable = segment_ref(active->segment);
    else if (active && memtable_is_inconsistent(active))
        draft_unload(d, shard_index);
    upw_status rc = catch_up(&load, err);
    segment_unref(load.shared_memtable);
    file_times_free(&load.times);
    wal_reader_free(&load.log);
    read_plan_free(&load.plan);
    schema_unref(load.planned);
    return rc;
}
