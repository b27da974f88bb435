#include "follow/row_dates.h"

#include <stdlib.h>

#include "wal/entry.h"

/* ---- Runs ---- */

static bool is_of(const dated_run *run, uint32_t shard, uint64_t generation) {
    return run->shard == shard && run->generation == generation;
}

upw_status row_dates_add(row_dates *dates, dated_run run, upw_error *err) {
    if (!run.first_row) {
        size_t kept = 0;
        for (size_t i = 0; i < dates->runs.count; i++)
            if (!is_of(&dates->runs.at[i], run.shard, run.generation))
                dates->runs.at[kept++] = dates->runs.at[i];
        dates->runs.count = kept;
    }
    const dated_run *last = dates->runs.count ? &dates->runs.at[dates->runs.count - 1] : NULL;
    if (last && is_of(last, run.shard, run.generation) && last->after == run.after &&
        last->ours == run.ours && last->written_ns == run.written_ns)
        return UPW_OK;
    return VEC_PUSH(dates->runs, run, err);
}

static int compare_runs(const void *left, const void *right) {
    const dated_run *a = left, *b = right;
    if (a->shard != b->shard) return a->shard < b->shard ? -1 : 1;
    if (a->generation != b->generation) return a->generation < b->generation ? -1 : 1;
    return (a->first_row > b->first_row) - (a->first_row < b->first_row);
}

void row_dates_sort(row_dates *dates) {
    if (dates->runs.count)
        qsort(dates->runs.at, dates->runs.count, sizeof *dates->runs.at, compare_runs);
}

const dated_run *row_dates_find(const row_dates *dates, uint32_t shard, uint64_t generation,
                                uint32_t row) {
    const dated_run wanted = {shard, generation, row};
    size_t low = 0;
    for (size_t high = dates->runs.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_runs(&dates->runs.at[middle], &wanted) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low && is_of(&dates->runs.at[low - 1], shard, generation) ? &dates->runs.at[low - 1]
                                                                     : NULL;
}

/* ---- Times of files ---- */

upw_status file_times_entry(file_times *times, uint64_t position, int64_t *out, upw_error *err) {
    wal_files *all = &times->entries;
    if (!all->count || all->at[all->count - 1].position < position) {
        TRY(wal_list(times->store, times->shard, all, err));
        times->versions.count = 0; /* A later entry may follow a later version. */
    }
    const wal_file *found = wal_files_find(all, position);
    *out = found ? found->modified_ns : 0;
    return UPW_OK;
}

/* Two files of one store share a clock, however coarse. But copying a table gives its files new
 * times in any order, so the time that the version records must agree. */
static upw_status is_later(file_times *times, const dated_number *version, int64_t than_ns,
                           bool *out, upw_error *err) {
    const int64_t slack_ns = 20 * NS_PER_MS;
    if (!(*out = version->modified_ns > than_ns)) return UPW_OK;
    manifest *m;
    upw_status rc = manifest_load(times->store, "", version->number, &m, err);
    if (rc != UPW_OK) return rc == UPW_NO_MEMORY || rc == UPW_IO ? rc : UPW_OK;
    *out = m->timestamp_ns > than_ns - slack_ns;
    manifest_unref(m);
    return UPW_OK;
}

upw_status file_times_version(file_times *times, int64_t written_ns, uint64_t *out,
                              upw_error *err) {
    dated_numbers *all = &times->versions;
    if (!all->count) {
        mem_free(all->at);
        TRY(manifest_dated_versions(times->store, all, err));
    }
    size_t low = 0; /* The first that is later. */
    for (size_t high = all->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        bool later;
        TRY(is_later(times, &all->at[middle], written_ns, &later, err));
        if (later)
            high = middle;
        else
            low = middle + 1;
    }
    *out = low < all->count ? all->at[low].number - 1 : low ? all->at[low - 1].number : 0;
    return UPW_OK;
}

void file_times_free(file_times *times) {
    mem_free(times->entries.at);
    mem_free(times->versions.at);
}

/* ---- SSTables ---- */

/* The WAL entries (after, through] that a generation was flushed from, as earlier manifests tell.
 * Another tool's flush and claim are permanent, so it does no harm to skip what we have pruned. */
static upw_status entries_of(store *st, const shard_manifest *latest, uint64_t generation,
                             uint64_t *after, uint64_t *through, upw_error *err) {
    *after = 0;
    *through = latest->replay_after;
    uint64_t next_generation = latest->next_generation;
    for (uint64_t version = latest->version; version > 1 && next_generation > generation;) {
        shard_manifest earlier;
        TRY(shard_manifest_load_before(st, latest->shard, version, &earlier, err));
        version = earlier.version;
        next_generation = earlier.next_generation;
        *(next_generation > generation ? through : after) = earlier.replay_after;
        shard_manifest_free(&earlier);
    }
    return UPW_OK;
}

/* Adds a run for each entry, and counts their rows. */
static upw_status add_entries(row_dates *dates, file_times *times, dated_run run, uint64_t after,
                              uint64_t through, uint64_t *rows, upw_error *err) {
    wal_entry entry = {0};
    upw_status rc = UPW_OK;
    for (uint64_t position = after + 1; position <= through && *rows <= UINT32_MAX; position++) {
        int64_t written_ns;
        CHECK(wal_read(times->store, times->shard, position, &entry, err));
        run.first_row = (uint32_t)*rows;
        for (size_t i = 0; i < entry.batches.count; i++) *rows += entry.batches.at[i]->length;
        if (*rows == run.first_row) continue;
        CHECK(file_times_entry(times, position, &written_ns, err));
        run.written_ns = dates->timed ? written_ns : 0;
        if ((run.ours = entry.base_version != 0))
            run.after = entry.base_version;
        else
            CHECK(file_times_version(times, written_ns, &run.after, err));
        CHECK(row_dates_add(dates, run, err));
    }
done:
    wal_entry_free(&entry);
    return rc;
}

/* Unless the rows are `timed`, it adds no run if the one for the whole SSTable is as good. */
static upw_status date_by_entries(row_dates *dates, file_times *times, const shard_manifest *latest,
                                  dated_run whole, uint64_t rows, bool *dated, upw_error *err) {
    uint64_t after, through, first_after, counted = 0;
    int64_t first_ns;
    TRY(entries_of(times->store, latest, whole.generation, &after, &through, err));
    TRY(file_times_entry(times, after + 1, &first_ns, err));
    if (!first_ns) return UPW_OK;
    TRY(file_times_version(times, first_ns, &first_after, err));
    /* Entries from before the oldest version that is left all seem to be of one date. */
    bool in_history = times->versions.count && first_after >= times->versions.at[0].number;
    if (in_history && first_after >= whole.after && !dates->timed) return UPW_OK;
    TRY(add_entries(dates, times, whole, after, through, &counted, err));
    *dated = counted == rows;
    return UPW_OK;
}

/* Once the entries are gone, the SSTable's runs are in a sidecar: these words for each. */
enum { FIRST_ROW, AFTER, WRITTEN_NS, OURS, RUN_WORDS };

static sidecar_name name_kept_runs(const manifest *sstable) {
    return (sidecar_name){store_join(sstable->root, "upwell.dates-%016x", 1), 1};
}

static upw_status date_by_sidecar(row_dates *dates, store *st, const manifest *sstable,
                                  dated_run run, bool *dated, upw_error *err) {
    sidecar_name name = name_kept_runs(sstable);
    blob *stored;
    TRY(sidecar_open(st, &name, 0, &stored, err));
    upw_status rc = blob_need(stored, 0, stored->bytes.size, err);
    uint64_t words[RUN_WORDS];
    for (size_t at = SIDECAR_HEADER_BYTES; rc == UPW_OK && at + sizeof words <= stored->bytes.size;
         at += sizeof words) {
        memcpy(words, stored->bytes.data + at, sizeof words);
        run.first_row = *dated ? (uint32_t)words[FIRST_ROW] : 0;
        run.after = words[AFTER];
        run.written_ns = dates->timed ? (int64_t)words[WRITTEN_NS] : 0;
        run.ours = words[OURS];
        rc = row_dates_add(dates, run, err);
        *dated = true;
    }
    blob_unref(stored);
    return rc;
}

static bool is_absent(upw_status rc) {
    return rc == UPW_NOT_FOUND || rc == UPW_CORRUPT;
}

static upw_status add_runs(row_dates *dates, file_times *times, const shard_manifest *latest,
                           const manifest *sstable, dated_run whole, upw_error *err) {
    row_source source = source_of_sstable(sstable);
    whole.after = source.stamp;
    whole.written_ns = dates->timed ? source.written_ns : 0;
    if ((whole.ours = source.stamp != 0)) return row_dates_add(dates, whole, err);

    bool dated = false;
    upw_status rc = date_by_sidecar(dates, times->store, sstable, whole, &dated, err);
    if (rc == UPW_OK ? dated : !is_absent(rc)) return rc;
    TRY(file_times_version(times, source.written_ns, &whole.after, err));
    rc = date_by_entries(dates, times, latest, whole,
                         sstable->fragment_count ? sstable->fragments[0].physical_rows : 0, &dated,
                         err);
    if (rc != UPW_OK && !is_absent(rc)) return rc;
    return dated ? UPW_OK : row_dates_add(dates, whole, err);
}

upw_status row_dates_add_sstable(row_dates *dates, file_times *times, const shard_manifest *latest,
                                 uint32_t shard, const view *sstable, uint64_t *lowest,
                                 uint64_t *highest, upw_error *err) {
    uint64_t generation = sstable->segment->number;
    TRY(add_runs(dates, times, latest, sstable->segment->dataset, (dated_run){shard, generation},
                 err));
    *lowest = UINT64_MAX;
    *highest = 0;
    for (size_t i = dates->runs.count; i-- > 0 && is_of(&dates->runs.at[i], shard, generation);) {
        *lowest = MIN(*lowest, dates->runs.at[i].after);
        *highest = MAX(*highest, dates->runs.at[i].after);
    }
    return UPW_OK;
}

upw_status row_dates_keep(store *st, const shard_manifest *latest, uint64_t generation,
                          const manifest *sstable, upw_error *err) {
    sidecar_name name = name_kept_runs(sstable);
    bool kept = source_of_sstable(sstable).stamp != 0;
    if (!kept) TRY(store_exists(st, name.path.text, &kept, err));
    if (kept) return UPW_OK;
    row_dates dates = {.timed = true};
    file_times times = {st, latest->shard};
    bytes words = {0};
    upw_status rc;
    CHECK(add_runs(&dates, &times, latest, sstable, (dated_run){0, generation}, err));
    for (const dated_run *r = dates.runs.at; r < END_OF(dates.runs.at, dates.runs.count); r++)
        CHECK(bytes_append(
            &words, (uint64_t[RUN_WORDS]){r->first_row, r->after, (uint64_t)r->written_ns, r->ours},
            RUN_WORDS * sizeof(uint64_t), err));
    CHECK(sidecar_write(st, &name, bytes_slice(&words), 0, err));
    rc = store_sync(st, &(const char *){name.path.text}, 1, err);
done:
    bytes_free(&words);
    file_times_free(&times);
    mem_free(dates.runs.at);
    return rc;
}
