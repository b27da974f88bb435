#include "repair/staging.h"

#include "base/hash.h"
#include "lance/publish.h"
#include "store/kinds.h"

typedef struct step {
    char *path;
    uint64_t hash;
    buffer *content; /* NULL for a removal. */
    bool if_absent;
    bool superseded; /* A later step has the same path. */
    bool skipped;    /* That one does this one's work too. */
} step;

typedef struct staging {
    store base;
    store *real;
    bool rehearsal;
    VEC(step) steps;
} staging;

static uint64_t hash_path(const char *path) {
    return hash_bytes(path, strlen(path), 0);
}

static step *last_step(store *base, const char *path) {
    const staging *s = (staging *)base;
    uint64_t hash = hash_path(path);
    for (size_t i = s->steps.count; i-- > 0;)
        if (s->steps.at[i].hash == hash && strcmp(s->steps.at[i].path, path) == 0)
            return &s->steps.at[i];
    return NULL;
}

static store *real_of(store *base) {
    return ((staging *)base)->real;
}

static upw_status staged_get(store *base, const char *path, buffer **out, upw_error *err) {
    const step *staged = last_step(base, path);
    if (!staged) return store_get(real_of(base), path, out, err);
    if (!staged->content) return store_fail_missing(base, path, err);
    return buffer_copy(buffer_slice(staged->content), out, err);
}

static upw_status staged_map(store *base, const char *path, blob **out, upw_error *err) {
    const step *staged = last_step(base, path);
    if (!staged) return store_map(real_of(base), path, out, err);
    if (!staged->content) return store_fail_missing(base, path, err);
    return blob_from_buffer(staged->content, out, err);
}

static upw_status staged_exists(store *base, const char *path, bool *out, upw_error *err) {
    const step *staged = last_step(base, path);
    if (!staged) return store_exists(real_of(base), path, out, err);
    *out = staged->content != NULL;
    return UPW_OK;
}

static upw_status add_step(store *base, const char *path, buffer *content, bool if_absent,
                           upw_error *err) {
    staging *s = (staging *)base;
    step next = {NULL, hash_path(path)};
    TRY(VEC_RESERVE(s->steps, 1, err));
    TRY(STRDUP(next.path, path, err));
    step *before = last_step(base, path);
    if (before) {
        before->superseded = true;
        before->skipped = content && !before->content;
    }
    next.content = buffer_ref(content);
    next.if_absent = if_absent && !before;
    s->steps.at[s->steps.count++] = next;
    return UPW_OK;
}

static upw_status staged_put(store *base, const char *path, const slice *parts, size_t count,
                             unsigned flags, upw_error *err) {
    bool taken = false;
    if (flags & PUT_IF_ABSENT) TRY(staged_exists(base, path, &taken, err));
    if (taken) return store_fail_exists(base, path, err);
    size_t size = 0;
    for (size_t i = 0; i < count; i++) size += parts[i].size;
    buffer *content;
    TRY(buffer_new(size, &content, err));
    for (size_t i = 0, at = 0; i < count; at += parts[i++].size)
        if (parts[i].size) memcpy(content->data + at, parts[i].data, parts[i].size);
    upw_status rc = add_step(base, path, content, flags & PUT_IF_ABSENT, err);
    buffer_unref(content);
    return rc;
}

static upw_status staged_remove(store *base, const char *path, upw_error *err) {
    return add_step(base, path, NULL, false, err);
}

static upw_status discard_write(upload *self, const slice *parts, size_t count, upw_error *err) {
    (void)self, (void)parts, (void)count, (void)err;
    return UPW_OK;
}

static upw_status discard_complete(upload *self, unsigned flags, upw_error *err) {
    (void)self, (void)flags, (void)err;
    return UPW_OK;
}

static void discard_abort(upload *self) {
    (void)self;
}

static upw_status staged_begin(store *base, const char *path, upload **out, upw_error *err) {
    static upload discard = {discard_write, discard_complete, discard_abort};
    if (!((staging *)base)->rehearsal) return store_begin(real_of(base), path, out, err);
    *out = &discard;
    return UPW_OK;
}

static upw_status staged_sync(store *base, const char *const *paths, size_t count, upw_error *err) {
    return ((staging *)base)->rehearsal ? UPW_OK : store_sync(real_of(base), paths, count, err);
}

/* NULL unless the path lies directly in the directory. */
static const char *name_within(const char *directory, const char *path) {
    size_t size = strlen(directory);
    if (strncmp(path, directory, size) != 0 || (size && path[size++] != '/')) return NULL;
    return strchr(path + size, '/') ? NULL : path + size;
}

static upw_status staged_list(store *base, const char *directory, unsigned flags,
                              store_listing *out, upw_error *err) {
    const staging *s = (staging *)base;
    TRY(store_list(s->real, directory, flags, out, err));
    size_t kept = 0;
    for (size_t i = 0; i < out->count; i++) {
        if (last_step(base, store_join(directory, "%s", out->at[i].name).text))
            mem_free(out->at[i].name);
        else
            out->at[kept++] = out->at[i];
    }
    out->count = kept;
    for (size_t i = 0; i < s->steps.count; i++) {
        const step *staged = &s->steps.at[i];
        const char *name = name_within(directory, staged->path);
        if (name && staged->content && !staged->superseded)
            TRY(store_listing_add(out, slice_of_text(name),
                                  (store_entry){.size = staged->content->size}, err));
    }
    return UPW_OK;
}

static void destroy(store *base) {
    staging *s = (staging *)base;
    for (size_t i = 0; i < s->steps.count; i++) {
        mem_free(s->steps.at[i].path);
        buffer_unref(s->steps.at[i].content);
    }
    mem_free(s->steps.at);
    store_unref(s->real);
    mem_free(s);
}

upw_status staging_open(store *real, bool rehearsal, store **out, upw_error *err) {
    static const store_ops ops = {.get = staged_get,
                                  .map = staged_map,
                                  .exists = staged_exists,
                                  .put = staged_put,
                                  .begin = staged_begin,
                                  .copy = store_copy_by_put,
                                  .sync = staged_sync,
                                  .list = staged_list,
                                  .remove = staged_remove,
                                  .destroy = destroy};
    staging *s;
    TRY(NEW(s, 1, err));
    s->real = store_ref(real);
    s->rehearsal = rehearsal;
    upw_status rc = store_init(&s->base, &ops, real->uri, err);
    if (rc == UPW_OK)
        *out = &s->base;
    else
        store_unref(&s->base);
    return rc;
}

static upw_status apply_step(store *real, const step *staged, upw_error *err) {
    const char *path = staged->path;
    if (!staged->content) {
        TRY(store_remove(real, path, err));
        return store_sync(real, &path, 1, err);
    }
    slice content = buffer_slice(staged->content);
    return staged->if_absent ? publish_sealed(real, path, content, true, err)
                             : store_put(real, path, &content, 1, PUT_SYNC, err);
}

upw_status staging_apply(store *base, upw_error *err) {
    const staging *s = (staging *)base;
    ASSERT(!s->rehearsal);
    for (size_t i = 0; i < s->steps.count; i++)
        if (!s->steps.at[i].skipped) TRY(apply_step(s->real, &s->steps.at[i], err));
    return UPW_OK;
}
