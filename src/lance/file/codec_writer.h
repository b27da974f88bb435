/* The messages that describe how values or levels are encoded, which codec.h parses. */
#ifndef UPW_LANCE_FILE_CODEC_WRITER_H
#define UPW_LANCE_FILE_CODEC_WRITER_H

#include "lance/file/encoded_values.h"
#include "lance/file/fsst_encoder.h"

/* An array of a leaf's values, taken apart. */
typedef struct plain_values {
    const array *array;
    value_shape shape;
    const uint8_t *items;
    /* The validity of the items beneath 1, 2, ... fixed lists; NULL where it need not be stored. */
    const uint8_t *bitmaps[MAX_LIST_DEPTH];
    unsigned offset_bytes; /* 0 for values of one width. */
} plain_values;

plain_values plain_values_of(const value_shape *shape, const array *values);

/* Room for one codec's messages. They point to each other, so it stays put. */
typedef struct codec_messages {
    size_t used;
    Pb__Page__Codec codecs[MAX_LIST_DEPTH + 4];
    Pb__Page__FixedList lists[MAX_LIST_DEPTH];
    Pb__Page__Flat flats[2];
    Pb__Page__Variable variable;
    Pb__Page__BitPacked packed;
    Pb__Page__Runs runs;
    Pb__Page__Split split;
    Pb__Page__Fsst fsst;
    Pb__Page__General general;
    Pb__Page__Scheme scheme;
    uint8_t symbols[FSST_STORED_BYTES];
} codec_messages;

/* Each of these two begins a codec. `packed_bits` is only for CODEC_BIT_PACKED. */
Pb__Page__Codec *describe_numbers(codec_messages *m, codec_kind kind, unsigned bits,
                                  unsigned packed_bits);
Pb__Page__Codec *describe_values(codec_messages *m, const plain_values *v);
/* Wraps it in FSST unless `symbols` is NULL, and that in general compression if there is a scheme.
 */
Pb__Page__Codec *describe_compression(codec_messages *m, Pb__Page__Codec *inner,
                                      const fsst_table *symbols, compression_scheme scheme);

#endif
