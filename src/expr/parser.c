#include "expr/parser.h"

#include <stdio.h>

#include "expr/convert.h"

upw_status sql_advance(sql_parser *p) {
    upw_status rc = sql_next_token(p->token.end, &p->token, p->b->err);
    if (rc != UPW_OK) p->b->position = sql_position(p);
    return rc;
}

sql_token sql_peek(const sql_parser *p) {
    sql_token next;
    return sql_next_token(p->token.end, &next, NULL) == UPW_OK ? next : (sql_token){0};
}

void sql_set_unexpected(sql_parser *p, const char *expected) {
    p->b->position = sql_position(p);
    const char *quote = p->token.kind == SQL_STRING ? "" : "'";
    if (p->token.kind == SQL_END)
        error_set(p->b->err, UPW_INVALID, "expected %s, found the end", expected);
    else
        error_set(p->b->err, UPW_INVALID, "expected %s, found %s%.*s%s", expected, quote,
                  quoted_size(sql_token_text(&p->token)), p->token.start, quote);
}

upw_status sql_expect(sql_parser *p, const char *word) {
    if (strcmp(p->token.word, word) == 0) return sql_advance(p);
    char quoted[sizeof p->token.word + 2];
    snprintf(quoted, sizeof quoted, "'%s'", word);
    return FAIL_EXPECTED(p, quoted);
}

upw_status sql_parse_list(sql_parser *p, const char *closing, term_list *out) {
    for (bool more = strcmp(p->token.word, closing) != 0; more;) {
        term *item;
        TRY(sql_parse_nested(p, LEVEL_OR, &item));
        TRY(term_list_push(p->b, out, item));
        more = AT(p, ",");
        if (more) TRY(sql_advance(p));
    }
    return sql_expect(p, closing);
}

static upw_status parse_level(sql_parser *p, sql_level level, term **out);

/* Each of these is given the left operand in `t`, with its operator next, and leaves the result
 * there. */

/* A whole chain at once, so that its length adds no depth. */
static upw_status parse_junction(sql_parser *p, term **t) {
    bool is_and = AT(p, "and");
    uint32_t position = sql_position(p);
    term_list args = {0};
    for (;;) {
        TRY(bind_condition(binder_at(p, (*t)->position), t));
        TRY(term_list_push(p->b, &args, *t));
        if (is_and ? !AT(p, "and") : !AT(p, "or")) break;
        TRY(sql_advance(p));
        TRY(parse_level(p, is_and ? LEVEL_NOT : LEVEL_AND, t));
    }
    return bind_junction(binder_at(p, position), is_and ? OP_AND : OP_OR, args.at, args.count, t);
}

static upw_status parse_is(sql_parser *p, term **t) {
    uint32_t position = sql_position(p);
    TRY(sql_advance(p));
    bool negated = AT(p, "not");
    if (negated) TRY(sql_advance(p));
    if (AT(p, "distinct")) {
        term *other;
        TRY(sql_advance(p));
        TRY(sql_expect(p, "from"));
        TRY(parse_level(p, LEVEL_COMPARE, &other));
        TRY(bind_not_distinct(binder_at(p, position), *t, other, t));
        return negated ? UPW_OK : bind_not(p->b, *t, t);
    }
    bool tests_null = AT(p, "null") || AT(p, "unknown");
    if (!tests_null && !AT(p, "true") && !AT(p, "false"))
        return FAIL_EXPECTED(p, "NULL, TRUE, FALSE or DISTINCT FROM");
    binder *b = binder_at(p, position);
    if (AT(p, "false")) TRY(bind_not(b, *t, t));
    TRY(bind_is(b, tests_null ? OP_IS_NULL : OP_IS_TRUE, *t, t));
    if (negated) TRY(bind_not(b, *t, t));
    return sql_advance(p);
}

static upw_status parse_comparison(sql_parser *p, term **t) {
    unsigned when = AT(p, "!=") ? WHEN_LESS | WHEN_GREATER : 0;
    for (const char *c = p->token.word; !AT(p, "!=") && *c; c++)
        when |= *c == '<' ? WHEN_LESS : *c == '>' ? WHEN_GREATER : WHEN_EQUAL;
    uint32_t position = sql_position(p);
    term *right;
    TRY(sql_advance(p));
    TRY(parse_level(p, LEVEL_MATCH, &right));
    return bind_compare(binder_at(p, position), when, *t, right, t);
}

static size_t list_depth(const field *f) {
    return kind_of(f) == KIND_LIST ? 1 + list_depth(f->children) : 0;
}

/* In x IN (?), a constant list stands for its items, unless x is such a list itself. So it does in
 * x IN ? and x IN [1, 2]. */
static upw_status parse_in(sql_parser *p, uint32_t position, term **t) {
    term_list written = {0}, items = {0};
    TRY(sql_advance(p));
    bool bare = p->token.kind == SQL_PARAMETER || AT(p, "[");
    if (bare) {
        term *list;
        TRY(sql_parse_nested(p, LEVEL_SIGN, &list));
        TRY(term_list_push(p->b, &written, list));
    } else {
        TRY(sql_expect(p, "("));
        TRY(sql_parse_list(p, ")", &written));
    }
    binder *b = binder_at(p, position);
    const term *only = written.count == 1 ? written.at[0] : NULL;
    if (only && only->op == OP_CONSTANT && !term_is_null(only) && term_kind(only) == KIND_LIST &&
        (bare || list_depth(only->type) > list_depth((*t)->type)))
        TRY(constant_items(b, only, &items));
    else
        items = written;
    if (!items.count) return bind_constant(b, plain_type(TYPE_BOOL), (datum){0}, t);
    return bind_in(b, *t, items.at, items.count, t);
}

static upw_status parse_between(sql_parser *p, uint32_t position, term **t) {
    term *ends[2];
    TRY(sql_advance(p));
    TRY(parse_level(p, LEVEL_OTHER, &ends[0]));
    TRY(sql_expect(p, "and"));
    TRY(parse_level(p, LEVEL_OTHER, &ends[1]));
    binder *b = binder_at(p, position);
    TRY(bind_compare(b, WHEN_GREATER | WHEN_EQUAL, *t, ends[0], &ends[0]));
    TRY(bind_compare(b, WHEN_LESS | WHEN_EQUAL, *t, ends[1], &ends[1]));
    return bind_junction(b, OP_AND, ends, 2, t);
}

static upw_status parse_like(sql_parser *p, uint32_t position, term **t) {
    bool any_case = AT(p, "ilike");
    term *pattern, *escape = NULL;
    TRY(sql_advance(p));
    TRY(parse_level(p, LEVEL_OTHER, &pattern));
    if (AT(p, "escape")) {
        TRY(sql_advance(p));
        TRY(parse_level(p, LEVEL_OTHER, &escape));
    }
    return bind_like(binder_at(p, position), *t, pattern, escape, any_case, t);
}

static upw_status parse_match(sql_parser *p, term **t) {
    uint32_t position = sql_position(p);
    bool negated = AT(p, "not");
    if (negated) TRY(sql_advance(p));
    if (AT(p, "in"))
        TRY(parse_in(p, position, t));
    else if (AT(p, "between"))
        TRY(parse_between(p, position, t));
    else if (AT(p, "like") || AT(p, "ilike"))
        TRY(parse_like(p, position, t));
    else
        return FAIL_EXPECTED(p, "IN, BETWEEN, LIKE or ILIKE");
    return negated ? bind_not(p->b, *t, t) : UPW_OK;
}

/* ~, ~*, !~ and !~* */
static upw_status parse_regex(sql_parser *p, term **t) {
    bool negated = p->token.word[0] == '!', any_case = strchr(p->token.word, '*');
    uint32_t position = sql_position(p);
    term *args[3] = {*t};
    TRY(sql_advance(p));
    TRY(parse_level(p, LEVEL_ADD, &args[1]));
    binder *b = binder_at(p, position);
    TRY(bind_text(b, slice_of_text(any_case ? "i" : ""), &args[2]));
    TRY(bind_function(b, "regexp_like", args, 3, t));
    return negated ? bind_not(b, *t, t) : UPW_OK;
}

static upw_status parse_binary(sql_parser *p, sql_level level, term **t) {
    char op = p->token.word[0];
    bool joins = AT(p, "||");
    uint32_t position = sql_position(p);
    term *args[2] = {*t};
    TRY(sql_advance(p));
    TRY(parse_level(p, level + 1, &args[1]));
    binder *b = binder_at(p, position);
    return joins ? bind_function(b, "||", args, 2, t) : bind_arithmetic(b, op, *t, args[1], t);
}

/* The level of the operator that comes next, or -1 if none does. */
static int next_level(const sql_parser *p) {
    if (p->token.kind == SQL_WORD) {
        if (AT(p, "or")) return LEVEL_OR;
        if (AT(p, "and")) return LEVEL_AND;
        if (AT(p, "is")) return LEVEL_IS;
        bool matches =
            AT(p, "not") || AT(p, "in") || AT(p, "between") || AT(p, "like") || AT(p, "ilike");
        return matches ? LEVEL_MATCH : -1;
    }
    switch (p->token.word[0]) {
    case '<':
    case '>': return AT(p, "<<") || AT(p, ">>") ? LEVEL_OTHER : LEVEL_COMPARE;
    case '=': return LEVEL_COMPARE;
    case '!': return AT(p, "!=") ? LEVEL_COMPARE : LEVEL_OTHER;
    case '|':
    case '&':
    case '~': return LEVEL_OTHER;
    case '+':
    case '-': return LEVEL_ADD;
    case '*':
    case '/':
    case '%': return LEVEL_MULTIPLY;
    default: return -1;
    }
}

static upw_status parse_operator(sql_parser *p, sql_level level, term **t) {
    switch (level) {
    case LEVEL_OR:
    case LEVEL_AND: return parse_junction(p, t);
    case LEVEL_IS: return parse_is(p, t);
    case LEVEL_COMPARE: return parse_comparison(p, t);
    case LEVEL_MATCH: return parse_match(p, t);
    default: return strchr(p->token.word, '~') ? parse_regex(p, t) : parse_binary(p, level, t);
    }
}

static upw_status parse_prefixed(sql_parser *p, term **out) {
    bool negates = AT(p, "not"), minus = AT(p, "-");
    if (!negates && !minus && !AT(p, "+")) return sql_parse_operand(p, out);
    uint32_t position = sql_position(p);
    TRY(sql_advance(p));
    if (minus && p->token.kind == SQL_NUMBER && sql_peek(p).word[0] != ':') {
        TRY(bind_number(binder_at(p, position), sql_token_text(&p->token), true, out));
        return sql_advance(p);
    }
    TRY(sql_parse_nested(p, negates ? LEVEL_NOT : LEVEL_SIGN, out));
    binder *b = binder_at(p, position);
    if (negates) return bind_not(b, *out, out);
    return minus ? bind_negate(b, *out, out) : UPW_OK;
}

static upw_status parse_level(sql_parser *p, sql_level level, term **out) {
    TRY(parse_prefixed(p, out));
    for (int next; (next = next_level(p)) >= (int)level;)
        TRY(parse_operator(p, (sql_level)next, out));
    return UPW_OK;
}

upw_status sql_parse_nested(sql_parser *p, sql_level level, term **out) {
    if (++p->nesting > UPW_MAX_FILTER_NESTING)
        return FAIL(binder_at(p, sql_position(p))->err, UPW_LIMIT,
                    "the expression is nested more than %d deep", UPW_MAX_FILTER_NESTING);
    TRY(parse_level(p, level, out));
    p->nesting--;
    return UPW_OK;
}

upw_status sql_parse(binder *b, term **out) {
    size_t params = b->input->param_count;
    sql_parser p = {.b = b, .token.end = b->input->text};
    expr_series *series = b->input->series;
    if (series) {
        if (!series->used) TRY(NEW(series->used, bit_bytes(params), b->err));
        p.params_used = series->used;
        p.unnumbered_params = series->unnumbered;
    } else {
        TRY(TAKE(b->memory, p.params_used, bit_bytes(params), b->err));
        memset(p.params_used, 0, bit_bytes(params));
    }
    TRY(sql_advance(&p));
    TRY(parse_level(&p, LEVEL_OR, out));
    if (p.token.kind != SQL_END) return FAIL_EXPECTED(&p, "an operator or the end");
    if (series) series->unnumbered = p.unnumbered_params;
    for (size_t i = 0; i < params && !series; i++)
        if (!bit_get(p.params_used, i))
            return REFUSE(binder_at(&p, sql_position(&p)), "parameter %zu of %zu is never used",
                          i + 1, params);
    return term_check_usable(binder_at(&p, (*out)->position), *out);
}
