/* Keeps a source's keys fresh, for all the tables of the process that have that source.
 *
 * Keys are fetched on a thread of their own, one fetch at a time. Say that they last an hour. The
 * first request in their last 15 minutes starts a fetch, and it and all others go on with the keys
 * that they have. Requests wait only when there are no keys yet, when those are about to expire, or
 * when the store has refused them. They then all wait for the same fetch.
 *
 * If a fetch fails, the old keys stay in use, even past their time. AWS extends the life of keys
 * when it cannot hand out new ones, so only the store knows whether they are still good. */
#ifndef UPW_STORE_S3_AUTH_CREDENTIALS_H
#define UPW_STORE_S3_AUTH_CREDENTIALS_H

#include "store/s3/auth/source.h"

typedef struct credentials credentials;

/* Takes ownership of the source, whatever the outcome. Nothing is fetched yet. */
STATUS credentials_open(key_source *source, const storage_settings *settings, credentials **out,
                        upw_error *err);
/* Accepts NULL. */
void credentials_close(credentials *c);

/* The keys to sign with, for the caller to unref. With `may_stop`, a wait can be interrupted. */
STATUS credentials_get(credentials *c, bool may_stop, aws_keys **out, upw_error *err);
/* Told that the store refused these keys. Says whether there are others by now. */
bool credentials_replace(credentials *c, const aws_keys *refused, bool may_stop);
/* If the last fetch failed, appends why. */
void credentials_explain(credentials *c, upw_error *err);

#endif
