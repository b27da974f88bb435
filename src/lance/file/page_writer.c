#include "lance/file/page_writer.h"

/* Nulls that are only the items of null values need no bitmap. */
static bool shows_null_items(const array *values, const array *items, size_t per_value) {
    if (!items->null_count || !values->null_count) return items->null_count > 0;
    for (size_t i = 0; i < values->length; i++)
        if (bit_get(values->validity, i) &&
            bits_count(items->validity, i * per_value, per_value) < per_value)
            return true;
    return false;
}

plain_values plain_values_of(const value_shape *shape, const array *values) {
    plain_values v = {.array = values, .shape = *shape};
    const array *items = values;
    for (unsigned d = 0; d < shape->list_depth; d++) {
        items = items->children[0];
        if (shows_null_items(values, items, shape->items[d + 1])) v.bitmaps[d] = items->validity;
    }
    v.items = items->values;
    if (values->offsets) v.offset_bytes = type_is_large(values->type) ? 8 : 4;
    return v;
}

Pb__Page__Codec *describe_flat(plain_codec *c, unsigned bits) {
    pb__page__flat__init(&c->flat);
    pb__page__codec__init(&c->codecs[0]);
    c->flat.bits = bits;
    c->codecs[0].flat = &c->flat;
    return &c->codecs[0];
}

Pb__Page__Codec *describe_values(plain_codec *c, const plain_values *v) {
    Pb__Page__Codec *inner =
        describe_flat(c, v->offset_bytes ? v->offset_bytes * 8 : v->shape.item_bits);
    if (v->offset_bytes) {
        pb__page__variable__init(&c->variable);
        c->variable.offset_codec = inner++;
        pb__page__codec__init(inner);
        inner->variable = &c->variable;
    }
    for (unsigned d = v->shape.list_depth; d-- > 0;) {
        Pb__Page__FixedList *list = &c->lists[d];
        pb__page__fixed_list__init(list);
        list->size = v->shape.items[d + 1] / v->shape.items[d];
        list->has_validity = v->bitmaps[d] != NULL;
        list->item_codec = inner++;
        pb__page__codec__init(inner);
        inner->fixed_list = list;
    }
    return inner;
}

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

static upw_status write_page(file_output *o, page_place place, const shredded *s, bool *fits,
                             upw_error *err) {
    const leaf *l = s->leaf;
    bool is_dictionary = leaf_field(l)->dictionary_index != TYPE_NULL;
    bool needs_chunks = l->lists && o->version == FILE_V2_1;
    bool has_slots = s->values->length && l->shape.layout != LAYOUT_NULL && !is_dictionary;
    *fits = s->levels.count <= INT32_MAX;
    if (!*fits) return UPW_OK;
    if (!has_present_value(s) && !(needs_chunks && has_slots))
        return write_constant(o, place, s, err);
    if (is_dictionary || l->shape.layout == LAYOUT_BITS) {
        TRY(write_mini_block(o, place, s, fits, err));
        /* Lance itself falls back on a byte for each boolean, in a row that is too sparse. */
        if (*fits || s->length > 1 || l->shape.bits != 1 || is_dictionary) return UPW_OK;
    } else if (l->lists ? needs_chunks : s->levels.def || !rows_are_dense(l, s->values)) {
        TRY(write_mini_block(o, place, s, fits, err));
        if (*fits) return UPW_OK;
    }
    *fits = true;
    return write_full_zip(o, place, s, err);
}

upw_status write_leaf_pages(file_output *o, page_place place, const leaf *l,
                            const array *const *arrays, size_t start, size_t count,
                            upw_error *err) {
    if (l->depth == 1 && array_is_all_null(arrays[0]))
        return write_constant(o, place, &(shredded){.leaf = l, .length = count * l->scale}, err);
    shredded s;
    bool fits = false;
    upw_status rc = shred(&s, l, arrays, start, count, err);
    if (rc == UPW_OK) rc = write_page(o, place, &s, &fits, err);
    shredded_free(&s);
    if (rc != UPW_OK || fits) return rc;
    if (count == 1)
        return FAIL(
            err, UPW_LIMIT,
            "column \"%s\": a row has too many distinct values for its dictionary's indices, "
            "or is too large for a page",
            leaf_name(l).text);
    size_t half = count / 2;
    TRY(write_leaf_pages(o, place, l, arrays, start, half, err));
    place.first_row += half * l->scale;
    return write_leaf_pages(o, place, l, arrays, start + half, count - half, err);
}

bool rows_are_dense(const leaf *l, const array *rows) {
    if (l->shape.layout != LAYOUT_FIXED || leaf_field(l)->dictionary_index != TYPE_NULL)
        return false;
    for (; !rows->null_count; rows = rows->children[0])
        if (rows->type != TYPE_FIXED_LIST) return true;
    return false;
}
