/* Bodies of replies. */
#ifndef UPW_SERVER_REPLY_H
#define UPW_SERVER_REPLY_H

#include "request.h"

/* Takes over `value`, which may be NULL after a failure to build it. */
STATUS reply_json(request *r, json_t *value, upw_error *err);
STATUS reply_done(request *r, upw_error *err);
/* {"version": the base table's} */
STATUS reply_version(request *r, upw_error *err);

/* Takes over the cursor. A long result is left in it, and sent as the client reads. */
STATUS reply_cursor(request *r, upw_cursor *cursor, upw_error *err);
/* Adds some of the cursor's rows to the body. After the last the cursor is NULL. */
STATUS reply_more_rows(reply *to, upw_error *err);
void reply_free(reply *to);

/* For sizes that a client chooses: false rather than the end of the process without memory. */
bool buffer_try_add(buffer *to, span part);

#endif
