/* Indexes. Every configuration of a kind builds Upwell's one index of that kind. */
#include "calls/calls.h"
#include "reply.h"

#define SCALAR_TYPES "btree|bitmap"
#define VECTOR_TYPES "ivf_flat|ivf_sq|ivf_pq|ivf_rq|ivf_hnsw_sq|ivf_hnsw_pq|ivf_hnsw_flat"

enum { LANCE_TOKEN_LENGTH = 40, MOST_ROWS_INDEXED_ON_REQUEST = 10000 };

static void read_vector_options(members *m, upw_index *index) {
    index->metric = take_metric(m, "metric_type");
    index->m = (uint32_t)take_number(m, "m", UINT32_MAX);
    index->ef_construction = (uint32_t)take_number(m, "ef_construction", UINT32_MAX);
    ignore_members(m, "num_partitions|num_sub_vectors|num_bits|max_iterations|sample_rate|"
                      "target_partition_size");
}

static void read_text_options(members *m, upw_index *index) {
    /* Clients send these with every text index, at their defaults unless the user set them. */
    static const char *const lacking[] = {"custom_stop_words", "split_identifiers",
                                          "split_on_numerics", "preserve_original",
                                          "index_operators"};
    index->language = take_text(m, "language");
    index->keep_suffixes = !take_flag_or(m, "stem", true);
    index->remove_stop_words = take_flag_or(m, "remove_stop_words", true);
    index->keep_case = !take_flag_or(m, "lower_case", true);
    index->keep_accents = !take_flag_or(m, "ascii_folding", true);
    take_choice(m, "base_tokenizer", "simple");
    take_choice(m, "lance_tokenizer", "text");
    take_choice(m, "document_granularity", "row");
    for (size_t i = 0; i < COUNT_OF(lacking); i++) refuse_if_set(m, lacking[i]);
    /* Null asks for no limit. */
    uint64_t longest = take_number(m, "max_token_length", INT64_MAX);
    if (json_object_get(m->object, "max_token_length") && longest != LANCE_TOKEN_LENGTH)
        members_fail(m, UPW_UNSUPPORTED, "the option 'max_token_length' is not supported");
    /* Positions are always kept. The n-gram options belong to a tokenizer that is refused. */
    ignore_members(m, "with_position|block_size|min_ngram_length|max_ngram_length|prefix_only|"
                      "memory_limit|num_workers");
}

/* Clients put a name in backticks if it is not a plain word. */
static const char *unquoted(request *r, const char *name) {
    size_t size = strlen(name);
    if (size < 2 || name[0] != '`' || name[size - 1] != '`') return name;
    char *plain = scratch_allocate(&r->scratch, size, 1), *to = plain;
    for (size_t i = 1; i < size - 1; i += 1 + (name[i] == '`')) {
        if (name[i] == '`' && name[i + 1] != '`') return name; /* A path into a struct. */
        *to++ = name[i];
    }
    return plain;
}

static json_t *quoted(const char *name) {
    buffer text = {0};
    buffer_put_char(&text, '`');
    for (; *name; name++) buffer_repeat(&text, (char[]){*name, 0}, 1 + (*name == '`'));
    buffer_put_char(&text, '`');
    json_t *value = json_string(buffer_text(&text));
    buffer_free(&text);
    return value;
}

static upw_status find_index(request *r, const char *name, json_t **out, upw_error *err) {
    json_t *indexes;
    TRY(fetch_report(r, upw_list_indexes, &indexes, err));
    *out = NULL;
    for (size_t i = 0; i < json_array_size(indexes); i++)
        if (strcmp(text_at(json_array_get(indexes, i), "name"), name) == 0)
            *out = json_array_get(indexes, i);
    return UPW_OK;
}

/* Keeps the index that has the name or, if none is given, the column's index of that type. Trying
 * first also serves two clients that ask at the same moment. */
static upw_status create_unless_there(request *r, upw_index index, upw_error *err) {
    index.replace = false;
    upw_status rc = upw_create_index(r->table, &index, err);
    if (rc != UPW_EXISTS) return rc;
    if (!index.name) return UPW_OK;
    json_t *named;
    upw_error later;
    return find_index(r, index.name, &named, &later) == UPW_OK && named ? UPW_OK : rc;
}

upw_status call_create_index(request *r, upw_error *err) {
    members *m = &r->options;
    upw_index index = {.struct_size = sizeof index};
    index.column = unquoted(r, need_text(m, "column"));
    index.name = take_text(m, "name");
    index.replace = take_flag_or(m, "replace", true);
    span type = span_of(need_text(m, "index_type"));
    take_choice(m, "index_type", "fts|" SCALAR_TYPES "|" VECTOR_TYPES);
    index.type = is_one_of(type, VECTOR_TYPES)   ? UPW_INDEX_VECTOR
                 : is_one_of(type, SCALAR_TYPES) ? UPW_INDEX_SCALAR
                                                 : UPW_INDEX_TEXT;
    if (index.type == UPW_INDEX_VECTOR) read_vector_options(m, &index);
    if (index.type == UPW_INDEX_TEXT) read_text_options(m, &index);
    bool exist_ok = take_flag(m, "exist_ok");
    ignore_members(m, "train");
    TRY(members_end(m));
    TRY(exist_ok ? create_unless_there(r, index, err) : upw_create_index(r->table, &index, err));
    return reply_done(r, err);
}

upw_status call_drop_index(request *r, upw_error *err) {
    TRY(members_end(&r->options));
    TRY(upw_drop_index(r->table, r->names[1], err));
    return reply_done(r, err);
}

/* Clients know no plain HNSW, so a vector index goes by the nearest of their names. */
static json_t *describe_index(const json_t *index, const json_t *stats) {
    static const char *const types[] = {"IVF_HNSW_SQ", "FTS", "BTREE"};
    int type = word_index(span_of(text_at(index, "type")), "vector|text|scalar");
    const char *name = text_at(index, "name");
    const json_t *total = json_object_get(stats, "total");
    json_int_t held = integer_at(json_object_get(total, "indexed_rows"), name);
    return json_pack("{ss s[o] ss sO* sI sI}", "index_name", name, "columns",
                     quoted(text_at(index, "column")), "index_type", types[MAX(type, 0)],
                     "distance_type", json_object_get(index, "metric"), "num_indexed_rows", held,
                     "num_unindexed_rows", integer_at(total, "rows") - held);
}

upw_status call_list_indexes(request *r, upw_error *err) {
    json_t *indexes, *stats;
    TRY(request_choose_version(r, &r->options, err));
    TRY(fetch_report(r, upw_list_indexes, &indexes, err));
    TRY(fetch_report(r, upw_stats, &stats, err));
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(indexes); i++)
        json_array_append_new(list, describe_index(json_array_get(indexes, i), stats));
    return reply_json(r, json_pack("{so}", "indexes", list), err);
}

upw_status call_index_stats(request *r, upw_error *err) {
    json_t *stats, *index;
    TRY(request_choose_version(r, &r->options, err));
    TRY(find_index(r, r->names[1], &index, err));
    if (!index)
        return FAIL(err, UPW_NOT_FOUND, "there is no index named '%s'",
                    excerpt(span_of(r->names[1])).text);
    TRY(fetch_report(r, upw_stats, &stats, err));
    json_t *described = describe_index(index, stats);
    json_int_t left = integer_at(described, "num_unindexed_rows");
    if (left == 0 || left > MOST_ROWS_INDEXED_ON_REQUEST) return reply_json(r, described, err);
    /* wait_for_index asks until none is left, and the background leaves a memtable's last few. */
    json_decref(described);
    TRY(upw_wait_for_indexes(r->table, err));
    TRY(fetch_report(r, upw_stats, &stats, err));
    return reply_json(r, describe_index(index, stats), err);
}
