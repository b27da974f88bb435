/* Zero bytes that take no memory, for what lies under nulls. */
#ifndef UPW_ARROW_ZEROS_H
#define UPW_ARROW_ZEROS_H

#include "base/error.h"

enum { MAX_ZEROS_SHIFT = 38 };
#define MAX_ZEROS (UINT64_C(1) << MAX_ZEROS_SHIFT)

/* At least `size` zeros, which is at most MAX_ZEROS. They are read-only, aligned to 64, and last
 * as long as the process. Thread-safe. */
STATUS zeros_of(uint64_t size, const void **out, upw_error *err);

#endif
