/* What the layouts of pages have in common. */
#include "lance/file/page.h"

#include "arrow/utf8.h"

static upw_status point_at(array *a, const uint8_t *data, size_t first_bit, buffer *owner,
                           upw_error *err) {
    if (a->type == TYPE_BOOL) return array_set_bits(a, data, first_bit, owner, err);
    size_t alignment = a->type == TYPE_FIXED_BINARY ? 1 : MIN(a->width, 8);
    if ((uintptr_t)data % alignment == 0) {
        a->owners[OWNER_VALUES] = buffer_ref(owner);
        a->values = data;
        return UPW_OK;
    }
    TRY(buffer_copy(slice_of(data, a->length * a->width), &a->owners[OWNER_VALUES], err));
    a->values = a->owners[OWNER_VALUES]->data;
    return UPW_OK;
}

upw_status values_in_place(const field *f, size_t count, const uint8_t *data, size_t first_bit,
                           buffer *owner, array **out, upw_error *err) {
    array *a;
    TRY(array_new(f, count, &a, err));
    upw_status rc = f->type == TYPE_FIXED_LIST
                        ? values_in_place(f->children, count * a->width, data, first_bit, owner,
                                          a->children, err)
                        : point_at(a, data, first_bit, owner, err);
    if (rc == UPW_OK)
        *out = a;
    else
        array_unref(a);
    return rc;
}

/* Valid as a whole and cut only between characters. */
static bool is_all_text(const array *a) {
    const uint8_t *values = a->values;
    size_t first = array_offset(a, 0), end = array_offset(a, a->length);
    first += ascii_prefix(slice_of(values + first, end - first));
    if (first == end) return true;
    if (!utf8_is_valid(slice_of(values + first, end - first))) return false;
    for (size_t i = 1; i < a->length; i++) {
        size_t at = array_offset(a, i);
        if (at < end && (values[at] & 0xc0) == 0x80) return false;
    }
    return true;
}

static upw_status not_text(upw_error *err) {
    return FAIL(err, UPW_CORRUPT, "a string is not UTF-8");
}

upw_status page_check_text(const page *p, const array *values, upw_error *err) {
    if (p->sealed) return UPW_OK;
    for (size_t i = 0; i < values->child_count; i++)
        TRY(page_check_text(p, values->children[i], err));
    if (!type_is_string(values->type) || is_all_text(values)) return UPW_OK;
    for (size_t i = 0; i < values->length; i++)
        if (!array_is_null(values, i) && !utf8_is_valid(array_value(values, i)))
            return not_text(err);
    return UPW_OK;
}

upw_status page_make_cell(const page *p, slice value, stored_cell *out, upw_error *err) {
    if (!p->sealed && type_is_string(p->leaf->path->type) && !utf8_is_valid(value))
        return not_text(err);
    *out = (stored_cell){CELL_BYTES, value};
    return UPW_OK;
}

upw_status page_cached_rows(page *p, uint64_t part, const field *type, page_decode *decode,
                            array **out, upw_error *err) {
    cache_key key = {p->cache_key, part};
    *out = page_cache_find(p->cache, key).rows;
    if (*out) return UPW_OK;
    array *decoded;
    TRY(decode(p, part, &decoded, err));
    upw_status rc = array_concat(type, &decoded, 1, out, err);
    array_unref(decoded);
    if (rc == UPW_OK) page_cache_keep(p->cache, key, (cached){.rows = *out});
    return rc;
}
