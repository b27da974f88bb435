/* Copies Arrow IPC through the library, for comparing with pyarrow.
 *
 *   arrow_copy stream|ids INPUT OUTPUT [SCHEMA]
 *   arrow_copy stream|ids random:SEED OUTPUT
 *
 * "ids" is a stream with field ids. An INPUT of "-" is read from standard input as it comes. With a
 * SCHEMA, each batch is made to fit it. Every batch also passes out of and back into the C Data
 * Interface. */
#include <stdio.h>
#include <stdlib.h>

#include "arrow/cdata.h"
#include "arrow/conform.h"
#include "arrow/ipc_read.h"
#include "arrow/ipc_write.h"
#include "arrow/type_text.h"
#include "support/random_rows.h"

typedef struct job {
    ipc_reader *reader; /* NULL for random rows. */
    uint64_t seed;
    size_t batches;
    schema *from, *to;
    ipc_output output;

} job;

static upw_status read_stdio(void *context, void *to, size_t size, size_t *got, upw_error *err) {
    *got = fread(to, 1, size, context);
    return ferror(context) ? FAIL(err, UPW_IO, "reading failed") : UPW_OK;
}

static upw_status open_path(const char *path, ipc_reader **out, upw_error *err) {
    FILE *in = fopen(path, "rb");
    if (!in) return FAIL(err, UPW_IO, "cannot open %s", path);
    bytes all = {0};
    upw_status rc = UPW_OK;
    for (size_t got = 1; got && rc == UPW_OK; all.size += got) {
        got = 0;
        rc = bytes_reserve(&all, 1 << 16, err);
        if (rc == UPW_OK) rc = read_stdio(in, all.data + all.size, 1 << 16, &got, err);
    }
    fclose(in);
    buffer *input = bytes_finish(&all);
    if (rc == UPW_OK) rc = ipc_open_buffer(input, NULL, out, err);
    buffer_unref(input);
    return rc;
}

static upw_status open_input(job *j, const char *input, upw_error *err) {
    if (strncmp(input, "random:", 7) == 0) {
        j->seed = strtoull(input + 7, NULL, 10);
        j->from = random_schema(&j->seed, 25, (random_types){.depth = 3, .dictionaries = true});
        return UPW_OK;
    }
    TRY(strcmp(input, "-") == 0 ? ipc_open_callback(read_stdio, stdin, NULL, &j->reader, err)
                                : open_path(input, &j->reader, err));
    j->from = schema_ref(ipc_schema(j->reader));
    return UPW_OK;
}

static upw_status next_batch(job *j, array **out, upw_error *err) {
    if (j->reader) return ipc_next(j->reader, out, err);
    *out = j->batches < 3 ? random_array(&j->seed, &j->from->root, 17 * j->batches++) : NULL;
    return UPW_OK;
}

static upw_status copy_batch(job *j, const array *batch, upw_error *err) {
    struct ArrowSchema type = {0};
    struct ArrowArray exported;
    schema *s = NULL;
    array *rows = NULL, *fitted = NULL;
    upw_status rc;
    CHECK(cdata_export_field(&j->from->root, &type, err));
    CHECK(cdata_export_array(&j->from->root, batch, &exported, err));
    CHECK(cdata_import_batch(&type, &exported, &s, &rows, err));
    if (j->to == j->from)
        fitted = array_ref(rows);
    else
        CHECK(conform_batch(&s->root, rows, &j->to->root, 0, NULL, &fitted, err));
    CHECK(ipc_write_batch(&j->output, j->to, fitted, err));
done:
    if (type.release) type.release(&type);
    array_unref(fitted);
    array_unref(rows);
    schema_unref(s);
    return rc;
}

static upw_status save(ipc_output *output, const char *path, upw_error *err) {
    const slice *slices;
    size_t count;
    TRY(ipc_output_slices(output, &slices, &count, err));
    FILE *out = fopen(path, "wb");
    if (!out) return FAIL(err, UPW_IO, "cannot create %s", path);
    bool written = true;
    for (size_t i = 0; i < count; i++)
        written &= fwrite(slices[i].data, slices[i].size, 1, out) == 1;
    return fclose(out) == 0 && written ? UPW_OK : FAIL(err, UPW_IO, "cannot write %s", path);
}

static upw_status run(job *j, char **args, upw_error *err) {
    TRY(open_input(j, args[1], err));
    if (args[3])
        TRY(schema_parse(args[3], &j->to, err));
    else
        j->to = schema_ref(j->from);
    unsigned flags = strcmp(args[0], "ids") == 0 ? IPC_FIELD_IDS : 0;
    TRY(ipc_write_schema(&j->output, j->to, flags, err));
    for (;;) {
        array *batch;
        TRY(next_batch(j, &batch, err));
        if (!batch) break;
        upw_status rc = copy_batch(j, batch, err);
        array_unref(batch);
        TRY(rc);
    }
    TRY(ipc_write_end(&j->output, err));
    return save(&j->output, args[2], err);
}

int main(int argc, char **argv) {
    if (argc != 4 && argc != 5) {
        fputs("usage: arrow_copy stream|ids INPUT OUTPUT [SCHEMA]\n", stderr);
        return 2;
    }
    job j = {0};
    upw_error err;
    upw_status rc = run(&j, argv + 1, &err);
    if (rc != UPW_OK) fprintf(stderr, "error: %s\n", err.message);

    ipc_output_free(&j.output);
    ipc_close(j.reader);
    schema_unref(j.from);
    schema_unref(j.to);
    return rc == UPW_OK ? 0 : 3;
}
