/* Writes full-zip pages, which full_zip.c describes. */
#include "lance/file/number_encoder.h"
#include "lance/file/page_writer.h"

static upw_status end_page(file_output *o, page_place place, const shredded *s,
                           const plain_values *v, const encoded_values *encoded, size_t value_count,
                           upw_error *err) {
    codec_messages described;
    Pb__Page__FullZip m = PB__PAGE__FULL_ZIP__INIT;
    m.rep_bits = bits_needed(s->layers.max_rep);
    m.def_bits = bits_needed(s->layers.max_def);
    m.length_bits = v->offset_bytes * 8;
    m.value_bits = (uint32_t)round_up(v->shape.bits, 8);
    for (unsigned d = 0; d < v->shape.list_depth; d++)
        if (v->bitmaps[d]) m.value_bits += round_up(v->shape.items[d + 1], 8);
    m.entry_count = (uint32_t)s->levels.count;
    m.value_count = (uint32_t)value_count;
    Pb__Page__Codec *inner = v->shape.bits == 1 ? describe_numbers(&described, CODEC_FLAT, 8, 0)
                                                : describe_values(&described, v);
    m.value_codec =
        describe_compression(&described, inner, encoded->symbols, encoded->of_values.scheme);
    m.n_layers = s->leaf->depth;
    m.layers = (uint32_t *)s->kinds;
    Pb__Page__Layout layout = PB__PAGE__LAYOUT__INIT;
    layout.full_zip = &m;
    return output_end_page(o, place, s->length, &layout.base, err);
}

static upw_status write_dense(file_output *o, page_place place, const shredded *s,
                              array *const *parts, size_t part_count, upw_error *err) {
    plain_values v = {0};
    TRY(output_begin_buffer(o, err));
    for (size_t i = 0; i < part_count; i++) {
        v = plain_values_of(&s->leaf->shape, parts[i]);
        TRY(output_write(o, slice_of(v.items, parts[i]->length * (v.shape.bits / 8)), err));
    }
    return end_page(o, place, s, &v, &(encoded_values){0}, s->length, err);
}

upw_status write_dense_page(file_output *o, page_place place, const leaf *l, array *const *parts,
                            size_t part_count, upw_error *err) {
    shredded s = {.leaf = l, .kinds = {LAYER_ITEM}};
    for (size_t i = 0; i < part_count; i++) s.length += parts[i]->length;
    s.levels.count = s.length;
    return write_dense(o, place, &s, parts, part_count, err);
}

/* Entries are gathered here, since most are a few bytes. */
typedef struct zipper {
    file_output *output;
    bytes pending;
    uint64_t sent;
    VEC(uint64_t) row_offsets;
} zipper;

static upw_status send_pending(zipper *z, upw_error *err) {
    TRY(output_write(z->output, bytes_slice(&z->pending), err));
    z->sent += z->pending.size;
    z->pending.size = 0;
    return UPW_OK;
}

static upw_status append_value(bytes *to, const plain_values *v, size_t i, upw_error *err) {
    if (v->offset_bytes) {
        slice value = array_value(v->array, i);
        uint64_t size = value.size;
        TRY(bytes_append(to, &size, v->offset_bytes, err));
        return bytes_append(to, value.data, value.size, err);
    }
    for (unsigned d = 0; d < v->shape.list_depth; d++) {
        size_t items = v->shape.items[d + 1];
        if (v->bitmaps[d]) TRY(append_bit_range(to, v->bitmaps[d], i * items, items, err));
    }
    if (v->shape.bits == 1) return append_bit_range(to, v->items, i, 1, err);
    size_t size = v->shape.bits / 8;
    return bytes_append(to, v->items + i * size, size, err);
}

static upw_status write_entries(zipper *z, const shredded *s, const plain_values *v,
                                bool has_offsets, upw_error *err) {
    enum { SEND_BYTES = 128 << 10 };
    levels lv = s->levels;
    unsigned def_bits = bits_needed(s->layers.max_def);
    size_t control_bytes = bit_bytes(bits_needed(s->layers.max_rep) + def_bits);
    for (size_t i = 0, value = 0; i < lv.count; i++) {
        unsigned rep = lv.rep ? lv.rep[i] : 0, def = lv.def ? lv.def[i] : 0;
        if (has_offsets && rep == s->layers.max_rep)
            TRY(VEC_PUSH(z->row_offsets, z->sent + z->pending.size, err));
        TRY(bytes_reserve(&z->pending, 2, err));
        store_u16(z->pending.data + z->pending.size, (uint16_t)(rep << def_bits | def));
        z->pending.size += control_bytes;
        if (def > s->layers.max_value_def) continue;
        if (!def || !v->offset_bytes) TRY(append_value(&z->pending, v, value, err));
        value++;
        if (z->pending.size >= SEND_BYTES) TRY(send_pending(z, err));
    }
    return send_pending(z, err);
}

static upw_status write_row_offsets(zipper *z, upw_error *err) {
    size_t width = z->sent > UINT32_MAX ? 8 : 4;
    TRY(VEC_PUSH(z->row_offsets, z->sent, err));
    for (size_t i = 0; i < z->row_offsets.count; i++)
        TRY(bytes_append(&z->pending, &z->row_offsets.at[i], width, err));
    return output_buffer(z->output, bytes_slice(&z->pending), err);
}

upw_status write_full_zip(file_output *o, page_place place, const shredded *s,
                          const encoded_values *encoded, upw_error *err) {
    if (!s->levels.rep && !s->levels.def && rows_are_dense(s->leaf, s->values))
        return write_dense(o, place, s, &s->values, 1, err);
    bool is_compressed = encoded->symbols || encoded->of_values.scheme;
    plain_values v = plain_values_of(&s->leaf->shape, is_compressed ? encoded->values : s->values);
    bool has_offsets = s->levels.rep || v.offset_bytes;
    zipper z = {.output = o};
    upw_status rc;
    CHECK(output_begin_buffer(o, err));
    CHECK(write_entries(&z, s, &v, has_offsets, err));
    if (has_offsets) CHECK(write_row_offsets(&z, err));
    CHECK(end_page(o, place, s, &v, encoded, s->values->length, err));
done:
    bytes_free(&z.pending);
    mem_free(z.row_offsets.at);
    return rc;
}
