#include "arrow/named.h"

static size_t mask_width(const field *f) {
    return f->type == TYPE_STRUCT ? f->child_count : 0;
}

upw_status named_new(const field *f, size_t rows, slice omitted, array **out, upw_error *err) {
    array *mask;
    buffer *bits = NULL;
    upw_status rc = UPW_OK;
    TRY(array_new_struct(mask_width(f), rows, &mask, err));
    if (omitted.size) {
        CHECK(buffer_new(bit_bytes(rows), &bits, err));
        for (size_t i = 0; i < bits->size; i++)
            bits->data[i] = i < omitted.size ? (uint8_t)~omitted.data[i] : UINT8_MAX;
        rc = array_set_validity(mask, bits->data, 0, bits, err);
    }
done:
    buffer_unref(bits);
    return array_conclude(mask, rc, out);
}

/* Some rows of a mask, with `width` NULL children. */
static upw_status copy_top(const array *mask, size_t start, size_t rows, size_t width, array **out,
                           upw_error *err) {
    array *copy;
    TRY(array_new_struct(width, rows, &copy, err));
    upw_status rc =
        mask ? array_set_validity(copy, mask->validity, start, mask->owners[OWNER_VALIDITY], err)
             : UPW_OK;
    return array_conclude(copy, rc, out);
}

static upw_status named_nowhere(size_t rows, array **out, upw_error *err) {
    return array_new(&(field){.type = TYPE_NULL}, rows, out, err);
}

static bool omits_something(const array *mask) {
    for (size_t i = 0; i < mask->child_count; i++)
        if (mask->children[i]) return true;
    return mask->null_count;
}

/* Gives NULL in place of a mask that names everything. */
static upw_status conclude(array *mask, upw_status rc, array **out) {
    if (rc != UPW_OK || !mask || omits_something(mask)) return array_conclude(mask, rc, out);
    array_unref(mask);
    *out = NULL;
    return UPW_OK;
}

upw_status named_slice(const array *mask, size_t start, size_t rows, array **out, upw_error *err) {
    *out = NULL;
    if (!mask) return UPW_OK;
    if (mask->type == TYPE_NULL) return named_nowhere(rows, out, err);
    array *part;
    TRY(copy_top(mask, start, rows, mask->child_count, &part, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < mask->child_count && rc == UPW_OK; i++)
        rc = named_slice(mask->children[i], start, rows, &part->children[i], err);
    return conclude(part, rc, out);
}

/* The usual case: the same fields in the same order, at every depth of structs. */
static bool has_same_fields(const field *from, const field *to) {
    if (from->type != TYPE_STRUCT || to->type != TYPE_STRUCT) return true;
    if (from->child_count != to->child_count) return false;
    for (size_t i = 0; i < to->child_count; i++)
        if (strcmp(from->children[i].name, to->children[i].name) != 0 ||
            !has_same_fields(&from->children[i], &to->children[i]))
            return false;
    return true;
}

upw_status named_conform(const field *from, const array *mask, size_t rows, const field *to,
                         array **out, upw_error *err) {
    if (named_in_no_row(mask) || has_same_fields(from, to)) {
        *out = array_ref(mask);
        return UPW_OK;
    }
    array *result, *absent = NULL;
    upw_status rc;
    TRY(copy_top(mask, 0, rows, to->child_count, &result, err));
    CHECK(named_nowhere(rows, &absent, err));
    for (size_t i = 0; i < to->child_count; i++) result->children[i] = array_ref(absent);
    for (size_t i = 0, place; i < from->child_count; i++) {
        const field *child = &from->children[i];
        if (field_resolve_child(to, child->name, &place, NULL) != UPW_OK) continue;
        array_unref(result->children[place]);
        result->children[place] = NULL;
        CHECK(named_conform(child, named_child(mask, i), rows, &to->children[place],
                            &result->children[place], err));
    }
done:
    array_unref(absent);
    return conclude(result, rc, out);
}

upw_status named_concat(const field *f, array *const *batches, array *const *masks, size_t count,
                        array **out, upw_error *err) {
    size_t rows = 0, masked = 0;
    for (size_t n = 0; n < count; n++) {
        rows += batches[n]->length;
        masked += masks[n] != NULL;
    }
    *out = NULL;
    if (!masked) return UPW_OK;
    bytes omitted = {0};
    array *whole = NULL, **inner = NULL;
    upw_status rc;
    CHECK(bytes_append_zeros(&omitted, bit_bytes(rows), err));
    for (size_t n = 0, first = 0; n < count; first += batches[n++]->length)
        for (size_t row = 0; masks[n] && row < batches[n]->length; row++)
            if (!named_in_row(masks[n], row)) bit_set(omitted.data, first + row);
    CHECK(named_new(f, rows, bytes_slice(&omitted), &whole, err));
    CHECK(ALLOC(inner, count, err));
    for (size_t i = 0; i < whole->child_count; i++) {
        for (size_t n = 0; n < count; n++) inner[n] = (array *)named_child(masks[n], i);
        CHECK(named_concat(&f->children[i], batches, inner, count, &whole->children[i], err));
    }
done:
    mem_free(inner);
    bytes_free(&omitted);
    return conclude(whole, rc, out);
}
