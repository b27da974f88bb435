/* What words become, and what the query syntax means. */
#include <libstemmer.h>
#include <stdio.h>

#include "index/text/analyzer.h"
#include "support/check.h"
#include "support/texts.h"

static void check_terms(text_options options, const char *text, const char *wanted) {
    text_analyzer analyzer;
    OK(analyzer_init(&analyzer, &options, &test_err));
    /* An exact copy, so that a read past its end is caught. */
    char *copy = mem_dup(text, strlen(text));
    word_splitter splitter = {slice_of(copy, strlen(text)), options.keep_case};
    bytes terms = {0};
    OK(bytes_format(&terms, &test_err, "%s", ""));
    for (text_word word; splitter_next(&splitter, &word);) {
        OK(analyzer_make_term(&analyzer, &word, &test_err));
        OK(bytes_format(&terms, &test_err, "%s%s", terms.size ? " " : "",
                        word.size ? (const char *)word.text : "_"));
    }
    assert_string_equal((const char *)terms.data, wanted);
    bytes_free(&terms);
    mem_free(copy);
    analyzer_free(&analyzer);
}

static void test_default_analysis(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {" .,;        !? \t\n", ""},
        {"The RUNNERS were running, quickly!", "the runner were run quick"},
        {"e-mail O'Brien snake_case 3.14 R2D2 @[`{/:", "e mail o brien snake case 3 14 r2d2"},
        {"Résumé RESUME re\u0301sume\u0301", "resum resum resum"},
        {"Straße ŁÓDŹ Ærø İstanbul", "strass lodz aero istanbul"},
        {"ﬁsh ＦＵＬＬ soft\u00adware zero\u200bwidth", "fish full softwar zero width"},
        {"ΟΔΌΣ οδός МОСКВА", "οδοσ οδοσ москва"},
        {"हिन्दी مُحَمَّد", "हिन्दी محمد"},
        {"我用C语言", "我 用 c 语 言"},
        {"ガス ｶﾞｽ 한글 \u1112\u1161\u11ab", "ガ ス ガ ス 한 글 한"},
        {"ไม่ดี", "ไ ม่ ดี"},
        {"bad\xff\xc3(bytes\xe2\x82", "bad byte"},
        {"\u0301one—two😀three", "one two three"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_terms((text_options){0}, cases[i][0], cases[i][1]);
}

/* A soft hyphen is dropped, but takes a word past the shortcut for Latin-1. */
static void test_latin_1_folds_as_other_letters_do(void **state) {
    (void)state;
    text_analyzer analyzer;
    OK(analyzer_init(&analyzer, &(text_options){0}, &test_err));
    for (int second_byte = 0x80; second_byte < 0xc0; second_byte++) {
        text_word words[2] = {0};
        for (int i = 0; i < 2; i++) {
            words[i].size = (uint32_t)sprintf((char *)words[i].text, "Z9\xc3%cz%s", second_byte,
                                              i ? "\u00ad" : "");
            analyzer_fold(&analyzer, &words[i]);
        }
        assert_string_equal((const char *)words[0].text, (const char *)words[1].text);
    }
    analyzer_free(&analyzer);
}

static void test_cached_stems_are_the_stemmers_own(void **state) {
    (void)state;
    static const char *const languages[] = {"english", "french", "german"};
    static const char *const endings[] = {"", "ies", "ing", "ationally", "euses", "äusern", "ying"};
    for (size_t round = 0; round < 2 * COUNT_OF(languages); round++) {
        const char *language = languages[round % COUNT_OF(languages)];
        stemmer cached, plain;
        OK(stemmer_open(&cached, language, STEMS_OF_LIBRARY, &test_err));
        OK(stemmer_open(&plain, language, STEMS_OF_LIBRARY, &test_err));
        stemmer_use_cache(&cached, language);
        assert_non_null(cached.cache);
        uint64_t seed = 1;
        for (int i = 0; i < 5000; i++) {
            char word[48], *to = word;
            for (uint64_t n = 1 + random_below(&seed, 24); n; n--)
                *to++ = "aeiutnrsl"[random_below(&seed, 9)];
            stpcpy(to, endings[random_below(&seed, COUNT_OF(endings))]);
            slice got, wanted;
            OK(stemmer_stem(&cached, slice_of_text(word), &got, &test_err));
            OK(stemmer_stem(&plain, slice_of_text(word), &wanted, &test_err));
            if (!slice_equal(got, wanted)) fail_msg("the %s stem of %s differs", language, word);
        }
        stemmer_close(&cached);
        stemmer_close(&plain);
    }
}

static void test_analysis_options(void **state) {
    (void)state;
    check_terms((text_options){.keep_suffixes = true}, "Running Cafés", "running cafes");
    check_terms((text_options){.language = "none"}, "Running", "running");
    check_terms((text_options){.keep_case = true}, "Cats Ça", "Cat Ca");
    check_terms((text_options){.keep_accents = true}, "CAFE\u0301 Ørn", "café ørn");
    check_terms((text_options){.drop_stop_words = true}, "The theory of it", "_ theori _ _");
    check_terms((text_options){.language = "French"}, "aimées aimer élèves", "aim aim elev");
    check_terms((text_options){.language = "de"}, "Häuser Haus", "haus haus");
    check_terms((text_options){"GERMAN", .drop_stop_words = true}, "Über die Häuser daß the",
                "_ _ haus _ the");
    check_terms(
        (text_options){"German", .keep_suffixes = true, .keep_case = true, .drop_stop_words = true},
        "Für Die Häuser fur", "_ _ Hauser fur");
    check_terms((text_options){"el", .keep_suffixes = true, .drop_stop_words = true},
                "ΤΗΣ τις εἰς δρόμος", "_ _ _ δρομοσ");
    check_terms((text_options){.language = "ru"}, "Книги книгой", "книг книг");
}

static void test_words_of_every_size(void **state) {
    (void)state;
    text_options plain = {.keep_suffixes = true};
    for (int size = 1; size < WORD_BYTES + 20; size++) {
        char text[4 * WORD_BYTES] = "", wanted[4 * WORD_BYTES] = "";
        memset(text, ' ', size % 11);
        memset(text + size % 11, 'Q', size);
        memset(wanted, 'q', MIN(size, WORD_BYTES));
        check_terms(plain, text, wanted);
        memcpy(text + strlen(text), "Ж", sizeof "Ж");
        if (size + 2 <= WORD_BYTES) memcpy(wanted + size, "ж", sizeof "ж");
        check_terms(plain, text, wanted);
    }
}

/* The analyzer spares the stemmer the words that it would not change. */
static void test_english_stems_are_snowballs(void **state) {
    (void)state;
    static const char *const starts[] = {"", "y", "relat", "generous", "archaeolog", "sensibil"};
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz";
    struct sb_stemmer *library = sb_stemmer_new("english", NULL);
    text_analyzer analyzer;
    OK(analyzer_init(&analyzer, &(text_options){0}, &test_err));
    for (size_t i = 0; i < COUNT_OF(starts) * 26 * 26 * 26; i++) {
        text_word word = {.normal = true};
        word.size = (uint32_t)snprintf((char *)word.text, sizeof word.text, "%s%c%c%c",
                                       starts[i / 26 / 26 / 26], letters[i / 26 / 26 % 26],
                                       letters[i / 26 % 26], letters[i % 26]);
        const uint8_t *stem = sb_stemmer_stem(library, word.text, (int)word.size);
        OK(analyzer_make_term(&analyzer, &word, &test_err));
        assert_string_equal((const char *)word.text, (const char *)stem);
    }
    analyzer_free(&analyzer);
    sb_stemmer_delete(library);
}

static void test_options_are_checked(void **state) {
    (void)state;
    text_options options = {0};
    FAILS(text_options_set_language(&options, "klingon", &test_err), UPW_INVALID, "'klingon'");
    assert_non_null(strstr(test_err.message, "finnish, french"));
    OK(text_options_set_language(&options, "FR", &test_err));
    assert_string_equal(options.language, "french");
    options.drop_stop_words = true;
    OK(text_options_check(&options, &test_err));
    OK(text_options_set_language(&options, "Hindi", &test_err));
    OK(text_options_check(&options, &test_err)); /* Its list is empty. */
    memset(options.language, 'x', sizeof options.language);
    FAILS(text_options_check(&options, &test_err), UPW_INVALID, "xxxx");
}

static void test_fingerprints(void **state) {
    (void)state;
    static const text_options different[] = {{""},
                                             {"none"},
                                             {"fr"},
                                             {.keep_case = true},
                                             {.keep_accents = true},
                                             {.drop_stop_words = true}};
    for (size_t i = 0; i < COUNT_OF(different); i++)
        for (size_t j = 0; j < i; j++)
            assert_true(text_options_fingerprint(&different[i]) !=
                        text_options_fingerprint(&different[j]));
    assert_true(text_options_fingerprint(&(text_options){"English"}) ==
                text_options_fingerprint(&different[0]));
    assert_true(text_options_fingerprint(&(text_options){"fr", .keep_suffixes = true}) ==
                text_options_fingerprint(&different[1]));
}

static const text_column columns[] = {{"body"}, {"title", {.drop_stop_words = true}}};
static const char *const bodies[] = {"red shoes",
                                     "blue shoes",
                                     "a red hat and blue socks",
                                     "Portland, OR",
                                     "我喜欢机器学习",
                                     "学习用的机器",
                                     "wi-fi is running",
                                     "fi fo wi at 12:30",
                                     "shoes that are red",
                                     NULL};
static const char *const titles[] = {"sale", "red", NULL, "", "",
                                     "",     "",    "",   "", "war of the worlds"};

static int index_rows(void **state) {
    static text_part *parts[2];
    OK(texts_index(&columns[0].options, bodies, COUNT_OF(bodies), &parts[0], &test_err));
    OK(texts_index(&columns[1].options, titles, COUNT_OF(titles), &parts[1], &test_err));
    *state = parts;
    return 0;
}

static int free_rows(void **state) {
    for (int i = 0; i < 2; i++) text_part_unref(((text_part **)*state)[i]);
    return 0;
}

#define OPERATORS ((text_query_options){.syntax = SYNTAX_OPERATORS})

static upw_status search(text_part **parts, size_t column_count, text_query_options options,
                         const char *words, top_hits *top) {
    text_part_list tilings[] = {{&parts[0], 1}, {&parts[1], 1}};
    *top = (top_hits){.k = 100};
    return texts_search(words, columns, column_count, &options,
                        &(text_segment){{COUNT_OF(bodies)}, tilings}, 1, TEXT_PRUNED, top,
                        &test_err);
}

/* `wanted` has a digit for each row that matches, in rising order. */
static void check_rows(text_part **parts, size_t column_count, text_query_options options,
                       const char *words, const char *wanted) {
    top_hits top;
    OK(search(parts, column_count, options, words, &top));
    char found[COUNT_OF(bodies) + 1] = "", *to = found;
    for (uint32_t row = 0; row < COUNT_OF(bodies); row++)
        for (size_t i = 0; i < top.hits.count; i++)
            if (top.hits.at[i].row == row) *to++ = (char)('0' + row);
    mem_free(top.hits.at);
    if (strcmp(found, wanted) != 0) fail_msg("%.80s: rows '%s', not '%s'", words, found, wanted);
}

static void test_syntax(void **state) {
    static const char *const cases[][2] = {
        {"red", "028"},
        {"RED shoe", "0128"},
        {"red AND shoes", "08"},
        {"hat OR wi", "267"},
        {"red -shoes", "2"},
        {"red NOT shoes", "2"},
        {"red AND NOT shoes", "2"},
        {"red AND (NOT shoes)", "2"},
        {"-hat +blue red", "1"},
        {"NOT NOT hat", "2"},
        {"-red", ""},
        {"-red -blue", ""},
        {"shoes -(red OR hat)", "1"},
        {"red -(shoes AND are)", "02"},
        {"wi OR red AND blue", "267"},
        {"(hat OR shoes) AND blue", "12"},
        {"\"red shoes\"", "0"},
        {"\"shoes red\"", ""},
        {"\"shoes red\"~1", ""},
        {"\"shoes red\"~2", "8"},
        {"red -\"red shoes\"", "28"},
        {"s*", "0128"},
        {"SOC*", "2"},
        {"running*", "6"},
        {"zz*", ""},
        {"rde~", "028"},
        {"bleu~1", "12"},
        {"bxxe~", ""},
        {"bxxe~2", "12"},
        {"bxxe~7", "12"},
        {"z~2", ""},
        {"wi-fi", "67"},
        {"+wi-fi", "6"},
        {"wi -wi-fi", "7"},
        {"wi AND wi-fi", "6"},
        {"机器学习", "45"},
        {"\"机器学习\"", "4"},
        {"+机器学习", "4"},
        {"器机", ""},
        {"喜", "4"},
        {"hat\u3000AND\u00a0red", "2"},
        /* Not syntax. */
        {"", ""},
        {"OR", "3"},
        {"socks OR", "23"},
        {"AND wi", "267"},
        {"hat NOT", "2"},
        {"\"red shoes", "0128"},
        {"((hat", "2"},
        {"hat)) wi", "267"},
        {"hat - wi", "267"},
        {"hat --wi", "267"},
        {"(hat)-wi", "267"},
        {"12:30", "7"},
        {"nowhere:hat", "2"},
        {"hat^ ~ * ^2 \"\" () +", "2"},
        {"hat^1.2.3", "2"},
        {"hat AND ?", "2"},
        {"body: hat", "2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_rows(*state, 1, OPERATORS, cases[i][0], cases[i][1]);
}

static void a_plain_string_is_words_and_phrases(void **state) {
    static const char *const cases[][2] = {
        {"shoes -red", "0128"},
        {"blue NOT shoes", "0128"},
        {"red AND blue", "0128"},
        {"sho*", ""},
        {"shoos~", ""},
        {"blue^30", "127"},
        {"body:blue", "12"},
        {"(blue) -(hat)", "12"},
        {"\"red shoes\"", "0"},
        {"-\"red shoes\"", "0"},
        {"“red shoes”", "0"},
        {"„red shoes“ hat", "02"},
        {"\"shoes red\"~2", ""},
        {"\"red shoes", "0128"},
        {"12\" socks 30\"", "27"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_rows(*state, 1, (text_query_options){0}, cases[i][0], cases[i][1]);
}

static void test_columns(void **state) {
    static const char *const cases[][2] = {{"red", "0128"},
                                           {"title:red", "1"},
                                           {"red -body:red", "1"},
                                           {"red body:-red", "1"},
                                           {"sale AND shoes", "0"},
                                           {"title:(red sale hat)", "01"},
                                           {"title:(sale body:hat)", "02"},
                                           {"title:\"war of the worlds\"", "9"},
                                           {"title:\"the war in a world\"", "9"},
                                           {"title:\"war worlds\"", ""},
                                           {"title:the", ""},
                                           {"title:(the AND war)", "9"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_rows(*state, 2, OPERATORS, cases[i][0], cases[i][1]);
}

static void test_query_options(void **state) {
    text_query_options all = {true, SYNTAX_OPERATORS}, literal = {.syntax = SYNTAX_LITERAL};
    check_rows(*state, 1, all, "red shoes", "08");
    check_rows(*state, 1, all, "red shoes -are OR wi fo", "07");
    check_rows(*state, 1, all, "机器学习", "4");
    check_rows(*state, 1, literal, "hat -wi OR \"s*", "2367");
    check_rows(*state, 1, (text_query_options){true, SYNTAX_LITERAL}, "-(red) AND blue", "2");
    check_rows(*state, 1, (text_query_options){false, SYNTAX_OPERATORS, 1}, "bleu -hot", "12");
    check_rows(*state, 1, (text_query_options){false, SYNTAX_OPERATORS, 1}, "bleu~0", "");
    top_hits top;
    FAILS(search(*state, 1, (text_query_options){.fuzziness = 3}, "red", &top), UPW_INVALID,
          "fuzziness");
    text_query *query;
    FAILS(text_query_parse(slice_of_text("red"), &(text_column){"c", .boost = NAN}, 1, NULL, &query,
                           &test_err),
          UPW_INVALID, "boost of column 'c'");
    FAILS(search((text_part **)&(text_part *[]){((text_part **)*state)[1], NULL}, 1, all, "red",
                 &top),
          UPW_INVALID, "other options");
}

static uint32_t best_row(text_part **parts, const char *words) {
    top_hits top;
    OK(search(parts, 1, OPERATORS, words, &top));
    assert_true(top.hits.count > 1 && top.hits.at[0].cost < top.hits.at[1].cost);
    uint32_t row = top.hits.at[0].row;
    mem_free(top.hits.at);
    return row;
}

static void test_ranking(void **state) {
    assert_int_equal(best_row(*state, "hat portland"), 3);
    assert_int_equal(best_row(*state, "hat^2.5 portland"), 2);
    assert_int_equal(best_row(*state, "hat portland^0"), 2);
    assert_int_equal(best_row(*state, "hat~"), 2);
    assert_int_equal(best_row(*state, "机器学习"), 4);
}

static char *repeat(const char *text, size_t times, const char *end) {
    bytes out = {0};
    for (size_t i = 0; i < times; i++) OK(bytes_append(&out, text, strlen(text), &test_err));
    OK(bytes_format(&out, &test_err, "%s", end));
    char *copy = mem_strdup((const char *)out.data);
    bytes_free(&out);
    return copy;
}

static void test_huge_queries(void **state) {
    static const struct {
        const char *repeated;
        size_t times;
        const char *rows, *error;
    } cases[] = {{"(", 100000, "2"},
                 {"NOT NOT ", 50000, "2"},
                 {"! ", 100000, "2"},
                 {"(zz OR red AND ", 1000, "2"},
                 {"zz ", TEXT_MAX_QUERY_TERMS - 1, "2"},
                 {"zz ", TEXT_MAX_QUERY_TERMS, NULL, "4096 terms"},
                 {"zz-", 100000, NULL, "4096 terms"},
                 {"zz* ", TEXT_MAX_QUERY_EXPANSIONS + 1, NULL, "prefixes"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *words = repeat(cases[i].repeated, cases[i].times, "hat");
        top_hits top;
        if (cases[i].error)
            FAILS(search(*state, 1, OPERATORS, words, &top), UPW_LIMIT, cases[i].error);
        else
            check_rows(*state, 1, OPERATORS, words, cases[i].rows);
        mem_free(words);
    }
}

static void test_any_words_are_a_query(void **state) {
    static const char *const fragments[] = {
        "red", "shoes",  "hat", " ",  " ",  " AND ", " OR ",   " NOT ", "(",
        ")",   "\"",     "+",   "-",  "*",  "~",     "~2",     "^",     "^3",
        ".",   "title:", ":",   "机", "器", "\xe6",  "\u0301", "\u3164"};
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    for (int round = 0; round < 3000; round++) {
        char words[256] = "", *to = words;
        for (uint64_t n = random_below(&seed, 20); n; n--)
            to = stpcpy(to, fragments[random_below(&seed, COUNT_OF(fragments))]);
        top_hits top;
        OK(search(*state, 2,
                  (text_query_options){round % 3 == 0,
                                       (text_syntax)MIN(round % 7, SYNTAX_OPERATORS),
                                       round % 5 == 0},
                  words, &top));
        for (size_t i = 0; i < top.hits.count; i++)
            assert_true(top.hits.at[i].cost < 0 && isfinite(top.hits.at[i].cost));
        mem_free(top.hits.at);
    }
}

#define WITH_ROWS(test) cmocka_unit_test_setup_teardown(test, index_rows, free_rows)

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_default_analysis),
        cmocka_unit_test(test_latin_1_folds_as_other_letters_do),
        cmocka_unit_test(test_cached_stems_are_the_stemmers_own),
        cmocka_unit_test(test_analysis_options),
        cmocka_unit_test(test_words_of_every_size),
        cmocka_unit_test(test_english_stems_are_snowballs),
        cmocka_unit_test(test_options_are_checked),
        cmocka_unit_test(test_fingerprints),
        WITH_ROWS(test_syntax),
        WITH_ROWS(a_plain_string_is_words_and_phrases),
        WITH_ROWS(test_columns),
        WITH_ROWS(test_query_options),
        WITH_ROWS(test_ranking),
        WITH_ROWS(test_huge_queries),
        WITH_ROWS(test_any_words_are_a_query),
    };
    return RUN_TESTS(tests, argc, argv);
}
