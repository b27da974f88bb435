/* An object as a blob whose chunks are fetched, into the cache, when they are first needed.
 *
 * A fetch claims the chunks that are neither ready nor another thread's, finds some in the cache,
 * and gets the others by requests that run together. It holds no claim while it waits for another
 * thread's. Each request names the ETag that the first one saw (OS5). */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bits.h"
#include "base/interrupt.h"
#include "base/parallel.h"
#include "store/cache_trust.h"
#include "store/s3/s3.h"

#define MAX_OBJECT_BYTES (UINT64_C(1) << 40)
enum {
    MAX_REQUEST_BYTES = 4 << 20,
    MAX_FIRST_REQUEST_BYTES = 15 << 20,
    BYTES_IN_FLIGHT = 64 << 20,
    GAP_BYTES = 32 << 10, /* Fetching so much that nobody wants is cheaper than a second request. */
    PATCH_BYTES = 1 << 20,
    /* A read that begins where the last fetch ended is taken for a scan. It gets four times as much
     * as that fetch did, up to a share of the cache that lies between these. */
    MIN_BYTES_AHEAD = 256 << 10,
    MAX_BYTES_AHEAD = 32 << 20,
};
enum { BLOCKS_SHIFT = CHUNK_SHIFT - BLOB_BLOCK_SHIFT, CHUNK_BLOCKS = 1 << BLOCKS_SHIFT };

typedef struct chunk_state {
    bool is_claimed : 1;
    unsigned char
        ahead : 5; /* The logarithm of how many chunks a scan that goes on from it gets. */
} chunk_state;

typedef struct remote_blob {
    blob base;
    s3_store *store;
    char *path, *if_match;
    cache_entry entry;
    atomic_bool has_expired;
    mutex lock;
    condition released;
    chunk_state *chunks; /* Guarded by the lock. */
} remote_blob;

typedef struct chunk_run {
    remote_blob *blob;
    uint64_t first, end;
} chunk_run;
typedef VEC(chunk_run) chunk_runs;

static bool chunk_is_ready(const remote_blob *b, uint64_t chunk) {
    uint64_t block = chunk << BLOCKS_SHIFT;
    return atomic_load(&b->base.ready[block / 64]) >> block % 64 & 1;
}

static void mark_ready(remote_blob *b, uint64_t chunk) {
    uint64_t block = chunk << BLOCKS_SHIFT;
    atomic_fetch_or(&b->base.ready[block / 64], ((UINT64_C(1) << CHUNK_BLOCKS) - 1) << block % 64);
}

/* ---- Requests ---- */

typedef struct byte_range {
    uint64_t offset, size;
    bool from_end; /* It is the last `size` bytes. */
} byte_range;

/* The size of the whole object, or 0 unless the reply is just the part of it that was asked for. */
static uint64_t check_range(const http_reply *r, byte_range asked) {
    const char *slash = strchr(r->range, '/');
    uint64_t total = slash ? strtoull(slash + 1, NULL, 10) : 0;
    uint64_t offset = asked.from_end ? total - MIN(asked.size, total) : asked.offset;
    char wanted[80];
    snprintf(wanted, sizeof wanted, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, offset,
             offset + r->body.size - 1, total);
    bool is_right = offset < total && r->body.size == MIN(asked.size, total - offset) &&
                    !strcmp(r->range, wanted);
    return is_right ? total : 0;
}

static upw_status fail_range(const s3_store *s, const char *path, upw_error *err) {
    return FAIL(err, UPW_IO, "cannot read %s/%s: the server did not send the range asked for",
                s->base.uri, path);
}

static upw_status get_range(s3_store *s, const char *path, const char *if_match, byte_range r,
                            s3_reply *reply, upw_error *err) {
    char range[64];
    if (r.from_end)
        snprintf(range, sizeof range, "Range: bytes=-%" PRIu64, r.size);
    else
        snprintf(range, sizeof range, "Range: bytes=%" PRIu64 "-%" PRIu64, r.offset,
                 r.offset + r.size - 1);
    s3_request request = {{HTTP_GET, {range, if_match}}, "read", path};
    TRY(s3_send(s, &request, reply, err));
    long status = reply->http.status;
    if (status / 100 == 2 || status == 412 || status == 416) return UPW_OK;
    return s3_fail_status(s, &request, reply, err);
}

static upw_status take_chunks(remote_blob *b, uint64_t first, slice content, upw_error *err) {
    TRY(cache_fill(&b->entry, first, content, err));
    for (uint64_t i = 0; i < chunks_in(content.size); i++) mark_ready(b, first + i);
    return UPW_OK;
}

static upw_status request_run(void *runs, size_t index, unsigned worker, upw_error *err) {
    (void)worker;
    chunk_run run = ((const chunk_run *)runs)[index];
    remote_blob *b = run.blob;
    if (b->has_expired) return UPW_OK;
    byte_range range = {run.first << CHUNK_SHIFT, (run.end - run.first) << CHUNK_SHIFT};
    s3_reply reply;
    upw_status rc = get_range(b->store, b->path, b->if_match, range, &reply, err);
    if (rc == UPW_NOT_FOUND || (rc == UPW_OK && reply.http.status == 412)) {
        b->has_expired = true;
        rc = UPW_OK;
    } else if (rc == UPW_OK) {
        rc = check_range(&reply.http, range) == b->entry.size
                 ? take_chunks(b, run.first, bytes_slice(&reply.http.body), err)
                 : fail_range(b->store, b->path, err);
    }
    s3_reply_free(&reply);
    return rc;
}

/* ---- Fetching ---- */

/* Adds a chunk to the last run, or starts another. */
static upw_status add_chunk(chunk_runs *runs, remote_blob *b, uint64_t chunk, upw_error *err) {
    chunk_run *last = runs->count ? &runs->at[runs->count - 1] : NULL;
    if (!last || last->blob != b || last->end != chunk ||
        (chunk - last->first) << CHUNK_SHIFT >= MAX_REQUEST_BYTES)
        return VEC_PUSH(*runs, ((chunk_run){b, chunk, chunk + 1}), err);
    last->end++;
    return UPW_OK;
}

static bool is_absent(const remote_blob *b, uint64_t chunk) {
    return !chunk_is_ready(b, chunk) && !cache_has_chunk(&b->entry, chunk);
}

/* With the lock held. If the run takes a request, this may add more to make that worth while. */
static chunk_run widen(chunk_run run, bool may_scan) {
    remote_blob *b = run.blob;
    uint64_t absent = run.first, count = chunks_in(b->entry.size);
    while (absent < run.end && !is_absent(b, absent)) absent++;
    if (absent == run.end) return run;
    unsigned ahead = may_scan && absent ? b->chunks[absent - 1].ahead : 0;
    if (ahead) run.end = MIN(run.end + (UINT64_C(1) << ahead), count);
    if (b->entry.is_patched) {
        run.first -= run.first % (PATCH_BYTES / CHUNK_BYTES);
        run.end = MIN(round_up(run.end, PATCH_BYTES / CHUNK_BYTES), count);
    }
    uint64_t most = MIN(MAX(b->store->base.cache_bytes / 64, MIN_BYTES_AHEAD), MAX_BYTES_AHEAD);
    uint64_t next = MIN(4 * (run.end - absent), most / CHUNK_BYTES);
    if (may_scan) b->chunks[run.end - 1].ahead = (63 - (unsigned)__builtin_clzll(next)) & 31;
    return run;
}

static upw_status claim(chunk_run wanted, bool may_scan, chunk_runs *claimed, upw_error *err) {
    remote_blob *b = wanted.blob;
    TRY(http_pool_check_process(b->store->pool, err));
    upw_status rc = UPW_OK;
    mutex_lock(&b->lock);
    wanted = widen(wanted, may_scan);
    for (uint64_t chunk = wanted.first; chunk < wanted.end && rc == UPW_OK; chunk++)
        if (!chunk_is_ready(b, chunk) && !b->chunks[chunk].is_claimed)
            b->chunks[chunk].is_claimed = (rc = add_chunk(claimed, b, chunk, err)) == UPW_OK;
    mutex_unlock(&b->lock);
    return rc;
}

static void release(chunk_run run) {
    mutex_lock(&run.blob->lock);
    for (uint64_t chunk = run.first; chunk < run.end; chunk++)
        run.blob->chunks[chunk].is_claimed = false;
    condition_wake_all(&run.blob->released);
    mutex_unlock(&run.blob->lock);
}

static upw_status fill_claimed(const chunk_runs *claimed, upw_error *err) {
    upw_status rc = UPW_OK;
    chunk_runs requests = {0};
    uint64_t size = 0;
    for (const chunk_run *run = claimed->at; run < END_OF(claimed->at, claimed->count); run++) {
        for (uint64_t chunk = run->first; chunk < run->end; chunk++) {
            if (cache_use_chunk(&run->blob->entry, chunk)) {
                mark_ready(run->blob, chunk);
            } else {
                CHECK(add_chunk(&requests, run->blob, chunk, err));
                size += CHUNK_BYTES;
            }
        }
    }
    if (!requests.count) goto done;
    uint64_t threads = MIN(BYTES_IN_FLIGHT / (size / requests.count), REMOTE_CONCURRENCY);
    rc = parallel_for((unsigned)threads, requests.count, request_run, requests.at, err);
done:
    mem_free(requests.at);
    return rc;
}

static chunk_run chunks_of(blob_range r) {
    return (chunk_run){(remote_blob *)r.blob, r.offset >> CHUNK_SHIFT,
                       chunks_in(r.offset + r.size)};
}

static upw_status fetch(const blob_range *ranges, size_t count, bool may_scan, upw_error *err) {
    upw_status rc = UPW_OK;
    chunk_runs claimed = {0};
    for (size_t i = 0; i < count;) {
        chunk_run run = chunks_of(ranges[i++]);
        for (; i < count && ranges[i].blob == &run.blob->base; i++) {
            chunk_run next = chunks_of(ranges[i]);
            if (next.first > run.end + GAP_BYTES / CHUNK_BYTES) break;
            /* A gap is filled only between two ranges that take a request anyway. */
            if (next.first > run.end &&
                !(is_absent(run.blob, run.end - 1) && is_absent(run.blob, next.first)))
                break;
            run.end = MAX(run.end, next.end);
        }
        CHECK(claim(run, may_scan, &claimed, err));
    }
    rc = fill_claimed(&claimed, err);
done:
    for (size_t i = 0; i < claimed.count; i++) release(claimed.at[i]);
    mem_free(claimed.at);
    return rc;
}

/* Waits until no other thread has a claim on the chunk. */
static upw_status wait_for_chunk(remote_blob *b, uint64_t chunk, upw_error *err) {
    upw_status rc = UPW_OK;
    mutex_lock(&b->lock);
    while (rc == UPW_OK && b->chunks[chunk].is_claimed && !chunk_is_ready(b, chunk))
        rc = condition_wait_interruptibly(&b->released, &b->lock, err);
    mutex_unlock(&b->lock);
    return rc;
}

/* A fetch has come first, so these are other threads' chunks, or the object has expired. */
static upw_status prepare(blob *self, uint64_t first, uint64_t end, upw_error *err) {
    remote_blob *b = (remote_blob *)self;
    TRY(http_pool_check_process(b->store->pool, err));
    uint64_t size = MIN(end << BLOB_BLOCK_SHIFT, b->entry.size);
    for (uint64_t chunk = first >> BLOCKS_SHIFT; chunk < chunks_in(size); chunk++) {
        TRY(wait_for_chunk(b, chunk, err));
        while (!chunk_is_ready(b, chunk)) {
            if (b->has_expired)
                return FAIL(err, UPW_EXPIRED,
                            "%s/%s was removed or replaced while it was being read; read the table "
                            "again",
                            b->store->base.uri, b->path);
            uint64_t offset = chunk << CHUNK_SHIFT;
            TRY(fetch(&(blob_range){self, offset, size - offset}, 1, false, err));
            TRY(wait_for_chunk(b, chunk, err));
        }
    }
    return UPW_OK;
}

static bool is_cached(const blob *self, uint64_t offset, uint64_t size) {
    for (uint64_t chunk = offset >> CHUNK_SHIFT; chunk < chunks_in(offset + size); chunk++)
        if (is_absent((const remote_blob *)self, chunk)) return false;
    return true;
}

void blob_evict(const blob *self) {
    const remote_blob *b = (const remote_blob *)self;
    if (self->prepare == prepare) cache_evict(b->store->cache, b->entry.key);
}

void store_distrust_cache(store *s) {
    if (s->ops->map == s3_map) ((s3_store *)s)->distrusts_cache = true;
}

/* ---- Opening ---- */

static void destroy_blob(buffer *self) {
    remote_blob *b = (remote_blob *)self;
    cache_unmap(&b->entry);
    store_unref(&b->store->base);
    void *memory[] = {b->path, b->if_match, b->chunks, (void *)b->base.ready, b};
    for (size_t i = 0; i < COUNT_OF(memory); i++) mem_free(memory[i]);
}

static upw_status open_blob(s3_store *s, const char *path, const char *etag, uint64_t size,
                            blob **out, upw_error *err) {
    if (size > MAX_OBJECT_BYTES)
        return FAIL(err, UPW_LIMIT, "%s/%s is larger than 1 TiB", s->base.uri, path);
    if (!*etag) return FAIL(err, UPW_IO, "the server gave no ETag for %s/%s", s->base.uri, path);
    remote_blob *b;
    TRY(NEW(b, 1, err));
    static const remote_blob_ops ops = {fetch, is_cached};
    b->base = (blob){{.size = size, .destroy = destroy_blob},
                     .prepare = prepare,
                     .is_remote = true,
                     .remote = &ops};
    refs_init(&b->base.bytes.refs);
    mutex_init(&b->lock);
    condition_init(&b->released);
    b->store = (s3_store *)store_ref(&s->base);
    upw_status rc;
    CHECK(STRDUP(b->path, path, err));
    if (!(b->if_match = mem_format("If-Match: %s", etag))) CHECK(FAIL_MEMORY(err));
    CHECK(NEW(b->chunks, chunks_in(size), err));
    CHECK(NEW(b->base.ready, bit_words(chunks_in(size) * CHUNK_BLOCKS), err));
    entry_key key = s3_cache_key(s, path, etag, size);
    if (s->distrusts_cache) cache_evict(s->cache, key);
    CHECK(cache_map(s->cache, key, size, &b->entry, err));
    b->base.bytes.data = b->entry.data;
    b->base.mapping = b->entry.mapping;
    *out = blob_ref(&b->base);
done:
    blob_unref(&b->base);
    return rc;
}

/* Keeps the whole chunks of what the first request brought. */
static upw_status keep_first_part(remote_blob *b, slice part, bool from_end, upw_error *err) {
    uint64_t start = from_end ? b->entry.size - part.size : 0, end = start + part.size;
    uint64_t first = chunks_in(start), skipped = (first << CHUNK_SHIFT) - start;
    if (end < b->entry.size) end -= end % CHUNK_BYTES;
    if (start + skipped >= end) return UPW_OK;
    return take_chunks(b, first, slice_of(part.data + skipped, end - start - skipped), err);
}

/* One request gives either all of a small object, or the size and ETag of a large one. */
upw_status s3_map_part(store *base, const char *path, uint64_t wanted, bool from_end, blob **out,
                       upw_error *err) {
    s3_store *s = (s3_store *)base;
    entry_key hint = s3_hint_key(s, path);
    bool is_known = !s->distrusts_cache && cache_has_hint(s->cache, hint);
    wanted = MIN(wanted, MAX_FIRST_REQUEST_BYTES) + (from_end ? CHUNK_BYTES : 0);
    byte_range range = {0, MAX(round_up(wanted, CHUNK_BYTES), SMALL_OBJECT_BYTES), from_end};
    if (is_known) range = (byte_range){0, 1};

    s3_reply reply;
    http_reply *r = &reply.http;
    buffer *whole = NULL;
    blob *opened = NULL;
    upw_status rc;
    CHECK(get_range(s, path, NULL, range, &reply, err));
    if (r->status == 416) r->body.size = 0; /* An empty object has no first byte. */
    bool is_part = r->status == 206 && (r->body.size || !range.from_end);
    uint64_t size = is_part ? check_range(r, range) : r->body.size;
    if (is_part ? !size : r->status == 412) CHECK(fail_range(s, path, err));
    if (size > r->body.size || size > SMALL_OBJECT_BYTES) {
        CHECK(open_blob(s, path, r->etag, size, &opened, err));
        remote_blob *b = (remote_blob *)opened;
        CHECK(keep_first_part(b, bytes_slice(&r->body), range.from_end, err));
        if (!is_known) cache_leave_hint(s->cache, b->entry.key, hint);
        *out = blob_ref(opened);
    } else {
        CHECK(bytes_reserve(&r->body, 0, err));
        rc = blob_from_buffer(whole = bytes_finish(&r->body), out, err);
    }
done:
    blob_unref(opened);
    buffer_unref(whole);
    s3_reply_free(&reply);
    return rc;
}

upw_status s3_map(store *base, const char *path, blob **out, upw_error *err) {
    return s3_map_part(base, path, 0, false, out, err);
}
