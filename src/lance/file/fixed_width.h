/* Decodes items of a whole number of bytes: flat, bit-packed, in runs or split by byte. */
#ifndef UPW_LANCE_FILE_FIXED_WIDTH_H
#define UPW_LANCE_FILE_FIXED_WIDTH_H

#include "lance/file/bit_packing.h"
#include "lance/file/codec.h"

/* Appends `count` items of c->bits bits. `buffers` has values and lengths for runs, else one. */
STATUS fixed_width_decode(const codec *c, const slice *buffers, size_t count, bytes *to,
                          upw_error *err);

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
