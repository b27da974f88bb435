/* The public reconciliation plan, used as a caller that reads a generation itself would. */
#include "api/handles.h"
#include "catalog/reconcile.h"
#include "lance/file/fragment.h"
#include "lance/manifest.h"
#include "support/check.h"

#define SHARD "aa48498d-ac91-59e2-8452-69f46010ace2"

typedef struct {
    const char *path;
    upw_table *table;
} fixture;

static upw_schema *parsed(const char *text) {
    upw_schema *s;
    OK(upw_schema_parse(text, &s, &test_err));
    return s;
}

static void rename_column(upw_table *t, const char *from, const char *to) {
    OK(upw_alter_column(t, from, &(upw_column_change){sizeof(upw_column_change), to}, &test_err));
}

/* One row, whose column i holds i + 1. */
static upw_batch *counting_row(const upw_schema *s) {
    upw_builder *b;
    upw_batch *row;
    OK(upw_builder_new(s, &b, &test_err));
    for (size_t i = 0; upw_builder_child(b, i); i++)
        OK(upw_builder_append(upw_builder_child(b, i), upw_int((int64_t)i + 1), &test_err));
    OK(upw_builder_end(b, &test_err));
    OK(upw_builder_finish(b, &row, &test_err));
    upw_builder_free(b);
    return row;
}

/* Generation 1 has (id 1, a 2, b 3, secret 4). Then a and b swap names, and secret is added anew.
 */
static fixture changed_table(void) {
    fixture f = {test_directory()};
    upw_schema *s = parsed("id int64 primary key, a int64, b int64, secret int64"),
               *added = parsed("secret int64");
    upw_batch *row = counting_row(s);
    upw_open_options options = {sizeof options, .manual_maintenance = true};
    OK(upw_create(f.path, s, NULL, &options, &f.table, &test_err));
    OK(upw_upsert(f.table, row, NULL, NULL, &test_err));
    OK(upw_flush(f.table, &test_err));
    rename_column(f.table, "a", "spare");
    rename_column(f.table, "b", "a");
    rename_column(f.table, "spare", "b");
    OK(upw_drop_column(f.table, "secret", &test_err));
    OK(upw_add_columns(f.table, NULL, added, &test_err));
    upw_batch_free(row);
    upw_schema_free(s);
    upw_schema_free(added);
    return f;
}

static upw_batch *read_generation(const fixture *f, const upw_plan *plan) {
    const schema *wanted = schema_inside(upw_plan_columns(plan));
    store *st;
    manifest *m;
    fragment *data;
    column *batches;
    array *rows;
    upw_batch *batch;
    OK(store_open(f->path, env_system(), &st, &test_err));
    OK(manifest_load_latest(st, upw_plan_path(plan), &m, &test_err));
    OK(fragment_open(st, store_join(m->root, "data").text, m->fragments->files, 1, 1, NULL, &data,
                     &test_err));
    OK(fragment_column(data, &wanted->root, &batches, &test_err));
    OK(column_read_all(batches, 0, 1, &rows, &test_err));
    OK(batch_wrap(wanted, rows, &batch, &test_err));
    column_free(batches);
    fragment_unref(data);
    manifest_unref(m);
    store_unref(st);
    return batch;
}

static void expect_rebuilt(const upw_plan *plan, upw_batch *stored, int64_t second, int64_t third) {
    upw_batch *rebuilt;
    OK(upw_plan_apply(plan, stored, &rebuilt, &test_err));
    assert_string_equal(
        upw_field_name(upw_field_child(upw_schema_root(upw_batch_schema(rebuilt)), 1)), "b");
    assert_int_equal(upw_array_value(upw_batch_column(rebuilt, 1), 0).as.integer, second);
    assert_int_equal(upw_array_value(upw_batch_column(rebuilt, 2), 0).as.integer, third);
    assert_true(upw_array_is_null(upw_batch_column(rebuilt, 3), 0));
    upw_batch_free(rebuilt);
    upw_batch_free(stored);
}

static bool can_filter(const upw_plan *plan, const char *where) {
    bool can;
    OK(upw_plan_can_filter(plan, where, NULL, 0, &can, &test_err));
    return can;
}

static void a_generation_is_read_through_renames_and_drops(void **state) {
    (void)state;
    fixture f = changed_table();
    upw_plan *plan;
    FAILS(upw_plan_generation(f.table, SHARD, 2, &plan, &test_err), UPW_NOT_FOUND, "generation 2");
    OK(upw_plan_generation(f.table, SHARD, 1, &plan, &test_err));
    OK(upw_close(f.table, &test_err));
    assert_int_equal(upw_field_child_count(upw_schema_root(upw_plan_columns(plan))), 3);
    assert_true(can_filter(plan, "id > 0"));
    assert_false(can_filter(plan, "id > 0 AND a = 3"));
    assert_false(can_filter(plan, "secret IS NULL"));
    expect_rebuilt(plan, read_generation(&f, plan), 2, 3);
    upw_plan_free(plan);
}

static void a_source_without_ids_is_matched_by_name(void **state) {
    (void)state;
    fixture f = changed_table();
    upw_schema *source = parsed("id int64, a int64, b int64"), *keyless = parsed("a int64"),
               *retyped = parsed("id int64, a string");
    upw_plan *plan;
    FAILS(upw_plan_source(f.table, keyless, &plan, &test_err), UPW_CORRUPT,
          "lacks the key column 'id'");
    FAILS(upw_plan_source(f.table, retyped, &plan, &test_err), UPW_CORRUPT, "column 'a' as string");
    OK(upw_plan_source(f.table, source, &plan, &test_err));
    assert_true(can_filter(plan, "a = 2"));
    expect_rebuilt(plan, counting_row(source), 3, 2);
    upw_plan_free(plan);
    upw_schema_free(source);
    upw_schema_free(keyless);
    upw_schema_free(retyped);
    OK(upw_close(f.table, &test_err));
}

static void a_source_that_repeats_an_id_is_matched_by_name(void **state) {
    (void)state;
    fixture f = changed_table();
    upw_schema *source = parsed("id int64, a int64, b int64");
    field *root = (field *)&schema_inside(source)->root;
    for (size_t i = 0; i < root->child_count; i++) root->children[i].id = i > 0;
    upw_plan *plan;
    OK(upw_plan_source(f.table, source, &plan, &test_err));
    expect_rebuilt(plan, counting_row(source), 3, 2);
    upw_plan_free(plan);

    /* With a stamp the ids are all that counts. */
    OK(metadata_set(&root->meta, BASE_VERSION_KEY, slice_of_text("1"), &test_err));
    FAILS(upw_plan_source(f.table, source, &plan, &test_err), UPW_CORRUPT, "twice");
    metadata_remove(&root->meta, BASE_VERSION_KEY);
    OK(field_rename_child(root, 2, "a", &test_err));
    FAILS(upw_plan_source(f.table, source, &plan, &test_err), UPW_CORRUPT, "twice");
    upw_schema_free(source);
    OK(upw_close(f.table, &test_err));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_generation_is_read_through_renames_and_drops),
        cmocka_unit_test(a_source_without_ids_is_matched_by_name),
        cmocka_unit_test(a_source_that_repeats_an_id_is_matched_by_name),
    };
    return RUN_TESTS(tests, argc, argv);
}
