/* Decodes items of a whole number of bytes: flat, bit-packed, in runs or split by byte. */
#ifndef UPW_LANCE_FILE_FIXED_WIDTH_H
#define UPW_LANCE_FILE_FIXED_WIDTH_H

#include "lance/file/bit_packing.h"
#include "lance/file/codec.h"

/* Appends `count` items of c->bits bits. `buffers` has values and lengths for runs, else one. */
STATUS fixed_width_decode(const codec *c, const slice *buffers, size_t count, bytes *to,
                          upw_error *err);

STATUS fixed_width_too_short(upw_error *err);

typedef struct packed_block {
    const uint8_t *data;
    unsigned width;
    bool is_flat; /* A last block that packing would not have shrunk. */
} packed_block;

/* Takes a block from the front of `from`, which has `count` values. False if it is too short. */
static inline bool next_packed_block(const codec *c, slice *from, size_t count, packed_block *out) {
    size_t header = c->kind == CODEC_INLINE_PACKED ? c->bits / 8 : 0;
    *out = (packed_block){from->data, c->bits, true};
    if (!header && count < PACKED_BLOCK_VALUES && from->size == count * (c->bits / 8)) return true;
    if (from->size < header) return false;
    uint64_t width = header ? load_unsigned(from->data, header) : c->inner_bits;
    size_t size = header + width * PACKED_ROW_BYTES;
    if (width > c->bits || size > from->size) return false;
    *out = (packed_block){from->data + header, (unsigned)width};
    *from = slice_of(from->data + size, from->size - size);
    return true;
}

/* The run that holds item number `index`, or SIZE_MAX if the runs end before it. */
size_t find_run(slice lengths, size_t length_bytes, size_t index);

/* Gives the buffers of a block that stands alone (decoder.h). False if it is malformed. */
static inline bool block_buffers(const codec *c, slice block, slice buffers[2]) {
    buffers[0] = block;
    buffers[1] = (slice){0};
    if (c->kind != CODEC_RUNS) return true;
    uint64_t size = block.size >= 8 ? load_u64(block.data) : UINT64_MAX;
    if (!range_fits(8, size, block.size)) return false;
    buffers[0] = slice_of(block.data + 8, size);
    buffers[1] = slice_of(block.data + 8 + size, block.size - 8 - size);
    return true;
}

#endif
