/* An object as a blob whose chunks are fetched, into the cache, when they are first needed.
 *
 * A reader that has every chunk before the one it asks for is probably scanning, so as many again
 * are fetched ahead of it, in parallel. Each request names the ETag that the first one saw (OS5).
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/interrupt.h"
#include "base/parallel.h"
#include "store/s3/s3.h"

#define MAX_OBJECT_BYTES (UINT64_C(1) << 40)
enum { CHUNKS_PER_REQUEST = 4, MAX_CHUNKS_AHEAD = 32, PARALLEL_REQUESTS = 8 };
enum { BLOCKS_SHIFT = CHUNK_SHIFT - BLOB_BLOCK_SHIFT, WORDS_PER_CHUNK = (1 << BLOCKS_SHIFT) / 64 };

typedef struct remote_blob {
    blob base;
    s3_store *store;
    char *path, *if_match;
    cache_entry entry;
    mutex lock;
    condition released;
    bool *taken; /* For each chunk: some thread is making it ready. Guarded by the lock. */
} remote_blob;

typedef struct chunk_run {
    uint64_t first, end;
} chunk_run;

typedef struct fetching {
    remote_blob *blob;
    VEC(chunk_run) runs;
} fetching;

static bool chunk_is_ready(const remote_blob *b, uint64_t chunk) {
    return atomic_load(&b->base.ready[chunk * WORDS_PER_CHUNK + WORDS_PER_CHUNK - 1]) != 0;
}

static void mark_ready(remote_blob *b, uint64_t chunk) {
    for (size_t i = 0; i < WORDS_PER_CHUNK; i++)
        atomic_store(&b->base.ready[chunk * WORDS_PER_CHUNK + i], UINT64_MAX);
}

/* The size of the whole object, or 0 unless the reply is just the part of it from `offset` on that
 * was asked for. */
static uint64_t check_range(const http_reply *r, uint64_t offset, uint64_t size) {
    const char *slash = strchr(r->range, '/');
    uint64_t total = slash ? strtoull(slash + 1, NULL, 10) : 0;
    char wanted[80];
    snprintf(wanted, sizeof wanted, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, offset,
             offset + r->body.size - 1, total);
    return offset < total && r->body.size == MIN(size, total - offset) && !strcmp(r->range, wanted)
               ? total
               : 0;
}

static upw_status fail_range(const s3_store *s, const char *path, upw_error *err) {
    return FAIL(err, UPW_IO, "cannot read %s/%s: the server did not send the range asked for",
                s->base.uri, path);
}

static upw_status get_range(s3_store *s, const char *path, const char *if_match, uint64_t offset,
                            uint64_t size, s3_reply *reply, upw_error *err) {
    char range[64];
    snprintf(range, sizeof range, "Range: bytes=%" PRIu64 "-%" PRIu64, offset, offset + size - 1);
    s3_request request = {{HTTP_GET, {range, if_match}}, "read", path};
    TRY(s3_send(s, &request, reply, err));
    long status = reply->http.status;
    if (status / 100 == 2 || status == 412 || status == 416) return UPW_OK;
    return s3_fail_status(s, &request, reply, err);
}

static upw_status fetch_run(void *context, size_t index, unsigned worker, upw_error *err) {
    (void)worker;
    const fetching *f = context;
    remote_blob *b = f->blob;
    chunk_run run = f->runs.at[index];
    uint64_t offset = run.first << CHUNK_SHIFT, size = (run.end - run.first) << CHUNK_SHIFT;
    s3_reply reply;
    upw_status rc = get_range(b->store, b->path, b->if_match, offset, size, &reply, err);
    if (rc == UPW_NOT_FOUND || (rc == UPW_OK && reply.http.status == 412))
        rc = FAIL(err, UPW_EXPIRED,
                  "%s/%s was removed or replaced while it was being read; read the table again",
                  b->store->base.uri, b->path);
    if (rc == UPW_OK && check_range(&reply.http, offset, size) != b->entry.size)
        rc = fail_range(b->store, b->path, err);
    if (rc == UPW_OK) rc = cache_fill(&b->entry, run.first, bytes_slice(&reply.http.body), err);
    for (uint64_t chunk = run.first; rc == UPW_OK && chunk < run.end; chunk++) mark_ready(b, chunk);
    s3_reply_free(&reply);
    return rc;
}

/* The chunks are this thread's, and the first `needed` are wanted now. Nothing is fetched ahead
 * unless one of those has to be. */
static upw_status make_ready(remote_blob *b, chunk_run taken, uint64_t needed, upw_error *err) {
    fetching f = {b};
    upw_status rc = UPW_OK;
    for (uint64_t chunk = taken.first; chunk < taken.end; chunk++) {
        if (chunk - taken.first >= needed && !f.runs.count) break;
        chunk_run *last = f.runs.count ? &f.runs.at[f.runs.count - 1] : NULL;
        if (cache_use_chunk(&b->entry, chunk))
            mark_ready(b, chunk);
        else if (last && last->end == chunk && chunk - last->first < CHUNKS_PER_REQUEST)
            last->end++;
        else
            CHECK(VEC_PUSH(f.runs, ((chunk_run){chunk, chunk + 1}), err));
    }
    rc = parallel_for(PARALLEL_REQUESTS, f.runs.count, fetch_run, &f, err);
done:
    mem_free(f.runs.at);
    return rc;
}

/* With the lock held. */
static chunk_run take_chunks(remote_blob *b, chunk_run wanted) {
    uint64_t ahead = 0, count = chunks_in(b->entry.size);
    while (ahead < MIN(wanted.first, MAX_CHUNKS_AHEAD) &&
           chunk_is_ready(b, wanted.first - ahead - 1))
        ahead++;
    chunk_run taken = {wanted.first, wanted.first};
    while (taken.end < MIN(wanted.end + ahead, count) && !b->taken[taken.end] &&
           !chunk_is_ready(b, taken.end))
        b->taken[taken.end++] = true;
    return taken;
}

static upw_status prepare(blob *self, uint64_t first, uint64_t end, upw_error *err) {
    remote_blob *b = (remote_blob *)self;
    TRY(http_pool_check_process(b->store->pool, err));
    chunk_run wanted = {first >> BLOCKS_SHIFT, ((end - 1) >> BLOCKS_SHIFT) + 1};
    upw_status rc = UPW_OK;
    mutex_lock(&b->lock);
    while (rc == UPW_OK && wanted.first < wanted.end) {
        if (chunk_is_ready(b, wanted.first)) {
            wanted.first++;
        } else if (b->taken[wanted.first]) {
            rc = condition_wait_interruptibly(&b->released, &b->lock, err);
        } else {
            chunk_run taken = take_chunks(b, wanted);
            mutex_unlock(&b->lock);
            rc = make_ready(b, taken, wanted.end - wanted.first, err);
            mutex_lock(&b->lock);
            memset(b->taken + taken.first, false, taken.end - taken.first);
            condition_wake_all(&b->released);
        }
    }
    mutex_unlock(&b->lock);
    return rc;
}

static void destroy_blob(buffer *self) {
    remote_blob *b = (remote_blob *)self;
    cache_unmap(&b->entry);
    store_unref(&b->store->base);
    void *memory[] = {b->path, b->if_match, b->taken, (void *)b->base.ready, b};
    for (size_t i = 0; i < COUNT_OF(memory); i++) mem_free(memory[i]);
}

static upw_status open_blob(s3_store *s, const char *path, const char *etag, uint64_t size,
                            blob **out, upw_error *err) {
    if (size > MAX_OBJECT_BYTES)
        return FAIL(err, UPW_LIMIT, "%s/%s is larger than 1 TiB", s->base.uri, path);
    if (!*etag) return FAIL(err, UPW_IO, "the server gave no ETag for %s/%s", s->base.uri, path);
    remote_blob *b;
    TRY(NEW(b, 1, err));
    b->base = (blob){{.size = size, .destroy = destroy_blob}, .prepare = prepare};
    refs_init(&b->base.bytes.refs);
    mutex_init(&b->lock);
    condition_init(&b->released);
    b->store = (s3_store *)store_ref(&s->base);
    upw_status rc;
    CHECK(STRDUP(b->path, path, err));
    if (!(b->if_match = mem_format("If-Match: %s", etag))) CHECK(FAIL_MEMORY(err));
    CHECK(NEW(b->taken, chunks_in(size), err));
    CHECK(NEW(b->base.ready, chunks_in(size) * WORDS_PER_CHUNK, err));
    CHECK(cache_map(s->cache, s3_cache_key(s, path, etag, size), size, &b->entry, err));
    b->base.bytes.data = b->entry.data;
    b->base.mapping = b->entry.mapping;
    *out = blob_ref(&b->base);
done:
    blob_unref(&b->base);
    return rc;
}

/* One request gives either all of a small object, or the size and ETag of a large one. */
upw_status s3_map(store *base, const char *path, blob **out, upw_error *err) {
    s3_store *s = (s3_store *)base;
    s3_reply reply;
    http_reply *r = &reply.http;
    buffer *whole = NULL;
    upw_status rc;
    CHECK(get_range(s, path, NULL, 0, SMALL_OBJECT_BYTES, &reply, err));
    if (r->status == 416) r->body.size = 0; /* An empty object has no first byte. */
    uint64_t size = r->status == 200 ? r->body.size : check_range(r, 0, SMALL_OBJECT_BYTES);
    if (!size && r->status != 200 && r->status != 416) CHECK(fail_range(s, path, err));
    if (size > r->body.size) {
        rc = open_blob(s, path, r->etag, size, out, err);
    } else {
        CHECK(bytes_reserve(&r->body, 0, err));
        rc = blob_from_buffer(whole = bytes_finish(&r->body), out, err);
    }
done:
    buffer_unref(whole);
    s3_reply_free(&reply);
    return rc;
}
