/* A cast is planned from the two types. It then walks the rows from the top, and so never looks at
 * what lies under a null.
 *
 * A reader of CSV has to guess the type of a blank column: pandas says float64 and Polars string.
 * So two types that have no cast between them fail only at the first value that is there. */
#include "arrow/cast.h"

#include <math.h>

#include "arrow/conform.h"
#include "arrow/extension.h"
#include "arrow/jsonb.h"
#include "arrow/time_zone.h"
#include "arrow/value.h"

typedef enum {
    STEP_COPY,
    STEP_NULLS,
    STEP_REFUSE,  /* There is no such cast, so every value must be missing. */
    STEP_BYTES,   /* The same bytes, with other offsets. */
    STEP_VALUE,   /* Through value_at and value_append. */
    STEP_TEXT,    /* Through value_format and value_append. */
    STEP_SPELL,   /* A number or boolean as a string. */
    STEP_NARROW,  /* float64 to float32, the usual way in for vectors. */
    STEP_RESCALE, /* Between units of time, and between wall times and instants. */
    STEP_TO_JSON, /* From text or JSONB, to either. */
    STEP_PRINT,   /* JSONB to text. */
    STEP_LIST,
    STEP_STRUCT,
} step_kind;

typedef enum {
    CAST_EXACT,    /* array_cast */
    CAST_ROUNDING, /* array_cast_rounding */
    CAST_STORED,   /* array_cast_stored */
} cast_mode;

/* What the steps of one cast share. */
typedef struct cast_state {
    cast_mode mode;
    bool wrong_type; /* The cast failed in a STEP_REFUSE, for which no one row is to blame. */
    jsonb_coder json;
} cast_state;

typedef struct cast_step {
    step_kind kind;
    cast_state *state;
    const field *from, *to;     /* `from` is NULL for a struct's absent child. */
    size_t source;              /* Its place among the children of the array above. */
    struct cast_step *children; /* One for each child of `to`. */
    bool in_vector; /* It casts the items of a fixed list, where NaN is no missing value. */
} cast_step;

static void step_free(cast_step *s) {
    for (size_t i = 0; s->children && i < s->to->child_count; i++) step_free(&s->children[i]);
    mem_free(s->children);
}

static bool is_number(type_id t) {
    return t >= TYPE_INT8 && t <= TYPE_DECIMAL256;
}

static bool is_bytes(type_id t) {
    return t >= TYPE_FIXED_BINARY && t <= TYPE_LARGE_BINARY;
}

static bool is_list(type_id t) {
    return t >= TYPE_LIST && t <= TYPE_FIXED_LIST;
}

/* Temporal types that measure the same thing give the same answer. */
static type_id temporal_family(type_id t) {
    if (t == TYPE_DATE32 || t == TYPE_DATE64) return TYPE_TIMESTAMP;
    return t == TYPE_TIME32 ? TYPE_TIME64 : t;
}

static bool choose_leaf_step(type_id from, type_id to, step_kind *kind) {
    *kind = STEP_VALUE;
    if (is_number(from) && is_number(to)) {
        if (type_is_decimal(from)) *kind = STEP_TEXT;
        if (from == TYPE_FLOAT64 && to == TYPE_FLOAT32) *kind = STEP_NARROW;
        /* A short float means its own shortest digits, not those of the double that equals it. */
        if (type_is_float(from) && from != TYPE_FLOAT64 && type_is_decimal(to)) *kind = STEP_TEXT;
        return true;
    }
    if (is_bytes(from) && is_bytes(to)) {
        if (type_is_string(from) || !type_is_string(to)) *kind = STEP_BYTES;
        return true;
    }
    if (type_is_string(from)) return type_is_temporal(to) || type_is_decimal(to);
    *kind = STEP_RESCALE;
    return type_is_temporal(from) && temporal_family(from) == temporal_family(to);
}

/* pandas reads a chunk of a text column as numbers, if that is all that the chunk holds. */
static bool choose_guessed_step(type_id from, type_id to, step_kind *kind) {
    bool from_plain = from == TYPE_BOOL || is_number(from);
    *kind = STEP_SPELL;
    if (from_plain && type_is_string(to)) return true;
    *kind = STEP_VALUE;
    if (to == TYPE_BOOL) return type_is_string(from) || type_is_integer(from);
    return type_is_string(from) && is_number(to);
}

static bool choose_extension_step(const field *from, const field *to, step_kind *kind) {
    if (field_is_jsonb(from) && type_is_string(to->type))
        *kind = STEP_PRINT;
    else if (field_is_json(to) && layout_of(from->type) == LAYOUT_VARIABLE)
        *kind = STEP_TO_JSON;
    else if (field_is_json(to) ? from->type == TYPE_BOOL || is_number(from->type)
                               : from->extension == EXTENSION_UUID && type_is_string(to->type))
        *kind = STEP_TEXT;
    else if (type_is_string(from->type) && to->type == TYPE_FIXED_BINARY)
        *kind = STEP_VALUE;
    else
        return false;
    return true;
}

/* Whether values that are of the right type must be looked at all the same. Say that a table's key
 * is JSON that is still stored as text, and one row's key is malformed. A lookup must find that
 * row, so such keys are not checked. */
static bool needs_check(const cast_state *state, const field *to) {
    if (state->mode == CAST_STORED) return field_holds_jsonb(to);
    return field_holds_json(to) && !(to->key_position && type_is_string(to->type));
}

static upw_status plan(cast_step *s, bool by_position, upw_error *err);

static upw_status plan_children(cast_step *s, bool by_position, upw_error *err) {
    TRY(NEW(s->children, s->to->child_count, err));
    for (size_t i = 0; i < s->from->child_count; i++) {
        const field *child = &s->from->children[i];
        size_t place = i;
        if (!by_position) TRY(field_resolve_child(s->to, child->name, &place, err));
        if (s->children[place].from)
            return FAIL(err, UPW_INVALID, "the field '%s' is given twice",
                        s->to->children[place].name);
        s->children[place] = (cast_step){.from = child, .source = i};
    }
    for (size_t i = 0; i < s->to->child_count; i++) {
        s->children[i].to = &s->to->children[i];
        s->children[i].state = s->state;
        s->children[i].in_vector = s->to->type == TYPE_FIXED_LIST;
        upw_status rc = plan(&s->children[i], s->to->type == TYPE_MAP, err);
        if (rc != UPW_OK && s->kind == STEP_STRUCT)
            error_prefix(err, "field '%s'", s->to->children[i].name);
        TRY(rc);
    }
    return UPW_OK;
}

/* `by_position` is for a map's entries, whose children go by many names. */
static upw_status plan(cast_step *s, bool by_position, upw_error *err) {
    const field *from = s->from, *to = s->to;
    s->kind = !from || from->type == TYPE_NULL ? STEP_NULLS : STEP_COPY;
    if (s->kind == STEP_NULLS || (field_same_type(from, to) && !needs_check(s->state, to)))
        return UPW_OK;
    if (from->type == TYPE_FIXED_LIST && to->type == TYPE_FIXED_LIST && from->size != to->size)
        return FAIL(err, UPW_INVALID, "expected dimension %d, got %d", to->size, from->size);
    if (is_list(from->type) && is_list(to->type)) {
        s->kind = STEP_LIST;
        return plan_children(s, true, err);
    }
    if (from->type == TYPE_STRUCT && to->type == TYPE_STRUCT &&
        (!by_position || from->child_count == to->child_count)) {
        s->kind = STEP_STRUCT;
        return plan_children(s, by_position, err);
    }
    if (choose_extension_step(from, to, &s->kind)) return UPW_OK;
    bool is_written = s->state->mode == CAST_ROUNDING;
    if (field_is_json(to) || !(choose_leaf_step(from->type, to->type, &s->kind) ||
                               (is_written && choose_guessed_step(from->type, to->type, &s->kind))))
        s->kind = STEP_REFUSE;
    return UPW_OK;
}

/* A timestamp with a zone falls on that zone's dates. A date, or a timestamp without a zone, is a
 * wall time in the zone that it goes to. Between any others the count is kept. */
static upw_status apply_zone(const cast_step *s, __int128 *nanoseconds, upw_error *err) {
    time_zone zone;
    if (s->from->zone && type_is_date(s->to->type)) {
        TRY(time_zone_find(s->from->zone, &zone, err));
        *nanoseconds = wall_time_of(&zone, *nanoseconds);
    } else if (!s->from->zone && s->to->zone) {
        TRY(time_zone_find(s->to->zone, &zone, err));
        *nanoseconds = instant_of(&zone, *nanoseconds);
    }
    return UPW_OK;
}

static upw_status append_rescaled(const cast_step *s, const array *a, size_t row, builder *to,
                                  upw_error *err) {
    __int128 nanoseconds = (__int128)value_at(a, row).as.integer * temporal_tick(s->from);
    TRY(apply_zone(s, &nanoseconds, err));
    int64_t count;
    bool rounded = false;
    if (temporal_count(s->to, nanoseconds, &count, &rounded) &&
        (!rounded || s->state->mode == CAST_ROUNDING))
        return builder_append_dense(to, &count, 1, err);
    value_text room;
    value_format(s->from, a, row, &room);
    return FAIL(err, UPW_INVALID, "%s is not a value of type %s", room.text,
                field_type_name(s->to).text);
}

static upw_status append_json(const cast_step *s, slice value, builder *to, upw_error *err) {
    jsonb_coder *coder = &s->state->json;
    slice document;
    bool is_stored = s->state->mode == CAST_STORED;
    if (type_is_string(s->from->type))
        TRY((is_stored ? jsonb_mend : jsonb_parse)(coder, value, &document, err));
    else
        TRY((is_stored ? jsonb_of_stored : jsonb_accept)(coder, value, &document, err));
    if (field_is_jsonb(s->to))
        value = document;
    else if (!type_is_string(s->from->type))
        TRY(jsonb_text_of_stored(coder, document, &value, err));
    return builder_append_value(to, value, err);
}

static upw_status append_printed(const cast_step *s, slice value, builder *to, upw_error *err) {
    if (s->state->mode != CAST_STORED) TRY(jsonb_accept(&s->state->json, value, &value, err));
    TRY(jsonb_text_of_stored(&s->state->json, value, &value, err));
    return builder_append_value(to, value, err);
}

static upw_status append_cast(const cast_step *s, const array *a, size_t start, size_t count,
                              builder *to, upw_error *err);

static upw_status append_list(const cast_step *s, const array *a, size_t row, builder *to,
                              upw_error *err) {
    size_t first = array_item_start(a, row), count = array_item_start(a, row + 1) - first;
    if (to->layout == LAYOUT_FIXED_LIST && count != to->width)
        return FAIL(err, UPW_INVALID, "expected dimension %u, got %zu", to->width, count);
    TRY(append_cast(s->children, a->children[0], first, count, to->children, err));
    return builder_close_row(to, err);
}

static upw_status append_struct(const cast_step *s, const array *a, size_t row, builder *to,
                                upw_error *err) {
    for (size_t i = 0; i < s->to->child_count; i++) {
        const cast_step *child = &s->children[i];
        upw_status rc = append_cast(child, child->from ? a->children[child->source] : NULL, row, 1,
                                    &to->children[i], err);
        if (rc != UPW_OK) error_prefix(err, "field '%s'", child->to->name);
        TRY(rc);
    }
    return builder_close_row(to, err);
}

/* pandas reads the cells "17" and "" of a text column as 17.0 and NaN. The first must be stored as
 * "17", so a whole float is written without its fraction. */
static slice spell(const field *f, const array *a, size_t row, value_text *room) {
    slice text = value_format(f, a, row, room);
    if (type_is_float(f->type) && text.size > 2 && memcmp(text.data + text.size - 2, ".0", 2) == 0)
        text.size -= 2;
    return text;
}

static bool is_missing(const cast_step *s, const array *a, size_t row) {
    if (array_is_null(a, row)) return true;
    if (!type_is_float(a->type) || s->state->mode != CAST_ROUNDING || s->in_vector) return false;
    upw_value value = value_at(a, row);
    return value_is_missing(&value, s->to);
}

static upw_status append_row(const cast_step *s, const array *a, size_t row, builder *to,
                             upw_error *err) {
    if (is_missing(s, a, row)) return builder_append_nulls(to, 1, err);
    value_text room;
    upw_value value;
    bool rounded = false;
    switch (s->kind) {
    case STEP_REFUSE:
        s->state->wrong_type = true;
        return FAIL(err, UPW_INVALID, "expected %s, got %s", field_type_name(s->to).text,
                    field_type_name(s->from).text);
    case STEP_LIST: return append_list(s, a, row, to, err);
    case STEP_STRUCT: return append_struct(s, a, row, to, err);
    case STEP_BYTES: return builder_append_value(to, array_value(a, row), err);
    case STEP_RESCALE: return append_rescaled(s, a, row, to, err);
    case STEP_TO_JSON: return append_json(s, array_value(a, row), to, err);
    case STEP_PRINT: return append_printed(s, array_value(a, row), to, err);
    case STEP_TEXT: value = value_of_text(value_format(s->from, a, row, &room)); break;
    case STEP_SPELL: value = value_of_text(spell(s->from, a, row, &room)); break;
    default: value = value_at(a, row);
    }
    return value_append_rounding(to, &value, s->state->mode == CAST_ROUNDING ? &rounded : NULL,
                                 err);
}

/* Appends whole blocks without nulls or infinities, and says how many rows that was. */
static upw_status append_narrowed(const array *a, size_t start, size_t count, builder *to,
                                  size_t *done, upw_error *err) {
    float block[512];
    while (*done < count) {
        size_t first = start + *done, size = MIN(count - *done, COUNT_OF(block));
        if (a->null_count && bits_count(a->validity, first, size) != size) break;
        const double *wide = (const double *)a->values + first;
        int infinite = 0;
        for (size_t i = 0; i < size; i++) {
            block[i] = (float)wide[i];
            infinite |= fabsf(block[i]) == INFINITY;
        }
        if (infinite) break;
        TRY(builder_append_dense(to, block, size, err));
        *done += size;
    }
    return UPW_OK;
}

static upw_status append_cast(const cast_step *s, const array *a, size_t start, size_t count,
                              builder *to, upw_error *err) {
    if (s->kind == STEP_NULLS) return builder_append_nulls(to, count, err);
    if (s->kind == STEP_COPY) return builder_append_range(to, a, start, count, err);
    size_t done = 0;
    if (s->kind == STEP_NARROW) TRY(append_narrowed(a, start, count, to, &done, err));
    for (; done < count; done++) TRY(append_row(s, a, start + done, to, err));
    return UPW_OK;
}

static upw_status cast_rows(const field *from, const array *a, const field *to, cast_mode mode,
                            array **out, upw_error *err) {
    cast_state state = {mode};
    cast_step s = {.state = &state, .from = from, .to = to};
    builder b = {0};
    upw_status rc = plan(&s, false, err);
    if (rc != UPW_OK) error_prefix(err, "column '%s'", to->name);
    CHECK(rc);
    CHECK(builder_init(&b, to, err));
    CHECK(builder_reserve(&b, a->length, err));
    rc = append_cast(&s, a, 0, a->length, &b, err);
    if (rc != UPW_OK && rc != UPW_NO_MEMORY && (mode == CAST_STORED || state.wrong_type))
        error_prefix(err, "column '%s'", to->name);
    else if (rc != UPW_OK && rc != UPW_NO_MEMORY)
        error_prefix(err, "column '%s', row %zu", to->name, b.length);
done:
    step_free(&s);
    jsonb_coder_free(&state.json);
    return builder_conclude(&b, rc, out, err);
}

static inline upw_status cast_or_share(const field *from, const array *a, const field *to,
                                       cast_mode mode, array **out, upw_error *err) {
    /* Most columns are plain, and a write of one row should not pay for a walk of each. */
    bool is_plain = !to->child_count && to->extension == EXTENSION_NONE;
    if (!field_same_type(from, to) || (!is_plain && field_holds_json(to)))
        return cast_rows(from, a, to, mode, out, err);
    *out = array_ref(a);
    return UPW_OK;
}

upw_status array_cast(const field *from, const array *a, const field *to, array **out,
                      upw_error *err) {
    if (UNLIKELY(from->was_rounded))
        return FAIL(err, UPW_INVALID, "column '%s': a key has more digits than %s keeps", to->name,
                    field_type_name(from).text);
    return cast_or_share(from, a, to, CAST_EXACT, out, err);
}

upw_status array_cast_rounding(const field *from, const array *a, const field *to, array **out,
                               upw_error *err) {
    return cast_or_share(from, a, to, CAST_ROUNDING, out, err);
}

/* Whether every value of JSONB is that, and not what a table may hold in its place. */
static bool is_all_framed(const field *f, const array *a) {
    for (size_t i = 0; i < f->child_count; i++)
        if (!is_all_framed(&f->children[i], a->children[i])) return false;
    for (size_t row = 0; field_is_jsonb(f) && row < a->length; row++)
        if (!array_is_null(a, row) && !jsonb_is_framed(array_value(a, row))) return false;
    return true;
}

upw_status array_cast_stored(const field *from, const array *a, const field *to, array **out,
                             upw_error *err) {
    if (!field_same_type(from, to) || !is_all_framed(to, a))
        return cast_rows(from, a, to, CAST_STORED, out, err);
    *out = array_ref(a);
    return UPW_OK;
}
