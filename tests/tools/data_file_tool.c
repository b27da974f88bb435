/* Converts between Lance data files and Arrow IPC streams, all within one directory.
 *
 *   data_file_tool DIRECTORY write IN.arrow OUT.lance MINOR_VERSION
 *   data_file_tool DIRECTORY compress IN.arrow OUT.lance MINOR_VERSION
 *   data_file_tool DIRECTORY scan IN.lance OUT.arrow MAX_ROWS
 *   data_file_tool DIRECTORY take IN.lance OUT.arrow ROWS_FILE     (u32 row numbers)
 *   data_file_tool DIRECTORY describe IN.lance
 *   data_file_tool DIRECTORY abuse IN.lance ROUNDS   (damage and failed allocations) */
#include <stdio.h>
#include <stdlib.h>

#include "arrow/ipc_read.h"
#include "arrow/ipc_write.h"
#include "lance/fields.h"
#include "support/check.h"
#include "support/data_files.h"
#include "support/random_rows.h"

static upw_error error;

static void must(upw_status rc) {
    if (rc == UPW_OK) return;
    fprintf(stderr, "%s\n", error.message);
    _Exit(3);
}

static void write_file(store *st, const char *from, const char *to, file_version version,
                       bool compresses) {
    buffer *input;
    ipc_reader *reader;
    schema *s;
    file_writer *w;
    int32_t next_id = 0;
    must(store_get(st, from, &input, &error));
    must(ipc_open_buffer(input, NULL, &reader, &error));
    must(schema_copy(ipc_schema(reader), &s, &error));
    fields_assign_ids(&s->root, &next_id);
    must(file_writer_begin(st, to, s, version, &w, &error));
    if (compresses) file_writer_compress(w);
    for (;;) {
        array *batch;
        must(ipc_next(reader, &batch, &error));
        if (!batch) break;
        must(file_writer_append(w, batch, &error));
        array_unref(batch);
    }
    must(file_writer_finish(w, 0, NULL, &error));
    schema_unref(s);
    ipc_close(reader);
    buffer_unref(input);
}

static void emit(ipc_output *out, const schema *s, array *batch) {
    expect_valid_array(&s->root, batch);
    must(ipc_write_batch(out, s, batch, &error));
    array_unref(batch);
}

static void scan(column *c, const schema *s, size_t most, ipc_output *out) {
    for (size_t start = 0; start < c->rows;) {
        array *batch;
        must(column_read(c, start, most, &batch, &error));
        start += batch->length;
        emit(out, s, batch);
    }
}

static void take(column *c, const schema *s, store *st, const char *path, ipc_output *out) {
    buffer *rows;
    array *batch;
    must(store_get(st, path, &rows, &error));
    must(column_gather(c, (const uint32_t *)rows->data, rows->size / 4, &batch, &error));
    emit(out, s, batch);
    buffer_unref(rows);
}

static void read_file(store *st, fragment *f, bool is_scan, const char *to, const char *argument) {
    schema *s;
    column *c;
    ipc_output out = {0};
    const slice *parts;
    size_t count;
    must(fragment_file_schema(f, 0, &s, &error));
    must(fragment_column(f, &s->root, &c, &error));
    must(ipc_write_schema(&out, s, 0, &error));
    if (is_scan)
        scan(c, s, strtoul(argument, NULL, 10), &out);
    else
        take(c, s, st, argument, &out);
    must(ipc_write_end(&out, &error));
    must(ipc_output_slices(&out, &parts, &count, &error));
    must(store_put(st, to, parts, count, 0, &error));
    ipc_output_free(&out);
    column_free(c);
    schema_unref(s);
}

static void describe(fragment *f) {
    bytes text = {0};
    must(fragment_describe(f, &text, &error));
    fwrite(text.data, 1, text.size, stdout);
    bytes_free(&text);
}

static upw_status exercise(void *file) {
    return exercise_data_file(buffer_slice(file), &error);
}

/* Prints how many of the damaged copies were refused. */
static void abuse(store *st, const char *path, uint64_t rounds) {
    buffer *file, *copy;
    size_t refused = 0;
    must(store_get(st, path, &file, &error));
    must(exercise(file));
    sweep_allocations(exercise, file);
    for (uint64_t round = 0, seed = file->size; round < rounds; round++) {
        must(buffer_copy(buffer_slice(file), &copy, &error));
        mutate_data_file(&seed, copy->data, copy->size);
        refused += exercise(copy) != UPW_OK;
        buffer_unref(copy);
    }
    printf("%zu\n", refused);
    buffer_unref(file);
}

int main(int argc, char **argv) {
    if (argc < 4 || argc > 6) return 2;
    store *st;
    fragment *f = NULL;
    bool compresses = strcmp(argv[2], "compress") == 0;
    must(store_open(argv[1], env_system(), &st, &error));
    if (argc == 5) {
        abuse(st, argv[3], strtoul(argv[4], NULL, 10));
    } else if (argc == 6 && (compresses || strcmp(argv[2], "write") == 0)) {
        write_file(st, argv[3], argv[4], (file_version)strtoul(argv[5], NULL, 10), compresses);
    } else {
        must(fragment_open_file(st, argv[3], NULL, &f, &error));
        if (argc == 4)
            describe(f);
        else
            read_file(st, f, strcmp(argv[2], "scan") == 0, argv[4], argv[5]);
    }
    fragment_unref(f);
    store_unref(st);
    return 0;
}
