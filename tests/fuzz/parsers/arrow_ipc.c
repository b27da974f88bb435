/* Any bytes as Arrow IPC. Whatever is read must pass the checks for a table without harm, and must
 * survive being written and read again. */
#include "arrow/conform.h"
#include "arrow/ipc_read.h"
#include "arrow/ipc_write.h"
#include "parsers.h"
#include "support/ipc_bytes.h"

static void write_and_read(const schema *s, const array *batch) {
    ipc_output o = {0};
    ASSERT(ipc_write_schema(&o, s, IPC_FIELD_IDS, NULL) == UPW_OK);
    if (ipc_write_batch(&o, s, batch, NULL) == UPW_OK) {
        buffer *joined;
        ipc_reader *r;
        array *back;
        ASSERT(ipc_output_join(&o, &joined, NULL) == UPW_OK);
        ASSERT(ipc_open_buffer(joined, NULL, &r, NULL) == UPW_OK);
        ASSERT(ipc_next(r, &back, NULL) == UPW_OK && back->length == batch->length);
        for (size_t i = 0; i < MIN(batch->length, 100); i++)
            ASSERT(array_rows_equal(batch, i, back, i));
        array_unref(back);
        ipc_close(r);
        buffer_unref(joined);
    }
    ipc_output_free(&o);
}

void fuzz_arrow_ipc(slice input) {
    const ipc_read_options options = {.max_decoded_bytes = 1 << 18};
    buffer *stored;
    ipc_reader *r = NULL;
    upw_error err;
    ASSERT(buffer_copy(input, &stored, &err) == UPW_OK);
    upw_status rc = ipc_open_buffer(stored, &options, &r, &err);
    array *batch;
    while (rc == UPW_OK && ipc_next(r, &batch, &err) == UPW_OK && batch) {
        const field *root = &ipc_schema(r)->root;
        array *fitted;
        if (conform_batch(root, batch, root, 0, NULL, &fitted, &err) == UPW_OK) array_unref(fitted);
        write_and_read(ipc_schema(r), batch);
        array_unref(batch);
    }
    ipc_close(r);
    buffer_unref(stored);
}
