/* The types that terms compute. */
#include "arrow/extension.h"
#include "arrow/type_text.h"
#include "expr/bind.h"

enum { MAX_STRUCT_FIELDS = 1000 };

#define TIMED(type_id, time_unit)                                                                  \
    { .name = "", .id = NO_FIELD_ID, .type = (type_id), .nullable = true, .unit = (time_unit) }
#define PLAIN(type_id) [type_id] = TIMED(type_id, UNIT_SECOND)
#define IN_EACH_UNIT(coarse, fine)                                                                 \
    {                                                                                              \
        TIMED(coarse, UNIT_SECOND), TIMED(coarse, UNIT_MILLI), TIMED(fine, UNIT_MICRO),            \
            TIMED(fine, UNIT_NANO)                                                                 \
    }

const field *plain_type(type_id type) {
    static const field types[] = {
        PLAIN(TYPE_NULL),    PLAIN(TYPE_BOOL),   PLAIN(TYPE_INT64),  PLAIN(TYPE_UINT64),
        PLAIN(TYPE_FLOAT64), PLAIN(TYPE_DATE32), PLAIN(TYPE_STRING), PLAIN(TYPE_BINARY),
    };
    ASSERT(type < COUNT_OF(types) && types[type].name);
    return &types[type];
}

const field *json_type(void) {
    static const field type = {.name = "",
                               .id = NO_FIELD_ID,
                               .type = TYPE_LARGE_BINARY,
                               .nullable = true,
                               .extension = EXTENSION_JSON};
    return &type;
}

const field *uuid_type(void) {
    static const field type = {.name = "",
                               .id = NO_FIELD_ID,
                               .type = TYPE_FIXED_BINARY,
                               .nullable = true,
                               .size = UUID_BYTES,
                               .extension = EXTENSION_UUID};
    return &type;
}

const field *calendar_days_type(void) {
    static const field type = TIMED(TYPE_DURATION, UNIT_MICRO);
    return &type;
}

const field *temporal_type(datum_kind kind, time_unit unit) {
    static const field types[][4] = {
        IN_EACH_UNIT(TYPE_TIMESTAMP, TYPE_TIMESTAMP),
        IN_EACH_UNIT(TYPE_TIME32, TYPE_TIME64),
        IN_EACH_UNIT(TYPE_DURATION, TYPE_DURATION),
    };
    return &types[kind - KIND_INSTANT][unit];
}

static upw_status new_type(binder *b, type_id type, field **out) {
    TRY(TAKE(b->memory, *out, 1, b->err));
    **out = (field)TIMED(type, UNIT_SECOND);
    return UPW_OK;
}

upw_status timestamp_type(binder *b, time_unit unit, const char *zone, const field **out) {
    field *f;
    TRY(new_type(b, TYPE_TIMESTAMP, &f));
    f->unit = unit;
    f->zone = (char *)zone;
    *out = f;
    return UPW_OK;
}

static void release_field(void *f) {
    field_free(f);
}

upw_status owned_type(binder *b, size_t size, field **out) {
    TRY(TAKE(b->memory, *out, 1, b->err));
    **out = (field){0};
    return scratch_own(b->memory, release_field, *out, size, b->err);
}

upw_status type_from_text(binder *b, const char *text, const field **out) {
    field *f;
    TRY(owned_type(b, strlen(text) * sizeof *f, &f));
    *out = f;
    upw_status rc = field_parse("", text, f, b->err);
    if (rc != UPW_OK && rc != UPW_NO_MEMORY) error_prefix(b->err, "in the type");
    return rc == UPW_OK ? field_take_form(f, FORM_STORED, b->err) : rc;
}

upw_status decimal_type(binder *b, int32_t scale, const field **out) {
    if (scale > DECIMAL128_DIGITS)
        return FAIL(b->err, UPW_UNSUPPORTED,
                    "the result would have %d decimal places, and %d is the most; cast to DOUBLE",
                    scale, DECIMAL128_DIGITS);
    field *f;
    TRY(new_type(b, TYPE_DECIMAL128, &f));
    f->precision = DECIMAL128_DIGITS;
    f->scale = scale;
    *out = f;
    return UPW_OK;
}

static size_t type_depth(const field *f) {
    size_t deepest = 0;
    for (size_t i = 0; i < f->child_count; i++) {
        size_t depth = type_depth(&f->children[i]);
        deepest = MAX(deepest, depth);
    }
    return deepest + 1;
}

static upw_status nested_type(binder *b, type_id type, field *children, size_t count,
                              const field **out) {
    field *f;
    TRY(new_type(b, type, &f));
    f->children = children;
    f->child_count = count;
    *out = f;
    if (type_depth(f) <= UPW_MAX_NESTING) return UPW_OK;
    return FAIL(b->err, UPW_LIMIT, "%s are nested more than %d deep",
                type == TYPE_LIST ? "lists" : "types", UPW_MAX_NESTING);
}

upw_status list_type(binder *b, const field *item, const field **out) {
    field *child;
    TRY(TAKE(b->memory, child, 1, b->err));
    *child = member_type(item, "item");
    return nested_type(b, TYPE_LIST, child, 1, out);
}

upw_status map_type(binder *b, const field *key, const field *value, const field **out) {
    field *fields;
    TRY(TAKE(b->memory, fields, 3, b->err));
    fields[0] = (field){"entries", NO_FIELD_ID, TYPE_STRUCT, .children = fields + 1, 2};
    fields[1] = member_type(key->type == TYPE_NULL ? plain_type(TYPE_STRING) : key, "key");
    fields[1].nullable = false;
    fields[2] = member_type(value, "value");
    return nested_type(b, TYPE_MAP, fields, 1, out);
}

upw_status struct_type(binder *b, field *children, size_t count, const field **out) {
    if (count > MAX_STRUCT_FIELDS)
        return FAIL(b->err, UPW_LIMIT, "an expression makes structs of at most %d fields",
                    MAX_STRUCT_FIELDS);
    const char *repeated;
    TRY(nested_type(b, TYPE_STRUCT, children, count, out));
    TRY(field_repeated_name(*out, &repeated, b->err));
    return repeated ? REFUSE(b, "the field '%s' is given twice", repeated) : UPW_OK;
}

field type_alone(const field *f, char *name) {
    field alone = *f;
    alone.name = name;
    alone.id = NO_FIELD_ID;
    alone.nullable = true;
    alone.key_position = 0;
    alone.dictionary_index = TYPE_NULL;
    alone.meta = (metadata){0};
    if (alone.zone && !*alone.zone) alone.zone = NULL;
    return alone;
}

field member_type(const field *f, char *name) {
    field member = type_alone(f, name);
    if (f->zone && !member.zone) member.zone = "UTC"; /* UNNAMED_UTC must not reach a result. */
    return member;
}

static upw_status wider_number(binder *b, const field *x, const field *y, const field **out) {
    if (type_is_float(x->type) || type_is_float(y->type)) {
        *out = plain_type(TYPE_FLOAT64);
    } else if (type_is_unsigned(x->type) && type_is_unsigned(y->type)) {
        *out = x->type > y->type ? x : y;
    } else if (x->type < TYPE_UINT64 && y->type < TYPE_UINT64) {
        *out = plain_type(TYPE_INT64);
    } else {
        return decimal_type(b, MAX(0, MAX(scale_of(x), scale_of(y))), out);
    }
    return UPW_OK;
}

static upw_status wider_temporal(binder *b, const field *x, const field *y, const field **out) {
    *out = tick_of(x) <= tick_of(y) ? x : y;
    if (x->type != TYPE_TIMESTAMP && y->type != TYPE_TIMESTAMP) return UPW_OK;
    bool takes_first = x->zone && (!y->zone || *x->zone);
    return timestamp_type(b, (*out)->type == TYPE_TIMESTAMP ? (*out)->unit : UNIT_MILLI,
                          takes_first ? x->zone : y->zone, out);
}

/* The fields of the first, and then those that only the second has. */
static upw_status wider_struct(binder *b, const field *x, const field *y, const field **out) {
    field *children;
    size_t count = x->child_count;
    TRY(TAKE(b->memory, children, count + y->child_count, b->err));
    for (size_t i = 0; i < count; i++)
        children[i] = member_type(&x->children[i], x->children[i].name);
    for (size_t i = 0; i < y->child_count; i++) {
        const field *type = &y->children[i];
        char *name = type->name;
        ptrdiff_t place = field_child_named(x, name);
        if (place >= 0) TRY(wider_type(b, &x->children[place], type, &type));
        children[place >= 0 ? (size_t)place : count++] = member_type(type, name);
    }
    return struct_type(b, children, count, out);
}

upw_status wider_type(binder *b, const field *x, const field *y, const field **out) {
    datum_kind kind = kind_of(x), other = kind_of(y);
    if (kind == KIND_NULL || other == KIND_NULL || field_same_type(x, y)) {
        *out = kind == KIND_NULL || (other != KIND_NULL && x == calendar_days_type()) ? y : x;
    } else if (kind_is_number(kind) && kind_is_number(other)) {
        return wider_number(b, x, y, out);
    } else if (kind_is_bytes(kind) && kind_is_bytes(other) &&
               (field_is_jsonb(x) || field_is_jsonb(y))) {
        *out = json_type();
    } else if ((x->extension == EXTENSION_UUID && other == KIND_TEXT) ||
               (y->extension == EXTENSION_UUID && kind == KIND_TEXT)) {
        *out = plain_type(TYPE_STRING);
    } else if (kind_is_bytes(kind) && kind_is_bytes(other)) {
        *out = plain_type(kind == KIND_TEXT && other == KIND_TEXT ? TYPE_STRING : TYPE_BINARY);
    } else if (kind == other && type_is_temporal(x->type)) {
        return wider_temporal(b, x, y, out);
    } else if (kind == other && kind == KIND_LIST) {
        TRY(wider_type(b, x->children, y->children, out));
        return list_type(b, *out, out);
    } else if (kind == other && kind == KIND_STRUCT) {
        return wider_struct(b, x, y, out);
    } else if ((kind == KIND_MAP && other == KIND_STRUCT) ||
               (kind == KIND_STRUCT && other == KIND_MAP)) {
        *out = kind == KIND_MAP ? x : y;
    } else {
        return REFUSE(b, "%s and %s have no type in common; cast one of them",
                      field_type_name(x).text, field_type_name(y).text);
    }
    return UPW_OK;
}
