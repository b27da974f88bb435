#include "store/s3/auth/sign.h"

#include <stdio.h>
#include <time.h>

#include "store/s3/digest.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
enum { DAY_BYTES = 8 }; /* Of 20300131T120000Z. */

static uint8_t lower(char c) {
    return (uint8_t)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

/* A name comes before any that begins with it. */
static bool name_precedes(const char *a, const char *b) {
    while (*a != ':' && lower(*a) == lower(*b)) a++, b++;
    return *b != ':' && (*a == ':' || lower(*a) < lower(*b));
}

static size_t sort_headers(const http_request *request, const char **sorted) {
    size_t count = 0;
    for (size_t i = 0; i < HTTP_MOST_HEADERS; i++) {
        const char *line = request->headers[i];
        if (!line) continue;
        size_t at = count++;
        for (; at && name_precedes(line, sorted[at - 1]); at--) sorted[at] = sorted[at - 1];
        sorted[at] = line;
    }
    return count;
}

/* Appends "name:value\n" to `headers`, with the value's words one space apart, and "name;" to
 * `names`. */
static upw_status append_header(const char *line, bytes *headers, bytes *names, upw_error *err) {
    TRY(bytes_reserve(headers, strlen(line) + 1, err));
    TRY(bytes_reserve(names, strcspn(line, ":") + 1, err));
    for (; *line != ':'; line++)
        headers->data[headers->size++] = names->data[names->size++] = lower(*line);
    headers->data[headers->size++] = ':';
    names->data[names->size++] = ';';
    for (line += 1 + strspn(line + 1, " "); *line; line++)
        if (*line != ' ' || (line[1] && line[1] != ' '))
            headers->data[headers->size++] = (uint8_t)*line;
    headers->data[headers->size++] = '\n';
    return UPW_OK;
}

/* Gives the hash of the canonical request, and in `names` the signed headers as a C string. */
static upw_status hash_request(const http_request *request, const char *target, const char *payload,
                               bytes *names, digest_text *out, upw_error *err) {
    static const char *const methods[] = {[HTTP_GET] = "GET",
                                          [HTTP_HEAD] = "HEAD",
                                          [HTTP_DELETE] = "DELETE",
                                          [HTTP_PUT] = "PUT",
                                          [HTTP_POST] = "POST"};
    const char *sorted[HTTP_MOST_HEADERS];
    size_t count = sort_headers(request, sorted), path_size = strcspn(target, "?");
    ASSERT(count);
    bytes text = {0};
    upw_status rc;
    CHECK(bytes_format(&text, err, "%s\n%.*s\n%s\n", methods[request->method], (int)path_size,
                       target, target + path_size + (target[path_size] == '?')));
    for (size_t i = 0; i < count; i++) CHECK(append_header(sorted[i], &text, names, err));
    names->data[names->size - 1] = '\0';
    CHECK(bytes_format(&text, err, "\n%s\n%s", (const char *)names->data, payload));
    slice whole = bytes_slice(&text);
    *out = sha256_in_hex(sha256_of(&whole, 1));
done:
    bytes_free(&text);
    return rc;
}

static upw_status compute_signature(const signing *how, const char *time, const char *scope,
                                    const char *request_hash, digest_text *out, upw_error *err) {
    char *secret = mem_format("AWS4%s", how->keys->secret);
    if (!secret) return FAIL_MEMORY(err);
    sha256_value key = hmac_sha256_of(slice_of_text(secret), slice_of(time, DAY_BYTES));
    mem_free(secret);
    char to_sign[512];
    snprintf(to_sign, sizeof to_sign, ALGORITHM "\n%s\n%s\n%s", time, scope, request_hash);
    const char *steps[] = {how->region, how->service, "aws4_request", to_sign};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        key = hmac_sha256_of(slice_of(key.bytes, sizeof key.bytes), slice_of_text(steps[i]));
    *out = sha256_in_hex(key);
    return UPW_OK;
}

/* Proxies drop a port that is the scheme's usual one, so it must not be signed. */
static slice host_header(const char *url) {
    slice host = url_authority(url), port = slice_of_text(url_is_encrypted(url) ? ":443" : ":80");
    if (host.size > port.size && !memcmp(host.data + host.size - port.size, port.data, port.size))
        host.size -= port.size;
    return host;
}

/* `lines` holds C strings, one after another. */
static void add_lines(const bytes *lines, http_request *request) {
    for (size_t at = 0; at < lines->size; at += strlen((const char *)lines->data + at) + 1)
        http_add_header(request, (const char *)lines->data + at);
}

upw_status aws_sign(const signing *how, const char *url, http_request *request, bytes *lines,
                    upw_error *err) {
    char time[32], scope[320];
    struct tm parts;
    gmtime_r(&(time_t){how->time_ns / NS_PER_SECOND}, &parts);
    strftime(time, sizeof time, "%Y%m%dT%H%M%SZ", &parts);
    snprintf(scope, sizeof scope, "%.*s/%s/%s/aws4_request", DAY_BYTES, time, how->region,
             how->service);
    slice authority = url_authority(url), host = host_header(url);
    TRY(bytes_format(lines, err, "Host: %.*s%cx-amz-date: %s%c", (int)host.size,
                     (const char *)host.data, 0, time, 0));
    if (how->keys->token)
        TRY(bytes_format(lines, err, "x-amz-security-token: %s%c", how->keys->token, 0));

    http_request to_sign = *request;
    add_lines(lines, &to_sign);
    bytes names = {0};
    digest_text hash, signature;
    upw_status rc;
    CHECK(hash_request(&to_sign, (const char *)authority.data + authority.size, how->payload,
                       &names, &hash, err));
    CHECK(compute_signature(how, time, scope, hash.text, &signature, err));
    CHECK(bytes_format(lines, err,
                       "Authorization: " ALGORITHM
                       " Credential=%s/%s, SignedHeaders=%s, Signature=%s%c",
                       how->keys->id, scope, (const char *)names.data, signature.text, 0));
    add_lines(lines, request);
done:
    bytes_free(&names);
    return rc;
}
