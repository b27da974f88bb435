#include "lance/file/chunk_encoder.h"

#include "lance/file/mini_block.h"
#include "lance/file/number_encoder.h"

void chunk_encoder_free(chunk_encoder *e) {
    deflater_free(&e->deflater);
    bytes_free(&e->scratch);
    bytes_free(&e->run_lengths);
}

static size_t level_buffers(const chunk_encoder *e) {
    return !!e->shredded->levels.rep + !!e->shredded->levels.def;
}

size_t chunk_value_buffers(const chunk_encoder *e) {
    size_t count = e->encoded->kind == CODEC_RUNS ? 2 : 1;
    for (unsigned d = 0; d < e->values.shape.list_depth; d++) count += !!e->values.bitmaps[d];
    return count;
}

static size_t header_size(const chunk_encoder *e) {
    return round_up(2 + 2 * level_buffers(e) + chunk_value_buffers(e) * e->word_bytes,
                    CHUNK_ALIGNMENT);
}

bool chunks_are_plain(const chunk_encoder *e) {
    return e->encoded->kind == CODEC_FLAT && !e->encoded->of_chunks.scheme &&
           e->level_kind == CODEC_FLAT;
}

uint64_t chunk_plain_size(const chunk_encoder *e, chunk_range k) {
    const plain_values *v = &e->values;
    uint64_t size = header_size(e) + level_buffers(e) * round_up(k.entries * 2, CHUNK_ALIGNMENT);
    for (unsigned d = 0; d < v->shape.list_depth; d++)
        if (v->bitmaps[d])
            size += round_up(bit_bytes(k.values * v->shape.items[d + 1]), CHUNK_ALIGNMENT);
    if (v->offset_bytes)
        size += (k.values + 1) * v->offset_bytes + array_offset(v->array, k.value + k.values) -
                array_offset(v->array, k.value);
    else
        size += bit_bytes(k.values * v->shape.bits);
    return round_up(size, CHUNK_ALIGNMENT);
}

/* Offsets that begin at `origin`, and the bytes. */
static upw_status append_strings(bytes *to, const array *a, size_t start, size_t count,
                                 size_t origin, upw_error *err) {
    size_t first = array_offset(a, start), width = type_is_large(a->type) ? 8 : 4;
    TRY(bytes_reserve(to, (count + 1) * width, err));
    uint8_t *end = to->data + to->size;
    const uint8_t *from = (const uint8_t *)a->offsets + start * width;
    if (width == 4)
        for (size_t i = 0; i <= count; i++)
            store_u32(end + 4 * i, load_u32(from + 4 * i) + (uint32_t)(origin - first));
    else
        for (size_t i = 0; i <= count; i++)
            store_u64(end + 8 * i, load_u64(from + 8 * i) + origin - first);
    to->size += (count + 1) * width;
    return bytes_append(to, (const uint8_t *)a->values + first,
                        array_offset(a, start + count) - first, err);
}

/* Whatever lies under a null is replaced by zeros, if those would compress. */
static upw_status append_flat(const chunk_encoder *e, chunk_range k, bytes *to, upw_error *err) {
    const plain_values *v = &e->values;
    size_t width = v->shape.bits / 8;
    TRY(bytes_append(to, v->items + k.value * width, k.values * width, err));
    uint8_t *copy = to->data + to->size - k.values * width;
    for (size_t i = 0; e->encoded->of_chunks.scheme && v->array->null_count && i < k.values; i++)
        if (array_is_null(v->array, k.value + i)) memset(copy + i * width, 0, width);
    return UPW_OK;
}

/* The buffer of the values themselves. Run lengths are left in e->run_lengths. */
static upw_status append_items(chunk_encoder *e, chunk_range k, bytes *to, upw_error *err) {
    const plain_values *v = &e->values;
    size_t bits = v->shape.bits, before = to->size;
    if (v->offset_bytes) {
        TRY(append_strings(to, v->array, k.value, k.values, (k.values + 1) * v->offset_bytes, err));
        size_t size = to->size - before;
        return bytes_append_zeros(to, round_up(size, v->offset_bytes) - size, err);
    }
    if (v->shape.layout == LAYOUT_BITS)
        return append_bit_range(to, v->items, k.value * bits, k.values * bits, err);
    numbers n = {v->items + k.value * (bits / 8), k.values, bits / 8};
    e->run_lengths.size = 0;
    switch (e->encoded->kind) {
    case CODEC_INLINE_PACKED: return append_packed(to, n, err);
    case CODEC_RUNS: return append_runs(to, &e->run_lengths, n, err);
    case CODEC_SPLIT: return append_split(to, n, err);
    default: return append_flat(e, k, to, err);
    }
}

static upw_status append_levels(const chunk_encoder *e, const uint16_t *levels_of_page,
                                unsigned highest, chunk_range k, bytes *to, upw_error *err) {
    numbers n = {(const uint8_t *)(levels_of_page + k.entry), k.entries, sizeof(uint16_t)};
    switch (e->level_kind) {
    case CODEC_INLINE_PACKED: return append_packed(to, n, err);
    case CODEC_BIT_PACKED: return append_packed_to(to, n, bits_needed(highest), err);
    default: return bytes_append(to, n.data, n.count * n.width, err);
    }
}

/* A chunk that is being appended. */
typedef struct open_chunk {
    bytes *to;
    size_t size_at;   /* Where the header records the size of the buffer in hand, */
    size_t buffer_at; /* and where that buffer begins. */
} open_chunk;

static upw_status end_buffer(open_chunk *c, size_t size_bytes, upw_error *err) {
    uint64_t size = c->to->size - c->buffer_at;
    memcpy(c->to->data + c->size_at, &size, size_bytes);
    c->size_at += size_bytes;
    c->buffer_at = round_up(c->to->size, CHUNK_ALIGNMENT);
    return bytes_append_zeros(c->to, c->buffer_at - c->to->size, err);
}

/* Replaces the bytes from `start` on by their compressed form. */
static upw_status compress_tail(chunk_encoder *e, compression how, bytes *to, size_t start,
                                upw_error *err) {
    if (!how.scheme) return UPW_OK;
    e->scratch.size = 0;
    TRY(deflater_run(&e->deflater, how, slice_of(to->data + start, to->size - start), &e->scratch,
                     err));
    to->size = start;
    return bytes_append(to, e->scratch.data, e->scratch.size, err);
}

/* General compression applies to the first buffer alone. */
static upw_status append_value_buffers(chunk_encoder *e, chunk_range k, open_chunk *c,
                                       upw_error *err) {
    const plain_values *v = &e->values;
    compression how = e->encoded->of_chunks;
    for (unsigned d = 0; d <= v->shape.list_depth; d++) {
        if (d == v->shape.list_depth) {
            TRY(append_items(e, k, c->to, err));
        } else if (v->bitmaps[d]) {
            size_t items = v->shape.items[d + 1];
            TRY(append_bit_range(c->to, v->bitmaps[d], k.value * items, k.values * items, err));
        } else {
            continue;
        }
        TRY(compress_tail(e, how, c->to, c->buffer_at, err));
        TRY(end_buffer(c, e->word_bytes, err));
        how.scheme = SCHEME_NONE;
    }
    if (e->encoded->kind != CODEC_RUNS) return UPW_OK;
    TRY(bytes_append(c->to, e->run_lengths.data, e->run_lengths.size, err));
    return end_buffer(c, e->word_bytes, err);
}

upw_status append_chunk(chunk_encoder *e, chunk_range k, bytes *to, upw_error *err) {
    const shredded *s = e->shredded;
    size_t start = to->size;
    open_chunk c = {to, start + 2, start + header_size(e)};
    TRY(bytes_append_zeros(to, header_size(e), err));
    if (level_buffers(e)) store_u16(to->data + start, (uint16_t)k.entries);
    if (s->levels.rep) {
        TRY(append_levels(e, s->levels.rep, s->layers.max_rep, k, to, err));
        TRY(end_buffer(&c, 2, err));
    }
    if (s->levels.def) {
        TRY(append_levels(e, s->levels.def, s->layers.max_def, k, to, err));
        TRY(end_buffer(&c, 2, err));
    }
    return append_value_buffers(e, k, &c, err);
}

upw_status append_dictionary(chunk_encoder *e, bytes *to, upw_error *err) {
    const array *a = e->encoded->dictionary;
    size_t start = to->size;
    if (a->type == TYPE_BOOL) {
        TRY(append_bit_range(to, a->values, 0, a->length, err));
    } else if (a->offsets) {
        size_t width = type_is_large(a->type) ? 8 : 4;
        const uint64_t header[] = {width * 8, (a->length + 3) * width};
        for (size_t i = 0; i < COUNT_OF(header); i++) TRY(bytes_append(to, &header[i], width, err));
        TRY(append_strings(to, a, 0, a->length, 0, err));
    } else {
        TRY(bytes_append(to, a->values, a->length * a->width, err));
    }
    return compress_tail(e, e->encoded->of_dictionary, to, start, err);
}
