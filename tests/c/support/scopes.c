#include <stdlib.h>
#include <string.h>

#include "api/handles.h"
#include "catalog/reconcile.h"
#include "support/json_rows.h"
#include "support/scopes.h"

upw_open_options scope_options(size_t which) {
    static const uint32_t buckets[SCOPES][3] = {{0, 3, 6}, {7, 4, 1}, {2, 5}};
    return (upw_open_options){.struct_size = sizeof(upw_open_options),
                              .durability = UPW_DURABILITY_OS,
                              .manual_maintenance = true,
                              .busy_timeout_ms = -1,
                              .buckets = buckets[which],
                              .bucket_count = which == 2 ? 2 : 3};
}

upw_table *scope_open(const shop *s, size_t which) {
    upw_open_options options = scope_options(which);
    upw_table *t;
    OK(upw_open(s->path, &options, &t, &test_err));
    return t;
}

void scopes_open(const shop *s, upw_table *out[SCOPES]) {
    for (size_t i = 0; i < SCOPES; i++) out[i] = scope_open(s, i);
}

void scopes_close(upw_table *scopes[SCOPES]) {
    for (size_t i = 0; i < SCOPES; i++) OK(upw_close(scopes[i], &test_err));
}

void scopes_write(const shop *s, upw_table *const scopes[SCOPES], size_t first, size_t end) {
    enum { MAX_ROWS = 1024 };
    uint16_t buckets[MAX_ROWS];
    assert_true(end - first <= MAX_ROWS);
    upw_batch *all = shop_batch(s, first, end);
    OK(upw_route(scopes[0], all, buckets, &test_err));
    for (size_t which = 0; which < SCOPES; which++) {
        uint32_t rows[MAX_ROWS];
        bool deletes[MAX_ROWS];
        size_t count = 0;
        for (uint32_t i = 0; i < end - first; i++) {
            if (buckets[i] % SCOPES != which) continue;
            deletes[count] = !s->products[first + i].live;
            rows[count++] = i;
        }
        upw_batch some = {all->schema};
        OK(array_take(&all->schema->root, all->rows, rows, count, &some.rows, &test_err));
        OK(upw_apply(scopes[which], &some, deletes, NULL, NULL, &test_err));
        array_unref(some.rows);
    }
    upw_batch_free(all);
}

static upw_status collect(upw_cursor *cursor, upw_batch **out) {
    upw_status rc = upw_cursor_collect(cursor, out, &test_err);
    upw_cursor_free(cursor);
    return rc;
}

upw_status scopes_try(upw_table *const scopes[SCOPES], upw_query query, upw_batch **out) {
    uint64_t statistics[256];
    size_t total = 0, count;
    upw_batch *parts[SCOPES] = {0};
    upw_cursor *cursor;
    upw_status rc;
    query.struct_size = sizeof query;
    for (size_t i = 0; query.text && i < SCOPES; i++) {
        uint64_t *own;
        TRY(upw_text_statistics(scopes[i], &query, &own, &count, &test_err));
        assert_true(total + count <= COUNT_OF(statistics));
        memcpy(statistics + total, own, count * sizeof *own);
        total += count;
        upw_free(own);
    }
    for (size_t i = 0; i < SCOPES; i++) {
        CHECK(upw_run_part(scopes[i], &query, statistics, total, &cursor, &test_err));
        CHECK(collect(cursor, &parts[i]));
    }
    rc = upw_combine_parts(&query, (const upw_batch *const *)parts, SCOPES, &cursor, &test_err);
done:
    for (size_t i = 0; i < SCOPES; i++) upw_batch_free(parts[i]);
    return rc == UPW_OK ? collect(cursor, out) : rc;
}

size_t scopes_expect_same(const shop *s, upw_table *const scopes[SCOPES], upw_query query) {
    shop reopened = *s;
    upw_open_options options = {sizeof options, .read_only = true, .manual_maintenance = true};
    upw_batch *wanted, *got;
    OK(upw_open(s->path, &options, &reopened.table, &test_err));
    OK(shop_try(&reopened, query, &wanted));
    OK(upw_close(reopened.table, &test_err));
    OK(scopes_try(scopes, query, &got));
    json_t *rows = json_rows_of_batch(wanted);
    EXPECT_JSON(json_rows_of_batch(got), rows);
    assert_true(fields_identical(&got->schema->root, &wanted->schema->root));
    size_t count = upw_batch_rows(got);
    json_decref(rows);
    upw_batch_free(wanted);
    upw_batch_free(got);
    return count;
}

void scopes_expect_model(const shop *s, upw_table *const scopes[SCOPES]) {
    upw_batch *all;
    OK(scopes_try(scopes, (upw_query){.order_by = &(upw_order){"id"}, .order_by_count = 1}, &all));
    shop_expect_products(s, all);
    size_t row = 0;
    for (size_t id = 0; id < s->size; id++)
        if (s->products[id].live) assert_int_equal(cell(all, "id", row++).as.integer, id);
    assert_int_equal(upw_batch_rows(all), row);
    upw_batch_free(all);
}
