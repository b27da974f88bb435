/* A tree of clauses finds and scores what the same query does in words. */
#include <math.h>

#include "support/shop.h"

#define CLAUSES(...)                                                                               \
    .clauses = (const upw_text_clause[]){__VA_ARGS__},                                             \
    .clause_count = COUNT_OF(((const upw_text_clause[]){__VA_ARGS__}))
#define SEARCH(...) (&(const upw_text_search){sizeof(upw_text_search), __VA_ARGS__})

static const char *const both[] = {"title", "color"};

static void expect_same(const shop *s, const upw_text_search *tree, const char *words) {
    upw_batch *got = shop_query(s, (upw_query){.text = tree, .limit = 1000});
    upw_text_search written = {sizeof written, words, both, 2, .operators = true};
    upw_batch *wanted = shop_query(s, (upw_query){.text = &written, .limit = 1000});
    assert_in_range(upw_batch_rows(wanted), 1, 299);
    assert_int_equal(upw_batch_rows(got), upw_batch_rows(wanted));
    float scores[300] = {0};
    for (size_t i = 0; i < upw_batch_rows(wanted); i++)
        scores[cell(wanted, "id", i).as.integer] = (float)cell(wanted, "_score", i).as.real;
    for (size_t i = 0; i < upw_batch_rows(got); i++)
        assert_float_equal(cell(got, "_score", i).as.real, scores[cell(got, "id", i).as.integer],
                           1e-4);
    upw_batch_free(got);
    upw_batch_free(wanted);
}

static void clauses_mean_what_operators_do(void **state) {
    (void)state;
    shop s = shop_create(MIXED, 300, 0);
    shop_stock(&s);
    expect_same(&s, SEARCH(CLAUSES({.words = "wool hat"})), "wool hat");
    expect_same(&s,
                SEARCH(CLAUSES({UPW_MUST, .words = "wool"}, {UPW_MUST_NOT, .words = "hat silk"},
                               {UPW_SHOULD, 3, "red", "color"})),
                "+wool -(hat silk) color:red^3");
    expect_same(&s,
                SEARCH(CLAUSES({UPW_MUST, 2,
                                CLAUSES({.words = "woll", .fuzziness = 1},
                                        {.words = "silk coat", .match_all = true})},
                               {UPW_MUST, .words = "-hat", .literal = true})),
                "+(woll~1 (silk AND coat))^2 +hat");
    /* A column that one clause names is not searched by the others. */
    expect_same(&s,
                SEARCH(.columns = both, 1,
                       CLAUSES({.words = "hat red"}, {.words = "blue", .column = "color"})),
                "title:(hat red) color:blue");
    shop_close(&s);
}

static void bad_clauses_are_named(void **state) {
    (void)state;
    shop s = shop_create(IN_MEMTABLE, 10, 0);
    upw_text_clause endless = {.clauses = &endless, .clause_count = 1};
    const struct {
        const upw_text_search *text;
        upw_status code;
        const char *words;
    } cases[] = {
        {SEARCH("a", CLAUSES({.words = "b"})), UPW_INVALID, "either words or clauses"},
        {SEARCH(CLAUSES({UPW_MUST})), UPW_INVALID, "either words or clauses"},
        {SEARCH(.clause_count = 1), UPW_INVALID, "NULL"},
        {SEARCH(.fuzziness = 1, CLAUSES({.words = "a"})), UPW_INVALID, "go on the clause"},
        {SEARCH(CLAUSES({(upw_occur)3, .words = "a"})), UPW_INVALID, "occur"},
        {SEARCH(CLAUSES({UPW_MUST, NAN, "a"})), UPW_INVALID, "boost"},
        {SEARCH(CLAUSES({UPW_MUST_NOT, .words = "a"})), UPW_INVALID, "should or must"},
        {SEARCH(CLAUSES({.words = "a", .column = "price"})), UPW_INVALID, "price"},
        {SEARCH(CLAUSES({.words = "a", .fuzziness = 3})), UPW_INVALID, "fuzziness"},
        {SEARCH(.clauses = &endless, 1), UPW_LIMIT, "nested 32 deep"},
    };
    upw_batch *rows;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        FAILS(shop_try(&s, (upw_query){.text = cases[i].text}, &rows), cases[i].code,
              cases[i].words);
    shop_close(&s);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clauses_mean_what_operators_do),
        cmocka_unit_test(bad_clauses_are_named),
    };
    return RUN_TESTS(tests, argc, argv);
}
