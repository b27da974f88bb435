#include "support/id_batches.h"

#include <inttypes.h>
#include <stdio.h>

#include "api/handles.h"
#include "support/model.h"

enum { MAX_ITEMS = 2048 };

bool never(int64_t id) {
    (void)id;
    return false;
}

static void append_value(upw_builder *to, const field *f, int64_t id) {
    float items[MAX_ITEMS];
    if (f->type != TYPE_FIXED_LIST) {
        OK(upw_builder_append(to, upw_int(id), &test_err));
        return;
    }
    assert_in_range(f->size, 1, MAX_ITEMS);
    for (int32_t i = 0; i < f->size; i++) items[i] = (float)(id + i);
    OK(upw_builder_append_floats(to, items, (size_t)f->size, &test_err));
}

upw_batch *id_batch(const char *columns, int64_t first, size_t count, id_test *has_values) {
    upw_schema *s;
    upw_builder *b;
    upw_batch *rows;
    OK(upw_schema_parse(columns, &s, &test_err));
    OK(upw_builder_new(s, &b, &test_err));
    const field *root = &schema_inside(s)->root;
    for (int64_t id = first; id < first + (int64_t)count; id++) {
        for (size_t i = 0; i < root->child_count; i++) {
            upw_builder *to = upw_builder_child(b, i);
            if (i && has_values && !has_values(id))
                OK(upw_builder_append(to, (upw_value){.kind = UPW_NULL}, &test_err));
            else
                append_value(to, &root->children[i], id);
        }
        OK(upw_builder_end(b, &test_err));
    }
    OK(upw_builder_finish(b, &rows, &test_err));
    upw_builder_free(b);
    upw_schema_free(s);
    return rows;
}

void expect_id_vector(upw_table *t, const char *column_name, int64_t id) {
    char where[32];
    snprintf(where, sizeof where, "id = %" PRId64, id);
    upw_query query = {sizeof query, .select = &column_name, .select_count = 1, .where = where};
    upw_batch *found = collect_rows(t, &query);
    assert_int_equal(upw_batch_rows(found), 1);
    const float *items = upw_array_floats(upw_batch_column(found, 0), 0);
    assert_non_null(items);
    for (int32_t i = 0; i < found->schema->root.children->size; i++)
        assert_true(items[i] == (float)(id + i));
    upw_batch_free(found);
}

uint64_t count_where(upw_table *t, const char *where) {
    uint64_t count;
    OK(upw_count(t, &(upw_query){sizeof(upw_query), .where = where}, &count, &test_err));
    return count;
}
