/* Reads the XML of S3's and STS's replies, with expat. */
#ifndef UPW_STORE_S3_XML_H
#define UPW_STORE_S3_XML_H

#include "store/s3/http.h"
#include "store/store.h"

enum { S3_TOKEN_BYTES = 4096 };

/* Called at the end of each element. The root has depth 1. `text` is what follows its last tag. */
typedef upw_status element_visitor(void *context, int depth, const char *name, const char *text,
                                   upw_error *err);
/* UPW_IO, without a message, if the document is malformed or the visitor says so. */
STATUS xml_visit(slice document, element_visitor *visit, void *context, upw_error *err);

/* What matters in a reply's body, other than a listing. Text that is missing or too long is empty.
 */
typedef struct s3_summary {
    bool has_result;
    char code[128], message[1024]; /* Of an error. */
    char etag[HTTP_VALUE_BYTES];   /* Of a finished copy or upload. */
    char upload_id[S3_TOKEN_BYTES];
} s3_summary;

/* `result` names the element that sets `has_result`, or is NULL. A proxy may answer with HTML, and
 * a body may be cut short, so a malformed one is no error: it gives the elements that ended before
 * the fault. */
STATUS s3_read_summary(slice body, const char *result, s3_summary *out, upw_error *err);

/* Adds a page of ListObjectsV2, for that prefix and the delimiter "/". `token` leads to the next
 * page, and is empty after the last. UPW_IO if the page is malformed. */
STATUS s3_read_listing(slice page, const char *prefix, store_listing *out,
                       char token[S3_TOKEN_BYTES], upw_error *err);

#endif
