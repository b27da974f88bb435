/* Text that comes from the user's variables, files and settings, and the checks that it passes
 * before it goes into a request. */
#ifndef UPW_STORE_S3_ENVIRONMENT_H
#define UPW_STORE_S3_ENVIRONMENT_H

#include "base/buffer.h"

/* An environment variable, or NULL if it is unset or empty. */
const char *env_variable(const char *name);
/* A setting that is 0, 1, or -1 if it was not given, and then comes from the variable. */
int8_t setting_or_variable(int8_t setting, const char *variable);
/* The same, with a default. */
bool is_set(int8_t setting, const char *variable, bool usually);

static inline const char *either(const char *first, const char *second) {
    return first ? first : second;
}

/* A copy of the text, unless that is NULL. */
static inline STATUS keep_text(char **to, const char *text, upw_error *err) {
    return text ? STRDUP(*to, text, err) : UPW_OK;
}

/* Appends a file of up to 1 MiB, and a NUL outside `size`. UPW_NOT_FOUND if there is none. */
STATUS read_small_file(const char *path, bytes *out, upw_error *err);

/* Whether the text can stand in a header as it is. */
bool is_header_text(const char *text);
/* Whether it has only letters, digits, dashes, underscores and dots, as a bucket's name does. */
bool is_name(const char *text);
STATUS check_region(const char *region, upw_error *err);
/* What the names of AWS's hosts end with in that region. */
const char *aws_domain(const char *region);

/* The HOST or HOST:PORT of an http:// or https:// URL. It is empty for any other text, and for a
 * URL with a user name, since parsers disagree about the host of those. */
slice url_authority(const char *url);
/* Whether the URL's host is spelt so, in any case. An IPv6 address has its brackets. */
bool url_has_host(const char *url, const char *host);
bool url_is_loopback(const char *url);
bool url_is_encrypted(const char *url);
/* Checks the URL of a service, and copies it without the slashes at its end. One that is refused
 * may hold a password, so it is not shown. */
STATUS take_endpoint(const char *service, const char *url, int8_t allow_http, char **out,
                     upw_error *err);

#endif
