/* Operands: literals, parameters, columns, calls, CASE and CAST. Few words are reserved: `date`,
 * `left` or `end` is a column wherever nothing else fits. */
#include "expr/convert.h"
#include "expr/parser.h"

/* Consumes a word, quoted name or string, and gives what it stands for, followed by a NUL. */
static upw_status take_text(sql_parser *p, slice *out) {
    char *text;
    TRY(TAKE(p->b->memory, text, sql_token_text(&p->token).size + 1, p->b->err));
    *out = slice_of(text, sql_unquote(&p->token, text));
    return sql_advance(p);
}

static upw_status take_name(sql_parser *p, const char **out) {
    if (p->token.kind != SQL_WORD && p->token.kind != SQL_QUOTED_NAME)
        return FAIL_EXPECTED(p, "a name");
    slice name;
    p->b->position = sql_position(p);
    TRY(take_text(p, &name));
    *out = (const char *)name.data;
    return UPW_OK;
}

static upw_status parse_hex_string(sql_parser *p, term **out) {
    slice digits;
    uint8_t *decoded;
    TRY(take_text(p, &digits));
    TRY(TAKE(p->b->memory, decoded, digits.size / 2, p->b->err));
    if (!text_to_bytes(digits, decoded))
        return REFUSE(p->b, "a binary literal takes pairs of hexadecimal digits");
    datum value = {.text = slice_of(decoded, digits.size / 2)};
    return bind_constant(p->b, plain_type(TYPE_BINARY), value, out);
}

static upw_status parse_parameter(sql_parser *p, term **out) {
    slice text = sql_token_text(&p->token);
    size_t given = p->b->input->param_count;
    upw_value number = {0};
    if (text.data[0] == '?') {
        number.as.uinteger = ++p->unnumbered_params;
    } else {
        p->numbered_params = true;
        if (!parse_integer(slice_of(text.data + 1, text.size - 1), &number) || !number.as.uinteger)
            return REFUSE(p->b, "parameters are numbered from $1");
    }
    if (p->numbered_params && p->unnumbered_params)
        return REFUSE(p->b, "parameters are written either as ? or as $1, not both");
    if (number.as.uinteger > given)
        return REFUSE(p->b, "parameter %zu has no value; %zu %s given", (size_t)number.as.uinteger,
                      given, given == 1 ? "was" : "were");
    bit_set(p->params_used, number.as.uinteger - 1);
    TRY(bind_parameter(p->b, &p->b->input->params[number.as.uinteger - 1], out));
    return sql_advance(p);
}

static upw_status parse_column(sql_parser *p, term **out) {
    int side = -1;
    if (p->b->input->source && sql_peek(p).word[0] == '.')
        side = AT(p, "target") ? 0 : AT(p, "source") ? 1 : -1;
    for (int skipped = 0; side >= 0 && skipped < 2; skipped++) TRY(sql_advance(p));
    bool in_double_quotes = *p->token.start == '"', bare = p->token.kind == SQL_WORD;
    const char *name;
    TRY(take_name(p, &name));
    upw_status rc = bind_column(p->b, side, name, out);
    if (rc == UPW_INVALID && !p->b->input->source && (in_double_quotes || bare))
        error_append(p->b->err, " (text goes in single quotes: '%s')", name);
    return rc;
}

/* After CASE. */
static upw_status parse_case(sql_parser *p, uint32_t position, term **out) {
    term *subject = NULL, *part;
    term_list parts = {0};
    if (!AT(p, "when")) TRY(sql_parse_nested(p, LEVEL_OR, &subject));
    do {
        uint32_t branch = sql_position(p);
        TRY(sql_expect(p, "when"));
        TRY(sql_parse_nested(p, LEVEL_OR, &part));
        binder *b = binder_at(p, branch);
        TRY(subject ? bind_compare(b, WHEN_EQUAL, subject, part, &part) : bind_condition(b, &part));
        TRY(term_list_push(b, &parts, part));
        TRY(sql_expect(p, "then"));
        TRY(sql_parse_nested(p, LEVEL_OR, &part));
        TRY(term_list_push(b, &parts, part));
    } while (AT(p, "when"));
    if (AT(p, "else")) {
        TRY(sql_advance(p));
        TRY(sql_parse_nested(p, LEVEL_OR, &part));
    } else {
        TRY(bind_null(p->b, plain_type(TYPE_NULL), &part));
    }
    TRY(term_list_push(p->b, &parts, part));
    TRY(sql_expect(p, "end"));
    return bind_case(binder_at(p, position), parts.at, parts.count, out);
}

static upw_status parse_cast_type(sql_parser *p, uint32_t position, bool or_null, term **t) {
    const field *type;
    TRY(sql_parse_type(p, &type));
    return bind_written_cast(binder_at(p, position), *t, type, or_null, t);
}

/* After "CAST(". */
static upw_status parse_cast(sql_parser *p, uint32_t position, bool or_null, term **out) {
    TRY(sql_parse_nested(p, LEVEL_OR, out));
    TRY(sql_expect(p, "as"));
    TRY(parse_cast_type(p, position, or_null, out));
    return sql_expect(p, ")");
}

static upw_status parse_argument(sql_parser *p, sql_level level, term_list *args) {
    term *arg;
    TRY(sql_parse_nested(p, level, &arg));
    return term_list_push(p->b, args, arg);
}

static void swap_first_two(term_list *args) {
    term *first = args->at[0];
    args->at[0] = args->at[1];
    args->at[1] = first;
}

/* EXTRACT(part FROM x) */
static upw_status parse_extract(sql_parser *p, term_list *args) {
    if (p->token.kind != SQL_WORD && p->token.kind != SQL_STRING)
        return FAIL_EXPECTED(p, "a part such as YEAR");
    slice name;
    term *part;
    TRY(take_text(p, &name));
    TRY(bind_text(p->b, name, &part));
    TRY(term_list_push(p->b, args, part));
    TRY(sql_expect(p, "from"));
    return parse_argument(p, LEVEL_OR, args);
}

/* POSITION(needle IN text) */
static upw_status parse_position(sql_parser *p, term_list *args) {
    TRY(parse_argument(p, LEVEL_OTHER, args));
    TRY(sql_expect(p, "in"));
    TRY(parse_argument(p, LEVEL_OR, args));
    swap_first_two(args);
    return UPW_OK;
}

/* SUBSTRING(text FROM start FOR size), or with commas. */
static upw_status parse_substring(sql_parser *p, term_list *args) {
    TRY(parse_argument(p, LEVEL_OR, args));
    while (AT(p, ",") || (args->count == 1 ? AT(p, "from") : AT(p, "for"))) {
        TRY(sql_advance(p));
        TRY(parse_argument(p, LEVEL_OR, args));
    }
    return UPW_OK;
}

/* TRIM([BOTH | LEADING | TRAILING] [characters] FROM text), or TRIM(text[, characters]). */
static upw_status parse_trim(sql_parser *p, const char **name, term_list *args) {
    if (AT(p, "leading")) *name = "ltrim";
    if (AT(p, "trailing")) *name = "rtrim";
    if (AT(p, "both") || AT(p, "leading") || AT(p, "trailing")) TRY(sql_advance(p));
    if (!AT(p, "from")) TRY(parse_argument(p, LEVEL_OR, args));
    bool text_is_last = AT(p, "from");
    if (!text_is_last && !AT(p, ",")) return UPW_OK;
    TRY(sql_advance(p));
    TRY(parse_argument(p, LEVEL_OR, args));
    if (text_is_last && args->count == 2) swap_first_two(args);
    return UPW_OK;
}

/* Through the closing parenthesis. */
static upw_status parse_arguments(sql_parser *p, const char **name, term_list *args) {
    if (strcmp(*name, "extract") == 0)
        TRY(parse_extract(p, args));
    else if (strcmp(*name, "position") == 0)
        TRY(parse_position(p, args));
    else if (strcmp(*name, "substring") == 0)
        TRY(parse_substring(p, args));
    else if (strcmp(*name, "trim") == 0)
        TRY(parse_trim(p, name, args));
    else
        return sql_parse_list(p, ")", args);
    return sql_expect(p, ")");
}

static upw_status parse_call(sql_parser *p, term **out) {
    uint32_t position = sql_position(p);
    bool casts = AT(p, "cast"), tries = AT(p, "try_cast");
    char word[sizeof p->token.word];
    const char *name = memcpy(word, p->token.word, sizeof word);
    if (!*name) return FAIL_EXPECTED(p, "the name of a function");
    TRY(sql_advance(p));
    TRY(sql_advance(p));
    if (casts || tries) return parse_cast(p, position, tries, out);
    term_list args = {0};
    TRY(parse_arguments(p, &name, &args));
    return bind_function(binder_at(p, position), name, args.at, args.count, out);
}

/* After INTERVAL: '1 day', '1' DAY or 1 DAY. */
static upw_status parse_interval(sql_parser *p, term **out) {
    slice amount = sql_token_text(&p->token);
    TRY(p->token.kind == SQL_STRING ? take_text(p, &amount) : sql_advance(p));
    slice unit = sql_token_text(&p->token);
    if (!time_part_named(unit)) return bind_temporal(p->b, KIND_DURATION, amount, out);
    uint8_t *both;
    TRY(TAKE(p->b->memory, both, amount.size + unit.size, p->b->err));
    memcpy(both, amount.data, amount.size);
    memcpy(both + amount.size, unit.data, unit.size);
    TRY(bind_temporal(p->b, KIND_DURATION, slice_of(both, amount.size + unit.size), out));
    return sql_advance(p);
}

/* DATE '...', TIMESTAMP(3) '...' and the like. Without a precision, none is lost. */
static upw_status parse_typed_literal(sql_parser *p, term **out) {
    uint32_t position = sql_position(p);
    bool any_unit = (AT(p, "timestamp") || AT(p, "time")) && sql_peek(p).kind == SQL_STRING;
    const field *type;
    slice text;
    TRY(sql_parse_type(p, &type));
    if (p->token.kind != SQL_STRING) return FAIL_EXPECTED(p, "text in single quotes");
    TRY(take_text(p, &text));
    binder *b = binder_at(p, position);
    if (any_unit) return bind_temporal(b, kind_of(type), text, out);
    TRY(bind_text(b, text, out));
    return bind_written_cast(b, *out, type, false, out);
}

static bool at_typed_literal(const sql_parser *p, const sql_token *next) {
    bool timestamp = AT(p, "timestamp"), decimal_number = AT(p, "decimal") || AT(p, "numeric");
    if (next->word[0] == '(') return timestamp || decimal_number;
    if (timestamp && (strcmp(next->word, "with") == 0 || strcmp(next->word, "without") == 0))
        return true;
    return next->kind == SQL_STRING &&
           (timestamp || decimal_number || AT(p, "date") || AT(p, "time") || AT(p, "timestamptz") ||
            AT(p, "datetime") || AT(p, "json") || AT(p, "jsonb") || AT(p, "uuid"));
}

static upw_status parse_list_literal(sql_parser *p, term **out) {
    uint32_t position = sql_position(p);
    term_list items = {0};
    TRY(sql_advance(p));
    TRY(sql_parse_list(p, "]", &items));
    return bind_list(binder_at(p, position), items.at, items.count, out);
}

/* {a: 1, 'b c': 2} */
static upw_status parse_struct_literal(sql_parser *p, term **out) {
    uint32_t position = sql_position(p);
    term_list args = {0};
    TRY(sql_advance(p));
    while (!AT(p, "}")) {
        if (args.count) TRY(sql_expect(p, ","));
        sql_token_kind kind = p->token.kind;
        if (kind != SQL_STRING && kind != SQL_WORD && kind != SQL_QUOTED_NAME)
            return FAIL_EXPECTED(p, "a field's name");
        slice text;
        term *name;
        TRY(take_text(p, &text));
        TRY(bind_text(p->b, text, &name));
        TRY(term_list_push(p->b, &args, name));
        TRY(sql_expect(p, ":"));
        TRY(parse_argument(p, LEVEL_OR, &args));
    }
    TRY(sql_advance(p));
    return bind_function(binder_at(p, position), "named_struct", args.at, args.count, out);
}

static upw_status parse_keyword_value(sql_parser *p, term **out) {
    if (AT(p, "null"))
        TRY(bind_null(p->b, plain_type(TYPE_NULL), out));
    else if (AT(p, "true") || AT(p, "false"))
        TRY(bind_constant(p->b, plain_type(TYPE_BOOL), (datum){.exact = AT(p, "true")}, out));
    else
        TRY(bind_function(p->b, p->token.word, NULL, 0, out));
    return sql_advance(p);
}

static upw_status parse_word(sql_parser *p, term **out) {
    uint32_t position = sql_position(p);
    if (AT(p, "and") || AT(p, "or") || AT(p, "select")) return FAIL_EXPECTED(p, "a value");
    if (AT(p, "case")) {
        TRY(sql_advance(p));
        return parse_case(p, position, out);
    }
    if (AT(p, "null") || AT(p, "true") || AT(p, "false")) return parse_keyword_value(p, out);
    sql_token next = sql_peek(p);
    if (at_typed_literal(p, &next)) return parse_typed_literal(p, out);
    if (next.word[0] == '(') return parse_call(p, out);
    if (AT(p, "current_date") || AT(p, "current_timestamp")) return parse_keyword_value(p, out);
    if (AT(p, "interval") && (next.kind == SQL_STRING || next.kind == SQL_NUMBER)) {
        TRY(sql_advance(p));
        return parse_interval(p, out);
    }
    if (AT(p, "array") && next.word[0] == '[') {
        TRY(sql_advance(p));
        return parse_list_literal(p, out);
    }
    return parse_column(p, out);
}

static upw_status parse_primary(sql_parser *p, term **out) {
    binder *b = binder_at(p, sql_position(p));
    slice text;
    switch (p->token.kind) {
    case SQL_WORD: return parse_word(p, out);
    case SQL_QUOTED_NAME: return parse_column(p, out);
    case SQL_HEX_STRING: return parse_hex_string(p, out);
    case SQL_PARAMETER: return parse_parameter(p, out);
    case SQL_STRING: TRY(take_text(p, &text)); return bind_text(b, text, out);
    case SQL_NUMBER:
        TRY(bind_number(b, sql_token_text(&p->token), false, out));
        return sql_advance(p);
    default: break;
    }
    if (AT(p, "[")) return parse_list_literal(p, out);
    if (AT(p, "{")) return parse_struct_literal(p, out);
    if (!AT(p, "(")) return FAIL_EXPECTED(p, "a value");
    TRY(sql_advance(p));
    TRY(sql_parse_nested(p, LEVEL_OR, out));
    return sql_expect(p, ")");
}

static upw_status parse_suffix(sql_parser *p, term **t) {
    uint32_t position = sql_position(p);
    char symbol = p->token.word[0];
    TRY(sql_advance(p));
    if (symbol == ':') return parse_cast_type(p, position, false, t);
    if (symbol == '.') {
        const char *name;
        TRY(take_name(p, &name));
        return bind_field(p->b, *t, name, t);
    }
    term *key;
    TRY(sql_parse_nested(p, LEVEL_OR, &key));
    TRY(sql_expect(p, "]"));
    return bind_subscript(binder_at(p, position), *t, key, t);
}

static upw_status parse_at_time_zone(sql_parser *p, term **t) {
    uint32_t position = sql_position(p);
    term *zone;
    TRY(sql_advance(p));
    TRY(sql_expect(p, "time"));
    TRY(sql_expect(p, "zone"));
    TRY(parse_primary(p, &zone));
    return bind_at_time_zone(binder_at(p, position), *t, zone, t);
}

upw_status sql_parse_operand(sql_parser *p, term **out) {
    TRY(parse_primary(p, out));
    while (AT(p, ".") || AT(p, "[") || AT(p, "::")) TRY(parse_suffix(p, out));
    while (AT(p, "at")) TRY(parse_at_time_zone(p, out));
    return UPW_OK;
}
