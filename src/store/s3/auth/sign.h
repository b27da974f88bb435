/* AWS's Signature Version 4. libcurl can sign too, but only recent releases do so correctly. */
#ifndef UPW_STORE_S3_AUTH_SIGN_H
#define UPW_STORE_S3_AUTH_SIGN_H

#include "store/s3/auth/keys.h"
#include "store/s3/http.h"

typedef struct signing {
    const aws_keys *keys;
    const char *service, *region;
    const char *payload; /* The body's SHA-256 in hex, or UNSIGNED_PAYLOAD. */
    int64_t time_ns;
} signing;

#define UNSIGNED_PAYLOAD "UNSIGNED-PAYLOAD"

/* Signs all of the request's headers, whose names must differ, and adds up to four: Host,
 * x-amz-date, x-amz-security-token and Authorization. Their text is in `lines`, which starts empty
 * and is the caller's to free whatever the outcome.
 *
 * The URL is signed as it is. So it must have a path, be escaped as url_append does it, and have
 * its query's keys in order, each with an equals sign. */
STATUS aws_sign(const signing *how, const char *url, http_request *request, bytes *lines,
                upw_error *err);

#endif
