/* What must be done to two values before they can be compared.
 *
 * Say that a filter has `id NOT IN (...)`, and the list holds UUIDs in one form and the column in
 * another. Compared as they are, none is equal, and a delete removes every row. So values that mean
 * the same are converted to one form, and those that could never be equal are refused. */
#include "arrow/utf8.h"
#include "expr/bind.h"

static bool is_uuid(const field *f) {
    return f->extension == EXTENSION_UUID;
}

static bool has_uuid_size(const field *f) {
    return f->type == TYPE_FIXED_BINARY && f->size == UUID_BYTES;
}

/* Changes `*own` to the type that its values must take beside those of `other`. */
static upw_status comparable_with(binder *b, const field **own, const field *other) {
    const field *f = *own;
    if (is_wall_time(f) && field_has_local_zone(other))
        return timestamp_type(b, unit_of(f), other->zone, own);
    if ((is_uuid(f) || field_is_jsonb(f)) && kind_of(other) == KIND_TEXT)
        *own = plain_type(TYPE_STRING);
    else if ((kind_of(f) == KIND_TEXT && has_uuid_size(other) && !is_uuid(other)) ||
             (kind_of(f) == KIND_BYTES && !field_is_jsonb(f) && field_is_jsonb(other)))
        *own = other;
    return UPW_OK;
}

upw_status comparable_types(binder *b, const field **x, const field **y) {
    ordering unused;
    datum_kind kind = kind_of(*x);
    if (!kind_is_nested(kind)) {
        const field *first = *x;
        TRY(comparable_with(b, x, *y));
        return comparable_with(b, y, first);
    }
    if (kind != kind_of(*y) || ordering_between(*x, *y, &unused)) return UPW_OK;
    const field *both;
    TRY(wider_type(b, *x, *y, &both));
    /* Structs with different fields are left as they are, for the caller to refuse. */
    if (both->child_count == (*x)->child_count && both->child_count == (*y)->child_count)
        *x = *y = both;
    return UPW_OK;
}

upw_status check_can_equal(binder *b, const field *type, const term *t) {
    if (!kind_is_bytes(kind_of(type)) || !kind_is_bytes(term_kind(t))) return UPW_OK;
    bool is_constant = t->op == OP_CONSTANT && !t->constant.is_null;
    if (kind_of(type) == KIND_TEXT && term_kind(t) == KIND_BYTES && !is_uuid(t->type) &&
        !field_is_jsonb(t->type) && is_constant && !utf8_is_valid(t->constant.value.text))
        return REFUSE(b, "these %zu bytes are not text, so no string equals them",
                      t->constant.value.text.size);
    if (type->type != TYPE_FIXED_BINARY || (!is_constant && t->type->type != TYPE_FIXED_BINARY))
        return UPW_OK;
    size_t size = is_constant ? t->constant.value.text.size : (size_t)t->type->size;
    if (size == (size_t)type->size) return UPW_OK;
    return REFUSE(b, "a value of %zu bytes never equals one of %s", size,
                  field_type_name(type).text);
}

/* A UUID's text is in lower case, so text that meets it must be too. */
static upw_status lower_beside_uuid(binder *b, term **text, const term *other) {
    if (term_kind(*text) != KIND_TEXT || !is_uuid(other->type) || other->op == OP_CONSTANT)
        return UPW_OK;
    term *given = *text;
    return bind_function(b, "lower", &given, 1, text);
}

upw_status bind_comparable(binder *b, term **left, term **right, bool for_equality,
                           ordering *order) {
    TRY(term_check_usable(b, *left));
    TRY(term_check_usable(b, *right));
    TRY(bind_adapt(b, right, (*left)->type));
    TRY(bind_adapt(b, left, (*right)->type));
    if (for_equality) TRY(check_can_equal(b, (*left)->type, *right));
    TRY(lower_beside_uuid(b, left, *right));
    TRY(lower_beside_uuid(b, right, *left));
    const field *x = (*left)->type, *y = (*right)->type;
    TRY(comparable_types(b, &x, &y));
    if (!ordering_between(x, y, order))
        return REFUSE(b, "cannot compare %s with %s", field_type_name(x).text,
                      field_type_name(y).text);
    if (!for_equality && field_is_jsonb(x))
        return REFUSE(b, "JSON values have no order; compare what json_get_int, json_get_float or "
                         "json_get_string gives");
    if (x != (*left)->type) TRY(bind_cast(b, *left, x, false, left));
    return y != (*right)->type ? bind_cast(b, *right, y, false, right) : UPW_OK;
}

upw_status bind_other_spelling(binder *b, term *t, const field *column, term **out) {
    enum { HYPHENATED_BYTES = 36 };
    *out = NULL;
    if (t->op != OP_CONSTANT || t->constant.is_null || field_is_json(column)) return UPW_OK;
    if (is_uuid(t->type) && kind_of(column) == KIND_TEXT)
        return bind_function(b, "upper", &t, 1, out);
    bool is_binary = column->type == TYPE_BINARY || column->type == TYPE_LARGE_BINARY;
    if (!is_binary || term_kind(t) != KIND_TEXT ||
        t->constant.value.text.size != HYPHENATED_BYTES ||
        !uuid_from_text(t->constant.value.text, (uint8_t[UUID_BYTES]){0}))
        return UPW_OK;
    return bind_cast(b, t, uuid_type(), false, out);
}
