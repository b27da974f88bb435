/* libcurl, loaded when it is first needed. With what it depends on, it takes longer to load than a
 * command on a local table takes to run, and a machine without it can still use local tables.
 *
 * It is the system's own, which knows where that system keeps its certificates and gets its
 * security fixes. So it may be old: only options that release 7.61 has may be used. */
#ifndef UPW_STORE_S3_LIBCURL_H
#define UPW_STORE_S3_LIBCURL_H

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/error.h"

#define LIBCURL_FUNCTIONS(X)                                                                       \
    X(global_init)                                                                                 \
    X(version_info)                                                                                \
    X(easy_init)                                                                                   \
    X(easy_reset)                                                                                  \
    X(easy_setopt)                                                                                 \
    X(easy_getinfo)                                                                                \
    X(easy_strerror)                                                                               \
    X(easy_cleanup)                                                                                \
    X(multi_init)                                                                                  \
    X(multi_add_handle)                                                                            \
    X(multi_perform)                                                                               \
    X(multi_wait)                                                                                  \
    X(multi_info_read)                                                                             \
    X(multi_remove_handle)                                                                         \
    X(multi_cleanup)                                                                               \
    X(share_init)                                                                                  \
    X(share_setopt)                                                                                \
    X(share_cleanup)                                                                               \
    X(getdate)                                                                                     \
    X(slist_append)                                                                                \
    X(slist_free_all)

/* Of the OpenSSL that libcurl calls. They are the same in every release since 1.1, so the build
 * needs none of its headers. */
#define OPENSSL_FUNCTIONS(X)                                                                       \
    X(void *, X509_STORE_new, (void))                                                              \
    X(void, X509_STORE_free, (void *store))                                                        \
    X(int, X509_STORE_set_flags, (void *store, unsigned long flags))                               \
    X(int, X509_STORE_load_locations, (void *store, const char *file, const char *directory))      \
    X(long, SSL_CTX_ctrl, (void *context, int command, long number, void *pointer))

typedef struct openssl {
#define X(result, name, parameters) result(*name) parameters; /* NOLINT(bugprone-macro-*) */
    OPENSSL_FUNCTIONS(X)
#undef X
} openssl;

typedef struct libcurl {
#define X(name) __typeof__(curl_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    LIBCURL_FUNCTIONS(X)
#undef X
    __typeof__(curl_multi_wait) *multi_poll; /* NULL before 7.66. */

    /* The certificates that it trusts by default. Both are NULL before 7.70, which does not say. */
    const char *ca_file, *ca_directory;
    openssl ssl; /* All NULL unless it uses OpenSSL 1.1 or later. */
} libcurl;

/* UPW_UNSUPPORTED if it is missing or too old. It is never unloaded. */
STATUS libcurl_load(const libcurl **out, upw_error *err);

#endif
