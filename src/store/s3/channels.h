/* Connections that are kept between requests.
 *
 * They belong to the process, so that its descriptors do not grow with its tables. Tables that
 * trust the same authorities share a set of them, and with it resolved names and TLS sessions. A
 * connection that was checked against other authorities is never used. */
#ifndef UPW_STORE_S3_CHANNELS_H
#define UPW_STORE_S3_CHANNELS_H

#include "store/s3/trust.h"

/* One transfer at a time. The multi handle keeps the connection, and lets us do the waiting. */
typedef struct channel {
    CURL *easy;
    CURLM *multi;
} channel;

typedef struct channel_set channel_set;

STATUS channel_set_get(const libcurl *curl, trust_settings settings, channel_set **out,
                       upw_error *err);
/* The last user closes its connections. Accepts NULL. */
void channel_set_release(channel_set *set);
trust_store *channel_set_trust(const channel_set *set);

/* Its options are libcurl's defaults. */
STATUS channel_take(channel_set *set, channel *out, upw_error *err);
void channel_return(channel_set *set, channel c);

#endif
