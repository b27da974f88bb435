#include "lsm/column_files.h"

#include "arrow/conform.h"
#include "base/interrupt.h"
#include "lance/file/writer.h"

upw_status column_files_init(column_files *out, store *st, const snapshot *s, base_edit *edit,
                             upw_error *err) {
    *out = (column_files){st, s, edit};
    TRY(NEW(out->fragments, s->base_count, err));
    return NEW(out->files, s->base_count, err);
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

upw_status column_files_write(column_files *to, const view *v, column_source from, upw_error *err) {
    store_path path;
    file_writer *w;
    TRY(base_edit_new_file(to->edit, &path, err));
    TRY(file_writer_begin(to->store, path.text, from.columns,
                          to->snapshot->catalog->manifest->file_version, &w, err));
    upw_status rc = write_chunks(w, v, from, err);
    if (rc != UPW_OK) {
        file_writer_abort(w);
        return rc;
    }
    data_file_ref *file = &to->files[to->count];
    TRY(file_writer_finish(w, PUT_SYNC, file, err));
    to->fragments[to->count++] = (fragment_info){v->segment->number, v->rows, file, 1};
    return UPW_OK;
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

upw_status column_files_rewrite(column_files *to, const view *v, const size_t *positions,
                                const field *as, size_t count, upw_error *err) {
    field root = {.name = (char *)"",
                  NO_FIELD_ID,
                  TYPE_STRUCT,
                  .children = (field *)as,
                  .child_count = count};
    schema *columns;
    TRY(schema_of_root(&root, &columns, err));
    /* Deleted rows may be null. */
    for (size_t i = 0; i < count; i++) columns->root.children[i].nullable = true;
    rewriting r = {columns, positions};
    upw_status rc = column_files_write(to, v, (column_source){columns, cast_chunk, &r}, err);
    schema_unref(columns);
    return rc;
}

void column_files_free(column_files *files) {
    for (size_t i = 0; i < files->count; i++) data_file_ref_free(&files->files[i]);
    mem_free(files->fragments);
    mem_free(files->files);
    *files = (column_files){0};
}
