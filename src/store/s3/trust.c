#include "store/s3/trust.h"

#include <strings.h>
#include <sys/stat.h>

#include "base/thread.h"
#include "store/s3/environment.h"

enum { SET_VERIFY_CERT_STORE = 106 };                     /* A command of SSL_CTX_ctrl. */
enum { TRUSTED_FIRST = 0x8000, PARTIAL_CHAIN = 0x80000 }; /* The flags that libcurl would set. */

struct trust_store {
    const libcurl *curl;
    char *ca_file;
    bool verifies, has_tls_proxy;
    const char *bundle; /* NULL if all is left to libcurl. */
    atomic_bool is_partial;

    mutex lock;
    void *authorities;  /* The X509_STORE, or NULL. */
    struct stat loaded; /* The bundle as it was read into that, or zeros. */
};

trust_settings trust_settings_of(const storage_settings *settings) {
    trust_settings out = {either(settings->ca_file, env_variable("AWS_CA_BUNDLE")),
                          !settings->allow_invalid_certificates};
    const char *proxies[] = {settings->proxy_url,         env_variable("https_proxy"),
                             env_variable("HTTPS_PROXY"), env_variable("http_proxy"),
                             env_variable("all_proxy"),   env_variable("ALL_PROXY")};
    for (size_t i = 0; i < COUNT_OF(proxies); i++)
        out.has_tls_proxy |= proxies[i] && strncasecmp(proxies[i], "https:", 6) == 0;
    return out;
}

upw_status trust_new(const libcurl *curl, trust_settings settings, trust_store **out,
                     upw_error *err) {
    trust_store *t;
    TRY(NEW(t, 1, err));
    mutex_init(&t->lock);
    t->curl = curl;
    t->verifies = settings.verifies;
    t->has_tls_proxy = settings.has_tls_proxy;
    if (keep_text(&t->ca_file, settings.ca_file, err) != UPW_OK) {
        trust_free(t);
        return UPW_NO_MEMORY;
    }
    if (t->verifies && !t->has_tls_proxy && curl->ssl.SSL_CTX_ctrl)
        t->bundle = either(t->ca_file, curl->ca_file);
    t->is_partial = t->bundle && !t->ca_file && curl->ca_directory;
    *out = t;
    return UPW_OK;
}

void trust_free(trust_store *t) {
    if (!t) return;
    if (t->authorities) t->curl->ssl.X509_STORE_free(t->authorities);
    mem_free(t->ca_file);
    mem_free(t);
}

bool trust_matches(const trust_store *t, trust_settings settings) {
    return t->verifies == settings.verifies && t->has_tls_proxy == settings.has_tls_proxy &&
           strcmp(either(t->ca_file, ""), either(settings.ca_file, "")) == 0;
}

bool trust_is_partial(const trust_store *t) {
    return t->is_partial;
}

void trust_widen(trust_store *t) {
    t->is_partial = false;
}

static bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

/* Makes the store anew if the bundle is newly wanted, or has been replaced. */
static CURLcode load_authorities(trust_store *t) {
    const char *bundle = t->is_partial ? NULL : t->bundle;
    struct stat now = {0};
    if (bundle && stat(bundle, &now) != 0) return CURLE_SSL_CACERT_BADFILE;
    if (t->authorities && same_file(&now, &t->loaded)) return CURLE_OK;
    void *fresh = t->curl->ssl.X509_STORE_new();
    if (!fresh) return CURLE_OUT_OF_MEMORY;
    if (!t->curl->ssl.X509_STORE_load_locations(fresh, bundle, t->curl->ca_directory)) {
        t->curl->ssl.X509_STORE_free(fresh);
        return CURLE_SSL_CACERT_BADFILE;
    }
    t->curl->ssl.X509_STORE_set_flags(fresh, TRUSTED_FIRST | PARTIAL_CHAIN);
    if (t->authorities)
        t->curl->ssl.X509_STORE_free(t->authorities); /* Connections count their own uses. */
    t->authorities = fresh;
    t->loaded = now;
    return CURLE_OK;
}

/* libcurl calls this before each handshake. */
static CURLcode lend_authorities(CURL *handle, void *ssl_context, void *context) {
    (void)handle;
    trust_store *t = context;
    mutex_lock(&t->lock);
    CURLcode code = load_authorities(t);
    if (code == CURLE_OK &&
        !t->curl->ssl.SSL_CTX_ctrl(ssl_context, SET_VERIFY_CERT_STORE, 1, t->authorities))
        code = CURLE_SSL_CACERT_BADFILE;
    mutex_unlock(&t->lock);
    return code;
}

#define SET(option, value)                                                                         \
    (code = code ? code : t->curl->easy_setopt(handle, CURLOPT_##option, value))

CURLcode trust_apply(trust_store *t, CURL *handle) {
    CURLcode code = CURLE_OK;
    if (!t->verifies) SET(SSL_VERIFYPEER, 0L), SET(SSL_VERIFYHOST, 0L);
    if (!t->bundle) return t->ca_file ? SET(CAINFO, t->ca_file) : code;
    SET(CAINFO, (const char *)NULL);
    SET(SSL_CTX_FUNCTION, lend_authorities);
    return SET(SSL_CTX_DATA, t);
}
