/* Options by name, from C. The front ends' tests cover what each option does. */
#include "support/check.h"

#define TEXT(text)                                                                                 \
    {                                                                                              \
        UPW_TEXT, .as.bytes = { text, sizeof(text) - 1 }                                           \
    }
#define ITEMS(kind, ...)                                                                           \
    {                                                                                              \
        kind, .as.list = {                                                                         \
            (const upw_value[]){__VA_ARGS__},                                                      \
            COUNT_OF(((upw_value[]){__VA_ARGS__}))                                                 \
        }                                                                                          \
    }
#define MAP(...) ITEMS(UPW_MAP, __VA_ARGS__)
#define LIST(...) ITEMS(UPW_LIST, __VA_ARGS__)
#define INT(number)                                                                                \
    { UPW_INT, .as.integer = (number) }

static void the_struct_owns_copies(void **state) {
    (void)state;
    char filter[] = "id = ?", word[] = "red";
    upw_value phrase = MAP(TEXT("phrase"), MAP(TEXT("terms"), TEXT("a \"b"), TEXT("slop"), INT(2)));
    upw_value given =
        MAP(TEXT("where"), LIST(upw_text(filter), TEXT("true")), TEXT("params"),
            LIST(LIST(upw_text(word))), TEXT("withRowId"), TEXT("true"), TEXT("limit"), INT(0),
            TEXT("vector"), LIST(INT(1), upw_float(2.5)), TEXT("full_text_query"),
            MAP(TEXT("query"), phrase), TEXT("targetRecall"), upw_float(0.75));
    void *made;
    OK(upw_options_read("upw_query", &given, &made, &test_err));
    filter[0] = word[0] = 0;
    const upw_query *q = made;
    assert_int_equal(q->struct_size, sizeof *q);
    assert_string_equal(q->where, "(id = ?\n) AND (true\n)");
    assert_string_equal(q->parameters[0].as.list.items[0].as.bytes.data, "red");
    assert_true(q->with_row_id && q->has_limit && q->limit == 0);
    assert_true(q->near->dimension == 2 && q->near->vectors[1] == 2.5f);
    assert_true(q->near->target_recall == 0.75);
    assert_string_equal(q->text->clauses[0].words, "\"a  b\"~2");
    upw_options_free(made);
}

static void defaults_are_lancedbs(void **state) {
    (void)state;
    void *made;
    OK(upw_options_read("upw_index",
                        &(upw_value)MAP(TEXT("column"), TEXT("c"), TEXT("index_type"), TEXT("FTS")),
                        &made, &test_err));
    const upw_index *x = made;
    assert_true(x->type == UPW_INDEX_TEXT && x->replace && x->remove_stop_words &&
                !x->keep_suffixes);
    upw_options_free(made);
    OK(upw_options_read("upw_open_options", NULL, &made, &test_err));
    assert_int_equal(((upw_open_options *)made)->struct_size, sizeof(upw_open_options));
    upw_options_free(made);
}

static void malformed_values_are_errors(void **state) {
    (void)state;
    upw_value circular = {UPW_LIST, .as.list.count = 1};
    circular.as.list.items = &circular;
    const upw_value lost_list = {UPW_LIST, .as.list.count = 3},
                    lost_text = {UPW_TEXT, .as.bytes.size = 3};
    const struct {
        upw_value given;
        upw_status code;
        const char *words;
    } cases[] = {
        {INT(1), UPW_INVALID, "named options"},
        {MAP(TEXT("limit")), UPW_INVALID, "named options"},
        {MAP(INT(1), INT(1)), UPW_INVALID, "name must be text"},
        {MAP(TEXT("limt"), {UPW_NULL}), UPW_UNSUPPORTED, "'limt'"},
        {MAP(TEXT("k"), INT(1), TEXT("limit"), INT(1)), UPW_INVALID, "the same option"},
        {MAP(TEXT("k"), TEXT("99999999999999999999")), UPW_INVALID, "whole number"},
        {MAP(TEXT("target_recall"), INT(0)), UPW_INVALID, "'target_recall' must be above 0"},
        {MAP(TEXT("select"), lost_list), UPW_INVALID, "a list"},
        {MAP(TEXT("where"), lost_text), UPW_INVALID, "text"},
        {MAP(TEXT("params"), circular), UPW_LIMIT, "deep"},
        {MAP(TEXT("params"), LIST({(upw_kind)99})), UPW_INVALID, "'params'"},
        {MAP(TEXT("vector"), {UPW_BYTES, .as.bytes = {"abcde", 5}}), UPW_INVALID, "vector"},
    };
    void *made = NULL;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        FAILS(upw_options_read("upw_query", &cases[i].given, &made, &test_err), cases[i].code,
              cases[i].words);
    FAILS(upw_options_read("upw_table", NULL, &made, &test_err), UPW_INVALID, "upw_table");
    assert_null(made);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_struct_owns_copies),
        cmocka_unit_test(defaults_are_lancedbs),
        cmocka_unit_test(malformed_values_are_errors),
    };
    return RUN_TESTS(tests, argc, argv);
}
