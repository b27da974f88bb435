/* How a page's values or levels are compressed, in versions 2.1 and 2.2.
 *
 * A file describes this as a tree, but every tree that Lance writes is a chain: general
 * compression, then FSST or fixed lists, then one of the kinds below. A codec is that chain,
 * checked against the type that it must yield, so decoders need check only sizes. */
#ifndef UPW_LANCE_FILE_CODEC_H
#define UPW_LANCE_FILE_CODEC_H

#include "lance/file/fsst.h"
#include "lance/file/inflate.h"
#include "lance/file/leaf.h"
#include "page.pb-c.h"

typedef enum {
    CODEC_ABSENT,
    CODEC_FLAT,
    CODEC_VARIABLE,      /* Offsets of `bits` bits, and bytes. */
    CODEC_INLINE_PACKED, /* Each block starts with its width. */
    CODEC_BIT_PACKED,    /* Every block has the width `inner_bits`. */
    CODEC_RUNS,          /* Values, and run lengths of `inner_bits`. */
    CODEC_SPLIT,         /* The first byte of every value, then the second, and so on. */
    CODEC_ALL_NULL,      /* Items of a fixed list that take no room. */
    CODEC_STRUCT,        /* A packed struct: its members, end to end. */
} codec_kind;

typedef struct codec {
    codec_kind kind;
    uint32_t bits, inner_bits;
    compression_scheme scheme; /* Of the first buffer, or of each value in a full-zip page. */
    fsst_table *symbols;
    uint8_t list_depth;
    uint8_t validity_mask; /* Bit d: a bitmap precedes the items beneath d + 1 fixed lists. */
    uint8_t length_bytes;  /* For a member: of the length before it; 0 if its width is fixed. */
    /* The bytes of one value with its bitmaps, where values are stored one by one; 0 if that
     * varies. */
    uint32_t value_bytes;
    struct codec *members;
    size_t member_count;
} codec;

/* A NULL message gives CODEC_ABSENT. With `f` NULL it must yield
 * unsigned integers, of any width. The codec must be freed even after a failure. */
STATUS codec_parse(const Pb__Page__Codec *m, const field *f, codec *out, upw_error *err);
/* The codec of a packed struct whose members all lie flat. */
STATUS codec_of_flat_struct(const field *f, codec *out, upw_error *err);
void codec_free(codec *c);

/* Whether values lie in Arrow's layout. */
bool codec_is_plain(const codec *c);
/* The number of buffers that it has in a mini-block chunk. */
unsigned codec_buffer_count(const codec *c);
/* Appends ", ROLE: " and the chain, unless the codec is absent. */
STATUS codec_describe_as(const char *role, const codec *c, bytes *out, upw_error *err);

/* The unsigned integer type of 8, 16, 32 or 64 bits. */
const field *unsigned_field(unsigned bits);

#endif
