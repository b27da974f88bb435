/* The encodings of unsigned numbers of 8, 16, 32 or 64 bits, which fixed_width.h decodes. Values of
 * any type with such a width are encoded by their bits. */
#ifndef UPW_LANCE_FILE_NUMBER_ENCODER_H
#define UPW_LANCE_FILE_NUMBER_ENCODER_H

#include "base/buffer.h"

typedef struct numbers {
    const uint8_t *data;
    size_t count, width; /* In bytes. */
} numbers;

static inline numbers numbers_range(numbers all, size_t start, size_t count) {
    return (numbers){all.data + start * all.width, count, all.width};
}

static inline unsigned bits_needed(uint64_t highest) {
    return highest ? 64 - (unsigned)__builtin_clzll(highest) : 0;
}

/* What append_packed would add, block by block. */
size_t packed_size(numbers n);
size_t count_runs(numbers n);

/* One block (bit_packing.h) of at most 1,024 numbers, after the bits that they need. */
STATUS append_packed(bytes *to, numbers n, upw_error *err);
/* Blocks in which each has that many bits. The last is left unpacked unless that is larger. */
STATUS append_packed_to(bytes *to, numbers n, unsigned bits, upw_error *err);
/* The value of each run, and its length in a byte. */
STATUS append_runs(bytes *values, bytes *lengths, numbers n, upw_error *err);
/* The first byte of every number, then the second, and so on. */
STATUS append_split(bytes *to, numbers n, upw_error *err);

#endif
