/* qsort, for lists so long that the caller must be able to interrupt it. */
#ifndef UPW_BASE_SORT_H
#define UPW_BASE_SORT_H

#include "base/error.h"

enum { UNINTERRUPTED_SORT_ITEMS = 16384 };

/* After a failure the items mean nothing. */
STATUS sort_interruptibly(void *items, size_t count, size_t size,
                          int (*compare)(const void *, const void *), upw_error *err);

#endif
