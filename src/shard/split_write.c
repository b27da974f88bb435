#include "shard/split_write.h"

#include "arrow/dictionary.h"
#include "arrow/sparse.h"
#include "base/interrupt.h"
#include "base/parallel.h"
#include "shard/claim.h"
#include "shard/flush.h"
#include "shard/routing.h"

enum { MAX_SYNC_THREADS = 16, SHARDS_PER_THREAD = 8, MIN_DEFERRED_BYTES = 32 << 10 };

/* ---- Splitting ---- */

static size_t list_bytes(const row_list *list) {
    return list->count ? sparse_bytes(list->batch, list->rows, list->count) : 0;
}

/* No less than list_bytes, and quick to tell. */
static size_t batch_bytes(const row_list *list) {
    return list->count ? sparse_bytes(list->batch, NULL, list->batch->length) : 0;
}

static upw_status check_sub_batch_size(const row_changes *rows, upw_error *err) {
    size_t size = list_bytes(&rows->deletions) + list_bytes(&rows->upserts);
    if (size <= UPW_MAX_WRITE_BYTES) return UPW_OK;
    return FAIL(err, UPW_LIMIT,
                "one write takes at most %d MiB for a shard, and this has %zu; send it in "
                "smaller batches",
                UPW_MAX_WRITE_BYTES >> 20, size >> 20);
}

/* The memtable must not share a caller's memory. */
static upw_status copy_list(const field *root, const row_list *list, bool is_callers, array **out,
                            upw_error *err) {
    if (!list->count) return UPW_OK;
    if (list->rows) return sparse_take(root, list->batch, list->rows, list->count, out, err);
    if (!is_callers && !list->owned)
        return sparse_concat(root, (array *const *)&list->batch, 1, out, err);
    *out = array_ref(list->batch);
    return UPW_OK;
}

static size_t count_marked(const write_counts *counts, const row_list *deletions) {
    size_t count = 0;
    if (!counts || !counts->marked) return 0;
    while (count < deletions->count &&
           counts->marked[deletions->rows ? deletions->rows[count] : count])
        count++;
    return count;
}

/* A large synced batch is copied later, while the disk writes its log entry. */
static upw_status make_sub_batch(split_write *w, const row_changes *rows, uint32_t shard_index,
                                 upw_error *err) {
    const field *root = &w->catalog->fresh_schema->root;
    uint64_t read_up_to = shard_index < w->read_shards ? w->read_up_to[shard_index] : 0;
    if (read_up_to == ALREADY_WRITTEN) return UPW_OK;
    shard_writer *sh;
    queued_write *queued;
    TRY(shards_get(w->set, shard_index, &sh, err));
    TRY(NEW(queued, 1, err));
    w->sub_batches[w->sub_batch_count++] = (sub_batch){sh, queued};
    queued->catalog = catalog_ref(w->catalog);
    queued->ticket = w->ticket;
    queued->read_up_to = read_up_to;
    queued->counts = w->counts;
    queued->marked_deletions = count_marked(w->counts, &rows->deletions);
    queued->sync = wal_syncs(w->set->res, w->durability);
    queued->is_callers = rows->upserts.count && !rows->upserts.rows && !rows->upserts.owned &&
                         queued->sync && !w->no_wait && w->bytes >= MIN_DEFERRED_BYTES &&
                         !budget_current(); /* A later copy would not be charged. */
    TRY(copy_list(root, &rows->deletions, false, &queued->deletions, err));
    TRY(copy_list(root, &rows->upserts, queued->is_callers, &queued->upserts, err));
    queued->rows = rows->deletions.count + rows->upserts.count;
    queued->bytes = (queued->deletions ? array_bytes(queued->deletions) : 0) +
                    (queued->upserts ? array_bytes(queued->upserts) : 0);
    return indexer_prepare(w->set->indexer, w->catalog, queued->upserts, &queued->indexes, err);
}

/* The rows of a list, in order of shard. Zeroed is safe to free. */
typedef struct sorted_rows {
    const array *batch;
    uint32_t *rows, *ends;
} sorted_rows;

/* A counting sort, so each shard's rows keep their order. */
static upw_status sort_by_shard(const row_list *list, const uint32_t *shards, size_t shard_count,
                                sorted_rows *out, upw_error *err) {
    out->batch = list->batch;
    if (!list->count) return UPW_OK;
    TRY(NEW(out->ends, shard_count + 1, err));
    TRY(ALLOC(out->rows, list->count, err));
    for (size_t i = 0; i < list->count; i++)
        if (shards[i] != NO_SHARD) out->ends[shards[i] + 1]++;
    for (size_t p = 1; p <= shard_count; p++) out->ends[p] += out->ends[p - 1];
    for (uint32_t i = 0; i < list->count; i++)
        if (shards[i] != NO_SHARD)
            out->rows[out->ends[shards[i]]++] = list->rows ? list->rows[i] : i;
    return UPW_OK;
}

static row_list rows_of_shard(const sorted_rows *sorted, uint32_t shard_index) {
    if (!sorted->ends) return (row_list){0};
    uint32_t first = shard_index ? sorted->ends[shard_index - 1] : 0;
    return (row_list){sorted->batch, sorted->rows + first, sorted->ends[shard_index] - first};
}

static upw_status split_by_shard(split_write *w, const row_changes *changes, const uint32_t *shards,
                                 bool is_large, upw_error *err) {
    size_t count = changes->deletions.count + changes->upserts.count, shard_count = 0;
    for (size_t i = 0; i < count; i++)
        if (shards[i] != NO_SHARD) shard_count = MAX(shard_count, (size_t)shards[i] + 1);
    sorted_rows deletions = {0}, upserts = {0};
    upw_status rc;
    CHECK(sort_by_shard(&changes->deletions, shards, shard_count, &deletions, err));
    CHECK(sort_by_shard(&changes->upserts, shards + changes->deletions.count, shard_count, &upserts,
                        err));
    CHECK(ALLOC(w->sub_batches, MIN(shard_count, count), err));
    for (uint32_t p = 0; is_large && p < shard_count; p++)
        CHECK(check_sub_batch_size(
            &(row_changes){w->catalog, rows_of_shard(&deletions, p), rows_of_shard(&upserts, p)},
            err));
    for (uint32_t p = 0; p < shard_count; p++) {
        row_changes rows = {w->catalog, rows_of_shard(&deletions, p), rows_of_shard(&upserts, p)};
        if (rows.deletions.count || rows.upserts.count) CHECK(make_sub_batch(w, &rows, p, err));
    }
done:
    mem_free(deletions.rows);
    mem_free(deletions.ends);
    mem_free(upserts.rows);
    mem_free(upserts.ends);
    return rc;
}

/* The log splits a batch whose dictionaries run out of indices, but it cannot split a row. */
static upw_status check_dictionaries(const catalog *c, const array *rows, upw_error *err) {
    for (size_t i = 0; i < rows->child_count; i++) {
        const field *f = catalog_column(c, i);
        const array *a = rows->children[i];
        for (size_t start = 0, end; f->child_count && start < a->length; start = end) {
            end = a->length;
            TRY(dictionary_fit(f, a, start, &end, err));
            if (end == start)
                return FAIL(err, UPW_LIMIT,
                            "column '%s', row %zu: it has more distinct values than its "
                            "dictionary's indices can number",
                            f->name, start);
        }
    }
    return UPW_OK;
}

static upw_status route_and_split(split_write *w, const row_changes *changes, bool is_large,
                                  upw_error *err) {
    const catalog *c = changes->catalog;
    if (c->sharding.kind == SHARDING_UNSHARDED) {
        uint32_t shard_index;
        if (UNLIKELY(is_large)) TRY(check_sub_batch_size(changes, err));
        TRY(route_unsharded(w->set, &shard_index, err));
        w->sub_batches = &w->only_sub_batch;
        return make_sub_batch(w, changes, shard_index, err);
    }
    size_t deletions = changes->deletions.count;
    uint32_t *shards;
    TRY(ALLOC(shards, deletions + changes->upserts.count, err));
    upw_status rc = route_rows(w->set, c, &changes->deletions, shards, err);
    if (rc == UPW_OK) rc = route_rows(w->set, c, &changes->upserts, shards + deletions, err);
    if (rc == UPW_OK) rc = split_by_shard(w, changes, shards, is_large, err);
    mem_free(shards);
    return rc;
}

/* Writers usually wait for room between writes. That cannot bound a single huge one, so its copy is
 * charged to the budget. */
static memory_budget *budget_for_copy(const resources *res, size_t rows, size_t size) {
    return rows > 1 && size > largest_memtable(res) ? res->memory.budget : NULL;
}

split_write split_write_of(shard_set *set, const catalog *c, log_options options) {
    upw_durability durability = shards_durability(set, c, options.durability);
    return (split_write){set,
                         durability,
                         options.no_wait || durability == UPW_DURABILITY_ASYNC,
                         options.counts,
                         options.is_partly_written,
                         .table_turn = turn_of(&set->turns, TURN_TABLE, NULL)};
}

upw_status split_write_init(split_write *w, const row_changes *changes, const uint32_t *shards,
                            upw_error *err) {
    w->catalog = changes->catalog;
    w->ticket = ++w->set->last_ticket;
    size_t count = changes->deletions.count + changes->upserts.count;
    if (!count) return UPW_OK;
    if (changes->upserts.count) TRY(check_dictionaries(w->catalog, changes->upserts.batch, err));
    w->bytes = batch_bytes(&changes->deletions) + batch_bytes(&changes->upserts);
    bool is_large = w->bytes > UPW_MAX_WRITE_BYTES;
    memory_budget *outer = budget_enter(budget_for_copy(w->set->res, count, w->bytes));
    upw_status rc = shards ? split_by_shard(w, changes, shards, is_large, err)
                           : route_and_split(w, changes, is_large, err);
    return budget_leave(outer, rc, err);
}

/* ---- Logging ---- */

/* Leaves the sub-batch unwritten, with no error, if another process has got in its way. */
static upw_status log_sub_batch(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const split_write *w = context;
    sub_batch *p = &w->sub_batches[index];
    shard_writer *sh = p->shard;
    if (p->outcome == SUB_BATCH_LOGGED) return UPW_OK;
    if (!w->gates_held) TRY(shard_enter_interruptibly(sh, err));
    upw_status rc = shard_has_reached(sh, SHARD_WRITING) ? UPW_OK : UPW_BUSY;
    if (rc == UPW_OK && sh->memtable_is_full) rc = shard_freeze(sh, err);
    if (rc == UPW_OK) {
        p->queued->no_wait = w->no_wait && !w->read_up_to;
        rc = shard_submit(sh, &p->queued, err);
    }
    if (!w->gates_held) shard_leave(sh);
    if (rc == UPW_OK && p->queued) rc = shard_await(sh, p->queued, err);
    p->outcome = rc == UPW_OK                ? SUB_BATCH_LOGGED
                 : rc == UPW_OUTCOME_UNKNOWN ? SUB_BATCH_IN_DOUBT
                                             : SUB_BATCH_UNWRITTEN;
    return rc == UPW_BUSY ? UPW_OK : rc;
}

static size_t count_sub_batches(const split_write *w, sub_batch_outcome outcome) {
    size_t count = 0;
    for (size_t i = 0; i < w->sub_batch_count; i++) count += w->sub_batches[i].outcome == outcome;
    return count;
}

/* Says how many there are. */
static size_t name_shards(const split_write *w, sub_batch_outcome outcome, const char *verb,
                          upw_error *err) {
    size_t count = count_sub_batches(w, outcome);
    if (count)
        error_append(err, ". Of the batch's %zu shards, %zu %s their rows:", w->sub_batch_count,
                     count, verb);
    for (size_t i = 0; i < w->sub_batch_count; i++)
        if (w->sub_batches[i].outcome == outcome)
            error_append(err, " %s", lance_uuid_text(w->sub_batches[i].shard->id).text);
    return count;
}

/* `rc` is the first sub-batch's to fail. Another's doubt is what the caller must hear of, though.
 */
static upw_status report_outcomes(const split_write *w, upw_status rc, upw_error *err) {
    name_shards(w, SUB_BATCH_LOGGED, "committed", err);
    if (!name_shards(w, SUB_BATCH_IN_DOUBT, "may have committed", err)) return rc;
    if (err) err->code = UPW_OUTCOME_UNKNOWN;
    return UPW_OUTCOME_UNKNOWN;
}

static upw_status require_current_spec(const split_write *w, upw_error *err) {
    current_snapshot *cur = w->set->current;
    mutex_lock(&cur->pointer_lock);
    upw_status rc = catalog_require_same_spec(w->catalog, cur->snapshot->catalog, err);
    mutex_unlock(&cur->pointer_lock);
    return rc;
}

/* Syncs wait on the disk, so they overlap on any number of cores. The rest is too quick to be worth
 * a thread for each sub-batch. */
static unsigned threads_for(const split_write *w) {
    const resources *res = w->set->res;
    if (res->keeps_to_callers_threads) return 1;
    if (wal_syncs(res, w->durability) && !w->no_wait)
        return MAX(MAX_SYNC_THREADS, store_concurrency(res->store));
    return (unsigned)MIN(res->options.threads, w->sub_batch_count / SHARDS_PER_THREAD + 1);
}

static bool is_claimed(const split_write *w, const sub_batch *p) {
    return p->outcome == SUB_BATCH_LOGGED || (shard_has_reached(p->shard, SHARD_WRITING) &&
                                              (!w->read_up_to || p->queued->read_up_to));
}

static upw_status lose_race(split_write *w, upw_error *err) {
    w->lost_race = true;
    return FAIL(err, UPW_CONFLICT, "another writer changed a shard after this write had read it");
}

upw_status split_write_require_unchanged(split_write *w, const snapshot *s, upw_error *err) {
    for (size_t i = 0; w->read_up_to && i < s->shards.count; i++) {
        const shard_view *sv = &s->shards.at[i];
        uint64_t read_up_to = i < w->read_shards ? w->read_up_to[i] : 0;
        if (read_up_to ? read_up_to != sv->log.next_position : sv->views.first != sv->views.end)
            return lose_race(w, err);
    }
    return UPW_OK;
}

static upw_status claim_shards(split_write *w, upw_error *err) {
    size_t first = 0;
    while (first < w->sub_batch_count && is_claimed(w, &w->sub_batches[first])) first++;
    if (LIKELY(first == w->sub_batch_count)) return UPW_OK;
    if (w->read_up_to) return lose_race(w, err);

    shard_writer **shards;
    size_t count = 0;
    TRY(require_current_spec(w, err));
    TRY(ALLOC(shards, w->sub_batch_count, err));
    for (size_t i = first; i < w->sub_batch_count; i++)
        if (!is_claimed(w, &w->sub_batches[i])) shards[count++] = w->sub_batches[i].shard;
    upw_status rc = shards_claim(
        w->set, shards, count,
        (claim_request){w->catalog, SHARD_WRITING, w->durability, &w->table_turn}, err);
    mem_free(shards);
    TRY(rc);

    /* The commit that it waited for may have made a column stricter than the rows were checked for.
     */
    snapshot *s = current_get(w->set->current);
    bool is_outdated =
        w->catalog->version < s->schema_since && !count_sub_batches(w, SUB_BATCH_LOGGED);
    snapshot_unref(s);
    return is_outdated ? FAIL(err, UPW_CONFLICT, "the table's columns changed during the write")
                       : UPW_OK;
}

static upw_status log_round(split_write *w, upw_error *err) {
    TRY(claim_shards(w, err));
    /* Until the shards were claimed, another process could change the spec. */
    TRY(require_current_spec(w, err));
    TRY(interrupt_check(err));
    TRY(mappings_check(w->set->res->store->mappings, err));
    if (w->sub_batch_count == 1) return log_sub_batch(w, 0, 0, err);
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0}); /* Not between two sub-batches. */
    upw_status rc = parallel_for(threads_for(w), w->sub_batch_count, log_sub_batch, w, err);
    interrupt_swap(suspended);
    return rc;
}

/* An overwrite or a restore has then done away with what was logged, so it may be logged again. */
static bool was_replaced(const split_write *w) {
    catalog *now = current_catalog(w->set->current);
    bool replaced = now->manifest->replaced_version > w->catalog->version;
    catalog_unref(now);
    return replaced;
}

upw_status split_write_log(split_write *w, upw_error *err) {
    upw_status rc = log_round(w, err);
    size_t logged;
    while ((logged = count_sub_batches(w, SUB_BATCH_LOGGED)) < w->sub_batch_count && rc == UPW_OK) {
        upw_interrupt callers = interrupt_swap((upw_interrupt){0});
        if (!logged) interrupt_swap(callers);
        rc = w->read_up_to ? lose_race(w, err) : log_round(w, err);
        interrupt_swap(callers);
    }
    if (rc == UPW_OK || w->sub_batch_count == 1) return rc;
    if (logged && w->is_partly_written && !was_replaced(w)) *w->is_partly_written = true;
    return report_outcomes(w, rc, err);
}

void split_write_free(split_write *w) {
    turn_release(&w->table_turn);
    for (size_t i = 0; i < w->sub_batch_count; i++) queued_write_free(w->sub_batches[i].queued);
    if (w->sub_batches != &w->only_sub_batch) mem_free(w->sub_batches);
}

upw_status split_write_run(split_write w, const row_changes *changes, uint64_t *ticket,
                           upw_error *err) {
    upw_status rc = split_write_init(&w, changes, NULL, err);
    if (rc == UPW_OK) rc = split_write_log(&w, err);
    if (rc == UPW_OK && ticket) *ticket = w.ticket;
    split_write_free(&w);
    return rc;
}
