/* LanceDB's json_* functions, and casts to and from JSON. While an expression runs, a JSON value is
 * a JSONB document.
 *
 * The answers are those of LanceDB 0.42. Release 0.40 raised an error for a value that does not
 * convert, and gave 0 as the length of anything but an array. */
#include <math.h>

#include "arrow/extension.h"
#include "arrow/jsonb.h"
#include "arrow/type_text.h"
#include "arrow/utf8.h"
#include "expr/cast.h"
#include "expr/convert.h"
#include "expr/functions.h"
#include "expr/json_path.h"

/* Memory that the calls of one evaluation share. */
typedef struct json_work {
    jsonb_coder coder;
    json_matches matches;
    bytes result;
    scratch row_memory; /* For a path that differs from row to row, and the numbers it computes. */
} json_work;

static void release_work(void *thing) {
    json_work *w = thing;
    jsonb_coder_free(&w->coder);
    mem_free(w->matches.at);
    bytes_free(&w->result);
    scratch_free(&w->row_memory);
}

static upw_status begin_row(call *c, json_work **out) {
    evaluation *run = c->run;
    if (!run->json) {
        json_work *w;
        TRY(TAKE(run->run_memory, w, 1, c->err));
        *w = (json_work){0};
        TRY(scratch_own(run->run_memory, release_work, w, 0, c->err));
        run->json = w;
    }
    *out = run->json;
    (*out)->result.size = 0;
    scratch_free(&(*out)->row_memory);
    return UPW_OK;
}

static upw_status give_result(call *c, const json_work *w) {
    return keep_text(c, bytes_slice(&w->result), c->result);
}

static upw_status open_document(call *c, json_work **w, jsonb_value *out) {
    slice document;
    TRY(begin_row(c, w));
    TRY(jsonb_of_stored(&(*w)->coder, c->args[0].text, &document, c->err));
    return jsonb_open(document, out, c->err);
}

/* ---- Casts ---- */

static upw_status quote_uuid(json_work *w, slice text, slice *document, upw_error *err) {
    TRY(jsonb_append_value((jsonb_value){JSONB_STRING, text}, &w->result, err));
    *document = bytes_slice(&w->result);
    return UPW_OK;
}

upw_status cast_to_json(call *c, const field *from, datum *value) {
    json_work *w;
    value_text room;
    slice document;
    TRY(begin_row(c, &w));
    if (field_is_json(from)) /* A column of text that has yet to be upgraded. */
        TRY(jsonb_mend(&w->coder, value->text, &document, c->err));
    else if (from->extension == EXTENSION_UUID)
        TRY(quote_uuid(w, uuid_to_text(value->text.data, &room), &document, c->err));
    else if (kind_is_bytes(kind_of(from)))
        TRY(jsonb_accept(&w->coder, value->text, &document, c->err));
    else
        TRY(jsonb_parse(&w->coder, datum_format(from, value, &room), &document, c->err));
    return keep_text(c, document, value);
}

upw_status cast_json_to_text(call *c, datum *value) {
    json_work *w;
    slice text;
    TRY(begin_row(c, &w));
    TRY(jsonb_text_of_stored(&w->coder, value->text, &text, c->err));
    return keep_text(c, text, value);
}

/* ---- By key ---- */

/* The member with that key, or the item with that number, from 0. Sets is_null without one. */
static upw_status find_by_key(call *c, json_work **w, jsonb_value *out) {
    jsonb_value document;
    slice key = c->args[1].text;
    bool found = false;
    upw_value index;
    TRY(open_document(c, w, &document));
    if (document.kind != JSONB_ARRAY) {
        TRY(jsonb_member(document, key, out, &found, c->err));
    } else if (parse_integer(key, &index) && key.data[0] != '-' &&
               index.as.uinteger < jsonb_count(document)) {
        jsonb_cursor items;
        TRY(jsonb_enter(document, &items, c->err));
        jsonb_skip(&items, index.as.uinteger);
        TRY(jsonb_next(&items, NULL, out, c->err));
        found = true;
    }
    c->is_null = !found;
    return UPW_OK;
}

static upw_status get_json(call *c) {
    json_work *w;
    jsonb_value v;
    TRY(find_by_key(c, &w, &v));
    if (c->is_null) return UPW_OK;
    TRY(jsonb_append_value(v, &w->result, c->err));
    return give_result(c, w);
}

static upw_status scalar_to_text(call *c, json_work *w, jsonb_value v) {
    jsonb_number n;
    if (v.kind == JSONB_STRING && utf8_is_valid(v.payload))
        return keep_text(c, v.payload, c->result);
    if (v.kind == JSONB_NUMBER) {
        TRY(jsonb_read_number(v, &n, c->err));
        TRY(jsonb_print_number(&n, &w->result, c->err));
    } else {
        TRY(jsonb_print(v, &w->result, c->err));
    }
    return give_result(c, w);
}

/* A boolean is 0 or 1, and a string may hold a number. Sets is_null if it does not. */
static upw_status scalar_to_number(call *c, jsonb_value v, jsonb_number *out) {
    upw_value integer;
    numeral huge;
    *out = (jsonb_number){NUMBER_IS_INTEGER, v.kind == JSONB_TRUE, v.kind == JSONB_TRUE};
    if (v.kind == JSONB_NUMBER) return jsonb_read_number(v, out, c->err);
    if (v.kind != JSONB_STRING) return UPW_OK;
    if (!parse_double(v.payload, &out->real)) {
        c->is_null = !scan_numeral(v.payload, &huge);
        out->real = !c->is_null && huge.negative ? -INFINITY : INFINITY;
    }
    if (parse_integer(v.payload, &integer) && integer.kind == UPW_INT)
        out->integer = integer.as.integer;
    else
        out->form = NUMBER_IS_DOUBLE;
    return UPW_OK;
}

/* Rounds half away from zero. */
static bool nearest_int64(const jsonb_number *n, int128 *out) {
    char text[DECIMAL_TEXT_BYTES];
    if (!(fabs(n->real) <= 0x1p64)) return false;
    *out = n->form == NUMBER_IS_INTEGER ? n->integer : (int128)round(n->real);
    if (n->form == NUMBER_IS_DECIMAL) { /* Its double may be off by more than a half. */
        decimal_format(n->digits, n->scale, text);
        const char *digit = text + (*text == '-');
        for (*out = 0; *digit && *digit != '.'; digit++) *out = *out * 10 + (*digit - '0');
        *out += *digit && digit[1] >= '5';
        if (*text == '-') *out = -*out;
    }
    return fits_int64(*out);
}

static bool word_to_bool(slice word, int128 *out) {
    *out = text_is_word(word, "true") || text_is_word(word, "yes");
    return *out || text_is_word(word, "false") || text_is_word(word, "no");
}

/* As the call's type. JSON's null is NULL, and so is a value that does not convert. */
static upw_status get_scalar(call *c) {
    json_work *w;
    jsonb_value v;
    jsonb_number n;
    TRY(find_by_key(c, &w, &v));
    c->is_null = c->is_null || v.kind == JSONB_NULL || jsonb_is_container(v);
    if (c->is_null) return UPW_OK;
    type_id type = c->term->type->type;
    if (type == TYPE_STRING) return scalar_to_text(c, w, v);
    if (type == TYPE_BOOL && v.kind == JSONB_STRING) {
        c->is_null = !word_to_bool(v.payload, &c->result->exact);
        return UPW_OK;
    }
    TRY(scalar_to_number(c, v, &n));
    if (type == TYPE_BOOL)
        c->result->exact = n.real != 0;
    else if (type == TYPE_FLOAT64)
        c->result->real = n.real;
    else
        c->is_null = c->is_null || !nearest_int64(&n, &c->result->exact);
    return UPW_OK;
}

/* ---- By path ---- */

static upw_status select_by_path(call *c, json_work **w) {
    jsonb_value document;
    const json_path *path = c->term->call.state;
    TRY(open_document(c, w, &document));
    if (!path) TRY(json_path_parse(c->args[1].text, &(*w)->row_memory, &path, c->err));
    /* A selection asks after many visits, but many small ones add up too. */
    TRY(eval_spend(c->run, CALL_WORK * c->args[1].text.size));
    return json_path_select(path, document, &(*w)->row_memory, &(*w)->matches, c->err);
}

/* Several matches are given as an array. */
static upw_status extract_text(call *c) {
    json_work *w;
    TRY(select_by_path(c, &w));
    size_t count = w->matches.count;
    c->is_null = count == 0;
    for (size_t i = 0; i < count; i++) {
        if (count > 1) TRY(bytes_append(&w->result, i ? "," : "[", 1, c->err));
        TRY(jsonb_print(w->matches.at[i], &w->result, c->err));
        TRY(eval_spend(c->run, CALL_WORK + w->matches.at[i].payload.size));
        TRY(scratch_check_room(c->run->chunk_memory, w->result.size, c->err));
    }
    if (count > 1) TRY(bytes_append(&w->result, "]", 1, c->err));
    return give_result(c, w);
}

/* LanceDB's numbers for the kinds of value. */
enum { TAG_NULL, TAG_BOOLEAN, TAG_INT64, TAG_FLOAT64, TAG_STRING, TAG_ARRAY, TAG_OBJECT };

static upw_status type_tag(jsonb_value v, uint8_t *out, upw_error *err) {
    static const uint8_t tags[] = {
        [JSONB_NULL] = TAG_NULL,     [JSONB_STRING] = TAG_STRING, [JSONB_NUMBER] = TAG_FLOAT64,
        [JSONB_FALSE] = TAG_BOOLEAN, [JSONB_TRUE] = TAG_BOOLEAN,  [JSONB_ARRAY] = TAG_ARRAY,
        [JSONB_OBJECT] = TAG_OBJECT};
    jsonb_number n;
    *out = tags[v.kind];
    if (v.kind != JSONB_NUMBER) return UPW_OK;
    TRY(jsonb_read_number(v, &n, err));
    if (n.form == NUMBER_IS_INTEGER && fits_int64(n.integer)) *out = TAG_INT64;
    return UPW_OK;
}

static upw_status append_typed(const json_matches *matches, bytes *room, builder *to,
                               upw_error *err) {
    uint8_t tag = matches->count ? TAG_ARRAY : TAG_NULL;
    if (matches->count == 1) {
        TRY(type_tag(matches->at[0], &tag, err));
        TRY(jsonb_append_value(matches->at[0], room, err));
    } else if (matches->count) {
        TRY(jsonb_append_array(matches->at, matches->count, room, err));
    }
    TRY(matches->count ? builder_append_value(&to->children[0], bytes_slice(room), err)
                       : builder_append_nulls(&to->children[0], 1, err));
    TRY(builder_append_dense(&to->children[1], &tag, 1, err));
    return builder_close_row(to, err);
}

static upw_status give_typed(call *c, const json_matches *matches, bytes *room) {
    builder pair = {0};
    upw_status rc;
    CHECK(builder_init(&pair, c->term->type, c->err));
    CHECK(append_typed(matches, room, &pair, c->err));
    c->result->nested.row = 0;
    rc = eval_keep_array(c->run, &pair, &c->result->nested.array);
done:
    builder_free(&pair);
    return rc;
}

static upw_status extract_typed(call *c) {
    json_work *w;
    TRY(select_by_path(c, &w));
    return give_typed(c, &w->matches, &w->result);
}

static upw_status extract_nothing(call *c) {
    return give_typed(c, &(json_matches){0}, NULL);
}

static upw_status path_exists(call *c) {
    json_work *w;
    TRY(select_by_path(c, &w));
    c->result->exact = w->matches.count > 0;
    return UPW_OK;
}

/* Of the first match, if that is an array. */
static upw_status count_array_items(call *c) {
    json_work *w;
    TRY(select_by_path(c, &w));
    c->is_null = w->matches.count == 0 || w->matches.at[0].kind != JSONB_ARRAY;
    if (!c->is_null) c->result->exact = jsonb_count(w->matches.at[0]);
    return UPW_OK;
}

/* An item is found by its JSON text, and a string also by its contents. */
static upw_status array_has_text(call *c, json_work *w, jsonb_value list, bool *found) {
    slice wanted = c->args[2].text;
    upw_error *err = c->err;
    jsonb_cursor items;
    TRY(jsonb_enter(list, &items, err));
    for (jsonb_value item; items.left && !*found;) {
        TRY(jsonb_next(&items, NULL, &item, err));
        TRY(eval_spend(c->run, CALL_WORK + item.payload.size));
        w->result.size = 0;
        TRY(jsonb_print(item, &w->result, err));
        *found = slice_equal(bytes_slice(&w->result), wanted) ||
                 (item.kind == JSONB_STRING && slice_equal(item.payload, wanted));
    }
    return UPW_OK;
}

static upw_status array_contains(call *c) {
    json_work *w;
    bool found = false;
    TRY(select_by_path(c, &w));
    for (size_t i = 0; i < w->matches.count && !found; i++)
        if (w->matches.at[i].kind == JSONB_ARRAY)
            TRY(array_has_text(c, w, w->matches.at[i], &found));
    c->result->exact = found;
    return UPW_OK;
}

/* ---- Binding ---- */

static upw_status bind_get(binder *b, const sql_function *f, term **args, size_t count,
                           term **out) {
    return bind_call(b, f->row, 0, json_type(), args, count, out);
}

/* A constant path is parsed once, so a mistake in it is reported whatever the rows. */
static upw_status bind_with_path(binder *b, row_function *row, const field *type, term **args,
                                 size_t count, term **out) {
    const json_path *path = NULL;
    if (args[1]->op == OP_CONSTANT && !term_is_null(args[1]))
        TRY(json_path_parse(args[1]->constant.value.text, b->memory, &path, b->err));
    return bind_call_with(b, row, 0, path, type, args, count, out);
}

static upw_status bind_by_path(binder *b, const sql_function *f, term **args, size_t count,
                               term **out) {
    return bind_with_path(b, f->row, plain_type(f->result), args, count, out);
}

/* Its result is never NULL: a NULL argument gives what a path without a match does. */
static upw_status bind_extract_typed(binder *b, const sql_function *f, term **args, size_t count,
                                     term **out) {
    field *type;
    term *choices[2];
    TRY(owned_type(b, 0, &type));
    TRY(field_parse("", "struct<value: json, type_tag: uint8 not null>", type, b->err));
    TRY(field_take_form(type, FORM_STORED, b->err));
    TRY(bind_with_path(b, f->row, type, args, count, &choices[0]));
    TRY(bind_constant(b, plain_type(TYPE_BOOL), (datum){0}, &choices[1]));
    TRY(bind_call(b, extract_nothing, 0, type, &choices[1], 1, &choices[1]));
    return bind_choice(b, OP_COALESCE, 0, choices, 2, out);
}

const sql_function json_functions[] = {
    {"json_get", "js", .row = get_json, .bind = bind_get},
    {"json_get_string", "js", TYPE_STRING, get_scalar},
    {"json_get_int", "js", TYPE_INT64, get_scalar},
    {"json_get_float", "js", TYPE_FLOAT64, get_scalar},
    {"json_get_bool", "js", TYPE_BOOL, get_scalar},
    {"json_extract", "jt", TYPE_STRING, extract_text, .bind = bind_by_path},
    {"json_extract_with_type", "jt", .row = extract_typed, .bind = bind_extract_typed},
    {"json_exists", "jt", TYPE_BOOL, path_exists, .bind = bind_by_path},
    {"json_array_length", "jt", TYPE_INT64, count_array_items, .bind = bind_by_path},
    {"json_array_contains", "jts", TYPE_BOOL, array_contains, .bind = bind_by_path},
    {0},
};
