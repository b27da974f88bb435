/* Writes rows by key and searches them at once.
 *
 *     cc upsert_and_search.c $(pkg-config --cflags --libs upwell) && ./a.out
 */
#include <stdio.h>
#include <stdlib.h>
#include <upwell.h>

static upw_error err;

static void check(upw_status status) {
    if (status == UPW_OK) return;
    fprintf(stderr, "%s: %s\n", upw_status_name(status), err.message);
    exit(EXIT_FAILURE);
}

static void add_row(upw_builder *rows, int64_t id, const char *title, float x, float y) {
    check(upw_builder_append(upw_builder_child(rows, 0), upw_int(id), &err));
    check(upw_builder_append(upw_builder_child(rows, 1), upw_text(title), &err));
    check(upw_builder_append_floats(upw_builder_child(rows, 2), (float[]){x, y}, 2, &err));
    check(upw_builder_end(rows, &err));
}

int main(void) {
    upw_schema *schema;
    upw_table *table;
    upw_create_options create = {sizeof create, .key = (const char *[]){"id"}, .key_count = 1};
    check(upw_schema_parse("id int64, title string, emb vector(2)", &schema, &err));
    check(upw_create("memory://items", schema, &create, NULL, &table, &err));

    upw_builder *builder;
    upw_batch *rows;
    check(upw_builder_new(schema, &builder, &err));
    add_row(builder, 1, "red shoes", 1, 0);
    add_row(builder, 2, "blue hat", 0, 1);
    add_row(builder, 1, "green shoes", 1, 0); /* The later row with a key wins. */
    check(upw_builder_finish(builder, &rows, &err));
    check(upw_upsert(table, rows, NULL, NULL, &err));

    upw_vector_search near = {sizeof near, .vectors = (float[]){1, 0.25F}, .dimension = 2};
    upw_query query = {sizeof query, .near = &near};
    upw_cursor *cursor;
    upw_batch *hits;
    check(upw_run(table, &query, &cursor, &err));
    check(upw_cursor_collect(cursor, &hits, &err));
    for (size_t row = 0; row < upw_batch_rows(hits); row++) {
        upw_value title = upw_array_value(upw_batch_column(hits, 1), row);
        printf("%.*s\n", (int)title.as.bytes.size, title.as.bytes.data);
    }

    upw_batch_free(hits);
    upw_cursor_free(cursor);
    upw_batch_free(rows);
    upw_builder_free(builder);
    upw_schema_free(schema);
    check(upw_close(table, &err));
    return 0;
}
