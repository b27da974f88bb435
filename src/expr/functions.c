/* Finds a function by name and checks its arguments. The functions that choose among values are
 * here too. */
#include "expr/functions.h"

#include <stdio.h>

#include "expr/convert.h"

static upw_status bind_coalesce(binder *b, const sql_function *f, term **args, size_t count,
                                term **out) {
    return bind_choice(b, f->option ? OP_EXTREME : OP_COALESCE, (unsigned)f->option, args, count,
                       out);
}

static upw_status bind_nullif(binder *b, const sql_function *f, term **args, size_t count,
                              term **out) {
    (void)f, (void)count;
    term *parts[3] = {[2] = args[0]};
    TRY(bind_compare(b, WHEN_EQUAL, args[0], args[1], &parts[0]));
    TRY(bind_null(b, args[0]->type, &parts[1]));
    return bind_case(b, parts, 3, out);
}

static upw_status bind_nvl2(binder *b, const sql_function *f, term **args, size_t count,
                            term **out) {
    (void)f, (void)count;
    term *parts[3] = {NULL, args[2], args[1]};
    TRY(bind_is(b, OP_IS_NULL, args[0], &parts[0]));
    return bind_case(b, parts, 3, out);
}

static const sql_function choice_functions[] = {
    {"coalesce", "a*", .bind = bind_coalesce},
    {"ifnull", "aa", .bind = bind_coalesce},
    {"nvl", "aa", .bind = bind_coalesce},
    {"nvl2", "aaa", .bind = bind_nvl2},
    {"greatest", "a*", .option = WHEN_GREATER, .bind = bind_coalesce},
    {"least", "a*", .option = WHEN_LESS, .bind = bind_coalesce},
    {"nullif", "aa", .bind = bind_nullif},
    {0},
};

static const sql_function *function_named(const char *name) {
    static const sql_function *const tables[] = {
        choice_functions,    text_functions,   list_functions,   number_functions,
        time_functions,      regex_functions,  json_functions,   split_functions,
        list_edit_functions, struct_functions, time_conversions, encoding_functions,
        arrow_functions};
    char usual[64];
    if (strncmp(name, "list_", strlen("list_")) == 0) { /* Each is also named with array_. */
        snprintf(usual, sizeof usual, "array_%s", name + strlen("list_"));
        name = usual;
    }
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const sql_function *f = tables[i]; f->name; f++)
            if (f->name[0] == name[0] && strcmp(f->name, name) == 0) return f;
    return NULL;
}

/* NULL if the type suits the parameter, and otherwise what would. */
static const char *mismatch(char param, const field *type) {
    datum_kind kind = kind_of(type);
    if (kind == KIND_NULL) return NULL;
    switch (param) {
    case 't': return kind == KIND_TEXT ? NULL : "text";
    case 'b': return kind_is_bytes(kind) ? NULL : "text or binary";
    case 'j': return kind_is_bytes(kind) ? NULL : "JSON";
    case 's': return kind == KIND_TEXT || kind == KIND_BOOL || kind_is_number(kind) ? NULL : "text";
    case 'i': return type_is_integer(type->type) ? NULL : "an integer";
    case 'n':
    case 'f': return kind_is_number(kind) ? NULL : "a number";
    case 'd': return kind == KIND_INSTANT ? NULL : "a date or timestamp";
    case 'w': return type_is_temporal(type->type) ? NULL : "a date, time or duration";
    case 'l': return kind == KIND_LIST ? NULL : "a list";
    case 'm': return kind == KIND_MAP ? NULL : "a map";
    default: return NULL;
    }
}

static upw_status check_count(binder *b, const sql_function *f, size_t count) {
    size_t least = strcspn(f->params, "|*"), most = strlen(f->params) - (f->params[least] == '|');
    bool repeats = strchr(f->params, '*');
    if (count >= least && (repeats || count <= most)) return UPW_OK;
    if (!repeats && most > least)
        return REFUSE(b, "%s takes %zu to %zu arguments, not %zu", f->name, least, most, count);
    return REFUSE(b, "%s takes %s%zu argument%s, not %zu", f->name, repeats ? "at least " : "",
                  least, least == 1 ? "" : "s", count);
}

static upw_status check_arguments(binder *b, const sql_function *f, term **args, size_t count) {
    TRY(check_count(b, f, count));
    const char *param = f->params;
    for (size_t i = 0; i < count; i++) {
        if (*param == '|') param++;
        if (*param == 'd' || *param == 'w') TRY(bind_calendar_time(b, &args[i]));
        if (*param == 't' || *param == 's' || (*param == 'b' && field_is_json(args[i]->type)))
            TRY(bind_as_text(b, &args[i]));
        const char *wanted = mismatch(*param, args[i]->type);
        if (wanted)
            return REFUSE(b, "argument %zu of %s must be %s, not %s", i + 1, f->name, wanted,
                          field_type_name(args[i]->type).text);
        if (*param == 'f' && term_kind(args[i]) != KIND_REAL)
            TRY(bind_cast(b, args[i], plain_type(TYPE_FLOAT64), false, &args[i]));
        if (*param == 'j') TRY(bind_cast(b, args[i], json_type(), false, &args[i]));
        if (*param == 's' && term_kind(args[i]) != KIND_TEXT)
            TRY(bind_cast(b, args[i], plain_type(TYPE_STRING), false, &args[i]));
        if (param[1] != '*') param++;
    }
    return UPW_OK;
}

upw_status bind_function(binder *b, const char *name, term **args, size_t count, term **out) {
    const sql_function *f = function_named(name);
    if (!f)
        return FAIL(b->err, UPW_UNSUPPORTED, "there is no function '%.*s'",
                    quoted_size(slice_of_text(name)), name);
    TRY(check_arguments(b, f, args, count));
    if (f->bind) return f->bind(b, f, args, count, out);
    return bind_call(b, f->row, f->option, plain_type(f->result), args, count, out);
}

upw_status call_build(call *c, upw_status (*fill)(call *c, builder *to)) {
    upw_status rc;
    builder one_row = {0};
    CHECK(builder_init(&one_row, c->term->type, c->err));
    CHECK(fill(c, &one_row));
    CHECK(builder_close_row(&one_row, c->err));
    c->result->nested.row = 0;
    rc = eval_keep_array(c->run, &one_row, &c->result->nested.array);
done:
    builder_free(&one_row);
    return rc;
}

upw_status append_span(call *c, builder *to, item_span span) {
    enum { BLOCK_ITEMS = 1 << 14 };
    TRY(eval_spend(c->run, CALL_WORK));
    for (size_t at = span.start; at < span.end; at += BLOCK_ITEMS) {
        size_t count = MIN(span.end - at, BLOCK_ITEMS);
        TRY(builder_append_range(to, span.items, at, count, c->err));
        TRY(eval_spend(c->run, array_weight(span.items, at, count)));
    }
    return UPW_OK;
}
