/* The options of lookups and queries. A query has the shape that LanceDB's clients send. */
#include <math.h>

#include "options/tables.h"

static upw_status choose_tiers(option_reader *r, bool fresh_only, upw_tiers *tiers) {
    if (fresh_only && *tiers == UPW_TIERS_BASE)
        return FAIL(r->err, UPW_INVALID, "fresh_only and use_lsm false leave nothing to read");
    if (fresh_only) *tiers = UPW_TIERS_FRESH;
    return UPW_OK;
}

/* ---- Lookups ---- */

typedef struct named_get {
    upw_get_options get;
    bool fresh_only;
} named_get;

static upw_status finish_get(option_reader *r, void *target) {
    named_get *g = target;
    return choose_tiers(r, g->fresh_only, &g->get.tiers);
}

#define TARGET named_get
static const option get_rows[] = {
    PAIR("columns|select", read_texts, get.select, get.select_count),
    READ_BY(USE_LSM, read_lsm_use, get.tiers),
    FLAG("fresh_only", fresh_only),
    {0},
};
const option_table get_options = {"upw_get_options", get_rows, sizeof(TARGET),
                                  &(const TARGET){{sizeof(upw_get_options)}}, finish_get};
#undef TARGET

/* ---- Queries ---- */

typedef struct named_query {
    upw_query query;
    upw_vector_search near;
    bool fresh_only, reranked;
} named_query;

/* A list of filters means all of them. The line break ends any comment in one. */
static upw_status read_filter(const given_option *o) {
    if (o->value->kind != UPW_LIST) return read_text(o);
    size_t count, size = 1;
    const char **filters;
    TRY(option_list(o, &count));
    TRY(OPTIONS_NEW(o->reader, filters, count));
    for (size_t i = 0; i < count; i++) {
        given_option item = option_item(o, i);
        TRY(option_text(&item, &filters[i]));
        size += strlen(filters[i]) + strlen(" AND (\n)");
    }
    const char **where = option_member(o);
    *where = count ? filters[0] : NULL;
    if (count < 2) return UPW_OK;
    char *end;
    TRY(OPTIONS_NEW(o->reader, end, size));
    *where = end;
    for (size_t i = 0; i < count; i++)
        end = stpcpy(stpcpy(stpcpy(end, i ? " AND (" : "("), filters[i]), "\n)");
    return UPW_OK;
}

#define TARGET named_query

/* Names, or a map from each result column's name to its expression. */
static upw_status read_columns(const given_option *o) {
    static const option names = PAIR("", read_texts, query.select, query.select_count);
    static const option computed = PAIR("", read_settings, query.computed, query.computed_count);
    given_option as = *o;
    as.row = o->value->kind == UPW_MAP ? &computed : &names;
    TRY(as.row->read(&as));
    if (*option_count(&as)) return UPW_OK;
    return FAIL(o->reader->err, UPW_INVALID, "'%s' needs at least one column", o->name);
}

static bool is_vector(const upw_value *v) {
    return v->kind == UPW_LIST || v->kind == UPW_BYTES;
}

static size_t dimension_of(const upw_value *v) {
    if (v->kind == UPW_LIST) return v->as.list.items ? v->as.list.count : 0;
    bool packed = v->kind == UPW_BYTES && v->as.bytes.data && v->as.bytes.size % sizeof(float) == 0;
    return packed ? v->as.bytes.size / sizeof(float) : 0;
}

static upw_status copy_vector(const given_option *o, size_t dimension, float *to) {
    if (o->value->kind == UPW_BYTES) memcpy(to, o->value->as.bytes.data, dimension * sizeof *to);
    for (size_t i = 0; o->value->kind == UPW_LIST && i < dimension; i++) {
        given_option item = option_item(o, i);
        if (option_float(&item, &to[i]) != UPW_OK)
            return FAIL(o->reader->err, UPW_INVALID,
                        "a vector's items must be numbers that fit a float32");
    }
    return UPW_OK;
}

/* A vector is a list of numbers, or the bytes of its float32 items. The option is one vector or a
 * list of them. Clients send an empty list with a scan. */
static upw_status read_vectors(const given_option *o) {
    upw_vector_search *near = option_member(o);
    size_t count = 1;
    if (o->value->kind != UPW_BYTES) TRY(option_list(o, &count));
    if (count == 0) return UPW_OK;
    bool several = o->value->kind == UPW_LIST && is_vector(o->value->as.list.items);
    const upw_value *each = several ? o->value->as.list.items : o->value;
    near->vector_count = several ? count : 1;
    near->dimension = dimension_of(each);
    for (size_t v = 0; v < near->vector_count; v++)
        if (dimension_of(&each[v]) != near->dimension)
            return FAIL(o->reader->err, UPW_INVALID, "the vectors must be lists of one length");
    if (!near->dimension) return FAIL(o->reader->err, UPW_INVALID, "the query vector is empty");
    float *to;
    TRY(options_allocate(o->reader, near->vector_count, near->dimension * sizeof *to, &to));
    near->vectors = to;
    for (size_t v = 0; v < near->vector_count; v++, to += near->dimension) {
        given_option vector = several ? option_item(o, v) : *o;
        TRY(copy_vector(&vector, near->dimension, to));
    }
    return UPW_OK;
}

/* The struct takes 0 for the default, which by name is asked for by leaving the option out. */
static upw_status read_target_recall(const given_option *o) {
    double *recall = option_member(o);
    TRY(option_real(o, recall));
    return *recall > 0 && *recall <= 1 ? UPW_OK : OPTION_MUST_BE(o, "above 0 and at most 1");
}

static upw_status read_text_search(const given_option *o) {
    return option_read_struct(o, &text_search_options, option_member(o));
}

static upw_status read_rank_constant(const given_option *o) {
    float *k = option_member(o);
    TRY(option_float(o, k));
    return *k > 0 ? UPW_OK : OPTION_MUST_BE(o, "greater than 0");
}

static upw_status read_weight(const given_option *o) {
    upw_query *q = o->target;
    TRY(option_float(o, &q->vector_weight));
    q->text_weight = 1 - q->vector_weight;
    return q->vector_weight >= 0 && q->vector_weight <= 1 ? UPW_OK
                                                          : OPTION_MUST_BE(o, "between 0 and 1");
}

static upw_status read_reranker(const given_option *o) {
    static const option rows[] = {
        READ_BY("k", read_rank_constant, query.rank_constant),
        READ_BY("weight", read_weight, query.vector_weight),
        ONLY("fill", "1"),
        ONLY("return_score", "relevance"),
        ONLY("normalize", "score"),
        {0},
    };
    *(bool *)option_member(o) = true;
    return option_read_map(o, rows, o->target);
}

static option_read read_order;

static const option query_rows[] = {
    READ_BY(USE_LSM, read_lsm_use, query.tiers),
    FLAG("fresh_only", fresh_only),
    READ_BY("filter|where", read_filter, query.where),
    PAIR("params", read_values, query.parameters, query.parameter_count),
    OPPOSITE("prefilter", query.postfilter),
    READ_BY("columns|select", read_columns, query),
    PAIR("order_by", read_order, query.order_by, query.order_by_count),
    PAIR("k|limit", read_optional_number, query.limit, query.has_limit),
    NUMBER("offset", query.offset),
    FLAG("with_row_id", query.with_row_id),
    NUMBER("max_batch_length", query.batch_rows),

    READ_BY("vector", read_vectors, near),
    TEXT("vector_column", near.column),
    READ_BY("distance_type", read_metric, near.metric),
    FLAG("bypass_vector_index", near.exact),
    PAIR("lower_bound", read_optional_real, near.lower_bound, near.has_lower_bound),
    PAIR("upper_bound", read_optional_real, near.upper_bound, near.has_upper_bound),
    READ_BY("target_recall", read_target_recall, near.target_recall),
    NUMBER("ef", near.ef),
    NUMBER("refine_factor", near.refine_factor),
    IGNORED("nprobes|minimum_nprobes|maximum_nprobes|approx_mode|fast_search|search_effort"),

    READ_BY("full_text_query", read_text_search, query.text),
    READ_BY("reranker", read_reranker, reranked),
    {0},
};

static upw_status finish_query(option_reader *r, void *target) {
    named_query *q = target;
    if (q->near.vectors) q->query.near = &q->near;
    if (!q->query.near && (q->near.has_lower_bound || q->near.has_upper_bound))
        return FAIL(r->err, UPW_INVALID, "a range of distances needs a vector");
    if (q->reranked && !(q->query.near && q->query.text))
        return FAIL(r->err, UPW_UNSUPPORTED,
                    "reranking a search that is not hybrid is not supported; give it both a vector "
                    "and text");
    return choose_tiers(r, q->fresh_only, &q->query.tiers);
}

const option_table query_options = {
    "upw_query", query_rows, sizeof(TARGET),
    &(const TARGET){{sizeof(upw_query)}, {sizeof(upw_vector_search)}}, finish_query};
#undef TARGET

#define TARGET upw_order
static upw_status read_order(const given_option *o) {
    static const option rows[] = {
        TEXT("column_name", column),
        OPPOSITE("ascending", descending),
        FLAG("nulls_first", nulls_first),
        {0},
    };
    upw_order *order;
    TRY(option_list(o, option_count(o)));
    TRY(OPTIONS_NEW(o->reader, order, *option_count(o)));
    *(upw_order **)option_member(o) = order;
    for (size_t i = 0; i < *option_count(o); i++) {
        given_option item = option_item(o, i);
        TRY(option_read_map(&item, rows, &order[i]));
        if (!order[i].column) return OPTION_MISSING(o->reader, "column_name");
    }
    return UPW_OK;
}
