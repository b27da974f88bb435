/* Each top-level column collects rows until they fill a page, and then writes a page for each of
 * its leaves. Large pieces are held by reference. Small ones are copied, because a reference may
 * keep a whole batch alive and a narrow column would hold thousands.
 *
 * A null takes its full width in a page that also has values, and nothing in a page of only nulls.
 * So a long run of nulls, such as the vectors of deleted keys, gets pages of its own. */
#include "lance/file/writer.h"

#include "arrow/builder.h"
#include "arrow/conform.h"
#include "arrow/extension.h"
#include "arrow/number.h"
#include "base/interrupt.h"
#include "file.pb-c.h"
#include "lance/fields.h"
#include "lance/file/data_file.h"
#include "lance/file/field_paths.h"
#include "lance/file/page_writer.h"
#include "lance/protobuf.h"

enum {
    PAGE_BYTES = 8 << 20,
    SMALLEST_PAGE_BYTES = 16 << 10,
    PENDING_BYTES = 256 << 20, /* For all columns together, so a wide table has smaller pages. */
    /* Pages shrink to this size to keep to that total, so that a load writes while it still parses.
     */
    USUAL_PAGE_BYTES = 2 << 20,
    USUAL_PENDING_BYTES = 16 << 20,
    PAGE_ROWS = 1 << 20,
    NULL_RUN_BYTES = 32 << 10, /* A run of nulls is long with more than these, or these. */
    NULL_RUN_ROWS = 512,
    NULL_PAGE_BYTES = 1 << 30, /* What a page of nulls stands for at most, unless it is one row. */
    HELD_PIECES = 32,          /* A piece is held if this many of its size fill a page. */
};

typedef struct pending_column {
    const field *field;
    size_t first_column;
    VEC(array *) parts;
    builder tail; /* The rows after the parts. */
    size_t rows, size;
    size_t nulls; /* The rows after those, which are only counted so far. */
    uint64_t written_rows;
} pending_column;

struct file_writer {
    schema *schema;
    char *name;
    file_output output;
    VEC(leaf) leaves;          /* One for each column of the file; zeroed for a parent in 2.0. */
    VEC(const field *) fields; /* The field of each. */
    leaf_encoder *encoders;    /* The encoder of each. */
    uint64_t *struct_rows;     /* In 2.0, the rows so far of each that is a struct. */
    pending_column *pending;
    size_t page_bytes;
    bool compresses;
    uint64_t rows, plain_bytes;
};

/* ---- Beginning ---- */

static upw_status add_column(void *context, const field *const *path, unsigned depth,
                             upw_error *err) {
    file_writer *w = context;
    const field *f = path[depth - 1];
    if (f->id < 0) return FAIL(err, UPW_INVALID, "field \"%s\" has no id", f->name);
    if (field_lists_children(f) && w->output.version != FILE_V2_0) return UPW_OK;
    TRY(VEC_PUSH(w->fields, f, err));
    TRY(VEC_PUSH(w->leaves, (leaf){0}, err));
    if (field_lists_children(f)) return UPW_OK;
    return leaf_init(&w->leaves.at[w->leaves.count - 1], path, depth, err);
}

static upw_status begin(file_writer *w, store *st, const char *path, upw_error *err) {
    const field *root = &w->schema->root;
    const char *slash = strrchr(path, '/');
    TRY(STRDUP(w->name, slash ? slash + 1 : path, err));
    TRY(NEW(w->pending, root->child_count, err));
    for (size_t i = 0; i < root->child_count; i++) {
        const field *fields[MAX_PATH_DEPTH] = {&root->children[i]};
        w->pending[i] = (pending_column){.field = fields[0], .first_column = w->leaves.count};
        TRY(builder_init(&w->pending[i].tail, fields[0], err));
        TRY(visit_fields(fields, 1, add_column, w, err));
    }
    TRY(NEW(w->encoders, w->fields.count, err));
    TRY(NEW(w->struct_rows, w->fields.count, err));
    size_t columns = MAX(root->child_count, 1);
    size_t wanted = MAX(USUAL_PENDING_BYTES / columns, (size_t)USUAL_PAGE_BYTES);
    size_t most = MIN(PENDING_BYTES / columns, (size_t)PAGE_BYTES);
    w->page_bytes = MAX(MIN(wanted, most), (size_t)SMALLEST_PAGE_BYTES);
    return output_begin(&w->output, st, path, w->output.version, w->leaves.count, err);
}

upw_status file_writer_begin(store *st, const char *path, const schema *s, file_version version,
                             file_writer **out, upw_error *err) {
    TRY(file_version_holds(version, s, err));
    file_writer *w;
    TRY(NEW(w, 1, err));
    w->schema = schema_ref(s);
    w->output.version = version;
    upw_status rc = begin(w, st, path, err);
    if (rc == UPW_OK)
        *out = w;
    else
        file_writer_abort(w);
    return rc;
}

void file_writer_compress(file_writer *w) {
    ASSERT(!w->rows && !w->compresses);
    w->compresses = true;
    for (size_t i = 0; i < w->leaves.count; i++)
        if (w->leaves.at[i].depth) leaf_encoder_init(&w->encoders[i], &w->leaves.at[i]);
}

/* ---- Pages ---- */

static void release_parts(pending_column *c) {
    for (size_t i = 0; i < c->parts.count; i++) array_unref(c->parts.at[i]);
    c->parts.count = 0;
}

static upw_status close_tail(pending_column *c, upw_error *err) {
    if (c->tail.length == 0) return UPW_OK;
    TRY(VEC_RESERVE(c->parts, 1, err));
    TRY(builder_finish(&c->tail, &c->parts.at[c->parts.count], err));
    c->parts.count++;
    return UPW_OK;
}

/* Writes the leaves beneath arrays[depth - 1], advancing the column. */
static upw_status write_leaves(file_writer *w, page_place *place, const array **arrays,
                               unsigned depth, upw_error *err) {
    const leaf *next = &w->leaves.at[place->column];
    if (next->depth == depth) {
        page_place own = {place->column++, place->first_row * next->scale};
        return write_leaf_pages(&w->output, own, next, &w->encoders[own.column], arrays, 0,
                                arrays[0]->length, err);
    }
    for (size_t i = 0; i < arrays[depth - 1]->child_count; i++) {
        arrays[depth] = arrays[depth - 1]->children[i];
        TRY(write_leaves(w, place, arrays, depth + 1, err));
    }
    return UPW_OK;
}

static upw_status write_parts(file_writer *w, const pending_column *c, upw_error *err) {
    page_place place = {c->first_column, c->written_rows};
    const leaf *first = &w->leaves.at[c->first_column];
    const leaf_encoder *encoder = &w->encoders[c->first_column];
    bool is_dense = w->output.version != FILE_V2_0 && first->depth == 1 &&
                    (!encoder->compresses || first->shape.list_depth) &&
                    encoder->hints.layout != ASKED_MINI_BLOCK;
    for (size_t i = 0; i < c->parts.count; i++)
        is_dense = is_dense && rows_are_dense(first, c->parts.at[i]);
    if (is_dense)
        return write_dense_page(&w->output, place, first, c->parts.at, c->parts.count, err);

    array *rows = c->parts.count == 1 ? array_ref(c->parts.at[0]) : NULL;
    if (!rows) TRY(array_concat(c->field, c->parts.at, c->parts.count, &rows, err));
    const array *arrays[MAX_PATH_DEPTH] = {rows};
    upw_status rc =
        w->output.version == FILE_V2_0
            ? write_pages_v20(&w->output, place, c->field, rows, w->encoders, w->struct_rows, err)
            : write_leaves(w, &place, arrays, 1, err);
    array_unref(rows);
    return rc;
}

static upw_status flush_column(file_writer *w, pending_column *c, upw_error *err) {
    if (c->rows == 0) return UPW_OK;
    TRY(close_tail(c, err));
    TRY(write_parts(w, c, err));
    release_parts(c);
    c->written_rows += c->rows;
    w->plain_bytes += c->size;
    c->rows = c->size = 0;
    return UPW_OK;
}

static upw_status add_piece(file_writer *w, pending_column *c, const array *piece, upw_error *err) {
    size_t size = array_bytes(piece);
    if (size >= w->page_bytes / 2) TRY(flush_column(w, c, err)); /* A page of its own, uncopied. */
    if (size < w->page_bytes / HELD_PIECES) {
        TRY(builder_append_range(&c->tail, piece, 0, piece->length, err));
    } else {
        TRY(close_tail(c, err));
        TRY(VEC_PUSH(c->parts, (array *)piece, err));
        array_ref(piece);
    }
    c->rows += piece->length;
    c->size += size;
    bool is_full = size >= w->page_bytes / 2 || c->size >= w->page_bytes || c->rows >= PAGE_ROWS;
    return is_full ? flush_column(w, c, err) : UPW_OK;
}

static bool has_fixed_list_of_structs(const field *f) {
    bool found = f->type == TYPE_FIXED_LIST && f->children[0].type == TYPE_STRUCT;
    for (size_t i = 0; i < f->child_count && !found; i++)
        found = has_fixed_list_of_structs(&f->children[i]);
    return found;
}

/* The fewest nulls that are worth a page. Lance 13 misreads such a page of fixed lists of structs.
 */
static size_t long_run_of(const pending_column *c) {
    if (has_fixed_list_of_structs(c->field)) return PAGE_ROWS;
    uint64_t width = field_fixed_bytes(c->field);
    return MIN(NULL_RUN_BYTES / (width + 1) + 1, NULL_RUN_ROWS);
}

static upw_status write_pending_nulls(file_writer *w, pending_column *c, upw_error *err) {
    if (c->nulls && c->nulls < long_run_of(c)) {
        TRY(builder_append_nulls(&c->tail, c->nulls, err));
        c->rows += c->nulls;
        c->size += c->nulls * field_fixed_bytes(c->field);
        c->nulls = 0;
    }
    while (c->nulls) {
        size_t fitting = NULL_PAGE_BYTES / (field_fixed_bytes(c->field) + 1) + 1;
        size_t rows = MIN(c->nulls, MIN(fitting, PAGE_ROWS));
        TRY(flush_column(w, c, err));
        TRY(VEC_RESERVE(c->parts, 1, err));
        TRY(array_nulls(c->field, rows, &c->parts.at[0], err));
        c->parts.count = 1;
        c->rows = rows;
        c->nulls -= rows;
        TRY(flush_column(w, c, err));
    }
    return UPW_OK;
}

static upw_status append_rows(file_writer *w, pending_column *c, const array *a, size_t start,
                              size_t end, upw_error *err) {
    size_t count = end - start;
    if (!count) return UPW_OK;
    TRY(write_pending_nulls(w, c, err));
    size_t pieces = MAX(array_range_bytes(a, start, count) / w->page_bytes, count / PAGE_ROWS) + 1;
    for (size_t step = (count + pieces - 1) / pieces; start < end; start += step) {
        array *piece;
        TRY(interrupt_check(err));
        TRY(array_slice(a, start, MIN(step, end - start), &piece, err));
        upw_status rc = add_piece(w, c, piece, err);
        array_unref(piece);
        TRY(rc);
    }
    return UPW_OK;
}

static upw_status append_column(file_writer *w, pending_column *c, const array *a, upw_error *err) {
    if (array_is_all_null(a)) {
        c->nulls += a->length;
        return UPW_OK;
    }
    size_t long_run = long_run_of(c), start = 0;
    for (size_t row = 0, end; a->null_count >= long_run && row < a->length; row = end + 1) {
        for (end = row; end < a->length && array_is_null(a, end);) end++;
        if (end - row < long_run) continue;
        TRY(append_rows(w, c, a, start, row, err));
        c->nulls += end - row;
        start = end;
    }
    return append_rows(w, c, a, start, a->length, err);
}

upw_status file_writer_append(file_writer *w, const array *batch, upw_error *err) {
    ASSERT(batch->child_count == w->schema->root.child_count);
    if (batch->length > UINT32_MAX - w->rows)
        return FAIL(err, UPW_LIMIT, "a data file holds at most 2^32 - 1 rows");
    TRY(file_version_holds_rows(w->output.version, w->schema, batch, err));
    for (size_t i = 0; i < batch->child_count; i++) {
        ASSERT(batch->children[i]->type == w->pending[i].field->type);
        const field *f = w->pending[i].field;
        array *mended;
        TRY(array_cast_stored(f, batch->children[i], f, &mended, err));
        upw_status rc = append_column(w, &w->pending[i], mended, err);
        array_unref(mended);
        TRY(rc);
    }
    w->rows += batch->length;
    return UPW_OK;
}

upw_status file_writer_add_buffer(file_writer *w, slice data, upw_error *err) {
    return output_global_buffer(&w->output, data, err);
}

uint64_t file_writer_rows(const file_writer *w) {
    return w->rows;
}

/* ---- Finishing ---- */

static upw_status pack_descriptor(const file_writer *w, bytes *out, upw_error *err) {
    Pb__FileDescriptor m = PB__FILE_DESCRIPTOR__INIT;
    m.rows = w->rows;
    pb_pool pool = {0};
    field root = w->schema->root;
    upw_status rc;
    CHECK(metadata_copy(&w->schema->root.meta, &root.meta, err));
    if (field_holds_jsonb(&root))
        CHECK(metadata_set(&root.meta, SOUND_JSON_KEY, slice_of_text("true"), err));
    char number[NUMBER_TEXT_BYTES];
    slice plain_bytes = slice_of(number, format_uint(MAX(w->plain_bytes, 1), number));
    if (w->compresses && w->rows)
        CHECK(metadata_set(&root.meta, PLAIN_BYTES_KEY, plain_bytes, err));
    CHECK(fields_to_message(&pool, &root, &m.schema, err));
    rc = pb_pack(&m.base, out, err);
done:
    metadata_free(&root.meta);
    pb_pool_free(&pool);
    return rc;
}

static upw_status make_ref(const file_writer *w, data_file_ref *ref, upw_error *err) {
    ref->version = w->output.version;
    ref->field_count = w->fields.count;
    TRY(STRDUP(ref->path, w->name, err));
    TRY(ALLOC(ref->field_ids, w->fields.count, err));
    TRY(ALLOC(ref->column_indices, w->fields.count, err));
    for (size_t i = 0; i < w->fields.count; i++) {
        ref->field_ids[i] = w->fields.at[i]->id;
        ref->column_indices[i] = (int32_t)i;
    }
    return UPW_OK;
}

upw_status file_writer_finish(file_writer *w, unsigned flags, data_file_ref *out, upw_error *err) {
    data_file_ref ref = {0};
    bytes descriptor = {0};
    upw_status rc;
    for (size_t i = 0; i < w->schema->root.child_count; i++) {
        CHECK(write_pending_nulls(w, &w->pending[i], err));
        CHECK(flush_column(w, &w->pending[i], err));
    }
    for (size_t i = 0; w->output.version == FILE_V2_0 && i < w->fields.count; i++)
        if (w->fields.at[i]->type == TYPE_STRUCT)
            CHECK(write_struct_page_v20(&w->output, i, w->struct_rows[i], err));
    CHECK(pack_descriptor(w, &descriptor, err));
    CHECK(make_ref(w, &ref, err));
    CHECK(output_finish(&w->output, bytes_slice(&descriptor), flags, err));
    ref.size = w->output.position;
    if (out) {
        *out = ref;
        ref = (data_file_ref){0};
    }
done:
    data_file_ref_free(&ref);
    bytes_free(&descriptor);
    file_writer_abort(w);
    return rc;
}

void file_writer_abort(file_writer *w) {
    if (!w) return;
    for (size_t i = 0; w->pending && i < w->schema->root.child_count; i++) {
        release_parts(&w->pending[i]);
        mem_free(w->pending[i].parts.at);
        builder_free(&w->pending[i].tail);
    }
    for (size_t i = 0; i < w->leaves.count; i++) leaf_free(&w->leaves.at[i]);
    for (size_t i = 0; w->encoders && i < w->fields.count; i++) leaf_encoder_free(&w->encoders[i]);
    output_free(&w->output);
    mem_free(w->encoders);
    mem_free(w->leaves.at);
    mem_free(w->fields.at);
    mem_free(w->struct_rows);
    mem_free(w->pending);
    mem_free(w->name);
    schema_unref(w->schema);
    mem_free(w);
}
