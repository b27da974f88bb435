/* Upserts, deletions by key, appends and overwrites, and merge-inserts that come to an upsert. On
 * the LSM path only overwrites and partial writes look at the old rows. */
#include "segment/memtable_keys.h"
#include "table/log_write.h"
#include "write/attempts.h"
#include "write/embedded.h"
#include "write/groups.h"
#include "write/input.h"
#include "write/match.h"
#include "write/merge_insert.h"
#include "write/read_modify_write.h"

/* For rows that keep nothing of any stored row. */
static upw_status conform_whole(const catalog *c, const given_rows *given, array **out,
                                upw_error *err) {
    if (LIKELY(!embeddings_declared(&c->embeddings)))
        return input_conform(c, given, NULL, out, err);
    array *rows;
    TRY(embedded_check_columns(c, given, err));
    TRY(input_conform(c, given, NULL, &rows, err));
    return array_conclude(rows, embedded_check_whole(c, given, rows, err), out);
}

/* The order in which a change stream is logged. Zeroed is safe to free.
 *
 * The log takes a write's deletions before its upserts, so an upsert is left out if a later row
 * deletes its key. The counts must still be those of one row at a time. What such an upsert does
 * follows from the row of its key before it. If there is none, the table decides; so the key's
 * first deletion is marked, and write_counts says how many of those met a live row. */
typedef struct log_order {
    uint32_t *rows;
    bool *marked;
    uint64_t marked_count, inserted, deleted; /* The last two are those that the batch decides. */
} log_order;

static void count_dropped_upserts(const groups *by_key, const bool *deletes,
                                  const bool *ends_deleted, uint32_t first, log_order *o) {
    bool must_mark = !deletes[first];
    for (uint32_t row = first, next; (next = by_key->next[row]) != NO_ROW; row = next) {
        if (!ends_deleted[next]) return;
        o->inserted += deletes[row] && !deletes[next];
        if (deletes[row] || !deletes[next]) continue;
        o->deleted++;
        o->marked[next] = must_mark;
        o->marked_count += must_mark;
        must_mark = false;
    }
}

static upw_status separate_deletions(const array *rows, const bool *deletes, log_order *o,
                                     row_changes *out, upw_error *err) {
    const catalog *c = out->catalog;
    array *key[UPW_MAX_KEY_COLUMNS];
    for (size_t i = 0; i < c->key_count; i++) key[i] = rows->children[c->key[i]];
    size_t count = rows->length, deletions = 0, upserts = 0;
    groups by_key = {0};
    bool *ends_deleted = NULL;
    upw_status rc;
    CHECK(ALLOC(o->rows, count, err));
    CHECK(NEW(o->marked, count, err));
    CHECK(groups_init(&by_key, key, c->key_count, err));
    CHECK(ALLOC(ends_deleted, count, err));
    for (size_t row = count; row-- > 0;)
        ends_deleted[row] =
            deletes[row] || (by_key.next[row] != NO_ROW && ends_deleted[by_key.next[row]]);
    for (uint32_t row = 0; row < count; row++) {
        if (by_key.first[row] == row) count_dropped_upserts(&by_key, deletes, ends_deleted, row, o);
        if (o->marked[row]) o->rows[deletions++] = row;
    }
    for (uint32_t row = 0; row < count; row++)
        if (deletes[row] && !o->marked[row]) o->rows[deletions++] = row;
    for (uint32_t row = 0; row < count; row++)
        if (!ends_deleted[row]) o->rows[deletions + upserts++] = row;
    out->deletions = (row_list){rows, o->rows, deletions};
    out->upserts = (row_list){rows, o->rows + deletions, upserts};
done:
    mem_free(ends_deleted);
    groups_free(&by_key);
    return rc;
}

static void report_counts(const row_changes *changes, const log_order *o,
                          const write_counts *counts, upw_write_result *out) {
    if (!changes->catalog->key_count) {
        out->inserted = out->rows;
    } else if (!counts->incomplete) {
        out->inserted = counts->inserted + o->inserted + o->marked_count - counts->marked_live;
        out->updated = out->rows - changes->deletions.count - out->inserted;
        out->deleted = counts->deleted + o->deleted;
    }
}

static upw_status send_to_log(write_call *call, const catalog *c, const given_rows *given,
                              const array *rows, upw_error *err) {
    if (!rows->length || call->options.check_only) return UPW_OK;
    bool deletes =
        given->keys_only || (given->deletes && memchr(given->deletes, true, rows->length));
    bool upserts = !deletes || (given->deletes && memchr(given->deletes, false, rows->length));
    row_changes changes = {c};
    log_order order = {0};
    upw_status rc;
    if (deletes && upserts)
        CHECK(separate_deletions(rows, given->deletes, &order, &changes, err));
    else
        *(deletes ? &changes.deletions : &changes.upserts) = row_list_of(rows);
    write_counts counts = {order.marked};
    log_options options = call_log_options(call);
    options.counts = &counts;
    CHECK(table_write(call->table, &changes, options, &call->result.ticket, err));
    report_counts(&changes, &order, &counts, &call->result);
done:
    mem_free(order.rows);
    mem_free(order.marked);
    return rc;
}

static upw_status log_rows(write_call *call, const catalog *c, const given_rows *given,
                           upw_error *err) {
    array *rows;
    TRY(conform_whole(c, given, &rows, err));
    call->result.rows = rows->length;
    upw_status rc = send_to_log(call, c, given, rows, err);
    array_unref(rows);
    return rc;
}

/* Whether some row leaves out a column or a field. */
static upw_status leaves_values_out(const catalog *c, const given_rows *given, bool *out,
                                    upw_error *err) {
    array *named;
    TRY(input_named(c, given, &named, err));
    *out = named != NULL;
    array_unref(named);
    return UPW_OK;
}

static upw_status attempt_by_key(write_call *call, const catalog *c, const given_rows *given,
                                 upw_error *err) {
    TRY(catalog_require_key(c, err));
    bool partial = call->options.partial && !given->keys_only, keeps_values = false;
    if (partial) TRY(leaves_values_out(c, given, &keeps_values, err));
    if (call_uses_log(call, c) && !keeps_values) return log_rows(call, c, given, err);
    merge_insert_request upsert = {
        given, {.update_matched = true, .insert_unmatched = true, .replace_whole_rows = !partial}};
    return merge_insert_attempt(call, c, &upsert, err);
}

/* An upsert reads no old rows, so it shares a log entry and a sync with other threads' writes. */
static upw_status comes_to_upsert(const write_call *call, const catalog *c,
                                  const merge_insert_request *request, bool *out, upw_error *err) {
    const upw_merge *merge = &request->merge;
    bool keeps_values = false;
    /* The counts come from the memtable. */
    *out = merge->update_matched && merge->insert_unmatched && !merge->update_if &&
           !merge->delete_unmatched_by_source && call_uses_log(call, c) &&
           !call->options.check_only && !c->settings.wal_only &&
           names_are_key(c, merge->on, merge->on_count);
    if (*out && !merge->replace_whole_rows)
        TRY(leaves_values_out(c, request->given, &keeps_values, err));
    *out &= !keeps_values;
    return UPW_OK;
}

static upw_status upsert_or_merge_insert(write_call *call, const catalog *c,
                                         const merge_insert_request *merge, upw_error *err) {
    bool is_upsert;
    TRY(comes_to_upsert(call, c, merge, &is_upsert, err));
    if (is_upsert) {
        upw_status rc = log_rows(call, c, merge->given, err);
        if (rc != UPW_LIMIT) return rc; /* A merge-insert may be too large for the log. */
    }
    return merge_insert_attempt(call, c, merge, err);
}

upw_status write_merge_insert(write_call *call, const given_rows *given, const upw_merge *merge,
                              upw_error *err) {
    if (!merge->update_matched && !merge->insert_unmatched && !merge->delete_unmatched_by_source)
        return FAIL(err, UPW_INVALID, "the merge neither updates, inserts nor deletes");
    if (merge->update_if && !merge->update_matched)
        return FAIL(err, UPW_INVALID, "update_if needs update_matched");
    if (merge->delete_if && !merge->delete_unmatched_by_source)
        return FAIL(err, UPW_INVALID, "delete_if needs delete_unmatched_by_source");
    write_attempt a = {call};
    upw_status rc = UPW_OK;
    while (attempt_next(&a, &rc, err))
        rc = upsert_or_merge_insert(call, a.catalog, &(merge_insert_request){given, *merge}, err);
    return rc;
}

upw_status write_by_key(write_call *call, const given_rows *given, upw_error *err) {
    write_attempt a = {call};
    upw_status rc = UPW_OK;
    while (attempt_next(&a, &rc, err)) rc = attempt_by_key(call, a.catalog, given, err);
    return rc;
}

static upw_status work_out_append(const given_rows *given, write_set *out, upw_error *err) {

    array *rows;
    TRY(conform_whole(out->snapshot->catalog, given, &rows, err));
    out->inserted = rows->length;
    upw_status rc = write_set_add(out, rows, err);
    array_unref(rows);
    return rc;
}

static upw_status attempt_append(write_call *call, const catalog *c, const given_rows *given,
                                 upw_error *err) {
    if (c->key_count) return attempt_by_key(call, c, given, err);
    if (call_uses_log(call, c)) return log_rows(call, c, given, err);
    read_modify_write w = {call, c, {.only_appends = true}};
    upw_status rc = UPW_OK;
    while (read_modify_write_next(&w, &rc, err)) rc = work_out_append(given, &w.write_set, err);
    return rc;
}

upw_status write_append(write_call *call, const given_rows *given, upw_error *err) {
    write_attempt a = {call};
    upw_status rc = UPW_OK;
    while (attempt_next(&a, &rc, err)) rc = attempt_append(call, a.catalog, given, err);
    return rc;
}

static upw_status work_out_overwrite(const given_rows *given, write_set *out, upw_error *err) {
    if (out->edit && out->snapshot->catalog->key_count) base_edit_keep_last_of_each_key(out->edit);
    TRY(work_out_append(given, out, err));
    selected_rows all;
    upw_status rc = selected_find(out->snapshot, NULL, &all, err);
    out->deleted = all.count;
    if (rc == UPW_OK) rc = write_set_remove_selected(out, &all, 0, err);
    selected_free(&all);
    return rc;
}

static upw_status attempt_overwrite(write_call *call, const catalog *c, const given_rows *given,
                                    upw_error *err) {
    read_modify_write w = {call, c, {.replaces_all = true}};
    upw_status rc = UPW_OK;
    while (read_modify_write_next(&w, &rc, err)) rc = work_out_overwrite(given, &w.write_set, err);
    return rc;
}

upw_status write_overwrite(write_call *call, const given_rows *given, upw_error *err) {
    write_attempt a = {call};
    upw_status rc = UPW_OK;
    while (attempt_next(&a, &rc, err)) rc = attempt_overwrite(call, a.catalog, given, err);
    return rc;
}
