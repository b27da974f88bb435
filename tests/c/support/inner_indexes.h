/* What the tests of scalar indexes on lists, nested fields and JSON paths share. */
#ifndef UPW_TESTS_INNER_INDEXES_H
#define UPW_TESTS_INNER_INDEXES_H

#include "api/handles.h"
#include "indexing/builds.h"
#include "support/check.h"
#include "support/json_rows.h"
#include "table/table.h"

#define COLUMNS                                                                                    \
    "id int64, n int32, tags list<string>, sizes large_list<float32>, "                            \
    "meta struct<tenant: string, `a.b`: struct<k: int16, codes: fixed_list<int8, 2>, j: json>>, "  \
    "body json"

static const upw_open_options manual = {
    .struct_size = sizeof manual, .durability = UPW_DURABILITY_OS, .manual_maintenance = true};

static inline upw_table *new_table(const char *path, const char *text) {
    upw_schema *columns;
    upw_table *t;
    upw_create_options create = {sizeof create, (const char *[]){"id"}, 1};
    OK(upw_schema_parse(text, &columns, &test_err));
    OK(upw_create(path, columns, &create, &manual, &t, &test_err));
    upw_schema_free(columns);
    return t;
}

static inline upw_status try_index(upw_table *t, const char *name, const char *path) {
    upw_index index = {sizeof index, UPW_INDEX_SCALAR, name, .path = path};
    return upw_create_index(t, &index, &test_err);
}

static inline void check_indexes(upw_table *t) {
    snapshot *s;
    OK(upw_wait_for_indexes(t, &test_err));
    OK(table_snapshot(t, &s, &test_err));
    OK(indexes_check(s, &test_err));
    snapshot_unref(s);
}

#endif
