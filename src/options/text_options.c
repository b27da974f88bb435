/* A text search: a plain string, or one of LanceDB's structured queries, which become clauses.
 *
 *     {"query": "red shoes", "columns": ["title"]}
 *     {"query": {"boolean": {"must": [{"match": {"terms": "red", "column": "title"}}]}}} */
#include <stdio.h>

#include "index/text/text.h"
#include "options/tables.h"

enum { LANCE_MAX_EXPANSIONS = 50, MAX_CLAUSES = TEXT_MAX_QUERY_TERMS };

static option_read read_clause;

/* One structured query, with all the members that any kind has. */
typedef struct named_clause {
    upw_text_clause clause;
    uint64_t max_expansions;
    uint32_t slop;
    int joined_by; /* 0 for OR, 1 for AND. */
    const char *const *columns;
    size_t column_count;
    const upw_value *boosts, *matches, *lists[UPW_MUST_NOT + 1];
} named_clause;

static upw_status new_clauses(option_reader *r, upw_text_clause *parent, size_t count,
                              upw_text_clause **out) {
    if (count > MAX_CLAUSES - r->clause_count)
        return FAIL(r->err, UPW_LIMIT, "a text search has at most %d clauses", MAX_CLAUSES);
    r->clause_count += count;
    TRY(OPTIONS_NEW(r, *out, count));
    parent->clauses = *out;
    parent->clause_count = count;
    return UPW_OK;
}

/* The words as one phrase, in the syntax of a search with operators. */
static upw_status quote(option_reader *r, const char **words, uint32_t slop) {
    size_t size = strlen(*words), room = size + sizeof "\"\"~4294967295";
    char *quoted;
    TRY(OPTIONS_NEW(r, quoted, room));
    memcpy(quoted + 1, *words, size);
    for (size_t i = 0, mark; i < size; i++)
        if ((mark = text_quote_size(slice_of(*words + i, size - i))))
            memset(quoted + 1 + i, ' ', mark);
    quoted[0] = '"';
    snprintf(quoted + 1 + size, room - 1 - size, "\"~%u", slop);
    *words = quoted;
    return UPW_OK;
}

/* In the structs a boost of 0 means 1. */
static upw_status boost_of(const given_option *o, float *out) {
    if (option_float(o, out) == UPW_OK && *out > 0) return UPW_OK;
    return FAIL(o->reader->err, UPW_INVALID, "a boost must be a number above 0");
}

static upw_status read_boost(const given_option *o) {
    return boost_of(o, option_member(o));
}

static upw_status read_fuzziness(const given_option *o) {
    if (o->value->kind != UPW_NULL) return read_number(o);
    return FAIL(o->reader->err, UPW_UNSUPPORTED,
                "a 'fuzziness' of null, which goes by each word's length, is not supported; give "
                "0, 1 or 2");
}

/* Keeps the list, to be read once the other members are known. */
static upw_status read_later(const given_option *o) {
    size_t count;
    *(const upw_value **)option_member(o) = o->value;
    return option_list(o, &count);
}

#define TARGET named_clause
#define WORD_OPTIONS                                                                               \
    CHOICE("operator", joined_by, "or|and"),                                                       \
        {"fuzziness", read_fuzziness, MEMBER(clause.fuzziness), .null_matters = true},             \
        NUMBER("max_expansions", max_expansions), ONLY("prefix_length", "0"),                      \
        ONLY("document_granularity", "row")

static upw_status read_members(const given_option *o, const option *rows, named_clause *out) {
    *out = (named_clause){.max_expansions = LANCE_MAX_EXPANSIONS};
    TRY(option_read_map(o, rows, out));
    out->clause.match_all = out->joined_by == 1;
    /* A fuzzy word stands for every term that is near. Clients always send their default limit. */
    if (!out->clause.fuzziness || out->max_expansions == LANCE_MAX_EXPANSIONS) return UPW_OK;
    return FAIL(o->reader->err, UPW_UNSUPPORTED, "the option 'max_expansions' is not supported");
}

/* In each of these the target is the upw_text_clause to fill. */
static upw_status read_match(const given_option *o) {
    static const option rows[] = {
        TEXT("terms", clause.words),
        TEXT("column", clause.column),
        READ_BY("boost", read_boost, clause.boost),
        WORD_OPTIONS,
        {0},
    };
    named_clause given;
    TRY(read_members(o, rows, &given));
    given.clause.literal = true;
    *(upw_text_clause *)o->target = given.clause;
    return given.clause.words ? UPW_OK : OPTION_MISSING(o->reader, "terms");
}

static upw_status read_phrase(const given_option *o) {
    static const option rows[] = {
        TEXT("terms", clause.words),
        TEXT("column", clause.column),
        NUMBER("slop", slop),
        ONLY("document_granularity", "row"),
        {0},
    };
    named_clause given;
    TRY(read_members(o, rows, &given));
    if (!given.clause.words) return OPTION_MISSING(o->reader, "terms");
    /* LanceDB's clients send the string `"a b" "c d"` as a phrase without its outer quotes. */
    if (!given.clause.column && !given.slop && strchr(given.clause.words, '"')) {
        char *whole;
        const char *inner = given.clause.words;
        TRY(OPTIONS_NEW(o->reader, whole, strlen(inner) + sizeof "\"\""));
        stpcpy(stpcpy(stpcpy(whole, *inner == '"' ? "" : "\""), inner), *inner == '"' ? "" : "\"");
        *(upw_text_clause *)o->target = (upw_text_clause){.words = whole, .literal = true};
        return UPW_OK;
    }
    TRY(quote(o->reader, &given.clause.words, given.slop));
    *(upw_text_clause *)o->target = given.clause;
    return UPW_OK;
}

static upw_status read_multi_match(const given_option *o) {
    static const option rows[] = {
        TEXT("query", clause.words),
        PAIR("columns", read_texts, columns, column_count),
        READ_BY("boost|boosts", read_later, boosts),
        /* Since LanceDB 0.41 each column has a match of its own, and the rest is a summary. */
        READ_BY("match_queries", read_later, matches),
        WORD_OPTIONS,
        {0},
    };
    option_reader *r = o->reader;
    named_clause given;
    TRY(read_members(o, rows, &given));
    size_t count = given.matches ? given.matches->as.list.count : given.column_count;
    if (!given.matches && !given.clause.words) return OPTION_MISSING(r, "query");
    if (count == 0) return FAIL(r->err, UPW_INVALID, "'%s' needs at least one column", o->name);
    if (!given.matches && given.boosts && given.boosts->as.list.count != count)
        return FAIL(r->err, UPW_INVALID, "there must be one boost for each column");
    upw_text_clause *each;
    TRY(new_clauses(r, o->target, count, &each));
    for (size_t i = 0; given.matches && i < count; i++)
        TRY(read_match(
            &(given_option){r, NULL, "match_queries", &given.matches->as.list.items[i], &each[i]}));
    for (size_t i = 0; !given.matches && i < count; i++) {
        each[i] = given.clause;
        each[i].literal = true;
        each[i].column = given.columns[i];
        if (given.boosts)
            TRY(boost_of(&(given_option){r, NULL, "boost", &given.boosts->as.list.items[i]},
                         &each[i].boost));
    }
    return UPW_OK;
}

static upw_status read_boolean(const given_option *o) {
    static const option rows[] = {
        [UPW_SHOULD] = READ_BY("should", read_later, lists[UPW_SHOULD]),
        [UPW_MUST] = READ_BY("must", read_later, lists[UPW_MUST]),
        [UPW_MUST_NOT] = READ_BY("must_not", read_later, lists[UPW_MUST_NOT]),
        {0},
    };
    named_clause given;
    size_t count = 0;
    TRY(read_members(o, rows, &given));
    for (upw_occur occur = 0; occur <= UPW_MUST_NOT; occur++)
        count += given.lists[occur] ? given.lists[occur]->as.list.count : 0;
    upw_text_clause *next;
    TRY(new_clauses(o->reader, o->target, count, &next));
    for (upw_occur occur = 0; occur <= UPW_MUST_NOT; occur++) {
        const upw_value *list = given.lists[occur];
        for (size_t i = 0; list && i < list->as.list.count; i++, next++) {
            TRY(read_clause(&(given_option){o->reader, NULL, rows[occur].names,
                                            &list->as.list.items[i], next}));
            next->occur = occur;
        }
    }
    return UPW_OK;
}
#undef TARGET

static upw_status refuse_kind(const given_option *o) {
    return FAIL(o->reader->err, UPW_UNSUPPORTED, "a text query of the kind '%s' is not supported",
                o->name);
}

static upw_status read_clause(const given_option *o) {
    static const option kinds[] = {
        {"match", read_match},
        {"phrase", read_phrase},
        {"multi_match", read_multi_match},
        {"boolean", read_boolean},
        {"boost|combined_fields", refuse_kind},
        {0},
    };
    if (o->value->kind != UPW_MAP || o->value->as.list.count != 2)
        return OPTION_MUST_BE(o, "a text query: an object with one member, its kind");
    if (o->reader->depth > TEXT_MAX_QUERY_NESTING * 2)
        return FAIL(o->reader->err, UPW_LIMIT, "a text query nests at most %d deep",
                    TEXT_MAX_QUERY_NESTING);
    return option_read_map(o, kinds, o->target);
}

/* ---- The whole search ---- */

typedef struct named_search {
    upw_text_search search;
    upw_text_clause root;
    bool as_phrase, is_boolean;
} named_search;

static upw_status read_query(const given_option *o) {
    named_search *s = o->target;
    if (o->value->kind == UPW_TEXT) return option_text(o, &s->search.words);
    TRY(read_clause(&(given_option){o->reader, NULL, o->name, o->value, &s->root}));
    const upw_value *kind = o->value->as.list.items;
    s->is_boolean =
        option_word_index(slice_of(kind->as.bytes.data, kind->as.bytes.size), "boolean") == 0;
    return UPW_OK;
}

static bool searches_column(const upw_text_clause *c, const char *name) {
    for (size_t i = 0; i < c->clause_count; i++)
        if (searches_column(&c->clauses[i], name)) return true;
    return c->words && (!c->column || strcmp(c->column, name) == 0);
}

static bool differ_only_by_column(const upw_text_clause *matches, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const upw_text_clause *c = &matches[i];
        if (!c->column || strcmp(c->words, matches->words) != 0 ||
            c->match_all != matches->match_all || c->fuzziness != matches->fuzziness)
            return false;
    }
    return count > 0;
}

/* The scores of clauses add up. Given as words and columns instead, a match in columns that LanceDB
 * has indexed scores as it does there, by the best column. */
static upw_status search_columns(option_reader *r, const upw_text_clause *matches, size_t count,
                                 upw_text_search *out) {
    const char **columns;
    float *boosts;
    TRY(OPTIONS_NEW(r, columns, count));
    TRY(OPTIONS_NEW(r, boosts, count));
    for (size_t i = 0; i < count; i++) {
        columns[i] = matches[i].column;
        boosts[i] = matches[i].boost;
    }
    *out = (upw_text_search){.struct_size = sizeof *out,
                             .words = matches->words,
                             .columns = columns,
                             .column_count = count,
                             .boosts = boosts,
                             .match_all = matches->match_all,
                             .literal = true,
                             .fuzziness = matches->fuzziness};
    return UPW_OK;
}

static upw_status finish_structured(option_reader *r, named_search *s) {
    upw_text_search *search = &s->search;
    upw_text_clause *root = &s->root;
    bool is_phrase = root->words && !root->literal;
    if (search->operators || (s->as_phrase && !is_phrase))
        return FAIL(r->err, UPW_UNSUPPORTED,
                    "%s applies to a plain string, not to a structured text query",
                    search->operators ? "'operators'" : "'phrase_query'");
    if (search->column_count > MAX_CLAUSES)
        return FAIL(r->err, UPW_LIMIT, "a text search has at most %d columns", MAX_CLAUSES);
    for (size_t i = 0; i < search->column_count; i++)
        if (!searches_column(root, search->columns[i]))
            return FAIL(r->err, UPW_INVALID,
                        "a structured text query names its own columns; give no others");
    if (!s->is_boolean && differ_only_by_column(root->clauses, root->clause_count))
        return search_columns(r, root->clauses, root->clause_count, search);
    search->clauses = root;
    search->clause_count = 1;
    /* LanceDB's clients send a plain string as a match without a column. Otherwise only phrases are
     * not literal, and their slop is an operator. */
    bool is_plain = root->literal && !root->column;
    if (is_plain) root->literal = false;
    search->operators = !is_plain;
    return UPW_OK;
}

static upw_status finish_search(option_reader *r, void *target) {
    named_search *s = target;
    if (s->root.words || s->root.clauses) return finish_structured(r, s);
    if (!s->search.words) return OPTION_MISSING(r, "query");
    s->search.operators |= s->as_phrase;
    return s->as_phrase ? quote(r, &s->search.words, 0) : UPW_OK;
}

#define TARGET named_search
static const option search_rows[] = {
    READ_BY("query", read_query, root),
    PAIR("columns", read_texts, search.columns, search.column_count),
    FLAG("operators", search.operators),
    FLAG("phrase_query", as_phrase),
    FLAG("inferred", search.inferred),
    {0},
};
const option_table text_search_options = {"upw_text_search", search_rows, sizeof(TARGET),
                                          &(const TARGET){{sizeof(upw_text_search)}},
                                          finish_search};
