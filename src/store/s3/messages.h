/* What a server's refusal adds to an error's message. */
#ifndef UPW_STORE_S3_MESSAGES_H
#define UPW_STORE_S3_MESSAGES_H

#include "store/s3/auth/keys.h"
#include "store/s3/xml.h"

/* Appends the reply's code and message. A server may quote the request, and its words may reach a
 * terminal, so the keys, `token` and control characters are hidden. Either may be NULL. */
void quote_server(const s3_summary *summary, const aws_keys *keys, const char *token,
                  upw_error *err);

/* Whether a signed request was refused for the time that it bore. If so, it appends how far this
 * machine's clock is out. */
bool blame_clock(const http_pool *pool, const http_reply *reply, const s3_summary *summary,
                 upw_error *err);

#endif
