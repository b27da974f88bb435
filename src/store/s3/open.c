/* From a URI and its settings to a store. Nothing is sent yet. */
#include "store/s3/s3.h"

enum { MAX_PREFIX_BYTES = 768 }; /* A key has 1,024, and a table's own paths need the rest. */

/* OS1: all that exists is durable. */
static upw_status s3_sync(store *base, const char *const *paths, size_t count, upw_error *err) {
    (void)base, (void)paths, (void)count, (void)err;
    return UPW_OK;
}

static bool s3_is_full(const store *base) {
    return cache_is_full(((const s3_store *)base)->cache);
}

static bool s3_is_crowded(store *base) {
    return cache_is_crowded(((s3_store *)base)->cache);
}

static void s3_destroy(store *base) {
    s3_store *s = (s3_store *)base;
    http_pool_free(s->pool);
    cache_free(s->cache);
    s3_account_unref(s->account);
    credentials_close(s->credentials);
    s3_protection_free(&s->protection);
    mem_free(s->prefix);
    mem_free(s);
}

static const store_ops s3_ops = {
    .get = s3_get,
    .map = s3_map,
    .exists = s3_exists,
    .put = s3_put,
    .begin = s3_begin,
    .copy = s3_copy,
    .sync = s3_sync,
    .list = s3_list,
    .remove = s3_remove,
    .destroy = s3_destroy,
    .confirm = s3_confirm,
    .confirm_now = s3_confirm_now,
    .map_part = s3_map_part,
    .begin_drop = s3_begin_drop,
    .is_full = s3_is_full,
    .is_crowded = s3_is_crowded,
};

/* The path is taken as it is written, without unescaping. */
static upw_status read_prefix(s3_store *s, const char *path, upw_error *err) {
    size_t size = strlen(path);
    while (size && path[size - 1] == '/') size--;
    if (size > MAX_PREFIX_BYTES)
        return FAIL(err, UPW_LIMIT, "the path in an s3:// URI takes at most %d bytes",
                    MAX_PREFIX_BYTES);
    bool intact = true;
    for (size_t at = 0; at < size; at++) intact &= (uint8_t)path[at] >= ' ';
    for (size_t at = 0, name; at < size; at += name + 1) {
        name = strcspn(path + at, "/");
        intact &= name > 2 || strspn(path + at, ".") < name;
    }
    if (!intact)
        return FAIL(err, UPW_INVALID,
                    "the path in an s3:// URI cannot have a control character, nor "
                    "an empty name, \".\" or \"..\" between its slashes");
    s->prefix = mem_format("%.*s%s", (int)size, path, size ? "/" : "");
    return s->prefix ? UPW_OK : FAIL_MEMORY(err);
}

/* Where the bucket is, and who asks. */
static upw_status read_account(s3_store *s, slice bucket, const storage_settings *settings,
                               upw_error *err) {
    chain_input in;
    key_source *source;
    upw_status rc;
    CHECK(chain_input_read(settings, &in, err));
    CHECK(s3_account_new(bucket, settings, &in.profile, &s->account, err));
    if (settings->skip_signature) goto done;
    CHECK(key_source_choose(&in, s->account->region, &source, err));
    rc = credentials_open(source, settings, &s->credentials, err);
done:
    aws_profile_free(&in.profile);
    return rc;
}

upw_status s3_store_open(const char *address, const storage_settings *settings, env *e, store **out,
                         upw_error *err) {
    s3_store *s;
    TRY(NEW(s, 1, err));
    s->env = e;
    s->max_retries = settings->max_retries;
    s->retry_timeout_ns = (int64_t)settings->retry_timeout_ms * NS_PER_MS;
    mutex_init(&s->account_lock);
    mutex_init(&s->identity_lock);
    mutex_init(&s->manifests_lock);
    slice bucket = slice_of(address, strcspn(address, "/"));
    char *uri = NULL;
    upw_status rc;
    CHECK(read_account(s, bucket, settings, err));
    CHECK(read_prefix(s, address + bucket.size + (address[bucket.size] == '/'), err));
    CHECK(s3_protection_read(settings, &s->protection, err));
    CHECK(http_pool_new(settings, &s->pool, err));
    CHECK(cache_open(settings, &s->cache, err));
    if (!(uri = mem_format("s3://%s/%s", s->account->bucket, s->prefix))) CHECK(FAIL_MEMORY(err));
    uri[strlen(uri) - 1] = '\0';
    CHECK(store_init(&s->base, &s3_ops, uri, err));
    s->base.traffic = &s->traffic;
    s->base.cache_bytes = cache_capacity(s->cache);
    s->base.mappings = mapping_set_ref(cache_mappings(s->cache));
    *out = &s->base;
done:
    if (rc != UPW_OK) s3_destroy(&s->base);
    mem_free(uri);
    return rc;
}
