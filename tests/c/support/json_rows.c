#include "support/json_rows.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/check.h"

json_t *json_rows_parse(const char *text) {
    char *list;
    assert_true(asprintf(&list, "[%s]", text) > 0);
    for (char *c = list; *c; c++)
        if (*c == '\'') *c = '"';
    json_t *rows = json_loads(list, 0, NULL);
    if (!rows) fail_msg("not JSON: %s", list);
    free(list);
    return rows;
}

upw_value json_scalar(const json_t *value) {
    if (json_is_integer(value)) return upw_int(json_integer_value(value));
    if (json_is_real(value)) return upw_float(json_real_value(value));
    if (json_is_string(value)) return upw_text(json_string_value(value));
    if (json_is_boolean(value)) return (upw_value){UPW_BOOL, {.boolean = json_is_true(value)}};
    return (upw_value){UPW_NULL};
}

static void append_json(upw_builder *b, const upw_field *f, const json_t *value) {
    if (!json_is_array(value) && !json_is_object(value)) {
        OK(upw_builder_append(b, json_scalar(value), &test_err));
        return;
    }
    bool is_struct = upw_field_type(f) == UPW_TYPE_STRUCT;
    for (size_t i = 0; i < (is_struct ? upw_field_child_count(f) : json_array_size(value)); i++) {
        size_t place = is_struct ? i : 0;
        const upw_field *child = upw_field_child(f, place);
        append_json(upw_builder_child(b, place), child,
                    json_is_object(value) ? json_object_get(value, upw_field_name(child))
                                          : json_array_get(value, i));
    }
    OK(upw_builder_end(b, &test_err));
}

upw_batch *json_rows_to_batch(const upw_schema *columns, const json_t *rows) {
    upw_builder *b;
    upw_batch *batch;
    OK(upw_builder_new(columns, &b, &test_err));
    for (size_t i = 0; i < json_array_size(rows); i++)
        append_json(b, upw_schema_root(columns), json_array_get(rows, i));
    OK(upw_builder_finish(b, &batch, &test_err));
    upw_builder_free(b);
    return batch;
}

static json_t *json_of_cell(const upw_field *f, const upw_array *a, size_t row) {
    if (upw_array_is_null(a, row)) return json_null();
    if (upw_field_type(f) == UPW_TYPE_STRUCT) {
        json_t *object = json_object();
        for (size_t i = 0; i < upw_field_child_count(f); i++) {
            const upw_field *child = upw_field_child(f, i);
            json_object_set_new(object, upw_field_name(child),
                                json_of_cell(child, upw_array_child(a, i), row));
        }
        return object;
    }
    if (upw_field_child_count(f)) {
        json_t *list = json_array();
        size_t first, count = upw_array_items(a, row, &first);
        for (size_t i = 0; i < count; i++)
            json_array_append_new(
                list, json_of_cell(upw_field_child(f, 0), upw_array_child(a, 0), first + i));
        return list;
    }
    upw_value value = upw_array_value(a, row);
    switch (value.kind) {
    case UPW_BOOL: return json_boolean(value.as.boolean);
    case UPW_INT:
    case UPW_UINT: return json_integer(value.as.integer);
    case UPW_FLOAT: return json_real(value.as.real);
    default: return json_stringn(value.as.bytes.data, value.as.bytes.size);
    }
}

json_t *json_rows_of_batch(const upw_batch *batch) {
    const upw_field *root = upw_schema_root(upw_batch_schema(batch));
    json_t *rows = json_array();
    for (size_t row = 0; row < upw_batch_rows(batch); row++) {
        json_t *object = json_object();
        for (size_t i = 0; i < upw_field_child_count(root); i++) {
            const upw_field *f = upw_field_child(root, i);
            json_object_set_new(object, upw_field_name(f),
                                json_of_cell(f, upw_batch_column(batch, i), row));
        }
        json_array_append_new(rows, object);
    }
    return rows;
}

json_t *json_rows_of_query(upw_table *t, upw_query query) {
    upw_cursor *cursor;
    upw_batch *batch;
    uint64_t count;
    query.struct_size = sizeof query;
    OK(upw_run(t, &query, &cursor, &test_err));
    OK(upw_cursor_collect(cursor, &batch, &test_err));
    OK(upw_count(t, &query, &count, &test_err));
    assert_int_equal(count, upw_batch_rows(batch));
    json_t *rows = json_rows_of_batch(batch);
    upw_batch_free(batch);
    upw_cursor_free(cursor);
    return rows;
}

const upw_batch *json_batch(const char *columns, const char *rows) {
    static upw_batch *recent[4];
    static size_t next;
    upw_schema *s;
    OK(upw_schema_parse(columns, &s, &test_err));
    json_t *parsed = json_rows_parse(rows);
    upw_batch **kept = &recent[next++ % COUNT_OF(recent)];
    upw_batch_free(*kept);
    *kept = json_rows_to_batch(s, parsed);
    json_decref(parsed);
    upw_schema_free(s);
    return *kept;
}

void expect_json(json_t *got, const json_t *wanted, const char *file, int line) {
    if (!json_equal(got, wanted)) {
        print_error("got    %s\nwanted %s\n", json_dumps(got, JSON_COMPACT | JSON_SORT_KEYS),
                    json_dumps(wanted, JSON_COMPACT | JSON_SORT_KEYS));
        _fail(file, line);
    }
    json_decref(got);
}

void expect_query(upw_table *t, upw_query query, const char *wanted, const char *file, int line) {
    upw_schema *columns;
    OK(upw_table_schema(t, &columns, &test_err));
    upw_order order = {upw_field_name(upw_field_child(upw_schema_root(columns), 0))};
    if (!query.order_by_count) {
        query.order_by = &order;
        query.order_by_count = 1;
    }
    json_t *objects = json_rows_of_query(t, query), *got = json_array();
    for (size_t i = 0; i < json_array_size(objects); i++) {
        json_t *object = json_array_get(objects, i), *row = json_array();
        for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
            json_array_append(row, json_object_iter_value(at));
        json_array_append_new(got, row);
    }
    json_t *parsed = json_rows_parse(wanted);
    expect_json(got, parsed, file, line);
    json_decref(parsed);
    json_decref(objects);
    upw_schema_free(columns);
}
