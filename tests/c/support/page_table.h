/* Lets a flat bitmap serve as a mask's dead rows. */
#ifndef UPW_TESTS_PAGE_TABLE_H
#define UPW_TESTS_PAGE_TABLE_H

#include "base/error.h"
#include "base/paged_bits.h"

typedef struct page_table {
    const uint64_t *pages[64];
} page_table;

/* Valid while both the table and the words are. */
static inline paged_bits page_table_over(page_table *t, const uint64_t *words, size_t rows) {
    ASSERT(bit_pages(rows) <= COUNT_OF(t->pages));
    for (size_t page = 0; page < bit_pages(rows); page++)
        t->pages[page] = words + page * BIT_PAGE_WORDS;
    return t->pages;
}

#endif
