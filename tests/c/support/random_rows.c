#include "support/random_rows.h"

#include <math.h>
#include <stdio.h>

#include "arrow/value.h"
#include "support/check.h"

static bool one_in(uint64_t *state, uint64_t n) {
    return random_below(state, n) == 0;
}

static type_id random_type(uint64_t *state, random_types types) {
    for (;;) {
        bool nested = types.depth && one_in(state, 2);
        type_id type = nested ? TYPE_LIST + random_below(state, TYPE_STRUCT - TYPE_LIST + 1)
                              : random_below(state, TYPE_LIST);
        if (!(types.excluded & TYPE_BIT(type))) return type;
    }
}

static void add_random_child(uint64_t *state, field *parent, const char *name, random_types types) {
    field child;
    random_field(state, name, types, &child);
    OK(field_add_child(parent, &child, &test_err));
}

static void add_entries(uint64_t *state, field *map, random_types types) {
    field entries, key;
    OK(field_init(&entries, "entries", TYPE_STRUCT, false, &test_err));
    OK(field_init(&key, "key", one_in(state, 2) ? TYPE_STRING : TYPE_INT32, false, &test_err));
    OK(field_add_child(&entries, &key, &test_err));
    add_random_child(state, &entries, "value", types);
    OK(field_add_child(map, &entries, &test_err));
}

static void choose_parameters(uint64_t *state, field *f) {
    static const char *const zones[] = {"UTC", "America/New_York", "+05:30"};
    if (type_is_decimal(f->type)) {
        f->precision =
            1 + (int32_t)random_below(state, f->type == TYPE_DECIMAL128 ? DECIMAL128_DIGITS
                                                                        : DECIMAL256_DIGITS);
        f->scale = (int32_t)random_below(state, (uint64_t)f->precision + 1);
    }
    if (f->type == TYPE_FIXED_BINARY || f->type == TYPE_FIXED_LIST)
        f->size = 1 + (int32_t)random_below(state, f->type == TYPE_FIXED_LIST ? 5 : 20);
    if (f->type == TYPE_TIME32) f->unit = UNIT_SECOND + random_below(state, 2);
    if (f->type == TYPE_TIME64) f->unit = UNIT_MICRO + random_below(state, 2);
    if (f->type == TYPE_TIMESTAMP || f->type == TYPE_DURATION) f->unit = random_below(state, 4);
    if (f->type == TYPE_TIMESTAMP && one_in(state, 2))
        OK(STRDUP(f->zone, zones[random_below(state, COUNT_OF(zones))], &test_err));
}

void random_field(uint64_t *state, const char *name, random_types types, field *out) {
    type_id type = random_type(state, types);
    OK(field_init(out, name, type, type == TYPE_NULL || !one_in(state, 4), &test_err));
    choose_parameters(state, out);
    if (types.dictionaries && type != TYPE_NULL && one_in(state, 6))
        out->dictionary_index = TYPE_INT8 + random_below(state, TYPE_UINT64 - TYPE_INT8 + 1);
    if (type < TYPE_LIST) return;
    types.depth--;
    if (type == TYPE_MAP) {
        add_entries(state, out, types);
    } else if (type == TYPE_STRUCT) {
        for (char child[] = "a"; child[0] == 'a' || (child[0] < 'e' && one_in(state, 2));
             child[0]++)
            add_random_child(state, out, child, types);
    } else {
        add_random_child(state, out, "item", types);
    }
}

static void number_children(field *parent, int32_t *next) {
    for (size_t i = 0; i < parent->child_count; i++) {
        parent->children[i].id = (*next)++;
        number_children(&parent->children[i], next);
    }
}

schema *random_schema(uint64_t *state, size_t columns, random_types types) {
    schema *s;
    OK(schema_new(&s, &test_err));
    for (size_t i = 0; i < columns; i++) {
        char name[32];
        snprintf(name, sizeof name, "c%zu", i);
        add_random_child(state, &s->root, name, types);
    }
    number_children(&s->root, &(int32_t){0});
    return s;
}

/* Of any magnitude, and sometimes an extreme of `width` bytes. */
static uint64_t random_integer(uint64_t *state, size_t width) {
    uint64_t top = UINT64_C(1) << (8 * width - 1), bits = random_next(state);
    if (one_in(state, 10)) return top - (bits & 1);
    bits >>= random_below(state, 64);
    return one_in(state, 2) ? bits : -bits;
}

static double random_real(uint64_t *state, type_id type, bool finite) {
    static const double special[] = {0.0, -0.0, 1.0, NAN, INFINITY, -INFINITY};
    if (one_in(state, 8)) return special[random_below(state, finite ? 3 : COUNT_OF(special))];
    int range = type == TYPE_FLOAT16 ? 15 : type == TYPE_FLOAT32 ? 127 : 1023;
    if (finite || !one_in(state, 4)) range = 12;
    int exponent = (int)random_below(state, 2 * (uint64_t)range) - range;
    return ldexp((double)(int64_t)random_next(state), exponent - 63);
}

static size_t random_text(uint64_t *state, char *to) {
    static const char *const pieces[] = {"a",  "b",  "Z",  "7", " ", "the", "'",
                                         "\"", "\\", "\n", ",", "é", "海",  "🌊"};
    char *end = to;
    for (uint64_t left = random_below(state, one_in(state, 20) ? 60 : 8); left; left--)
        end = stpcpy(end, pieces[random_below(state, COUNT_OF(pieces))]);
    return (size_t)(end - to);
}

static size_t random_decimal(uint64_t *state, const field *f, char *to) {
    size_t size = 0;
    if (one_in(state, 2)) to[size++] = '-';
    for (uint64_t left = 1 + random_below(state, (uint64_t)f->precision); left; left--)
        to[size++] = (char)('0' + random_below(state, 10));
    to[size++] = 'e';
    return size + format_int(-f->scale, to + size);
}

static void append_leaf(uint64_t *state, builder *b, bool finite) {
    const field *f = b->field;
    char text[256];
    upw_value value;
    if (f->type == TYPE_BOOL) {
        value = value_of_int(one_in(state, 2));
    } else if (type_is_float(f->type)) {
        value = value_of_float(random_real(state, f->type, finite));
    } else if (type_is_decimal(f->type)) {
        value = value_of_text(slice_of(text, random_decimal(state, f, text)));
    } else if (type_is_string(f->type)) {
        value = value_of_text(slice_of(text, random_text(state, text)));
    } else if (f->type == TYPE_TIME32 || f->type == TYPE_TIME64) {
        value = value_of_int((int64_t)random_below(state, (uint64_t)temporal_units_per_day(f)));
    } else if (f->type == TYPE_DATE64) {
        value = value_of_int((int32_t)random_integer(state, 4) * temporal_units_per_day(f));
    } else if (f->type < TYPE_FIXED_BINARY) {
        uint64_t bits = random_integer(state, b->width);
        OK(builder_append_dense(b, &bits, 1, &test_err));
        return;
    } else {
        size_t size = b->layout == LAYOUT_FIXED ? b->width : random_below(state, 20);
        uint8_t *data = mem_alloc(size, 1);
        assert_non_null(data);
        for (size_t i = 0; i < size; i++) data[i] = (uint8_t)random_next(state);
        OK(builder_append_value(b, slice_of(data, size), &test_err));
        mem_free(data);
        return;
    }
    OK(value_append(b, &value, &test_err));
}

static array *random_leaves(uint64_t *state, const field *f, size_t length, bool finite) {
    uint64_t distinct = one_in(state, 3) ? 1 + random_below(state, 8) : UINT64_MAX;
    uint64_t base = random_next(state);
    builder b;
    OK(builder_init(&b, f, &test_err));
    for (size_t i = 0; i < length; i++) {
        uint64_t seed = hash_u64(base + random_below(state, distinct));
        append_leaf(&seed, &b, finite);
    }
    array *a;
    OK(builder_conclude(&b, UPW_OK, &a, &test_err));
    return a;
}

/* Returns the last. */
static size_t add_offsets(uint64_t *state, array *a) {
    size_t width = type_is_large(a->type) ? 8 : 4, end = random_below(state, 3);
    uint64_t longest = random_below(state, 6);
    OK(buffer_new((a->length + 1) * width, &a->owners[OWNER_OFFSETS], &test_err));
    a->offsets = a->owners[OWNER_OFFSETS]->data;
    for (size_t i = 0; i <= a->length; i++) {
        if (i) end += random_below(state, longest + 1);
        memcpy(a->owners[OWNER_OFFSETS]->data + i * width, &end, width);
    }
    return end;
}

static void add_nulls(uint64_t *state, array *a) {
    static const uint64_t percents[] = {0, 0, 2, 20, 20, 50, 90, 100};
    uint64_t percent = percents[random_below(state, COUNT_OF(percents))];
    buffer *bits;
    OK(buffer_new(bit_bytes(a->length), &bits, &test_err));
    memset(bits->data, 0xff, bits->size);
    for (size_t i = 0; i < a->length; i++)
        if (random_below(state, 100) < percent) bit_clear(bits->data, i);
    OK(array_set_validity(a, bits->data, 0, bits, &test_err));
    buffer_unref(bits);
}

static array *random_plain(uint64_t *state, const field *f, size_t length, bool in_vector);

static array *random_rows(uint64_t *state, const field *f, size_t length, bool in_vector) {
    enum { DISTINCT = 12 };
    if (f->dictionary_index == TYPE_NULL) return random_plain(state, f, length, in_vector);
    array *values = random_plain(state, f, DISTINCT, in_vector), *a;
    uint32_t *rows;
    OK(ALLOC(rows, length, &test_err));
    for (size_t i = 0; i < length; i++) rows[i] = (uint32_t)random_below(state, DISTINCT);
    OK(array_take(f, values, rows, length, &a, &test_err));
    mem_free(rows);
    array_unref(values);
    return a;
}

static array *random_plain(uint64_t *state, const field *f, size_t length, bool in_vector) {
    array *a;
    if (f->type != TYPE_NULL && f->type < TYPE_LIST) {
        a = random_leaves(state, f, length, in_vector);
    } else {
        OK(array_new(f, length, &a, &test_err));
        size_t inner = f->type == TYPE_FIXED_LIST ? length * a->width : length;
        if (layout_of(f->type) == LAYOUT_LIST) inner = add_offsets(state, a);
        for (size_t i = 0; i < f->child_count; i++)
            a->children[i] = random_rows(state, &f->children[i], inner, field_is_vector(f));
    }
    if (f->nullable && f->type != TYPE_NULL && !in_vector) add_nulls(state, a);
    return a;
}

array *random_array(uint64_t *state, const field *f, size_t length) {
    size_t skipped = one_in(state, 2) ? random_below(state, 12) : 0;
    array *longer = random_rows(state, f, skipped + length, false), *a;
    OK(array_slice(longer, skipped, length, &a, &test_err));
    array_unref(longer);
    return a;
}

void expect_same_rows(const array *a, const array *b) {
    assert_int_equal(a->type, b->type);
    assert_int_equal(a->child_count, b->child_count);
    assert_int_equal(a->length, b->length);
    for (size_t i = 0; i < a->length; i++)
        if (!array_rows_equal(a, i, b, i)) fail_msg("row %zu differs", i);
}

void expect_valid_array(const field *f, const array *a) {
    type_layout layout = layout_of(f->type);
    assert_int_equal(a->type, f->type);
    assert_int_equal(a->width, field_width(f));
    assert_int_equal(a->child_count, f->child_count);
    assert_int_equal(a->validity != NULL, a->null_count && layout != LAYOUT_NULL);
    assert_int_equal(a->offsets != NULL, layout == LAYOUT_VARIABLE || layout == LAYOUT_LIST);
    assert_int_equal(a->values != NULL, layout >= LAYOUT_BITS && layout <= LAYOUT_VARIABLE);
    if (a->validity)
        assert_int_equal(a->null_count, a->length - bits_count(a->validity, 0, a->length));
    if (layout == LAYOUT_NULL) assert_int_equal(a->null_count, a->length);
    if (layout == LAYOUT_FIXED && f->type != TYPE_FIXED_BINARY)
        assert_int_equal((uintptr_t)a->values & (MIN(a->width, 8) - 1), 0);
    for (size_t i = 0; a->offsets && i < a->length; i++)
        assert_true(array_offset(a, i) <= array_offset(a, i + 1));
    for (size_t i = 0; i < a->child_count; i++) {
        const array *child = a->children[i];
        if (layout == LAYOUT_LIST)
            assert_true(child->length >= array_offset(a, a->length));
        else
            assert_int_equal(child->length, a->length * (layout == LAYOUT_STRUCT ? 1 : a->width));
        expect_valid_array(&f->children[i], child);
    }
}
