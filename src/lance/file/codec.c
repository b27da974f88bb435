#include "lance/file/codec.h"

#include "lance/protobuf.h"

typedef Pb__Page__Codec codec_message;

/* What a codec must yield. Without a field it is an unsigned integer. */
typedef struct target {
    const field *field;
    value_shape shape;
} target;

static upw_status parse(const codec_message *m, target t, codec *c, upw_error *err);

const field *unsigned_field(unsigned bits) {
    static const field types[] = {{.name = "", .type = TYPE_UINT8},
                                  {.name = "", .type = TYPE_UINT16},
                                  {.name = "", .type = TYPE_UINT32},
                                  {.name = "", .type = TYPE_UINT64}};
    return &types[__builtin_ctz(bits) - 3];
}

static bool is_word(uint64_t bits) {
    return bits == 8 || bits == 16 || bits == 32 || bits == 64;
}

static upw_status refuse(const char *what, upw_error *err) {
    return FAIL(err, UPW_UNSUPPORTED, "%s is not implemented", what);
}

static upw_status mismatch(target t, upw_error *err) {
    return FAIL(err, UPW_CORRUPT, "a page's encoding does not fit %s",
                t.field ? field_type_name(t.field).text : "levels or indices");
}

/* The width of an inner codec that must be flat. */
static upw_status parse_flat_bits(const codec_message *m, uint32_t *bits, upw_error *err) {
    if (!m || !m->flat || m->flat->compression || m->flat->bits > UINT32_MAX)
        return refuse("compression of offsets, runs or packed values", err);
    *bits = (uint32_t)m->flat->bits;
    return UPW_OK;
}

/* Ends the chain with items of a fixed width. */
static upw_status set_fixed(codec *c, codec_kind kind, uint64_t bits, target t, upw_error *err) {
    bool is_packed = kind == CODEC_INLINE_PACKED || kind == CODEC_BIT_PACKED;
    if (is_packed && !is_word(bits)) return refuse("bit-packing of values of that width", err);
    bool is_bool_byte = kind == CODEC_FLAT && bits == 8 && t.shape.bits == 1 && !c->list_depth;
    bool fits = t.field ? bits && (bits == t.shape.item_bits || is_bool_byte) : is_word(bits);
    bool is_deep_enough = c->list_depth == t.shape.list_depth || kind == CODEC_ALL_NULL;
    if (!fits || c->symbols || !is_deep_enough ||
        (kind != CODEC_FLAT && kind != CODEC_ALL_NULL && bits % 8))
        return mismatch(t, err);
    c->kind = kind;
    c->bits = (uint32_t)bits;
    if (kind != CODEC_ALL_NULL) c->value_bytes += bit_bytes(bits * t.shape.items[c->list_depth]);
    return UPW_OK;
}

static upw_status parse_variable(const Pb__Page__Variable *m, target t, codec *c, upw_error *err) {
    if (m->compression) return refuse("compression inside a variable-width encoding", err);
    c->kind = CODEC_VARIABLE;
    TRY(parse_flat_bits(m->offset_codec, &c->bits, err));
    bool fits = t.shape.layout == LAYOUT_VARIABLE && (c->bits == 32 || c->bits == 64);
    return fits ? UPW_OK : mismatch(t, err);
}

static upw_status parse_fixed_list(const Pb__Page__FixedList *m, target t, codec *c,
                                   upw_error *err) {
    unsigned d = c->list_depth;
    if (d >= t.shape.list_depth || m->size != t.shape.items[d + 1] / t.shape.items[d])
        return mismatch(t, err);
    if (m->has_validity) {
        c->validity_mask |= (uint8_t)(1u << d);
        c->value_bytes += bit_bytes(t.shape.items[d + 1]);
    }
    c->list_depth++;
    return parse(m->item_codec, t, c, err);
}

static upw_status parse_general(const Pb__Page__General *m, target t, codec *c, upw_error *err) {
    uint32_t number = m->scheme ? m->scheme->number : 0;
    if (number != SCHEME_LZ4 && number != SCHEME_ZSTD)
        return FAIL(err, UPW_UNSUPPORTED, "compression scheme %u is not implemented", number);
    if (c->scheme || c->list_depth) return refuse("nested general compression", err);
    c->scheme = number;
    return parse(m->value_codec, t, c, err);
}

static upw_status add_members(const field *f, codec *c, upw_error *err) {
    TRY(NEW(c->members, f->child_count, err));
    c->kind = CODEC_STRUCT;
    c->member_count = f->child_count;
    return UPW_OK;
}

upw_status codec_of_flat_struct(const field *f, codec *c, upw_error *err) {
    TRY(add_members(f, c, err));
    for (size_t i = 0; i < f->child_count; i++) {
        target t = {&f->children[i]};
        TRY(value_shape_of(t.field, &t.shape, err));
        codec *member = &c->members[i];
        member->list_depth = (uint8_t)t.shape.list_depth;
        TRY(set_fixed(member, CODEC_FLAT, t.shape.item_bits, t, err));
        if (t.shape.bits % 8 || member->value_bytes > MAX_VALUE_BYTES - c->value_bytes)
            return refuse("a packed struct with bits or of that size", err);
        c->value_bytes += member->value_bytes;
    }
    return UPW_OK;
}

static bool is_struct_of(target t, size_t members) {
    return members && t.shape.layout == LAYOUT_STRUCT && t.field->child_count == members;
}

static upw_status parse_fixed_struct(const Pb__Page__FixedStruct *m, target t, codec *c,
                                     upw_error *err) {
    if (!is_struct_of(t, m->n_member_bits)) return mismatch(t, err);
    TRY(parse_flat_bits(m->value_codec, &c->bits, err));
    TRY(codec_of_flat_struct(t.field, c, err));
    for (size_t i = 0; i < c->member_count; i++)
        if (m->member_bits[i] != c->members[i].value_bytes * 8) return mismatch(t, err);
    return UPW_OK;
}

static upw_status parse_variable_struct(const Pb__Page__VariableStruct *m, target t, codec *c,
                                        upw_error *err) {
    if (!t.field || !is_struct_of(t, m->n_members)) return mismatch(t, err);
    const field *children = t.field->children;
    TRY(add_members(t.field, c, err));
    for (size_t i = 0; i < m->n_members; i++) {
        const Pb__Page__Member *stored = m->members[i];
        codec *member = &c->members[i];
        target inner = {&children[i]};
        TRY(value_shape_of(inner.field, &inner.shape, err));
        if (inner.shape.layout == LAYOUT_STRUCT) return refuse("a struct in a packed struct", err);
        TRY(parse(stored->value_codec, inner, member, err));
        if (stored->length_bits
                ? !is_word(stored->length_bits)
                : !member->value_bytes || stored->value_bits != member->value_bytes * UINT64_C(8))
            return mismatch(t, err);
        member->length_bytes = (uint8_t)(stored->length_bits / 8);
    }
    return UPW_OK;
}

static upw_status parse(const codec_message *m, target t, codec *c, upw_error *err) {
    if (!m) return mismatch(t, err);
    const Pb__Page__Flat *flat = m->flat ? m->flat : m->inline_packed;
    uint32_t bits = 0;
    if (flat) {
        if (flat->compression) return refuse("compression inside a fixed-width encoding", err);
        return set_fixed(c, m->flat ? CODEC_FLAT : CODEC_INLINE_PACKED, flat->bits, t, err);
    }
    if (m->bit_packed) {
        TRY(parse_flat_bits(m->bit_packed->packed_codec, &c->inner_bits, err));
        if (c->inner_bits > m->bit_packed->bits) return mismatch(t, err);
        return set_fixed(c, CODEC_BIT_PACKED, m->bit_packed->bits, t, err);
    }
    if (m->runs) {
        TRY(parse_flat_bits(m->runs->value_codec, &bits, err));
        TRY(parse_flat_bits(m->runs->length_codec, &c->inner_bits, err));
        if (!is_word(c->inner_bits)) return mismatch(t, err);
        return set_fixed(c, CODEC_RUNS, bits, t, err);
    }
    if (m->split) {
        TRY(parse_flat_bits(m->split->value_codec, &bits, err));
        return set_fixed(c, CODEC_SPLIT, bits, t, err);
    }
    if (m->fsst) {
        if (c->symbols || t.shape.layout != LAYOUT_VARIABLE) return mismatch(t, err);
        TRY(fsst_table_parse(pb_slice(m->fsst->symbols), &c->symbols, err));
        return parse(m->fsst->value_codec, t, c, err);
    }
    if (m->all_null && c->validity_mask)
        return set_fixed(c, CODEC_ALL_NULL, t.shape.item_bits, t, err);
    if (m->variable) return parse_variable(m->variable, t, c, err);
    if (m->general) return parse_general(m->general, t, c, err);
    if (m->fixed_list) return parse_fixed_list(m->fixed_list, t, c, err);
    if (m->fixed_struct) return parse_fixed_struct(m->fixed_struct, t, c, err);
    if (m->variable_struct) return parse_variable_struct(m->variable_struct, t, c, err);
    if (m->all_null) return refuse("the constant encoding of values", err);
    if (m->dictionary) return refuse("a dictionary inside a chunk", err);
    if (m->range || m->delta) return refuse("the range or delta encoding", err);
    return FAIL(err, UPW_UNSUPPORTED, "encoding number %u is not implemented",
                m->base.n_unknown_fields ? m->base.unknown_fields[0].tag : 0);
}

upw_status codec_parse(const codec_message *m, const field *f, codec *out, upw_error *err) {
    *out = (codec){0};
    if (!m) return UPW_OK;
    target t = {f, {.layout = LAYOUT_FIXED, .items = {1}}};
    if (f) TRY(value_shape_of(f, &t.shape, err));
    return parse(m, t, out, err);
}

void codec_free(codec *c) {
    for (size_t i = 0; i < c->member_count; i++) codec_free(&c->members[i]);
    mem_free(c->members);
    mem_free(c->symbols);
    *c = (codec){0};
}

bool codec_is_plain(const codec *c) {
    return (c->kind == CODEC_FLAT || c->kind == CODEC_VARIABLE) && !c->scheme && !c->symbols &&
           !c->validity_mask;
}

unsigned codec_buffer_count(const codec *c) {
    unsigned bitmaps = (unsigned)__builtin_popcount(c->validity_mask);
    return bitmaps + (c->kind == CODEC_RUNS ? 2 : c->kind == CODEC_ALL_NULL ? 0 : 1);
}

static upw_status describe(const codec *c, bytes *out, upw_error *err) {
    static const char *const names[] = {"none",         "flat", "variable",   "inline-bit-packed",
                                        "bit-packed",   "rle",  "byte-split", "all-null",
                                        "packed-struct"};
    TRY(bytes_format(out, err, "%s%s", compression_prefix(c->scheme), c->symbols ? "fsst " : ""));
    for (unsigned d = 0; d < c->list_depth; d++)
        TRY(bytes_format(out, err, c->validity_mask >> d & 1 ? "nullable-items " : "items "));
    if (c->kind != CODEC_STRUCT) return bytes_format(out, err, "%s(%u)", names[c->kind], c->bits);
    TRY(bytes_format(out, err, "%s", names[c->kind]));
    for (size_t i = 0; i < c->member_count; i++) {
        TRY(bytes_format(out, err, i ? ", " : "("));
        TRY(describe(&c->members[i], out, err));
    }
    return bytes_format(out, err, ")");
}

upw_status codec_describe_as(const char *role, const codec *c, bytes *out, upw_error *err) {
    if (!c->kind) return UPW_OK;
    TRY(bytes_format(out, err, ", %s: ", role));
    return describe(c, out, err);
}
