/* Reads and writes the public structs that start with their size. */
#ifndef UPW_API_OPTIONS_H
#define UPW_API_OPTIONS_H

#include "base/error.h"

/* Copies a caller's struct, or NULL, into a whole one of this release. What a shorter one lacks is
 * zero. A longer one is refused unless its unknown tail is zero. */
STATUS options_read(const void *given, void *into, size_t size, const char *name, upw_error *err);
#define OPTIONS_READ(given, into, err) options_read(given, &(into), sizeof(into), #given, err)

/* Fills in as much of a caller's struct as it has room for. `given` may be NULL. */
void result_write(void *given, const void *from, size_t size);

#endif
