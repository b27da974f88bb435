/* Reading a shard from the store: its SSTables, then its WAL.
 *
 * F1. A missing WAL entry is the tail, was cleaned up, or was lost. Entries are removed only after
 *     a manifest says so, so it is the tail if the manifest is unchanged after it was missed.
 * F2. Each new manifest has the WAL listed, to see entries beyond a hole.
 * F3. A bad or missing entry is damage if it, or any after it, was synced or is another tool's.
 *     Otherwise it and the rest are a torn tail: what power loss leaves of entries never synced.
 *     So is an entry whose epoch is below its predecessor's, left over from an earlier one. */
#include <inttypes.h>

#include "base/interrupt.h"
#include "lsm/apply.h"
#include "lsm/read_ahead.h"
#include "lsm/state.h"

void draft_unload(snapshot *d, uint32_t position) {
    shard_view *sv = &d->shards.at[position];
    draft_drop_views(d, position, sv->views.first, sv->views.end - sv->views.first);
    *sv = (shard_view){.id = sv->id, .views = sv->views, .unrouted = sv->unrouted};
}

typedef struct {
    table *table;
    snapshot *draft;
    uint32_t position;
    shard_address address;
    store *source; /* Of the manifests and the WAL. */
    follow_result *result;
    wal_entry entry;
    read_plan plan;
    const schema *planned; /* The entry schema that `plan` is for. */
    file_times times;
} follower;

static shard_view *shard_of(const follower *f) {
    return &f->draft->shards.at[f->position];
}

static upw_status apply_batch(follower *f, const array *stored, uint64_t stamp, upw_error *err) {
    TRY(read_plan_check(&f->plan, stored, err));
    const array *tombstones =
        f->plan.tombstone_column < 0 ? NULL : stored->children[f->plan.tombstone_column];
    if (tombstones && !bits_count(tombstones->values, 0, tombstones->length)) tombstones = NULL;
    table *t = f->table;
    array *rows;
    TRY(read_plan_apply(&f->plan, stored, &rows, err));
    append a = {0};
    upw_status rc = append_plan(f->draft, NULL, f->position, t->store, t->env,
                                (arriving_rows){&rows, 1, tombstones}, stamp, &a, err);
    if (rc == UPW_OK) rc = append_make(f->draft, &a, err);
    append_free(&a);
    array_unref(rows);
    return rc;
}

/* Another tool's entry names no base version, so only its age tells which commits came after it,
 * and a column from a later one of the same name and id. Gives no time where the entry is known to
 * be newer than the base. */
static upw_status date_entry(follower *f, dated_run *out, upw_error *err) {
    const shard_view *sv = shard_of(f);
    const catalog *c = f->draft->catalog;
    const view *active = snapshot_active_memtable(f->draft, f->position);
    *out = (dated_run){f->position, active ? active->segment->number : sv->next_generation,
                       active ? active->rows : 0, f->entry.base_version,
                       .ours = f->entry.base_version != 0};
    if (f->entry.sentinel || (out->ours && !f->result->dates->timed)) return UPW_OK;
    int64_t written_ns;
    TRY(file_times_entry(&f->times, sv->next_position, &written_ns, err));
    if (f->result->dates->timed || sv->tail_version != c->version) out->written_ns = written_ns;
    if (out->ours || !c->manifest) return UPW_OK;
    TRY(file_times_version(&f->times, written_ns, &out->after, err));
    out->after = MAX(out->after, sv->tail_version);
    return UPW_OK;
}

static upw_status apply_entry(follower *f, dated_run date, upw_error *err) {
    const wal_entry *e = &f->entry;
    if (e->sentinel) return UPW_OK;
    if (f->planned != e->schema) {
        read_plan_free(&f->plan);
        schema_unref(f->planned);
        f->planned = NULL;
        row_source source = {e->schema, e->base_version, date.written_ns};
        TRY(read_plan_make(&f->table->history, f->draft->catalog, &source, &f->plan, err));
        f->planned = schema_ref(e->schema);
    }
    if (!f->result->dates->timed) date.written_ns = 0;
    uint64_t stamp = MIN(f->plan.stamp, date.after);
    for (size_t i = 0; i < e->batches.count; i++) {
        if (!e->batches.at[i]->length) continue;
        TRY(row_dates_add(f->result->dates, date, err));
        TRY(apply_batch(f, e->batches.at[i], stamp, err));
    }
    const view *active = snapshot_active_memtable(f->draft, f->position);
    if (active) active->segment->log_bytes += e->stored_bytes;
    return UPW_OK;
}

/* Applies entries until one cannot be read, and gives that one's status in `*end` and `err`. */
static upw_status replay(follower *f, upw_status *end, upw_error *err) {
    const catalog *c = f->draft->catalog;
    for (uint64_t streak = 0;; streak++) {
        shard_view *sv = shard_of(f);
        const wal_entry *e = &f->entry;
        if (streak) TRY(interrupt_check(err));
        if (store_is_remote(f->table->store))
            TRY(read_ahead_in_wal(f->source, f->address, sv->next_position, streak, err));
        *end = wal_read(f->source, f->address, sv->next_position, &f->entry, err);
        if (*end == UPW_OK && e->epoch < sv->epoch && !e->foreign)
            *end = FAIL(err, UPW_CORRUPT,
                        "WAL entry %" PRIu64 " is from an earlier writer than the one before it",
                        sv->next_position);
        if (*end != UPW_OK) return *end == UPW_NOT_FOUND || *end == UPW_CORRUPT ? UPW_OK : *end;
        dated_run date;
        TRY(date_entry(f, &date, err));
        if (c->manifest && date.after > c->version) {
            f->result->needs_base = true;
            return UPW_OK;
        }
        upw_status rc = apply_entry(f, date, err);
        if (rc != UPW_OK) {
            error_prefix(err, "WAL entry %" PRIu64 " (%s)", sv->next_position,
                         wal_entry_path(f->address, sv->next_position).text);
            return rc;
        }
        /* Its writer may have died between giving it its name and syncing that. */
        if (e->synced) sv->synced_through = sv->next_position - 1;
        sv->epoch = e->epoch;
        sv->next_position++;
        sv->torn = false;
    }
}

/* F3. `problem` says what is wrong with the entry at next_position, and `*torn` counts the
 * entries from there on. */
static upw_status judge_tail(follower *f, const number_list *listed, const upw_error *problem,
                             size_t *torn, upw_error *err) {
    const shard_view *sv = shard_of(f);
    for (size_t i = 0; i < listed->count; i++) {
        if (listed->at[i] < sv->next_position) continue;
        upw_status rc = wal_read(f->source, f->address, listed->at[i], &f->entry, err);
        if (rc == UPW_NOT_FOUND) continue;
        if (rc != UPW_OK && rc != UPW_CORRUPT) return rc;
        if (f->entry.synced || f->entry.foreign)
            return FAIL(err, UPW_CORRUPT,
                        "%s. Acknowledged rows may be lost; restore the file from a backup, or "
                        "repair the table",
                        problem->message);
        ++*torn;
    }
    return UPW_OK;
}

static void note_tail(follower *f, size_t torn, const upw_error *problem) {
    shard_view *sv = shard_of(f);
    if (torn && !sv->torn)
        table_log(f->table, UPW_LOG_WARNING,
                  "%s. The log was not synced from there on, as after a power loss; %zu entries "
                  "are set aside",
                  problem->message, torn);
    sv->torn = torn > 0;
}

static upw_status add_sstable(follower *f, const shard_manifest *m, const sstable_info *info,
                              upw_error *err) {
    snapshot *d = f->draft;
    view v;
    TRY(sstable_open(f->table, d->catalog, f->address, info, NULL, &v, err));
    uint32_t at = shard_of(f)->views.end;
    uint64_t earliest = v.stamp, latest = 0;
    upw_status rc = UPW_OK;
    if (v.segment && d->catalog->manifest)
        CHECK(row_dates_add_sstable(f->result->dates, &f->times, m, f->position, &v, &earliest,
                                    &latest, err));
    if ((f->result->needs_base = !v.segment || latest > d->catalog->version)) goto done;
    v.stamp = MIN(v.stamp, earliest);
    CHECK(draft_splice(d, f->position, at, 0, &v, 1, err));
    rc = draft_resolve_view(d, f->position, at, NULL, err);
done:
    view_free(&v);
    return rc;
}

/* Keeps the SSTables that are still listed, and the memtable unless the manifest has passed it. */
static upw_status adopt_manifest(follower *f, const shard_manifest *m, upw_error *err) {
    snapshot *d = f->draft;
    shard_view *sv = shard_of(f);
    uint64_t compacted = shard_compacted_generation(d->catalog->manifest, m);
    const follow_result *how = f->result;
    if (how->stray)
        compacted =
            MAX(m->removed_through, generation_of(how->progress, how->progress_count, sv->id));
    size_t listed = 0;
    while (listed < m->sstables.count && m->sstables.at[listed].generation <= compacted) listed++;
    uint32_t at = sv->views.first;
    for (; at < sv->views.end && listed < m->sstables.count; at++, listed++)
        if (strcmp(d->views.at[at].segment->root.text,
                   sstable_root(f->address, &m->sstables.at[listed].directory).text) != 0)
            break;

    const view *active = snapshot_active_memtable(d, f->position);
    bool restart = !sv->loaded || m->replay_after != sv->replay_after ||
                   listed < m->sstables.count || at + (active != NULL) != sv->views.end;
    if (restart) {
        draft_drop_views(d, f->position, at, sv->views.end - at);
        *sv = (shard_view){.id = sv->id,
                           .views = sv->views,
                           .unrouted = sv->unrouted,
                           .torn = sv->torn,
                           .dropped_through = sv->dropped_through,
                           .replay_after = m->replay_after,
                           .next_position = m->replay_after + 1,
                           .next_generation = MAX(m->next_generation, compacted + 1),
                           .synced_through = m->replay_after};
    }
    for (; listed < m->sstables.count && !f->result->needs_base; listed++)
        TRY(add_sstable(f, m, &m->sstables.at[listed], err));
    sv->loaded = !f->result->needs_base;
    sv->manifest_version = m->version;
    sv->dropped_through = MAX(sv->dropped_through, compacted);
    sv->removed_through = m->removed_through;
    sv->unknown = m->unknown;
    f->result->manifest_changed = true;
    return UPW_OK;
}

static upw_status read_manifest(follower *f, number_list *listed, upw_error *err) {
    shard_manifest m;

    TRY(shard_manifest_load_latest(f->source, f->address, &m, err));
    upw_status rc = adopt_manifest(f, &m, err);
    shard_manifest_free(&m);
    TRY(rc);
    mem_free(listed->at);
    *listed = (number_list){0};
    return wal_positions(f->source, f->address, listed, err);
}

static upw_status catch_up(follower *f, number_list *listed, upw_error *err) {
    enum { MOST_ROUNDS = 1000 };
    store *st = f->source;
    bool changed = !shard_of(f)->loaded;
    uint64_t doubted = 0;
    upw_status verdict = UPW_OK;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        if (changed) TRY(read_manifest(f, listed, err));
        if (f->result->needs_base) return UPW_OK;
        upw_status end;
        upw_error problem;
        if (replay(f, &end, &problem) != UPW_OK) return error_copy(err, &problem);
        if (f->result->needs_base) return UPW_OK;

        shard_view *sv = shard_of(f);
        sv->tail_version = f->draft->catalog->version;
        upw_status rc = UPW_OK;
        if (end == UPW_NOT_FOUND)
            error_set(&problem, UPW_CORRUPT, "WAL entry %" PRIu64 " (%s) is missing",
                      sv->next_position, wal_entry_path(f->address, sv->next_position).text);
        if (!listed->at && (end == UPW_CORRUPT || sv->torn))
            TRY(wal_positions(st, f->address, listed, err));
        size_t torn = 0;
        if (listed->at) rc = judge_tail(f, listed, &problem, &torn, err);
        /* F1, which also voids a verdict reached while a writer was mending or cleaning the log. */
        TRY(shard_manifest_probe(st, f->address, sv->manifest_version, &changed, err));
        if (changed) continue;
        /* Since the entry was missed, a writer may have filled or mended that place and gone past
         * it. So a verdict must be reached twice. */
        bool confirmed = (rc == UPW_OK && !torn) || (doubted == sv->next_position && verdict == rc);
        doubted = sv->next_position;
        verdict = rc;
        if (!confirmed) continue;
        if (rc == UPW_OK) note_tail(f, torn, &problem);
        return rc;
    }
    return FAIL(err, UPW_CONFLICT, "shard %s keeps changing faster than it can be read",
                lance_uuid_text(shard_of(f)->id).text);
}

upw_status draft_follow(table *t, snapshot *d, uint32_t position, store *source,
                        follow_result *result, upw_error *err) {
    const view *active = snapshot_active_memtable(d, position);
    if (active && memtable_is_spoiled(active)) d->shards.at[position].loaded = false;
    follower f = {t, d, position, snapshot_address(d, &d->shards.at[position]), source, result};
    f.times = (file_times){t->store, f.address};
    number_list listed = {0};
    upw_status rc = catch_up(&f, &listed, err);
    mem_free(listed.at);
    file_times_free(&f.times);
    wal_entry_free(&f.entry);
    read_plan_free(&f.plan);
    schema_unref(f.planned);
    return rc;
}
