/* FastLanes bit-packing, in blocks of 1,024 values.
 *
 * Values of T bits are dealt to 1024 / T lanes and cut to W bits each. The block is W rows of 128
 * bytes, each holding one T-bit word of every lane, so whole rows are shifted and masked at once.
 */
#ifndef UPW_LANCE_FILE_BIT_PACKING_H
#define UPW_LANCE_FILE_BIT_PACKING_H

#include <stdint.h>

enum { PACKED_BLOCK_VALUES = 1024, PACKED_ROW_BYTES = 128 };

/* `bits` is T: 8, 16, 32 or 64. `width` is W, at most T. Neither pointer need be aligned. */
void unpack_block(const uint8_t *packed, unsigned bits, unsigned width, uint8_t *values);

#endif
