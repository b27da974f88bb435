/* Tests of a column against constants, on its values as they are stored. */
#ifndef UPW_EXPR_SCAN_H
#define UPW_EXPR_SCAN_H

#include "base/flags.h"
#include "expr/sort_key.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* All set the bit of each row that passes, counting from `start`, which is a multiple of 8, and
 * leave the other bits below `count` alone. The bits of null rows and past `count` are arbitrary.
 */

/* For a type whose keys are ordinals. */
void scan_range(const field *f, const array *a, size_t start, size_t count, const key_range *range,
                uint64_t *hits);
/* For a type whose keys are bytes. It looks only at the `wanted` rows. */
void scan_byte_range(const array *a, size_t start, size_t count, const key_range *range,
                     const uint64_t *wanted, uint64_t *hits);
/* For TYPE_STRING and TYPE_BINARY. */
void scan_equal_bytes(const array *a, size_t start, size_t count, slice value, uint64_t *hits);

#endif
