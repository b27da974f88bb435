/* qsort, for arrays that may be too long to sort without noticing an interrupt. */
#ifndef UPW_EXPR_SORTING_H
#define UPW_EXPR_SORTING_H

#include "base/error.h"

/* After a failure the items are in no order, and some may be repeated in place of others. */
STATUS sort_interruptibly(void *items, size_t count, size_t size,
                          int (*compare)(const void *, const void *), upw_error *err);

#endif
