/* What a field's metadata asks of its pages, under Lance's keys: "lance-encoding:" and the names
 * below. A leaf that lacks a key takes its nearest parent's. */
#ifndef UPW_LANCE_FILE_ENCODING_HINTS_H
#define UPW_LANCE_FILE_ENCODING_HINTS_H

#include "lance/file/deflate.h"
#include "lance/file/leaf.h"

typedef enum { ASKED_NOTHING, ASKED_PLAIN, ASKED_FSST, ASKED_LZ4, ASKED_ZSTD } asked_compression;
typedef enum { ASKED_ANY_LAYOUT, ASKED_MINI_BLOCK, ASKED_FULL_ZIP } asked_layout;
typedef enum { SPLIT_AUTO, SPLIT_OFF, SPLIT_ON } asked_split;

typedef struct encoding_hints {
    asked_compression compression; /* compression */
    compression general;           /* The same, if it is LZ4 or zstd; and compression-level. */
    asked_layout layout;           /* structural-encoding */
    asked_split split;             /* bss: splitting numbers by byte, before general compression. */
    double run_threshold;      /* rle-threshold: the most runs for a value. Negative if unset. */
    double dictionary_divisor; /* dict-divisor: the fewest values for an entry. */
    double dictionary_ratio;   /* dict-size-ratio: what a dictionary must shrink a page to. */
    compression of_dictionary; /* dict-values-compression, dict-values-compression-level */
    size_t chunk_bytes;        /* minichunk-size, or 0. */
} encoding_hints;

/* A value that cannot be understood counts as absent, so that it never stops a compaction. */
encoding_hints encoding_hints_of(const leaf *l);
/* UPW_INVALID for such a value in the field or beneath it. */
STATUS encoding_hints_check(const field *f, upw_error *err);

#endif
