/* The stored form of a part. Nothing in it is aligned.
 *
 *     header
 *     directory  the first term of each page, and where the page lies (dictionary.h)
 *     lengths    the terms in each row, packed in length_bits each
 *     present    a bit for each row that is not null
 *     pages      the terms in byte order, each with its postings (dictionary.h)
 *     positions
 *     padding    so that decoders may read PACKED_PADDING past any section
 *
 * The header and the directory are the *head*, which is all that opening reads. It has the totals
 * that BM25 needs, and a term's list starts with its count. The rest of a sidecar is fetched and
 * verified as queries ask for it (look_up.h).
 *
 * Opening checks only that the sections fit. Whatever reads one checks what it finds.
 *
 * Release 0.1.0 wrote version 1, which is read whole. It has no directory, and its records lie end
 * to end, as if in one page. After its positions come that page's offsets, and a hash table that is
 * no longer used. */
#ifndef UPW_INDEX_TEXT_PART_H
#define UPW_INDEX_TEXT_PART_H

#include "index/missing.h"
#include "index/text/live.h"

/* Covers the layout. text_options_fingerprint covers how words become terms. */
enum { TEXT_FORMAT_VERSION = 2 };
/* Rows, lengths, positions and frequencies all fit 31 bits. */
#define PART_MAX_COUNT ((uint32_t)INT32_MAX)

typedef struct text_part_header {
    uint32_t version, rows;
    uint64_t fingerprint, total_length, position_bytes;
    uint32_t documents, terms, counters, pages, page_bytes, length_bits;
} text_part_header;
_Static_assert(sizeof(text_part_header) == 56, "the header has no padding");

/* What a lookup reads comes first. */
struct text_part {
    blob *source; /* That the bytes lie in. NULL if they are all ready. */
    const uint8_t *keys, *entries, *pages;
    slice first_terms;
    text_part_header header;
    float pivot;
    atomic_bool has_lengths; /* They are all ready, and so are the present bits if they matter. */
    live_cache live;
    row_lengths lengths;
    const uint8_t *present, *positions;
    const uint8_t *old_offsets; /* NULL but in version 1. */
    slice stored;
    buffer *owner;
    refcount refs;
};

#define FAIL_DAMAGED(err, what) FAIL(err, UPW_CORRUPT, "text index: %s is damaged", what)

static inline text_totals text_part_totals(const text_part_header *header) {
    return (text_totals){header->documents, header->total_length};
}

static inline bool text_part_has_nulls(const text_part *part) {
    return part->header.documents < part->header.rows;
}

/* Whether the row is not null. */
static inline bool text_part_has_document(const text_part *part, uint32_t row) {
    return !text_part_has_nulls(part) || bit_get(part->present, row);
}

/* Makes all of the part ready, in bulk. */
STATUS text_part_load(const text_part *part, upw_error *err);

/* Decodes the part and writes it again, as a merge of it alone would. */
STATUS part_rewrite(const text_part *part, text_part **out, upw_error *err);

#endif
