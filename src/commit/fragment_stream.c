#include "commit/fragment_stream.h"

#include <inttypes.h>

#include "arrow/sparse.h"
#include "base/interrupt.h"
#include "base/sort.h"
#include "lance/file/writer.h"
#include "lance/publish.h"
#include "segment/segment.h"

/* What is written between two looks for an interrupt. */
enum { STEP_BYTES = 16 << 20, STEP_ROWS = 128 << 10 };

static streamed_fragment *last_fragment(const fragment_stream *s) {
    return &s->fragments.at[s->fragments.count - 1];
}

upw_status fragment_stream_finish(fragment_stream *s, upw_error *err) {
    file_writer *w = s->writer;
    s->writer = NULL;
    return w ? file_writer_finish(w, PUT_SYNC, &last_fragment(s)->file, err) : UPW_OK;
}

static upw_status begin_fragment(fragment_stream *s, upw_error *err) {
    TRY(fragment_stream_finish(s, err));
    TRY(VEC_PUSH(s->fragments, ((streamed_fragment){.first_row = s->rows}), err));
    streamed_fragment *f = last_fragment(s);
    TRY(STRDUP(f->path, data_file_path(s->env, "").text, err));
    s->open_bytes = 0;
    TRY(file_writer_begin(s->store, f->path, s->catalog->schema, s->version, &s->writer, err));
    file_writer_compress(s->writer);
    return UPW_OK;
}

static upw_status delete_row(fragment_stream *s, uint32_t seen_as, upw_error *err) {
    size_t deletions = sorted_position(s->deletions.at, s->deletions.count, seen_as);
    if (deletions < s->deletions.count && s->deletions.at[deletions] == seen_as) return UPW_OK;
    uint64_t row = seen_as - deletions;
    streamed_fragment *f = last_fragment(s);
    while (f->first_row > row) f--;
    TRY(row_set_edit_row(&f->deleted, f->rows, (uint32_t)(row - f->first_row), err));
    row_set_add(f->deleted, (uint32_t)(row - f->first_row));
    return UPW_OK;
}

static upw_status delete_earlier_rows(fragment_stream *s, const array *rows, upw_error *err) {
    keys k = {0};
    uint32_t *earlier = NULL;
    upw_status rc;
    CHECK(keys_of_batch(&k, s->catalog, rows, err));
    CHECK(ALLOC(earlier, k.count, err));
    CHECK(seen_keys_add(&s->seen, s->catalog, &k, earlier, err));
    for (size_t i = 0; i < k.count; i++)
        if (earlier[i] != NOT_SEEN) CHECK(delete_row(s, earlier[i], err));
done:
    mem_free(earlier);
    keys_free(&k);
    return rc;
}

upw_status fragment_stream_delete(fragment_stream *s, const array *rows, upw_error *err) {
    for (uint64_t i = 0; i < rows->length; i++) TRY(VEC_PUSH(s->deletions, s->seen.rows + i, err));
    return delete_earlier_rows(s, rows, err);
}

static upw_status append_step(fragment_stream *s, const array *rows, upw_error *err) {
    TRY(file_writer_append(s->writer, rows, err));
    streamed_fragment *f = last_fragment(s);
    f->rows += (uint32_t)rows->length;
    if (f->deleted) TRY(row_set_reserve(&f->deleted, f->rows, err)); /* It must cover them. */
    s->rows += rows->length;
    s->open_bytes += sparse_bytes(rows, NULL, rows->length);
    return s->last_of_each_key ? delete_earlier_rows(s, rows, err) : UPW_OK;
}

upw_status fragment_stream_append(fragment_stream *s, const array *rows, upw_error *err) {
    if (!rows->length) return UPW_OK;
    size_t row_bytes = sparse_bytes(rows, NULL, rows->length) / rows->length + 1;
    size_t step = MIN(STEP_BYTES / row_bytes + 1, STEP_ROWS);
    for (size_t start = 0; start < rows->length;) {
        TRY(interrupt_check(err));
        if (!s->writer || last_fragment(s)->rows == MAX_FRAGMENT_ROWS ||
            s->open_bytes >= MAX_FRAGMENT_BYTES)
            TRY(begin_fragment(s, err));
        size_t room = MAX_FRAGMENT_ROWS - last_fragment(s)->rows;
        array *some;
        TRY(array_slice(rows, start, MIN(MIN(rows->length - start, step), room), &some, err));
        start += some->length;
        upw_status rc = append_step(s, some, err);
        array_unref(some);
        TRY(rc);
    }
    return UPW_OK;
}

void fragment_stream_free(fragment_stream *s, bool discard) {
    file_writer_abort(s->writer);
    for (size_t i = 0; i < s->fragments.count; i++) {
        streamed_fragment *f = &s->fragments.at[i];
        /* Clean-up takes a file that cannot be removed now. */
        if (discard && f->path) (void)!store_remove(s->store, f->path, NULL);
        data_file_ref_free(&f->file);
        row_set_unref(f->deleted);
        mem_free(f->path);
    }
    mem_free(s->fragments.at);
    seen_keys_free(&s->seen);
    mem_free(s->deletions.at);
    *s = (fragment_stream){0};
}
