/* The stored form of a part. Nothing in it is aligned.
 *
 *     header
 *     lengths    the terms in each row, in 1 << length_shift bytes
 *     present    a bit for each row that is not null
 *     records    for each term in byte order: u8 size, text, varint number of its counter
 *                (live.h) or 0, and its list (postings.h)
 *     positions
 *     offsets    u32 for each term: where its record starts
 *     slots      a hash table of u32 with linear probing: 0, or a record's offset + 1 in the low
 *                bits and some of its term's hash in the bits that no offset needs
 *     padding    so that decoders may read PACKED_PADDING past any section
 *
 * Opening checks only that the sections fit. Whatever reads one checks what it finds. */
#ifndef UPW_INDEX_TEXT_PART_H
#define UPW_INDEX_TEXT_PART_H

#include "base/hash.h"
#include "index/text/live.h"

/* Covers the layout. text_options_fingerprint covers how words become terms. */
enum { TEXT_FORMAT_VERSION = 1 };
/* Rows, lengths, positions and frequencies all fit 31 bits. */
#define PART_MAX_COUNT ((uint32_t)INT32_MAX)

typedef struct text_part_header {
    uint32_t version, rows;
    uint64_t fingerprint, total_length, position_bytes;
    uint32_t documents, terms, counters, slots, record_bytes, length_shift;
} text_part_header;
_Static_assert(sizeof(text_part_header) == 56, "the header has no padding");

/* What a lookup reads comes first. */
struct text_part {
    const uint8_t *slots, *records;
    text_part_header header;
    uint32_t offset_mask;
    float pivot;
    live_cache live;
    row_lengths lengths;
    const uint8_t *present, *positions, *offsets;
    slice stored;
    buffer *owner;
    refcount refs;
};

#define FAIL_DAMAGED(err, what) FAIL(err, UPW_CORRUPT, "text index: %s is damaged", what)

static inline uint64_t term_hash(slice term) {
    return hash_bytes(term.data, term.size, 0);
}

static inline size_t term_home_slot(uint64_t hash, uint32_t slots) {
    return (size_t)((hash >> 32) * slots >> 32);
}

/* The bits of a slot that hold an offset. */
static inline uint32_t slot_offset_mask(uint32_t record_bytes) {
    return UINT32_MAX >> __builtin_clz(record_bytes | 1);
}

static inline row_lengths row_lengths_at(const uint8_t *data, uint32_t shift) {
    return (row_lengths){data, shift, shift == 2 ? PART_MAX_COUNT : (1u << (8 << shift)) - 1};
}

static inline text_totals text_part_totals(const text_part_header *header) {
    return (text_totals){header->documents, header->total_length};
}

/* What a lookup reads first, and most likely next. GCC drops calls to a function that only
 * prefetches, so that is left to the caller. */
static inline const uint8_t *text_part_home_slot(const text_part *part, uint64_t hash) {
    return part->slots + term_home_slot(hash, part->header.slots) * 4;
}

static inline const uint8_t *text_part_likely_record(const text_part *part, uint64_t hash) {
    const uint8_t *home = text_part_home_slot(part, hash);
    uint32_t slot = load_u32(home);
    if ((slot ^ (uint32_t)hash) & ~part->offset_mask) slot = load_u32(home + 4);
    return part->records + MIN(slot & part->offset_mask, part->header.record_bytes);
}

/* Empty if the record is damaged. */
static inline slice text_part_term_of_record(const text_part *part, uint32_t offset) {
    size_t size = offset < part->header.record_bytes ? part->records[offset] : 0;
    return size && range_fits((uint64_t)offset + 1, size, part->header.record_bytes)
               ? slice_of(part->records + offset + 1, size)
               : slice_of(part->records, 0);
}

/* The term at that place in byte order. */
static inline slice text_part_term_at(const text_part *part, uint32_t index) {
    return text_part_term_of_record(part, load_u32(part->offsets + (size_t)index * 4));
}

/* The list is empty if the part lacks the term. */
STATUS text_part_find_term(const text_part *part, slice term, uint64_t hash, posting_list *list,
                           upw_error *err);

/* The list of a term that text_part_term_at gave. */
STATUS part_list_of(const text_part *part, slice term, posting_list *list, upw_error *err);

/* Decodes the part and writes it again, as a merge of it alone would. */
STATUS part_rewrite(const text_part *part, text_part **out, upw_error *err);

#endif
