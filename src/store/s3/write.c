/* Putting, copying and removing objects.
 *
 * Say that a conditional put lands, but its reply is lost (OS3). The retry then gets 412, just as
 * if a rival had won. Each new object therefore carries a random stamp in its metadata. After such
 * a retry, a refusal is believed only if the object that is there has another stamp. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/parallel.h"
#include "store/s3/s3.h"

#define MAX_COPY_BYTES (UINT64_C(5) << 30)
enum { PART_BYTES = 8 << 20, MAX_PARTS = 10000, PARALLEL_PARTS = 8, MAX_UPLOADS = 3 };

typedef struct new_object {
    s3_store *store;
    const char *path;
    bool if_absent;
    bool is_bulk; /* As in s3_request. */
    char stamp_header[sizeof STAMP_HEADER ": " + 16];
    char etag[HTTP_VALUE_BYTES]; /* Once it is stored. May stay empty. */
} new_object;

static upw_status begin_object(s3_store *s, const char *path, unsigned flags, new_object *o,
                               upw_error *err) {
    *o = (new_object){s, path, (flags & PUT_IF_ABSENT) != 0};
    snprintf(o->stamp_header, sizeof o->stamp_header, STAMP_HEADER ": %016" PRIx64,
             s->env->random(s->env));
    if (!o->if_absent) s3_forget_etag(s, path);
    return s3_prepare_to_write(s, err);
}

static const char *condition_of(const new_object *o) {
    return o->if_absent ? "If-None-Match: *" : NULL;
}

static s3_request creation_of(const new_object *o, http_method method, const char *only_if) {
    return (s3_request){{method, {o->stamp_header, only_if}},
                        "write",
                        o->path,
                        .is_bulk = o->is_bulk,
                        .creates = true};
}

static upw_status look_up(s3_store *s, const char *path, s3_reply *reply, upw_error *err) {
    upw_status rc = s3_call(s, &(s3_request){{HTTP_HEAD}, "look for", path}, reply, err);
    s3_reply_free(reply);
    return rc;
}

/* Settles the reply to the request that makes the object visible. */
static upw_status conclude(new_object *o, const s3_request *request, const s3_reply *reply,
                           upw_error *err) {
    s3_store *s = o->store;
    const http_reply *r = &reply->http;
    if (r->status / 100 == 2) {
        memcpy(o->etag, request->result ? reply->summary.etag : r->etag, sizeof o->etag);
        return UPW_OK;
    }
    if (!reply->in_doubt)
        return r->status == 412 ? store_fail_exists(&s->base, o->path, err)
                                : s3_fail_status(s, request, reply, err);
    s3_reply found;
    if (look_up(s, o->path, &found, NULL) != UPW_OK) return s3_fail_status(s, request, reply, err);
    if (strcmp(found.http.stamp, o->stamp_header + sizeof STAMP_HEADER + 1) == 0) {
        memcpy(o->etag, found.http.etag, sizeof o->etag);
        return UPW_OK;
    }
    /* If the server keeps no metadata, there is no telling whose object it is. */
    if (r->status == 412 && *found.http.stamp) return store_fail_exists(&s->base, o->path, err);
    return s3_fail_status(s, request, reply, err);
}

static upw_status put_whole(new_object *o, const slice *parts, size_t count, upw_error *err) {
    s3_request request = creation_of(o, HTTP_PUT, condition_of(o));
    request.http.parts = parts;
    request.http.part_count = count;
    s3_reply reply;
    upw_status rc = s3_send(o->store, &request, &reply, err);
    if (rc == UPW_OK) rc = conclude(o, &request, &reply, err);
    s3_reply_free(&reply);
    return rc;
}

/* ---- Uploads in parts ---- */

typedef struct stored_part {
    char etag[HTTP_VALUE_BYTES];
    digest_text checksum;
} stored_part;

typedef struct multipart {
    new_object *object;
    slice content;
    size_t part_bytes, part_count;
    bytes query; /* "uploadId=..." */
    stored_part *parts;
} multipart;

static upw_status start_upload(multipart *m, upw_error *err) {
    s3_request request = creation_of(m->object, HTTP_POST, NULL);
    request.query = "uploads=";
    request.result = "UploadId";
    const checksum_algorithm *checksum = m->object->store->protection.checksum;
    if (checksum) http_add_header(&request.http, checksum->announcement);
    s3_reply reply;
    const char *id = reply.summary.upload_id;
    upw_status rc;
    CHECK(s3_call(m->object->store, &request, &reply, err));
    if (!*id) CHECK(FAIL(err, UPW_IO, "the server gave no id to the upload of %s", request.path));
    CHECK(bytes_format(&m->query, err, "uploadId="));
    rc = url_append(&m->query, id, false, err);
done:
    s3_reply_free(&reply);
    return rc;
}

static upw_status put_part(void *context, size_t index, unsigned worker, upw_error *err) {
    (void)worker;
    multipart *m = context;
    size_t offset = index * m->part_bytes;
    slice body = slice_of(m->content.data + offset, MIN(m->part_bytes, m->content.size - offset));
    char *query = mem_format("partNumber=%zu&%s", index + 1, (const char *)m->query.data);
    if (!query) return FAIL_MEMORY(err);
    s3_request request = {
        {HTTP_PUT, {NULL}, &body, 1}, "write", m->object->path, query, .is_bulk = true};
    s3_reply reply;
    upw_status rc = s3_call(m->object->store, &request, &reply, err);
    memcpy(m->parts[index].etag, reply.http.etag, HTTP_VALUE_BYTES);
    m->parts[index].checksum = reply.checksum;
    s3_reply_free(&reply);
    mem_free(query);
    return rc;
}

static upw_status list_part(const multipart *m, size_t index, bytes *list, upw_error *err) {
    const checksum_algorithm *checksum = m->object->store->protection.checksum;
    const stored_part *part = &m->parts[index];
    TRY(bytes_format(list, err, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag>", index + 1,
                     part->etag));
    if (checksum)
        TRY(bytes_format(list, err, "<Checksum%s>%s</Checksum%s>", checksum->name,
                         part->checksum.text, checksum->name));
    return bytes_format(list, err, "</Part>");
}

/* `*anew` is set if a rival's request has spoiled the upload. */
static upw_status complete_upload(multipart *m, bool *anew, upw_error *err) {
    new_object *o = m->object;
    bytes list = {0};
    s3_reply reply = {0};
    upw_status rc;
    CHECK(bytes_format(&list, err, "<CompleteMultipartUpload>"));
    for (size_t i = 0; i < m->part_count; i++) CHECK(list_part(m, i, &list, err));
    CHECK(bytes_format(&list, err, "</CompleteMultipartUpload>"));
    slice body = bytes_slice(&list);
    s3_request request = {{HTTP_POST, {condition_of(o)}, &body, 1},
                          "write",
                          o->path,
                          (const char *)m->query.data,
                          .result = "CompleteMultipartUploadResult"};
    CHECK(s3_send(o->store, &request, &reply, err));
    rc = conclude(o, &request, &reply, err);
    *anew = rc == UPW_IO && reply.http.status == 409;
done:
    s3_reply_free(&reply);
    bytes_free(&list);
    return rc;
}

/* Parts that are left behind are paid for. A bucket's lifecycle rule can see to any that stay. */
static void abort_upload(const multipart *m) {
    s3_request request = {{HTTP_DELETE},
                          "abort the upload of",
                          m->object->path,
                          (const char *)m->query.data,
                          .unconfirmed = true};
    s3_reply reply;
    upw_status ignored = s3_send(m->object->store, &request, &reply, NULL);
    (void)ignored;
    s3_reply_free(&reply);
}

static upw_status put_in_parts(new_object *o, slice content, bool *anew, upw_error *err) {
    multipart m = {o, content, MAX(PART_BYTES, content.size / MAX_PARTS + 1)};
    m.part_count = (content.size + m.part_bytes - 1) / m.part_bytes;
    *anew = false;
    upw_status rc;
    CHECK(ALLOC(m.parts, m.part_count, err));
    CHECK(error_as_not_done(start_upload(&m, err), err));
    rc = error_as_not_done(parallel_for(PARALLEL_PARTS, m.part_count, put_part, &m, err), err);
    if (rc == UPW_OK) rc = complete_upload(&m, anew, err);
    if (rc != UPW_OK) abort_upload(&m);
done:
    mem_free(m.parts);
    bytes_free(&m.query);
    return rc;
}

/* What is uploaded is usually read back at once, so it goes into the cache too. */
static upw_status put_spooled(new_object *o, spool *from, upw_error *err) {
    slice content;
    TRY(spool_content(from, &content, err));
    o->is_bulk |= content.size > SMALL_OBJECT_BYTES; /* A sidecar, rather than a tag or a hint. */
    bool anew = content.size > (size_t)2 * PART_BYTES;
    upw_status rc = anew ? UPW_OK : put_whole(o, &content, 1, err);
    for (int n = 0; anew && n < MAX_UPLOADS; n++) rc = put_in_parts(o, content, &anew, err);
    if (rc != UPW_OK || !*o->etag) return rc;
    entry_key key = s3_cache_key(o->store, o->path, o->etag, content.size);
    spool_keep(from, key);
    cache_leave_hint(o->store->cache, key, s3_hint_key(o->store, o->path));
    return UPW_OK;
}

/* Conditional puts are the log's entries and the manifests. They go in one request, so that a
 * commit rests only on what s3_prepare_to_write has tested, and nobody maps them. */
upw_status s3_put(store *base, const char *path, const slice *parts, size_t count, unsigned flags,
                  upw_error *err) {
    new_object o;
    TRY(begin_object((s3_store *)base, path, flags, &o, err));
    if (o.if_absent) return put_whole(&o, parts, count, err);
    spool content = spool_new(o.store->cache);
    upw_status rc = spool_write(&content, parts, count, err);
    if (rc == UPW_OK) rc = put_spooled(&o, &content, err);
    spool_free(&content);
    return rc;
}

typedef struct spooled_upload {
    upload base;
    s3_store *store;
    spool content;
    store_path path;
} spooled_upload;

static upw_status upload_write(upload *self, const slice *parts, size_t count, upw_error *err) {
    return spool_write(&((spooled_upload *)self)->content, parts, count, err);
}

static void upload_abort(upload *self) {
    spooled_upload *u = (spooled_upload *)self;
    spool_free(&u->content);
    store_unref(&u->store->base);
    mem_free(u);
}

static upw_status upload_complete(upload *self, unsigned flags, upw_error *err) {
    spooled_upload *u = (spooled_upload *)self;
    new_object o;
    upw_status rc = begin_object(u->store, u->path.text, flags, &o, err);
    o.is_bulk = true;
    if (rc == UPW_OK) rc = put_spooled(&o, &u->content, err);
    upload_abort(self);
    return rc;
}

upw_status s3_begin(store *base, const char *path, upload **out, upw_error *err) {
    spooled_upload *u;
    TRY(NEW(u, 1, err));
    s3_store *s = (s3_store *)store_ref(base);
    *u = (spooled_upload){{upload_write, upload_complete, upload_abort},
                          s,
                          spool_new(s->cache),
                          store_join("", "%s", path)};
    *out = &u->base;
    return UPW_OK;
}

/* ---- Copies ---- */

static upw_status copy_on_server(new_object *o, const char *from, upw_error *err) {
    s3_account *a = s3_current_account(o->store);
    bytes source = {0};
    s3_reply reply = {0};
    upw_status rc;
    CHECK(bytes_format(&source, err, "x-amz-copy-source: /%s/", a->bucket));
    CHECK(url_append(&source, o->store->prefix, true, err));
    CHECK(url_append(&source, from, true, err));
    s3_request request = creation_of(o, HTTP_PUT, condition_of(o));
    http_add_header(&request.http, (const char *)source.data);
    http_add_header(&request.http, "x-amz-metadata-directive: REPLACE");
    request.result = "CopyObjectResult";
    CHECK(s3_send(o->store, &request, &reply, err));
    if (reply.http.status == 501) CHECK(UPW_UNSUPPORTED);
    if (reply.http.status == 404 && !reply.in_doubt)
        CHECK(store_fail_missing(&o->store->base, from, err));
    rc = conclude(o, &request, &reply, err);
done:
    s3_reply_free(&reply);
    bytes_free(&source);
    s3_account_unref(a);
    return rc;
}

static upw_status copy_through_here(new_object *o, const char *from, upw_error *err) {
    blob *source;
    TRY(s3_map(&o->store->base, from, &source, err));
    slice whole = buffer_slice(&source->bytes);
    spool content = spool_new(o->store->cache);
    upw_status rc = blob_need(source, 0, whole.size, err);
    if (rc == UPW_OK) rc = spool_write(&content, &whole, 1, err);
    if (rc == UPW_OK) rc = put_spooled(o, &content, err);
    spool_free(&content);
    blob_unref(source);
    return rc;
}

/* Many servers ignore the condition on a copy, so the name is looked at first. */
upw_status s3_copy(store *base, const char *from, const char *to, unsigned flags, upw_error *err) {
    s3_store *s = (s3_store *)base;
    new_object o;
    s3_reply source;
    bool exists;
    TRY(begin_object(s, to, flags, &o, err));
    TRY(look_up(s, from, &source, err));
    TRY(s3_exists(base, to, &exists, err));
    if (exists) return store_fail_exists(base, to, err);
    uint64_t size = strtoull(source.http.length, NULL, 10);
    upw_status rc = size < MAX_COPY_BYTES ? copy_on_server(&o, from, err) : UPW_UNSUPPORTED;
    if (rc == UPW_UNSUPPORTED) return copy_through_here(&o, from, err);
    if (rc == UPW_OK)
        cache_link(s->cache, s3_cache_key(s, from, source.http.etag, size),
                   s3_cache_key(s, to, o.etag, size));
    return rc;
}

upw_status s3_remove(store *base, const char *path, upw_error *err) {
    if (!*path) return UPW_OK;
    s3_forget_etag((s3_store *)base, path);
    s3_reply reply;
    upw_status rc =
        s3_call((s3_store *)base, &(s3_request){{HTTP_DELETE}, "remove", path}, &reply, err);
    s3_reply_free(&reply);
    return rc == UPW_NOT_FOUND && !((s3_store *)base)->dropped ? UPW_OK : rc;
}
