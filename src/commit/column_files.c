#include "commit/column_files.h"

#include "arrow/conform.h"
#include "base/interrupt.h"
#include "lance/file/writer.h"

static bool has_same_columns(const catalog *a, const catalog *b) {
    return fields_identical(&a->schema->root, &b->schema->root) &&
           a->manifest->next_field_id == b->manifest->next_field_id &&
           a->manifest->file_version == b->manifest->file_version;
}

upw_status column_files_begin(column_files *files, transaction *tx, bool *kept, upw_error *err) {
    const snapshot *s = tx->snapshot;
    bool keeps = files->catalog && !tx->lost_files && has_same_columns(files->catalog, s->catalog);
    if (kept) *kept = keeps;
    if (!keeps) {
        column_files_free(files, false);
        files->catalog = catalog_ref(s->catalog);
    }
    files->res = tx->committer->res;
    files->tx = tx;
    files->snapshot = s;
    files->earlier_count = files->written.count;
    files->fragments.count = 0;
    for (size_t i = 0; i < files->written.count; i++) files->written.at[i].is_used = false;
    TRY(VEC_RESERVE(files->written, s->base_count, err)); /* `fragments` will point into it. */
    return VEC_RESERVE(files->fragments, s->base_count, err);
}

/* Fewer where the rows are large. Each chunk starts at a word of the view's bitmaps. */
static uint32_t chunk_rows_of(const view *v) {
    enum { CHUNK_BYTES = 32 << 20 };
    uint64_t fitting = CHUNK_BYTES / view_row_bytes(v);
    return (uint32_t)MIN(round_up(fitting + 1, 64), COLUMN_CHUNK_ROWS);
}

static upw_status write_chunks(file_writer *w, const view *v, column_source from, upw_error *err) {
    for (uint32_t first = 0, rows; first < v->rows; first += rows) {
        rows = MIN(v->rows - first, chunk_rows_of(v));
        array *chunk;
        TRY(interrupt_check(err));
        TRY(array_new_struct(from.columns->root.child_count, rows, &chunk, err));
        upw_status rc = from.make(from.context, v, first, chunk, err);
        if (rc == UPW_OK) rc = file_writer_append(w, chunk, err);
        array_unref(chunk);
        TRY(rc);
    }
    return UPW_OK;
}

/* A row that was dead may have got no value, so the file is of no use if one has come back. */
static column_file *find_earlier(const column_files *files, const view *v) {
    for (column_file *f = files->written.at; f < END_OF(files->written.at, files->earlier_count);
         f++)
        if (f->made_for.segment == v->segment &&
            row_set_contains(v->dead, f->made_for.dead, v->rows))
            return f;
    return NULL;
}

static upw_status write_file(column_files *to, const view *v, column_source from, column_file **out,
                             upw_error *err) {
    store_path path = data_file_path(to->res->env, "");
    file_writer *w;
    transaction_unlock(to->tx);
    TRY(file_writer_begin(to->res->store, path.text, from.columns,
                          to->catalog->manifest->file_version, &w, err));
    file_writer_compress(w);
    upw_status rc = write_chunks(w, v, from, err);
    if (rc != UPW_OK) {
        file_writer_abort(w);
        return rc;
    }
    ASSERT(to->written.count < to->written.capacity);
    *out = &to->written.at[to->written.count];
    if ((rc = file_writer_finish(w, PUT_SYNC, &(*out)->file, err)) != UPW_OK)
        remove_uncommitted(to->res, path.text);
    TRY(rc);
    (*out)->made_for = view_copy(v);
    to->written.count++;
    return UPW_OK;
}

upw_status column_files_write(column_files *to, const view *v, column_source from, upw_error *err) {
    column_file *f = find_earlier(to, v);
    if (!f) TRY(write_file(to, v, from, &f, err));
    f->is_used = true;
    return VEC_PUSH(to->fragments, ((fragment_info){v->segment->number, v->rows, &f->file, 1}),
                    err);
}

typedef struct rewriting {
    const schema *columns;
    const size_t *positions;
} rewriting;

static upw_status cast_chunk(const void *context, const view *v, uint32_t first, array *out,
                             upw_error *err) {
    const rewriting *r = context;
    for (size_t i = 0; i < out->child_count; i++) {
        column *stored;
        array *old;
        TRY(view_column(v, r->positions[i], &stored, err));
        TRY(column_read_all(stored, first, out->length, &old, err));
        upw_status rc = array_cast_stored(stored->field, old, &r->columns->root.children[i],
                                          &out->children[i], err);
        array_unref(old);
        TRY(rc);
    }
    return UPW_OK;
}

upw_status schema_for_column_file(const field *columns, size_t count, schema **out,
                                  upw_error *err) {
    field root = {.name = (char *)"",
                  NO_FIELD_ID,
                  TYPE_STRUCT,
                  .children = (field *)columns,
                  .child_count = count};
    TRY(schema_of_root(&root, out, err));
    for (size_t i = 0; i < count; i++) (*out)->root.children[i].nullable = true;
    return UPW_OK;
}

upw_status column_files_rewrite(column_files *to, const view *v, const size_t *positions,
                                const field *as, size_t count, upw_error *err) {
    schema *columns;
    TRY(schema_for_column_file(as, count, &columns, err));
    rewriting r = {columns, positions};
    upw_status rc = column_files_write(to, v, (column_source){columns, cast_chunk, &r}, err);
    schema_unref(columns);
    return rc;
}

void column_files_free(column_files *files, bool may_be_published) {
    for (size_t i = 0; i < files->written.count; i++) {
        column_file *f = &files->written.at[i];
        if (!may_be_published || !f->is_used)
            remove_uncommitted(files->res, data_path_of("", &f->file).text);
        data_file_ref_free(&f->file);
        view_free(&f->made_for);
    }
    mem_free(files->written.at);
    mem_free(files->fragments.at);
    catalog_unref(files->catalog);
    *files = (column_files){0};
}
