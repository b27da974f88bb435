/* The options of indexes and column changes. */
#include "options/tables.h"

typedef struct named_index {
    upw_index index;
    bool keep_stop_words;
} named_index;

upw_status read_metric(const given_option *o) {
    const upw_value *v = o->value;
    if (v->kind != UPW_TEXT || !v->as.bytes.data ||
        option_word_index(slice_of(v->as.bytes.data, v->as.bytes.size), "euclidean") < 0) {
        option choice = *o->row;
        choice.words = "|l2|cosine|dot|hamming";
        return read_choice(&(given_option){o->reader, &choice, o->name, v, o->target});
    }
    *(upw_metric *)option_member(o) = UPW_METRIC_L2;
    return UPW_OK;
}

/* LanceDB has several kinds of vector and scalar index, and Upwell one of each. So a request for
 * IVF_PQ builds the same index as one for IVF_HNSW_SQ. */
static upw_status read_index_type(const given_option *o) {
    static const char *const kinds[] = {
        [UPW_INDEX_VECTOR] =
            "vector|ivf_flat|ivf_sq|ivf_pq|ivf_rq|ivf_hnsw_sq|ivf_hnsw_pq|ivf_hnsw_flat",
        [UPW_INDEX_TEXT] = "text|fts",
        [UPW_INDEX_SCALAR] = "scalar|btree|bitmap|label_list|labellist"};
    const char *kind;
    TRY(option_text(o, &kind));
    for (upw_index_type type = UPW_INDEX_VECTOR; type < COUNT_OF(kinds); type++) {
        *(upw_index_type *)option_member(o) = type;
        if (option_word_index(slice_of_text(kind), kinds[type]) >= 0) return UPW_OK;
    }
    return FAIL(o->reader->err, UPW_UNSUPPORTED,
                "the %s '%s' is not supported; choose FTS, BTREE, BITMAP, LABEL_LIST or one of the "
                "IVF kinds",
                o->name, kind);
}

static upw_status finish_index(option_reader *r, void *target) {
    named_index *x = target;
    x->index.remove_stop_words = x->index.type == UPW_INDEX_TEXT && !x->keep_stop_words;
    return x->index.column ? UPW_OK : OPTION_MISSING(r, "column");
}

#define TARGET named_index
static const option index_rows[] = {
    TEXT("column", index.column),
    TEXT("path", index.path),
    TEXT("name", index.name),
    FLAG("replace", index.replace),
    FLAG("exist_ok", index.exist_ok),
    READ_BY("index_type", read_index_type, index.type),
    IGNORED("train|retrain|wait_timeout|wait_timeout_seconds"),

    READ_BY("distance_type|metric_type", read_metric, index.metric),
    NUMBER("m", index.m),
    NUMBER("ef_construction", index.ef_construction),
    IGNORED("num_partitions|num_sub_vectors|num_bits|max_iterations|sample_rate|"
            "target_partition_size|accelerator"),

    TEXT("language", index.language),
    OPPOSITE("stem", index.keep_suffixes),
    OPPOSITE("remove_stop_words", keep_stop_words),
    OPPOSITE("lower_case", index.keep_case),
    OPPOSITE("ascii_folding", index.keep_accents),
    ONLY("base_tokenizer", "simple"),
    ONLY("lance_tokenizer", "text"),
    ONLY("document_granularity", "row"),
    ONLY("custom_stop_words|split_identifiers|split_on_numerics|preserve_original|index_operators",
         "false"),
    {"max_token_length", read_only_words, .words = "40", .null_matters = true},
    /* Positions are always kept. The n-gram options belong to a tokenizer that is refused. */
    IGNORED("with_position|block_size|memory_limit|num_workers|writer_heap_size|prefix_only|"
            "ngram_min_length|ngram_max_length|min_ngram_length|max_ngram_length"),
    {0},
};
const option_table index_options = {"upw_index", index_rows, sizeof(TARGET),
                                    &(const TARGET){{sizeof(upw_index), .replace = true}},
                                    finish_index};
#undef TARGET

static upw_status read_nullable(const given_option *o) {
    upw_column_change *change = o->target;
    TRY(option_flag(o, &change->make_nullable));
    change->make_non_nullable = !change->make_nullable;
    return UPW_OK;
}

/* LanceDB's clients send a type as an object, and only to change it. */
static upw_status read_data_type(const given_option *o) {
    if (o->value->kind != UPW_MAP) return read_text(o);
    return FAIL(o->reader->err, UPW_UNSUPPORTED,
                "changing a column's type is not supported; add a column that casts it, drop the "
                "old one, and rename");
}

#define TARGET upw_column_change
static const option change_rows[] = {
    TEXT("rename", rename),
    READ_BY("nullable", read_nullable, make_nullable),
    READ_BY("data_type", read_data_type, type),
    {0},
};
const option_table column_change_options = {"upw_column_change", change_rows, sizeof(TARGET),
                                            &(const TARGET){sizeof(TARGET)}};
