/* The types that terms compute. */
#include "expr/bind.h"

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

static void release_field(void *f) {
    field_free(f);
}

upw_status owned_type(binder *b, size_t size, field **out) {
    TRY(TAKE(b->memory, *out, 1, b->err));
    **out = (field){0};
    return scratch_adopt(b->memory, release_field, *out, size, b->err);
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

upw_status list_type(binder *b, const field *item, const field **out) {
    if (type_depth(item) >= UPW_MAX_NESTING)
        return FAIL(b->err, UPW_LIMIT, "lists are nested more than %d deep", UPW_MAX_NESTING);
    field *f;
    TRY(new_type(b, TYPE_LIST, &f));
    TRY(TAKE(b->memory, f->children, 1, b->err));
    f->child_count = 1;
    f->children[0] = type_alone(item, "item");
    *out = f;
    return UPW_OK;
}

field type_alone(const field *f, char *name) {
    field alone = *f;
    alone.name = name;
    alone.id = NO_FIELD_ID;
    alone.nullable = true;
    alone.key_position = 0;
    alone.dictionary_index = TYPE_NULL;
    alone.meta = (metadata){0};
    return alone;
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
    field *f;
    TRY(new_type(b, TYPE_TIMESTAMP, &f));
    f->unit = (*out)->type == TYPE_TIMESTAMP ? (*out)->unit : UNIT_MILLI;
    f->zone = x->zone ? x->zone : y->zone;
    *out = f;
    return UPW_OK;
}

upw_status wider_type(binder *b, const field *x, const field *y, const field **out) {
    datum_kind kind = kind_of(x), other = kind_of(y);
    if (kind == KIND_NULL || other == KIND_NULL || field_same_type(x, y)) {
        *out = kind == KIND_NULL ? y : x;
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
    } else {
        return REFUSE(b, "%s and %s have no type in common; cast one of them",
                      field_type_name(x).text, field_type_name(y).text);
    }
    return UPW_OK;
}
