/* Decodes a leaf's values, a piece at a time, into one array.
 *
 * A codec lays its values out in one of three ways: as the buffers of a mini-block chunk, as a
 * block that stands alone (levels and dictionaries), or one by one (full-zip pages). */
#ifndef UPW_LANCE_FILE_DECODER_H
#define UPW_LANCE_FILE_DECODER_H

#include "lance/file/codec.h"

/* Zeroed is safe to free. */
typedef struct decoder {
    const field *field;
    value_shape shape;
    size_t count;
    bytes items, offsets;
    bytes bitmaps[MAX_LIST_DEPTH]; /* Validity of the items beneath 1, 2, ... fixed lists. */
    struct decoder *members;       /* Of a packed struct. */
    bytes stored_offsets;          /* A copy of those being decoded. */
    inflater inflater;
    VEC(uint32_t) positions; /* Room for FSST. */
} decoder;

/* Every codec given later was parsed for this field, and is the same one. */
STATUS decoder_init(decoder *d, const field *f, upw_error *err);
void decoder_free(decoder *d);
/* Makes room for that many more values, which take about `variable_bytes` if their width varies. */
STATUS decoder_reserve(decoder *d, size_t count, size_t variable_bytes, upw_error *err);

/* `buffers` has codec_buffer_count elements, and may be changed. */
STATUS decoder_add_chunk(decoder *d, const codec *c, slice *buffers, size_t count, upw_error *err);
STATUS decoder_add_block(decoder *d, const codec *c, slice block, size_t count, upw_error *err);
STATUS decoder_add_value(decoder *d, const codec *c, slice value, upw_error *err);
/* What lies under a null that was stored without a value. */
STATUS decoder_add_blank(decoder *d, const codec *c, upw_error *err);
/* Strings at `count` + 1 unaligned and unchecked offsets into `data`. `symbols` may be NULL. */
STATUS decoder_add_strings(decoder *d, const fsst_table *symbols, const uint8_t *offsets,
                           size_t offset_bytes, size_t count, slice data, upw_error *err);

/* Hands the values over, without nulls. The decoder can then only be freed. */
STATUS decoder_finish(decoder *d, array **out, upw_error *err);

/* Whether `count` + 1 unaligned offsets never fall, and end at or below `limit`. */
bool offsets_rise(const uint8_t *offsets, size_t offset_bytes, size_t count, uint64_t limit);

#endif
