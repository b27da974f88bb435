/* Casts of lists, maps and structs: to one another, from and to JSON, and to text.
 *
 * Lists go item by item. A struct's fields go by name, and one that is left out becomes NULL. A
 * struct or a JSON object also fills a map, with its names as the keys. */
#include "arrow/jsonb.h"
#include "expr/cast.h"

static const field *map_part(const field *map, size_t index) {
    return &map->children->children[index];
}

static bool can_cast_fields(const field *from, const field *to) {
    for (size_t i = 0, place; i < from->child_count; i++) {
        const field *child = &from->children[i];
        if (to->type == TYPE_MAP) {
            if (!can_cast(child, map_part(to, 1))) return false;
        } else if (field_resolve_child(to, child->name, &place, NULL) != UPW_OK ||
                   !can_cast(child, &to->children[place])) {
            return false;
        }
    }
    return to->type != TYPE_MAP || can_cast(plain_type(TYPE_STRING), map_part(to, 0));
}

bool can_cast_nested(const field *from, const field *to) {
    datum_kind f = kind_of(from), t = kind_of(to);
    if (field_is_jsonb(from) || field_is_jsonb(to) || t == KIND_TEXT) return true;
    if (f == KIND_LIST && t == KIND_LIST) return can_cast(from->children, to->children);
    if (f == KIND_STRUCT && (t == KIND_STRUCT || t == KIND_MAP)) return can_cast_fields(from, to);
    return f == KIND_MAP && t == KIND_MAP && can_cast(map_part(from, 0), map_part(to, 0)) &&
           can_cast(map_part(from, 1), map_part(to, 1));
}

/* ---- To lists, maps and structs ---- */

static upw_status append_nested(call *c, const field *from, const datum *value, builder *to);

static upw_status append_datum(call *c, const field *from, datum value, builder *to) {
    if (kind_is_nested(kind_of(to->field))) return append_nested(c, from, &value, to);
    TRY(cast_datum(c, from, to->field, &value));
    return datum_append(to, &value, c->err);
}

static upw_status append_cell(call *c, const field *from, const array *a, size_t row, builder *to) {
    TRY(eval_spend(c->run, CALL_WORK));
    if (array_is_null(a, row)) return builder_append_nulls(to, 1, c->err);
    if (field_same_type(from, to->field)) return builder_append_range(to, a, row, 1, c->err);
    datum value;
    TRY(datum_load(from, a, row, &value, c->err));
    return append_datum(c, from, value, to);
}

/* A name, or a scalar from JSON. The types did not say what it would meet. */
static upw_status append_text(call *c, slice text, builder *to) {
    datum_kind kind = kind_of(to->field);
    if (kind == KIND_NULL || kind_is_nested(kind))
        return FAIL(c->err, UPW_INVALID, "cannot cast text to %s", field_type_name(to->field).text);
    /* From binary, to check that it is UTF-8. */
    const field *from = plain_type(kind == KIND_TEXT ? TYPE_BINARY : TYPE_STRING);
    return append_datum(c, from, (datum){.text = text}, to);
}

/* The builder that takes the member of that name: a struct's field, or a map's next value. */
static upw_status begin_member(call *c, builder *to, slice name, builder **out) {
    if (to->field->type == TYPE_MAP) {
        *out = &to->children->children[1];
        return append_text(c, name, &to->children->children[0]);
    }
    uint8_t *ended;
    size_t place;
    TRY(call_room(c, name.size + 1, &ended));
    *(uint8_t *)mempcpy(ended, name.data, name.size) = '\0';
    TRY(field_resolve_child(to->field, (char *)ended, &place, c->err));
    *out = &to->children[place];
    if ((*out)->length == to->length) return UPW_OK;
    return FAIL(c->err, UPW_INVALID, "the field '%s' is given twice", (*out)->field->name);
}

static upw_status end_member(call *c, builder *to) {
    return to->field->type == TYPE_MAP ? builder_close_row(to->children, c->err) : UPW_OK;
}

static upw_status end_row(call *c, builder *to) {
    for (size_t i = 0; to->layout == LAYOUT_STRUCT && i < to->field->child_count; i++)
        TRY(builder_append_nulls(&to->children[i], to->children[i].length == to->length, c->err));
    return builder_close_row(to, c->err);
}

static upw_status append_json(call *c, jsonb_value v, builder *to);

static upw_status append_json_contents(call *c, jsonb_value v, builder *to) {
    bool is_list = kind_of(to->field) == KIND_LIST;
    if (v.kind != (is_list ? JSONB_ARRAY : JSONB_OBJECT))
        return FAIL(c->err, UPW_INVALID, "only a JSON %s can be cast to %s",
                    is_list ? "array" : "object", field_type_name(to->field).text);
    jsonb_cursor cursor;
    TRY(jsonb_enter(v, &cursor, c->err));
    while (cursor.left) {
        slice name;
        jsonb_value item;
        builder *member = to->children;
        TRY(jsonb_next(&cursor, &name, &item, c->err));
        if (!is_list) TRY(begin_member(c, to, name, &member));
        TRY(append_json(c, item, member));
        TRY(end_member(c, to));
    }
    return end_row(c, to);
}

static upw_status append_json(call *c, jsonb_value v, builder *to) {
    TRY(eval_spend(c->run, CALL_WORK));
    if (v.kind == JSONB_NULL) return builder_append_nulls(to, 1, c->err);
    if (kind_is_nested(kind_of(to->field))) return append_json_contents(c, v, to);
    if (v.kind == JSONB_STRING && !field_is_json(to->field)) return append_text(c, v.payload, to);
    bytes printed = {0};
    upw_status rc = jsonb_print(v, &printed, c->err);
    if (rc == UPW_OK) rc = append_text(c, bytes_slice(&printed), to);
    bytes_free(&printed);
    return rc;
}

static upw_status append_document(call *c, slice stored, builder *to) {
    upw_status rc;
    jsonb_coder coder = {0};
    jsonb_value whole;
    CHECK(jsonb_of_stored(&coder, stored, &stored, c->err));
    CHECK(jsonb_open(stored, &whole, c->err));
    rc = append_json(c, whole, to);
done:
    jsonb_coder_free(&coder);
    return rc;
}

static upw_status append_nested(call *c, const field *from, const datum *value, builder *to) {
    if (field_is_jsonb(from)) return append_document(c, value->text, to);
    if (from->type == TYPE_STRUCT) {
        for (size_t i = 0; i < from->child_count; i++) {
            builder *member;
            TRY(begin_member(c, to, slice_of_text(from->children[i].name), &member));
            TRY(append_cell(c, &from->children[i], value->nested.array->children[i],
                            value->nested.row, member));
            TRY(end_member(c, to));
        }
        return end_row(c, to);
    }
    item_span span = datum_items(value);
    for (size_t i = span.start; i < span.end; i++) {
        if (from->type != TYPE_MAP) {
            TRY(append_cell(c, from->children, span.items, i, to->children));
            continue;
        }
        for (size_t part = 0; part < 2; part++)
            TRY(append_cell(c, map_part(from, part), span.items->children[part], i,
                            &to->children->children[part]));
        TRY(end_member(c, to));
    }
    return end_row(c, to);
}

/* ---- To text ---- */

/* Writes JSON, or the form that Arrow displays: {name: [a, b]}, with nothing for a NULL. */
typedef struct printer {
    call *call;
    bool as_json;
    bytes text;
} printer;

static upw_status print(printer *p, slice piece) {
    TRY(scratch_check_room(p->call->run->chunk_memory, p->text.size + piece.size, p->call->err));
    TRY(bytes_append(&p->text, piece.data, piece.size, p->call->err));
    return eval_spend(p->call->run, CALL_WORK + piece.size);
}

static upw_status print_string(printer *p, slice text) {
    if (!p->as_json) return print(p, text);
    return jsonb_print((jsonb_value){JSONB_STRING, text}, &p->text, p->call->err);
}

static upw_status print_nested(printer *p, const field *f, const datum *value);

static upw_status print_cell(printer *p, const field *f, const array *a, size_t row, bool is_key) {
    if (array_is_null(a, row)) return print(p, slice_of_text(p->as_json ? "null" : ""));
    datum value;
    datum_kind kind = kind_of(f);
    TRY(datum_load(f, a, row, &value, p->call->err));
    if (kind_is_nested(kind)) return print_nested(p, f, &value);
    TRY(cast_datum(p->call, f, plain_type(TYPE_STRING), &value));
    bool is_bare = !is_key && (kind == KIND_BOOL || kind_is_number(kind) || field_is_json(f));
    return (is_bare ? print : print_string)(p, value.text);
}

static upw_status print_nested(printer *p, const field *f, const datum *value) {
    datum_kind kind = kind_of(f);
    item_span span = kind == KIND_STRUCT ? (item_span){.end = f->child_count} : datum_items(value);
    TRY(print(p, slice_of_text(kind == KIND_LIST ? "[" : "{")));
    for (size_t i = span.start; i < span.end; i++) {
        if (i > span.start) TRY(print(p, slice_of_text(", ")));
        if (kind == KIND_LIST) {
            TRY(print_cell(p, f->children, span.items, i, false));
        } else if (kind == KIND_MAP) {
            TRY(print_cell(p, map_part(f, 0), span.items->children[0], i, true));
            TRY(print(p, slice_of_text(": ")));
            TRY(print_cell(p, map_part(f, 1), span.items->children[1], i, false));
        } else {
            TRY(print_string(p, slice_of_text(f->children[i].name)));
            TRY(print(p, slice_of_text(": ")));
            TRY(print_cell(p, &f->children[i], value->nested.array->children[i], value->nested.row,
                           false));
        }
    }
    return print(p, slice_of_text(kind == KIND_LIST ? "]" : "}"));
}

static upw_status cast_by_printing(call *c, const field *from, const field *to, datum *value) {
    upw_status rc;
    printer p = {c, field_is_json(to)};
    CHECK(print_nested(&p, from, value));
    value->text = bytes_slice(&p.text);
    rc = field_is_jsonb(to) ? cast_to_json(c, plain_type(TYPE_STRING), value)
                            : keep_text(c, value->text, value);
done:
    bytes_free(&p.text);
    return rc;
}

upw_status cast_nested(call *c, const field *from, const field *to, datum *value) {
    if (!kind_is_nested(kind_of(to))) return cast_by_printing(c, from, to, value);
    upw_status rc;
    builder one_row = {0};
    CHECK(builder_init(&one_row, to, c->err));
    CHECK(append_nested(c, from, value, &one_row));
    c->is_null = one_row.null_count != 0; /* From JSON's null. */
    value->nested.row = 0;
    rc = eval_keep_array(c->run, &one_row, &value->nested.array);
done:
    builder_free(&one_row);
    return rc;
}
