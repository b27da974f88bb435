#include "catalog/adopted_indexes.h"

#include <stdlib.h>

enum { FIRST_RELEASE_OF_REVISED_STOP_WORDS = 14 };

void adopted_indexes_free(adopted_indexes *a) {
    for (size_t i = 0; i < a->all.count; i++) {
        mem_free(a->all.at[i].name);
        mem_free(a->all.at[i].problem);
    }
    for (size_t i = 0; i < a->details.count; i++) index_details_unref(a->details.at[i]);
    mem_free(a->all.at);
    mem_free(a->details.at);
}

const lance_index *adopted_indexes_named(const adopted_indexes *a, const char *name) {
    for (size_t i = 0; i < a->all.count; i++)
        if (a->all.at[i].name && strcmp(a->all.at[i].name, name) == 0) return &a->all.at[i];
    return NULL;
}

upw_status adopted_indexes_check(const adopted_indexes *a, upw_index_type type, const field *f,
                                 upw_error *err) {
    for (size_t i = 0; i < a->all.count; i++) {
        const lance_index *x = &a->all.at[i];
        if (!x->problem || x->type != type) continue;
        if (f ? f->id != x->field->id : x->by_list_item) continue;
        return FAIL(err, UPW_UNSUPPORTED,
                    "this search cannot answer as Lance's index '%s' on '%s' does: %s. To search "
                    "with Upwell's own settings, %s, create a %s index on the column in Upwell, or "
                    "drop '%s' in Upwell; LanceDB keeps its index",
                    x->lance_name, x->field->name, x->problem,
                    type == UPW_INDEX_VECTOR ? "name a metric" : "name other columns",
                    index_type_name(type), x->name);
    }
    return UPW_OK;
}

/* ---- Settings ---- */

static upw_status find_tokenizer(const char *name, text_tokenizer *out, upw_error *err) {
    for (*out = TOKENIZER_SIMPLE; *out < TOKENIZER_COUNT; ++*out)
        if (strcmp(name, text_tokenizer_name(*out)) == 0) return UPW_OK;
    bool is_known = strncmp(name, "icu", 3) == 0 || strncmp(name, "jieba", 5) == 0 ||
                    strncmp(name, "lindera", 7) == 0;
    return FAIL(err, UPW_UNSUPPORTED, "its base_tokenizer is '%s', which %s", name,
                is_known ? "needs a dictionary that Upwell lacks" : "Upwell does not know");
}

/* A setting that has no effect is left zero, so that it is neither listed nor held against us. */
static upw_status text_options_of(const lance_text_settings *s, const manifest *m, text_options *o,
                                  upw_error *err) {
    *o = (text_options){.keep_suffixes = !s->stem,
                        .keep_case = !s->lower_case,
                        .keep_accents = !s->ascii_folding,
                        .drop_stop_words = s->remove_stop_words,
                        .drop_long_tokens = s->has_max_token_length,
                        .long_token_bytes = s->has_max_token_length ? s->max_token_length : 0};
    TRY(find_tokenizer(s->tokenizer, &o->tokenizer, err));
    /* The built-in stop words depend on the release of Lance, which no index records. */
    uint64_t release = m->lance_release;
    if (s->remove_stop_words && s->has_custom_stop_words) {
        o->stop_list = STOP_LIST_CUSTOM;
        o->custom_stop_words = bytes_slice(&s->custom_stop_words);
    } else if (s->remove_stop_words && release && release < FIRST_RELEASE_OF_REVISED_STOP_WORDS) {
        o->stop_list = STOP_LIST_LANCE_13;
    }
    if (o->tokenizer == TOKENIZER_NGRAM) {
        o->ngram.shortest = s->min_ngram_length;
        o->ngram.longest = s->max_ngram_length;
        o->ngram.prefix_only = s->prefix_only;
    }
    if (o->tokenizer == TOKENIZER_CODE) {
        o->code.split_identifiers = s->split_identifiers;
        o->code.split_on_numerics = s->split_on_numerics;
        o->code.preserve_original = s->preserve_original;
        o->code.index_operators = s->index_operators;
    }
    bool has_language = s->stem || (s->remove_stop_words && !s->has_custom_stop_words);
    if (text_options_set_language(o, s->language, NULL) == UPW_OK || !has_language) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED, "its language is '%s', which Upwell lacks", s->language);
}

static upw_status define(const lance_index *x, const index_details *d, const manifest *m,
                         index_def *def, upw_error *err) {
    if (d->problem.code != UPW_OK) return error_copy(err, &d->problem);
    ptrdiff_t position = field_child_with_id(&m->schema->root, x->field->id);
    if (position < 0)
        return FAIL(err, UPW_UNSUPPORTED, "that field is nested, and Upwell searches columns only");
    *def = (index_def){x->name, x->type, .column = (size_t)position, .adopted = true};
    def->vector.metric = d->metric;
    if (x->type == UPW_INDEX_TEXT) TRY(text_options_of(&d->text, m, &def->text, err));
    return index_def_complete(def, x->field, err);
}

/* ---- Which indexes ---- */

/* NULL if it is gone. An index of a list of strings may name the list or its item. */
static const field *indexed_field(const manifest *m, const index_info *index) {
    const field *root = &m->schema->root;
    for (const field *f = root->children; f < END_OF(root->children, root->child_count); f++)
        if (text_can_index(f) && f->child_count && f->children[0].id == index->field_ids[0])
            return f;
    return field_find_id(root, index->field_ids[0]);
}

static upw_status find_details(store *st, const index_info *index, const field *f,
                               const adopted_indexes *earlier, index_details **out,
                               upw_error *err) {
    for (size_t i = 0; earlier && i < earlier->details.count; i++) {
        if (!lance_uuid_equal(earlier->details.at[i]->id, index->id)) continue;
        *out = index_details_ref(earlier->details.at[i]);
        return UPW_OK;
    }
    return index_details_read(st, index, f, out, err);
}

static bool is_ignored(const manifest *m, const lance_index *x) {
    const size_t prefix_size = strlen(IGNORED_INDEX_CONFIG_PREFIX);
    for (const setting *s = m->config; s < END_OF(m->config, m->config_count); s++)
        if (strncmp(s->key, IGNORED_INDEX_CONFIG_PREFIX, prefix_size) == 0 &&
            strcmp(s->key + prefix_size, x->lance_name) == 0)
            return strtol(s->value, NULL, 10) == x->field->id;
    return false;
}

/* Of several indexes of a type on one column, Lance searches by the first. */
static bool is_hidden(const adopted_indexes *a, const index_defs *defs, const lance_index *x) {
    for (size_t i = 0; i < defs->count; i++)
        if (defs->at[i].type == x->type && defs->at[i].field_id == x->field->id) return true;
    for (const lance_index *other = a->all.at; other < x; other++)
        if (other->name && other->type == x->type && other->field == x->field) return true;
    return false;
}

/* Lance's name, unless a declared index on something else has it. */
static upw_status choose_name(const adopted_indexes *a, const index_defs *defs, lance_index *x,
                              upw_error *err) {
    char *name = mem_strdup(x->lance_name);
    while (name && (index_defs_named(defs, name) || adopted_indexes_named(a, name))) {
        char *longer = mem_format("%s_lance", name);
        mem_free(name);
        name = longer;
    }
    x->name = name;
    return name ? UPW_OK : FAIL_MEMORY(err);
}

static upw_status adopt(adopted_indexes *a, const index_info *index, const field *f,
                        const index_details *d, const manifest *m, index_defs *defs,
                        upw_error *err) {
    lance_index found = {index->name,
                         d->kind == LANCE_INDEX_VECTOR ? UPW_INDEX_VECTOR : UPW_INDEX_TEXT, f,
                         d->text.by_list_item};
    TRY(VEC_PUSH(a->all, found, err));
    lance_index *x = &a->all.at[a->all.count - 1];
    if (is_ignored(m, x) || is_hidden(a, defs, x)) return UPW_OK;
    TRY(choose_name(a, defs, x, err));
    index_def def;
    upw_error problem;
    upw_status rc = define(x, d, m, &def, &problem);
    if (rc == UPW_NO_MEMORY) return FAIL_MEMORY(err);
    return rc == UPW_OK ? VEC_PUSH(*defs, def, err) : STRDUP(x->problem, problem.message, err);
}

upw_status adopted_indexes_read(store *st, const manifest *m, const adopted_indexes *earlier,
                                index_defs *defs, adopted_indexes *out, upw_error *err) {
    *out = (adopted_indexes){0};
    VEC(const index_info *) of_details = {0}; /* The first segment of each index. */
    upw_status rc = UPW_OK;
    for (const index_info *index = m->indexes; index < END_OF(m->indexes, m->index_count);
         index++) {
        const field *f = index->field_count ? indexed_field(m, index) : NULL;
        if (!f || manifest_index(m, index->name) != index) continue;
        CHECK(VEC_PUSH(of_details, index, err));
        CHECK(VEC_RESERVE(out->details, 1, err));
        CHECK(find_details(st, index, f, earlier, &out->details.at[out->details.count], err));
        out->details.count++;
    }
    /* An index of a list's items comes last, so that an index of the rows hides it. */
    for (int by_list_item = 0; by_list_item <= 1; by_list_item++) {
        for (size_t i = 0; i < of_details.count; i++) {
            const index_details *d = out->details.at[i];
            if (d->kind != LANCE_INDEX_OTHER && d->text.by_list_item == by_list_item)
                CHECK(adopt(out, of_details.at[i], indexed_field(m, of_details.at[i]), d, m, defs,
                            err));
        }
    }
done:
    mem_free(of_details.at);
    return rc;
}
