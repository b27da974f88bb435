/* Sending a request until a reply settles it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/interrupt.h"
#include "store/s3/auth/sign.h"
#include "store/s3/messages.h"
#include "store/s3/s3.h"

#define FIRST_PAUSE_NS (25 * NS_PER_MS)
#define MAX_PAUSE_NS (10 * NS_PER_SECOND)
#define NAP_NS (20 * NS_PER_MS)
enum { MAX_RENEWALS = 2 };

s3_account *s3_current_account(s3_store *s) {
    mutex_lock(&s->account_lock);
    s3_account *a = s3_account_ref(s->account);
    mutex_unlock(&s->account_lock);
    return a;
}

entry_key s3_cache_key(s3_store *s, const char *path, const char *etag, uint64_t size) {
    s3_account *a = s3_current_account(s);
    const char *facts[] = {a->endpoint ? a->endpoint : "", a->bucket, s->prefix, path, etag};
    entry_key key = {{size, ~size}};
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        for (size_t half = 0; half < COUNT_OF(key.hash); half++)
            key.hash[half] = hash_bytes(facts[i], strlen(facts[i]), key.hash[half]);
    s3_account_unref(a);
    return key;
}

void s3_reply_free(s3_reply *reply) {
    bytes_free(&reply->http.body);
    aws_keys_unref(reply->keys);
    reply->keys = NULL;
}

/* ---- Messages ---- */

static bool has_code(const s3_reply *reply, const char *code) {
    return strcmp(reply->summary.code, code) == 0;
}

/* The reply to a HEAD has no code. */
static bool refuses_keys(const s3_reply *reply) {
    const char *code = reply->summary.code;
    return reply->http.status == 403 ||
           (reply->http.status == 400 && (!*code || strstr(code, "Token")));
}

/* The first code is AWS's, and the second MinIO's. */
static bool was_damaged(const s3_reply *reply) {
    return reply->http.status == 400 &&
           (has_code(reply, "BadDigest") || has_code(reply, "XAmzContentChecksumMismatch"));
}

static bool refuses_checksum(const s3_reply *reply) {
    return *reply->checksum.text && !was_damaged(reply) &&
           strcasestr(reply->summary.message, "checksum");
}

bool s3_may_lack_protection(const s3_store *s, const s3_reply *reply) {
    return s->protection.encryption[0] || refuses_checksum(reply);
}

static bool is_elsewhere(const s3_account *a, const http_reply *r) {
    return (r->status == 301 || r->status == 307 || r->status == 400) && *r->region &&
           strcmp(r->region, a->region) != 0;
}

static upw_status describe_status(const s3_store *s, const s3_account *a, const s3_reply *reply,
                                  upw_error *err) {
    const http_reply *r = &reply->http;
    error_set(err, UPW_IO, "HTTP %ld", r->status);
    if (r->status == 200) error_append(err, " without a result");
    quote_server(&reply->summary, reply->keys, NULL, err);
    if (is_elsewhere(a, r)) {
        error_append(err, ". The bucket is in the region %s, not %s", r->region, a->region);
    } else if (refuses_checksum(reply)) {
        error_append(err, ". For a store without checksums, set checksum_algorithm=none");
    } else if (refuses_keys(reply) &&
               !(s->credentials && blame_clock(s->pool, r, &reply->summary, err))) {
        if (r->status == 403)
            error_append(err, " (check the credentials, and that they allow s3:ListBucket too)");
        if (s->credentials) credentials_explain(s->credentials, err);
    }
    return UPW_IO;
}

/* Completes the message of a failure. */
static upw_status fail_request(const s3_store *s, const s3_account *a, const s3_request *request,
                               const s3_reply *reply, upw_status code, upw_error *err) {
    error_prefix(err, "cannot %s %s/%s at %s", request->verb, s->base.uri, request->path,
                 a->endpoint ? a->endpoint : a->url);
    if (reply->in_doubt && request->http.method >= HTTP_PUT && code != UPW_CANCELLED)
        code = UPW_OUTCOME_UNKNOWN;
    if (err) err->code = code;
    return code;
}

upw_status s3_fail_status(s3_store *s, const s3_request *request, const s3_reply *reply,
                          upw_error *err) {
    const http_reply *r = &reply->http;
    s3_account *a = s3_current_account(s);
    upw_status rc;
    if (r->status == 404 && request->http.method <= HTTP_DELETE && !request->lists)
        rc = store_fail_missing(&s->base, request->path, err);
    else
        rc = fail_request(s, a, request, reply, describe_status(s, a, reply, err), err);
    s3_account_unref(a);
    return rc;
}

/* ---- Attempts ---- */

static void count_attempt(s3_store *s, const s3_request *request, const http_reply *r) {
    store_traffic *t = &s->traffic;
    _Atomic uint64_t *by_method[] = {&t->gets, &t->heads, &t->deletes, &t->puts, &t->puts};
    ++*(request->lists ? &t->lists : by_method[request->http.method]);
    t->bytes_read += r->body.size;
    t->bytes_written += r->bytes_sent;
}

/* A commit that is given up leaves its outcome unknown, so it is never interrupted. */
static bool may_stop(const s3_request *request) {
    return request->http.method <= HTTP_HEAD || request->is_bulk;
}

static upw_status attempt(s3_store *s, const s3_account *a, const s3_request *request,
                          s3_reply *reply, upw_error *err) {
    http_request http = request->http;
    http_reply *r = &reply->http;
    bytes url = {0}, signature = {0};
    upw_status rc;
    r->sent = r->repeated = r->transient = false;
    CHECK(bytes_format(&url, err, "%s/", a->url));
    if (!request->lists) {
        CHECK(url_append(&url, s->prefix, true, err));
        CHECK(url_append(&url, request->path, true, err));
    }
    if (request->query) CHECK(bytes_format(&url, err, "?%s", request->query));

    char checksum[128];
    if (*reply->checksum.text) {
        snprintf(checksum, sizeof checksum, "%s: %s", s->protection.checksum->header,
                 reply->checksum.text);
        http_add_header(&http, checksum);
    }
    for (size_t i = 0; request->creates && i < COUNT_OF(s->protection.encryption); i++)
        http_add_header(&http, s->protection.encryption[i]);
    if (http.method >= HTTP_PUT) http_add_header(&http, "Content-Type: application/octet-stream");
    /* The signature covers the checksum, so the body need not be hashed for it too. */
    http_add_header(&http, "x-amz-content-sha256: " UNSIGNED_PAYLOAD);
    if (reply->keys) {
        signing how = {reply->keys, "s3", a->region, UNSIGNED_PAYLOAD,
                       env_system()->wall_ns(env_system())};
        CHECK(aws_sign(&how, (const char *)url.data, &http, &signature, err));
    }
    rc = http_exchange(s->pool, (const char *)url.data, &http, may_stop(request), r, err);
    count_attempt(s, request, r);
done:
    bytes_free(&signature);
    bytes_free(&url);
    return rc;
}

static bool outcome_is_unknown(const s3_request *request, const s3_reply *reply) {
    const http_reply *r = &reply->http;
    if (r->status == 200 && request->result)
        return !reply->summary.has_result && !has_code(reply, "PreconditionFailed") &&
               !has_code(reply, "ConditionalRequestConflict");
    return r->status >= 500 && r->status != 501;
}

/* After a 409 an upload in parts cannot be completed, and must begin anew. */
static bool should_retry(const s3_request *request, const s3_reply *reply) {
    const http_reply *r = &reply->http;
    return r->status == 408 || r->status == 429 || was_damaged(reply) ||
           (r->status == 409 && request->http.method != HTTP_POST) ||
           (r->status == 400 && has_code(reply, "RequestTimeout"));
}

static bool follow_bucket(s3_store *s, const s3_account *used, const char *region) {
    s3_account *a;
    if (s3_account_move(used, region, &a, NULL) != UPW_OK) return false;
    mutex_lock(&s->account_lock);
    s3_account *replaced = s->account;
    s->account = a;
    mutex_unlock(&s->account_lock);
    s3_account_unref(replaced);
    return true;
}

/* Follows the bucket to its region, or replaces keys that were refused. Says whether the next
 * attempt would differ. */
static bool renew(s3_store *s, const s3_account *used, const s3_request *request,
                  const s3_reply *reply) {
    const http_reply *r = &reply->http;
    if (is_elsewhere(used, r)) return used->region_is_guess && follow_bucket(s, used, r->region);
    return s->credentials && refuses_keys(reply) &&
           credentials_replace(s->credentials, reply->keys, may_stop(request));
}

/* Between half and all of a span that doubles, or longer if the server asks. */
static int64_t choose_pause(s3_store *s, uint64_t retries, const http_reply *r) {
    int64_t span = MIN(FIRST_PAUSE_NS << MIN(retries, 16), MAX_PAUSE_NS);
    int64_t pause = span - (int64_t)(s->env->random(s->env) % (uint64_t)(span / 2));
    uint64_t asked_seconds = strtoull(r->retry_after, NULL, 10);
    return MAX(pause, (int64_t)MIN(asked_seconds, 10) * NS_PER_SECOND);
}

static upw_status pause_for(s3_store *s, const s3_request *request, int64_t ns, upw_error *err) {
    for (; ns > 0; ns -= NAP_NS) {
        if (may_stop(request) || request->http.method == HTTP_DELETE) TRY(interrupt_check(err));
        s->env->sleep_ns(s->env, MIN(ns, NAP_NS));
    }
    return UPW_OK;
}

/* One attempt. `*again` says whether its failure may pass. */
static upw_status try_once(s3_store *s, const s3_account *a, const s3_request *request,
                           s3_reply *reply, bool *again, upw_error *err) {
    http_reply *r = &reply->http;
    upw_status rc = attempt(s, a, request, reply, err);
    bool is_xml = request->result || r->status / 100 != 2;
    slice xml = is_xml ? bytes_slice(&r->body) : slice_of(NULL, 0);
    if (rc == UPW_OK) rc = s3_read_summary(xml, request->result, &reply->summary, err);
    bool broke = rc != UPW_OK ? r->sent : outcome_is_unknown(request, reply);
    reply->in_doubt |= broke || r->repeated;
    *again = rc != UPW_OK ? r->transient : broke || should_retry(request, reply);
    TRY(rc);
    if (*again) return describe_status(s, a, reply, err);
    if (r->status == 200 && request->result && has_code(reply, "PreconditionFailed"))
        r->status = 412;
    if (r->status == 200 && request->result && has_code(reply, "ConditionalRequestConflict"))
        r->status = 409;
    if (r->status == 404 && has_code(reply, "NoSuchBucket"))
        return FAIL(err, UPW_INVALID, "there is no bucket %s", a->bucket);
    return UPW_OK;
}

static upw_status take_keys(s3_store *s, const s3_request *request, s3_reply *reply,
                            upw_error *err) {
    if (!s->credentials) return UPW_OK;
    aws_keys_unref(reply->keys);
    reply->keys = NULL;
    return credentials_get(s->credentials, may_stop(request), &reply->keys, err);
}

/* Keys may take a while to come, so they are waited for before the table is confirmed. They are
 * then taken again, since confirming it may have replaced them. */
static upw_status prepare(s3_store *s, const s3_request *request, s3_reply *reply, upw_error *err) {
    TRY(take_keys(s, request, reply, err));
    if (request->unconfirmed) return UPW_OK;
    TRY(s3_confirm(&s->base, err));
    return take_keys(s, request, reply, err);
}

upw_status s3_send(s3_store *s, const s3_request *request, s3_reply *reply, upw_error *err) {
    *reply = (s3_reply){0};
    TRY(http_pool_check_process(s->pool, err));
    const http_request *http = &request->http;
    bool is_copy = request->result != NULL;
    if (s->protection.checksum && http->method == HTTP_PUT && !is_copy)
        reply->checksum = s->protection.checksum->compute(http->parts, http->part_count);
    int64_t deadline = s->env->steady_ns(s->env) + s->retry_timeout_ns;
    for (uint64_t retries = 0, renewals = 0;; s->traffic.retries++) {
        upw_status rc = prepare(s, request, reply, err);
        if (rc != UPW_OK && !(reply->in_doubt && request->http.method >= HTTP_PUT)) return rc;
        if (rc == UPW_CANCELLED && !may_stop(request)) rc = UPW_IO;
        s3_account *a = s3_current_account(s);
        bool again = false;
        if (rc == UPW_OK) rc = try_once(s, a, request, reply, &again, err);
        if (rc == UPW_OK) {
            again = renewals < MAX_RENEWALS && renew(s, a, request, reply);
            renewals += again;
        } else if (again) {
            int64_t pause_ns = choose_pause(s, retries, &reply->http);
            again = retries++ < s->max_retries && s->env->steady_ns(s->env) + pause_ns < deadline;
            if (!again && retries > 1) error_append(err, " (tried %" PRIu64 " times)", retries);
            if (again) again = (rc = pause_for(s, request, pause_ns, err)) == UPW_OK;
        }
        if (rc != UPW_OK && !again) rc = fail_request(s, a, request, reply, rc, err);
        s3_account_unref(a);
        if (!again) return rc;
    }
}

upw_status s3_call(s3_store *s, const s3_request *request, s3_reply *reply, upw_error *err) {
    TRY(s3_send(s, request, reply, err));
    return reply->http.status / 100 == 2 ? UPW_OK : s3_fail_status(s, request, reply, err);
}
