#include "store/s3/environment.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "store/settings.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
enum { MAX_FILE_BYTES = 1 << 20, MAX_VALUE_BYTES = 16 << 10, MAX_NAME_BYTES = 255 };

const char *env_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

int8_t setting_or_variable(int8_t setting, const char *variable) {
    if (setting >= 0) return setting;
    return truth_of_word(either(env_variable(variable), ""));
}

bool is_set(int8_t setting, const char *variable, bool usually) {
    setting = setting_or_variable(setting, variable);
    return setting < 0 ? usually : setting;
}

upw_status read_small_file(const char *path, bytes *out, upw_error *err) {
    char chunk[4096];
    FILE *file = fopen(path, "re");
    upw_status rc = UPW_OK;
    for (size_t got; file && rc == UPW_OK && (got = fread(chunk, 1, sizeof chunk, file));)
        rc = out->size < MAX_FILE_BYTES ? bytes_append(out, chunk, got, err)
                                        : FAIL(err, UPW_LIMIT, "%s is larger than 1 MiB", path);
    if (!file || ferror(file)) {
        rc = errno == ENOENT || errno == ENOTDIR ? UPW_NOT_FOUND : UPW_IO;
        error_set(err, rc, "cannot read %s: %s", path, strerror_r(errno, chunk, sizeof chunk));
    }
    if (file) fclose(file);
    TRY(rc);
    TRY(bytes_append_zeros(out, 1, err));
    out->size--;
    return UPW_OK;
}

/* ---- Names ---- */

bool is_header_text(const char *text) {
    size_t size = 0;
    while (text[size] > ' ' && text[size] <= '~') size++;
    return !text[size] && size <= MAX_VALUE_BYTES;
}

bool is_name(const char *text) {
    size_t size = strspn(text, NAME_LETTERS);
    return isalnum((uint8_t)*text) && size <= MAX_NAME_BYTES && !text[size];
}

upw_status check_region(const char *region, upw_error *err) {
    if (is_name(region) && !strchr(region, '.')) return UPW_OK;
    return FAIL(err, UPW_INVALID, "a region has only letters, digits and dashes");
}

const char *aws_domain(const char *region) {
    return strncmp(region, "cn-", 3) == 0 ? "amazonaws.com.cn" : "amazonaws.com";
}

/* ---- URLs ---- */

bool url_is_encrypted(const char *url) {
    return strncmp(url, "https://", 8) == 0;
}

slice url_authority(const char *url) {
    const char *host = strncmp(url, "http://", 7) == 0 ? url + 7
                       : url_is_encrypted(url)         ? url + 8
                                                       : "";
    size_t size = strcspn(host, "/?");
    bool is_plain = strspn(host, NAME_LETTERS ":[]") == size && is_header_text(url);
    return slice_of(host, is_plain ? size : 0);
}

static slice url_host(const char *url) {
    slice authority = url_authority(url);
    const char *host = (const char *)authority.data;
    size_t size = *host == '[' ? strcspn(host, "]") + 1 : strcspn(host, ":");
    return slice_of(host, MIN(size, authority.size));
}

bool url_has_host(const char *url, const char *host) {
    slice found = url_host(url);
    return found.size == strlen(host) && !strncasecmp((const char *)found.data, host, found.size);
}

bool url_is_loopback(const char *url) {
    slice found = url_host(url);
    char host[32];
    struct in_addr address;
    snprintf(host, sizeof host, "%.*s", (int)found.size, (const char *)found.data);
    if (inet_pton(AF_INET, host, &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
    return url_has_host(url, "localhost") || url_has_host(url, "[::1]");
}

upw_status take_endpoint(const char *service, const char *url, int8_t allow_http, char **out,
                         upw_error *err) {
    if (!url_authority(url).size || url[strspn(url, NAME_LETTERS ":[]/~")])
        return FAIL(err, UPW_INVALID,
                    "the %s endpoint must look like https://HOST or https://HOST:PORT, with no "
                    "user name, password or query",
                    service);
    if (!url_is_encrypted(url) && !is_set(allow_http, "AWS_ALLOW_HTTP", url_is_loopback(url)))
        return FAIL(err, UPW_INVALID,
                    "the %s endpoint %s is not encrypted; to use it, set allow_http=true", service,
                    url);
    size_t size = strlen(url);
    while (url[size - 1] == '/') size--;
    return (*out = mem_strndup(url, size)) ? UPW_OK : FAIL_MEMORY(err);
}
