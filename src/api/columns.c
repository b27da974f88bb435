/* The calls that change a table's columns or key. */
#include "write/columns.h"

#include "api/arguments.h"
#include "api/handles.h"
#include "api/options.h"

upw_status upw_set_key(upw_table *t, const char *const *columns, size_t count, uint64_t *duplicates,
                       upw_error *err) {
    TRY(check_table(t, FOR_WRITING, err));
    TRY(check_texts(columns, count, "columns", err));
    return table_set_key(t, columns, count, duplicates, err);
}

upw_status upw_add_columns(upw_table *t, const char *parent, const upw_schema *columns,
                           upw_error *err) {
    TRY(check_table(t, FOR_WRITING, err));
    REQUIRE(columns, err);
    return table_add_columns(t, parent, schema_inside(columns), err);
}

upw_status upw_add_computed_columns(upw_table *t, const upw_setting *columns, size_t count,
                                    upw_error *err) {
    TRY(check_table(t, FOR_WRITING, err));
    TRY(check_settings(columns, count, "columns", err));
    return table_add_computed(t, columns, count, err);
}

upw_status upw_drop_columns(upw_table *t, const char *const *paths, size_t count, upw_error *err) {
    TRY(check_table(t, FOR_WRITING, err));
    TRY(check_texts(paths, count, "path", err));
    return table_drop_columns(t, paths, count, err);
}

upw_status upw_drop_column(upw_table *t, const char *path, upw_error *err) {
    REQUIRE(path, err);
    return upw_drop_columns(t, &path, 1, err);
}

upw_status upw_alter_columns(upw_table *t, const char *const *paths,
                             const upw_column_change *const *changes, size_t count,
                             upw_error *err) {
    TRY(check_table(t, FOR_WRITING, err));
    TRY(check_texts(paths, count, "path", err));
    if (count) REQUIRE(changes, err);
    upw_column_change *whole;
    TRY(ALLOC(whole, count, err));
    upw_status rc;
    for (size_t i = 0; i < count; i++) {
        CHECK(options_read(changes[i], &whole[i], sizeof *whole, "change", err));
        if (whole[i].rename) CHECK(check_text(whole[i].rename, "rename", err));
    }
    rc = table_alter_columns(t, paths, whole, count, err);
done:
    mem_free(whole);
    return rc;
}

upw_status upw_alter_column(upw_table *t, const char *path, const upw_column_change *change_wanted,
                            upw_error *err) {
    REQUIRE(path, err);
    return upw_alter_columns(t, &path, &change_wanted, 1, err);
}
