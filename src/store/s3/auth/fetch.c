/* Getting keys from each kind of source. */
#include <ctype.h>

#include "base/interrupt.h"
#include "base/json.h"
#include "store/s3/auth/sign.h"
#include "store/s3/auth/source.h"
#include "store/s3/digest.h"
#include "store/s3/environment.h"
#include "store/s3/messages.h"

#define FIRST_PAUSE_NS (100 * NS_PER_MS)
#define ROLES_PATH "/latest/meta-data/iam/security-credentials/"
enum { MAX_REPLY_BYTES = 1 << 20 };

/* One fetch. Its texts are freed at its end. */
typedef struct fetcher {
    const key_source *source;
    http_pool *pool;
    aws_keys *signer; /* Or NULL. */
    bytes token, url, header, body;
    http_reply reply;
    s3_summary summary;
    upw_error *err;
} fetcher;

static const char *text_of(const bytes *b) {
    return (const char *)b->data;
}

/* ---- Requests ---- */

static upw_status send_once(fetcher *f, http_request request) {
    const key_source *s = f->source;
    request.max_reply_bytes = MAX_REPLY_BYTES;
    request.limit_ms = s->timeout_ms;
    /* A proxy would see the keys, or answer with those of its own machine. */
    request.direct =
        s->kind == SOURCE_CONTAINER || s->kind == SOURCE_INSTANCE || url_is_loopback(s->url);
    bytes lines = {0};
    upw_status rc;
    if (f->signer) {
        digest_text hash = sha256_in_hex(sha256_of(request.parts, request.part_count));
        signing how = {f->signer, "sts", s->region, hash.text, env_system()->wall_ns(env_system())};
        CHECK(aws_sign(&how, text_of(&f->url), &request, &lines, f->err));
    }
    CHECK(http_exchange(f->pool, text_of(&f->url), &request, true, &f->reply, f->err));
    if (f->reply.status == 200) goto done;
    CHECK(s3_read_summary(bytes_slice(&f->reply.body), NULL, &f->summary, f->err));
    rc = FAIL(f->err, UPW_IO, "HTTP %ld", f->reply.status);
    /* Only STS explains itself in XML. */
    if (s->kind == SOURCE_ROLE || s->kind == SOURCE_WEB_IDENTITY)
        quote_server(&f->summary, f->signer, text_of(&f->token), f->err);
    if (f->signer) blame_clock(f->pool, &f->reply, &f->summary, f->err);
    f->reply.transient = f->reply.status >= 500 || f->reply.status == 429 ||
                         strcmp(f->summary.code, "Throttling") == 0 ||
                         strcmp(f->summary.code, "IDPCommunicationError") == 0;
done:
    bytes_free(&lines);
    return rc;
}

/* Sends it to `f->url`. Only a 200 is a success. */
static upw_status call(fetcher *f, http_request request) {
    env *e = env_system();
    for (int64_t attempt = 1;; attempt++) {
        upw_status rc = send_once(f, request);
        if (rc != UPW_IO || !f->reply.transient || attempt >= f->source->attempts) return rc;
        int64_t span = FIRST_PAUSE_NS << MIN(attempt - 1, 3);
        e->sleep_ns(e, span - (int64_t)(e->random(e) % (uint64_t)(span / 2)));
        TRY(interrupt_check(f->err));
    }
}

/* ---- Tokens ---- */

/* Drops the line break that ends a file or a reply, and leaves a C string. */
static upw_status check_token(fetcher *f) {
    bytes *token = &f->token;
    while (token->size && isspace(token->data[token->size - 1])) token->size--;
    bool is_printable = token->size > 0;
    for (size_t i = 0; i < token->size; i++)
        is_printable &= token->data[i] >= ' ' && token->data[i] <= '~';
    if (is_printable) return bytes_append_zeros(token, 1, f->err);
    return FAIL(f->err, UPW_IO, "the token is empty, or is not one line of printable ASCII");
}

static upw_status take_token(fetcher *f, slice text) {
    f->token.size = 0;
    TRY(bytes_append(&f->token, text.data, text.size, f->err));
    return check_token(f);
}

/* The file is read at each fetch, since whoever provides it replaces it before it expires. */
static upw_status read_token(fetcher *f) {
    TRY(read_small_file(f->source->token_file, &f->token, f->err));
    return check_token(f);
}

static upw_status read_sso_token(fetcher *f) {
    upw_status rc = read_small_file(f->source->token_file, &f->token, f->err);
    if (rc == UPW_NOT_FOUND) return FAIL(f->err, UPW_IO, "there is no cached token");
    TRY(rc);
    json_t *cached = json_loadb(text_of(&f->token), f->token.size, 0, NULL);
    const char *token = json_string_value(json_object_get(cached, "accessToken"));
    int64_t end_ns =
        aws_time_ns(either(json_string_value(json_object_get(cached, "expiresAt")), ""));
    if (!token || !end_ns)
        rc = FAIL(f->err, UPW_IO, "%s is malformed", f->source->token_file);
    else if (end_ns <= env_system()->wall_ns(env_system()))
        rc = FAIL(f->err, UPW_IO, "the cached token has expired");
    else
        rc = take_token(f, slice_of_text(token));
    json_decref(cached);
    return rc;
}

/* ---- The sources ---- */

static upw_status ask_sts(fetcher *f) {
    const key_source *s = f->source;
    TRY(bytes_format(&f->body, f->err, "%s%s", s->form, s->base ? "" : "&WebIdentityToken="));
    if (s->base) {
        TRY(key_source_fetch(s->base, f->pool, &f->signer, f->err));
    } else {
        TRY(read_token(f));
        TRY(url_append(&f->body, text_of(&f->token), false, f->err));
    }
    TRY(bytes_format(&f->url, f->err, "%s/", s->url));
    slice body = bytes_slice(&f->body);
    return call(f, (http_request){
                       HTTP_POST, {"Content-Type: application/x-www-form-urlencoded"}, &body, 1});
}

static upw_status ask_portal(fetcher *f) {
    const key_source *s = f->source;
    TRY(bytes_format(&f->url, f->err, "%s/federation/credentials?%s", s->url, s->form));
    upw_status rc = read_sso_token(f);
    bool needs_login = rc == UPW_IO;
    if (rc == UPW_OK)
        rc = bytes_format(&f->header, f->err, "x-amz-sso_bearer_token: %s", text_of(&f->token));
    if (rc == UPW_OK) rc = call(f, (http_request){HTTP_GET, {text_of(&f->header)}});
    if (needs_login || f->reply.status == 401)
        error_append(f->err, ". Run: aws sso login --profile %.60s", s->profile);
    return rc;
}

static upw_status ask_container(fetcher *f) {
    const key_source *s = f->source;
    if (s->token_file || s->token) {
        TRY(s->token_file ? read_token(f) : take_token(f, slice_of_text(s->token)));
        TRY(bytes_format(&f->header, f->err, "Authorization: %s", text_of(&f->token)));
    }
    TRY(bytes_format(&f->url, f->err, "%s", s->url));
    return call(f, (http_request){HTTP_GET, {"Accept: application/json", text_of(&f->header)}});
}

/* IMDSv2: a PUT gives a session's token, with which one GET names the role and another gives its
 * keys. */
static upw_status ask_instance(fetcher *f) {
    TRY(bytes_format(&f->url, f->err, "%s/latest/api/token", f->source->url));
    upw_status rc =
        call(f, (http_request){HTTP_PUT, {"x-aws-ec2-metadata-token-ttl-seconds: 300"}});
    if (rc == UPW_IO && f->reply.sent && !f->reply.status)
        error_append(f->err, ". In a container, the instance's hop limit must be 2 or more");
    TRY(rc);
    TRY(take_token(f, bytes_slice(&f->reply.body)));
    TRY(bytes_format(&f->header, f->err, "x-aws-ec2-metadata-token: %s", text_of(&f->token)));
    http_request get = {HTTP_GET, {text_of(&f->header)}};
    f->url.size = 0;
    TRY(bytes_format(&f->url, f->err, "%s" ROLES_PATH, f->source->url));
    rc = call(f, get);
    if (f->reply.status == 404) return FAIL(f->err, UPW_IO, "the instance has no role");
    TRY(rc);
    TRY(bytes_append_zeros(&f->reply.body, 1, f->err));
    const char *role = text_of(&f->reply.body);
    size_t size = 0;
    while (isalnum((uint8_t)role[size]) || (role[size] && strchr("+=,.@_-", role[size]))) size++;
    if (!size || (role[size] && !isspace((uint8_t)role[size])))
        return FAIL(f->err, UPW_IO, "the reply is not the name of a role");
    TRY(bytes_format(&f->url, f->err, "%.*s", (int)size, role));
    return call(f, get);
}

static upw_status ask_process(fetcher *f) {
    return run_credential_process(f->source->command, &f->reply.body, f->err);
}

static upw_status read_files(const key_source *s, aws_keys **out, upw_error *err) {
    aws_profile p = {0};
    upw_status rc = aws_profile_read(s->files, s->profile, &p, err);
    aws_keys found = {.id = p.key, .secret = p.secret, .token = p.token};
    if (rc == UPW_OK) rc = aws_keys_new(found, "AWS's shared files", out, err);
    aws_profile_free(&p);
    return rc;
}

static const struct {
    const char *name;
    upw_status (*ask)(fetcher *f);
    keys_format format;
} services[] = {
    [SOURCE_WEB_IDENTITY] = {"STS, for a web identity,", ask_sts, KEYS_OF_STS},
    [SOURCE_ROLE] = {"STS, for a role,", ask_sts, KEYS_OF_STS},
    [SOURCE_SSO] = {"single sign-on", ask_portal, KEYS_OF_SSO},
    [SOURCE_PROCESS] = {"the credential_process", ask_process, KEYS_OF_PROCESS},
    [SOURCE_CONTAINER] = {"the container's agent", ask_container, KEYS_OF_METADATA},
    [SOURCE_INSTANCE] = {"the instance metadata service", ask_instance, KEYS_OF_METADATA},
};

/* A missing token file must not pass for a missing object, so nearly all becomes UPW_IO. */
static upw_status describe_failure(const key_source *s, upw_status rc, upw_error *err) {
    if (rc == UPW_NO_MEMORY || rc == UPW_CANCELLED) return rc;
    if (!err) return UPW_IO;
    const char *name = services[s->kind].name;
    if (s->url) {
        slice host = url_authority(s->url);
        error_prefix(err, "cannot get credentials from %s at %.*s", name, (int)host.size,
                     (const char *)host.data);
    } else {
        error_prefix(err, "cannot get credentials from %s of the profile \"%.60s\"", name,
                     s->profile);
    }
    if (!s->is_last_resort) return err->code = UPW_IO;
    upw_error cause = *err;
    rc = fail_without_keys(s->profile, err);
    error_append(err, " (%s)", cause.message);
    return rc;
}

upw_status key_source_fetch(const key_source *s, http_pool *pool, aws_keys **out, upw_error *err) {
    if (s->kind == SOURCE_FILES) return read_files(s, out, err);
    if (s->kind == SOURCE_FIXED) {
        *out = aws_keys_ref(s->keys);
        return UPW_OK;
    }
    fetcher f = {s, pool, .err = err};
    upw_status rc = services[s->kind].ask(&f);
    if (rc == UPW_OK)
        rc = aws_keys_parse(bytes_slice(&f.reply.body), services[s->kind].format, out, err);
    if (rc != UPW_OK) rc = describe_failure(s, rc, err);
    aws_keys_unref(f.signer);
    bytes *texts[] = {&f.token, &f.url, &f.header, &f.body, &f.reply.body};
    for (size_t i = 0; i < COUNT_OF(texts); i++) bytes_free(texts[i]);
    return rc;
}
