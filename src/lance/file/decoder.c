/* Variable-width values lie in a chunk as count + 1 offsets from the start of the buffer, and then
 * the bytes. A block has two words before the offsets, their width in bits and the position of the
 * bytes, and its offsets count from there. Runs lie in a chunk as two buffers, and in a block as
 * the u64 size of the values, the values and the lengths. */
#include "lance/file/decoder.h"

#include "lance/file/fixed_width.h"

/* More than any of the codecs achieves, so that a damaged count cannot claim much memory. */
enum { MAX_VALUES_PER_BYTE = 1 << 12, MAX_FSST_BYTES = 1 << 28 };

upw_status decoder_init(decoder *d, const field *f, upw_error *err) {
    *d = (decoder){.field = f};
    TRY(value_shape_of(f, &d->shape, err));
    if (d->shape.layout == LAYOUT_VARIABLE)
        return bytes_append_zeros(&d->offsets, type_is_large(f->type) ? 8 : 4, err);
    if (f->type != TYPE_STRUCT) return UPW_OK;
    TRY(NEW(d->members, f->child_count, err));
    for (size_t i = 0; i < f->child_count; i++)
        TRY(decoder_init(&d->members[i], &f->children[i], err));
    return UPW_OK;
}

void decoder_free(decoder *d) {
    if (!d->field) return;
    for (size_t i = 0; d->members && i < d->field->child_count; i++) decoder_free(&d->members[i]);
    for (unsigned i = 0; i < d->shape.list_depth; i++) bytes_free(&d->bitmaps[i]);
    bytes_free(&d->items);
    bytes_free(&d->offsets);
    bytes_free(&d->stored_offsets);
    inflater_free(&d->inflater);
    mem_free(d->members);
    mem_free(d->positions.at);
    d->field = NULL;
}

static size_t offset_width(const decoder *d) {
    return type_is_large(d->field->type) ? 8 : 4;
}

upw_status decoder_reserve(decoder *d, size_t count, size_t variable_bytes, upw_error *err) {
    enum { SLACK = 64, MOST = 64 << 20 }; /* The count is only a claim until it is decoded. */
    size_t size = bit_bytes(count * d->shape.bits);
    if (d->shape.layout == LAYOUT_VARIABLE) {
        TRY(bytes_reserve(&d->offsets, MIN(count * offset_width(d), (size_t)MOST), err));
        size = variable_bytes;
    }
    return bytes_reserve(&d->items, MIN(size, (size_t)MOST) + SLACK, err);
}

static upw_status malformed(const char *what, upw_error *err) {
    return FAIL(err, UPW_CORRUPT, "%s does not fit its buffer", what);
}

bool offsets_rise(const uint8_t *offsets, size_t offset_bytes, size_t count, uint64_t limit) {
    unsigned falls = 0;
    if (offset_bytes == 4)
        for (size_t i = 0; i < count; i++)
            falls |= load_u32(offsets + 4 * i) > load_u32(offsets + 4 * i + 4);
    else
        for (size_t i = 0; i < count; i++)
            falls |= load_u64(offsets + 8 * i) > load_u64(offsets + 8 * i + 8);
    return !falls && load_unsigned(offsets + count * offset_bytes, offset_bytes) <= limit;
}

/* Appends where each string ends: `base` plus its stored end, which `positions` may translate. */
static inline void push_ends(uint8_t *restrict to, size_t to_bytes, const uint8_t *restrict from,
                             size_t from_bytes, size_t count, uint64_t base,
                             const uint32_t *positions) {
    uint64_t first = load_unsigned(from, from_bytes);
    for (size_t i = 0; i < count; i++) {
        uint64_t end = load_unsigned(from + (i + 1) * from_bytes, from_bytes) - first;
        end = base + (positions ? positions[end] : end);
        if (to_bytes == 4)
            store_u32(to + 4 * i, (uint32_t)end);
        else
            store_u64(to + 8 * i, end);
    }
}

static upw_status append_fsst(decoder *d, const fsst_table *symbols, slice codes, upw_error *err) {
    if (codes.size > MAX_FSST_BYTES)
        return FAIL(err, UPW_LIMIT, "%zu bytes of FSST are too many for one piece", codes.size);
    TRY(VEC_RESERVE(d->positions, codes.size + 1, err));
    TRY(bytes_reserve(&d->items, codes.size * 8, err));
    fsst_decode(symbols, codes, d->items.data + d->items.size, d->positions.at);
    d->items.size += d->positions.at[codes.size];
    return UPW_OK;
}

upw_status decoder_add_strings(decoder *d, const fsst_table *symbols, const uint8_t *offsets,
                               size_t offset_bytes, size_t count, slice data, upw_error *err) {
    if (!offsets_rise(offsets, offset_bytes, count, data.size)) return malformed("a string", err);
    size_t first = load_unsigned(offsets, offset_bytes), base = d->items.size;
    size_t last = load_unsigned(offsets + count * offset_bytes, offset_bytes);
    if (symbols)
        TRY(append_fsst(d, symbols, slice_of(data.data + first, last - first), err));
    else
        TRY(bytes_append(&d->items, data.data + first, last - first, err));
    size_t width = offset_width(d);
    if (width == 4 && d->items.size > INT32_MAX)
        return FAIL(err, UPW_LIMIT, "the rows read at once hold more than 2 GiB");
    TRY(bytes_reserve(&d->offsets, count * width, err));
    uint8_t *to = d->offsets.data + d->offsets.size;
    bool is_narrow = width == 4 && offset_bytes == 4; /* The common cases get loops of their own. */
    if (is_narrow && symbols)
        push_ends(to, 4, offsets, 4, count, base, d->positions.at);
    else if (is_narrow)
        push_ends(to, 4, offsets, 4, count, base, NULL);
    else
        push_ends(to, width, offsets, offset_bytes, count, base, symbols ? d->positions.at : NULL);
    d->offsets.size += count * width;
    d->count += count;
    return UPW_OK;
}

/* For offsets that lie in a file, which may be cut short between their check and their use. */
static upw_status add_stored_strings(decoder *d, const codec *c, const uint8_t *offsets,
                                     size_t count, slice data, upw_error *err) {
    size_t width = c->bits / 8;
    d->stored_offsets.size = 0;
    TRY(bytes_append(&d->stored_offsets, offsets, (count + 1) * width, err));
    return decoder_add_strings(d, c->symbols, d->stored_offsets.data, width, count, data, err);
}

static upw_status append_bits(bytes *to, size_t used, slice from, size_t count, upw_error *err) {
    if (from.size < bit_bytes(count)) return malformed("a bitmap", err);
    TRY(bytes_append_zeros(to, bit_bytes(used + count) - to->size, err));
    bits_copy(to->data, used, from.data, 0, count);
    return UPW_OK;
}

static upw_status append_bools(decoder *d, const codec *c, const slice *from, size_t count,
                               upw_error *err) {
    size_t used = d->count * d->shape.bits;
    if (c->kind == CODEC_FLAT && c->bits == 1)
        return append_bits(&d->items, used, *from, count, err);
    if (c->kind == CODEC_FLAT && from->size < count) return malformed("a boolean", err);
    TRY(bytes_append_zeros(&d->items, bit_bytes(used + count) - d->items.size, err));
    for (size_t i = 0; c->kind == CODEC_FLAT && i < count; i++)
        if (from->data[i]) bit_set(d->items.data, used + i);
    return UPW_OK;
}

/* `buffers` has the item bitmaps, outermost first, and then the items. */
static upw_status add_fixed(decoder *d, const codec *c, const slice *buffers, size_t count,
                            upw_error *err) {
    const uint32_t *items = d->shape.items;
    for (unsigned i = 0; i < c->list_depth; i++)
        if (c->validity_mask >> i & 1)
            TRY(append_bits(&d->bitmaps[i], d->count * items[i + 1], *buffers++,
                            count * items[i + 1], err));
    if (d->shape.layout == LAYOUT_BITS)
        TRY(append_bools(d, c, buffers, count * items[d->shape.list_depth], err));
    else
        TRY(fixed_width_decode(c, buffers, count * items[d->shape.list_depth], &d->items, err));
    d->count += count;
    return UPW_OK;
}

static bool split_off(slice *from, uint64_t size, slice *part) {
    if (size > from->size) return false;
    *part = slice_of(from->data, size);
    *from = slice_of(from->data + size, from->size - size);
    return true;
}

/* Takes one packed struct from the front of `from`. */
static upw_status add_members(decoder *d, const codec *c, slice *from, upw_error *err) {
    for (size_t i = 0; i < c->member_count; i++) {
        const codec *member = &c->members[i];
        slice length, value;
        if (!split_off(from, member->length_bytes, &length) ||
            !split_off(from,
                       length.size ? load_unsigned(length.data, length.size) : member->value_bytes,
                       &value))
            return malformed("a packed struct", err);
        TRY(decoder_add_value(&d->members[i], member, value, err));
    }
    d->count++;
    return UPW_OK;
}

static upw_status add_inflated(decoder *d, const codec *c, slice *buffers, size_t count,
                               upw_error *err) {
    if (c->kind == CODEC_VARIABLE) {
        if (buffers->size / (c->bits / 8) <= count) return malformed("a list of offsets", err);
        return add_stored_strings(d, c, buffers->data, count, *buffers, err);
    }
    if (c->kind != CODEC_STRUCT) return add_fixed(d, c, buffers, count, err);
    for (size_t i = 0; i < count; i++) TRY(add_members(d, c, buffers, err));
    return UPW_OK;
}

upw_status decoder_add_chunk(decoder *d, const codec *c, slice *buffers, size_t count,
                             upw_error *err) {
    if (count == 0) return UPW_OK;
    TRY(inflater_run(&d->inflater, c->scheme, &buffers[0], err));
    return add_inflated(d, c, buffers, count, err);
}

static upw_status add_string_block(decoder *d, const codec *c, slice block, size_t count,
                                   upw_error *err) {
    size_t width = c->bits / 8;
    if (block.size / width < count + 3) return malformed("a list of offsets", err);
    uint64_t start = load_unsigned(block.data + width, width);
    if (load_unsigned(block.data, width) != c->bits || start > block.size)
        return malformed("a dictionary", err);
    return add_stored_strings(d, c, block.data + 2 * width, count,
                              slice_of(block.data + start, block.size - start), err);
}

upw_status decoder_add_block(decoder *d, const codec *c, slice block, size_t count,
                             upw_error *err) {
    if (count == 0) return UPW_OK;
    if (c->validity_mask)
        return FAIL(err, UPW_UNSUPPORTED, "a dictionary with null items is not implemented");
    TRY(inflater_run(&d->inflater, c->scheme, &block, err));
    if (count > UINT16_MAX && count / MAX_VALUES_PER_BYTE > block.size)
        return malformed("the number of values", err);
    if (c->kind == CODEC_VARIABLE) return add_string_block(d, c, block, count, err);
    slice buffers[2];
    if (!block_buffers(c, block, buffers)) return malformed("a run", err);
    return add_inflated(d, c, buffers, count, err);
}

upw_status decoder_add_value(decoder *d, const codec *c, slice value, upw_error *err) {
    TRY(inflater_run(&d->inflater, c->scheme, &value, err));
    if (c->kind == CODEC_STRUCT) return add_members(d, c, &value, err);
    if (c->kind == CODEC_VARIABLE) {
        const uint64_t offsets[2] = {0, value.size};
        return decoder_add_strings(d, c->symbols, (const uint8_t *)offsets, 8, 1, value, err);
    }
    if (c->kind != CODEC_FLAT && c->kind != CODEC_ALL_NULL)
        return FAIL(err, UPW_UNSUPPORTED, "that encoding of single values is not implemented");
    slice buffers[MAX_LIST_DEPTH + 1], *next = buffers;
    for (unsigned i = 0; i < c->list_depth; i++)
        if (c->validity_mask >> i & 1 &&
            !split_off(&value, bit_bytes(d->shape.items[i + 1]), next++))
            return malformed("a bitmap", err);
    *next = value;
    return add_fixed(d, c, buffers, 1, err);
}

upw_status decoder_add_blank(decoder *d, const codec *c, upw_error *err) {
    if (c->kind == CODEC_VARIABLE) {
        uint64_t end = d->items.size;
        TRY(bytes_append(&d->offsets, &end, offset_width(d), err));
    }
    for (size_t i = 0; i < c->member_count; i++)
        TRY(decoder_add_blank(&d->members[i], &c->members[i], err));
    d->count++;
    for (unsigned i = 0; i < c->list_depth; i++) {
        size_t size = bit_bytes(d->count * d->shape.items[i + 1]);
        if (c->validity_mask >> i & 1)
            TRY(bytes_append_zeros(&d->bitmaps[i], size - d->bitmaps[i].size, err));
    }
    if (!d->shape.bits) return UPW_OK;
    return bytes_append_zeros(&d->items, bit_bytes(d->count * d->shape.bits) - d->items.size, err);
}

static const void *hand_over(bytes *from, buffer **owner) {
    *owner = bytes_finish(from);
    return *owner ? (const void *)(*owner)->data : array_no_bytes;
}

/* On failure `*out` is left for the caller to release. */
static upw_status build(decoder *d, const field *f, unsigned depth, array **out, upw_error *err) {
    TRY(array_new(f, d->count * d->shape.items[depth], out, err));
    array *a = *out;
    if (depth && d->bitmaps[depth - 1].size) {
        buffer *bitmap = bytes_finish(&d->bitmaps[depth - 1]);
        upw_status rc = array_set_validity(a, bitmap->data, 0, bitmap, err);
        buffer_unref(bitmap);
        TRY(rc);
    }
    if (f->type == TYPE_FIXED_LIST) return build(d, f->children, depth + 1, a->children, err);
    for (size_t i = 0; i < f->child_count; i++)
        TRY(build(&d->members[i], &f->children[i], 0, &a->children[i], err));
    if (d->offsets.size) a->offsets = hand_over(&d->offsets, &a->owners[OWNER_OFFSETS]);
    if (f->type != TYPE_STRUCT) a->values = hand_over(&d->items, &a->owners[OWNER_VALUES]);
    return UPW_OK;
}

upw_status decoder_finish(decoder *d, array **out, upw_error *err) {
    array *a = NULL;
    upw_status rc = build(d, d->field, 0, &a, err);
    if (rc == UPW_OK)
        *out = a;
    else
        array_unref(a);
    return rc;
}
