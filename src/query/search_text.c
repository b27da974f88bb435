#include "base/hash.h"
#include "indexing/builds.h"
#include "query/search.h"
#include "query/search_text_filter.h"

/* Zeroed is safe to free. */
typedef struct matching {
    index_defs defs; /* One for each column, without a name if none is declared. */
    VEC(text_column) columns;
    VEC(text_node) nodes;
    text_query *query;
    text_segment *segments;
    text_part_list *tilings; /* For each view, one for each column. */
    VEC(built_index *) held;
    VEC(text_part *) parts; /* What the tilings point into. */
    uint64_t *statistics;
} matching;

static void matching_free(matching *m) {
    for (size_t i = 0; i < m->held.count; i++) built_index_unref(m->held.at[i]);
    mem_free(m->held.at);
    mem_free(m->parts.at);
    mem_free(m->statistics);
    mem_free(m->tilings);
    mem_free(m->segments);
    text_query_free(m->query);
    mem_free(m->nodes.at);
    mem_free(m->columns.at);
    mem_free(m->defs.at);
}

static upw_status add_column(matching *m, const catalog *c, size_t position, float boost,
                             upw_error *err) {
    const field *f = catalog_column(c, position);
    TRY(adopted_indexes_check(&c->adopted, UPW_INDEX_TEXT, f, err));
    if (!text_can_index(f))
        return FAIL(err, UPW_INVALID,
                    "column '%s' is %s, but a text search needs strings or lists of them", f->name,
                    field_type_name(f).text);
    if (index_defs_find(&m->defs, UPW_INDEX_TEXT, position))
        return FAIL(err, UPW_INVALID, "column '%s' is named twice in the text search", f->name);
    if (!(boost >= 0) || isinf(boost))
        return FAIL(err, UPW_INVALID, "the boost of column '%s' must be finite and not negative",
                    f->name);
    const index_def *declared = index_defs_find(&c->indexes, UPW_INDEX_TEXT, position);
    index_def def = declared ? *declared : (index_def){.type = UPW_INDEX_TEXT, .column = position};
    if (!declared) TRY(index_def_complete(&def, f, err));
    text_column described = {f->name, def.text, boost};
    TRY(VEC_PUSH(m->defs, def, err));
    return VEC_PUSH(m->columns, described, err);
}

static upw_status add_default_columns(matching *m, const catalog *c, upw_error *err) {
    TRY(adopted_indexes_check(&c->adopted, UPW_INDEX_TEXT, NULL, err));
    for (size_t i = 0; i < catalog_column_count(c); i++)
        if (index_defs_find(&c->indexes, UPW_INDEX_TEXT, i)) TRY(add_column(m, c, i, 0, err));
    if (m->defs.count) return UPW_OK;
    for (size_t i = 0; i < catalog_column_count(c); i++)
        if (type_is_string(catalog_column(c, i)->type)) TRY(add_column(m, c, i, 0, err));
    if (m->defs.count) return UPW_OK;
    return FAIL(err, UPW_INVALID, "the table has no string column to search");
}

static upw_status add_search_columns(matching *m, const catalog *c, const upw_text_search *o,
                                     upw_error *err) {
    TRY(require_list(o->columns, o->column_count, "columns", err));
    if (o->column_count == 0) TRY(add_default_columns(m, c, err));
    for (size_t i = 0; i < o->column_count; i++) {
        size_t position;
        TRY(resolve_column(c, o->columns[i], &position, err));
        TRY(add_column(m, c, position, o->boosts ? o->boosts[i] : 0, err));
    }
    return UPW_OK;
}

static upw_status check_clause(const upw_text_clause *c, upw_error *err) {
    TRY(require_list(c->clauses, c->clause_count, "clauses", err));
    if (!c->words == !c->clause_count)
        return FAIL(err, UPW_INVALID, "a text search or clause needs either words or clauses");
    if (!c->words && (c->column || c->match_all || c->literal || c->fuzziness))
        return FAIL(err, UPW_INVALID, "the options of words go on the clause that has the words");
    if ((unsigned)c->occur > UPW_MUST_NOT)
        return FAIL(err, UPW_INVALID, "a clause's `occur` is %u, which is no upw_occur", c->occur);
    if (!(c->boost >= 0) || isinf(c->boost))
        return FAIL(err, UPW_INVALID, "a clause's boost must be finite and not negative");
    size_t excluded = 0;
    for (size_t i = 0; i < c->clause_count; i++) excluded += c->clauses[i].occur == UPW_MUST_NOT;
    if (c->words || excluded < c->clause_count) return UPW_OK;
    return FAIL(err, UPW_INVALID, "a list of clauses needs one that a row should or must match");
}

static upw_status add_nodes(matching *m, const upw_text_clause *c, bool operators, unsigned depth,
                            upw_error *err) {
    if (depth > TEXT_MAX_QUERY_NESTING || m->nodes.count > TEXT_MAX_QUERY_TERMS)
        return FAIL(err, UPW_LIMIT, "a text search has at most %d clauses, nested %d deep",
                    TEXT_MAX_QUERY_TERMS, TEXT_MAX_QUERY_NESTING);
    TRY(check_clause(c, err));
    text_node node = {c, .syntax = text_syntax_of(c->literal, operators)};
    TRY(VEC_PUSH(m->nodes, node, err));
    for (size_t i = 0; i < c->clause_count; i++)
        TRY(add_nodes(m, &c->clauses[i], operators, depth + 1, err));
    return UPW_OK;
}

static upw_status place_column(matching *m, const catalog *c, text_node *node, upw_error *err) {
    size_t position;
    TRY(resolve_column(c, node->clause->column, &position, err));
    const index_def *known = index_defs_find(&m->defs, UPW_INDEX_TEXT, position);
    node->column = known ? (size_t)(known - m->defs.at) : m->defs.count;
    return known ? UPW_OK : add_column(m, c, position, 0, err);
}

static upw_status combine(matching *m, const catalog *c, const upw_text_search *o, upw_error *err) {
    upw_text_clause root = {.words = o->words,
                            .match_all = o->match_all,
                            .literal = o->literal,
                            .fuzziness = o->fuzziness,
                            .clauses = o->clauses,
                            .clause_count = o->clause_count};
    TRY(add_nodes(m, &root, o->operators, 0, err));
    bool uses_defaults = false;
    for (size_t i = 0; i < m->nodes.count; i++)
        uses_defaults |= m->nodes.at[i].clause->words && !m->nodes.at[i].clause->column;
    if (uses_defaults) TRY(add_search_columns(m, c, o, err));
    size_t default_count = m->columns.count;
    for (size_t i = 0; i < m->nodes.count; i++)
        if (m->nodes.at[i].clause->column) TRY(place_column(m, c, &m->nodes.at[i], err));
    return text_query_combine(m->nodes.at, m->columns.at, m->columns.count, default_count,
                              &m->query, err);
}

static upw_status parse(matching *m, const catalog *c, const upw_text_search *o, upw_error *err) {
    if (o->clause_count) return combine(m, c, o, err);
    if (!o->words) return FAIL(err, UPW_INVALID, "`words` is NULL");
    TRY(add_search_columns(m, c, o, err));
    text_query_options options = {o->match_all, text_syntax_of(o->literal, o->operators),
                                  o->fuzziness};
    return text_query_parse(slice_of_text(o->words), m->columns.at, m->columns.count, &options,
                            &m->query, err);
}

static upw_status open_segments(matching *m, search_filter *filter, unsigned threads,
                                upw_error *err) {
    size_t views = filter->snapshot->views.count, columns = m->defs.count;
    TRY(ALLOC(m->segments, views, err));
    TRY(NEW(m->tilings, views * columns, err));
    TRY(VEC_RESERVE(m->held, views * columns, err));
    for (size_t c = 0; c < columns; c++)
        TRY(indexes_open_all(filter->snapshot, &m->defs.at[c], err));
    for (size_t i = 0; i < views; i++) {
        const view *v = &filter->snapshot->views.at[i];
        text_part_list *tilings = m->tilings + i * columns;
        m->segments[i] = (text_segment){view_mask(v), tilings};
        for (size_t c = 0; c < columns && view_live_rows(v); c++) {
            built_index *index;
            TRY(indexes_cover(v, &m->defs.at[c], threads, &index, err));
            if (!index) continue;
            m->held.at[m->held.count++] = index;
            tilings[c].count = index->part_count;
            for (size_t p = 0; p < index->part_count; p++)
                TRY(VEC_PUSH(m->parts, index->parts[p]->text, err));
            if (filter->traces) filter->traces[i].text_parts += index->part_count;
        }
    }
    for (size_t i = 0, at = 0; at < m->parts.count; at += m->tilings[i++].count)
        m->tilings[i].parts = m->parts.at + at;
    return UPW_OK;
}

/* Another column may hold the same terms, so the columns' ids count too. */
static uint64_t fingerprint(const matching *m) {
    uint64_t hash = text_query_fingerprint(m->query);
    for (size_t i = 0; i < m->defs.count; i++)
        hash = hash_bytes(&m->defs.at[i].field_id, sizeof m->defs.at[i].field_id, hash);
    return hash;
}

static upw_status add_up(matching *m, const shared_statistics *given, upw_error *err) {
    size_t count = text_statistics_count(m->query);
    uint64_t wanted = fingerprint(m);
    if (!given->count)
        return FAIL(err, UPW_INVALID,
                    "a part of a text search needs what upw_text_statistics gave in every scope");
    TRY(NEW(m->statistics, count, err));
    for (size_t at = 0; at < given->count; at += count + 1) {
        if (given->at[at] != wanted || given->count - at <= count)
            return FAIL(
                err, UPW_CONFLICT,
                "the statistics are of another search, or the text index has changed since");
        for (size_t i = 0; i < count; i++) m->statistics[i] += given->at[at + 1 + i];
    }
    text_query_use_statistics(m->query, m->statistics);
    return UPW_OK;
}

upw_status matches_count(search_filter *filter, const upw_text_search *options, unsigned threads,
                         uint64_t **out, size_t *count, upw_error *err) {
    upw_status rc;
    matching m = {0};
    CHECK(parse(&m, filter->snapshot->catalog, options, err));
    CHECK(open_segments(&m, filter, threads, err));
    CHECK(ALLOC(m.statistics, 1 + text_statistics_count(m.query), err));
    m.statistics[0] = fingerprint(&m);
    CHECK(
        text_statistics(m.query, m.segments, filter->snapshot->views.count, m.statistics + 1, err));
    *count = 1 + text_statistics_count(m.query);
    *out = m.statistics;
    m.statistics = NULL;
done:
    matching_free(&m);
    return rc;
}

upw_status matches_find(search_filter *filter, const upw_text_search *options,
                        const search_means *means, top_hits *top, upw_error *err) {
    upw_status rc;
    matching m = {0};
    CHECK(parse(&m, filter->snapshot->catalog, options, err));
    if (means->statistics) CHECK(add_up(&m, means->statistics, err));
    if (top->k == 0) goto done;
    CHECK(open_segments(&m, filter, means->threads, err));
    CHECK(text_search_filtered(m.query, m.segments, filter, top, err));
    rc = top_hits_sort_interruptibly(top, err);
done:
    matching_free(&m);
    return rc;
}
