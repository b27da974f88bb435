#include "lsm/base_edit.h"

#include "base/interrupt.h"
#include "lance/deletions.h"
#include "lance/file/writer.h"
#include "lsm/key_index.h"
#include "lsm/state.h"

#define ALWAYS_GRAPH_BYTES (UINT64_C(256) << 20)
enum { COPY_BYTES = 4 << 20, MOST_COPY_ROWS = 16384 };

/* A build jumps all over its graph, so a spilled one is quick only while the system has the memory
 * to cache it. But every search pays for each fragment, so a small budget does not count. */
uint64_t fragment_row_limit(const table *t, const catalog *c, uint64_t row_bytes) {
    uint64_t graph_bytes = MAX(t->options.memory_bytes / 2, ALWAYS_GRAPH_BYTES);
    uint64_t rows = MIN(MOST_FRAGMENT_ROWS, MOST_FRAGMENT_BYTES / MAX(row_bytes, 1) + 1);
    for (size_t i = 0; i < c->indexes.count; i++) {
        const index_def *def = &c->indexes.at[i];
        while (def->type == UPW_INDEX_VECTOR && rows > 1024 &&
               vector_index_build_bytes(&def->vector, catalog_column(c, def->column), rows,
                                        t->options.threads) > graph_bytes)
            rows -= rows / 8;
    }
    return rows;
}

static upw_status remember(base_edit *e, const store_path *path, upw_error *err) {
    TRY(VEC_RESERVE(e->written, 1, err));
    TRY(STRDUP(e->written.at[e->written.count], path->text, err));
    e->written.count++;
    return UPW_OK;
}

upw_status base_edit_new_file(base_edit *e, store_path *out, upw_error *err) {
    *out = data_file_path(e->table->env, "");
    return remember(e, out, err);
}

static upw_status end_fragment(base_edit *e, upw_error *err) {
    if (!e->writer) return UPW_OK;
    new_fragment *f = &e->fragments.at[e->fragments.count - 1];
    file_writer *w = e->writer;
    e->writer = NULL;
    f->rows = (uint32_t)file_writer_rows(w);
    return file_writer_finish(w, PUT_SYNC, &f->file, err);
}

static upw_status begin_fragment(base_edit *e, upw_error *err) {
    const catalog *c = e->snapshot->catalog;
    store_path path;
    TRY(end_fragment(e, err));
    TRY(base_edit_new_file(e, &path, err));
    TRY(VEC_PUSH(e->fragments, (new_fragment){0}, err));
    return file_writer_begin(e->table->store, path.text, c->schema, c->manifest->file_version,
                             &e->writer, err);
}

upw_status base_edit_append(base_edit *e, const array *rows, upw_error *err) {
    const catalog *c = e->snapshot->catalog;
    fragment_stream *s = &e->appended;
    if (table_is_scoped(e->table)) TRY(scope_require_rows(e->table, c, rows, err));
    if (!s->store) {
        s->store = e->table->store;
        s->env = e->table->env;
        s->catalog = c;
        s->version = c->manifest->file_version;
        s->most_rows = (uint32_t)fragment_row_limit(e->table, c, 1);
    }
    return fragment_stream_append(s, rows, err);
}

void base_edit_keep_last_of_each_key(base_edit *e) {
    e->appended.last_of_each_key = true;
}

void base_edit_defer_indexes(base_edit *e) {
    e->defers_indexes = true;
}

upw_status base_edit_add_stream(base_edit *e, const fragment_stream *s, upw_error *err) {
    TRY(end_fragment(e, err));
    for (size_t i = 0; i < s->fragments.count; i++) {
        const streamed_fragment *from = &s->fragments.at[i];
        if (row_set_count(from->deleted) == from->rows) continue; /* Clean-up takes its file. */
        TRY(VEC_PUSH(e->fragments, ((new_fragment){.rows = from->rows}), err));
        new_fragment *f = &e->fragments.at[e->fragments.count - 1];
        f->deleted = row_set_ref(from->deleted);
        TRY(data_file_ref_copy(&from->file, &f->file, err));
    }
    return UPW_OK;
}

/* Copies the kept rows from `start`, at most `*count` of them, and sets that to how many it has
 * passed. Rows that are all kept come in place, so a page of nulls is never spelt out. */
static upw_status copy_run(base_edit *e, column *batches, const row_set *dropped, uint32_t start,
                           uint32_t *count, uint32_t *kept, upw_error *err) {
    TRY(interrupt_check(err));
    size_t kept_count = 0;
    for (uint32_t row = start; row < start + *count; row++)
        if (!row_set_has(dropped, row)) kept[kept_count++] = row;
    if (!kept_count) return UPW_OK;
    array *rows;
    bool whole = kept_count == *count;
    TRY(whole ? column_read(batches, start, *count, &rows, err)
              : column_gather(batches, kept, kept_count, &rows, err));
    if (whole) *count = (uint32_t)rows->length;
    upw_status rc = file_writer_append(e->writer, rows, err);
    array_unref(rows);
    return rc;
}

static upw_status copy_origin(base_edit *e, const index_origin *origin, upw_error *err) {
    const view *v = origin->from;
    uint32_t step = (uint32_t)MIN(MOST_COPY_ROWS, COPY_BYTES / view_row_bytes(v) + 1), *kept;
    column *batches;
    TRY(view_batches(v, &batches, err));
    TRY(ALLOC(kept, step, err));
    upw_status rc = UPW_OK;
    for (uint32_t start = 0, count; start < v->rows && rc == UPW_OK; start += count) {
        count = MIN(step, v->rows - start);
        rc = e->table->closing ? FAIL(err, UPW_CANCELLED, "the table is closing")
                               : copy_run(e, batches, origin->dropped, start, &count, kept, err);
    }
    mem_free(kept);
    return rc;
}

upw_status base_edit_rewrite(base_edit *e, const index_origin *origins, size_t count,
                             upw_error *err) {
    TRY(end_fragment(e, err));
    for (size_t i = 0; i < count; i++) {
        if (row_set_count(origins[i].dropped) == origins[i].from->rows) continue;
        if (!e->writer) TRY(begin_fragment(e, err));
        TRY(VEC_PUSH(e->fragments.at[e->fragments.count - 1].origins, origins[i], err));
        TRY(copy_origin(e, &origins[i], err));
    }
    return end_fragment(e, err);
}

upw_status base_edit_adopt(base_edit *e, const view *sstable, const row_set *deleted,
                           upw_error *err) {
    const segment *from = sstable->segment;
    TRY(end_fragment(e, err));
    TRY(VEC_PUSH(e->fragments, ((new_fragment){.rows = from->rows, .adopted = sstable}), err));
    new_fragment *f = &e->fragments.at[e->fragments.count - 1];
    f->deleted = row_set_ref(deleted);
    TRY(data_file_ref_copy(&from->files[0], &f->file, err));
    /* It keeps its name, which its sidecars go by. A rival compactor may link and commit the same
     * name, so it is not ours to remove if this commit fails. */
    store_path to = store_join("data", "%s", f->file.path);
    upw_status rc = store_copy(from->store, data_path_of(from->root.text, &f->file).text, to.text,
                               PUT_SYNC, err);
    return rc == UPW_EXISTS ? store_sync(from->store, &(const char *){to.text}, 1, err) : rc;
}

upw_status base_edit_set_deleted(base_edit *e, uint32_t view_index, const row_set *deleted,
                                 upw_error *err) {
    ASSERT(view_index < e->snapshot->base_count);
    if (!e->deleted) TRY(NEW(e->deleted, e->snapshot->base_count, err));
    row_set_unref(e->deleted[view_index]);
    e->deleted[view_index] = row_set_ref(deleted);
    return UPW_OK;
}

upw_status base_edit_delete(base_edit *e, uint32_t view_index, uint32_t row, upw_error *err) {
    const view *v = &e->snapshot->views.at[view_index];
    if (!e->deleted || !e->deleted[view_index]) {
        TRY(base_edit_set_deleted(e, view_index, v->deleted, err));
        TRY(row_set_edit(&e->deleted[view_index], v->rows, err));
    }
    row_set_add(e->deleted[view_index], row);
    return UPW_OK;
}

upw_status base_edit_remove(base_edit *e, uint32_t view_index, upw_error *err) {
    return VEC_PUSH(e->removed, e->snapshot->views.at[view_index].segment->number, err);
}

static upw_status write_deletions(base_edit *e, fragment_info *f, const row_set *deleted,
                                  upw_error *err) {
    if (!row_set_count(deleted)) return UPW_OK;
    table *t = e->table;
    TRY(deletions_write(t->store, t->env, "", f->id, e->snapshot->catalog->version, deleted->words,
                        f->physical_rows, PUT_SYNC, &f->deletions, err));
    store_path path = deletions_path("", f->id, &f->deletions);
    return remember(e, &path, err);
}

/* The fragment gets its indexes before it is committed, so no search ever finds it without them. */
static upw_status prepare_view(base_edit *e, const new_fragment *f, const fragment_info *info,
                               upw_error *err) {
    const catalog *c = e->snapshot->catalog;
    TRY(VEC_RESERVE(e->prepared, 1, err));
    view *v = &e->prepared.at[e->prepared.count];
    TRY(base_view_open(e->table, c, info, f->adopted ? f->adopted->segment->indexes : NULL, v,
                       err));
    e->prepared.count++;
    if (f->adopted) {
        if (c->key_count) TRY(key_index_pass_on(f->adopted, v, c, err));
        TRY(indexes_load(c, f->adopted, err));
        return indexes_store(c, v, err);
    }
    const key_index *built;
    if (c->key_count) TRY(key_index_of(v, c, NULL, &built, err));
    if (e->defers_indexes) return UPW_OK;
    build_control control = table_build_control(e->table);
    return indexes_derive(c, v, f->origins.at, f->origins.count, &control, err);
}

static upw_status seal_deletions(base_edit *e, upw_error *err) {
    for (uint32_t i = 0; e->deleted && i < e->snapshot->base_count; i++) {
        const view *v = &e->snapshot->views.at[i];
        if (row_set_count(e->deleted[i]) <= row_set_count(v->deleted)) continue;
        TRY(interrupt_check(err));
        fragment_info info = {v->segment->number, v->rows};
        if (e->deleted[i]->count == v->rows) {
            TRY(base_edit_remove(e, i, err));
        } else {
            TRY(write_deletions(e, &info, e->deleted[i], err));
            TRY(VEC_PUSH(e->updated, info, err));
        }
    }
    return UPW_OK;
}

upw_status base_edit_seal(base_edit *e, change *c, upw_error *err) {
    TRY(end_fragment(e, err));
    TRY(fragment_stream_finish(&e->appended, err));
    if (!e->has_added_appended) TRY(base_edit_add_stream(e, &e->appended, err));
    e->has_added_appended = true; /* It is sealed again after a rebase. */
    for (size_t i = 0; i < e->fragments.count; i++) {
        const new_fragment *f = &e->fragments.at[i];
        fragment_info info = {e->snapshot->catalog->manifest->next_fragment_id + i, f->rows,
                              &f->file, 1};
        if (i == e->prepared.count) TRY(prepare_view(e, f, &info, err));
        e->prepared.at[i].segment->number = info.id; /* A rebase changes it. */
        TRY(write_deletions(e, &info, f->deleted, err));
        TRY(VEC_PUSH(e->added, info, err));
    }
    TRY(seal_deletions(e, err));
    if (!e->added.count && !e->updated.count && !e->removed.count) return UPW_OK;
    c->added = e->added.at;
    c->added_count = e->added.count;
    c->updated = e->updated.at;
    c->updated_count = e->updated.count;
    c->removed = e->removed.at;
    c->removed_count = e->removed.count;
    return UPW_OK;
}

static upw_status confirm_file(const base_edit *e, const char *path, upw_error *err) {
    bool exists;
    TRY(store_exists(e->table->store, path, &exists, err));
    return exists
               ? UPW_OK
               : FAIL(err, UPW_CONFLICT, "the commit took so long that clean-up removed %s", path);
}

upw_status base_edit_confirm_files(const base_edit *e, upw_error *err) {
    for (size_t i = 0; i < e->written.count; i++) TRY(confirm_file(e, e->written.at[i], err));
    for (size_t i = 0; i < e->fragments.count; i++) {
        const new_fragment *f = &e->fragments.at[i];
        if (!f->origins.count)
            TRY(confirm_file(e, store_join("data", "%s", f->file.path).text, err));
    }
    return UPW_OK;
}

void base_edit_free(base_edit *e, bool discard) {
    file_writer_abort(e->writer);
    fragment_stream_free(&e->appended, discard);
    for (size_t i = 0; i < e->written.count; i++) {
        if (discard && store_remove(e->table->store, e->written.at[i], NULL) != UPW_OK)
            table_log(e->table, UPW_LOG_INFO, "%s is left for clean-up", e->written.at[i]);
        mem_free(e->written.at[i]);
    }
    for (size_t i = 0; i < e->fragments.count; i++) {
        data_file_ref_free(&e->fragments.at[i].file);
        row_set_unref(e->fragments.at[i].deleted);
        mem_free(e->fragments.at[i].origins.at);
    }
    for (uint32_t i = 0; e->deleted && i < e->snapshot->base_count; i++)
        row_set_unref(e->deleted[i]);
    for (size_t i = 0; i < e->prepared.count; i++) view_free(&e->prepared.at[i]);
    void *lists[] = {e->deleted,  e->fragments.at, e->written.at, e->prepared.at,
                     e->added.at, e->updated.at,   e->removed.at};
    for (size_t i = 0; i < COUNT_OF(lists); i++) mem_free(lists[i]);
}
