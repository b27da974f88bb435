#include "store/s3/libcurl.h"

#include <ctype.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

enum { OLDEST_VERSION = 0x073d00 }; /* That of RHEL 8. */

static libcurl functions;
static upw_error failure;

/* libcurl reports "OpenSSL/3.0.19", where OpenSSL itself says "OpenSSL 3.0.19 27 Jan 2026". */
static bool has_openssl(void *scope, const char *reported) {
    const char *(*version)(int) = dlsym(scope, "OpenSSL_version");
    if (!version || strncmp(reported, "OpenSSL/", 8) != 0) return false;
    const char *own = version(0);
    size_t size = strcspn(reported + 8, " ");
    return strncmp(own, "OpenSSL ", 8) == 0 && strncmp(own + 8, reported + 8, size) == 0 &&
           !isalnum((uint8_t)own[8 + size]);
}

/* One OpenSSL's objects must not reach another's functions. So this looks where the dynamic linker
 * did, for the release that libcurl says it has. */
static void bind_openssl(void *library, bool is_isolated, const char *reported) {
    void *scope = !is_isolated && has_openssl(RTLD_DEFAULT, reported) ? RTLD_DEFAULT : library;
    openssl found = {0};
    bool is_whole = has_openssl(scope, reported);
#define X(result, name, parameters) is_whole = is_whole && (found.name = dlsym(scope, #name));
    OPENSSL_FUNCTIONS(X)
#undef X
    if (is_whole) functions.ssl = found;
}

/* A program such as Node exports an OpenSSL of its own, which the dynamic linker would give to
 * libcurl in place of the system's. A libcurl that was built for OpenSSL 1.1 then crashes.
 * RTLD_DEEPBIND prevents that. But it also bypasses a replacement of malloc, so it is used only
 * where there is none. malloc itself will not do for that test: a program that takes its address
 * seems to define it. */
static bool should_isolate(void) {
    if (!dlsym(RTLD_DEFAULT, "SSL_CTX_new")) return false;
    void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    return libc && dlsym(libc, "posix_memalign") == dlsym(RTLD_DEFAULT, "posix_memalign");
}

static upw_status bind_functions(upw_error *err) {
    bool is_isolated = should_isolate();
    int flags = RTLD_NOW | RTLD_LOCAL | (is_isolated ? RTLD_DEEPBIND : 0);
    void *library = dlopen("libcurl.so.4", flags);
    if (!library) library = dlopen("libcurl-gnutls.so.4", flags);
    if (!library)
        return FAIL(err, UPW_UNSUPPORTED,
                    "s3:// tables need libcurl (apt-get install libcurl4): %s", dlerror());
#define X(name)                                                                                    \
    if (!(functions.name = dlsym(library, "curl_" #name)))                                         \
        return FAIL(err, UPW_UNSUPPORTED, "this libcurl lacks curl_" #name);
    LIBCURL_FUNCTIONS(X)
#undef X
    CURLcode started = functions.global_init(CURL_GLOBAL_DEFAULT);
    if (started != CURLE_OK)
        return FAIL(err, UPW_IO, "libcurl cannot start: %s", functions.easy_strerror(started));
    const curl_version_info_data *found = functions.version_info(CURLVERSION_FIRST);
    if (found->version_num < OLDEST_VERSION)
        return FAIL(err, UPW_UNSUPPORTED, "s3:// tables need libcurl 7.61 or later, and this is %s",
                    found->version);
    functions.multi_poll = dlsym(library, "curl_multi_poll");
    if (found->ssl_version) bind_openssl(library, is_isolated, found->ssl_version);
#if LIBCURL_VERSION_NUM >= 0x074600
    if (found->age >= CURLVERSION_SEVENTH) {
        functions.ca_file = found->cainfo;
        functions.ca_directory = found->capath;
    }
#endif
    return UPW_OK;
}

static void load(void) {
    failure.code = bind_functions(&failure);
}

upw_status libcurl_load(const libcurl **out, upw_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    *out = &functions;
    return failure.code == UPW_OK ? UPW_OK : error_copy(err, &failure);
}
