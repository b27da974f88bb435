#include "base/pages.h"

#include <stdint.h>
#include <sys/mman.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Older kernels refuse it, which does no harm. */
#endif

enum { ALIGNMENT = 4 << 10, MIN_POPULATED_BYTES = 32 << 10 };

static void advise_whole_units(void *memory, size_t size, size_t unit, int advice) {
    size_t skip = -(uintptr_t)memory % unit;
    if (size >= skip + unit) madvise((char *)memory + skip, (size - skip) / unit * unit, advice);
}

void populate_pages(void *memory, size_t size) {
    if (size >= MIN_POPULATED_BYTES)
        advise_whole_units(memory, size, ALIGNMENT, MADV_POPULATE_WRITE);
}

void ask_for_huge_pages(void *memory, size_t size) {
    advise_whole_units(memory, size, HUGE_PAGE_BYTES, MADV_HUGEPAGE);
}
