#include "store/s3/libcurl.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

enum { OLDEST_VERSION = 0x073d00 }; /* That of RHEL 8, and the oldest that has been tested. */

static libcurl functions;
static upw_error failure;

static upw_status bind_functions(upw_error *err) {
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    if (!library) library = dlopen("libcurl-gnutls.so.4", RTLD_NOW | RTLD_LOCAL);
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
    if (found->ssl_version && strncmp(found->ssl_version, "OpenSSL/", 8) == 0)
        functions.openssl = library;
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
