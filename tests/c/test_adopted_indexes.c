/* Forms of Lance's indexes that no release under test writes: older ones, later ones and damaged
 * ones. tests/python has those of today. */
#include "api/handles.h"
#include "catalog/adopted_indexes.h"
#include "support/check.h"
#include "support/index_files.h"

#define BYTES(text) slice_of(text, sizeof(text) - 1)
#define VECTOR_URL "/lance.index.pb.VectorIndexDetails"
#define TEXT_URL "/lance.table.InvertedIndexDetails"
/* The whitespace tokenizer, French, and stems. */
#define FRENCH_DETAILS "\x0a\x0awhitespace\x12\x08\"French\"\x30\x01"

static const int32_t vector_id = 0, text_id = 1;

typedef struct fixture {
    store *store;
    index_info index;
    manifest manifest;
    index_defs defs;
    adopted_indexes adopted;
} fixture;

static int set_up(void **state) {
    fixture *f;
    upw_schema *parsed;
    OK(NEW(f, 1, &test_err));
    OK(store_open("memory://adopted", env_system(), &f->store, &test_err));
    OK(upw_schema_parse("v vector(4), text string", &parsed, &test_err));
    schema *s = (schema *)schema_inside(parsed);
    s->root.children[0].id = vector_id;
    s->root.children[1].id = text_id;
    f->manifest = (manifest){.schema = s, .indexes = &f->index, .index_count = 1};
    *state = f;
    return 0;
}

static void forget(fixture *f) {
    adopted_indexes_free(&f->adopted);
    mem_free(f->defs.at);
    f->adopted = (adopted_indexes){0};
    f->defs = (index_defs){0};
}

static int tear_down(void **state) {
    fixture *f = *state;
    forget(f);
    schema_unref(f->manifest.schema);
    store_unref(f->store);
    mem_free(f);
    return 0;
}

/* Each has a new id, and so no files. */
static void new_index(fixture *f, bool is_vector, const char *type_url, slice details) {
    f->index = (index_info){.name = "theirs",
                            .id = lance_uuid_random(env_system()),
                            .field_ids = is_vector ? &vector_id : &text_id,
                            .field_count = 1,
                            .type_url = type_url,
                            .details = details,
                            .is_vector = is_vector};
}

static void put_note(fixture *f, const char *file, const char *key, const char *json) {
    OK(index_file_put(f->store, &f->index, file, key, slice_of_text(json), &test_err));
}

static upw_status read_indexes(void *context) {
    fixture *f = context;
    upw_status rc =
        adopted_indexes_read(f->store, &f->manifest, NULL, &f->defs, &f->adopted, &test_err);
    forget(f);
    return rc;
}

static const index_def *adopted(fixture *f) {
    forget(f);
    OK(adopted_indexes_read(f->store, &f->manifest, NULL, &f->defs, &f->adopted, &test_err));
    return f->defs.count ? f->defs.at : NULL;
}

static void expect_refusal(fixture *f, const char *words) {
    assert_null(adopted(f));
    const field *columns = f->manifest.schema->root.children;
    upw_index_type type = f->index.is_vector ? UPW_INDEX_VECTOR : UPW_INDEX_TEXT;
    FAILS(adopted_indexes_check(&f->adopted, type, &columns[*f->index.field_ids], &test_err),
          UPW_UNSUPPORTED, words);
    OK(adopted_indexes_check(&f->adopted, type, &columns[!*f->index.field_ids], &test_err));
}

static void a_metric_may_be_only_in_the_files(void **state) {
    fixture *f = *state;
    new_index(f, true, VECTOR_URL, BYTES(""));
    expect_refusal(f, "index.idx");
    put_note(f, "index.idx", "lance:index", "{\"type\": \"IVF_PQ\", \"distance_type\": \"dot\"}");
    assert_int_equal(adopted(f)->vector.metric, UPW_METRIC_DOT);
    put_note(f, "index.idx", "lance:index", "{\"distance_type\": \"manhattan\"}");
    expect_refusal(f, "'manhattan'");

    /* Padding, a size, a name, a vector index with a stage and the metric, and the footer. */
    uint8_t legacy[] = "pad\x0b\0\0\0\x0a\x01n\x2a\x06\x1a\x02\x20\x02\x20\x01"
                       "\x03\0\0\0\0\0\0\0\0\0\x01\0LANC";
    store_path path = index_file_path(&f->index, "index.idx");
    for (size_t cut = 0; cut < sizeof legacy; cut++) {
        slice file = slice_of(legacy + cut, sizeof legacy - 1 - cut);
        OK(store_put(f->store, path.text, &file, 1, 0, &test_err));
        if (cut)
            expect_refusal(f, "theirs");
        else
            assert_int_equal(adopted(f)->vector.metric, UPW_METRIC_COSINE);
    }
}

static void unknown_details_of_a_vector_index_are_named(void **state) {
    fixture *f = *state;
    new_index(f, true, VECTOR_URL, BYTES("\x08\x01\x22\x02\x78\x01"));
    assert_int_equal(adopted(f)->vector.metric, UPW_METRIC_COSINE);
    new_index(f, true, VECTOR_URL, BYTES("\x08\x01\x78\x01"));
    expect_refusal(f, "field 15");
    new_index(f, true, VECTOR_URL, BYTES("\x08\x09"));
    expect_refusal(f, "metric is number 9");
    new_index(f, true, VECTOR_URL, BYTES("\x08\x03"));
    expect_refusal(f, "name a metric");
}

static void text_settings_may_be_only_in_the_files(void **state) {
    fixture *f = *state;
    new_index(f, false, "", BYTES(""));
    assert_null(adopted(f)); /* It could be a B-tree. */
    OK(adopted_indexes_check(&f->adopted, UPW_INDEX_TEXT, NULL, &test_err));
    put_note(f, "tokens.lance", "other", "");
    assert_true(adopted(f)->text.tokenizer == TOKENIZER_SIMPLE && adopted(f)->text.drop_stop_words);
    put_note(f, "tokens.lance", "tokenizer", "{\"base_tokenizer\": \"raw\"}");
    assert_int_equal(adopted(f)->text.tokenizer, TOKENIZER_RAW);

    new_index(f, false, TEXT_URL, BYTES(""));
    expect_refusal(f, "missing");
    put_note(f, "metadata.lance", "params",
             "{\"language\": \"German\", \"max_token_length\": null, \"later\": null, "
             "\"custom_stop_words\": [\"und\", \"aber\"]}");
    const text_options *o = &adopted(f)->text;
    assert_string_equal(o->language, "german");
    assert_false(o->drop_long_tokens);
    assert_true(slice_equal(o->custom_stop_words, BYTES("aber\0und\0")));
    forget(f);
    sweep_allocations(read_indexes, f);
}

static void details_serve_where_the_files_could_add_nothing(void **state) {
    fixture *f = *state;
    new_index(f, false, TEXT_URL, BYTES(FRENCH_DETAILS));
    const text_options *o = &adopted(f)->text;
    assert_string_equal(o->language, "french");
    assert_true(o->tokenizer == TOKENIZER_WHITESPACE && o->keep_case && !o->keep_suffixes);
    new_index(f, false, TEXT_URL, BYTES(FRENCH_DETAILS "\x38\x01"));
    expect_refusal(f, "missing");
}

static void unknown_settings_of_a_text_index_are_named(void **state) {
    static const char *const cases[][2] = {
        {"{\"synonyms\": true}", "'synonyms'"},
        {"{\"stem\": \"lightly\"}", "'stem'"},
        {"{\"base_tokenizer\": \"jieba/default\"}", "'jieba/default', which needs a dictionary"},
        {"{\"base_tokenizer\": \"words\"}", "'words', which Upwell does not know"},
        {"{\"lance_tokenizer\": \"json\"}", "'json'"},
        {"{\"language\": \"Klingon\"}", "'Klingon'"},
        {"{\"language\": \"Hindi\"}", "no stop words for hindi"},
        {"{\"base_tokenizer\": \"ngram\", \"min_ngram_length\": 0}", "ngram_min_length is 0"},
        {"{\"custom_stop_words\": [1]}", "custom_stop_words"},
        {"[", "not a JSON object"},
    };
    fixture *f = *state;
    new_index(f, false, TEXT_URL, BYTES(FRENCH_DETAILS "\xa0\x01\x01"));
    expect_refusal(f, "field 20");
    new_index(f, false, TEXT_URL, BYTES(FRENCH_DETAILS "\x6a\x02\x28\x01"));
    expect_refusal(f, "field 5");
    new_index(f, false, TEXT_URL, BYTES(FRENCH_DETAILS));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put_note(f, "metadata.lance", "params", cases[i][0]);
        expect_refusal(f, cases[i][1]);
    }
}

int main(int argc, char **argv) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_metric_may_be_only_in_the_files),
        TEST(unknown_details_of_a_vector_index_are_named),
        TEST(text_settings_may_be_only_in_the_files),
        TEST(details_serve_where_the_files_could_add_nothing),
        TEST(unknown_settings_of_a_text_index_are_named),
    };
    return RUN_TESTS(tests, argc, argv);
}
