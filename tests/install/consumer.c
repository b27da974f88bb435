/* Someone else's program, in C that is also C++: it writes a row to a new table at the path given,
 * looks the row up and prints its title. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <upwell.h>

static upw_error err;

static void must(upw_status status) {
    if (status == UPW_OK) return;
    fprintf(stderr, "%s: %s\n", upw_status_name(status), err.message);
    exit(1);
}

static upw_batch *one_row(const upw_schema *schema, upw_value id, upw_value title) {
    upw_builder *builder = NULL;
    upw_batch *rows = NULL;
    must(upw_builder_new(schema, &builder, &err));
    must(upw_builder_append(upw_builder_child(builder, 0), id, &err));
    must(upw_builder_append(upw_builder_child(builder, 1), title, &err));
    must(upw_builder_end(builder, &err));
    must(upw_builder_finish(builder, &rows, &err));
    upw_builder_free(builder);
    return rows;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: consumer TABLE TITLE\n", stderr);
        return 2;
    }
    const char *key = "id";
    upw_create_options create;
    memset(&create, 0, sizeof create);
    create.struct_size = sizeof create;
    create.key = &key;
    create.key_count = 1;

    upw_schema *schema = NULL;
    upw_table *table = NULL;
    must(upw_schema_parse("id int64, title string", &schema, &err));
    must(upw_create(argv[1], schema, &create, NULL, &table, &err));

    upw_value id = upw_int(7);
    upw_batch *rows = one_row(schema, id, upw_text(argv[2])), *found = NULL;
    must(upw_upsert(table, rows, NULL, NULL, &err));
    must(upw_get(table, &id, 1, NULL, &found, NULL, &err));
    if (found) {
        upw_value title = upw_array_value(upw_batch_column(found, 1), 0);
        printf("%.*s\n", (int)title.as.bytes.size, title.as.bytes.data);
    }

    upw_batch_free(found);
    upw_batch_free(rows);
    upw_schema_free(schema);
    must(upw_close(table, &err));
    return 0;
}
