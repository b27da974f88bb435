/* Sorting, and searching what is sorted. */
#ifndef UPW_BASE_SORT_H
#define UPW_BASE_SORT_H

#include "base/error.h"

enum { UNINTERRUPTED_SORT_ITEMS = 16384 };

/* qsort, for lists so long that the caller must be able to interrupt it. After a failure the items
 * mean nothing. */
STATUS sort_interruptibly(void *items, size_t count, size_t size,
                          int (*compare)(const void *, const void *), upw_error *err);

/* The first place in ascending `numbers` that holds `number` or more. */
size_t sorted_position(const uint64_t *numbers, size_t count, uint64_t number);
/* Whether ascending `numbers` include `wanted`. They may be NULL if there are none. */
bool sorted_u64_contains(const uint64_t *numbers, size_t count, uint64_t wanted);

#endif
