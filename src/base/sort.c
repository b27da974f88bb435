/* Short runs go to qsort, and are then merged. */
#include "base/sort.h"

#include <stdlib.h>
#include <string.h>

#include "base/interrupt.h"
#include "base/mem.h"

enum { STEP_COST = 64 }; /* For interrupt_pace. */

upw_status sort_interruptibly(void *items, size_t count, size_t size,
                              int (*compare)(const void *, const void *), upw_error *err) {
    if (count <= UNINTERRUPTED_SORT_ITEMS) {
        if (count) qsort(items, count, size, compare);
        return UPW_OK;
    }
    size_t half = count / 2, work = 0;
    char *to = items, *right = to + half * size, *end = to + count * size;
    TRY(interrupt_check(err));
    TRY(sort_interruptibly(to, half, size, compare, err));
    TRY(sort_interruptibly(right, count - half, size, compare, err));
    char *copy = mem_dup(items, half * size), *left = copy;
    if (!copy) return FAIL_MEMORY(err);
    upw_status rc = UPW_OK;
    for (; left < copy + half * size && rc == UPW_OK; to += size) {
        char **from = right < end && compare(right, left) < 0 ? &right : &left;
        memcpy(to, *from, size);
        *from += size;
        rc = interrupt_pace(&work, STEP_COST, err);
    }
    mem_free(copy);
    return rc;
}

size_t sorted_position(const uint64_t *numbers, size_t count, uint64_t number) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (numbers[middle] < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool sorted_u64_contains(const uint64_t *numbers, size_t count, uint64_t wanted) {
    size_t at = sorted_position(numbers, count, wanted);
    return at < count && numbers[at] == wanted;
}
