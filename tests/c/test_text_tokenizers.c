/* Respelt words, stop words, fingerprints, and what tests/python cannot hold against LanceDB of
 * Lance's tokenizers. */
#include "base/hash.h"
#include "index/text/stemmer.h"
#include "index/text/stop_words.h"
#include "support/check.h"
#include "support/texts.h"

#define ROWS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* `found` gets a digit for each row that matches, in rising order. */
static upw_status find(text_options options, const char *const *rows, const char *words,
                       char found[11]) {
    uint32_t count = 0;
    while (rows[count]) count++;
    text_part *part;
    top_hits top = {.k = 10};
    TRY(texts_index(&options, rows, count, &part, &test_err));
    assert_int_not_equal(text_part_check(part, NULL), UPW_CORRUPT);
    upw_status rc = texts_search(words, &(text_column){"text", options}, 1, NULL,
                                 &(text_segment){{count}, &(text_part_list){&part, 1}}, 1,
                                 TEXT_PRUNED, &top, &test_err);
    for (uint32_t row = 0; row < count; row++)
        for (size_t i = 0; i < top.hits.count; i++)
            if (top.hits.at[i].row == row) *found++ = (char)('0' + row);
    *found = 0;
    mem_free(top.hits.at);
    text_part_unref(part);
    return rc;
}

static void expect(text_options options, const char *const *rows, const char *words,
                   const char *wanted) {
    char found[11];
    OK(find(options, rows, words, found));
    if (strcmp(found, wanted) != 0) fail_msg("%s: rows '%s', not '%s'", words, found, wanted);
}

static void a_word_is_found_however_its_accents_are_typed(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"es", "información", "informacion"},
        {"es", "tecnología", "tecnologia"},
        {"de", "Müller", "Mueller"},
        {"de", "Müller", "Muller"},
        {"de", "GRÖSSE", "groesse"},
        {"de", "Mu\u0308ller", "mueller"},
        {"fr", "aimées", "aimees"},
        {"fr", "société", "societe"},
        {"pt", "informação", "informacao"},
        {"it", "università", "universita"},
        {"da", "Århus", "Aarhus"},
        {"no", "Tromsø", "Tromsoe"},
        {"sv", "Malmö", "Malmoe"},
        {"fi", "Räikkönen", "Raikkonen"},
        {"tr", "öğretmenliği", "ogretmenligi"},
        {"hu", "házából", "hazabol"},
        {"ro", "informaţiile", "informatiile"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        text_options options = {0};
        OK(text_options_set_language(&options, cases[i][0], &test_err));
        for (int stems = 0; stems <= 1; stems++) {
            options.keep_suffixes = !stems;
            expect(options, ROWS(cases[i][1], cases[i][2], "other"), cases[i][1], "01");
            expect(options, ROWS(cases[i][1], cases[i][2], "other"), cases[i][2], "01");
        }
    }
}

static void respelt_words_keep_their_stems_and_their_places(void **state) {
    (void)state;
    const text_options spanish = {"spanish"}, german = {"german"};
    const char *const *rows = ROWS("la información pública", "la informacion publica",
                                   "las informaciones públicas", "pública información");
    expect(spanish, rows, "información", "0123");
    expect(spanish, rows, "\"información pública\"", "012");
    expect(spanish, rows, "\"la informacion publica\"", "01");
    expect(spanish, rows, "pública -información", "");
    expect(spanish, rows, "+información +la", "01");
    expect(spanish, rows, "informaci*", "013");
    expect(german, ROWS("Herr Müller kam", "Herr Mueller kam"), "\"herr müller kam\"", "01");
    expect(german, ROWS("Poet", "Pot"), "Poet", "0");
    expect((text_options){"german", .keep_accents = true}, ROWS("Müller"), "Mueller", "");
}

static void stop_word_lists_can_be_bisected(void **state) {
    (void)state;
    size_t words = 0;
    for (const stop_word_lists *l = built_in_stop_words;
         l < built_in_stop_words + STOP_WORD_LANGUAGES; l++) {
        const char *const lists[] = {l->always, l->until_lance_13, l->since_lance_14};
        for (size_t i = 0; i < COUNT_OF(lists); i++) {
            for (const char *at = lists[i]; *at; at += strcspn(at, " ") + 1, words++) {
                slice list = slice_of_text(lists[i]);
                assert_true(word_list_has(list, ' ', slice_of(at, strcspn(at, " "))));
                assert_false(word_list_has(list, ' ', slice_of(at, strcspn(at, " ") + 1)));
            }
        }
    }
    assert_true(words > 3000);
}

static uint64_t fingerprint_in_first_release(const char *stemmer_name, uint64_t flags) {
    uint64_t hash = hash_bytes(stemmer_name, strlen(stemmer_name), 1 << 8 | flags);
    return *stemmer_name ? hash ^ stemmer_library_fingerprint() : hash;
}

static void a_fingerprint_changes_with_the_terms_and_only_then(void **state) {
    (void)state;
    enum { STOP_WORDS = 1, ACCENTS = 2, CASE = 4 };
    static const struct {
        text_options options;
        const char *stemmer_name;
        uint64_t flags;
        bool same;
    } cases[] = {
        {{""}, "english", 0, true},
        {{"", .keep_case = true, .drop_stop_words = true}, "english", CASE | STOP_WORDS, true},
        {{"none", .drop_stop_words = true}, "", STOP_WORDS, true},
        {{"russian"}, "russian", 0, true},
        {{"german", .keep_accents = true}, "german", ACCENTS, true},
        {{"german"}, "german", 0, false},
        {{"spanish"}, "spanish", 0, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(text_options_fingerprint(&cases[i].options) ==
                             fingerprint_in_first_release(cases[i].stemmer_name, cases[i].flags),
                         cases[i].same);

#define DROPPING .keep_suffixes = true, .drop_stop_words = true
    const text_options different[] = {
        {DROPPING},
        {"french", DROPPING},
        {"russian", DROPPING},
        {DROPPING, .tokenizer = TOKENIZER_SIMPLE},
        {DROPPING, .tokenizer = TOKENIZER_SIMPLE, .stop_list = STOP_LIST_LANCE_13},
        {DROPPING, .tokenizer = TOKENIZER_SIMPLE, .stop_list = STOP_LIST_CUSTOM},
        {DROPPING, STOP_LIST_CUSTOM, slice_of("a", 2), TOKENIZER_SIMPLE},
        {.tokenizer = TOKENIZER_RAW},
        {.tokenizer = TOKENIZER_RAW, .drop_long_tokens = true},
        {.tokenizer = TOKENIZER_NGRAM, .ngram = {2, 3}},
        {.tokenizer = TOKENIZER_NGRAM, .ngram = {2, 3, true}},
        {.tokenizer = TOKENIZER_CODE},
        {.tokenizer = TOKENIZER_CODE, .code.split_identifiers = true},
    };
    for (size_t i = 0; i < COUNT_OF(different); i++)
        for (size_t j = 0; j < i; j++)
            assert_true(text_options_fingerprint(&different[i]) !=
                        text_options_fingerprint(&different[j]));
}

static void a_phrase_of_ngrams_is_a_substring(void **state) {
    (void)state;
    const text_options ngrams = {"none", .tokenizer = TOKENIZER_NGRAM, .ngram = {2, 3}};
    expect(ngrams, ROWS("xabcdx", "abc bcd", "ab"), "\"abcd\"", "0");
    expect(ngrams, ROWS("xabcdx", "abc bcd", "ab"), "abcd", "012");
}

static void the_best_column_is_found_with_pruning_too(void **state) {
    (void)state;
    enum { COUNT = 20000 };
    const text_column columns[] = {{"a", {.tokenizer = TOKENIZER_SIMPLE}},
                                   {"b", {.tokenizer = TOKENIZER_WHITESPACE}, 1.5f},
                                   {"c"}};
    text_part *parts[COUNT_OF(columns)];
    text_part_list tilings[COUNT_OF(columns)];
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        test_texts texts;
        OK(texts_init_random(&texts, COUNT, i, &test_err));
        OK(text_part_build(&columns[i].options, texts.column, 0, COUNT, NULL, &parts[i],
                           &test_err));
        tilings[i] = (text_part_list){&parts[i], 1};
        texts_free(&texts);
    }
    static const char *const queries[] = {"red", "red blue green", "\"red blue red\"~1"};
    for (size_t i = 0; i < 2 * COUNT_OF(queries); i++) {
        top_hits tops[2] = {{.k = 25}, {.k = 25}};
        for (text_method method = TEXT_PRUNED; method <= TEXT_EXHAUSTIVE; method++)
            OK(texts_search(queries[i / 2], columns, COUNT_OF(columns),
                            &(text_query_options){i % 2, SYNTAX_OPERATORS},
                            &(text_segment){{COUNT}, tilings}, 1, method, &tops[method],
                            &test_err));
        assert_true(tops[0].hits.count == 25 && tops[1].hits.count == 25);
        assert_memory_equal(tops[0].hits.at, tops[1].hits.at, 25 * sizeof(hit));
        mem_free(tops[0].hits.at);
        mem_free(tops[1].hits.at);
    }
    for (size_t i = 0; i < COUNT_OF(columns); i++) text_part_unref(parts[i]);
}

static upw_status index_and_search(void *options) {
    return find(*(text_options *)options, ROWS("Müller's getUserName \xff", "Mueller"),
                "Müller \"getUserName Müller\" get*", (char[11]){0});
}

static void running_out_of_memory_is_an_error(void **state) {
    (void)state;
    sweep_allocations(index_and_search, &(text_options){"german"});
    sweep_allocations(index_and_search, &(text_options){"german", .tokenizer = TOKENIZER_CODE,
                                                        .code = {true, true, true, true}});
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_word_is_found_however_its_accents_are_typed),
        cmocka_unit_test(respelt_words_keep_their_stems_and_their_places),
        cmocka_unit_test(stop_word_lists_can_be_bisected),
        cmocka_unit_test(a_fingerprint_changes_with_the_terms_and_only_then),
        cmocka_unit_test(a_phrase_of_ngrams_is_a_substring),
        cmocka_unit_test(the_best_column_is_found_with_pruning_too),
        cmocka_unit_test(running_out_of_memory_is_an_error),
    };
    return RUN_TESTS(tests, argc, argv);
}
