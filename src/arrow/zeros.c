/* The system backs every page of a read-only anonymous mapping with the same page of zeros. So a
 * mapping costs only addresses, and one for each power of two serves the whole process. */
#include "arrow/zeros.h"

#include <stdatomic.h>
#include <sys/mman.h>

enum { FEW_ZEROS = 4096, MIN_MAPPED_SHIFT = 24 };

static _Alignas(64) const uint8_t few[FEW_ZEROS];
static void *_Atomic mappings[MAX_ZEROS_SHIFT + 1];

upw_status zeros_of(uint64_t size, const void **out, upw_error *err) {
    ASSERT(size <= MAX_ZEROS);
    *out = few;
    if (size <= FEW_ZEROS) return UPW_OK;
    unsigned shift = MIN_MAPPED_SHIFT;
    while (UINT64_C(1) << shift < size) shift++;
    if ((*out = mappings[shift])) return UPW_OK;
    size_t mapped = (size_t)1 << shift;
    void *made = mmap(NULL, mapped, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    void *rival = NULL;
    if (made == MAP_FAILED) return FAIL_MEMORY(err);
    if (!atomic_compare_exchange_strong(&mappings[shift], &rival, made)) munmap(made, mapped);
    *out = mappings[shift];
    return UPW_OK;
}
