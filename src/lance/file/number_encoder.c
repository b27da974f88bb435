#include "lance/file/number_encoder.h"

#include "lance/file/bit_packing.h"

/* Lanes of every size are shifted as u64, and masks keep each one's bits from its neighbours. */
typedef uint64_t words __attribute__((vector_size(16), aligned(1), may_alias));
enum { WORDS_PER_ROW = PACKED_ROW_BYTES / sizeof(words) };

static unsigned widest_of(numbers n) {
    size_t size = n.count * n.width, at = 0;
    words any[2] = {0};
    for (; at + sizeof any <= size; at += sizeof any) {
        any[0] |= *(const words *)(n.data + at);
        any[1] |= *(const words *)(n.data + at + sizeof(words));
    }
    uint64_t all = any[0][0] | any[0][1] | any[1][0] | any[1][1];
    for (; at < size; at++) all |= (uint64_t)n.data[at] << 8 * (at % 8);
    for (unsigned half = 32; half >= 8 * n.width; half /= 2)
        all = (all | all >> half) & low_bits(half);
    return bits_needed(all);
}

static numbers block_at(numbers n, size_t start) {
    return numbers_range(n, start, MIN(n.count - start, (size_t)PACKED_BLOCK_VALUES));
}

size_t packed_size(numbers n) {
    size_t size = 0;
    for (size_t start = 0; start < n.count; start += PACKED_BLOCK_VALUES)
        size += n.width + (size_t)widest_of(block_at(n, start)) * PACKED_ROW_BYTES;
    return size;
}

/* The reverse of unpack_block. No value has more than `width` bits. */
static void pack_block(const uint8_t *values, unsigned bits, unsigned width, uint8_t *packed) {
    uint64_t each_lane = UINT64_MAX / low_bits(bits);
    words row[WORDS_PER_ROW] = {0}, *to = (words *)packed;
    for (unsigned position = 0, shift = 0; position < bits; position++) {
        const words *from = (const words *)(values + packed_row_start(position) * (bits / 8));
        unsigned left = bits - shift;
        uint64_t fitting = each_lane * low_bits(left);
#pragma GCC unroll 8
        for (size_t i = 0; i < WORDS_PER_ROW; i++) row[i] |= (from[i] & fitting) << shift;
        shift += width;
        if (shift < bits) continue;
        shift -= bits;
#pragma GCC unroll 8
        for (size_t i = 0; i < WORDS_PER_ROW; i++) {
            *to++ = row[i];
            row[i] = (from[i] & ~fitting) >> left % 64;
        }
    }
}

static upw_status append_block(bytes *to, numbers n, unsigned width, upw_error *err) {
    uint8_t padded[PACKED_BLOCK_VALUES * 8];
    if (n.count < PACKED_BLOCK_VALUES) {
        memset(padded, 0, PACKED_BLOCK_VALUES * n.width);
        n.data = memcpy(padded, n.data, n.count * n.width);
    }
    TRY(bytes_reserve(to, (size_t)width * PACKED_ROW_BYTES, err));
    if (width) pack_block(n.data, (unsigned)n.width * 8, width, to->data + to->size);
    to->size += (size_t)width * PACKED_ROW_BYTES;
    return UPW_OK;
}

upw_status append_packed(bytes *to, numbers n, upw_error *err) {
    ASSERT(n.count <= PACKED_BLOCK_VALUES);
    uint64_t width = widest_of(n);
    TRY(bytes_append(to, &width, n.width, err));
    return append_block(to, n, (unsigned)width, err);
}

/* A reader takes a last block to be unpacked if its size is that of the values, so one that would
 * pack to just that size must not be packed. */
upw_status append_packed_to(bytes *to, numbers n, unsigned bits, upw_error *err) {
    ASSERT(bits < n.width * 8);
    for (size_t start = 0; start < n.count; start += PACKED_BLOCK_VALUES) {
        numbers block = block_at(n, start);
        size_t size = block.count * n.width;
        TRY(size <= (size_t)bits * PACKED_ROW_BYTES ? bytes_append(to, block.data, size, err)
                                                    : append_block(to, block, bits, err));
    }
    return UPW_OK;
}

static inline size_t count_changes(const uint8_t *data, size_t count, size_t width) {
    size_t changes = 0;
    for (size_t i = 1; i < count; i++)
        changes += memcmp(data + i * width, data + (i - 1) * width, width) != 0;
    return changes;
}

size_t count_runs(numbers n) {
    switch (n.width) { /* With a constant width the comparison is one instruction. */
    case 1: return 1 + count_changes(n.data, n.count, 1);
    case 2: return 1 + count_changes(n.data, n.count, 2);
    case 4: return 1 + count_changes(n.data, n.count, 4);
    default: return 1 + count_changes(n.data, n.count, 8);
    }
}

upw_status append_runs(bytes *values, bytes *lengths, numbers n, upw_error *err) {
    size_t size = n.count * n.width;
    for (size_t start = 0; start < size;) {
        /* The run lasts while each byte equals that of the number before. */
        size_t at = start + n.width, most = MIN(start + UINT8_MAX * n.width, size);
        while (at + 8 <= most && load_u64(n.data + at) == load_u64(n.data + at - n.width)) at += 8;
        while (at < most && n.data[at] == n.data[at - n.width]) at++;
        uint8_t length = (uint8_t)((at - start) / n.width);
        TRY(bytes_append(values, n.data + start, n.width, err));
        TRY(bytes_append(lengths, &length, 1, err));
        start += length * n.width;
    }
    return UPW_OK;
}

upw_status append_split(bytes *to, numbers n, upw_error *err) {
    TRY(bytes_reserve(to, n.count * n.width, err));
    uint8_t *stream = to->data + to->size;
    for (size_t k = 0; k < n.width; k++, stream += n.count)
        for (size_t i = 0; i < n.count; i++) stream[i] = n.data[i * n.width + k];
    to->size += n.count * n.width;
    return UPW_OK;
}
