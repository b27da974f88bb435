/* JSONB's limits and damage, and JSON columns when memory runs out. tests/python/test_json.py holds
 * the encoding and the functions against Lance. */
#include "arrow/type_text.h"
#include "expr/json_path.h"
#include "lance/commit.h"
#include "lance/fields.h"
#include "support/check.h"

static const char sample[] =
    "{\"a\":[1,-300,2.5,18446744073709551616,\"\\n\"],\"b\":{\"c\":null,\"d\":[true,false]}}";

static bool is_text(slice got, const char *wanted) {
    return slice_equal(got, slice_of_text(wanted));
}

static void the_layout_is_lances(void **state) {
    (void)state;
    static const char expected[] = "\x40\0\0\2"
                                   "\x10\0\0\1\x10\0\0\1"
                                   "\x50\0\0\x08\x20\0\0\3"
                                   "ab"
                                   "\x80\0\0\1\x40\0\0\0"
                                   "\x40\xfe\xd4";
    jsonb_coder c = {0};
    slice document;
    OK(jsonb_parse(&c, slice_of_text("{\"b\": -300, \"a\": [true]}"), &document, &test_err));
    assert_true(slice_equal(document, slice_of(expected, sizeof expected - 1)));
    jsonb_coder_free(&c);
}

/* Under AddressSanitizer, each copy has exactly its own bytes. */
static void no_damage_reads_out_of_bounds(void **state) {
    (void)state;
    jsonb_coder c = {0}, reader = {0};
    slice whole, text;
    size_t refused = 0;
    OK(jsonb_parse(&c, slice_of_text(sample), &whole, &test_err));
    OK(jsonb_text_of_stored(&reader, whole, &text, &test_err));
    assert_true(is_text(text, sample));
    for (size_t bit = 0; bit < 8 * whole.size; bit++) {
        uint8_t *copy = mem_dup(whole.data, whole.size);
        copy[bit / 8] ^= (uint8_t)(1u << bit % 8);
        upw_status rc = jsonb_text_of_stored(&reader, slice_of(copy, whole.size), &text, NULL);
        assert_true(rc == UPW_OK || rc == UPW_CORRUPT || rc == UPW_UNSUPPORTED);
        refused += rc == UPW_CORRUPT;
        mem_free(copy);
    }
    assert_true(refused > 0);
    for (size_t size = 1; size < whole.size; size++) {
        uint8_t *cut = mem_dup(whole.data, size);
        assert_false(jsonb_is_framed(slice_of(cut, size)));
        mem_free(cut);
    }
    jsonb_coder_free(&c);
    jsonb_coder_free(&reader);
}

static void stored_nesting_is_bounded(void **state) {
    (void)state;
    bytes inner = {0};
    jsonb_coder c = {0};
    slice text;
    OK(jsonb_append_array(NULL, 0, &inner, &test_err));
    for (int depth = 1; depth <= UPW_MAX_JSON_NESTING; depth++) {
        if (depth == UPW_MAX_JSON_NESTING)
            OK(jsonb_text_of_stored(&c, bytes_slice(&inner), &text, &test_err));
        bytes outer = {0};
        OK(jsonb_append_array(&(jsonb_value){JSONB_ARRAY, bytes_slice(&inner)}, 1, &outer,
                              &test_err));
        bytes_free(&inner);
        inner = outer;
    }
    FAILS(jsonb_text_of_stored(&c, bytes_slice(&inner), &text, &test_err), UPW_LIMIT, "nests");
    bytes_free(&inner);
    jsonb_coder_free(&c);
}

/* Runs `start`, then `step` that many times, over the JSON text. */
static upw_status select_repeated(const char *start, const char *step, int times,
                                  const char *json) {
    bytes text = {0};
    scratch memory = {0};
    jsonb_coder c = {0};
    json_matches matches = {0};
    const json_path *path;
    slice document;
    jsonb_value root;
    OK(jsonb_parse(&c, slice_of_text(json), &document, &test_err));
    OK(jsonb_open(document, &root, &test_err));
    for (int i = 0; i <= times; i++) OK(bytes_format(&text, &test_err, "%s", i ? step : start));
    upw_status rc = json_path_parse(bytes_slice(&text), &memory, &path, &test_err);
    if (rc == UPW_OK) rc = json_path_select(path, root, &memory, &matches, &test_err);
    mem_free(matches.at);
    jsonb_coder_free(&c);
    scratch_free(&memory);
    bytes_free(&text);
    return rc;
}

static void a_path_is_bounded_in_nesting_and_work(void **state) {
    (void)state;
    const char *deep = "[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]";
    OK(select_repeated("$", "[0,0,0,0]", 4, deep));
    FAILS(select_repeated("$", "[0,0,0,0]", 16, deep), UPW_LIMIT, "too many times");
    FAILS(select_repeated("$", ".**", 40, deep), UPW_LIMIT, "too many times");
    FAILS(select_repeated("$?", "(", 100000, deep), UPW_LIMIT, "nests");
    OK(select_repeated("$ == 1", " || $ == 1", 20000, "1"));
}

/* ---- Tables ---- */

static const char columns[] = "id int64 primary key, j json, c dictionary<int8, string>";

static upw_status put(upw_table *t, int64_t id, const char *json) {
    upw_schema *s = NULL;
    upw_builder *b = NULL;
    upw_batch *rows = NULL;
    upw_status rc;
    CHECK(upw_schema_parse("id int64, j string", &s, &test_err));
    CHECK(upw_builder_new(s, &b, &test_err));
    CHECK(upw_builder_append(upw_builder_child(b, 0), upw_int(id), &test_err));
    CHECK(upw_builder_append(upw_builder_child(b, 1), upw_text(json), &test_err));
    CHECK(upw_builder_end(b, &test_err));
    CHECK(upw_builder_finish(b, &rows, &test_err));
    rc = upw_add(t, rows, NULL, NULL, &test_err);
done:
    upw_batch_free(rows);
    upw_builder_free(b);
    upw_schema_free(s);
    return rc;
}

/* The cursor, which it frees, gives one row with that JSON. */
static upw_status expect_one(upw_cursor *cursor, const char *json) {
    upw_batch *rows;
    upw_status rc = upw_cursor_collect(cursor, &rows, &test_err);
    upw_cursor_free(cursor);
    TRY(rc);
    upw_value value = upw_array_value(upw_batch_column(rows, 1), 0);
    const upw_field *f = upw_field_child(upw_schema_root(upw_batch_schema(rows)), 1);
    assert_int_equal(upw_batch_rows(rows), 1);
    assert_string_equal(upw_field_extension(f), UPW_EXTENSION_JSON);
    assert_int_equal(value.kind, UPW_TEXT);
    assert_true(is_text(slice_of(value.as.bytes.data, value.as.bytes.size), json));
    upw_batch_free(rows);
    return UPW_OK;
}

static const upw_query query = {
    .struct_size = sizeof query,
    .where = "json_array_contains(json_get(j, 'b'), '$.d', true) AND json_extract(j, '$.a[0] + 1') "
             "= '2' AND json_extract_with_type(j, '$.*')['type_tag'] = 5"};

/* A table with those columns as they are written, as release 0.1.0 made it. */
static upw_status create_as_text(const char *uri) {
    store *st = NULL;
    schema *s = NULL;
    upw_status rc;
    CHECK(schema_parse(columns, &s, &test_err));
    fields_assign_ids(&s->root, &(int32_t){0});
    CHECK(store_open(uri, env_system(), &st, &test_err));
    change c = {.kind = CHANGE_CREATE, .schema = s, .file_version = FILE_V2_2};
    rc = commit_change(st, env_system(), "", NULL, &c, false, NULL, &test_err);
done:
    store_unref(st);
    schema_unref(s);
    return rc;
}

static upw_status upgrade_write_and_query(void *context) {
    upw_open_options options = {sizeof options, .manual_maintenance = true, .threads = 1};
    static unsigned round;
    store_path path = store_join(context, "%u", round++);
    const char *uri = path.text;
    upw_table *t = NULL;
    upw_cursor *cursor;
    upw_status rc;
    CHECK(create_as_text(uri));
    CHECK(upw_open(uri, &options, &t, &test_err));
    CHECK(put(t, 1, sample));
    CHECK(upw_run(t, &query, &cursor, &test_err));
    rc = expect_one(cursor, sample);
done:
    if (t && upw_close(t, NULL) != UPW_OK && rc == UPW_OK) rc = UPW_NO_MEMORY;
    return rc;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    sweep_allocations(upgrade_write_and_query, (void *)test_directory());
}

static void the_parts_of_a_query_combine_into_text(void **state) {
    (void)state;
    upw_schema *s;
    upw_table *t;
    upw_cursor *cursor;
    upw_batch *part;
    OK(upw_schema_parse(columns, &s, &test_err));
    OK(upw_create(test_directory(), s, NULL, NULL, &t, &test_err));
    OK(put(t, 1, sample));
    OK(put(t, 2, "{}"));
    OK(upw_run_part(t, &query, NULL, 0, &cursor, &test_err));
    OK(upw_cursor_collect(cursor, &part, &test_err));
    upw_cursor_free(cursor);
    OK(upw_combine_parts(&query, (const upw_batch *[]){part}, 1, &cursor, &test_err));
    OK(expect_one(cursor, sample));
    upw_batch_free(part);
    OK(upw_close(t, &test_err));
    upw_schema_free(s);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_layout_is_lances),
        cmocka_unit_test(no_damage_reads_out_of_bounds),
        cmocka_unit_test(stored_nesting_is_bounded),
        cmocka_unit_test(a_path_is_bounded_in_nesting_and_work),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(the_parts_of_a_query_combine_into_text),
    };
    return RUN_TESTS(tests, argc, argv);
}
