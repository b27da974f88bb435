#include "lance/file/codec_writer.h"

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

static Pb__Page__Codec *next_codec(codec_messages *m) {
    ASSERT(m->used < COUNT_OF(m->codecs));
    pb__page__codec__init(&m->codecs[m->used]);
    return &m->codecs[m->used++];
}

/* A codec's flat parts come first. */
static Pb__Page__Codec *add_flat(codec_messages *m, unsigned bits) {
    Pb__Page__Flat *flat = &m->flats[m->used];
    pb__page__flat__init(flat);
    flat->bits = bits;
    Pb__Page__Codec *c = next_codec(m);
    c->flat = flat;
    return c;
}

Pb__Page__Codec *describe_numbers(codec_messages *m, codec_kind kind, unsigned bits,
                                  unsigned packed_bits) {
    m->used = 0;
    Pb__Page__Codec *flat = add_flat(m, kind == CODEC_BIT_PACKED ? packed_bits : bits);
    if (kind == CODEC_FLAT) return flat;
    Pb__Page__Codec *lengths = kind == CODEC_RUNS ? add_flat(m, 8) : NULL, *c = next_codec(m);
    if (kind == CODEC_INLINE_PACKED) {
        c->inline_packed = flat->flat;
    } else if (kind == CODEC_BIT_PACKED) {
        pb__page__bit_packed__init(c->bit_packed = &m->packed);
        m->packed.bits = bits;
        m->packed.packed_codec = flat;
    } else if (kind == CODEC_RUNS) {
        pb__page__runs__init(c->runs = &m->runs);
        m->runs.value_codec = flat;
        m->runs.length_codec = lengths;
    } else {
        ASSERT(kind == CODEC_SPLIT);
        pb__page__split__init(c->split = &m->split);
        m->split.value_codec = flat;
    }
    return c;
}

Pb__Page__Codec *describe_values(codec_messages *m, const plain_values *v) {
    unsigned bits = v->offset_bytes ? v->offset_bytes * 8 : v->shape.item_bits;
    Pb__Page__Codec *c = describe_numbers(m, CODEC_FLAT, bits, 0);
    if (v->offset_bytes) {
        pb__page__variable__init(&m->variable);
        m->variable.offset_codec = c;
        c = next_codec(m);
        c->variable = &m->variable;
    }
    for (unsigned d = v->shape.list_depth; d-- > 0;) {
        Pb__Page__FixedList *list = &m->lists[d];
        pb__page__fixed_list__init(list);
        list->size = v->shape.items[d + 1] / v->shape.items[d];
        list->has_validity = v->bitmaps[d] != NULL;
        list->item_codec = c;
        c = next_codec(m);
        c->fixed_list = list;
    }
    return c;
}

Pb__Page__Codec *describe_compression(codec_messages *m, Pb__Page__Codec *inner,
                                      const fsst_table *symbols, compression_scheme scheme) {
    Pb__Page__Codec *c = inner;
    if (symbols) {
        fsst_table_store(symbols, m->symbols);
        pb__page__fsst__init(&m->fsst);
        m->fsst.symbols = (ProtobufCBinaryData){sizeof m->symbols, m->symbols};
        m->fsst.value_codec = c;
        c = next_codec(m);
        c->fsst = &m->fsst;
    }
    if (scheme) {
        pb__page__scheme__init(&m->scheme);
        pb__page__general__init(&m->general);
        m->scheme.number = scheme;
        m->general.scheme = &m->scheme;
        m->general.value_codec = c;
        c = next_codec(m);
        c->general = &m->general;
    }
    return c;
}
