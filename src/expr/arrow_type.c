/* arrow_cast, which names a type as Arrow's Rust library prints it: 'Int32', 'List(Utf8)',
 * 'Timestamp(Millisecond, Some("Asia/Tokyo"))' or 'Timestamp(ms, "Asia/Tokyo")'.
 *
 * The name is rewritten as a column's type (arrow/type_text.h), whose parser then checks it. */
#include "expr/convert.h"
#include "expr/functions.h"
#include "expr/lexer.h"

typedef struct rewriter {
    sql_token token; /* The next one, not yet consumed. */
    bytes text;
    upw_error *err;
} rewriter;

/* The words that a column's type spells differently. The rest differ only in case. */
static const char *const spellings[][2] = {
    {"largeutf8", "large_string"},
    {"utf8view", "string"},
    {"largebinary", "large_binary"},
    {"binaryview", "binary"},
    {"fixedsizebinary", "fixed_binary"},
    {"decimal32", "decimal"},
    {"decimal64", "decimal"},
    {"largelist", "large_list"},
    {"second", "s"},
    {"millisecond", "ms"},
    {"microsecond", "us"},
    {"µs", "us"},
    {"nanosecond", "ns"},
};

static bool is_at(const rewriter *r, const char *word) {
    return strcmp(r->token.word, word) == 0;
}

static upw_status advance(rewriter *r) {
    if (r->token.kind == SQL_END) return FAIL(r->err, UPW_INVALID, "it ends too soon");
    return sql_next_token(r->token.end, &r->token, r->err);
}

static upw_status expect(rewriter *r, const char *word) {
    return is_at(r, word) ? advance(r) : FAIL(r->err, UPW_INVALID, "expected '%s'", word);
}

static upw_status put(rewriter *r, slice text) {
    return bytes_format(&r->text, r->err, "%.*s", (int)text.size, (const char *)text.data);
}

static upw_status copy_token(rewriter *r) {
    slice text = sql_token_text(&r->token);
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (is_at(r, spellings[i][0])) text = slice_of_text(spellings[i][1]);
    TRY(put(r, text));
    return advance(r);
}

/* From "(" through ")": numbers, a unit, and a zone that is None, Some("name") or "name". */
static upw_status rewrite_parameters(rewriter *r) {
    while (!is_at(r, ")")) {
        if (is_at(r, "none")) {
            r->text.size--; /* The comma. */
            TRY(advance(r));
        } else if (is_at(r, "some")) {
            TRY(advance(r));
            TRY(expect(r, "("));
            TRY(copy_token(r));
            TRY(expect(r, ")"));
        } else {
            TRY(copy_token(r));
        }
    }
    return copy_token(r);
}

static upw_status rewrite_type(rewriter *r, size_t depth) {
    if (depth > UPW_MAX_NESTING)
        return FAIL(r->err, UPW_LIMIT, "it is nested more than %d deep", UPW_MAX_NESTING);
    bool is_fixed = is_at(r, "fixedsizelist"), is_dictionary = is_at(r, "dictionary");
    if (is_fixed || is_dictionary) { /* FixedSizeList(3 x Float32); Dictionary(Int32, Utf8). */
        TRY(advance(r));
        TRY(expect(r, "("));
        slice first = sql_token_text(&r->token);
        TRY(advance(r));
        TRY(is_at(r, "x") ? advance(r) : expect(r, ","));
        if (is_fixed) TRY(put(r, slice_of_text("fixed_list<")));
        TRY(rewrite_type(r, depth + 1));
        if (is_fixed)
            TRY(bytes_format(&r->text, r->err, ",%.*s>", (int)first.size,
                             (const char *)first.data));
        return expect(r, ")");
    }
    bool is_list = is_at(r, "list") || is_at(r, "largelist");
    TRY(copy_token(r));
    if (!is_list) return is_at(r, "(") ? rewrite_parameters(r) : UPW_OK;
    TRY(expect(r, "("));
    TRY(put(r, slice_of_text("<")));
    TRY(rewrite_type(r, depth + 1));
    TRY(put(r, slice_of_text(">")));
    return expect(r, ")");
}

static upw_status parse_arrow_type(binder *b, const char *name, const field **out) {
    rewriter r = {.err = b->err};
    upw_status rc = sql_next_token(name, &r.token, b->err);
    if (rc == UPW_OK) rc = rewrite_type(&r, 0);
    if (rc == UPW_OK && r.token.kind != SQL_END) rc = REFUSE(b, "expected its end");
    if (rc == UPW_OK) rc = type_from_text(b, (const char *)r.text.data, out);
    bytes_free(&r.text);
    if (rc != UPW_OK && rc != UPW_NO_MEMORY)
        error_prefix(b->err, "'%.*s' is not a type", quoted_size(slice_of_text(name)), name);
    return rc;
}

static upw_status bind_arrow_cast(binder *b, const sql_function *f, term **args, size_t count,
                                  term **out) {
    char *name;
    TRY(constant_name(b, args[count - 1], "the type", &name));
    /* LanceDB has no INTERVAL, so its users write arrow_cast('1 day', 'Interval(DayTime)'). */
    if (strncmp(name, "Interval(", strlen("Interval(")) == 0) {
        char *amount;
        TRY(constant_name(b, args[0], "an interval", &amount));
        return bind_temporal(b, KIND_DURATION, slice_of_text(amount), out);
    }
    const field *type;
    TRY(parse_arrow_type(b, name, &type));
    return bind_written_cast(b, args[0], type, f->option, out);
}

const sql_function arrow_functions[] = {
    {"arrow_cast", "at", .bind = bind_arrow_cast},
    {"arrow_try_cast", "at", .option = true, bind_arrow_cast},
    {0},
};
