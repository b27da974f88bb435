/* A definition is a JSON object: "type", "field_id", "column_type", and the type's options. */
#include "lsm/index_defs.h"

#include <jansson.h>
#include <stdlib.h>

#include "arrow/type_text.h"
#include "base/json.h"
#include "index/scalar/scalar_index.h"

const char *index_type_name(upw_index_type type) {
    if (type == UPW_INDEX_VECTOR) return "vector";
    return type == UPW_INDEX_TEXT ? "text" : "scalar";
}

const index_def *index_defs_find(const index_defs *defs, upw_index_type type, size_t position) {
    for (size_t i = 0; i < defs->count; i++)
        if (defs->at[i].type == type && defs->at[i].column == position) return &defs->at[i];
    return NULL;
}

const index_def *index_defs_named(const index_defs *defs, const char *name) {
    for (size_t i = 0; i < defs->count; i++)
        if (strcmp(defs->at[i].name, name) == 0) return &defs->at[i];
    return NULL;
}

static upw_status refuse_column(const index_def *def, const field *f, const char *needed,
                                upw_error *err) {
    return FAIL(err, UPW_INVALID, "column '%s' is %s, but a %s index needs %s", f->name,
                field_type_name(f).text, index_type_name(def->type), needed);
}

upw_status index_def_complete(index_def *def, const field *f, upw_error *err) {
    def->field_id = f->id;
    switch (def->type) {
    case UPW_INDEX_VECTOR:
        TRY(vector_options_check(&def->vector, f, err));
        def->fingerprint = vector_options_fingerprint(&def->vector);
        return UPW_OK;
    case UPW_INDEX_TEXT:
        if (!text_can_index(f)) return refuse_column(def, f, "strings or lists of them", err);
        TRY(text_options_check(&def->text, err));
        def->fingerprint = text_options_fingerprint(&def->text);
        return UPW_OK;
    case UPW_INDEX_SCALAR:
        if (scalar_index_supports(f)) return UPW_OK;
        return refuse_column(def, f, "booleans, numbers, dates, times, strings or binary", err);
    }
    return FAIL(err, UPW_INVALID, "the index type is %d, but must be vector, text or scalar",
                (int)def->type);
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

static json_t *options_json(const index_def *def) {
    const vector_options *v = &def->vector;
    const text_options *t = &def->text;
    if (def->type == UPW_INDEX_VECTOR)
        return json_pack("{ss si si}", "metric", vector_metric_name(v->metric), "m", (int)v->m,
                         "ef_construction", (int)v->ef_construction);
    if (def->type == UPW_INDEX_SCALAR) return json_object();
    return json_pack("{ss sb sb sb}", "language", t->language[0] ? t->language : "english",
                     "remove_stop_words", t->drop_stop_words, "keep_case", t->keep_case,
                     "keep_accents", t->keep_accents);
}

bool index_def_describe(const index_def *def, json_t *object) {
    return json_object_set_new(object, "type", json_string(index_type_name(def->type))) == 0 &&
           json_object_update_new(object, options_json(def)) == 0 &&
           (!def->text.keep_suffixes ||
            json_object_set_new(object, "keep_suffixes", json_true()) == 0) &&
           (def->text.tokenizer == TOKENIZER_WORDS || describe_tokenizer(&def->text, object));
}

upw_status index_def_encode(const index_def *def, const field *f, char **out, upw_error *err) {
    json_t *object =
        json_pack("{si ss}", "field_id", (int)f->id, "column_type", field_type_name(f).text);
    if (index_def_describe(def, object)) return json_to_text(object, out, err);
    json_decref(object);
    return FAIL_MEMORY(err);
}

static bool decode_vector_options(json_t *object, vector_options *out) {
    const char *metric;
    int m, ef_construction;
    if (json_unpack(object, "{ss si si}", "metric", &metric, "m", &m, "ef_construction",
                    &ef_construction))
        return false;
    *out = (vector_options){.m = (uint32_t)m, .ef_construction = (uint32_t)ef_construction};
    for (upw_metric each = UPW_METRIC_L2; each <= UPW_METRIC_HAMMING; each++)
        if (strcmp(metric, vector_metric_name(each)) == 0) out->metric = each;
    return out->metric != UPW_METRIC_DEFAULT;
}

static bool decode_text_options(json_t *object, text_options *out) {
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

typedef enum { USABLE, IRRELEVANT, UNREADABLE } verdict;

static verdict decode(json_t *object, const schema *s, index_def *def) {
    const char *type, *column_type;
    int id;
    if (!object || json_unpack(object, "{ss si ss}", "type", &type, "field_id", &id, "column_type",
                               &column_type))
        return UNREADABLE;
    ptrdiff_t position = field_child_with_id(&s->root, id);
    if (position < 0) return IRRELEVANT;
    const field *f = &s->root.children[position];
    bool same_type;
    if (field_is_of_type(f, column_type, &same_type, NULL) != UPW_OK) return UNREADABLE;
    if (!same_type) return IRRELEVANT;
    def->column = (size_t)position;
    for (upw_index_type each = UPW_INDEX_VECTOR; each <= UPW_INDEX_SCALAR; each++)
        if (strcmp(type, index_type_name(each)) == 0) def->type = each;
    if (!def->type) return IRRELEVANT;
    if ((def->type == UPW_INDEX_VECTOR && !decode_vector_options(object, &def->vector)) ||
        (def->type == UPW_INDEX_TEXT && !decode_text_options(object, &def->text)))
        return UNREADABLE;
    return index_def_complete(def, f, NULL) == UPW_OK ? USABLE : UNREADABLE;
}

/* `*out` is NULL if the text is absent or is not JSON. */
static upw_status parse(const char *text, json_t **out, upw_error *err) {
    json_error_t problem = {0};
    *out = text ? json_loads(text, 0, &problem) : NULL;
    return json_error_code(&problem) == json_error_out_of_memory ? FAIL_MEMORY(err) : UPW_OK;
}

static bool is_maintained(const json_t *names, const char *name) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *listed = json_string_value(json_array_get(names, i));
        if (listed && strcmp(listed, name) == 0) return true;
    }
    return !json_is_array(names);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const index_def *)a)->name, ((const index_def *)b)->name);
}

upw_status index_defs_settle(const manifest *m, index_defs *defs, upw_error *err) {
    json_t *maintained;
    TRY(parse(manifest_config(m, MAINTAINED_CONFIG_KEY), &maintained, err));
    for (size_t i = 0; i < defs->count; i++)
        defs->at[i].maintained = is_maintained(maintained, defs->at[i].name);
    json_decref(maintained);
    if (defs->count) qsort(defs->at, defs->count, sizeof *defs->at, compare_names);
    return UPW_OK;
}

upw_status index_defs_read(const manifest *m, index_defs *out, const char **unreadable,
                           upw_error *err) {
    const size_t prefix_size = strlen(INDEX_CONFIG_PREFIX);
    upw_status rc = UPW_OK;
    index_defs defs = {0};
    for (size_t i = 0; i < m->config_count; i++) {
        if (strncmp(m->config[i].key, INDEX_CONFIG_PREFIX, prefix_size) != 0) continue;
        index_def def = {.name = m->config[i].key + prefix_size};
        json_t *object;
        CHECK(parse(m->config[i].value, &object, err));
        verdict found = decode(object, m->schema, &def);
        json_decref(object);
        if (found == UNREADABLE) *unreadable = def.name;
        if (found == USABLE) CHECK(VEC_PUSH(defs, def, err));
    }
    *out = defs;
    defs.at = NULL;
done:
    mem_free(defs.at);
    return rc;
}
