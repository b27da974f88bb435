/* Index definitions as a manifest's config holds them. */
#include "api/handles.h"
#include "catalog/index_defs.h"
#include "support/check.h"

/* The columns get the ids 0, 1 and so on. */
static schema *numbered(const char *text) {
    upw_schema *parsed;
    OK(upw_schema_parse(text, &parsed, &test_err));
    schema *s = (schema *)schema_inside(parsed);
    for (size_t i = 0; i < s->root.child_count; i++) s->root.children[i].id = (int32_t)i;
    return s;
}

static size_t count_defs(const char *columns, const char *value, index_def *first) {
    setting config[] = {{INDEX_CONFIG_PREFIX "words", value}, {MAINTAINED_CONFIG_KEY, "[\"x\"]"}};
    manifest m = {.schema = numbered(columns), .config = config, .config_count = COUNT_OF(config)};
    index_defs defs;
    OK(index_defs_read(&m, &defs, &(const char *){NULL}, &test_err));
    OK(index_defs_finish(&m, &defs, &test_err));
    if (defs.count) *first = defs.at[0];
    mem_free(defs.at);
    schema_unref(m.schema);
    return defs.count;
}

static void a_definition_keeps_to_its_column(void **state) {
    (void)state;
    schema *s = numbered("id int64, title string");
    index_def def = {.type = UPW_INDEX_TEXT, .text = {"french", .keep_case = true}}, read = {0};
    char *value;
    OK(index_def_complete(&def, &s->root.children[1], &test_err));
    OK(index_def_encode(&def, &s->root.children[1], &value, &test_err));
    assert_int_equal(count_defs("id int64, renamed string", value, &read), 1);
    assert_string_equal(read.name, "words");
    assert_int_equal(read.column, 1);
    assert_int_equal(read.fingerprint, def.fingerprint);
    assert_false(read.maintained);
    assert_int_equal(count_defs("id int64", value, &read), 0);
    assert_int_equal(count_defs("id int64, title list<string>", value, &read), 0);
    mem_free(value);
    schema_unref(s);
}

static void an_unreadable_definition_is_left_out(void **state) {
    (void)state;
    const char *values[] = {
        "",
        "[]",
        "{\"type\": \"text\"}",
        "{\"type\": \"spatial\", \"field_id\": 0, \"column_type\": \"string\"}",
        "{\"type\": \"scalar\", \"field_id\": -1, \"column_type\": \"string\"}",
        "{\"type\": \"vector\", \"field_id\": 0, \"column_type\": \"string\"}",
    };
    const char *sound = "{\"type\": \"scalar\", \"field_id\": 0, \"column_type\": \"string\"}";
    index_def read;
    for (size_t i = 0; i < COUNT_OF(values); i++)
        assert_int_equal(count_defs("title string", values[i], &read), 0);
    assert_int_equal(count_defs("title string", sound, &read), 1);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_definition_keeps_to_its_column),
        cmocka_unit_test(an_unreadable_definition_is_left_out),
    };
    return RUN_TESTS(tests, argc, argv);
}
