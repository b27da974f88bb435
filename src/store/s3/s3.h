/* The store on S3, as its files share it: request.c sends and retries, identity.c ties a store to
 * one table, read.c, fetch.c and write.c are the calls, and open.c puts them together.
 *
 * What it assumes of the object store:
 *
 * OS1. A put or a delete that has succeeded is durable, and every later get and listing sees it.
 * OS2. With "If-None-Match: *", a put of an object that exists gets 412, and one that meets another
 *      in flight may get 409, which says nothing and is sent again.
 * OS3. A request that got no reply, or a 5xx, may have taken effect, or may still.
 * OS4. A copy or the completion of an upload may report its failure in the body of a 200.
 * OS5. An object's ETag changes with its bytes. No more is assumed of it: under KMS, or after an
 * upload in parts, it is not their MD5. */
#ifndef UPW_STORE_S3_S3_H
#define UPW_STORE_S3_S3_H

#include "base/thread.h"
#include "store/kinds.h"
#include "store/s3/account.h"
#include "store/s3/auth/credentials.h"
#include "store/s3/cache.h"
#include "store/s3/http.h"
#include "store/s3/protection.h"
#include "store/s3/xml.h"

enum { TABLE_ID_BYTES = 32, SMALL_OBJECT_BYTES = 64 << 10, REMEMBERED_MANIFESTS = 8 };

typedef struct seen_manifest {
    uint64_t path, etag; /* Hashes. */
} seen_manifest;

typedef struct s3_store {
    store base;
    store_traffic traffic;
    env *env;
    char *prefix; /* Of every key: empty, or with a slash at its end. */
    http_pool *pool;
    disk_cache *cache;
    atomic_bool distrusts_cache;
    uint64_t max_retries;
    int64_t retry_timeout_ns;
    credentials *credentials; /* NULL if requests go unsigned. */
    s3_protection protection;

    mutex account_lock;
    s3_account *account;

    mutex identity_lock;
    char table_id[TABLE_ID_BYTES + 1]; /* Guarded by it. Empty until one has been seen. */
    atomic_int_fast64_t confirmed_ns;  /* When the id was last read, or 0. */
    atomic_bool dropped, dropping, may_write;

    mutex manifests_lock;
    seen_manifest manifests[REMEMBERED_MANIFESTS]; /* The one seen last is first. */
} s3_store;

/* ---- request.c ---- */

typedef struct s3_request {
    http_request http;
    const char *verb;  /* For messages: "cannot VERB PATH". */
    const char *path;  /* Within the table. */
    const char *query; /* Escaped, with its keys in order, as aws_sign needs it. */
    bool lists;        /* It goes to the bucket, and `path` is only for messages. */
    bool unconfirmed;  /* It does not begin with store_confirm. */
    /* The element that the body of a 200 must hold. Without it the attempt has failed (OS4). */
    const char *result;
    bool is_bulk; /* It uploads what only a later commit makes part of the table. */
    bool creates; /* It makes an object or begins its upload, and so says how to encrypt it. */
} s3_request;

typedef struct s3_reply {
    http_reply http;
    s3_summary summary;   /* Of the body, if it is an error or the request names a `result`. */
    bool in_doubt;        /* An earlier attempt may have taken effect. */
    digest_text checksum; /* That was sent with the body of a put, or empty. */
    aws_keys *keys;       /* That signed the last attempt, or NULL. */
} s3_reply;

/* Sends it until a reply settles it, which is a success whatever the status. Free the reply
 * whatever the outcome. A put or a post that fails in doubt is UPW_OUTCOME_UNKNOWN. */
STATUS s3_send(s3_store *s, const s3_request *request, s3_reply *reply, upw_error *err);
/* The error for a reply whose status the caller has no use for. A 404 is UPW_NOT_FOUND. */
STATUS s3_fail_status(s3_store *s, const s3_request *request, const s3_reply *reply,
                      upw_error *err);
/* s3_send, and s3_fail_status for any status but a 2xx. */
STATUS s3_call(s3_store *s, const s3_request *request, s3_reply *reply, upw_error *err);
/* Whether a 501 may be for the checksum or the encryption that a put asked for. */
bool s3_may_lack_protection(const s3_store *s, const s3_reply *reply);
void s3_reply_free(s3_reply *reply);
s3_account *s3_current_account(s3_store *s);
/* What the cache knows these bytes by. */
entry_key s3_cache_key(s3_store *s, const char *path, const char *etag, uint64_t size);

static inline entry_key s3_hint_key(s3_store *s, const char *path) {
    return s3_cache_key(s, path, "", 0);
}

/* ---- identity.c ---- */

upw_status s3_confirm(store *base, upw_error *err);
upw_status s3_confirm_now(store *base, const char *uri, upw_error *err);
/* Told of each object that was found. UPW_NOT_FOUND if it shows the table to be a new one. */
STATUS s3_note_etag(s3_store *s, const char *path, const char *etag, upw_error *err);
/* Before this store replaces or removes a manifest itself, as a repair does. */
void s3_forget_etag(s3_store *s, const char *path);
upw_status s3_begin_drop(store *base, bool wait, upw_error *err);
/* Comes before anything is put. Refuses a server that breaks OS2. */
STATUS s3_prepare_to_write(s3_store *s, upw_error *err);

/* ---- The calls ---- */

upw_status s3_get(store *base, const char *path, buffer **out, upw_error *err);
upw_status s3_exists(store *base, const char *path, bool *out, upw_error *err);
upw_status s3_list(store *base, const char *directory, unsigned flags, store_listing *out,
                   upw_error *err);
upw_status s3_map(store *base, const char *path, blob **out, upw_error *err);
upw_status s3_map_part(store *base, const char *path, uint64_t wanted, bool from_end, blob **out,
                       upw_error *err);
upw_status s3_put(store *base, const char *path, const slice *parts, size_t count, unsigned flags,
                  upw_error *err);
upw_status s3_begin(store *base, const char *path, upload **out, upw_error *err);
upw_status s3_copy(store *base, const char *from, const char *to, unsigned flags, upw_error *err);
upw_status s3_remove(store *base, const char *path, upw_error *err);

#endif
