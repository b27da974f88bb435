/* Advice to the kernel about memory that is already allocated. It changes only speed. */
#ifndef UPW_BASE_PAGES_H
#define UPW_BASE_PAGES_H

#include <stddef.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

/* For memory that is about to be filled: one call costs much less than a fault for each page. */
void populate_pages(void *memory, size_t size);
/* For memory that will be read at random, which with small pages mostly waits for the TLB. */
void ask_for_huge_pages(void *memory, size_t size);

#endif
