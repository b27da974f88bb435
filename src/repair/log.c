/* A shard's WAL. An entry has one checksum, so a damaged one is lost whole. A fence sentinel takes
 * its position, which lets both Upwell and LanceDB replay the entries after it, and keeps fenced
 * whoever the damaged one fenced. */
#include <inttypes.h>

#include "catalog/tombstones.h"
#include "repair/run.h"
#include "repair/verify.h"
#include "wal/files.h"

/* Sentinels stay for ever, so the entries beyond a longer gap are given up instead. */
enum { MAX_FILLED = 10000 };

upw_status log_is_whole(store *st, shard_address shard, uint64_t after, uint64_t through, bool *out,
                        upw_error *err) {
    wal_entry entry = {0};
    upw_status rc = UPW_OK;
    for (uint64_t position = after + 1; position <= through && rc == UPW_OK; position++)
        rc = wal_read(st, shard, position, &entry, err);
    wal_entry_free(&entry);
    *out = rc == UPW_OK;
    return is_damage(rc) ? UPW_OK : rc;
}

typedef struct log_walk {
    repair_run *run;
    shard_manifest *manifest;
    uint64_t epoch; /* Of the last intact entry. */
    wal_encoder encoder;
} log_walk;

static upw_status put_sentinel(log_walk *w, uint64_t position, unsigned flags, upw_error *err) {
    const slice *parts;
    size_t count;
    wal_begin(&w->encoder, NULL);
    TRY(wal_finish(&w->encoder, (wal_label){position, MAX(w->epoch, 1)}, &parts, &count, err));
    return store_put(w->run->store, wal_entry_path(w->manifest->shard, position).text, parts, count,
                     flags, err);
}

static upw_status append_batch(const read_plan *plan, const array *stored, builder *to,
                               upw_error *err) {
    const array *tombstones =
        plan->tombstone_column < 0 ? NULL : stored->children[plan->tombstone_column];
    array *rows, *flagged = NULL;
    TRY(read_plan_apply(plan, stored, &rows, err));
    upw_status rc = batch_with_tombstones(rows, tombstones, &flagged, err);
    if (rc == UPW_OK) rc = builder_append_range(to, flagged, 0, flagged->length, err);
    array_unref(flagged);
    array_unref(rows);
    return rc;
}

/* Gives the source the batches that can be parsed, and says whether those are all. */
static upw_status parse_rows(repair_run *r, ipc_reader *reader, source *s, bool *all,
                             upw_error *err) {
    const schema *stored = ipc_schema(reader);
    ptrdiff_t stamped = field_child_named(&stored->root, TOMBSTONE_COLUMN);
    row_source columns = {stored};
    if (stamped >= 0)
        columns.stamp = metadata_number(&stored->root.children[stamped].meta, BASE_VERSION_KEY);
    read_plan plan = {0};
    schema *flagged = NULL;
    field tombstone;
    builder rows = {0};
    upw_status rc;
    CHECK(read_plan_make(&r->history, r->catalog, &columns, &plan, err));
    CHECK(schema_copy(r->catalog->fresh_schema, &flagged, err));
    CHECK(field_init(&tombstone, TOMBSTONE_COLUMN, TYPE_BOOL, false, err));
    CHECK(field_add_child(&flagged->root, &tombstone, err));
    CHECK(builder_init(&rows, &flagged->root, err));
    for (array *batch; (rc = ipc_next(reader, &batch, err)) == UPW_OK && batch;) {
        rc = append_batch(&plan, batch, &rows, err);
        array_unref(batch);
        CHECK(rc);
    }
    *all = rc == UPW_OK && ipc_get_progress(reader).ended;
    if (rc != UPW_NO_MEMORY) CHECK(builder_finish(&rows, &s->batch, err));
    if (s->batch) s->rows = (uint32_t)s->batch->length;
done:
    builder_free(&rows);
    schema_unref(flagged);
    read_plan_free(&plan);
    return rc;
}

/* Adds the entry to the sources, as far as its bytes parse. `f` is NULL if it is intact. */
static upw_status read_entry(log_walk *w, const char *path, finding *f, upw_error *err) {
    enum { MAX_GROWTH = 1000 }; /* Damaged bytes may claim any size. */
    repair_run *r = w->run;
    buffer *stored = NULL;
    ipc_reader *reader = NULL;
    source *s = NULL;
    bool all = false, sentinel = false;
    upw_status rc;
    CHECK(store_get(r->store, path, &stored, err));
    ipc_read_options options = {true, f ? stored->size * MAX_GROWTH : 0};
    CHECK(ipc_open_buffer(stored, &options, &reader, err));
    const field *root = &ipc_schema(reader)->root;
    if (!f) w->epoch = MAX(w->epoch, metadata_number(&root->meta, "writer_epoch"));
    sentinel = !root->child_count && metadata_get(&root->meta, "fence_sentinel");
    if (!root->child_count || !shard_is_in_use(r, &w->manifest->shard)) goto done;
    CHECK(run_add_source(r, &s, err));
    s->fresh = true;
    s->unverified = (s->finding = f) != NULL;
    rc = parse_rows(r, reader, s, &all, err);
done:
    ipc_close(reader);
    buffer_unref(stored);
    if (rc == UPW_NO_MEMORY || rc == UPW_IO || rc == UPW_CANCELLED) return rc;
    if (!f || sentinel) return UPW_OK;
    f->lossy = true;
    f->old_rows_may_return = !all;
    if (!all) f->lost_rows = UNKNOWN_ROWS;
    if (!s) return UPW_OK;
    TRY(row_set_edit(&s->lost, s->rows, err));
    for (uint32_t row = 0; row < s->rows; row++) row_set_add(s->lost, row);
    return UPW_OK;
}

static upw_status replace_entry(log_walk *w, uint64_t position, finding *f, upw_error *err) {
    TRY(finding_close(w->run, f, f->lossy ? "dropped" : "rebuilt", err, "%s",
                      f->lossy ? "The entry's writes are lost, and those after it are kept."
                               : "It was a fence sentinel, which holds no rows."));
    return put_sentinel(w, position, 0, err);
}

/* Gives up the entries from `first` on, the last first. */
static upw_status cut_log(log_walk *w, const number_list *positions, size_t first, upw_error *err) {
    for (size_t i = positions->count; i-- > first;) {
        store_path path = wal_entry_path(w->manifest->shard, positions->at[i]);
        finding *f = open_finding(w->run, path.text);
        if (f) TRY(finding_close(w->run, f, "dropped", err, "It lies beyond a long gap."));
        TRY(keep_file(w->run, path.text, NULL, err));
        TRY(store_remove(w->run->store, path.text, err));
    }
    return UPW_OK;
}

/* The positions [first, end) are missing. Says whether the WAL can go on after them. */
static upw_status bridge_gap(log_walk *w, uint64_t first, uint64_t end, finding *f, bool *bridged,
                             upw_error *err) {
    shard_manifest *m = w->manifest;
    bool leading = first == m->replay_after + 1 && end <= INT64_MAX && end - first > MAX_FILLED;
    *bridged = leading || end - first <= MAX_FILLED;
    f->lossy = f->old_rows_may_return = true;
    f->lost_rows = UNKNOWN_ROWS;
    TRY(finding_close(w->run, f, "dropped", err, "The missing entries' writes are lost, and %s.",
                      *bridged ? "those after them are kept" : "so are those after them"));
    if (leading) {
        m->replay_after = end - 1;
        return shard_manifest_publish(w->run->store, w->run->env, m, true, err);
    }
    for (uint64_t position = first; *bridged && position < end; position++)
        TRY(put_sentinel(w, position, PUT_IF_ABSENT, err));
    return UPW_OK;
}

upw_status repair_log(repair_run *r, shard_manifest *m, upw_error *err) {
    log_walk w = {r, m};
    number_list positions;
    TRY(wal_positions(r->store, m->shard, &positions, err));
    upw_status rc = UPW_OK;
    uint64_t next = m->replay_after + 1;
    for (size_t i = 0; i < positions.count; i++) {
        uint64_t position = positions.at[i];
        if (position < next) continue;
        finding *f = position > next ? open_finding(r, wal_entry_path(m->shard, next).text) : NULL;
        bool bridged = true;
        if (f) CHECK(bridge_gap(&w, next, position, f, &bridged, err));
        if (!bridged) {
            rc = cut_log(&w, &positions, i, err);
            break;
        }
        store_path path = wal_entry_path(m->shard, position);
        f = open_finding(r, path.text);
        CHECK(read_entry(&w, path.text, f, err));
        if (f) CHECK(replace_entry(&w, position, f, err));
        next = position + 1;
    }
done:
    wal_encoder_free(&w.encoder);
    mem_free(positions.at);
    return rc;
}
