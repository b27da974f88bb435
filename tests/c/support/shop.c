#include "support/shop.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const upw_open_options manual = {
    .struct_size = sizeof manual, .durability = UPW_DURABILITY_OS, .manual_maintenance = true};

shop shop_create(place where, size_t size, uint32_t buckets) {
    shop s = {.path = test_directory(), .where = where, .size = size};
    s.random = test_setting("UPWELL_SEED", 1);
    s.products = calloc(size, sizeof *s.products);
    assert_non_null(s.products);
    upw_schema *columns;
    upw_write_spec spec = {sizeof spec, UPW_SHARD_BUCKET, "id", buckets};
    upw_create_options create = {sizeof create, (const char *[]){"id"}, 1, buckets ? &spec : NULL};
    OK(upw_schema_parse(SHOP_SCHEMA, &columns, &test_err));
    OK(upw_create(s.path, columns, &create, &manual, &s.table, &test_err));
    upw_schema_free(columns);
    return s;
}

void shop_reopen(shop *s) {
    OK(upw_close(s->table, &test_err));
    OK(upw_open(s->path, &manual, &s->table, &test_err));
}

void shop_close(shop *s) {
    OK(upw_close(s->table, &test_err));
    free(s->products);
}

void shop_invent(shop *s, size_t first, size_t end) {
    static const char *const colors[SHOP_COLORS] = {"red", "green", "blue", "black", "white"};
    static const char *const words[] = {"shoe", "hat",  "coat", "wool", "silk", "warm",
                                        "thin", "long", "boot", "belt", "sock"};
    for (size_t id = first; id < end; id++) {
        product *p = &s->products[id];
        *p = (product){.live = true};
        p->has_price = random_below(&s->random, 10) > 0;
        p->has_vector = random_below(&s->random, 20) > 0;
        p->price = (int32_t)random_below(&s->random, 1000) - 100;
        p->color = colors[random_below(&s->random, SHOP_COLORS)];
        for (size_t n = 1 + random_below(&s->random, 8), at = 0; n; n--)
            at += (size_t)snprintf(p->title + at, sizeof p->title - at, "%s ",
                                   words[random_below(&s->random, COUNT_OF(words))]);
        for (size_t i = 0; i < SHOP_DIMENSION; i++)
            p->vector[i] = (float)random_below(&s->random, 1 << 20) / (1 << 20);
    }
}

static void append_product(upw_builder *b, size_t id, const product *p) {
    OK(upw_builder_append(upw_builder_child(b, 0), upw_int((int64_t)id), &test_err));
    if (p->has_price) OK(upw_builder_append(upw_builder_child(b, 1), upw_int(p->price), &test_err));
    OK(upw_builder_append(upw_builder_child(b, 2), upw_text(p->color ? p->color : ""), &test_err));
    OK(upw_builder_append(upw_builder_child(b, 3), upw_text(p->title), &test_err));
    if (p->has_vector)
        OK(upw_builder_append_floats(upw_builder_child(b, 4), p->vector, SHOP_DIMENSION,
                                     &test_err));
    OK(upw_builder_end(b, &test_err));
}

upw_batch *shop_batch(const shop *s, size_t first, size_t end) {
    upw_schema *columns;
    upw_builder *b;
    upw_batch *rows;
    OK(upw_schema_parse(SHOP_SCHEMA, &columns, &test_err));
    OK(upw_builder_new(columns, &b, &test_err));
    for (size_t id = first; id < end; id++) append_product(b, id, &s->products[id]);
    OK(upw_builder_finish(b, &rows, &test_err));
    upw_builder_free(b);
    upw_schema_free(columns);
    return rows;
}

void shop_write(shop *s, size_t first, size_t end) {
    upw_batch *rows = shop_batch(s, first, end);
    bool *deletes = calloc(end - first + 1, sizeof *deletes);
    assert_non_null(deletes);
    for (size_t id = first; id < end; id++) deletes[id - first] = !s->products[id].live;
    OK(upw_apply(s->table, rows, deletes, NULL, NULL, &test_err));
    upw_batch_free(rows);
    free(deletes);
}

void shop_settle(shop *s) {
    place where = s->where == MIXED ? IN_BASE - MIN(s->settled, IN_BASE) : s->where;
    s->settled++;
    if (where != IN_MEMTABLE) OK(upw_flush(s->table, &test_err));
    if (where == IN_BASE) OK(upw_compact(s->table, &test_err));
}

void shop_stock(shop *s) {
    for (size_t round = 0; round < 3; round++) {
        size_t first = s->size * round * 3 / 10, end = MIN(first + s->size / 2, s->size);
        shop_invent(s, first, end);
        for (size_t id = first; round && id < first + s->size / 5; id++)
            s->products[id].live = random_below(&s->random, 4) > 0;
        shop_write(s, first, end);
        shop_settle(s);
    }
}

void shop_index(shop *s, upw_index_type type, const char *column) {
    upw_index index = {sizeof index, type, column};
    OK(upw_create_index(s->table, &index, &test_err));
}

upw_status shop_try(const shop *s, upw_query query, upw_batch **out) {
    upw_cursor *cursor;
    query.struct_size = sizeof query;
    TRY(upw_run(s->table, &query, &cursor, &test_err));
    upw_status rc = upw_cursor_collect(cursor, out, &test_err);
    upw_cursor_free(cursor);
    return rc;
}

upw_batch *shop_query(const shop *s, upw_query query) {
    upw_batch *batch;
    OK(shop_try(s, query, &batch));
    assert_int_equal(shop_count(s, query), upw_batch_rows(batch));
    return batch;
}

uint64_t shop_count(const shop *s, upw_query query) {
    uint64_t count;
    query.struct_size = sizeof query;
    OK(upw_count(s->table, &query, &count, &test_err));
    return count;
}

json_t *shop_explain(const shop *s, upw_query query) {
    char *text;
    query.struct_size = sizeof query;
    OK(upw_explain(s->table, &query, &text, &test_err));
    json_t *plan = json_loads(text, 0, NULL);
    assert_non_null(plan);
    upw_free(text);
    return plan;
}

static const upw_array *column_named(const upw_batch *batch, const char *name) {
    size_t position;
    OK(upw_field_find(upw_schema_root(upw_batch_schema(batch)), name, &position, &test_err));
    return upw_batch_column(batch, position);
}

upw_value cell(const upw_batch *batch, const char *column, size_t row) {
    assert_true(row < upw_batch_rows(batch));
    return upw_array_value(column_named(batch, column), row);
}

static void expect_text(upw_value value, const char *text) {
    assert_int_equal(value.as.bytes.size, strlen(text));
    assert_memory_equal(value.as.bytes.data, text, strlen(text));
}

void shop_expect_products(const shop *s, const upw_batch *batch) {
    for (size_t row = 0; row < upw_batch_rows(batch); row++) {
        const product *p = &s->products[cell(batch, "id", row).as.integer];
        upw_value price = cell(batch, "price", row);
        const float *vector = upw_array_floats(column_named(batch, "emb"), row);
        assert_true(p->live);
        assert_int_equal(price.kind != UPW_NULL, p->has_price);
        if (p->has_price) assert_int_equal(price.as.integer, p->price);
        expect_text(cell(batch, "color", row), p->color);
        expect_text(cell(batch, "title", row), p->title);
        assert_int_equal(vector != NULL, p->has_vector);
        if (vector) assert_memory_equal(vector, p->vector, sizeof p->vector);
    }
}

float product_distance(const product *p, const float *vector) {
    double sum = 0;
    for (size_t i = 0; i < SHOP_DIMENSION; i++)
        sum += (double)(p->vector[i] - vector[i]) * (p->vector[i] - vector[i]);
    return (float)sum;
}
