/* Decodes items of a whole number of bytes: flat, bit-packed, in runs or split by byte. */
#ifndef UPW_LANCE_FILE_FIXED_WIDTH_H
#define UPW_LANCE_FILE_FIXED_WIDTH_H

#include "lance/file/codec.h"

/* Appends `count` items of c->bits bits. `buffers` has values and lengths for runs, else one. */
STATUS fixed_width_decode(const codec *c, const slice *buffers, size_t count, bytes *to,
                          upw_error *err);

/* An unaligned unsigned integer of 1, 2, 4 or 8 bytes. */
static inline uint64_t load_unsigned(const uint8_t *from, size_t size) {
    if (size == 4) return load_u32(from);
    if (size == 8) return load_u64(from);
    return size == 2 ? load_u16(from) : *from;
}

#endif
