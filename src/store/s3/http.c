#include "store/s3/http.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "store/s3/channels.h"

enum { USUAL_REPLY_BYTES = 16 << 20, BUFFER_BYTES = 256 << 10 };
enum { MAX_ERROR_BYTES = 1 << 20, MAX_RESERVED_BYTES = 256 << 20 };

/* How often a transfer looks up to see whether it is interrupted. One that ends sooner never does.
 */
enum { POLL_MS = 50 };

struct http_pool {
    const libcurl *curl;
    channel_set *channels;
    pid_t process;
    char *proxy_url;
    long connect_timeout_ms;
    int64_t timeout_ns;
};

upw_status http_pool_new(const storage_settings *settings, http_pool **out, upw_error *err) {
    http_pool *p;
    TRY(NEW(p, 1, err));
    p->process = getpid();
    p->connect_timeout_ms = (long)settings->connect_timeout_ms;
    p->timeout_ns = (int64_t)settings->timeout_ms * NS_PER_MS;
    upw_status rc;
    CHECK(keep_text(&p->proxy_url, settings->proxy_url, err));
    CHECK(libcurl_load(&p->curl, err));
    CHECK(channel_set_get(p->curl, trust_settings_of(settings), &p->channels, err));
    *out = p;
    p = NULL;
done:
    http_pool_free(p);
    return rc;
}

upw_status http_pool_check_process(const http_pool *pool, upw_error *err) {
    if (pool->process == getpid()) return UPW_OK;
    return FAIL(err, UPW_CLOSED,
                "this handle was opened before a fork; open the table again in this process");
}

void http_pool_free(http_pool *pool) {
    if (!pool || http_pool_check_process(pool, NULL) != UPW_OK) return;
    channel_set_release(pool->channels);
    mem_free(pool->proxy_url);
    mem_free(pool);
}

/* ---- libcurl's callbacks ---- */

typedef struct transfer {
    const http_pool *pool;
    const http_request *request;
    http_reply *reply;
    size_t part, offset; /* How far the body has been read. */
    curl_off_t moved;
    int64_t moved_ns;
    upw_error problem; /* Why a callback ended it. */
} transfer;

static size_t give_body(char *to, size_t size, size_t count, void *context) {
    transfer *t = context;
    size_t room = size * count, given = 0;
    while (given < room && t->part < t->request->part_count) {
        slice part = t->request->parts[t->part];
        size_t taken = MIN(room - given, part.size - t->offset);
        if (taken) memcpy(to + given, part.data + t->offset, taken);
        given += taken;
        if ((t->offset += taken) == part.size) t->part++, t->offset = 0;
    }
    t->reply->bytes_sent += given;
    return given;
}

static int rewind_body(void *context, curl_off_t offset, int origin) {
    transfer *t = context;
    if (offset || origin != SEEK_SET) return CURL_SEEKFUNC_CANTSEEK;
    t->part = t->offset = 0;
    t->reply->repeated = true;
    return CURL_SEEKFUNC_OK;
}

static size_t take_body(char *from, size_t size, size_t count, void *context) {
    transfer *t = context;
    bytes *body = &t->reply->body;
    size_t most = t->request->max_reply_bytes ? t->request->max_reply_bytes : USUAL_REPLY_BYTES;
    most = MAX(most, MAX_ERROR_BYTES);
    size *= count;
    uint64_t promised = body->size ? 0 : strtoull(t->reply->length, NULL, 10);
    if (promised > most || !range_fits(body->size, size, most))
        error_set(&t->problem, UPW_LIMIT, "the reply is longer than %zu bytes", most);
    else if (bytes_reserve(body, MIN(promised, MAX_RESERVED_BYTES), &t->problem) == UPW_OK &&
             bytes_append(body, from, size, &t->problem) == UPW_OK)
        return size;
    return 0;
}

static size_t take_header(char *line, size_t size, size_t count, void *context) {
    http_reply *r = ((transfer *)context)->reply;
    const struct {
        const char *name;
        char *value;
    } wanted[] = {{"etag:", r->etag},
                  {STAMP_HEADER ":", r->stamp},
                  {"x-amz-bucket-region:", r->region},
                  {"content-range:", r->range},
                  {"content-length:", r->length},
                  {"retry-after:", r->retry_after},
                  {"date:", r->date}};
    size *= count;
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        size_t first = strlen(wanted[i].name), end = size;
        if (size < first || strncasecmp(line, wanted[i].name, first) != 0) continue;
        while (first < end && line[first] == ' ') first++;
        while (first < end && (uint8_t)line[end - 1] <= ' ') end--;
        bool usable = end - first < HTTP_VALUE_BYTES;
        for (size_t at = first; at < end; at++) usable &= line[at] >= ' ' && line[at] <= '~';
        snprintf(wanted[i].value, HTTP_VALUE_BYTES, "%.*s", usable ? (int)(end - first) : 0,
                 line + first);
    }
    return size;
}

/* libcurl calls this at least once a second. */
static int watch_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_put,
                          curl_off_t put) {
    (void)to_get, (void)to_put;
    transfer *t = context;
    int64_t now = env_system()->steady_ns(env_system());
    if (got + put != t->moved || !t->moved_ns) {
        t->moved = got + put;
        t->moved_ns = now;
    }
    int64_t still_ns = now - t->moved_ns;
    if (t->pool->timeout_ns && still_ns >= t->pool->timeout_ns) {
        error_set(&t->problem, UPW_IO, "nothing came for %.1f s", (double)still_ns / 1e9);
        t->reply->transient = true;
        return 1;
    }
    return 0;
}

static int close_on_exec(void *context, curl_socket_t socket, curlsocktype purpose) {
    (void)context, (void)purpose;
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    return CURL_SOCKOPT_OK;
}

/* ---- An exchange ---- */

void http_add_header(http_request *request, const char *line) {
    size_t at = 0;
    while (at < HTTP_MOST_HEADERS && request->headers[at]) at++;
    ASSERT(at < HTTP_MOST_HEADERS);
    request->headers[at] = line;
}

static upw_status list_headers(const libcurl *curl, const http_request *r, struct curl_slist **list,
                               upw_error *err) {
    for (size_t i = 0; i < HTTP_MOST_HEADERS; i++) {
        if (!r->headers[i]) continue;
        struct curl_slist *longer = curl->slist_append(*list, r->headers[i]);
        if (!longer) return FAIL_MEMORY(err);
        *list = longer;
    }
    return UPW_OK;
}

#define SET(option, value) (code = code ? code : p->curl->easy_setopt(h, CURLOPT_##option, value))

static CURLcode set_connection(const http_pool *p, CURL *h, const http_request *r) {
    CURLcode code = CURLE_OK;
    SET(NOSIGNAL, 1L);
    SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET(USERAGENT, "upwell");
    SET(PATH_AS_IS, 1L);
    SET(TCP_KEEPALIVE, 1L);
    SET(SOCKOPTFUNCTION, close_on_exec);
    SET(CONNECTTIMEOUT_MS, p->connect_timeout_ms);
    /* Otherwise a large put waits a round trip for leave to send its body. */
    SET(EXPECT_100_TIMEOUT_MS, 0L);
    SET(TIMEOUT_MS, (long)r->limit_ms);
    if (r->direct || p->proxy_url) SET(PROXY, r->direct ? "" : p->proxy_url);
    return code;
}

static CURLcode set_transfer(CURL *h, const char *url, struct curl_slist *headers, transfer *t) {
    const http_pool *p = t->pool;
    const http_request *r = t->request;
    CURLcode code = CURLE_OK;
    SET(URL, url);
    SET(HTTPHEADER, headers);
    SET(WRITEFUNCTION, take_body), SET(WRITEDATA, t);
    SET(HEADERFUNCTION, take_header), SET(HEADERDATA, t);
    SET(XFERINFOFUNCTION, watch_progress), SET(XFERINFODATA, t), SET(NOPROGRESS, 0L);
    if (r->method == HTTP_GET) SET(BUFFERSIZE, (long)BUFFER_BYTES);
    if (r->method == HTTP_HEAD) SET(NOBODY, 1L);
    if (r->method == HTTP_DELETE) SET(CUSTOMREQUEST, "DELETE");
    if (r->method == HTTP_PUT) SET(CUSTOMREQUEST, "PUT");
    if (r->method < HTTP_PUT) return code;
    curl_off_t size = 0;
    for (size_t i = 0; i < r->part_count; i++) size += (curl_off_t)r->parts[i].size;
    /* CURLOPT_UPLOAD would add "Expect: 100-continue" to even the smallest. */
    SET(POST, 1L), SET(POSTFIELDSIZE_LARGE, size);
    SET(READFUNCTION, give_body), SET(READDATA, t);
    return SET(SEEKFUNCTION, rewind_body), SET(SEEKDATA, t);
}

static bool may_pass(CURLcode code) {
    switch (code) {
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_SEND_FAIL_REWIND:
    case CURLE_RECV_ERROR:
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
    case CURLE_WEIRD_SERVER_REPLY: return true;
    default: return false;
    }
}

/* CURLE_PEER_FAILED_VERIFICATION, which before libcurl 7.62 was two codes under other names. */
static bool is_untrusted(CURLcode code) {
    return (int)code == 60 || (int)code == 51;
}

/* libcurl's fuller messages are left out, as they may quote a proxy's password. */
static upw_status explain(CURL *h, CURLcode code, transfer *t, upw_error *err) {
    const libcurl *curl = t->pool->curl;
    long request_bytes = 1;
    curl->easy_getinfo(h, CURLINFO_REQUEST_SIZE, &request_bytes);
    t->reply->sent = request_bytes || t->reply->bytes_sent || code == CURLE_SEND_ERROR;
    if (t->problem.code != UPW_OK) return error_copy(err, &t->problem);
    if (code == CURLE_OUT_OF_MEMORY) return FAIL_MEMORY(err);
    t->reply->transient = may_pass(code);
    return FAIL(err, UPW_IO, "%s%s", curl->easy_strerror(code),
                is_untrusted(code) ? ". The storage option ca_file names the authority to trust"
                                   : "");
}

/* Where there is no socket yet, as while a name is resolved, multi_wait returns at once. */
static CURLMcode await_activity(const libcurl *curl, CURLM *multi) {
    if (curl->multi_poll) return curl->multi_poll(multi, NULL, 0, POLL_MS, NULL);
    int ready = 0;
    CURLMcode code = curl->multi_wait(multi, NULL, 0, POLL_MS, &ready);
    if (!ready) env_system()->sleep_ns(env_system(), NS_PER_MS / 4);
    return code;
}

static CURLcode await_transfer(CURLM *multi, transfer *t, bool may_stop) {
    const libcurl *curl = t->pool->curl;
    env *clock = env_system();
    int64_t ask_from_ns = clock->steady_ns(clock) + POLL_MS * NS_PER_MS / 4 * 3;
    for (int running; curl->multi_perform(multi, &running) == CURLM_OK;) {
        const CURLMsg *ended = curl->multi_info_read(multi, &running);
        if (ended) return ended->data.result;
        if (may_stop && clock->steady_ns(clock) >= ask_from_ns &&
            interrupt_check(&t->problem) != UPW_OK)
            return CURLE_ABORTED_BY_CALLBACK;
        if (await_activity(curl, multi) != CURLM_OK) break;
    }
    return CURLE_OUT_OF_MEMORY;
}

static CURLcode perform(channel c, transfer *t, bool may_stop) {
    const libcurl *curl = t->pool->curl;
    if (curl->multi_add_handle(c.multi, c.easy) != CURLM_OK) return CURLE_OUT_OF_MEMORY;
    CURLcode code = await_transfer(c.multi, t, may_stop);
    curl->multi_remove_handle(c.multi, c.easy);
    return code;
}

upw_status http_exchange(http_pool *pool, const char *url, const http_request *request,
                         bool may_stop, http_reply *out, upw_error *err) {
    *out = (http_reply){.body = {out->body.data, 0, out->body.capacity}};
    channel c;
    TRY(channel_take(pool->channels, &c, err));
    CURL *h = c.easy;
    transfer t = {pool, request, out};
    struct curl_slist *headers = NULL;
    upw_status rc;
    CHECK(list_headers(pool->curl, request, &headers, err));
    trust_store *trust = channel_set_trust(pool->channels);
    bool may_widen = trust_is_partial(trust);
    CURLcode code = trust_apply(trust, h);
    if (code == CURLE_OK) code = set_connection(pool, h, request);
    if (code == CURLE_OK) code = set_transfer(h, url, headers, &t);
    if (code == CURLE_OK) code = perform(c, &t, may_stop);
    if (is_untrusted(code) && may_widen) {
        trust_widen(trust);
        code = perform(c, &t, may_stop);
    }
    if (code != CURLE_OK) CHECK(explain(h, code, &t, err));
    out->sent = true;
    pool->curl->easy_getinfo(h, CURLINFO_RESPONSE_CODE, &out->status);
done:
    channel_return(pool->channels, c);
    pool->curl->slist_free_all(headers);
    return rc;
}

int64_t http_reply_time_ns(const http_pool *pool, const http_reply *reply) {
    int64_t seconds = pool->curl->getdate(reply->date, NULL);
    return seconds > 0 && seconds < INT64_MAX / 4 / NS_PER_SECOND ? seconds * NS_PER_SECOND : 0;
}

upw_status url_append(bytes *url, const char *text, bool keep_slashes, upw_error *err) {
    TRY(bytes_reserve(url, 3 * strlen(text) + 1, err));
    char *to = (char *)url->data + url->size;
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        bool alphanumeric = (unsigned)((*at | 0x20) - 'a') < 26 || (unsigned)(*at - '0') < 10;
        if (alphanumeric || strchr("-._~", *at) || (keep_slashes && *at == '/'))
            *to++ = (char)*at;
        else
            to += snprintf(to, 4, "%%%02X", *at);
    }
    *to = '\0';
    url->size = (size_t)(to - (char *)url->data);
    return UPW_OK;
}
