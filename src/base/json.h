/* Jansson's values as text from our own allocator. */
#ifndef UPW_BASE_JSON_H
#define UPW_BASE_JSON_H

#include <jansson.h>

#include "base/mem.h"

/* Takes over `value`, whatever the outcome. NULL, which Jansson gives when it runs out of memory,
 * is UPW_NO_MEMORY. Free the text with mem_free. */
STATUS json_to_text(json_t *value, char **out, upw_error *err);

#endif
