/* JSON that the public calls hand out. Jansson gives NULL when memory runs out, and passes it on
 * through json_pack, so a document is checked just once, at the end. */
#ifndef UPW_API_JSON_OUTPUT_H
#define UPW_API_JSON_OUTPUT_H

#include "base/json.h"

/* Both take ownership of `value`, which may be NULL. */
STATUS json_push(json_t *list, json_t *value, upw_error *err);
STATUS json_hand_out(json_t *value, char **out, upw_error *err);

#endif
