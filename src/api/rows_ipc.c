/* Arrow IPC over the caller's callbacks. */
#include "api/handles.h"
#include "arrow/ipc_read.h"
#include "arrow/ipc_write.h"

struct upw_ipc_reader {
    upw_read_bytes *read;
    void *context;
    ipc_reader *inner;
};

static upw_status read_from_caller(void *context, void *to, size_t size, size_t *got,
                                   upw_error *err) {
    const upw_ipc_reader *reader = context;
    int64_t count = reader->read(reader->context, to, size);
    if (count < 0 || (uint64_t)count > size) return FAIL(err, UPW_IO, "reading the input failed");
    *got = (size_t)count;
    return UPW_OK;
}

upw_status upw_ipc_reader_open(upw_read_bytes *read, void *context, upw_ipc_reader **out,
                               upw_error *err) {
    REQUIRE(read, err);
    REQUIRE(out, err);
    upw_ipc_reader *reader;
    TRY(ALLOC(reader, 1, err));
    *reader = (upw_ipc_reader){read, context, NULL};
    upw_status rc = ipc_open_callback(read_from_caller, reader, NULL, &reader->inner, err);
    if (rc == UPW_OK)
        *out = reader;
    else
        upw_ipc_reader_free(reader);
    return rc;
}

const upw_schema *upw_ipc_reader_schema(const upw_ipc_reader *reader) {
    return reader ? schema_outside(ipc_schema(reader->inner)) : NULL;
}

upw_status upw_ipc_reader_next(upw_ipc_reader *reader, upw_batch **out, upw_error *err) {
    REQUIRE(reader, err);
    REQUIRE(out, err);
    /* The handle comes first, so that a caller who tries again has lost no batch. */
    upw_batch *batch;
    TRY(batch_wrap(ipc_schema(reader->inner), NULL, &batch, err));
    upw_status rc = ipc_next(reader->inner, &batch->rows, err);
    if (rc == UPW_OK) *out = batch->rows ? batch : NULL;
    if (!batch->rows) upw_batch_free(batch);
    return rc;
}

void upw_ipc_reader_free(upw_ipc_reader *reader) {
    if (!reader) return;
    ipc_close(reader->inner);
    mem_free(reader);
}

static upw_status read_all_rows(ipc_reader *reader, size_t max_bytes, array **out, upw_error *err) {
    VEC(array *) parts = {0};
    upw_status rc;
    for (size_t room = max_bytes, length = 0;;) {
        array *part;
        CHECK(VEC_RESERVE(parts, 1, err));
        CHECK(ipc_next(reader, &part, err));
        if (!part) break;
        parts.at[parts.count++] = part;
        /* An empty batch takes memory too. */
        size_t weight = array_weight(part, 0, part->length) + sizeof *part * part->child_count;
        length += part->length;
        if (weight > room || length > UPW_MAX_BATCH_ROWS)
            CHECK(FAIL(err, UPW_LIMIT, "the rows are too large once decoded; send fewer at once"));
        room -= weight;
    }
    if (parts.count == 1)
        *out = array_ref(parts.at[0]);
    else
        rc = array_concat(&ipc_schema(reader)->root, parts.at, parts.count, out, err);
done:
    for (size_t i = 0; i < parts.count; i++) array_unref(parts.at[i]);
    mem_free(parts.at);
    return rc;
}

upw_status upw_ipc_decode(const void *data, size_t size, size_t max_bytes, upw_batch **out,
                          upw_error *err) {
    REQUIRE(data, err);
    REQUIRE(out, err);
    buffer *input;
    TRY(buffer_copy(slice_of(data, size), &input, err));
    ipc_read_options options = {.max_decoded_bytes = MAX(max_bytes, 1)};
    ipc_reader *reader = NULL;
    array *rows;
    upw_status rc;
    CHECK(ipc_open_buffer(input, &options, &reader, err));
    CHECK(read_all_rows(reader, max_bytes, &rows, err));
    rc = batch_wrap(ipc_schema(reader), rows, out, err);
done:
    ipc_close(reader);
    buffer_unref(input);
    return rc;
}

struct upw_ipc_writer {
    upw_write_bytes *write;
    void *context;
    schema *schema;
    ipc_output output;
    bool closed; /* Finished, or cut off inside a message. */
};

/* Sends the output if it was encoded whole, and empties it either way. */
static upw_status send_output(upw_ipc_writer *writer, upw_status rc, upw_error *err) {
    const slice *slices = NULL;
    size_t count = 0;
    if (rc == UPW_OK) rc = ipc_output_slices(&writer->output, &slices, &count, err);
    for (size_t i = 0; i < count && rc == UPW_OK; i++) {
        writer->closed = !writer->write(writer->context, slices[i].data, slices[i].size);
        if (writer->closed) rc = FAIL(err, UPW_IO, "writing the Arrow stream failed");
    }
    ipc_output_clear(&writer->output);
    return rc;
}

upw_status upw_ipc_writer_open(upw_write_bytes *write, void *context,
                               const upw_schema *schema_handle, upw_ipc_writer **out,
                               upw_error *err) {
    REQUIRE(write, err);
    REQUIRE(schema_handle, err);
    REQUIRE(out, err);
    upw_ipc_writer *writer;
    TRY(ALLOC(writer, 1, err));
    *writer = (upw_ipc_writer){write, context, schema_ref(schema_inside(schema_handle))};
    upw_status rc =
        send_output(writer, ipc_write_schema(&writer->output, writer->schema, 0, err), err);
    if (rc == UPW_OK)
        *out = writer;
    else
        upw_ipc_writer_free(writer);
    return rc;
}

static upw_status check_open(const upw_ipc_writer *writer, upw_error *err) {
    if (!writer->closed) return UPW_OK;
    return FAIL(err, UPW_CLOSED, "the Arrow stream was finished, or an earlier write failed");
}

upw_status upw_ipc_writer_write(upw_ipc_writer *writer, const upw_batch *batch, upw_error *err) {
    REQUIRE(writer, err);
    REQUIRE(batch, err);
    TRY(check_open(writer, err));
    if (!field_same_type(&writer->schema->root, &batch->schema->root))
        return FAIL(err, UPW_INVALID, "the stream holds %s, but the batch is %s",
                    field_type_name(&writer->schema->root).text,
                    field_type_name(&batch->schema->root).text);
    return send_output(writer, ipc_write_batch(&writer->output, writer->schema, batch->rows, err),
                       err);
}

upw_status upw_ipc_writer_finish(upw_ipc_writer *writer, upw_error *err) {
    REQUIRE(writer, err);
    TRY(check_open(writer, err));
    TRY(send_output(writer, ipc_write_end(&writer->output, err), err));
    writer->closed = true;
    return UPW_OK;
}

void upw_ipc_writer_free(upw_ipc_writer *writer) {
    if (!writer) return;
    ipc_output_free(&writer->output);
    schema_unref(writer->schema);
    mem_free(writer);
}
