/* The text index's table of operations (index/kind.h). */
#include <jansson.h>

#include "index/kind.h"
#include "index/missing.h"

static upw_status complete(index_def *def, const field *f, upw_error *err) {
    if (!text_can_index(f)) return index_refuse_column(def, f, "strings or lists of them", err);
    TRY(text_options_check(&def->text, err));
    def->fingerprint = text_options_fingerprint(&def->text);
    return UPW_OK;
}

static json_t *stop_words_json(slice words) {
    json_t *list = json_array();
    for (size_t at = 0; list && at < words.size; at += strlen((const char *)words.data + at) + 1) {
        if (json_array_append_new(list, json_string((const char *)words.data + at)) == 0) continue;
        json_decref(list);
        list = NULL;
    }
    return list;
}

/* Under LanceDB's names. False if memory ran out. */
static bool describe_tokenizer(const text_options *t, json_t *object) {
    json_t *length = t->drop_long_tokens ? json_integer(t->long_token_bytes) : json_null();
    int failed = json_object_update_new(object, json_pack("{ss so}", "base_tokenizer",
                                                          text_tokenizer_name(t->tokenizer),
                                                          "max_token_length", length));
    if (t->tokenizer == TOKENIZER_NGRAM)
        failed |= json_object_update_new(
            object, json_pack("{sI sI sb}", "ngram_min_length", (json_int_t)t->ngram.shortest,
                              "ngram_max_length", (json_int_t)t->ngram.longest, "prefix_only",
                              t->ngram.prefix_only));
    if (t->tokenizer == TOKENIZER_CODE)
        failed |= json_object_update_new(
            object,
            json_pack("{sb sb sb sb}", "split_identifiers", t->code.split_identifiers,
                      "split_on_numerics", t->code.split_on_numerics, "preserve_original",
                      t->code.preserve_original, "index_operators", t->code.index_operators));
    if (t->stop_list == STOP_LIST_CUSTOM)
        failed |=
            json_object_set_new(object, "custom_stop_words", stop_words_json(t->custom_stop_words));
    return !failed;
}

static bool encode_options(const index_def *def, json_t *object) {
    const text_options *t = &def->text;
    json_t *usual = json_pack("{ss sb sb sb}", "language", t->language[0] ? t->language : "english",
                              "remove_stop_words", t->drop_stop_words, "keep_case", t->keep_case,
                              "keep_accents", t->keep_accents);
    return json_object_update_new(object, usual) == 0 &&
           (!t->keep_suffixes || json_object_set_new(object, "keep_suffixes", json_true()) == 0) &&
           (t->tokenizer == TOKENIZER_WORDS || describe_tokenizer(t, object));
}

static bool decode_options(json_t *object, index_def *def) {
    text_options *out = &def->text;
    const char *language;
    int stop_words, keep_case, keep_accents, keep_suffixes = false;
    if (json_unpack(object, "{ss sb sb sb s?b}", "language", &language, "remove_stop_words",
                    &stop_words, "keep_case", &keep_case, "keep_accents", &keep_accents,
                    "keep_suffixes", &keep_suffixes) ||
        json_object_get(object, "base_tokenizer"))
        return false;
    *out = (text_options){.keep_suffixes = keep_suffixes,
                          .drop_stop_words = stop_words,
                          .keep_case = keep_case,
                          .keep_accents = keep_accents};
    return text_options_set_language(out, language, NULL) == UPW_OK;
}

/* It consumes the part, whatever the outcome. */
static upw_status index_of(text_part *part, built_index **out, upw_error *err) {
    upw_status rc = built_index_new(&text_index_kind, out, err);
    if (rc != UPW_OK) {
        text_part_unref(part);
        return rc;
    }
    (*out)->text = part;
    (*out)->rows = text_part_rows(part);
    (*out)->is_outdated = text_part_is_outdated(part);
    return UPW_OK;
}

static upw_status build(const index_input *in, built_index **out, upw_error *err) {
    text_part *part;
    TRY(text_part_build(&in->def->text, in->values, in->first_row, in->rows, in->control, &part,
                        err));
    return index_of(part, out, err);
}

static upw_status join(const joined_part *parts, size_t count, const build_control *control,
                       built_index **out, upw_error *err) {
    text_merge_input *inputs;
    text_part *part;
    TRY(ALLOC(inputs, count, err));
    for (size_t i = 0; i < count; i++)
        inputs[i] = (text_merge_input){parts[i].index->text, parts[i].dropped, parts[i].first_bit};
    upw_status rc = text_part_merge(inputs, count, control, &part, err);
    mem_free(inputs);
    return rc == UPW_OK ? index_of(part, out, err) : rc;
}

static slice stored_form(const built_index *index) {
    return text_part_bytes(index->text);
}

static size_t head_bytes(const built_index *index) {
    return text_part_head_bytes(index->text);
}

static size_t expected_head_bytes(const index_input *in) {
    return text_part_expected_head_bytes(in->rows);
}

static upw_status open_stored(const index_input *in, blob *stored, size_t offset, built_index **out,
                              upw_error *err) {
    (void)in;
    text_part *part;
    TRY(text_part_open_blob(stored, offset, &part, err));
    return index_of(part, out, err);
}

static upw_status check(const built_index *index, const index_input *in, upw_error *err) {
    (void)in;
    return text_part_check(index->text, err);
}

static bool is_hot(const built_index *index) {
    return index->stored && is_often_missed(index->stored);
}

static void release(built_index *index) {
    text_part_unref(index->text);
}

const index_kind text_index_kind = {
    .type = UPW_INDEX_TEXT,
    .name = "text",
    .complete = complete,
    .encode_options = encode_options,
    .decode_options = decode_options,
    .build = build,
    .join = join,
    .growth = 3,
    .is_needed = true,
    .stored_form = stored_form,
    .head_bytes = head_bytes,
    .expected_head_bytes = expected_head_bytes,
    .open = open_stored,
    .is_hot = is_hot,
    .check = check,
    .release = release,
};
