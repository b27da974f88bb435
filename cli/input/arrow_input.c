#include "input/arrow_input.h"

#include <inttypes.h>

#include "input/changes.h"
#include "input/names.h"

/* A larger batch is committed in parts, to stay within what one write may hold. */
enum { LARGEST_BATCH_BYTES = 64 << 20 };

static int64_t read_bytes(void *context, void *into, size_t size) {
    arrow_input *a = context;
    size_t got;
    if (source_read(a->source, into, size, &got, &a->read_error) != UPW_OK) return -1;
    if (got && !a->started) a->first_byte = *(const char *)into;
    a->started |= got > 0;
    a->ran_out |= got == 0;
    return (int64_t)got;
}

/* The source knows better than the reader why a read failed. */
static upw_status with_cause(const arrow_input *a, upw_status rc, upw_error *err) {
    if (rc == UPW_OK || a->read_error.code == UPW_OK) return rc;
    *err = a->read_error;
    return err->code;
}

static const upw_field *stream_columns(const arrow_input *a) {
    return upw_schema_root(a->schema);
}

static upw_status name_columns(arrow_input *a, const upw_field *columns, upw_error *err) {
    const upw_schema *given = upw_ipc_reader_schema(a->reader);
    const upw_field *root = upw_schema_root(given);
    for (size_t i = 0; i < upw_field_child_count(root); i++)
        text_list_add(&a->names, span_of(upw_field_name(upw_field_child(root, i))));
    make_names_usable(&a->names, columns, &a->renamed);
    if (a->renamed.size) return schema_rename(given, text_list_items(&a->names), &a->schema, err);
    a->schema = upw_schema_retain(given);
    return UPW_OK;
}

upw_status arrow_input_open(arrow_input *a, source *s, const input_options *options,
                            const upw_field *columns, upw_error *err) {
    *a = (arrow_input){s, options, .operation = NO_COLUMN};
    TRY(with_cause(a, upw_ipc_reader_open(read_bytes, a, &a->reader, err), err));
    TRY(name_columns(a, columns, err));
    const upw_field *root = stream_columns(a);
    if (options->op_column) TRY(require_column(root, options->op_column, &a->operation, err));
    a->kept = allocate(upw_field_child_count(root), sizeof *a->kept);
    for (size_t i = 0; i < upw_field_child_count(root); i++)
        if (i != a->operation) a->kept[a->kept_count++] = i;
    return UPW_OK;
}

upw_status arrow_input_schema(const arrow_input *a, upw_schema **out, upw_error *err) {
    const upw_field *root = stream_columns(a);
    const upw_field *types = a->options->types ? upw_schema_root(a->options->types) : NULL;
    if (!types && a->operation == NO_COLUMN) {
        *out = upw_schema_retain(a->schema);
        return UPW_OK;
    }
    for (size_t i = 0, found; types && i < upw_field_child_count(types); i++)
        TRY(require_column(root, upw_field_name(upw_field_child(types, i)), &found, err));
    const upw_field **fields = allocate(a->kept_count, sizeof *fields);
    const char **names = allocate(a->kept_count, sizeof *names);
    for (size_t i = 0; i < a->kept_count; i++) {
        fields[i] = upw_field_child(root, a->kept[i]);
        names[i] = upw_field_name(fields[i]);
        size_t typed = types ? find_column(types, span_of(names[i])) : NO_COLUMN;
        if (typed == NO_COLUMN) continue;
        fields[i] = upw_field_child(types, typed);
        if (!strchr(upw_field_name(fields[i]), '.')) names[i] = upw_field_name(fields[i]);
    }
    upw_schema *chosen = NULL;
    upw_status rc = upw_schema_of(fields, a->kept_count, &chosen, err);
    if (rc == UPW_OK) rc = schema_rename(chosen, names, out, err);
    upw_schema_free(chosen);
    free(names);
    free(fields);
    return rc;
}

static upw_status read_row_operation(const arrow_input *a, input_batch *all, size_t row,
                                     upw_error *err) {
    upw_value word = upw_array_value(upw_batch_column(all->rows, a->operation), row);
    span text =
        word.kind == UPW_TEXT ? (span){word.as.bytes.data, word.as.bytes.size} : span_of("");
    upw_status rc = read_operation(text, &all->deletes[row], err);
    if (rc != UPW_OK) prefix_error(err, "row %" PRIu64 ": ", all->lines[row]);
    return rc;
}

static upw_status cut_batches(arrow_input *a, input_batch *all, parsed *out, upw_error *err) {
    size_t rows = upw_batch_rows(all->rows), most = a->options->batch_rows;
    if (!most) most = rows / (upw_batch_bytes(all->rows) / LARGEST_BATCH_BYTES + 1) + 1;
    all->lines = allocate(rows, sizeof *all->lines);
    if (a->operation != NO_COLUMN) all->deletes = allocate(rows, sizeof *all->deletes);
    for (size_t row = 0, start = 0; row < rows; row++) {
        all->lines[row] = ++a->rows;
        bool bad = all->deletes && read_row_operation(a, all, row, err) != UPW_OK;
        if (bad && !a->options->skip_bad_rows) return UPW_INVALID;
        if (bad) text_list_add(&out->skipped, span_of(err->message));
        size_t count = row + !bad - start;
        if (!bad && count < most && row + 1 < rows) continue;
        input_batch *cut;
        if (count) {
            TRY(input_batch_slice(all, start, count, a->kept, a->kept_count, &cut, err));
            batch_queue_push(&out->batches, cut);
        }
        start = row + 1;
    }
    return UPW_OK;
}

/* The library also takes the end of the input for the end of a stream, as Arrow allows. But that is
 * what a writer leaves when it dies between two batches, so here the end marker is required. The
 * file format, which starts with ARROW1, has a footer that the library has checked. */
static upw_status check_end(arrow_input *a, upw_error *err) {
    if (a->first_byte == 'A') return UPW_OK;
    if (a->ran_out) {
        a->is_cut_off = true;
        if (a->options->skip_bad_rows) return UPW_OK;
        return INVALID(err,
                       "the Arrow stream is cut off: it has no end marker after %s "
                       "(--skip-bad-rows loads those)",
                       counted(a->rows, "row").text);
    }
    /* Reading on also has gzip's or zstd's checksum checked. */
    char more[8];
    size_t got;
    TRY(source_read(a->source, more, sizeof more, &got, err));
    return got ? INVALID(err,
                         "more follows the end of the Arrow stream; load each stream by itself")
               : UPW_OK;
}

upw_status arrow_input_next(arrow_input *a, parsed *out, bool *ended, upw_error *err) {
    upw_batch *batch;
    TRY(with_cause(a, upw_ipc_reader_next(a->reader, &batch, err), err));
    *ended = !batch;
    if (!batch) return check_end(a, err);
    input_batch *all = allocate(1, sizeof *all);
    all->rows = batch;
    upw_status rc =
        a->renamed.size ? input_batch_rename(all, text_list_items(&a->names), err) : UPW_OK;
    if (rc == UPW_OK) rc = cut_batches(a, all, out, err);
    input_batch_free(all);
    return rc;
}

void arrow_input_close(arrow_input *a) {
    upw_ipc_reader_free(a->reader);
    text_list_free(&a->names);
    buffer_free(&a->renamed);
    upw_schema_free(a->schema);
    free(a->kept);
    *a = (arrow_input){0};
}
