/* The input is a file of rows, after a byte of options. Its rows are parsed and formatted again.
 * It links with the `cli` library. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "input/feed.h"
#include "output/values.h"
#include "terminal.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char declared[] =
    "id int64, u uint8, f float32, n decimal(10, 2), b bool, s string, x binary, d date32,"
    "t timestamp(ns), c time32(s), e duration(ms), v vector(2), l list<string>,"
    "p struct<a: int8, b: list<float64>>, m map<string, int64>";

static void format_rows(const upw_batch *rows) {
    const upw_field *root = upw_schema_root(upw_batch_schema(rows));
    buffer text = {0}, room = {0};
    for (size_t i = 0; i < upw_field_child_count(root); i++) {
        for (size_t row = 0; row < MIN(upw_batch_rows(rows), 4); row++) {
            put_csv_value(&text, upw_field_child(root, i), upw_batch_column(rows, i), row, &room);
            put_brief_value(&text, upw_field_child(root, i), upw_batch_column(rows, i), row);
        }
    }
    buffer_free(&text);
    buffer_free(&room);
}

static void read_file(const char *path, uint8_t choices, const upw_schema *schema) {
    input_options options = {.format = FORMAT_DETECT,
                             .quoting = (choices & 10) == 10 ? QUOTING_NONE : QUOTING_DETECT,
                             .decimal_mark = UNSETTLED,
                             .date_order = choices & 2 ? DAY_FIRST : UNSETTLED,
                             .epoch = choices & 2 ? EPOCH_SPREADSHEET : EPOCH_NONE,
                             .op_column = choices & 4 ? "op" : NULL,
                             .batch_rows = choices & 8 ? 2 : 0,
                             .skip_bad_rows = choices & 16,
                             .ignore_unknown_columns = choices & 32,
                             .no_header = choices & 64,
                             .partial = choices & 128};
    upw_error err;
    feed *f;
    if (feed_open(path, &options, choices & 1 ? schema : NULL, NULL, false, &f, &err) != UPW_OK)
        return;
    /* A small Arrow file can hold a great many nulls. */
    input_batch *p;
    for (int left = 100; left && feed_next(f, &p, &err) == UPW_OK && p; left--) {
        format_rows(p->rows);
        input_batch_free(p);
    }
    feed_close(f);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    upw_schema *schema;
    int file = size ? memfd_create("rows", 0) : -1;
    if (file < 0) return 0;
    if (write(file, data + 1, size - 1) != (ssize_t)size - 1) abort();
    if (upw_schema_parse(declared, &schema, NULL) != UPW_OK) abort();
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    be_quiet();
    read_file(path, data[0], schema);
    upw_schema_free(schema);
    close(file);
    return 0;
}
