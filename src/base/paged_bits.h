/* A bit set that is read through a table of pages, so that several sets can share a page. */
#ifndef UPW_BASE_PAGED_BITS_H
#define UPW_BASE_PAGED_BITS_H

#include "base/bits.h"

enum { BIT_PAGE_WORDS = 1024, BIT_PAGE_BITS = 64 * BIT_PAGE_WORDS };

typedef const uint64_t *const *paged_bits;

static inline size_t bit_pages(size_t bits) {
    return (bits + BIT_PAGE_BITS - 1) / BIT_PAGE_BITS;
}

static inline uint64_t paged_word(paged_bits pages, size_t word) {
    return pages[word / BIT_PAGE_WORDS][word % BIT_PAGE_WORDS];
}

static inline bool paged_get(paged_bits pages, size_t i) {
    return paged_word(pages, i / 64) >> i % 64 & 1;
}

#endif
