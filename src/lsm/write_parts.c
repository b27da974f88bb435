#include "lsm/write_parts.h"

#include "arrow/dictionary.h"
#include "arrow/sparse.h"
#include "base/interrupt.h"
#include "lsm/route.h"

enum { MOST_SYNC_THREADS = 16, PARTS_PER_THREAD = 8, LEAST_LENT_BYTES = 32 << 10 };

/* ---- Splitting ---- */

static size_t list_bytes(const row_list *list) {
    return list->count ? sparse_bytes(list->batch, list->rows, list->count) : 0;
}

/* No less than list_bytes, and quick to tell. */
static size_t batch_bytes(const row_list *list) {
    return list->count ? sparse_bytes(list->batch, NULL, list->batch->length) : 0;
}

static upw_status check_part_size(const row_changes *rows, upw_error *err) {
    size_t size = list_bytes(&rows->deletions) + list_bytes(&rows->upserts);
    if (size <= UPW_MAX_WRITE_BYTES) return UPW_OK;
    return FAIL(err, UPW_LIMIT,
                "one write takes at most %d MiB for a shard, and this has %zu; send it in "
                "smaller batches",
                UPW_MAX_WRITE_BYTES >> 20, size >> 20);
}

/* The memtable must not share a caller's memory. */
static upw_status copy_list(const field *root, const row_list *list, bool lent, array **out,
                            upw_error *err) {
    if (!list->count) return UPW_OK;
    if (list->rows) return sparse_take(root, list->batch, list->rows, list->count, out, err);
    if (!lent && !list->owned)
        return sparse_concat(root, (array *const *)&list->batch, 1, out, err);
    *out = array_ref(list->batch);
    return UPW_OK;
}

static size_t count_marked(const write_tally *tally, const row_list *deletions) {
    size_t count = 0;
    if (!tally || !tally->marked) return 0;
    while (count < deletions->count &&
           tally->marked[deletions->rows ? deletions->rows[count] : count])
        count++;
    return count;
}

/* A large synced batch is copied later, while the disk writes its log entry. */
static upw_status make_part(writing *w, const row_changes *rows, uint32_t position,
                            upw_error *err) {
    const field *root = &w->catalog->fresh_schema->root;
    request *r;
    TRY(NEW(r, 1, err));
    w->parts[w->part_count++] = (part){table_shard(w->table, position), r};
    r->catalog = catalog_ref(w->catalog);
    r->ticket = w->ticket;
    r->tally = w->tally;
    r->marked_deletions = count_marked(w->tally, &rows->deletions);
    r->sync = table_syncs(w->table, w->durability);
    r->lent = rows->upserts.count && !rows->upserts.rows && !rows->upserts.owned && r->sync &&
              !w->no_wait && w->bytes >= LEAST_LENT_BYTES &&
              !budget_current(); /* A later copy would not be charged. */
    TRY(copy_list(root, &rows->deletions, false, &r->deletions, err));
    TRY(copy_list(root, &rows->upserts, r->lent, &r->upserts, err));
    r->rows = rows->deletions.count + rows->upserts.count;
    r->bytes =
        (r->deletions ? array_bytes(r->deletions) : 0) + (r->upserts ? array_bytes(r->upserts) : 0);
    return UPW_OK;
}

/* The rows of a list, in order of shard. Zeroed is safe to free. */
typedef struct sorted_rows {
    const array *batch;
    uint32_t *rows, *ends;
} sorted_rows;

/* A counting sort, so each shard's rows keep their order. */
static upw_status sort_by_shard(const row_list *list, const uint32_t *shards, size_t positions,
                                sorted_rows *out, upw_error *err) {
    out->batch = list->batch;
    if (!list->count) return UPW_OK;
    TRY(NEW(out->ends, positions + 1, err));
    TRY(ALLOC(out->rows, list->count, err));
    for (size_t i = 0; i < list->count; i++)
        if (shards[i] != NO_SHARD) out->ends[shards[i] + 1]++;
    for (size_t p = 1; p <= positions; p++) out->ends[p] += out->ends[p - 1];
    for (uint32_t i = 0; i < list->count; i++)
        if (shards[i] != NO_SHARD)
            out->rows[out->ends[shards[i]]++] = list->rows ? list->rows[i] : i;
    return UPW_OK;
}

static row_list rows_of_shard(const sorted_rows *sorted, uint32_t position) {
    if (!sorted->ends) return (row_list){0};
    uint32_t first = position ? sorted->ends[position - 1] : 0;
    return (row_list){sorted->batch, sorted->rows + first, sorted->ends[position] - first};
}

static upw_status split_by_shard(writing *w, const row_changes *changes, const uint32_t *shards,
                                 bool is_large, upw_error *err) {
    size_t count = changes->deletions.count + changes->upserts.count, positions = 0;
    for (size_t i = 0; i < count; i++)
        if (shards[i] != NO_SHARD) positions = MAX(positions, (size_t)shards[i] + 1);
    sorted_rows deletions = {0}, upserts = {0};
    upw_status rc;
    CHECK(sort_by_shard(&changes->deletions, shards, positions, &deletions, err));
    CHECK(sort_by_shard(&changes->upserts, shards + changes->deletions.count, positions, &upserts,
                        err));
    CHECK(ALLOC(w->parts, MIN(positions, count), err));
    for (uint32_t p = 0; is_large && p < positions; p++)
        CHECK(check_part_size(
            &(row_changes){w->catalog, rows_of_shard(&deletions, p), rows_of_shard(&upserts, p)},
            err));
    for (uint32_t p = 0; p < positions; p++) {
        row_changes rows = {w->catalog, rows_of_shard(&deletions, p), rows_of_shard(&upserts, p)};
        if (rows.deletions.count || rows.upserts.count) CHECK(make_part(w, &rows, p, err));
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

static upw_status route_and_split(writing *w, const row_changes *changes, bool is_large,
                                  upw_error *err) {
    const catalog *c = changes->catalog;
    if (c->sharding.kind == SHARDING_UNSHARDED) {
        uint32_t position;
        if (UNLIKELY(is_large)) TRY(check_part_size(changes, err));
        TRY(route_unsharded(w->table, &position, err));
        w->parts = &w->only_part;
        return make_part(w, changes, position, err);
    }
    size_t deletions = changes->deletions.count;
    uint32_t *shards;
    TRY(ALLOC(shards, deletions + changes->upserts.count, err));
    upw_status rc = route_rows(w->table, c, &changes->deletions, shards, err);
    if (rc == UPW_OK) rc = route_rows(w->table, c, &changes->upserts, shards + deletions, err);
    if (rc == UPW_OK) rc = split_by_shard(w, changes, shards, is_large, err);
    mem_free(shards);
    return rc;
}

upw_status writing_split(writing *w, const row_changes *changes, const uint32_t *shards,
                         upw_error *err) {
    w->catalog = changes->catalog;
    w->ticket = ++w->table->last_ticket;
    size_t count = changes->deletions.count + changes->upserts.count;
    if (!count) return UPW_OK;
    if (changes->upserts.count) TRY(check_dictionaries(w->catalog, changes->upserts.batch, err));
    w->bytes = batch_bytes(&changes->deletions) + batch_bytes(&changes->upserts);
    bool is_large = w->bytes > UPW_MAX_WRITE_BYTES;
    memory_budget *outer = budget_enter(budget_of_write(w->table, count, w->bytes));
    upw_status rc = shards ? split_by_shard(w, changes, shards, is_large, err)
                           : route_and_split(w, changes, is_large, err);
    return budget_leave(outer, rc, err);
}

/* ---- Committing ---- */

static upw_status claim_part(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const writing *w = context;
    shard *sh = w->parts[index].shard;
    if (!w->gates_held) TRY(shard_enter_interruptibly(sh, err));
    upw_status rc = shard_claim(w->table, sh, w->catalog, w->durability, err);
    if (!w->gates_held) shard_leave(sh);
    return rc;
}

static upw_status commit_part(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const writing *w = context;
    table *t = w->table;
    part *p = &w->parts[index];
    shard *sh = p->shard;
    if (!w->gates_held) TRY(shard_enter_interruptibly(sh, err));
    upw_status rc = shard_claim(t, sh, w->catalog, w->durability, err);
    if (rc == UPW_OK && sh->full) rc = shard_freeze(t, sh, err);
    if (rc == UPW_OK) {
        request *r = p->request;
        /* Without a memtable a row is visible only once it is logged. */
        if ((r->no_wait = w->no_wait && sh->applying)) p->request = NULL;
        rc = shard_submit(t, sh, r, err);
    }
    if (!w->gates_held) shard_leave(sh);
    if (rc == UPW_OK && p->request) rc = shard_await(t, sh, p->request, err);
    p->committed = rc == UPW_OK;
    return rc;
}

static void name_committed_parts(const writing *w, upw_error *err) {
    size_t committed = 0;
    for (size_t i = 0; i < w->part_count; i++) committed += w->parts[i].committed;
    if (!committed) return;
    error_append(err, ". Of the batch's %zu shards, %zu committed their rows:", w->part_count,
                 committed);
    for (size_t i = 0; i < w->part_count; i++)
        if (w->parts[i].committed)
            error_append(err, " %s", lance_uuid_text(w->parts[i].shard->id).text);
}

static upw_status require_current_spec(const writing *w, upw_error *err) {
    table *t = w->table;
    mutex_lock(&t->state_lock);
    upw_status rc = require_same_spec(w->catalog, t->current->catalog, err);
    mutex_unlock(&t->state_lock);
    return rc;
}

/* Syncs wait on the disk, so they overlap on any number of cores. The rest is too quick to be worth
 * a thread for each part. */
static unsigned threads_for(const writing *w) {
    const table *t = w->table;
    if (t->options.manual_maintenance && t->options.threads == 1) return 1;
    if (table_syncs(t, w->durability) && !w->no_wait)
        return MAX(MOST_SYNC_THREADS, store_concurrency(t->store));
    return (unsigned)MIN(t->options.threads, w->part_count / PARTS_PER_THREAD + 1);
}

bool writing_has_claims(const writing *w) {
    for (size_t i = 0; i < w->part_count; i++)
        if (!w->parts[i].shard->epoch || w->parts[i].shard->must_reload) return false;
    return true;
}

upw_status writing_claim(writing *w, upw_error *err) {
    TRY(require_current_spec(w, err));
    return parallel_for(threads_for(w), w->part_count, claim_part, w, err);
}

upw_status writing_commit(writing *w, upw_error *err) {
    if (!writing_has_claims(w)) {
        TRY(writing_claim(w, err));
        if (w->resolved)
            return FAIL(err, UPW_CONFLICT, "the write reached a shard that it had not read");
    }
    /* Until the shards were claimed, another process could change the spec. */
    TRY(require_current_spec(w, err));
    TRY(interrupt_check(err));
    TRY(mappings_check(w->table->store->mappings, err));
    if (w->part_count == 1) return commit_part(w, 0, 0, err);
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0}); /* Not between two parts. */
    upw_status rc = parallel_for(threads_for(w), w->part_count, commit_part, w, err);
    interrupt_swap(suspended);
    if (rc != UPW_OK) name_committed_parts(w, err);
    return rc;
}

void writing_free(writing *w) {
    for (size_t i = 0; i < w->part_count; i++) request_free(w->parts[i].request);
    if (w->parts != &w->only_part) mem_free(w->parts);
}
