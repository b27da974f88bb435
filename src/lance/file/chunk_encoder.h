/* Makes the bytes of a mini-block page's chunks and of its dictionary (mini_block.h). */
#ifndef UPW_LANCE_FILE_CHUNK_ENCODER_H
#define UPW_LANCE_FILE_CHUNK_ENCODER_H

#include "lance/file/page_writer.h"

/* The entries of a chunk, and the values that they have. */
typedef struct chunk_range {
    size_t entry, entries, value, values;
} chunk_range;

/* Set the first group of members, and zero the rest. */
typedef struct chunk_encoder {
    const shredded *shredded;
    const encoded_values *encoded;
    plain_values values;   /* Of encoded->values. */
    codec_kind level_kind; /* CODEC_FLAT, or either kind of bit-packing. */
    size_t word_bytes;

    deflater deflater;
    bytes scratch, run_lengths;
} chunk_encoder;

void chunk_encoder_free(chunk_encoder *e);

size_t chunk_value_buffers(const chunk_encoder *e);
/* Whether nothing is left to compress in a chunk, so that chunk_plain_size is its size. */
bool chunks_are_plain(const chunk_encoder *e);
uint64_t chunk_plain_size(const chunk_encoder *e, chunk_range k);

/* The size of `to` is a multiple of CHUNK_ALIGNMENT, before and after. A chunk that is too large
 * for the sizes in its header is for the caller to discard. */
STATUS append_chunk(chunk_encoder *e, chunk_range k, bytes *to, upw_error *err);
STATUS append_dictionary(chunk_encoder *e, bytes *to, upw_error *err);

#endif
