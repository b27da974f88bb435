#include "store/s3/account.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "store/s3/profile.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
enum { MAX_FILE_BYTES = 1 << 20, MAX_VALUE_BYTES = 16 << 10, MAX_NAME_BYTES = 255 };

const char *env_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *either(const char *first, const char *second) {
    return first ? first : second;
}

bool is_header_text(const char *text) {
    size_t size = 0;
    while (text[size] > ' ' && text[size] <= '~') size++;
    return !text[size] && size <= MAX_VALUE_BYTES;
}

static bool is_name(const char *text) {
    size_t size = strspn(text, NAME_LETTERS);
    return isalnum((uint8_t)*text) && size <= MAX_NAME_BYTES && !text[size];
}

static upw_status keep(char **to, const char *text, upw_error *err) {
    return text ? STRDUP(*to, text, err) : UPW_OK;
}

/* ---- The shared files ---- */

/* Leaves `out` empty if there is no such file. */
static upw_status read_shared_file(const char *named_by, const char *usual_name, bytes *out,
                                   upw_error *err) {
    char usual[PATH_MAX], chunk[4096];
    snprintf(usual, sizeof usual, "%s/.aws/%s", either(env_variable("HOME"), ""), usual_name);
    const char *path = either(env_variable(named_by), usual);
    FILE *file = fopen(path, "re");
    if (!file && (errno == ENOENT || errno == ENOTDIR || (errno == EACCES && path == usual)))
        return UPW_OK;
    upw_status rc = UPW_OK;
    for (size_t got; file && rc == UPW_OK && (got = fread(chunk, 1, sizeof chunk, file));)
        rc = out->size < MAX_FILE_BYTES ? bytes_append(out, chunk, got, err)
                                        : FAIL(err, UPW_LIMIT, "%s is larger than 1 MiB", path);
    if (!file || ferror(file))
        rc = FAIL(err, UPW_IO, "cannot read %s: %s", path, strerror_r(errno, chunk, sizeof chunk));
    if (file) fclose(file);
    return rc;
}

/* The credentials file comes second, so its values win. */
static upw_status profile_read(const char *name, aws_profile *p, upw_error *err) {
    static const char *const files[][2] = {{"AWS_CONFIG_FILE", "config"},
                                           {"AWS_SHARED_CREDENTIALS_FILE", "credentials"}};
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < COUNT_OF(files) && rc == UPW_OK; i++) {
        bytes text = {0};
        rc = read_shared_file(files[i][0], files[i][1], &text, err);
        if (rc == UPW_OK && (rc = aws_profile_parse(bytes_slice(&text), name, p, err)) != UPW_OK)
            error_prefix(err, "AWS's %s file", files[i][1]);
        bytes_free(&text);
    }
    return rc;
}

/* ---- Credentials ---- */

static upw_status take_credentials(s3_account *a, const char *key, const char *secret,
                                   const char *token, const char *source, upw_error *err) {
    if (!key || !secret)
        return FAIL(err, UPW_INVALID, "the S3 credentials in %s lack the %s", source,
                    key ? "secret access key" : "access key id");
    if (!is_header_text(key) || (token && !is_header_text(token)))
        return FAIL(err, UPW_INVALID,
                    "the access key id or session token in %s is longer than 16 KiB, or has a "
                    "space or a character that is not printable ASCII",
                    source);
    TRY(keep(&a->key, key, err));
    TRY(keep(&a->secret, secret, err));
    return keep(&a->token, token, err);
}

static upw_status take_profile(s3_account *a, const char *name, const aws_profile *p,
                               upw_error *err) {
    if (!p->key && !p->secret)
        return FAIL(err, UPW_INVALID,
                    "there are no S3 credentials: give the storage options access_key_id and "
                    "secret_access_key, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put "
                    "keys under the profile \"%.60s\" in ~/.aws/credentials. Roles and single "
                    "sign-on are not read. A public bucket takes skip_signature=true",
                    name);
    TRY(keep(&a->profile, name, err));
    return take_credentials(a, p->key, p->secret, p->token, "the shared credentials file", err);
}

/* A key, its secret and its token always come from one source. */
static upw_status find_credentials(s3_account *a, const storage_settings *s, const char *name,
                                   const aws_profile *p, upw_error *err) {
    if (s->skip_signature) return UPW_OK;
    if (s->access_key_id || s->secret_access_key || s->session_token)
        return take_credentials(a, s->access_key_id, s->secret_access_key, s->session_token,
                                "the storage options", err);
    const char *key = env_variable("AWS_ACCESS_KEY_ID"),
               *secret = env_variable("AWS_SECRET_ACCESS_KEY");
    if (s->profile || !(key || secret)) return take_profile(a, name, p, err);
    return take_credentials(a, key, secret, env_variable("AWS_SESSION_TOKEN"), "the environment",
                            err);
}

/* ---- The address ---- */

static bool is_loopback(const char *authority) {
    char host[32];
    struct in_addr address;
    snprintf(host, sizeof host, "%.*s", (int)strcspn(authority, ":/"), authority);
    if (inet_pton(AF_INET, host, &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
    return strcasecmp(host, "localhost") == 0 || strncmp(authority, "[::1]", 5) == 0;
}

static bool is_set(int8_t setting, const char *name, bool usually) {
    if (setting < 0 && env_variable(name)) setting = truth_of_word(env_variable(name));
    return setting < 0 ? usually : setting;
}

/* One that is refused may hold a password, so it is not shown. */
static upw_status take_endpoint(s3_account *a, const char *url, int8_t allow_http, upw_error *err) {
    bool plain = strncmp(url, "http://", 7) == 0;
    const char *host = plain ? url + 7 : strncmp(url, "https://", 8) == 0 ? url + 8 : "";
    if (!*host || *host == '/' || host[strspn(host, NAME_LETTERS ":[]/~")] || !is_header_text(url))
        return FAIL(err, UPW_INVALID,
                    "the S3 endpoint must look like https://HOST or https://HOST:PORT, with no "
                    "user name, password or query");
    if (plain && !is_set(allow_http, "AWS_ALLOW_HTTP", is_loopback(host)))
        return FAIL(err, UPW_INVALID,
                    "the S3 endpoint %s is not encrypted; to use it, set allow_http=true", url);
    TRY(STRDUP(a->endpoint, url, err));
    for (size_t size = strlen(url); a->endpoint[size - 1] == '/';) a->endpoint[--size] = '\0';
    return UPW_OK;
}

static char *bucket_url(const s3_account *a) {
    if (!a->endpoint) {
        const char *domain = strncmp(a->region, "cn-", 3) ? "amazonaws.com" : "amazonaws.com.cn";
        return a->virtual_hosted ? mem_format("https://%s.s3.%s.%s", a->bucket, a->region, domain)
                                 : mem_format("https://s3.%s.%s/%s", a->region, domain, a->bucket);
    }
    if (!a->virtual_hosted) return mem_format("%s/%s", a->endpoint, a->bucket);
    const char *host = strstr(a->endpoint, "://") + 3;
    size_t size = strlen(a->bucket);
    /* LanceDB wants the bucket in the endpoint already. */
    if (strncmp(host, a->bucket, size) == 0 && host[size] == '.') return mem_strdup(a->endpoint);
    return mem_format("%.*s%s.%s", (int)(host - a->endpoint), a->endpoint, a->bucket, host);
}

static upw_status take_region(s3_account *a, const char *region, upw_error *err) {
    if (!is_name(region) || strchr(region, '.'))
        return FAIL(err, UPW_INVALID, "an S3 region has only letters, digits and dashes");
    TRY(STRDUP(a->region, region, err));
    return (a->url = bucket_url(a)) ? UPW_OK : FAIL_MEMORY(err);
}

static upw_status take_bucket(s3_account *a, slice bucket, upw_error *err) {
    if (!(a->bucket = mem_strndup((const char *)bucket.data, bucket.size))) return FAIL_MEMORY(err);
    if (!is_name(a->bucket))
        return FAIL(err, UPW_INVALID,
                    "write s3://BUCKET/PATH, where BUCKET has only letters, digits, dots and "
                    "dashes. Credentials go in the storage options");
    if (bucket.size > 6 && strcmp(a->bucket + bucket.size - 6, "--x-s3") == 0)
        return FAIL(err, UPW_UNSUPPORTED,
                    "%s is a directory bucket (S3 Express), which is not supported", a->bucket);
    return UPW_OK;
}

static upw_status find_address(s3_account *a, const storage_settings *s, const aws_profile *p,
                               upw_error *err) {
    const char *endpoint =
        either(either(s->endpoint, env_variable("AWS_ENDPOINT_URL_S3")),
               either(either(env_variable("AWS_ENDPOINT_URL"), env_variable("AWS_ENDPOINT")),
                      p->endpoint));
    if (endpoint) TRY(take_endpoint(a, endpoint, s->allow_http, err));
    /* AWS's certificate covers one label before its own name. */
    bool is_label = !strpbrk(a->bucket, "._ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    a->virtual_hosted =
        is_set(s->virtual_hosted, "AWS_VIRTUAL_HOSTED_STYLE_REQUEST", !endpoint && is_label);
    const char *region = either(either(s->region, env_variable("AWS_REGION")),
                                either(env_variable("AWS_DEFAULT_REGION"), p->region));
    a->region_is_guess = !s->region;
    return take_region(a, either(region, "us-east-1"), err);
}

/* ---- Accounts ---- */

static upw_status hand_over(upw_status rc, s3_account *a, aws_profile *p, s3_account **out) {
    aws_profile_free(p);
    if (rc == UPW_OK)
        *out = a;
    else
        s3_account_unref(a);
    return rc;
}

upw_status s3_account_new(slice bucket, const storage_settings *settings, s3_account **out,
                          upw_error *err) {
    s3_account *a;
    TRY(NEW(a, 1, err));
    refs_init(&a->refs);
    const char *name = either(settings->profile, either(env_variable("AWS_PROFILE"), "default"));
    aws_profile p = {0};
    upw_status rc;
    CHECK(take_bucket(a, bucket, err));
    CHECK(profile_read(name, &p, err));
    if (settings->profile && !p.found)
        CHECK(FAIL(err, UPW_INVALID, "AWS's shared files have no profile \"%.60s\"", name));
    CHECK(find_address(a, settings, &p, err));
    rc = find_credentials(a, settings, name, &p, err);
done:
    return hand_over(rc, a, &p, out);
}

upw_status s3_account_refresh(const s3_account *from, const char *region, s3_account **out,
                              upw_error *err) {
    s3_account *a;
    TRY(NEW(a, 1, err));
    refs_init(&a->refs);
    a->virtual_hosted = from->virtual_hosted;
    a->region_is_guess = from->region_is_guess && !region;
    aws_profile p = {0};
    upw_status rc;
    CHECK(keep(&a->bucket, from->bucket, err));
    CHECK(keep(&a->endpoint, from->endpoint, err));
    CHECK(take_region(a, either(region, from->region), err));
    if (from->profile) {
        CHECK(profile_read(from->profile, &p, err));
        rc = take_profile(a, from->profile, &p, err);
    } else if (from->key) {
        rc = take_credentials(a, from->key, from->secret, from->token, "use", err);
    }
done:
    return hand_over(rc, a, &p, out);
}

s3_account *s3_account_ref(s3_account *a) {
    refs_add(&a->refs);
    return a;
}

void s3_account_unref(s3_account *a) {
    if (!a || !refs_drop(&a->refs)) return;
    char *texts[] = {a->bucket, a->endpoint, a->url,   a->region,
                     a->key,    a->secret,   a->token, a->profile};
    for (size_t i = 0; i < COUNT_OF(texts); i++) mem_free(texts[i]);
    mem_free(a);
}
