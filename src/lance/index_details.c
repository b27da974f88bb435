/* The files of an index, in _indices/ID/:
 *
 *   index.idx        a vector index. Its schema's metadata "lance:index" is JSON with the metric.
 *                    Before file version 2 it was one message instead (read_legacy_metric).
 *   metadata.lance   a text index. Its schema's metadata "params" is JSON with every setting.
 *   tokens.lance     a text index without that file. The same JSON is in "tokenizer", if anywhere.
 */
#include "lance/index_details.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "index_details.pb-c.h"
#include "lance/file/fragment.h"
#include "lance/protobuf.h"

enum { DEFAULT_TOKEN_LENGTH = 40, DEFAULT_NGRAM_LENGTH = 3 };

static store_path index_file(const index_info *index, const char *name) {
    return store_join("_indices", "%s/%s", lance_uuid_text(index->id).text, name);
}

/* `*out` is NULL if the schema of the file has no such metadata. */
static upw_status read_note(store *st, const index_info *index, const char *name, const char *key,
                            json_t **out, upw_error *err) {
    *out = NULL;
    if (!st) return FAIL(err, UPW_NOT_FOUND, "its file %s is missing", name);
    upw_status rc;
    fragment *file = NULL;
    schema *stored = NULL;
    CHECK(fragment_open_file(st, index_file(index, name).text, NULL, &file, err));
    CHECK(fragment_file_schema(file, 0, &stored, err));
    const char *text = metadata_get(&stored->root.meta, key);
    json_error_t problem = {0};
    if (text) *out = json_loads(text, 0, &problem);
    if (json_error_code(&problem) == json_error_out_of_memory)
        rc = FAIL_MEMORY(err);
    else if (text && !json_is_object(*out))
        rc = FAIL(err, UPW_CORRUPT, "the settings in its file %s are not a JSON object", name);
done:
    schema_unref(stored);
    fragment_unref(file);
    return rc;
}

static upw_status refuse_unknown_fields(const ProtobufCMessage *message, upw_error *err) {
    if (!message->n_unknown_fields) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED,
                "its details have field %u, a setting that Upwell " UPW_VERSION " does not know",
                message->unknown_fields[0].tag);
}

/* ---- Vector indexes ---- */

static const struct {
    const char *name;
    upw_metric metric;
} metrics[] = {{"l2", UPW_METRIC_L2},
               {"cosine", UPW_METRIC_COSINE},
               {"dot", UPW_METRIC_DOT},
               {"hamming", UPW_METRIC_HAMMING}}; /* In the order of Lance's numbers. */

static upw_status metric_of_number(uint64_t number, upw_metric *out, upw_error *err) {
    if (number >= COUNT_OF(metrics))
        return FAIL(err, UPW_UNSUPPORTED, "its metric is number %llu, which Upwell does not have",
                    (unsigned long long)number);
    *out = metrics[number].metric;
    return UPW_OK;
}

static upw_status metric_of_name(const char *name, upw_metric *out, upw_error *err) {
    if (!name) return FAIL(err, UPW_CORRUPT, "its file index.idx names no metric");
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        if (strcasecmp(name, metrics[i].name) == 0) return metric_of_number(i, out, err);
    return FAIL(err, UPW_UNSUPPORTED, "its metric is '%.40s', which Upwell does not have", name);
}

/* The bytes of a message in a file that have not been read yet. */
typedef struct stored_message {
    blob *file;
    uint64_t at, end;
} stored_message;

static upw_status read_varint(stored_message *m, uint64_t *out, upw_error *err) {
    *out = 0;
    for (unsigned shift = 0; shift < 64 && m->at < m->end; shift += 7) {
        TRY(blob_need(m->file, m->at, 1, err));
        uint8_t byte = m->file->bytes.data[m->at++];
        *out |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return UPW_OK;
    }
    return FAIL(err, UPW_CORRUPT, "its file index.idx is damaged");
}

/* Moves to just past the varint of that field, which is its value or its size; or else to the end,
 * and gives 0. Unpacking the message instead would read the megabytes of centroids in it. */
static upw_status seek_field(stored_message *m, uint64_t wanted, uint64_t *out, upw_error *err) {
    enum { VARINT = 0, SIZED = 2 };
    while (m->at < m->end) {
        uint64_t tag;
        TRY(read_varint(m, &tag, err));
        TRY(read_varint(m, out, err));
        if (tag % 8 != VARINT && (tag % 8 != SIZED || *out > m->end - m->at))
            return FAIL(err, UPW_CORRUPT, "its file index.idx is damaged");
        if (tag / 8 == wanted) return UPW_OK;
        if (tag % 8 == SIZED) m->at += *out;
    }
    *out = 0;
    return UPW_OK;
}

/* The file ends with a u64 position, u16 0, u16 0 or 1, and "LANC". At that position are a u32 size
 * and a message, whose field 5 is a message, whose field 4 is the metric. */
static upw_status read_legacy_metric(blob *file, upw_metric *out, upw_error *err) {
    enum { FOOTER = 16, VECTOR_INDEX_FIELD = 5, METRIC_FIELD = 4 };
    uint64_t size = file->bytes.size, number;
    TRY(blob_need(file, size - FOOTER, FOOTER, err));
    const uint8_t *footer = file->bytes.data + size - FOOTER;
    if (load_u16(footer + 8) != 0 || load_u16(footer + 10) > 1)
        return FAIL(err, UPW_UNSUPPORTED, "its metric is in a file of version %u.%u",
                    load_u16(footer + 8), load_u16(footer + 10));
    uint64_t start = load_u64(footer);
    TRY(blob_need(file, start, 4, err));
    stored_message m = {file, start + 4, start + 4 + load_u32(file->bytes.data + start)};
    if (m.end > size - FOOTER) return FAIL(err, UPW_CORRUPT, "its file index.idx is damaged");
    TRY(seek_field(&m, VECTOR_INDEX_FIELD, &number, err));
    if (!number || number > m.end - m.at)
        return FAIL(err, UPW_CORRUPT, "its file index.idx names no metric");
    m.end = m.at + number;
    TRY(seek_field(&m, METRIC_FIELD, &number, err));
    return metric_of_number(number, out, err);
}

static upw_status read_metric_from_file(store *st, const index_info *index, upw_metric *out,
                                        upw_error *err) {
    json_t *note;
    blob *file = NULL;
    upw_status rc = read_note(st, index, "index.idx", "lance:index", &note, err);
    if (rc == UPW_OK) {
        rc = metric_of_name(json_string_value(json_object_get(note, "distance_type")), out, err);
    } else if (rc == UPW_UNSUPPORTED || rc == UPW_CORRUPT) {
        CHECK(store_map(st, index_file(index, "index.idx").text, &file, err));
        rc = read_legacy_metric(file, out, err);
    }
done:
    blob_unref(file);
    json_decref(note);
    return rc;
}

static upw_status read_vector(store *st, const index_info *index, pb_pool *pool, index_details *d,
                              upw_error *err) {
    d->kind = LANCE_INDEX_VECTOR;
    if (!index->details.size) return read_metric_from_file(st, index, &d->metric, err);
    Pb__Details__Vector *message;
    TRY(pb_unpack(pool, &pb__details__vector__descriptor, index->details, &message, err));
    TRY(refuse_unknown_fields(&message->base, err));
    return metric_of_number(message->metric, &d->metric, err);
}

/* ---- Text indexes ---- */

/* Gives the settings the values that they have with that tokenizer unless they are named. */
static void start_settings(lance_text_settings *s, const char *tokenizer) {
    bool is_code = strcmp(tokenizer, "code") == 0;
    bool is_prose = !is_code && strcmp(tokenizer, "ngram") != 0;
    *s = (lance_text_settings){.language = "English",
                               .lower_case = true,
                               .stem = is_prose,
                               .remove_stop_words = is_prose,
                               .ascii_folding = true,
                               .has_max_token_length = true,
                               .max_token_length = DEFAULT_TOKEN_LENGTH,
                               .min_ngram_length = DEFAULT_NGRAM_LENGTH,
                               .max_ngram_length = DEFAULT_NGRAM_LENGTH,
                               .split_on_numerics = is_code,
                               .preserve_original = is_code,
                               .by_list_item = s->by_list_item};
    snprintf(s->tokenizer, sizeof s->tokenizer, "%s", tokenizer);
}

static void take_details(const Pb__Details__Text *m, lance_text_settings *s) {
    start_settings(s, m->tokenizer);
    const char *language = m->language ? m->language + strspn(m->language, "\"") : "";
    if (*language)
        snprintf(s->language, sizeof s->language, "%.*s", (int)strcspn(language, "\""), language);
    s->lower_case = m->lower_case;
    s->stem = m->stem;
    s->remove_stop_words = m->remove_stop_words;
    s->ascii_folding = m->ascii_folding;
    s->has_max_token_length = m->has_max_token_length;
    s->max_token_length = m->max_token_length;
    s->min_ngram_length = m->min_ngram_length;
    s->max_ngram_length = m->max_ngram_length;
    s->prefix_only = m->prefix_only;
    if (!m->code) return;
    s->split_identifiers = m->code->split_identifiers;
    s->split_on_numerics = m->code->split_on_numerics;
    s->preserve_original = m->code->preserve_original;
    s->index_operators = m->code->index_operators;
}

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static upw_status take_stop_words(const json_t *list, lance_text_settings *s, upw_error *err) {
    size_t count = json_array_size(list);
    upw_status rc = UPW_OK;
    const char **words;
    TRY(ALLOC(words, count, err));
    for (size_t i = 0; i < count; i++)
        if (!(words[i] = json_string_value(json_array_get(list, i))))
            CHECK(FAIL(err, UPW_CORRUPT, "its custom_stop_words are not all strings"));
    qsort(words, count, sizeof *words, compare_texts);
    for (size_t i = 0; i < count; i++)
        CHECK(bytes_append(&s->custom_stop_words, words[i], strlen(words[i]) + 1, err));
    s->has_custom_stop_words = true;
done:
    mem_free(words);
    return rc;
}

static bool *flag_named(lance_text_settings *s, const char *key) {
    const struct {
        const char *key;
        bool *flag;
    } flags[] = {{"lower_case", &s->lower_case},
                 {"stem", &s->stem},
                 {"remove_stop_words", &s->remove_stop_words},
                 {"ascii_folding", &s->ascii_folding},
                 {"prefix_only", &s->prefix_only},
                 {"split_identifiers", &s->split_identifiers},
                 {"split_on_numerics", &s->split_on_numerics},
                 {"preserve_original", &s->preserve_original},
                 {"index_operators", &s->index_operators}};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (strcmp(key, flags[i].key) == 0) return flags[i].flag;
    return NULL;
}

static uint32_t *length_named(lance_text_settings *s, const char *key) {
    if (strcmp(key, "max_token_length") == 0) return &s->max_token_length;
    if (strcmp(key, "min_ngram_length") == 0) return &s->min_ngram_length;
    return strcmp(key, "max_ngram_length") == 0 ? &s->max_ngram_length : NULL;
}

/* These say how the index was built or is stored. We always keep positions. */
static bool changes_no_answer(const char *key) {
    static const char *const keys[] = {"with_position", "block_size",     "memory_limit",
                                       "num_workers",   "format_version", "skip_merge"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(key, keys[i]) == 0) return true;
    return false;
}

static upw_status take_param(const char *key, const json_t *value, lance_text_settings *s,
                             upw_error *err) {
    bool *flag = flag_named(s, key);
    uint32_t *length = length_named(s, key);
    const char *text = json_string_value(value);
    if (length == &s->max_token_length) s->has_max_token_length = !json_is_null(value);
    if (json_is_null(value) || changes_no_answer(key)) return UPW_OK;
    if (flag && json_is_boolean(value))
        *flag = json_is_true(value);
    else if (length && json_is_integer(value) && json_integer_value(value) >= 0)
        *length = (uint32_t)MIN(json_integer_value(value), UINT32_MAX);
    else if (strcmp(key, "language") == 0 && text)
        snprintf(s->language, sizeof s->language, "%s", text);
    else if (strcmp(key, "custom_stop_words") == 0 && json_is_array(value))
        return take_stop_words(value, s, err);
    else if (strcmp(key, "lance_tokenizer") == 0 && text && strcmp(text, "text") != 0)
        return FAIL(err, UPW_UNSUPPORTED, "its lance_tokenizer is '%.40s', which Upwell lacks",
                    text);
    else if (!text || (strcmp(key, "base_tokenizer") != 0 && strcmp(key, "lance_tokenizer") != 0))
        return FAIL(err, UPW_UNSUPPORTED,
                    "it has the setting '%.60s', which Upwell " UPW_VERSION " does not know", key);
    return UPW_OK;
}

/* `params` may be NULL, which Lance takes for today's defaults. */
static upw_status take_params(json_t *params, lance_text_settings *s, upw_error *err) {
    const char *key, *tokenizer = json_string_value(json_object_get(params, "base_tokenizer"));
    json_t *value;
    start_settings(s, tokenizer ? tokenizer : "simple");
    json_object_foreach(params, key, value) TRY(take_param(key, value, s, err));
    return UPW_OK;
}

static upw_status read_params(store *st, const index_info *index, lance_text_settings *s,
                              upw_error *err) {
    json_t *params;
    upw_status rc = read_note(st, index, "metadata.lance", "params", &params, err);
    if (rc == UPW_OK && !params)
        return FAIL(err, UPW_CORRUPT, "its file metadata.lance has no settings");
    if (rc == UPW_NOT_FOUND) rc = read_note(st, index, "tokens.lance", "tokenizer", &params, err);
    if (rc == UPW_NOT_FOUND) error_set(err, rc, "the file with its settings is missing");
    if (rc == UPW_OK) rc = take_params(params, s, err);
    json_decref(params);
    return rc;
}

/* Lance goes by the file. The details are enough only if they leave no room for custom stop words.
 */
static upw_status read_text(store *st, const index_info *index, pb_pool *pool, index_details *d,
                            upw_error *err) {
    Pb__Details__Text *message;
    d->kind = LANCE_INDEX_TEXT;
    TRY(pb_unpack(pool, &pb__details__text__descriptor, index->details, &message, err));
    d->text.by_list_item = message->granularity == 1;
    TRY(refuse_unknown_fields(&message->base, err));
    if (message->code) TRY(refuse_unknown_fields(&message->code->base, err));
    if (message->granularity)
        return FAIL(err, UPW_UNSUPPORTED,
                    "its document_granularity is not 'row', and Upwell finds whole rows only");
    if (message->tokenizer) take_details(message, &d->text);
    upw_status rc = read_params(st, index, &d->text, err);
    if (rc != UPW_NOT_FOUND) return rc;
    /* The oldest entries have no type, and only their files tell a text index from another. */
    if (!*index->type_url) d->kind = LANCE_INDEX_OTHER;
    return message->tokenizer && !message->remove_stop_words ? UPW_OK : rc;
}

/* ---- Either ---- */

static bool may_be_text_index(const index_info *index, const field *f) {
    if (*index->type_url) return strstr(index->type_url, ".InvertedIndexDetails") != NULL;
    return type_is_string(f->child_count == 1 ? f->children[0].type : f->type);
}

upw_status index_details_read(store *st, const index_info *index, const field *indexed,
                              index_details **out, upw_error *err) {
    index_details *d;
    TRY(NEW(d, 1, err));
    refs_init(&d->refs);
    d->id = index->id;
    pb_pool pool = {0};
    upw_status rc = UPW_OK;
    if (index->is_vector)
        rc = read_vector(st, index, &pool, d, &d->problem);
    else if (may_be_text_index(index, indexed))
        rc = read_text(st, index, &pool, d, &d->problem);
    pb_pool_free(&pool);
    d->problem.code = rc;
    if (rc == UPW_OK || rc == UPW_NOT_FOUND || rc == UPW_CORRUPT || rc == UPW_UNSUPPORTED ||
        rc == UPW_INVALID || rc == UPW_LIMIT) {
        *out = d;
        return UPW_OK;
    }
    error_copy(err, &d->problem);
    index_details_unref(d);
    return rc;
}

index_details *index_details_ref(const index_details *d) {
    refs_add(&((index_details *)d)->refs);
    return (index_details *)d;
}

void index_details_unref(const index_details *d) {
    index_details *owned = (index_details *)d;
    if (!owned || !refs_drop(&owned->refs)) return;
    bytes_free(&owned->text.custom_stop_words);
    mem_free(owned);
}
