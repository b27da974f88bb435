/* Jansson's values as text from our own allocator. */
#ifndef UPW_BASE_JSON_H
#define UPW_BASE_JSON_H

#include <jansson.h>

#include "base/mem.h"

/* A string. Bytes beyond ASCII become '?' in text that is not UTF-8. */
json_t *json_of_text(const char *text);
/* Takes ownership of `value`, whatever the outcome. NULL, which Jansson gives when it runs out of
 * memory, is UPW_NO_MEMORY. Free the text with mem_free. */
STATUS json_to_text(json_t *value, char **out, upw_error *err);

#endif
