/* Binary values in text formats, as RFC 4648 writes them. */
#ifndef UPW_CLI_BASE64_H
#define UPW_CLI_BASE64_H

#include "support.h"

void base64_encode(span bytes, buffer *to);
/* Takes the URL-safe alphabet too, and does without padding. */
bool base64_decode(span text, buffer *to);

#endif
