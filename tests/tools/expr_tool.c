/* expr_tool TABLE: evaluates each line of standard input over the first batch of an Arrow file.
 *
 * For each it prints "error MESSAGE", or "ok SIZE" and then an Arrow stream of that size. The
 * stream has the column `value` and, for a condition, `passing`: the same text run as a filter. */
#include <stdio.h>
#include <stdlib.h>

#include "arrow/builder.h"
#include "arrow/ipc_read.h"
#include "arrow/ipc_write.h"
#include "expr/expr.h"
#include "support/ipc_bytes.h"

static upw_status read_file(void *file, void *to, size_t size, size_t *got, upw_error *err) {
    *got = fread(to, 1, size, file);
    return ferror(file) ? FAIL(err, UPW_IO, "cannot read the table") : UPW_OK;
}

static upw_status run_filter(const expr_input *input, const array *table, const field *f,
                             array **out, upw_error *err) {
    upw_status rc;
    expr *filter = NULL;
    uint64_t *passing = NULL;
    builder flags = {0};
    CHECK(expr_compile_filter(input, &filter, err));
    CHECK(ALLOC(passing, bit_words(table->length), err));
    CHECK(expr_filter(filter, table->children, table->length, NULL, passing, err));
    CHECK(builder_init(&flags, f, err));
    for (size_t i = 0; i < table->length; i++)
        CHECK(builder_append_bool(&flags, bit_get(passing, i), err));
    rc = builder_finish(&flags, out, err);
done:
    builder_free(&flags);
    mem_free(passing);
    expr_free(filter);
    return rc;
}

static upw_status add_column(schema *s, const field *type, char *name, upw_error *err) {
    field named = *type, copy;
    named.name = name;
    TRY(field_copy(&named, &copy, err));
    return field_add_child(&s->root, &copy, err);
}

static upw_status answer(const expr_input *input, const array *table, buffer **out,
                         upw_error *err) {
    upw_status rc;
    expr *e = NULL;
    schema *s = NULL;
    array *batch = NULL;
    ipc_output stream = {0};
    CHECK(expr_compile_value(input, NULL, &e, err));
    const field *type = expr_field(e);
    CHECK(schema_new(&s, err));
    CHECK(add_column(s, type, "value", err));
    if (type->type == TYPE_BOOL) CHECK(add_column(s, type, "passing", err));
    CHECK(array_new_struct(s->root.child_count, table->length, &batch, err));
    CHECK(expr_evaluate(e, table->children, table->length, NULL, &batch->children[0], err));
    if (type->type == TYPE_BOOL) CHECK(run_filter(input, table, type, &batch->children[1], err));
    CHECK(ipc_write_schema(&stream, s, 0, err));
    CHECK(ipc_write_batch(&stream, s, batch, err));
    rc = ipc_output_join(&stream, out, err);
done:
    ipc_output_free(&stream);
    array_unref(batch);
    schema_unref(s);
    expr_free(e);
    return rc;
}

static void answer_lines(const schema *s, const array *table) {
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        upw_error err;
        buffer *stream;
        line[strcspn(line, "\n")] = '\0';
        if (answer(&(expr_input){.text = line, .schema = s}, table, &stream, &err) != UPW_OK) {
            printf("error %s\n", err.message);
            continue;
        }
        printf("ok %zu\n", stream->size);
        fwrite(stream->data, 1, stream->size, stdout);
        buffer_unref(stream);
    }
    free(line);
}

int main(int argc, char **argv) {
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!file) {
        fprintf(stderr, "usage: expr_tool TABLE < expressions\n");
        return 2;
    }
    upw_status rc;
    upw_error err;
    ipc_reader *reader = NULL;
    array *table = NULL;
    CHECK(ipc_open_callback(read_file, file, NULL, &reader, &err));
    CHECK(ipc_next(reader, &table, &err));
    if (table) answer_lines(ipc_schema(reader), table);
done:
    if (rc != UPW_OK) fprintf(stderr, "%s\n", err.message);
    array_unref(table);
    ipc_close(reader);
    fclose(file);
    return rc != UPW_OK;
}
