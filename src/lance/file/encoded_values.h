/* Chooses how a page's values are compressed, from the values and the field's hints.
 *
 * Unless a hint asks otherwise, it chooses only encodings from which one row can be read alone:
 *
 *   few distinct values       a dictionary, whose indices are then encoded as numbers
 *   numbers, by their bits    bit-packing; or run lengths, if those take half as much
 *   strings and binary        FSST; or zstd for each value, if they are long
 *   keys and vectors          nothing, as lookups and searches use them in place
 *
 * Each must save an eighth. The exception is a page in which a third of the vectors are null. Every
 * layout gives a null its full width, so its chunks are compressed with LZ4, which drops them. */
#ifndef UPW_LANCE_FILE_ENCODED_VALUES_H
#define UPW_LANCE_FILE_ENCODED_VALUES_H

#include "lance/data_file_ref.h"
#include "lance/file/codec.h"
#include "lance/file/encoding_hints.h"

enum {
    MAX_DICTIONARY_BYTES = 256 << 10, /* Reading one row may fetch a page's whole dictionary. */
    MAX_COMPRESSED_BYTES = 128 << 20, /* At once. Only single values make a page so large. */
};

/* What the pages of one leaf share. Zeroed writes them uncompressed. */
typedef struct leaf_encoder {
    bool compresses;
    encoding_hints hints;
    fsst_table *symbols;  /* The last that were trained, which serve until they do worse */
    double trained_ratio; /* than this share of the size, which they then achieved. */
} leaf_encoder;

void leaf_encoder_init(leaf_encoder *e, const leaf *l);
void leaf_encoder_free(leaf_encoder *e);

/* Zeroed is safe to free. */
typedef struct encoded_values {
    /* What the page lays out: the leaf's values, or indices into `dictionary`, or strings that
     * were compressed one by one, with `symbols` or else by `of_values`. */
    array *values;
    array *dictionary;
    const fsst_table *symbols; /* The leaf_encoder's. */
    compression of_values;
    /* What is left to do to each chunk of a mini-block page: first `kind`, which is CODEC_FLAT for
     * nothing, then `of_chunks`. */
    codec_kind kind;
    compression of_chunks, of_dictionary;
    bool packs_levels;
    asked_layout layout; /* That the encodings need, or the hints ask for. */
    size_t chunk_bytes;  /* As the hints ask, or 0. */
    size_t size;         /* About what the values and the dictionary take, before `of_chunks`. */
} encoded_values;

/* For versions 2.1 and 2.2. `out` must be freed even after a failure. UPW_LIMIT if the field is a
 * dictionary, and the values outgrow its indices. */
STATUS encode_values(leaf_encoder *e, const leaf *l, file_version version, const array *values,
                     encoded_values *out, upw_error *err);
void encoded_values_free(encoded_values *v);

/* For version 2.0: the strings' FSST codes, for e->symbols. NULL if that would not pay. */
STATUS encode_with_symbols(leaf_encoder *e, const array *strings, array **out, upw_error *err);

#endif
