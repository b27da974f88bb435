/* The type of a cast. SQL's spellings that take several words or a precision are read here, and
 * everything else as a column's type is (arrow/type_text.h). */
#include "expr/parser.h"

/* "(n)", if it is there. */
static upw_status parse_precision(sql_parser *p, uint64_t *precision) {
    if (!AT(p, "(")) return UPW_OK;
    upw_value number;
    TRY(sql_advance(p));
    if (!parse_integer(sql_token_text(&p->token), &number)) return FAIL_EXPECTED(p, "a number");
    *precision = number.as.uinteger;
    TRY(sql_advance(p));
    return sql_expect(p, ")");
}

/* After TIME, TIMESTAMP or TIMESTAMPTZ. */
static upw_status parse_clock_type(sql_parser *p, datum_kind kind, bool zoned, const field **out) {
    uint64_t digits = 6;
    TRY(parse_precision(p, &digits));
    if (digits > 9 || digits % 3) return REFUSE(p->b, "the precision must be 0, 3, 6 or 9");
    if (kind == KIND_INSTANT && (AT(p, "with") || AT(p, "without"))) {
        zoned = AT(p, "with");
        TRY(sql_advance(p));
        TRY(sql_expect(p, "time"));
        TRY(sql_expect(p, "zone"));
    }
    field *f;
    TRY(TAKE(p->b->memory, f, 1, p->b->err));
    *f = *temporal_type(kind, (time_unit)(digits / 3));
    if (zoned) f->zone = "UTC";
    *out = f;
    return UPW_OK;
}

/* Skips from an opening bracket through the one that closes it. */
static upw_status skip_brackets(sql_parser *p, const char **end) {
    ptrdiff_t depth = 0;
    do {
        if (p->token.kind == SQL_END) return FAIL_EXPECTED(p, "the end of the type");
        depth += AT(p, "(") || AT(p, "<") || AT(p, "[");
        depth -= AT(p, ">>") ? 2 : AT(p, ")") || AT(p, ">") || AT(p, "]");
        *end = p->token.end;
        TRY(sql_advance(p));
    } while (depth > 0);
    return UPW_OK;
}

static upw_status parse_column_type(sql_parser *p, const field **out) {
    bool generic = AT(p, "list") || AT(p, "large_list") || AT(p, "fixed_list") || AT(p, "map") ||
                   AT(p, "struct");
    const char *start = p->token.start, *end = p->token.end;
    TRY(sql_advance(p));
    if (AT(p, "(") || (generic && AT(p, "<"))) TRY(skip_brackets(p, &end));
    while (AT(p, "[")) TRY(skip_brackets(p, &end));
    size_t size = (size_t)(end - start);
    char *text;
    TRY(TAKE(p->b->memory, text, size + 1, p->b->err));
    memcpy(text, start, size);
    text[size] = '\0';
    return type_from_text(p->b, text, out);
}

static const struct sql_type {
    const char *word, *second_word, *type;
} sql_types[] = {
    {"tinyint", "unsigned", "uint8"},     {"smallint", "unsigned", "uint16"},
    {"int", "unsigned", "uint32"},        {"integer", "unsigned", "uint32"},
    {"bigint", "unsigned", "uint64"},     {"double", "precision", "float64"},
    {"utinyint", NULL, "uint8"},          {"usmallint", NULL, "uint16"},
    {"uinteger", NULL, "uint32"},         {"ubigint", NULL, "uint64"},
    {"decimal", NULL, "decimal(38, 10)"}, {"numeric", NULL, "decimal(38, 10)"},
    {"interval", NULL, "duration(us)"},
};

upw_status sql_parse_type(sql_parser *p, const field **out) {
    if (p->token.kind != SQL_WORD) return FAIL_EXPECTED(p, "a type");
    p->b->position = sql_position(p);
    sql_token next = sql_peek(p), inside = {0};
    bool bracketed = next.word[0] == '(' || next.word[0] == '[';
    if (bracketed && sql_next_token(next.end, &inside, NULL) != UPW_OK) inside.kind = SQL_END;
    bool is_time = AT(p, "time"), zoned = AT(p, "timestamptz");
    if ((is_time || zoned || AT(p, "timestamp") || AT(p, "datetime")) &&
        (!bracketed || inside.kind == SQL_NUMBER)) {
        TRY(sql_advance(p));
        return parse_clock_type(p, is_time ? KIND_TIME : KIND_INSTANT, zoned, out);
    }
    if ((AT(p, "varchar") || AT(p, "char") || AT(p, "string")) && next.word[0] != '[') {
        uint64_t ignored_length;
        *out = plain_type(TYPE_STRING);
        TRY(sql_advance(p));
        return parse_precision(p, &ignored_length);
    }
    for (const struct sql_type *t = sql_types; !bracketed && t < sql_types + COUNT_OF(sql_types);
         t++) {
        if (strcmp(p->token.word, t->word) != 0) continue;
        if (t->second_word && strcmp(next.word, t->second_word) != 0) continue;
        if (t->second_word) TRY(sql_advance(p));
        TRY(sql_advance(p));
        return type_from_text(p->b, t->type, out);
    }
    return parse_column_type(p, out);
}
