/* One attempt at a request, on a connection that is kept for the next. */
#ifndef UPW_STORE_S3_HTTP_H
#define UPW_STORE_S3_HTTP_H

#include "base/env.h"
#include "store/s3/environment.h"
#include "store/settings.h"

typedef enum { HTTP_GET, HTTP_HEAD, HTTP_DELETE, HTTP_PUT, HTTP_POST } http_method;

/* Every object that we put names its request, which is how a writer recognises its own. */
#define STAMP_HEADER "x-amz-meta-upwell-put"
enum { HTTP_MOST_HEADERS = 16, HTTP_VALUE_BYTES = 160 };

typedef struct http_request {
    http_method method;
    const char *headers[HTTP_MOST_HEADERS]; /* "Name: value". NULL ones are skipped. */
    const slice *parts;                     /* The body. */
    size_t part_count;
    size_t max_reply_bytes; /* Default: 16 MiB. */
    bool direct;            /* It goes through no proxy, whatever the settings and variables say. */
    int64_t limit_ms;       /* For the whole exchange, if not 0. */
} http_request;

/* Borrows the line. NULL is skipped. */
void http_add_header(http_request *request, const char *line);

typedef struct http_reply {
    long status;
    bytes body;
    /* Headers. One that is missing, too long or not printable is empty. */
    char etag[HTTP_VALUE_BYTES], stamp[HTTP_VALUE_BYTES], region[HTTP_VALUE_BYTES],
        range[HTTP_VALUE_BYTES], date[HTTP_VALUE_BYTES], length[HTTP_VALUE_BYTES],
        retry_after[HTTP_VALUE_BYTES];
    bool sent;      /* Some of the request may have reached the server. */
    bool repeated;  /* libcurl found a kept connection dead, and sent it again on another. */
    bool transient; /* The failure may pass. */
    uint64_t bytes_sent;
} http_reply;

typedef struct http_pool http_pool;

STATUS http_pool_new(const storage_settings *settings, http_pool **out, upw_error *err);
void http_pool_free(http_pool *pool);
/* A forked child must leave the pool alone: its connections are the parent's too. */
STATUS http_pool_check_process(const http_pool *pool, upw_error *err);

/* Any whole reply is a success, whatever its status. `out` starts zeroed or from an earlier call,
 * and its body is the caller's to free even after a failure. With `may_stop` it can be
 * interrupted. */
STATUS http_exchange(http_pool *pool, const char *url, const http_request *request, bool may_stop,
                     http_reply *out, upw_error *err);
/* The time of the reply by the server's clock, to the second, or 0. */
int64_t http_reply_time_ns(const http_pool *pool, const http_reply *reply);

/* Appends the text with all but unreserved characters escaped, and a NUL outside `size`. */
STATUS url_append(bytes *url, const char *text, bool keep_slashes, upw_error *err);

#endif
