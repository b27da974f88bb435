/* The little XML that S3 speaks: elements of known names, and text. */
#ifndef UPW_STORE_S3_XML_H
#define UPW_STORE_S3_XML_H

#include "store/store.h"

/* The content of the first whole element of that name, at any depth. Its `data` is NULL if there
 * is none. */
slice xml_find(slice within, const char *name);
/* Resolves entities, and ends the text with a NUL. False if it was cut to fit, or holds a NUL. */
bool xml_text(slice content, char *out, size_t room);

enum { S3_TOKEN_BYTES = 4096 };

/* Adds a page of ListObjectsV2, for that prefix and the delimiter "/". `token` leads to the next
 * page, and is empty after the last. UPW_IO if the page is malformed. */
STATUS s3_read_listing(slice page, const char *prefix, store_listing *out,
                       char token[S3_TOKEN_BYTES], upw_error *err);

#endif
