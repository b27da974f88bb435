/* A part's terms, in byte order, cut into *pages*. A page has its terms' postings too, so one range
 * of a sidecar answers both whether it has a term and which rows do.
 *
 *     slots    u16[2 * terms]: a hash table with linear probing. A slot is 0, or has 1 + a record's
 *              offset from the first in its low PAGE_OFFSET_BITS, under bits of the term's hash
 *     offsets  u32[terms]: where each record starts among the part's pages
 *     records  u8 size, text, varint number of its counter (live.h) or 0, and its list (postings.h)
 *
 * A page has less than PAGE_RECORD_BYTES of records, or else only one. So looking for a rare word
 * never fetches the long list of a common one.
 *
 * The *directory*, in the part's head, says which page would have a term:
 *
 *     keys         u64[pages]: term_prefix_key of each page's first term
 *     entries      page_entry[pages + 1], of which the last has the ends
 *     first terms  their texts, end to end
 *
 * A damaged page has no terms, and a damaged term is empty. */
#ifndef UPW_INDEX_TEXT_DICTIONARY_H
#define UPW_INDEX_TEXT_DICTIONARY_H

#include "base/hash.h"
#include "index/text/part.h"

enum {
    PAGE_OFFSET_BITS = 14,
    PAGE_RECORD_BYTES = 1 << PAGE_OFFSET_BITS,
    PAGE_OFFSET_MASK = PAGE_RECORD_BYTES - 1,
    SLOTS_PER_TERM = 2,
    TERM_TABLE_BYTES = SLOTS_PER_TERM * sizeof(uint16_t) + sizeof(uint32_t)
};

typedef struct page_entry {
    uint32_t start;         /* Among the part's pages. */
    uint32_t terms_before;  /* In the earlier pages. */
    uint32_t first_term_at; /* Among the directory's texts. */
} page_entry;

/* A term, with what each lookup of it needs. */
typedef struct sought_term {
    slice text;
    uint64_t key, hash;
} sought_term;

/* Where a page lies. Making one reads only the directory. Zeroed has no terms. */
typedef struct term_page {
    const uint8_t *slots; /* NULL in version 1. */
    const uint8_t *offsets;
    uint32_t records, end; /* Among the part's pages. */
    uint32_t terms_before, terms;
} term_page;

static inline uint64_t term_hash(slice term) {
    return hash_bytes(term.data, term.size, 0);
}

/* The first 8 bytes, highest first. If two keys differ, they compare as their terms do. */
static inline uint64_t term_prefix_key(slice term) {
    uint64_t key = 0;
    for (size_t i = 0; i < MIN(term.size, sizeof key); i++)
        key |= (uint64_t)term.data[i] << (56 - 8 * i);
    return key;
}

static inline sought_term sought_term_of(slice text) {
    return (sought_term){text, term_prefix_key(text), term_hash(text)};
}

/* ---- The directory ---- */

static inline page_entry dictionary_entry(const text_part *part, uint32_t number) {
    page_entry entry;
    memcpy(&entry, part->entries + (size_t)number * sizeof entry, sizeof entry);
    return entry;
}

slice dictionary_first_term(const text_part *part, uint32_t number);
term_page dictionary_page(const text_part *part, uint32_t number);
/* The last page that starts no later than the term, or else the first. The part has pages. */
uint32_t dictionary_place(const text_part *part, slice term, uint64_t key);
/* The only page that may have the term, or one without terms if none may. */
STATUS dictionary_page_for(const text_part *part, const sought_term *term, term_page *out,
                           upw_error *err);
/* The page with the term at that place in byte order. */
term_page dictionary_page_at(const text_part *part, uint32_t place);

/* ---- Pages. All but the first call need the page to be ready. ---- */

/* What reading the page and its lists touches. */
static inline slice page_bytes(const text_part *part, const term_page *page) {
    size_t tables = page->slots ? (size_t)page->terms * TERM_TABLE_BYTES : 0;
    return slice_of(part->pages + page->records - tables,
                    tables + (page->end - page->records) + PACKED_PADDING);
}

static inline size_t page_home_slot(uint32_t terms, uint64_t hash) {
    return (size_t)((hash >> 32) * terms * SLOTS_PER_TERM >> 32);
}

/* Whether the slot may be that of a term with this hash. */
static inline bool slot_matches(uint16_t slot, uint64_t hash) {
    return (slot ^ (uint16_t)hash) >> PAGE_OFFSET_BITS == 0;
}

static inline slice page_term_of_record(const text_part *part, const term_page *page,
                                        uint32_t offset) {
    size_t size = offset < page->end ? part->pages[offset] : 0;
    return size && range_fits((uint64_t)offset + 1, size, page->end)
               ? slice_of(part->pages + offset + 1, size)
               : slice_of(part->pages, 0);
}

/* The page's terms are numbered from 0. */
static inline slice page_term(const text_part *part, const term_page *page, uint32_t index) {
    uint32_t offset = index < page->terms ? load_u32(page->offsets + (size_t)index * 4) : page->end;
    return page_term_of_record(part, page, offset);
}

/* How many of the page's terms are less than `term`. */
uint32_t page_terms_before(const text_part *part, const term_page *page, slice term);
/* The list of a term that page_term gave. */
STATUS page_list_of(const text_part *part, const term_page *page, slice term, posting_list *list,
                    upw_error *err);
/* The list is empty if the page lacks the term. */
STATUS page_find_term(const text_part *part, const term_page *page, const sought_term *term,
                      posting_list *list, upw_error *err);

/* ---- For a part that is all ready ---- */

/* The term at that place in byte order. */
slice text_part_term_at(const text_part *part, uint32_t place);
/* How many of its terms are less than `term`. */
uint32_t text_part_terms_before(const text_part *part, slice term);
/* The list of a term that any page gave. */
static inline STATUS part_list_of(const text_part *part, slice term, posting_list *list,
                                  upw_error *err) {
    return page_list_of(part, &(term_page){.end = part->header.page_bytes}, term, list, err);
}

#endif
