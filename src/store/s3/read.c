/* Whole objects, and listings. */
#include <stdlib.h>

#include "store/s3/s3.h"
#include "store/s3/xml.h"

#define MAX_WHOLE_BYTES (UINT64_C(5) << 30)
#define TOLERATED_SKEW_NS (5 * NS_PER_SECOND)
enum { MAX_PAGES = 100000 };

upw_status s3_get(store *base, const char *path, buffer **out, upw_error *err) {
    s3_request request = {{HTTP_GET, .max_reply_bytes = MAX_WHOLE_BYTES}, "read", path};
    s3_reply reply;
    upw_status rc;
    CHECK(s3_call((s3_store *)base, &request, &reply, err));
    CHECK(s3_note_etag((s3_store *)base, path, reply.http.etag, err));
    CHECK(bytes_reserve(&reply.http.body, 0, err));
    *out = bytes_finish(&reply.http.body);
done:
    s3_reply_free(&reply);
    return rc;
}

upw_status s3_exists(store *base, const char *path, bool *out, upw_error *err) {
    s3_store *s = (s3_store *)base;
    *out = false;
    if (s->dropped) return UPW_OK;
    s3_reply reply;
    upw_status rc =
        s3_call(s, &(s3_request){{HTTP_HEAD}, "look for", path, .unconfirmed = true}, &reply, err);
    if (rc == UPW_OK) rc = s3_note_etag(s, path, reply.http.etag, err);
    s3_reply_free(&reply);
    *out = rc == UPW_OK;
    return rc == UPW_NOT_FOUND ? UPW_OK : rc;
}

/* Callers hold files' times against their own clock, which may differ from the server's. */
static void correct_times(s3_store *s, const http_reply *reply, store_listing *out, size_t first) {
    int64_t theirs = http_reply_time_ns(s->pool, reply), skew = s->env->wall_ns(s->env) - theirs;
    if (!theirs || llabs(skew) < TOLERATED_SKEW_NS) return;
    for (size_t i = first; i < out->count; i++)
        if (out->at[i].modified_ns) out->at[i].modified_ns += skew;
}

static upw_status list_page(s3_store *s, const char *directory, const char *prefix,
                            char token[S3_TOKEN_BYTES], store_listing *out, upw_error *err) {
    bytes query = {0};
    s3_reply reply = {0};
    size_t first = out->count;
    upw_status rc;
    if (*token) {
        CHECK(bytes_format(&query, err, "continuation-token="));
        CHECK(url_append(&query, token, false, err));
    }
    CHECK(bytes_format(
        &query, err, "%sdelimiter=%%2F&encoding-type=url&list-type=2&prefix=", *token ? "&" : ""));
    CHECK(url_append(&query, prefix, false, err));
    s3_request request = {{HTTP_GET},    "list",
                          directory,     (const char *)query.data,
                          .lists = true, .result = "ListBucketResult"};
    CHECK(s3_call(s, &request, &reply, err));
    rc = s3_read_listing(bytes_slice(&reply.http.body), prefix, out, token, err);
    if (rc == UPW_IO) error_prefix(err, "cannot list %s/%s", s->base.uri, directory);
    correct_times(s, &reply.http, out, first);
done:
    s3_reply_free(&reply);
    bytes_free(&query);
    return rc;
}

upw_status s3_list(store *base, const char *directory, unsigned flags, store_listing *out,
                   upw_error *err) {
    (void)flags; /* The details cost nothing. */
    s3_store *s = (s3_store *)base;
    char *prefix = mem_format("%s%s%s", s->prefix, directory, *directory ? "/" : "");
    if (!prefix) return FAIL_MEMORY(err);
    char token[S3_TOKEN_BYTES] = "", sent[S3_TOKEN_BYTES];
    upw_status rc = UPW_OK;
    for (size_t page = 0; rc == UPW_OK && (!page || *token); page++) {
        memcpy(sent, token, sizeof sent);
        rc = list_page(s, directory, prefix, token, out, err);
        if (rc == UPW_OK && *token && (page == MAX_PAGES || strcmp(sent, token) == 0))
            rc = FAIL(err, UPW_IO, "the listing of %s/%s does not end", base->uri, directory);
    }
    mem_free(prefix);
    return rc;
}
