/* Tying a store to one table, and testing the server before trusting it with a write.
 *
 * Say that a table is dropped and created again while a writer of the old one is idle. S3 has no
 * directory whose identity would change, so that writer would go on, into the new table. The first
 * writer therefore stores a random id. A store reads it again before a request, once its last
 * reading is REMOTE_CHECK_NS old, and fails for good if the id has gone or changed. A drop removes
 * the id, waits out that time, and only then removes the rest.
 *
 * Other tools store no id, and do not wait when they drop a table. But a table keeps asking whether
 * its manifest is still there, beside each commit too, and a manifest never changes. So one that
 * has a new ETag belongs to a new table. */
#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/interrupt.h"
#include "store/s3/s3.h"

#define ID_PATH "_upwell/table_id"
#define IN_FLIGHT_NS (NS_PER_SECOND / 2) /* What a drop allows a request that was just sent. */

/* With identity_lock held. */
static upw_status read_id(s3_store *s, upw_error *err) {
    int64_t started = s->env->steady_ns(s->env);
    s3_request request = {{HTTP_GET}, "read", ID_PATH, .unconfirmed = true};
    s3_reply reply;
    char id[sizeof s->table_id] = "";
    upw_status rc = s3_call(s, &request, &reply, err);
    const bytes *body = &reply.http.body;
    if (rc == UPW_OK && body->size == TABLE_ID_BYTES) memcpy(id, body->data, body->size);
    s3_reply_free(&reply);
    if (rc == UPW_OK && strlen(id) != TABLE_ID_BYTES)
        return FAIL(err, UPW_CORRUPT, "%s/" ID_PATH " is damaged; remove it", s->base.uri);
    if (rc != UPW_OK && rc != UPW_NOT_FOUND) return rc;
    if (*s->table_id && strcmp(id, s->table_id) != 0) s->dropped = true;
    if (s->dropped) return store_fail_gone(&s->base, err);
    memcpy(s->table_id, id, sizeof id);
    s->confirmed_ns = started;
    return UPW_OK;
}

static bool is_confirmed(s3_store *s) {
    int64_t last = s->confirmed_ns;
    return s->dropping || (last && s->env->steady_ns(s->env) - last < REMOTE_CHECK_NS);
}

upw_status s3_confirm(store *base, upw_error *err) {
    s3_store *s = (s3_store *)base;
    if (s->dropped) return store_fail_gone(&s->base, err);
    if (LIKELY(is_confirmed(s)) || base->is_being_confirmed) return UPW_OK;
    TRY(http_pool_check_process(s->pool, err));
    TRY(mutex_lock_interruptibly(&s->identity_lock, err));
    upw_status rc = is_confirmed(s) ? UPW_OK : read_id(s, err);
    mutex_unlock(&s->identity_lock);
    return rc;
}

upw_status s3_confirm_now(store *base, const char *uri, upw_error *err) {
    (void)uri;
    s3_store *s = (s3_store *)base;
    TRY(mappings_recheck(base->mappings, err));
    TRY(mutex_lock_interruptibly(&s->identity_lock, err));
    upw_status rc = read_id(s, err);
    mutex_unlock(&s->identity_lock);
    return rc;
}

static bool is_manifest(const char *path) {
    const char *extension = strrchr(path, '.');
    return strncmp(path, "_versions/", 10) == 0 && extension && !strcmp(extension, ".manifest");
}

upw_status s3_note_etag(s3_store *s, const char *path, const char *etag, upw_error *err) {
    if (!*etag || !is_manifest(path)) return UPW_OK;
    seen_manifest now = {hash_bytes(path, strlen(path), 0), hash_bytes(etag, strlen(etag), 0)};
    size_t at = 0;
    mutex_lock(&s->manifests_lock);
    while (at + 1 < REMEMBERED_MANIFESTS && s->manifests[at].path != now.path) at++;
    bool replaced = s->manifests[at].path == now.path && s->manifests[at].etag != now.etag;
    memmove(s->manifests + 1, s->manifests, at * sizeof now);
    s->manifests[0] = now;
    mutex_unlock(&s->manifests_lock);
    if (replaced) s->dropped = true;
    return replaced ? store_fail_gone(&s->base, err) : UPW_OK;
}

void s3_forget_etag(s3_store *s, const char *path) {
    if (!is_manifest(path)) return;
    uint64_t hash = hash_bytes(path, strlen(path), 0);
    mutex_lock(&s->manifests_lock);
    for (size_t i = 0; i < REMEMBERED_MANIFESTS; i++)
        if (s->manifests[i].path == hash) s->manifests[i].path = 0;
    mutex_unlock(&s->manifests_lock);
}

static upw_status remove_id(s3_store *s, upw_error *err) {
    s3_reply reply;
    upw_status rc = s3_call(s, &(s3_request){{HTTP_DELETE}, "remove", ID_PATH, .unconfirmed = true},
                            &reply, err);
    s3_reply_free(&reply);
    return rc == UPW_NOT_FOUND ? UPW_OK : rc;
}

upw_status s3_begin_drop(store *base, bool wait, upw_error *err) {
    s3_store *s = (s3_store *)base;
    s->dropping = true;
    TRY(remove_id(s, err));
    if (wait) s->env->sleep_ns(s->env, REMOTE_CHECK_NS + IN_FLIGHT_NS);
    return UPW_OK;
}

static upw_status refuse_server(const s3_store *s, const char *fault, upw_error *err) {
    return FAIL(err, UPW_UNSUPPORTED,
                "the server of %s %s If-None-Match, so two writers could overwrite each other's "
                "commits. Writing needs a server with conditional puts",
                s->base.uri, fault);
}

static upw_status offer_id(s3_store *s, const char *id, bool *taken, upw_error *err) {
    slice body = slice_of_text(id);
    s3_request request = {{HTTP_PUT, {"If-None-Match: *"}, &body, 1},
                          "write",
                          ID_PATH,
                          .unconfirmed = true,
                          .creates = true};
    s3_reply reply;
    upw_status rc = s3_send(s, &request, &reply, err);
    long status = reply.http.status;
    *taken = status / 100 == 2;
    if (rc == UPW_OK && !*taken && status != 412)
        rc = status == 501 && !s3_may_lack_protection(s, &reply)
                 ? refuse_server(s, "does not implement", err)
                 : s3_fail_status(s, &request, &reply, err);
    s3_reply_free(&reply);
    return error_as_not_done(rc, err);
}

/* With identity_lock held. Some servers ignore If-None-Match. To find out, this puts the table's id
 * with that header, twice if the first put succeeds: a correct server must refuse the second. If
 * the table has an id already, the same one is put, so a server that overwrites it does no harm. */
static upw_status test_server(s3_store *s, upw_error *err) {
    bool known = *s->table_id, first, second = false;
    char id[sizeof s->table_id];
    if (known)
        memcpy(id, s->table_id, sizeof id);
    else
        snprintf(id, sizeof id, "%016" PRIx64 "%016" PRIx64, s->env->random(s->env),
                 s->env->random(s->env));
    TRY(offer_id(s, id, &first, err));
    if (first) TRY(offer_id(s, id, &second, err));
    if (second) {
        if (!known) TRY(remove_id(s, err));
        return refuse_server(s, "ignores", err);
    }
    if (first && known) { /* A drop has removed it just now. */
        s->dropped = true;
        TRY(remove_id(s, err));
        return store_fail_gone(&s->base, err);
    }
    if (!known) TRY(read_id(s, err));
    s->may_write = true;
    return UPW_OK;
}

upw_status s3_prepare_to_write(s3_store *s, upw_error *err) {
    TRY(s3_confirm(&s->base, err));
    if (LIKELY(s->may_write)) return UPW_OK;
    TRY(http_pool_check_process(s->pool, err));
    TRY(mutex_lock_interruptibly(&s->identity_lock, err));
    upw_status rc = s->may_write ? UPW_OK : test_server(s, err);
    mutex_unlock(&s->identity_lock);
    return rc;
}
