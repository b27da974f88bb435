#include "arrow/conform.h"

#include "arrow/cast.h"
#include "arrow/named.h"
#include "base/cpu.h"

/* Whether there is a null in a non-nullable field, even one that a null above it excuses. */
static bool has_suspect_nulls(const field *f, const array *a) {
    if (a->null_count && !f->nullable) return true;
    for (size_t i = 0; i < f->child_count; i++)
        if (has_suspect_nulls(&f->children[i], a->children[i])) return true;
    return false;
}

/* The non-nullable field that this row names and makes null, if any. */
static const field *forbidden_null(const field *f, const array *a, const array *named, size_t row) {
    if (!named_in_row(named, row)) return NULL;
    if (array_is_null(a, row)) return f->nullable ? NULL : f;
    const field *found = NULL;
    if (f->type == TYPE_STRUCT) {
        for (size_t i = 0; i < f->child_count && !found; i++)
            found = forbidden_null(&f->children[i], a->children[i], named_child(named, i), row);
    } else if (f->child_count && has_suspect_nulls(f->children, a->children[0])) {
        for (size_t i = array_item_start(a, row); i < array_item_start(a, row + 1) && !found; i++)
            found = forbidden_null(f->children, a->children[0], NULL, i);
    }
    return found;
}

static upw_status check_nulls(const field *f, const array *a, const array *named, upw_error *err) {
    if (!has_suspect_nulls(f, a)) return UPW_OK;
    for (size_t row = 0; row < a->length; row++) {
        const field *found = forbidden_null(f, a, named, row);
        if (found == f)
            return FAIL(err, UPW_INVALID,
                        "column '%s', row %zu: null, but the column is not nullable", f->name, row);
        if (found)
            return FAIL(err, UPW_INVALID,
                        "column '%s', row %zu: its field '%s' is null, but is not nullable",
                        f->name, row, found->name);
    }
    return UPW_OK;
}

/* Adding 1 to an exponent of all ones carries into the sign bit. This does that to every float in
 * each word, given the mask of their exponents. */
static inline uint64_t exponent_carries(slice floats, uint64_t exponents) {
    uint64_t ones = exponents & ~(exponents << 1), carries = 0, tail = 0;
    size_t words = floats.size / 8;
    for (size_t i = 0; i < words; i++)
        carries |= (load_u64(floats.data + 8 * i) & exponents) + ones;
    memcpy(&tail, floats.data + 8 * words, floats.size % 8);
    return (carries | ((tail & exponents) + ones)) & ~exponents;
}

TARGET_AVX2 static uint64_t exponent_carries_avx2(slice floats, uint64_t exponents) {
    return exponent_carries(floats, exponents);
}

static bool all_finite(const array *items, size_t start, size_t count) {
    uint64_t exponents = items->type == TYPE_FLOAT16   ? UINT64_C(0x7c007c007c007c00)
                         : items->type == TYPE_FLOAT32 ? UINT64_C(0x7f8000007f800000)
                                                       : UINT64_C(0x7ff0000000000000);
    slice floats =
        slice_of((const uint8_t *)items->values + start * items->width, count * items->width);
    return !(cpu_has_avx2() ? exponent_carries_avx2(floats, exponents)
                            : exponent_carries(floats, exponents));
}

static bool is_float_vector(const field *f) {
    return f->type == TYPE_FIXED_LIST && type_is_float(f->children[0].type);
}

static upw_status check_vectors(const field *f, const array *a, upw_error *err) {
    const array *items = a->children[0];
    if (array_is_all_null(a)) return UPW_OK;
    if (!items->null_count && all_finite(items, 0, items->length)) return UPW_OK;
    for (size_t row = 0; row < a->length; row++) {
        size_t first = row * a->width;
        if (array_is_null(a, row)) continue;
        bool whole = !items->null_count || bits_count(items->validity, first, a->width) == a->width;
        if (!whole || !all_finite(items, first, a->width))
            return FAIL(err, UPW_INVALID, "column '%s', row %zu: the vector holds %s", f->name, row,
                        whole ? "NaN or infinity" : "a null");
    }
    return UPW_OK;
}

static upw_status check_column(const field *f, const array *a, const array *named, upw_error *err) {
    TRY(check_nulls(f, a, named, err));
    return is_float_vector(f) ? check_vectors(f, a, err) : UPW_OK;
}

upw_status conform_check(const field *f, const array *a, upw_error *err) {
    return check_column(f, a, NULL, err);
}

/* Some producers mark the items of a null vector as null too. Without those marks, which mean
 * nothing, the items can be stored and searched as one dense run. */
static upw_status drop_item_nulls(const field *f, array **vectors, upw_error *err) {
    const array *old = *vectors, *items = old->children[0];
    array *a;
    TRY(array_new(f, old->length, &a, err));
    upw_status rc;
    CHECK(array_set_validity(a, old->validity, 0, old->owners[OWNER_VALIDITY], err));
    CHECK(array_new(f->children, items->length, &a->children[0], err));
    a->children[0]->values = items->values;
    a->children[0]->owners[OWNER_VALUES] = buffer_ref(items->owners[OWNER_VALUES]);
    array_unref(old);
done:
    return array_conclude(a, rc, vectors);
}

static upw_status conform_column(const field *from, const array *a, const field *to, unsigned flags,
                                 const array *named, array **out, upw_error *err) {
    TRY(a->type == TYPE_NULL ? array_nulls(to, a->length, out, err)
                             : array_cast_rounding(from, a, to, out, err));
    if (flags & CONFORM_CAST_ONLY) return UPW_OK;
    TRY(check_column(to, *out, named, err));
    if (!is_float_vector(to) || !(*out)->children[0]->null_count) return UPW_OK;
    return drop_item_nulls(to, out, err);
}

static upw_status fill_columns(const field *from, const array *batch, const field *to,
                               unsigned flags, const array *named, bool *present, array *result,
                               upw_error *err) {
    size_t next = 0; /* Columns usually come in the table's order. */
    for (size_t i = 0; i < from->child_count; i++) {
        const field *given = &from->children[i];
        size_t place = next;
        if (place >= to->child_count || strcmp(given->name, to->children[place].name) != 0)
            TRY(field_resolve_child(to, given->name, &place, err));
        if (result->children[place])
            return FAIL(err, UPW_INVALID, "column '%s' is given twice", to->children[place].name);
        TRY(conform_column(given, batch->children[i], &to->children[place], flags,
                           named_child(named, place), &result->children[place], err));
        next = place + 1;
    }
    for (size_t i = 0; i < to->child_count; i++) {
        const field *wanted = &to->children[i];
        if (present) present[i] = result->children[i] && !named_in_no_row(named_child(named, i));
        if (result->children[i]) continue;
        if (!wanted->nullable && !(flags & CONFORM_ALLOW_ABSENT))
            return FAIL(err, UPW_INVALID, "column '%s' is missing, and is not nullable",
                        wanted->name);
    }
    return array_fill_nulls(to, result, batch->length, err);
}

upw_status conform_named(const field *from, const array *batch, const field *to, unsigned flags,
                         const array *named, bool *present, array **out, upw_error *err) {
    array *result;
    TRY(array_new_struct(to->child_count, batch->length, &result, err));
    upw_status rc = fill_columns(from, batch, to, flags, named, present, result, err);
    return array_conclude(result, rc, out);
}

upw_status conform_batch(const field *from, const array *batch, const field *to, unsigned flags,
                         bool *present, array **out, upw_error *err) {
    return conform_named(from, batch, to, flags, NULL, present, out, err);
}
