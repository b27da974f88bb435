/* A merge sort whose short runs go to qsort. */
#include "expr/sorting.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "base/interrupt.h"

enum { RUN_ITEMS = 1 << 14 };

upw_status sort_interruptibly(void *items, size_t count, size_t size,
                              int (*compare)(const void *, const void *), upw_error *err) {
    if (count <= RUN_ITEMS) {
        if (count > 1) qsort(items, count, size, compare);
        return UPW_OK;
    }
    size_t half = count / 2;
    uint8_t *to = items, *right = to + half * size, *right_end = to + count * size;
    TRY(sort_interruptibly(to, half, size, compare, err));
    TRY(sort_interruptibly(right, count - half, size, compare, err));
    uint8_t *copy = mem_dup(to, half * size);
    if (!copy) return FAIL_MEMORY(err);
    upw_status rc = UPW_OK;
    uint8_t *left = copy, *left_end = copy + half * size;
    for (size_t merged = 0; left < left_end; merged++, to += size) {
        if (merged % RUN_ITEMS == 0) CHECK(interrupt_check(err));
        uint8_t **next = right < right_end && compare(right, left) < 0 ? &right : &left;
        memcpy(to, *next, size);
        *next += size;
    }
done:
    mem_free(copy);
    return rc;
}
