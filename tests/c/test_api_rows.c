/* The public calls for schemas, batches, builders and IPC. */
#include "api/handles.h"
#include "support/check.h"
#include "support/random_rows.h"

enum { ID, EMB, TAGS, META };
static const char columns[] = "id int64 not null, emb vector(2), tags list<string>, "
                              "meta struct<at: date not null, price: decimal(6, 2)>";
static const float vector[] = {0.5f, -2};
static const upw_value null_value = {UPW_NULL};

static upw_status build_two_rows(upw_builder *b) {
    upw_builder *tags = upw_builder_child(b, TAGS), *meta = upw_builder_child(b, META);
    TRY(upw_builder_append(upw_builder_child(meta, 0), upw_text("2024-02-29"), &test_err));
    TRY(upw_builder_end(meta, &test_err));
    TRY(upw_builder_append(upw_builder_child(tags, 0), upw_text("red"), &test_err));
    TRY(upw_builder_append(upw_builder_child(tags, 0), null_value, &test_err));
    TRY(upw_builder_end(tags, &test_err));
    TRY(upw_builder_append_floats(upw_builder_child(b, EMB), vector, 2, &test_err));
    TRY(upw_builder_append(upw_builder_child(b, ID), upw_int(7), &test_err));
    TRY(upw_builder_end(b, &test_err));
    TRY(upw_builder_append(upw_builder_child(b, ID), upw_text("8"), &test_err));
    return upw_builder_end(b, &test_err);
}

static void expect_two_rows(const upw_batch *batch) {
    assert_int_equal(upw_batch_rows(batch), 2);
    assert_int_equal(upw_array_value(upw_batch_column(batch, ID), 1).as.integer, 8);
    const upw_array *emb = upw_batch_column(batch, EMB), *tags = upw_batch_column(batch, TAGS);
    assert_memory_equal(upw_array_floats(emb, 0), vector, sizeof vector);
    assert_null(upw_array_floats(emb, 1));
    assert_int_equal(upw_array_value(emb, 0).kind, UPW_NULL);
    size_t first;
    assert_int_equal(upw_array_items(tags, 0, &first), 2);
    assert_memory_equal(upw_array_value(upw_array_child(tags, 0), first).as.bytes.data, "red", 3);
    assert_true(upw_array_is_null(upw_array_child(tags, 0), first + 1));
    assert_true(upw_array_is_null(tags, 1) && upw_array_is_null(tags, 2));
    const upw_field *meta = upw_field_child(upw_schema_root(upw_batch_schema(batch)), META);
    const upw_array *at = upw_array_child(upw_batch_column(batch, META), 0);
    char text[UPW_VALUE_TEXT_BYTES];
    assert_int_equal(upw_array_text(upw_field_child(meta, 0), at, 0, text), 10);
    assert_string_equal(text, "2024-02-29");
    assert_int_equal(upw_array_text(upw_field_child(meta, 1), at, 0, text), 0);
    assert_true(upw_array_is_null(upw_batch_column(batch, 4), 0));
}

typedef struct channel {
    uint8_t data[4096];
    size_t room, written, read;
} channel;

static bool write_channel(void *context, const void *from, size_t size) {
    channel *c = context;
    if (size > c->room - c->written) return false;
    memcpy(c->data + c->written, from, size);
    c->written += size;
    return true;
}

static int64_t read_channel(void *context, void *into, size_t size) {
    channel *c = context;
    if (size > c->written - c->read) return -1;
    memcpy(into, c->data + c->read, size);
    c->read += size;
    return (int64_t)size;
}

static upw_status through_ipc(const upw_batch *batch, upw_batch **out) {
    channel c = {.room = sizeof c.data};
    upw_ipc_writer *writer = NULL;
    upw_ipc_reader *reader = NULL;
    upw_batch *after = NULL, *whole = NULL;
    upw_status rc;
    CHECK(upw_ipc_writer_open(write_channel, &c, upw_batch_schema(batch), &writer, &test_err));
    CHECK(upw_ipc_writer_write(writer, batch, &test_err));
    CHECK(upw_ipc_reader_open(read_channel, &c, &reader, &test_err));
    CHECK(upw_ipc_reader_next(reader, out, &test_err)); /* Before the stream has an end. */
    CHECK(upw_ipc_writer_finish(writer, &test_err));
    CHECK(upw_ipc_reader_next(reader, &after, &test_err));
    assert_null(after);
    assert_ptr_equal(upw_ipc_reader_schema(reader), upw_batch_schema(*out));
    CHECK(upw_ipc_decode(c.data, c.written, sizeof c.data, &whole, &test_err));
    assert_int_equal(upw_batch_rows(whole), upw_batch_rows(batch));
done:
    upw_batch_free(whole);
    upw_ipc_reader_free(reader);
    upw_ipc_writer_free(writer);
    return rc;
}

static upw_status travel(void *unused) {
    (void)unused;
    upw_schema *s = NULL;
    upw_builder *b = NULL;
    upw_batch *batches[5] = {0};
    struct ArrowSchema type = {0};
    struct ArrowArray rows;
    upw_status rc;
    CHECK(upw_schema_parse(columns, &s, &test_err));
    CHECK(upw_builder_new(s, &b, &test_err));
    CHECK(build_two_rows(b));
    CHECK(upw_builder_finish(b, &batches[0], &test_err));
    CHECK(upw_batch_export(batches[0], &type, &rows, &test_err));
    CHECK(upw_batch_import(&type, &rows, &batches[1], &test_err));
    CHECK(through_ipc(batches[1], &batches[2]));
    for (size_t i = 0; i < 3; i++) expect_two_rows(batches[i]);
    CHECK(upw_batch_slice(batches[2], 1, 1, &batches[3], &test_err));
    CHECK(upw_batch_select(batches[3], (const size_t[]){TAGS, ID}, 2, &batches[4], &test_err));
    assert_int_equal(upw_array_value(upw_batch_column(batches[4], 1), 0).as.integer, 8);
    assert_int_equal(upw_batch_bytes(batches[4]), 1 + 4 + 8);
done:
    if (type.release) type.release(&type);
    for (size_t i = 0; i < COUNT_OF(batches); i++) upw_batch_free(batches[i]);
    upw_builder_free(b);
    upw_schema_free(s);
    return rc;
}

static void built_rows_read_back_by_every_route(void **unused) {
    sweep_allocations(travel, unused);
}

static void fields_describe_themselves(void **unused) {
    (void)unused;
    upw_schema *s, *picked, *imported;
    OK(upw_schema_parse(columns, &s, &test_err));
    const upw_field *root = upw_schema_root(s);
    size_t index;
    OK(upw_field_find(root, "EMB", &index, &test_err));
    const upw_field *fields[] = {upw_field_child(root, index), upw_field_child(root, ID), NULL};
    FAILS(upw_schema_of(fields, 3, &picked, &test_err), UPW_INVALID, "is NULL");
    OK(upw_schema_of(fields, 2, &picked, &test_err));
    upw_schema_free(s);
    struct ArrowSchema type;
    OK(upw_schema_export(picked, &type, &test_err));
    upw_schema_free(picked);
    OK(upw_schema_import(&type, &imported, &test_err));
    type.release(&type);

    root = upw_schema_root(imported);
    const upw_field *emb = upw_field_child(root, 0), *id = upw_field_child(root, 1);
    assert_int_equal(upw_field_child_count(root), 2);
    assert_null(upw_field_child(root, 2));
    assert_string_equal(upw_field_name(emb), "emb");
    assert_int_equal(upw_field_type(emb), UPW_TYPE_FIXED_LIST);
    assert_int_equal(upw_field_type(id), UPW_TYPE_INT);
    assert_true(upw_field_width(emb) == 2 && upw_field_width(id) == 8);
    assert_true(upw_field_nullable(emb) && !upw_field_nullable(id));
    assert_true(upw_field_id(id) == -1 && upw_field_key_position(id) == 0);
    char *text;
    OK(upw_field_type_text(root, &text, &test_err));
    assert_string_equal(text, "struct<emb: vector(2), id: int64 not null>");
    mem_free(text);
    upw_schema_free(imported);
}

static void misuse_is_named_and_a_row_can_be_cancelled(void **unused) {
    (void)unused;
    upw_schema *s;
    upw_builder *b;
    upw_batch *batch, *part;
    OK(upw_schema_parse(columns, &s, &test_err));
    OK(upw_builder_new(s, &b, &test_err));
    upw_builder *id = upw_builder_child(b, ID), *tags = upw_builder_child(b, TAGS);
    FAILS(upw_builder_append(id, upw_text("x"), &test_err), UPW_INVALID, "column 'id': 'x' is not");
    OK(upw_builder_append(id, upw_int(1), &test_err));
    FAILS(upw_builder_append(id, upw_int(2), &test_err), UPW_INVALID, "already has a value");
    FAILS(upw_builder_append_floats(upw_builder_child(b, EMB), vector, 1, &test_err), UPW_INVALID,
          "column 'emb': expected dimension 2, got 1");
    upw_builder *at = upw_builder_child(upw_builder_child(b, META), 0);
    FAILS(upw_builder_append(at, (upw_value){UPW_NULL}, &test_err), UPW_INVALID,
          "column 'meta': field 'at': null");
    OK(upw_builder_append(upw_builder_child(tags, 0), upw_text("open"), &test_err));
    FAILS(upw_builder_end(b, &test_err), UPW_INVALID,
          "column 'tags': a list, map or struct was not ended");
    FAILS(upw_builder_finish(b, &batch, &test_err), UPW_INVALID, "neither ended nor cancelled");
    upw_builder_cancel_row(b);
    OK(build_two_rows(b));
    assert_int_equal(upw_builder_rows(b), 2);
    OK(upw_builder_finish(b, &batch, &test_err));
    expect_two_rows(batch);
    FAILS(upw_batch_slice(batch, 1, 2, &part, &test_err), UPW_INVALID, "outside a batch of 2");
    FAILS(upw_batch_select(batch, (const size_t[]){4}, 1, &part, &test_err), UPW_INVALID,
          "no column 4");

    channel c = {.room = sizeof c.data};
    upw_ipc_writer *writer;
    upw_ipc_reader *reader;
    FAILS(upw_ipc_reader_open(read_channel, &c, &reader, &test_err), UPW_IO, "reading");
    OK(upw_ipc_writer_open(write_channel, &c, s, &writer, &test_err));
    OK(upw_batch_select(batch, NULL, 0, &part, &test_err));
    FAILS(upw_ipc_writer_write(writer, part, &test_err), UPW_INVALID, "but the batch is struct<>");
    c.room = c.written;
    FAILS(upw_ipc_writer_write(writer, batch, &test_err), UPW_IO, "writing");
    FAILS(upw_ipc_writer_finish(writer, &test_err), UPW_CLOSED, "earlier write failed");
    upw_ipc_writer_free(writer);
    upw_batch_free(part);
    upw_batch_free(batch);
    upw_builder_free(b);
    upw_schema_free(s);
}

static upw_status call_at_random(uint64_t *state, upw_builder *b) {
    for (upw_builder *child = b; child; child = upw_builder_child(b, random_below(state, 3)))
        b = child;
    switch (random_below(state, 8)) {
    case 0: return upw_builder_append(b, null_value, &test_err);
    case 1: return upw_builder_append(b, upw_text("1"), &test_err);
    case 2: return upw_builder_append(b, upw_int(1), &test_err);
    case 3: return upw_builder_append_floats(b, vector, random_below(state, 3), &test_err);
    case 4: upw_builder_cancel_row(b); return UPW_OK;
    default: return upw_builder_end(b, &test_err);
    }
}

static void no_order_of_calls_makes_an_invalid_batch(void **unused) {
    (void)unused;
    uint64_t state = test_setting("UPWELL_SEED", 1);
    for (uint64_t round = test_setting("UPWELL_ROUNDS", 200); round; round--) {
        schema *s = random_schema(&state, 2, (random_types){.depth = 3});
        upw_builder *b;
        upw_batch *batch;
        OK(upw_builder_new(schema_outside(s), &b, &test_err));
        for (int call = 0; call < 300; call++) {
            upw_status rc = call_at_random(&state, b);
            assert_true(rc == UPW_OK || rc == UPW_INVALID);
        }
        upw_builder_cancel_row(b);
        OK(upw_builder_finish(b, &batch, &test_err));
        expect_valid_array(&s->root, batch->rows);
        upw_batch_free(batch);
        upw_builder_free(b);
        schema_unref(s);
    }
}

static upw_value list_of(const upw_value *items, size_t count) {
    return (upw_value){UPW_LIST, .as.list = {items, count}};
}

static void a_list_value_fills_a_nested_column_or_leaves_it_alone(void **state) {
    (void)state;
    upw_schema *s;
    upw_builder *b;
    upw_batch *batch;
    OK(upw_schema_parse(columns, &s, &test_err));
    OK(upw_builder_new(s, &b, &test_err));
    upw_builder *emb = upw_builder_child(b, EMB), *tags = upw_builder_child(b, TAGS);
    upw_builder *meta = upw_builder_child(b, META), *id = upw_builder_child(b, ID);
    const upw_value numbers[] = {upw_float(0.5), upw_int(-2)};
    const upw_value words[] = {upw_text("red"), null_value, upw_int(1)};
    const upw_value fields[] = {upw_text("2024-02-29"), null_value, null_value};
    FAILS(upw_builder_append(emb, list_of(numbers, 1), &test_err), UPW_INVALID, "dimension 2");
    FAILS(upw_builder_append(tags, list_of(words, 3), &test_err), UPW_INVALID, "1 is not a value");
    FAILS(upw_builder_append(tags, list_of(NULL, 1), &test_err), UPW_INVALID, "has no items");
    FAILS(upw_builder_append(meta, list_of(fields, 3), &test_err), UPW_INVALID, "2 fields, got 3");
    FAILS(upw_builder_append(meta, list_of(fields + 1, 2), &test_err), UPW_INVALID, "not nullable");
    FAILS(upw_builder_append(id, list_of(numbers, 1), &test_err), UPW_INVALID, "a list is not");
    OK(upw_builder_append(emb, list_of(numbers, 2), &test_err));
    OK(upw_builder_append(tags, list_of(words, 2), &test_err));
    OK(upw_builder_append(meta, list_of(fields, 2), &test_err));
    OK(upw_builder_end(b, &test_err));
    OK(upw_builder_append(id, upw_int(8), &test_err));
    OK(upw_builder_end(b, &test_err));
    OK(upw_builder_finish(b, &batch, &test_err));
    expect_two_rows(batch);
    upw_batch_free(batch);
    upw_builder_free(b);
    upw_schema_free(s);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(built_rows_read_back_by_every_route),
        cmocka_unit_test(fields_describe_themselves),
        cmocka_unit_test(misuse_is_named_and_a_row_can_be_cancelled),
        cmocka_unit_test(a_list_value_fills_a_nested_column_or_leaves_it_alone),
        cmocka_unit_test(no_order_of_calls_makes_an_invalid_batch),
    };
    return RUN_TESTS(tests, argc, argv);
}
