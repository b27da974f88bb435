#include "write/column_files.h"

#include "base/interrupt.h"
#include "lance/file/writer.h"

upw_status column_files_init(column_files *out, store *st, const snapshot *s, base_edit *edit,
                             upw_error *err) {
    *out = (column_files){st, s, edit};
    TRY(NEW(out->fragments, s->base_count, err));
    return NEW(out->files, s->base_count, err);
}

static upw_status write_chunks(file_writer *w, const view *v, column_source from, upw_error *err) {
    for (uint32_t first = 0, rows; first < v->rows; first += rows) {
        rows = MIN(v->rows - first, COLUMN_CHUNK_ROWS);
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

void column_files_free(column_files *files) {
    for (size_t i = 0; i < files->count; i++) data_file_ref_free(&files->files[i]);
    mem_free(files->fragments);
    mem_free(files->files);
    *files = (column_files){0};
}
