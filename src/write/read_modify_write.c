#include "write/read_modify_write.h"

#include "write/attempts.h"

static void report_counts(read_modify_write *w) {
    const write_set *r = &w->write_set;
    upw_write_result *result = &w->call->result;
    result->inserted = r->inserted;
    result->updated = r->updated;
    result->deleted = r->deleted;
    result->rows = r->inserted + r->updated + r->deleted;
}

/* ---- Only checking ---- */

static upw_status begin_check(read_modify_write *w, upw_error *err) {
    snapshot *s;
    TRY(table_snapshot(w->call->table, &s, err));
    w->stage = WRITE_CHECKING;
    w->write_set = (write_set){s};
    w->outer_budget = budget_enter(s->budget);
    return UPW_OK;
}

static upw_status finish_check(read_modify_write *w, upw_status rc, upw_error *err) {
    rc = budget_leave(w->outer_budget, rc, err);
    snapshot_unref(w->write_set.snapshot);
    return rc;
}

/* ---- Through the log ---- */

/* The base table's path costs a checkpoint, and needs every shard. So a write stays in the log if
 * it is not much larger than the batch that its caller holds anyway. One that needs only some
 * shards, whose neighbours may have other writers, stays for as long as it can. */
static uint64_t max_logged_bytes(const table *t, const catalog *c, write_extent extent) {
    enum { BYTES_PER_GIVEN_ROW = 64 };
    if (extent.routing_rows && c->shard_key >= 0) return UPW_MAX_WRITE_BYTES;
    const array *given = extent.given;
    uint64_t most = given ? 2 * array_bytes(given) + given->length * BYTES_PER_GIVEN_ROW : 0;
    uint64_t room = largest_memtable(&t->res);
    return MIN(MAX(most, room), UPW_MAX_WRITE_BYTES);
}

static upw_status begin_log_write(read_modify_write *w, upw_error *err) {
    const catalog *c = w->catalog;
    if (!c->key_count)
        return FAIL(err, UPW_INVALID,
                    "the table has a write spec but no primary key, so it is append-only; declare "
                    "a key, or set use_lsm(false)");
    table *t = w->call->table;
    if (w->stage == WRITE_UNBEGUN)
        w->locked = (locked_write){t, call_log_options(w->call), w->extent.crosses_shards};
    upw_status rc = locked_write_begin(
        &w->locked, &(row_changes){c, .upserts = row_list_of(w->extent.routing_rows)}, err);
    if (rc != UPW_OK) return locked_write_end(&w->locked, rc, err);
    w->stage = WRITE_TO_LOG;
    w->log = (log_changes){max_logged_bytes(t, c, w->extent)};
    w->write_set = (write_set){w->locked.snapshot, .log = &w->log};
    return UPW_OK;
}

/* For a write whose shards were written by different attempts, so that no write set has its
 * counts.
 */
static void report_written_counts(read_modify_write *w) {
    const locked_write *l = &w->locked;
    upw_write_result *result = &w->call->result;
    if (l->counts.incomplete) return;
    result->inserted = w->extent.given ? l->counts.inserted : 0;
    result->updated = l->written_upserts - result->inserted;
    result->deleted = w->extent.given || !l->written_upserts ? l->counts.deleted : 0;
    result->rows = result->inserted + result->updated + result->deleted;
}

static bool begin_base_commit(read_modify_write *w, upw_status *rc, upw_error *err);

static bool next_log_attempt(read_modify_write *w, upw_status *rc, upw_error *err) {
    bool is_piecemeal = w->locked.written_shards > 0;
    row_changes changes;
    if (*rc == UPW_OK)
        *rc = log_changes_finish(&w->log, w->write_set.snapshot->catalog, &changes, err);
    *rc = locked_write_finish(&w->locked, *rc, &changes, &w->call->result.ticket, err);
    log_changes_free(&w->log);
    if (w->locked.must_retry) return (*rc = begin_log_write(w, err)) == UPW_OK;
    if (*rc == UPW_OK && is_piecemeal) report_written_counts(w);
    *rc = locked_write_end(&w->locked, *rc, err);
    return w->log.needs_base && !is_piecemeal && begin_base_commit(w, rc, err);
}

/* ---- To the base table ---- */

static bool next_base_attempt(read_modify_write *w, upw_status *rc, upw_error *err) {
    transaction *tx = &w->tx;
    while (transaction_next(tx, rc, err)) {
        if ((*rc = require_checkpointed(tx->snapshot, err)) != UPW_OK) continue;
        w->write_set = (write_set){tx->snapshot, &tx->edit};
        transaction_unlock(tx);
        return true;
    }
    if (*rc == UPW_OK) w->call->result.version = tx->version;
    return false;
}

static bool begin_base_commit(read_modify_write *w, upw_status *rc, upw_error *err) {
    unsigned flags = COMMIT_EXCLUSIVE | COMMIT_ROWS_ONLY;
    if (call_uses_log(w->call, w->catalog)) flags |= COMMIT_IN_SCOPE;
    if (w->extent.only_appends) flags |= COMMIT_BLIND_APPEND;
    w->stage = WRITE_TO_BASE;
    w->tx = (transaction){&w->call->table->committer, flags};
    return next_base_attempt(w, rc, err);
}

static void describe_base_commit(read_modify_write *w) {
    const write_set *r = &w->write_set;
    w->tx.skip = !r->adds && !r->deletes && !w->extent.replaces_all;
    w->tx.change.kind = !r->adds ? CHANGE_DELETE : r->deletes ? CHANGE_UPDATE : CHANGE_APPEND;
}

/* ---- The steps ---- */

static bool begin(read_modify_write *w, upw_status *rc, upw_error *err) {
    if (!w->catalog->manifest)
        *rc = FAIL(err, UPW_INVALID, "the handle was opened without a base table");
    else if (w->call->options.check_only)
        *rc = begin_check(w, err);
    else if (call_uses_log(w->call, w->catalog) && !w->extent.replaces_all)
        *rc = begin_log_write(w, err);
    else
        return begin_base_commit(w, rc, err);
    return *rc == UPW_OK;
}

bool read_modify_write_next(read_modify_write *w, upw_status *rc, upw_error *err) {
    if (w->stage != WRITE_UNBEGUN && *rc == UPW_OK) report_counts(w);
    switch (w->stage) {
    case WRITE_UNBEGUN: return begin(w, rc, err);
    case WRITE_CHECKING: *rc = finish_check(w, *rc, err); return false;
    case WRITE_TO_LOG: return next_log_attempt(w, rc, err);
    case WRITE_TO_BASE: describe_base_commit(w); return next_base_attempt(w, rc, err);
    }
    return false;
}
