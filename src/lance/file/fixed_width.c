#include "lance/file/fixed_width.h"

/* Runs are filled in steps of this many bytes, so the last may overshoot. */
enum { FILL_STEP = 32 };

upw_status fixed_width_too_short(upw_error *err) {
    return FAIL(err, UPW_CORRUPT, "a buffer is too short for its values");
}

static upw_status unpack_blocks(const codec *c, slice from, size_t count, uint8_t *to,
                                upw_error *err) {
    size_t width = c->bits / 8;
    while (count) {
        size_t now = MIN(count, (size_t)PACKED_BLOCK_VALUES);
        uint8_t partial[PACKED_BLOCK_VALUES * 8];
        bool is_whole = now == PACKED_BLOCK_VALUES;
        packed_block b;
        if (!next_packed_block(c, &from, count, &b)) return fixed_width_too_short(err);
        if (!b.is_flat) unpack_block(b.data, c->bits, b.width, is_whole ? to : partial);
        if (!is_whole) memcpy(to, b.is_flat ? b.data : partial, now * width);
        to += now * width;
        count -= now;
    }
    return UPW_OK;
}

static inline void fill(uint8_t *to, const uint8_t *value, size_t width, size_t size) {
    static const uint64_t spread[9] = {
        [1] = 0x0101010101010101u, [2] = 0x0001000100010001u, [4] = 0x0000000100000001u, [8] = 1};
    if (width > 8 || !spread[width]) {
        for (size_t at = 0; at < size; at += width) memcpy(to + at, value, width);
        return;
    }
    uint64_t word = load_unsigned(value, width) * spread[width];
    const uint64_t step[FILL_STEP / 8] = {word, word, word, word};
    for (size_t at = 0; at < size; at += FILL_STEP) memcpy(to + at, step, FILL_STEP);
}

static upw_status expand_runs(const codec *c, slice values, slice lengths, size_t count,
                              uint8_t *to, upw_error *err) {
    size_t width = c->bits / 8, length_bytes = c->inner_bits / 8;
    size_t runs = MIN(values.size / width, lengths.size / length_bytes);
    for (size_t i = 0; i < runs && count; i++) {
        uint64_t length = load_unsigned(lengths.data + i * length_bytes, length_bytes);
        length = MIN(length, count);
        fill(to, values.data + i * width, width, length * width);
        to += length * width;
        count -= length;
    }
    return count ? fixed_width_too_short(err) : UPW_OK;
}

/* Bytes are added in pairs, and a product then gathers the four sums in its top 16 bits. */
static inline size_t sum_of_16(const uint8_t *data) {
    const uint64_t even = 0x00ff00ff00ff00ffu, a = load_u64(data), b = load_u64(data + 8);
    return ((a & even) + (a >> 8 & even) + (b & even) + (b >> 8 & even)) * 0x0001000100010001u >>
           48;
}

size_t find_run(slice lengths, size_t length_bytes, size_t index) {
    size_t run = 0;
    for (; length_bytes == 1 && run + 16 <= lengths.size; run += 16) {
        size_t sum = sum_of_16(lengths.data + run);
        if (sum > index) break;
        index -= sum;
    }
    for (; (run + 1) * length_bytes <= lengths.size; run++) {
        uint64_t length = load_unsigned(lengths.data + run * length_bytes, length_bytes);
        if (length > index) return run;
        index -= length;
    }
    return SIZE_MAX;
}

static inline void interleave(const uint8_t *restrict from, size_t count, size_t width,
                              uint8_t *restrict to) {
    for (size_t i = 0; i < count; i++) {
#pragma GCC unroll 8
        for (size_t k = 0; k < width; k++) to[i * width + k] = from[k * count + i];
    }
}

static void join_streams(const uint8_t *from, size_t count, size_t width, uint8_t *to) {
    switch (width) { /* With a constant width the loop becomes shuffles. */
    case 4: interleave(from, count, 4, to); break;
    case 8: interleave(from, count, 8, to); break;
    default: interleave(from, count, width, to);
    }
}

upw_status fixed_width_decode(const codec *c, const slice *buffers, size_t count, bytes *to,
                              upw_error *err) {
    size_t width = c->bits / 8, size = count * width;
    if (c->kind == CODEC_ALL_NULL) return bytes_append_zeros(to, size, err);
    if ((c->kind == CODEC_FLAT || c->kind == CODEC_SPLIT) && buffers[0].size < size)
        return fixed_width_too_short(err);
    if (c->kind == CODEC_FLAT) return bytes_append(to, buffers[0].data, size, err);
    if (c->kind == CODEC_RUNS && count && buffers[0].size < width)
        return fixed_width_too_short(err);
    TRY(bytes_reserve(to, size + FILL_STEP, err));
    uint8_t *end = to->data + to->size;
    if (c->kind == CODEC_SPLIT)
        join_streams(buffers[0].data, count, width, end);
    else if (c->kind == CODEC_RUNS)
        TRY(expand_runs(c, buffers[0], buffers[1], count, end, err));
    else
        TRY(unpack_blocks(c, buffers[0], count, end, err));
    to->size += size;
    return UPW_OK;
}
