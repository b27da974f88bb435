#include "wal/reader.h"

#include <inttypes.h>

#include "base/interrupt.h"
#include "base/sort.h"
#include "store/prefetcher.h"
#include "wal/files.h"

enum {
    PREFETCHED_ENTRIES = 4,
    PREFETCHED_BYTES = 1 << 20,
    FIRST_WINDOW_ENTRIES = 4,
    WINDOW_ENTRIES = 32,
    WINDOW_BYTES = 32 << 20
};

upw_status wal_prefetch(store *prefetcher, shard_address shard, uint64_t position, bool *ended,
                        upw_error *err) {
    *ended = false;
    for (size_t n = 0, size = 0; n < PREFETCHED_ENTRIES && size < PREFETCHED_BYTES; n++) {
        buffer *entry;
        upw_status rc =
            store_get(prefetcher, wal_entry_path(shard, position + n).text, &entry, err);
        if ((*ended = rc == UPW_NOT_FOUND)) return UPW_OK;
        TRY(rc);
        size += entry->size;
        buffer_unref(entry);
    }
    return UPW_OK;
}

static size_t window_size(const store *prefetcher, uint64_t wanted) {
    return MIN(MIN(wanted, WINDOW_ENTRIES), WINDOW_BYTES / (prefetcher_last_size(prefetcher) + 1));
}

static upw_status window_paths(shard_address shard, uint64_t position, size_t count,
                               store_path **out, upw_error *err) {
    TRY(ALLOC(*out, count, err));
    for (size_t i = 0; i < count; i++) (*out)[i] = wal_entry_path(shard, position + i);
    return UPW_OK;
}

upw_status wal_prefetch_run(store *prefetcher, shard_address shard, uint64_t position, size_t count,
                            unsigned threads, bool *ended, upw_error *err) {
    store_path *paths;
    TRY(window_paths(shard, position, count, &paths, err));
    upw_status rc = prefetcher_record_run(prefetcher, paths, count, threads, ended, err);
    mem_free(paths);
    return rc;
}

upw_status wal_prefetch_windows(store *prefetcher, shard_address shard, uint64_t position,
                                bool *ended, upw_error *err) {
    *ended = false;
    for (size_t count = FIRST_WINDOW_ENTRIES; !*ended && window_size(prefetcher, count) == count;
         position += count, count *= 2)
        TRY(wal_prefetch_run(prefetcher, shard, position, count, WINDOW_ENTRIES, ended, err));
    return UPW_OK;
}

/* How many entries to ask for at once. The log probably ends where it was listed to. Beyond that
 * the window is as long as the streak, so at most half of the requests are for nothing. */
static uint64_t likely_entries(const wal_reader *r, uint64_t position) {
    uint64_t end = last_number(&r->listed) + 1;
    if (position > end) return MIN(r->streak, position - end);
    return r->streak ? end - position + 1 : 1; /* The first tells how large they are. */
}

/* Has the prefetcher fetch the next entries side by side. */
static upw_status read_ahead(store *prefetcher, shard_address shard, uint64_t position,
                             uint64_t wanted, upw_error *err) {
    size_t count = window_size(prefetcher, wanted);
    if (count < 2 || !prefetcher_is_drained(prefetcher)) return UPW_OK;
    store_path *paths;
    TRY(window_paths(shard, position, count, &paths, err));
    upw_status rc = prefetcher_load(prefetcher, paths, count, err);
    mem_free(paths);
    return rc;
}

upw_status wal_reader_list(wal_reader *r, upw_error *err) {
    mem_free(r->listed.at);
    r->listed = (number_list){0};
    return wal_positions(r->source, r->address, &r->listed, err);
}

upw_status wal_reader_take_listing(wal_reader *r, const wal_files *listed, upw_error *err) {
    r->listed.count = 0;
    TRY(VEC_RESERVE(r->listed, listed->count, err));
    for (size_t i = 0; i < listed->count; i++)
        r->listed.at[r->listed.count++] = listed->at[i].position;
    return UPW_OK;
}

upw_status wal_reader_next(wal_reader *r, const wal_progress *at, bool *found, upw_error *err) {
    uint64_t position = at->next_position;
    if (r->streak) TRY(interrupt_check(err));
    if (store_is_remote(r->res->store))
        TRY(read_ahead(r->source, r->address, position, likely_entries(r, position), err));
    upw_status rc = wal_read(r->source, r->address, position, &r->entry, &r->problem);
    if (rc == UPW_OK && r->entry.epoch < at->epoch && !r->entry.foreign)
        rc = FAIL(&r->problem, UPW_CORRUPT,
                  "WAL entry %" PRIu64 " is from an earlier writer than the one before it",
                  position);
    if (rc == UPW_NOT_FOUND)
        error_set(&r->problem, rc, "WAL entry %" PRIu64 " (%s) is missing", position,
                  wal_entry_path(r->address, position).text);
    *found = rc == UPW_OK;
    r->streak = *found ? r->streak + 1 : 0;
    return *found || rc == UPW_NOT_FOUND || rc == UPW_CORRUPT ? UPW_OK
                                                              : error_copy(err, &r->problem);
}

void wal_reader_advance(const wal_reader *r, wal_progress *at) {
    /* Not this entry itself: its writer may have died between giving it its name and syncing that.
     */
    if (r->entry.synced) at->synced_through = at->next_position - 1;
    if (r->entry.synced_through < at->next_position)
        at->synced_through = MAX(at->synced_through, r->entry.synced_through);
    at->last_is_synced = r->entry.bytes_synced;
    if (r->entry.epoch != at->epoch) at->fence_position = at->next_position;
    at->epoch = r->entry.epoch;
    at->author = r->entry.author ? r->entry.author : at->epoch;
    at->next_position++;
    at->torn = false;
}

/* F3. `*torn` counts the entries from `first` on. */
static upw_status look_for_damage(wal_reader *r, uint64_t first, size_t *torn, upw_error *err) {
    for (size_t i = sorted_position(r->listed.at, r->listed.count, first); i < r->listed.count;
         i++) {
        ASSERT(r->listed.at);
        upw_status rc = wal_read(r->source, r->address, r->listed.at[i], &r->entry, err);
        if (rc == UPW_NOT_FOUND) continue;
        if (rc != UPW_OK && rc != UPW_CORRUPT) return rc;
        if (r->entry.synced || r->entry.foreign || r->entry.synced_through >= first ||
            (rc == UPW_CORRUPT && r->entry.bytes_synced && r->listed.at[i] == first))
            return FAIL(err, UPW_CORRUPT,
                        "%s. Acknowledged rows may be lost; restore the file from a backup, or "
                        "repair the table",
                        r->problem.message);
        ++*torn;
    }
    return UPW_OK;
}

upw_status wal_reader_judge_end(wal_reader *r, wal_progress *at, uint64_t manifest_version,
                                wal_end *out, upw_error *err) {
    if (!r->listed.at && (r->problem.code == UPW_CORRUPT || at->torn)) TRY(wal_reader_list(r, err));
    size_t torn = 0;
    upw_status verdict = look_for_damage(r, at->next_position, &torn, err);

    /* F1. It also voids a verdict that was reached while a writer was mending or trimming the log.
     */
    bool changed;
    TRY(shard_manifest_probe(r->source, r->address, manifest_version, &changed, err));
    *out = WAL_MANIFEST_CHANGED;
    if (changed) return UPW_OK;

    /* Since the entry was missed, a writer may have filled or mended that place and gone past it,
     * which looks like a hole. So any verdict but a clean end must be reached twice. */
    bool confirmed = (verdict == UPW_OK && !torn) ||
                     (r->judged_position == at->next_position && r->verdict == verdict);
    r->judged_position = at->next_position;
    r->verdict = verdict;
    *out = confirmed ? WAL_AT_TAIL : WAL_READ_AGAIN;
    if (!confirmed) return UPW_OK;
    TRY(verdict);
    if (torn && !at->torn)
        log_message(r->res, UPW_LOG_WARNING,
                    "%s. The log was not synced from there on, as after a power loss; %zu entries "
                    "are skipped",
                    r->problem.message, torn);
    at->torn = torn > 0;
    return UPW_OK;
}

void wal_reader_free(wal_reader *r) {
    wal_entry_free(&r->entry);
    mem_free(r->listed.at);
}
