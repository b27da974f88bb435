/* Reads the grammar of json_path.h, by recursive descent. */
#include "arrow/number.h"
#include "expr/convert.h"
#include "expr/json_path.h"
#include "expr/term.h"

typedef struct path_parser {
    slice text;
    size_t at;
    unsigned depth;   /* Of brackets. */
    unsigned filters; /* How many "?(" are open, in which "@" has a meaning. */
    scratch *memory;
    jsonb_coder coder;
    upw_error *err;
} path_parser;

static upw_status expected(const path_parser *p, const char *what) {
    return FAIL(p->err, UPW_INVALID, "in the JSON path '%.*s', expected %s at byte %zu",
                quoted_size(p->text), (const char *)p->text.data, what, p->at + 1);
}

static bool is_at(const path_parser *p, const char *characters) {
    return p->at < p->text.size && p->text.data[p->at] && strchr(characters, p->text.data[p->at]);
}

static slice take_run(path_parser *p, const char *characters) {
    size_t first = p->at;
    while (is_at(p, characters)) p->at++;
    return slice_of(p->text.data + first, p->at - first);
}

static void skip_space(path_parser *p) {
    take_run(p, " \t\r\n");
}

/* Takes a symbol or a lower-case word in any case, and any spaces before it. */
static bool take(path_parser *p, const char *token) {
    size_t size = strlen(token);
    skip_space(p);
    if (size > p->text.size - p->at || !text_is_word(slice_of(p->text.data + p->at, size), token))
        return false;
    p->at += size;
    return true;
}

static upw_status take_zeroed(path_parser *p, size_t size, void *pointer) {
    void *room;
    TRY(scratch_take(p->memory, 1, size, &room, p->err));
    memcpy(pointer, &room, sizeof room);
    memset(room, 0, size);
    return UPW_OK;
}
#define MAKE(p, pointer) take_zeroed(p, sizeof *(pointer), &(pointer))

static upw_status new_path(path_parser *p, path_kind kind, json_path **out) {
    TRY(MAKE(p, *out));
    (*out)->kind = kind;
    return UPW_OK;
}

/* ---- Scalars and names ---- */

static upw_status keep_scalar(path_parser *p, slice json, jsonb_value *out) {
    slice document;
    upw_status rc = jsonb_parse(&p->coder, json, &document, p->err);
    if (rc == UPW_INVALID) return expected(p, "a JSON string, number, true, false or null to end");
    TRY(rc);
    uint8_t *kept;
    TRY(TAKE(p->memory, kept, document.size, p->err));
    return jsonb_open(slice_of(memcpy(kept, document.data, document.size), document.size), out,
                      p->err);
}

/* Moves up to one of those characters that no backslash escapes. */
static void skip_until(path_parser *p, const char *ends) {
    while (p->at < p->text.size && !is_at(p, ends))
        p->at += is_at(p, "\\") && p->at + 1 < p->text.size ? 2 : 1;
}

static upw_status parse_scalar(path_parser *p, jsonb_value *out) {
    size_t first = p->at;
    if (take(p, "\"")) {
        skip_until(p, "\"");
        if (!take(p, "\"")) return expected(p, "'\"'");
    } else if (!take(p, "null") && !take(p, "true") && !take(p, "false")) {
        take(p, "-");
        if (!take_run(p, "0123456789.").size) return expected(p, "a path or a value");
        if (take_run(p, "eE").size) take_run(p, "+-");
        take_run(p, "0123456789");
    }
    return keep_scalar(p, slice_of(p->text.data + first, p->at - first), out);
}

static upw_status parse_name(path_parser *p, slice *out) {
    jsonb_value string;
    if (is_at(p, "\"")) {
        TRY(parse_scalar(p, &string));
        *out = string.payload;
        return UPW_OK;
    }
    size_t first = p->at;
    skip_until(p, " ,.:{}[]()?@$|<>!=+-*/%\"'");
    *out = slice_of(p->text.data + first, p->at - first);
    if (!out->size) return expected(p, "a name");
    if (!memchr(out->data, '\\', out->size)) return UPW_OK;
    uint8_t *quoted; /* Its escapes are those of a string. */
    TRY(TAKE(p->memory, quoted, out->size + 2, p->err));
    quoted[0] = quoted[out->size + 1] = '"';
    memcpy(quoted + 1, out->data, out->size);
    TRY(keep_scalar(p, slice_of(quoted, out->size + 2), &string));
    *out = string.payload;
    return UPW_OK;
}

static upw_status parse_count(path_parser *p, int64_t *out) {
    bool negative = take(p, "-");
    if (!negative) take(p, "+");
    skip_space(p);
    upw_value n;
    if (!parse_integer(take_run(p, "0123456789"), &n) || n.as.uinteger > INT32_MAX)
        return expected(p, "an integer");
    *out = negative ? -n.as.integer : n.as.integer;
    return UPW_OK;
}

/* ---- Steps ---- */

static upw_status parse_index(path_parser *p, path_index *out) {
    *out = (path_index){.from_last = take(p, "last")};
    skip_space(p);
    return out->from_last && !is_at(p, "+-") ? UPW_OK : parse_count(p, &out->offset);
}

static upw_status parse_ranges(path_parser *p, path_range **link) {
    do {
        TRY(MAKE(p, *link));
        path_range *range = *link;
        TRY(parse_index(p, &range->first));
        range->last = range->first;
        if (take(p, "to")) TRY(parse_index(p, &range->last));
        link = &range->next;
    } while (take(p, ","));
    return UPW_OK;
}

static upw_status parse_brackets(path_parser *p, path_step *step) {
    if (take(p, "*")) {
        step->kind = TO_ALL_ITEMS;
    } else if (is_at(p, "\"")) {
        TRY(parse_name(p, &step->name));
    } else {
        step->kind = TO_ITEMS;
        TRY(parse_ranges(p, &step->ranges));
    }
    return take(p, "]") ? UPW_OK : expected(p, "']'");
}

static upw_status parse_depths(path_parser *p, path_step *step) {
    step->kind = TO_DEPTHS;
    step->greatest_depth = INT32_MAX;
    if (!take(p, "{")) return UPW_OK;
    TRY(parse_count(p, &step->min_depth));
    if (!take(p, "to"))
        step->greatest_depth = step->min_depth;
    else if (!take(p, "last"))
        TRY(parse_count(p, &step->greatest_depth));
    return take(p, "}") ? UPW_OK : expected(p, "'}'");
}

static upw_status parse_enclosed(path_parser *p, bool is_operand, json_path **out);

static upw_status parse_step(path_parser *p, path_step *step) {
    if (take(p, ".**")) return parse_depths(p, step);
    if (take(p, "[")) return parse_brackets(p, step);
    if (take(p, ".*")) {
        step->kind = TO_ALL_MEMBERS;
        return UPW_OK;
    }
    if (take(p, ".") || take(p, ":")) return parse_name(p, &step->name);
    take(p, "?");
    step->kind = TO_MATCHES;
    p->filters++;
    TRY(parse_enclosed(p, false, &step->condition));
    p->filters--;
    return UPW_OK;
}

static upw_status parse_steps(path_parser *p, path_step **link) {
    for (skip_space(p); is_at(p, ".:[?"); skip_space(p)) {
        TRY(MAKE(p, *link));
        TRY(parse_step(p, *link));
        link = &(*link)->next;
    }
    return UPW_OK;
}

/* ---- Expressions ---- */

static upw_status parse_operand(path_parser *p, json_path **out) {
    TRY(new_path(p, PATH_FROM_ROOT, out));
    if (take(p, "$")) return parse_steps(p, &(*out)->steps);
    if (p->filters && take(p, "@")) {
        (*out)->kind = PATH_FROM_CURRENT;
        return parse_steps(p, &(*out)->steps);
    }
    (*out)->kind = PATH_LITERAL;
    return parse_scalar(p, &(*out)->literal);
}

static upw_status parse_operator(path_parser *p, json_path *to) {
    static const struct {
        const char *token;
        unsigned when;
    } comparisons[] = {
        {"==", WHEN_EQUAL},
        {"!=", WHEN_LESS | WHEN_GREATER},
        {"<>", WHEN_LESS | WHEN_GREATER},
        {"<=", WHEN_LESS | WHEN_EQUAL},
        {">=", WHEN_GREATER | WHEN_EQUAL},
        {"<", WHEN_LESS},
        {">", WHEN_GREATER},
    };
    for (size_t i = 0; i < COUNT_OF(comparisons); i++) {
        to->when = comparisons[i].when;
        if (take(p, comparisons[i].token)) return UPW_OK;
    }
    to->kind = take(p, "starts with") ? PATH_STARTS_WITH : PATH_ARITHMETIC;
    if (to->kind == PATH_STARTS_WITH) return UPW_OK;
    if (!is_at(p, "+-*/%")) return expected(p, "an operator");
    to->symbol = (char)p->text.data[p->at++];
    return UPW_OK;
}

static upw_status parse_simple_condition(path_parser *p, json_path **out) {
    if (take(p, "exists")) {
        TRY(new_path(p, PATH_EXISTS, out));
        return parse_enclosed(p, true, &(*out)->operands);
    }
    if (is_at(p, "(")) return parse_enclosed(p, false, out);
    if (!p->filters && is_at(p, "+-")) {
        TRY(new_path(p, PATH_SIGN, out));
        (*out)->symbol = (char)p->text.data[p->at++];
        return parse_operand(p, &(*out)->operands);
    }
    TRY(new_path(p, PATH_COMPARE, out));
    TRY(parse_operand(p, &(*out)->operands));
    TRY(parse_operator(p, *out));
    return parse_operand(p, &(*out)->operands->next);
}

/* PATH_ANY joins conditions of PATH_ALL, and that joins simple ones. */
static upw_status parse_junction(path_parser *p, path_kind kind, json_path **out) {
    json_path *first = NULL, **link = &first;
    do {
        TRY(kind == PATH_ANY ? parse_junction(p, PATH_ALL, link) : parse_simple_condition(p, link));
        link = &(*link)->next;
    } while (take(p, kind == PATH_ANY ? "||" : "&&"));
    *out = first;
    if (!first->next) return UPW_OK;
    TRY(new_path(p, kind, out));
    (*out)->operands = first;
    return UPW_OK;
}

/* An operand or a condition, in round brackets. */
static upw_status parse_enclosed(path_parser *p, bool is_operand, json_path **out) {
    if (!take(p, "(")) return expected(p, "'('");
    if (++p->depth > JSON_PATH_MOST_NESTING)
        return FAIL(p->err, UPW_LIMIT, "a JSON path nests at most %d deep", JSON_PATH_MOST_NESTING);
    TRY(is_operand ? parse_operand(p, out) : parse_junction(p, PATH_ANY, out));
    p->depth--;
    return take(p, ")") ? UPW_OK : expected(p, "')'");
}

static upw_status expect_end(path_parser *p) {
    skip_space(p);
    return p->at == p->text.size ? UPW_OK : expected(p, "the end");
}

static upw_status parse_whole_path(path_parser *p, json_path **out) {
    TRY(new_path(p, PATH_FROM_ROOT, out));
    path_step **link = &(*out)->steps;
    if (!take(p, "$") && p->at < p->text.size && !is_at(p, ".:[?")) {
        TRY(MAKE(p, *link));
        TRY(parse_name(p, &(*link)->name));
        link = &(*link)->next;
    }
    TRY(parse_steps(p, link));
    return expect_end(p);
}

/* "true" is the name of a member, but "true == $.a" is a condition, so one is tried after the
 * other. */
upw_status json_path_parse(slice text, scratch *memory, const json_path **out, upw_error *err) {
    path_parser p = {text.size ? text : slice_of_text(""), .memory = memory, .err = err};
    json_path *whole = NULL;
    upw_status rc = parse_whole_path(&p, &whole);
    if (rc == UPW_INVALID) {
        p.at = p.depth = p.filters = 0;
        rc = parse_junction(&p, PATH_ANY, &whole);
        if (rc == UPW_OK) rc = expect_end(&p);
    }
    jsonb_coder_free(&p.coder);
    *out = whole;
    return rc;
}
