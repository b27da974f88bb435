/* The certificate authorities that connections trust, parsed once for all of them.
 *
 * Left to itself, libcurl parses the whole bundle for each connection, which with OpenSSL 3 takes
 * tens of milliseconds. So where it uses OpenSSL, every connection is given one shared X509_STORE.
 *
 * Many systems also keep their authorities in a directory, a file for each, from which OpenSSL
 * reads only the one that it needs. The store then begins as *partial*, with just that directory.
 * If that cannot vouch for a server, the bundle is added, and the connection is made again. */
#ifndef UPW_STORE_S3_TRUST_H
#define UPW_STORE_S3_TRUST_H

#include "store/s3/libcurl.h"
#include "store/settings.h"

typedef struct trust_settings {
    const char *ca_file; /* NULL for the system's. */
    bool verifies;
    bool has_tls_proxy; /* Its certificate is held against the system's authorities. */
} trust_settings;

/* Borrows from the settings and the environment. */
trust_settings trust_settings_of(const storage_settings *settings);

typedef struct trust_store trust_store;

/* Reads nothing until the first TLS connection. */
STATUS trust_new(const libcurl *curl, trust_settings settings, trust_store **out, upw_error *err);
void trust_free(trust_store *t);
bool trust_matches(const trust_store *t, trust_settings settings);

/* Sets the handle's options for checking certificates. */
CURLcode trust_apply(trust_store *t, CURL *handle);
bool trust_is_partial(const trust_store *t);
/* Later connections trust the bundle too. */
void trust_widen(trust_store *t);

#endif
