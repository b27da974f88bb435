#include "lance/file/page_writer.h"

upw_status append_bit_range(bytes *to, const uint8_t *bits, size_t start, size_t count,
                            upw_error *err) {
    TRY(bytes_append_zeros(to, bit_bytes(count), err));
    bits_copy(to->data + to->size - bit_bytes(count), 0, bits, start, count);
    return UPW_OK;
}

static upw_status write_constant(file_output *o, page_place place, const shredded *s,
                                 upw_error *err) {
    uint32_t only_nulls = LAYER_NULLABLE_ITEM;
    Pb__Page__Constant m = PB__PAGE__CONSTANT__INIT;
    m.n_layers = s->leaf->depth;
    m.layers = s->leaf->depth == 1 ? &only_nulls : (uint32_t *)s->kinds;
    if (s->leaf->depth > 1) {
        levels lv = s->levels;
        TRY(output_buffer(o, slice_of(lv.rep, lv.rep ? lv.count * 2 : 0), err));
        TRY(output_buffer(o, slice_of(lv.def, lv.def ? lv.count * 2 : 0), err));
    }
    Pb__Page__Layout layout = PB__PAGE__LAYOUT__INIT;
    layout.constant = &m;
    return output_end_page(o, place, s->length, &layout.base, err);
}

static bool has_present_value(const shredded *s) {
    if (leaf_field(s->leaf)->type == TYPE_STRUCT) return false;
    for (size_t i = 0; s->levels.def && i < s->levels.count; i++)
        if (s->levels.def[i] == 0) return true;
    return !s->levels.def;
}

static bool prefers_chunks(const shredded *s, const encoded_values *v) {
    if (v->layout) return v->layout == ASKED_MINI_BLOCK;
    return !s->leaf->lists && (s->levels.def || !rows_are_dense(s->leaf, s->values));
}

static upw_status write_encoded(file_output *o, page_place place, const shredded *s,
                                const encoded_values *v, bool *fits, upw_error *err) {
    const leaf *l = s->leaf;
    if (prefers_chunks(s, v)) {
        TRY(write_mini_block(o, place, s, v, fits, err));
        if (*fits || leaf_field(l)->dictionary_index != TYPE_NULL) return UPW_OK;
        /* Lance itself falls back on a byte for each boolean, in a row that is too sparse. */
        if (l->shape.layout == LAYOUT_BITS && (s->length > 1 || l->shape.bits != 1)) return UPW_OK;
    }
    *fits = true;
    return write_full_zip(o, place, s, v, err);
}

static upw_status write_page(file_output *o, page_place place, const shredded *s, leaf_encoder *e,
                             bool *fits, upw_error *err) {
    const leaf *l = s->leaf;
    bool is_dictionary = leaf_field(l)->dictionary_index != TYPE_NULL;
    bool needs_chunks = l->lists && o->version == FILE_V2_1;
    bool has_slots = s->values->length && l->shape.layout != LAYOUT_NULL && !is_dictionary;
    *fits = s->levels.count <= INT32_MAX;
    if (!*fits) return UPW_OK;
    if (!has_present_value(s) && !(needs_chunks && has_slots))
        return write_constant(o, place, s, err);
    encoded_values v;
    upw_status rc = encode_values(e, l, o->version, s->values, &v, err);
    *fits = rc != UPW_LIMIT || !is_dictionary;
    if (rc == UPW_OK)
        rc = write_encoded(o, place, s, &v, fits, err);
    else if (!*fits)
        rc = UPW_OK;
    encoded_values_free(&v);
    return rc;
}

upw_status write_leaf_pages(file_output *o, page_place place, const leaf *l, leaf_encoder *e,
                            const array *const *arrays, size_t start, size_t count,
                            upw_error *err) {
    if (l->depth == 1 && array_is_all_null(arrays[0]))
        return write_constant(o, place, &(shredded){.leaf = l, .length = count * l->scale}, err);
    shredded s;
    bool fits = false;
    upw_status rc = shred(&s, l, arrays, start, count, err);
    if (rc == UPW_OK) rc = write_page(o, place, &s, e, &fits, err);
    shredded_free(&s);
    if (rc != UPW_OK || fits) return rc;
    if (count == 1)
        return FAIL(
            err, UPW_LIMIT,
            "column \"%s\": a row has too many distinct values for its dictionary's indices, "
            "or is too large for a page",
            leaf_name(l).text);
    size_t half = count / 2;
    TRY(write_leaf_pages(o, place, l, e, arrays, start, half, err));
    place.first_row += half * l->scale;
    return write_leaf_pages(o, place, l, e, arrays, start + half, count - half, err);
}

bool rows_are_dense(const leaf *l, const array *rows) {
    if (l->shape.layout != LAYOUT_FIXED || leaf_field(l)->dictionary_index != TYPE_NULL)
        return false;
    for (; !rows->null_count; rows = rows->children[0])
        if (rows->type != TYPE_FIXED_LIST) return true;
    return false;
}
