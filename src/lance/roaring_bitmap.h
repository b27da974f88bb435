/* The portable form of 32-bit Roaring bitmaps, to and from flat bit sets.
 *
 * CRoaring does the coding, and allocates with malloc for the length of a call. */
#ifndef UPW_LANCE_ROARING_BITMAP_H
#define UPW_LANCE_ROARING_BITMAP_H

#include "base/buffer.h"

/* Sets each member's bit in `words`, which starts as `bits` zeros, and gives the bytes used.
 * UPW_CORRUPT if the bitmap is malformed or has a member of `bits` or more. */
STATUS bitmap_decode(slice data, uint64_t *words, uint64_t bits, size_t *used, upw_error *err);
/* Appends the set bits among the first `bits`, which is at most 2^32. */
STATUS bitmap_encode(const uint64_t *words, uint64_t bits, bytes *out, upw_error *err);
/* True also if there is no whole bitmap. */
bool bitmap_may_contain(slice data, uint32_t value);

#endif
